"""Suppression in two-way tables, such as subgroups by outcome, whose totals are shown elsewhere.

A variable is an array with one integer code per row, from 0. A negative code leaves its row out.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from clinical_topics.privacy.counts import MIN_PATIENTS, Mask, PatientCodes, count_minority_class
from clinical_topics.privacy.suppression import (
    MIN_CANDIDATE_COUNT,
    find_partitions,
    select_disclosive_labels,
    select_suppressed_labels,
)

type Codes = NDArray[np.integer]
# A complementary cell may be known to have 11 patients. Its excess is the range left to a small cell.
_MIN_COMPLEMENT_SIZE = MIN_PATIENTS + MIN_CANDIDATE_COUNT - 1


def count_cell_patients(levels: Codes, columns: Codes, groups: PatientCodes, level_count: int) -> Codes:
    """Count the patients in each cell of `levels` by `columns`."""
    is_counted = (levels >= 0) & (columns >= 0)
    shape = (level_count, int(columns.max(initial=0)) + 1)
    cells = levels[is_counted].astype(np.int64) * shape[1] + columns[is_counted]
    patient_count = int(groups.max(initial=0)) + 1
    pairs = np.sort(cells * patient_count + groups[is_counted])
    distinct_pairs = pairs[np.diff(pairs, prepend=-1) > 0]  # Ten times faster than `np.unique`.
    return np.bincount(distinct_pairs // patient_count, minlength=shape[0] * shape[1]).reshape(shape)


def find_small_cells(counts: Codes) -> Mask:
    return (counts > 0) & (counts < MIN_PATIENTS)


def select_suppressed_levels(counts: Codes, is_required: Mask, is_disclosive: Mask | bool = False) -> Mask:
    """Select the rows of `counts` (levels, columns) to suppress, if each row's and column's total is shown.

    These are the levels that have a small cell, `is_disclosive` or `is_required`, and a complementary level
    that is large in every column that the disclosive levels use. If there is none, all are suppressed.
    """
    is_disclosive = find_small_cells(counts).any(axis=1) | is_disclosive
    suppressed = is_disclosive | is_required
    if not is_disclosive.any():
        return suppressed
    used_columns = counts[is_disclosive].any(axis=0)
    is_complement = ~is_disclosive & (counts[:, used_columns] >= _MIN_COMPLEMENT_SIZE).all(axis=1)
    if not is_complement.any():
        return np.ones_like(suppressed)
    if not (is_complement & suppressed).any():
        suppressed[np.where(is_complement, counts.sum(axis=1), np.inf).argmin()] = True
    return suppressed


def select_event_precision(
    levels: Codes, y: NDArray[np.floating], groups: PatientCodes, is_level_suppressed: Mask
) -> tuple[Mask, Mask]:
    """Return where the events of each level and label may be shown exactly, and where at least rounded.

    Exact counts need the joint table of the label's related labels, unknown outcomes included, to be safe.
    """
    level_count = len(is_level_suppressed)
    level_rows = [np.flatnonzero(levels == level) for level in range(level_count)]
    is_disclosive = np.array([select_disclosive_labels(y[rows], groups[rows]) for rows in level_rows])
    classes = np.nan_to_num(y, nan=-1).astype(np.int8)
    is_suppressed = np.empty_like(is_disclosive)
    for label, column in enumerate(classes.T):
        counts = count_cell_patients(levels, column, groups, level_count)
        is_suppressed[:, label] = select_suppressed_levels(
            counts, is_level_suppressed, is_disclosive[:, label]
        )
    is_suppressed |= select_suppressed_labels(y, groups)  # The levels would sum to the suppressed total.
    is_exact = ~is_suppressed
    for members in _find_related_labels(y):
        patterns = np.zeros(len(y), np.intp)
        for column in classes.T[members]:
            patterns = np.unique(3 * patterns + column, return_inverse=True)[1]
        counts = count_cell_patients(levels, patterns, groups, level_count)
        # A level's only suppressed class could follow from its size and the rounded counts of the others.
        is_suppressed[:, members] |= is_suppressed[:, members].sum(axis=1, keepdims=True) == 1
        is_required = is_suppressed[:, members].any(axis=1)
        is_inexact = select_suppressed_levels(counts, is_required, is_disclosive[:, members].any(axis=1))
        is_exact[:, members] &= ~is_inexact[:, None]
    return is_exact, ~is_suppressed


def select_estimable_labels(y: NDArray[np.floating], groups: PatientCodes) -> Mask:
    """Select the labels that may have estimates in a subgroup: those with 11 patients in each class.

    An estimate confirms that minimum, so a class that is the complement of a small one needs more.
    """
    minimums = np.where(select_disclosive_labels(y, groups), _MIN_COMPLEMENT_SIZE, MIN_PATIENTS)
    return count_minority_class(y, groups) >= minimums


def find_nested_cells(levels: Codes, others: Sequence[Codes], groups: PatientCodes) -> list[Codes]:
    """Return the cells whose counts could follow by subtraction between `levels` and each of `others`.

    Where a level of one variable contains a level of the other, as a hospital contains its wards, these are
    the cells of their cross-table within the containing level. Each is returned as a variable.
    """
    variables = []
    for other in others:
        counts = count_cell_patients(levels, other + 1, groups, int(levels.max()) + 1)
        cells = levels * counts.shape[1] + other + 1
        is_inside = np.zeros(counts.shape, bool)
        for axis in (0, 1):
            is_nested = (counts >= MIN_PATIENTS) & (np.count_nonzero(counts, axis=axis, keepdims=True) == 1)
            is_nested[:, 0] = False  # The rows that `other` leaves out have no published count.
            is_inside |= is_nested.any(axis=1 - axis, keepdims=True)
        if min(np.count_nonzero(counts.any(axis=0)), np.count_nonzero(counts.any(axis=1))) > 1:
            variables.append(np.where(is_inside.ravel()[cells], cells, -1))
    return [variable for variable in variables if variable.max() >= 0]


def has_small_cell(variables: Sequence[Codes], columns: Codes, groups: PatientCodes) -> bool:
    """Return whether the table of any of `variables` by `columns` has a small cell."""
    tables = (
        count_cell_patients(codes, columns, groups, int(codes.max(initial=0)) + 1) for codes in variables
    )
    return any(find_small_cells(counts).any() for counts in tables)


def _find_related_labels(y: NDArray[np.floating]) -> list[NDArray[np.intp]]:
    """Divide the labels into sets that are connected by inclusion, or by nearly partitioning the rows."""
    positive = y == 1
    overlaps = positive.T.astype(np.float64) @ positive
    is_related = (overlaps == overlaps.diagonal()) & (overlaps > 0)
    for members in find_partitions(overlaps):
        is_known = ~np.isnan(y[:, members]).all(axis=1)
        if (is_known & ~positive[:, members].any(axis=1)).sum() < MIN_PATIENTS:
            is_related[np.ix_(members, members)] = True
    component_count, components = connected_components(is_related, directed=False)
    return [np.flatnonzero(components == component) for component in range(component_count)]
