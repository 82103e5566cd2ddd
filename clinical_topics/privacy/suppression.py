"""Select the cells and labels to suppress, so that no small cell can be derived from the others."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from clinical_topics.privacy.counts import (
    MAX_SMALL_COUNT,
    MIN_PATIENTS,
    Mask,
    PatientCodes,
    count_patients,
    has_small_class,
    is_small,
)

MIN_CANDIDATE_COUNT = 5  # Values that a suppressed small cell must be able to take, given what is shown.


def select_suppressed_cells(cells: Sequence[PatientCodes]) -> Mask:
    """Select the cells to suppress in a partition whose total is shown.

    The total reveals the sum of the suppressed cells, so the next smallest cells are suppressed until that
    sum is not small and leaves each small cell several possible values.
    """
    sizes = np.array([count_patients(cell) for cell in cells], int)
    suppressed = (sizes > 0) & (sizes < MIN_PATIENTS)
    for index in np.argsort(sizes, kind="stable") if suppressed.any() else ():
        if sizes[index] < MIN_PATIENTS:
            continue
        candidate_count = _count_candidates(sizes[suppressed], min_shown_size=sizes[index])
        union_size = count_patients(np.concatenate(list(compress(cells, suppressed))))
        if candidate_count >= MIN_CANDIDATE_COUNT and not is_small(union_size):
            break
        suppressed[index] = True
    return suppressed


def _count_candidates(suppressed_sizes: NDArray[np.integer], min_shown_size: int) -> int:
    """Count the values that one small cell could take, for a reader who knows the sum and these rules.

    A complementary cell is at most `min_shown_size`. It is at least 11, or 22 if it has a subgroup AUC.
    """
    complements = suppressed_sizes[suppressed_sizes >= MIN_PATIENTS]
    other_small_count = len(suppressed_sizes) - len(complements) - 1
    complement_minimum = np.where(complements >= 2 * MIN_PATIENTS, 2 * MIN_PATIENTS, MIN_PATIENTS).sum()
    total = suppressed_sizes.sum()
    min_value = total - other_small_count * MAX_SMALL_COUNT - len(complements) * min_shown_size
    max_value = total - other_small_count - complement_minimum
    return int(min(max_value, MAX_SMALL_COUNT) - max(min_value, 1) + 1)


def select_suppressed_labels(y: NDArray[np.floating], groups: PatientCodes) -> Mask:
    """Select the labels whose counts are suppressed: `select_disclosive_labels`, or few unknown rows."""
    has_few_unknown = [is_small(count_patients(groups[rows])) for rows in np.isnan(y).T]
    return select_disclosive_labels(y, groups) | has_few_unknown


def select_withheld_labels(y: NDArray[np.floating], groups: PatientCodes, test_sets: list[NDArray]) -> Mask:
    """Select the labels that are disclosive in all rows, in the tested rows, or outside a single test set."""
    subsets = [np.arange(len(y)), np.concatenate(test_sets)]
    if len(test_sets) == 1:
        subsets.append(np.setdiff1d(subsets[0], test_sets[0]))
    return np.any([select_disclosive_labels(y[rows], groups[rows]) for rows in subsets], axis=0)


def select_disclosive_labels(y: NDArray[np.floating], groups: PatientCodes) -> Mask:
    """Select the labels that have a small class, or whose prevalence would reveal a small cell.

    Relations between labels are found in `y` itself, so classes and 0/1 columns are treated alike.
    """
    disclosive = has_small_class(y, groups)
    positive = y == 1
    overlaps = positive.T.astype(np.float64) @ positive
    for members in find_partitions(overlaps):
        is_known = ~np.isnan(y[:, members]).all(axis=1)
        remainder = groups[is_known & ~positive[:, members].any(axis=1)]
        if count_patients(remainder) < MIN_PATIENTS:  # A larger remainder is itself a complementary cell.
            cells = [*(groups[rows] for rows in positive[:, members].T), remainder]
            disclosive[members] |= select_suppressed_cells(cells)[:-1]
    sizes = overlaps.diagonal()
    for subset, superset in np.argwhere((overlaps == sizes[:, None]) & (overlaps > 0)):
        difference = groups[positive[:, superset] & ~positive[:, subset]]
        disclosive[subset] |= is_small(count_patients(difference))
    # A duplicate column would reveal the suppressed counts of the original.
    is_duplicate = (overlaps == sizes[:, None]) & (overlaps == sizes) & (overlaps > 0)
    return disclosive | (is_duplicate & disclosive).any(axis=1)


def find_partitions(overlaps: NDArray[np.floating]) -> list[list[int]]:
    """Find sets of mutually exclusive labels, each grown greedily from one label, largest labels first.

    `overlaps[i, j]` counts the rows that have both labels.
    """
    order = np.argsort(-overlaps.diagonal(), kind="stable").tolist()
    partitions = set()
    for first in order:
        members = [first]
        excluded = overlaps[first] > 0
        for label in order:
            if label != first and not excluded[label]:
                members.append(label)
                excluded |= overlaps[label] > 0
        partitions.add(tuple(sorted(members)))
    return [list(members) for members in sorted(partitions) if len(members) > 1]
