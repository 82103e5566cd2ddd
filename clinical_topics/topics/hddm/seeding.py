"""Apply a `SeedConstraint` to the initial topics of HDDM's finest level."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from clinical_topics.topics.seeds import SeedConstraint

_ASSOCIATED_FRACTION = 0.2  # Of an allowed word's tokens, which start in the seeded topics.


def seed_initial_topics(
    word_topics: NDArray, pinned_fractions: NDArray | None, constraint: SeedConstraint
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return `word_topics` and `pinned_fractions`, both words x topics, with the seeded topics first.

    Each replaces the topic in which its seed terms are most probable, which would otherwise duplicate it.
    """
    seeded = constraint.pinned_fractions
    similarities = seeded.T @ word_topics / word_topics.sum(axis=0).clip(min=1e-9)
    _, replaced_topics = linear_sum_assignment(similarities, maximize=True)
    free_fractions = (1 - seeded.sum(axis=1, keepdims=True)).clip(min=0)
    fractions = constraint.is_allowed / constraint.is_allowed.sum(axis=1, keepdims=True).clip(min=1)
    initial = seeded + _ASSOCIATED_FRACTION * free_fractions * fractions

    others = np.delete(word_topics, replaced_topics, axis=1) + 1e-6
    others *= (1 - initial.sum(axis=1, keepdims=True)).clip(min=0) / others.sum(axis=1, keepdims=True)
    counts = np.hstack([initial, others]) * word_topics.sum(axis=1, keepdims=True)
    other_pins = np.zeros_like(others)
    if pinned_fractions is not None:
        other_pins = np.delete(pinned_fractions, replaced_topics, axis=1) * free_fractions
    return counts.astype(np.float32), np.hstack([seeded, other_pins]).astype(np.float32)
