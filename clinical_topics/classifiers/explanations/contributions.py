"""Compute sentence contributions that allow for sentences whose effects mask each other."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import NDArray

type GroupSet = tuple[int, ...]

_SET_SIZES = (2, 3)


def compute_contributions(
    group_count: int,
    groups_by_term: Iterable[Iterable[int]],
    compute_losses: Callable[[list[GroupSet]], NDArray[np.float64]],
) -> NDArray[np.float64]:
    """Return the contribution of each sentence group (rows) to each label (columns).

    It is the group's loss, which `compute_losses` gives for any set of deleted groups. But sentences that
    state one finding can mask each other, so that none has a loss alone. Within each set of groups that have
    a term in common, a group's interaction is its Shapley value minus its loss. The largest interaction is
    added if it outweighs the loss. A group that masks no other gets none, whatever term it has in common.
    """
    term_sets = sorted({tuple(sorted(groups)) for groups in groups_by_term})
    sets_by_size = {size: [groups for groups in term_sets if len(groups) == size] for size in _SET_SIZES}
    rows: dict[GroupSet, int] = {(group,): group for group in range(group_count)}
    subset_rows = {
        size: [[rows.setdefault(subset, len(rows)) for subset in _list_subsets(groups)] for groups in sets]
        for size, sets in sets_by_size.items()
        if sets
    }
    all_losses = compute_losses(list(rows))
    losses = all_losses[:group_count]
    maxima = np.zeros_like(losses)
    minima = np.zeros_like(losses)
    for size, indices in subset_rows.items():
        members = np.array(sets_by_size[size])
        interactions = _build_shapley_weights(size) @ all_losses[indices] - losses[members]
        np.maximum.at(maxima, members, interactions)
        np.minimum.at(minima, members, interactions)
    largest_interactions = np.where(maxima > -minima, maxima, minima)
    return losses + np.where(abs(largest_interactions) > abs(losses), largest_interactions, 0)


def _list_subsets(members: Sequence[int]) -> list[GroupSet]:
    """Return the non-empty subsets of `members`."""
    return [subset for size in range(1, len(members) + 1) for subset in combinations(members, size)]


def _build_shapley_weights(size: int) -> NDArray[np.float64]:
    """Return the matrix from the losses of `_list_subsets(range(size))` to each member's Shapley value."""
    weights = [
        [
            1 / comb(size - 1, len(subset) - 1) if member in subset else -1 / comb(size - 1, len(subset))
            for subset in _list_subsets(range(size))
        ]
        for member in range(size)
    ]
    return np.array(weights) / size
