"""Use integer programming to check that no small cell of a two-way table follows from what is shown."""

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from clinical_topics.privacy import round_count, select_suppressed_cells
from clinical_topics.privacy.cross_tables import (
    find_nested_cells,
    select_estimable_labels,
    select_event_precision,
    select_suppressed_levels,
)
from clinical_topics.privacy.suppression import select_suppressed_labels

CELL_SIZES = [0, 1, 2, 10, 11, 11, 12, 15, 29, 30, 40, 49, 100, 100, 150, 200]


def find_solved_cells(counts, lower, upper, shown_rows, shown_columns):
    """Return the small cells that the bounds and the shown totals determine."""
    row_sums = np.kron(np.eye(len(counts)), np.ones(counts.shape[1]))[shown_rows]
    column_sums = np.kron(np.ones(len(counts)), np.eye(counts.shape[1]))[shown_columns]
    sums = np.vstack([row_sums, column_sums, np.ones(counts.size)])
    totals = sums @ counts.ravel()
    problem = {
        "constraints": LinearConstraint(sums, totals, totals),
        "bounds": Bounds(lower.ravel(), upper.ravel()),
        "integrality": np.ones(counts.size),
    }
    objectives = np.eye(counts.size)[((counts > 0) & (counts < 11)).ravel()]
    return [each for each in objectives if milp(each, **problem).fun > -milp(-each, **problem).fun - 0.5]


@pytest.mark.parametrize("class_count", [2, 3, 4])
def test_event_precision_random_tables_give_no_solvable_small_cell(class_count):
    """The solver knows that a cell with an AUC has 11 patients, and that the others are not empty."""
    exact_count = 0
    for seed in range(100):
        counts = np.random.default_rng(seed).choice(CELL_SIZES, (4, class_count))
        counts[0] += 100
        levels, classes = np.divmod(np.arange(counts.size).repeat(counts.ravel()), class_count)
        groups = np.arange(len(levels))
        y = np.eye(class_count)[classes][:, : 1 if class_count == 2 else None]
        is_size_suppressed = select_suppressed_cells([groups[levels == level] for level in range(4)])
        is_exact, is_shown = select_event_precision(levels, y, groups, is_size_suppressed)
        has_auc = np.array([select_estimable_labels(y[rows], groups[rows]) for rows in levels == np.c_[:4]])
        lower = np.where(has_auc, 11, np.minimum(counts, 1))
        lower = np.where(
            is_exact, counts, np.where(is_shown, np.maximum(round_count(counts) - 10, lower), lower)
        )
        upper = np.where(is_exact, counts, np.where(is_shown, round_count(counts) + 9, np.inf))
        shown_totals = np.broadcast_to(~select_suppressed_labels(y, groups), class_count)
        assert find_solved_cells(counts, lower, upper, ~is_size_suppressed, shown_totals) == [], seed
        exact_count += is_exact.any()
    assert exact_count > 30


def test_solver_single_suppressed_row_is_detected():
    counts = np.array([[40, 60], [3, 30]])
    assert len(find_solved_cells(counts, counts * [[1], [0]], counts * [[1], [9]], [0, 1], [0, 1])) == 1


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([[40, 60], [11, 30], [0, 20]], [False, False, False]),
        ([[40, 60], [20, 30], [11, 12], [1, 20]], [False, True, False, True]),
        ([[40, 0], [1, 20], [10, 20]], [True, True, True]),
    ],
)
def test_suppressed_levels_complement_is_the_smallest_that_is_large_in_every_column(counts, expected):
    assert select_suppressed_levels(np.array(counts), np.zeros(len(counts), bool)).tolist() == expected


def test_nested_cells_cover_only_a_level_that_contains_another():
    rows = np.arange(120)
    hospitals = rows // 60
    wards = np.where(rows < 55, 0, 1 + rows % 2)
    [cells] = find_nested_cells(wards, [hospitals, rows // 2 % 2, np.zeros(120, int)], rows)
    assert (cells >= 0).tolist() == (hospitals == 0).tolist()
