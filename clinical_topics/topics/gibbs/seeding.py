"""Apply a `SeedConstraint` to the first topics of LDA's sampler."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.topics.seeds import SeedConstraint


class Seeding:
    """Draws the tokens of `counts` that are pinned to the seeded topics. Only `free_counts` are sampled."""

    def __init__(
        self, counts: sparse.csr_array, constraint: SeedConstraint, rng: np.random.Generator
    ) -> None:
        totals = constraint.pinned_fractions.sum(axis=1, dtype=np.float64)
        self._fractions = constraint.pinned_fractions / totals.clip(min=1e-30)[:, None]
        pinned = counts.copy()
        pinned.data[:] = rng.binomial(counts.data.astype(np.int64), totals[counts.indices].clip(max=1))
        self.free_counts = counts - pinned
        pinned.eliminate_zeros()
        self._pinned_counts = pinned
        self._is_allowed = constraint.is_allowed

    def reassign_tokens(
        self, words: NDArray, assignments: NDArray, topic_count: int, rng: np.random.Generator
    ) -> None:
        """Move each token whose word is not allowed in its topic to a random unseeded topic."""
        seeded_count = self._is_allowed.shape[1]
        tokens = np.flatnonzero(assignments < seeded_count)
        tokens = tokens[~self._is_allowed[words[tokens], assignments[tokens]]]
        assignments[tokens] = rng.integers(seeded_count, topic_count, len(tokens))

    def constrain_tables(self, word_topics: NDArray, document_topics: NDArray, eta: float) -> None:
        """Add the pinned tokens of the rows of `document_topics`. A disallowed word's count cancels `eta`."""
        seeded = slice(self._is_allowed.shape[1])
        pinned = self._pinned_counts[: len(document_topics)]
        document_topics[:, seeded] += pinned @ self._fractions
        word_topics[:, seeded] += np.where(
            self._is_allowed, pinned.sum(axis=0)[:, None] * self._fractions, -eta
        )
