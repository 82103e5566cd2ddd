import numpy as np
import pytest

from clinical_topics.privacy import (
    format_patient_count,
    format_rounded_cell,
    round_count,
    select_suppressed_cells,
)
from clinical_topics.privacy.suppression import select_suppressed_labels

ROWS = np.arange(300)


@pytest.mark.parametrize(
    ("patient_counts", "expected"),
    [
        ([50, 11, 0], []),
        ([50, 10, 20, 0], [1, 2]),
        ([50, 6, 5, 20], [1, 2]),
        ([50, 5, 5, 20], [1, 2, 3]),
        ([3], [0]),
        ([188, 100, 11, 1], [1, 2, 3]),  # A sum of 12 would be 11 + 1.
        ([50, 10, 10, 30], [1, 2, 3]),  # A sum of 20 would be 10 + 10.
        ([90, 30, 30, 10], [1, 2, 3]),  # A sum of 40, beside a shown 30, would be 30 + 10.
    ],
)
def test_select_suppressed_cells_small_cell_gets_enough_complements(patient_counts, expected):
    cells = [np.repeat(np.arange(count) + 200 * index, 14) for index, count in enumerate(patient_counts)]
    assert np.flatnonzero(select_suppressed_cells(cells)).tolist() == expected


def test_select_suppressed_cells_patient_in_two_cells_counts_once():
    assert select_suppressed_cells([np.arange(6), np.arange(6), np.arange(20)]).all()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        pytest.param([ROWS < 58, ROWS < 60], [0], id="nested"),
        pytest.param([ROWS < 40, ROWS < 60], [], id="nested with a large difference"),
        pytest.param([ROWS < 100, ROWS >= 102], [0], id="two patients in neither"),
        pytest.param([ROWS < 3, ROWS >= 250], [0], id="many patients in neither"),
        pytest.param(
            [ROWS < 3, ROWS % 2 == 0, ROWS >= 100, (ROWS >= 3) & (ROWS < 100)],
            [0, 3],
            id="classes and a label",
        ),
    ],
)
def test_select_suppressed_labels_related_labels_suppress_their_small_difference(labels, expected):
    y = np.transpose(labels).astype(np.float32)
    assert np.flatnonzero(select_suppressed_labels(y, ROWS)).tolist() == expected


def test_round_count_halfway_rounds_up():
    assert [round_count(count) for count in (11, 29, 30, 743, 745)] == [20, 20, 40, 740, 740]


def test_format_rounded_cell_percentage_uses_rounded_counts():
    assert format_rounded_cell(109, 395) == format_rounded_cell(91, 409) == "about 100 (25%)"
    assert format_rounded_cell(25, 67) == "about 20"


def test_format_patient_count_small_complement_is_suppressed():
    assert format_patient_count(298, 300) == "all but fewer than 11"
    assert format_patient_count(300, 300) == "300"
