"""Use integer programming to check that no count of 1 to 10 patients follows from the published tables."""

import re
from itertools import product
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from clinical_topics.config import Config
from clinical_topics.data import Dataset, Labels, Source
from clinical_topics.model_selection import RepeatedGroupSplit
from clinical_topics.privacy.tables import SUPPRESSED_COUNT
from clinical_topics.study import Study
from clinical_topics.study.classification.results import build_attrition_table
from clinical_topics.study.classification.subgroup_variables import assign_subgroups
from clinical_topics.study.classification.table_one import build_table_one
from clinical_topics.study.row_selection import select_labeled_rows

CELL_SIZES = [0, 1, 1, 2, 5, 9, 10, 11, 11, 12, 13, 21, 22, 40, 100]
CLASSES = ("died", "home", "rehab", "hospice")
INSURERS = ("Medicare", "Private", "Medicaid", "Prison")
ROUNDING_BASE = 20


def make_dataset(classes, insurers, has_text, kind="multi-class", attrition=None):
    """Make one row per patient. A class of -1 is unknown. Multi-label data also has an unrelated label."""
    y = np.where(classes[:, None] < 0, np.nan, classes[:, None] == np.arange(len(CLASSES)))
    names = CLASSES
    if kind == "multi-label":
        y = np.c_[y, np.arange(len(y)) % 2]
        names = (*CLASSES, "sepsis")
    return Dataset(
        ids=pl.Series("id", range(len(y))),
        texts=pl.Series(np.where(has_text, "note", "")),
        source=Source("notes.csv", unit="stay", attrition=attrition),
        groups=pl.Series("patient_id", range(len(y))),
        labels=Labels(kind, names, y.astype(np.float32)),
        covariates=pl.DataFrame({"insurance": np.array(INSURERS)[insurers]}),
    )


def draw_column(rng):
    """Draw the classes and insurers of one column of Table 1, with many counts near the threshold."""
    class_sizes = rng.choice(CELL_SIZES, len(CLASSES) + 1) + np.array([0, 0, 30, 0, 0])
    classes = np.repeat(np.arange(-1, len(CLASSES)), class_sizes)
    insurers = np.repeat(np.arange(1, len(INSURERS)), rng.choice(CELL_SIZES[:-2], len(INSURERS) - 1))
    return classes, np.append(insurers, np.zeros(len(classes), int))[: len(classes)]


def build_published_tables(dataset):
    design = {"splitter": RepeatedGroupSplit(), "splits": [], "estimators": {}, "input_hash": ""}
    study = Study(**vars(select_labeled_rows(dataset)), **design, models=(), config=Config())
    results = SimpleNamespace(
        study=study, subgroups=assign_subgroups(study), attrition=build_attrition_table(study)
    )
    return results, build_table_one(results)


def parse_bounds(cell):
    """Return the least and greatest count that a cell allows. A suppressed cell is taken to be non-zero."""
    if cell == "suppressed":
        return 1, np.inf
    count = int(re.search(r"[\d,]+", cell)[0].replace(",", ""))
    if cell.startswith("about"):
        return count - ROUNDING_BASE // 2, count + ROUNDING_BASE // 2 - 1
    return count, count


def infer_denominator_bounds(cells, max_total):
    """Return the range of totals that reproduces every exact percentage."""
    matches = [match for cell in cells if (match := re.fullmatch(r"(\d+) \((.*%)\)", cell))]
    totals = [
        total
        for total in range(1, max_total + 1)
        if all(f"{int(match[1]) / total:.1%}" == match[2] for match in matches)
    ]
    return min(totals), max(totals)


def find_solved_counts(true_counts, bounds, equations):
    """Return the indices of the small counts that integer programming determines uniquely.

    Each equation is a row of coefficients, with the least and the greatest value of its sum.
    """
    coefficients, lower, upper = map(np.array, zip(*equations, strict=True))
    assert (lower <= coefficients @ true_counts).all() and (coefficients @ true_counts <= upper).all()
    problem = {
        "constraints": LinearConstraint(coefficients, lower, upper),
        "bounds": Bounds(*np.transpose(bounds)),
        "integrality": np.ones(len(true_counts)),
    }
    solved = []
    for index in np.flatnonzero((true_counts > 0) & (true_counts < 11)):
        objective = np.eye(len(true_counts))[index]
        if milp(objective, **problem).fun > -milp(-objective, **problem).fun - 0.5:
            solved.append(index)
    return solved


def solve_table_one(dataset):
    """Return the small cells of Table 1 that follow from its cells, totals and percentages."""
    results, table = build_published_tables(dataset)
    rows_by_column = {"Analysed": results.study.row_indices, "No note": np.flatnonzero(dataset.texts == "")}
    solved = []
    for column in table.columns[2:]:
        rows = rows_by_column[column]
        cells = {
            (characteristic, value): cell
            for characteristic, value, cell in table["Characteristic", "Value", column].rows()
        }
        if cells["Stays", ""] == "suppressed":
            continue
        total_bounds = parse_bounds(cells["Stays", ""])

        levels = [value for characteristic, value in cells if characteristic == "Insurance"]
        true_counts = np.array(
            [(results.subgroups["insurance"].gather(rows) == level).sum() for level in levels]
        )
        bounds = np.array([parse_bounds(cells["Insurance", level]) for level in levels], float)
        if column == "Analysed":  # A level is named only if it has 11 patients, and they are in size order.
            named_indices = np.flatnonzero(np.isin(levels, INSURERS))
            bounds[named_indices, 0] = np.maximum(bounds[named_indices, 0], 11)
            bounds[named_indices, 1] = np.minimum.accumulate(bounds[named_indices, 1])
        indices = find_solved_counts(true_counts, bounds, [(np.ones(len(true_counts)), *total_bounds)])
        solved += [(column, levels[index]) for index in indices]

        y = dataset.labels.values[rows, : len(CLASSES)]
        true_counts = np.append((y == 1).sum(axis=0), np.isnan(y[:, 0]).sum())
        outcomes = [cells["Outcome", name].replace("unknown", "0") for name in CLASSES]
        bounds = [*map(parse_bounds, outcomes), (0, np.inf)]
        bounds = [(min(low, count), high) for (low, high), count in zip(bounds, true_counts, strict=True)]
        known_bounds = infer_denominator_bounds(outcomes, total_bounds[1])
        equations = [(np.ones(len(true_counts)), *total_bounds), ([1] * len(CLASSES) + [0], *known_bounds)]
        indices = find_solved_counts(true_counts, bounds, equations)
        solved += [(column, [*CLASSES, "unknown"][index]) for index in indices]
    return solved


@pytest.mark.parametrize("kind", ["multi-class", "multi-label"])
def test_table_one_random_datasets_give_no_solvable_small_cell(kind):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        with_text = draw_column(rng)
        without_text = draw_column(rng)
        classes, insurers = np.hstack([with_text, without_text])
        has_text = np.arange(len(classes)) < len(with_text[0])
        assert solve_table_one(make_dataset(classes, insurers, has_text, kind)) == [], seed


def test_table_one_unknown_outcomes_and_a_level_of_eleven_give_no_solvable_small_cell():
    classes = np.repeat([0, 1, 2, -1, 0, 1, 2], [50, 150, 100, 15, 2, 40, 25])
    insurers = np.repeat([3, 2, 1, 0], [1, 11, 100, 270])
    dataset = make_dataset(classes, insurers, np.arange(382) < 300)
    assert solve_table_one(dataset) == []
    cells = {
        value: (analysed, no_note)
        for _, value, analysed, no_note in build_published_tables(dataset)[1].rows()
    }
    assert cells["home"] == ("150 (50.0%)", "about 40")
    assert cells["died"] == ("50 (16.7%)", "suppressed")
    assert cells["Medicare"] == ("188 (62.7%)", "about 80")


def test_solver_subtraction_is_detected():
    equations = [([1, 1, 1], 67, 67)]
    assert find_solved_counts(np.array([2, 40, 25]), [(1, np.inf), (40, 40), (25, 25)], equations) == [0]


def read_attrition_bounds(counts):
    """Return the bounds that the attrition table of a cohort gives for each of its `counts`."""
    steps = [f"Step {index}" for index in range(len(counts))]
    attrition = pl.DataFrame({"step": steps, "stays": counts, "patients": counts})
    rows = np.arange(counts[-1])
    attrition_table = build_published_tables(
        make_dataset(rows % 2, rows % 2, rows >= 0, attrition=attrition)
    )[0].attrition
    assert attrition_table["step"].to_list() == steps and attrition_table["stays"].equals(
        attrition_table["patients"]
    )
    bounds = []
    for published, count in zip(attrition_table["stays"], counts, strict=True):
        assert published != SUPPRESSED_COUNT and abs(published - count) <= ROUNDING_BASE // 2
        assert published % ROUNDING_BASE == 0
        bounds.append(parse_bounds(f"about {published}"))
    return bounds


def test_attrition_tables_of_two_cohorts_of_one_database_give_no_solvable_exclusion():
    """The first cohort stops after some of the second's steps, whose exact size the solver also knows."""
    rng = np.random.default_rng(0)
    for shared_step_count, _ in product([2, 3, 4], range(25)):
        exclusions = rng.choice(CELL_SIZES, 4)
        counts = (rng.integers(500, 540) - np.cumsum([0, *exclusions])).tolist()
        true_counts = np.append(exclusions, counts[-1])
        remaining = np.triu(np.ones((5, 5)))  # A step's count is the later exclusions plus the final count.
        equations = [(remaining[-1], counts[-1], counts[-1])]
        for cohort in (counts[:shared_step_count], counts):
            equations += [
                (remaining[step], *bounds) for step, bounds in enumerate(read_attrition_bounds(cohort))
            ]
        assert find_solved_counts(true_counts, [(0, np.inf)] * 5, equations) == []
