"""The exact effect of deleting terms, for predictors that are linear in a unit-length vector of terms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

if TYPE_CHECKING:
    from clinical_topics.classifiers.explanations.deletions import Deletions


@dataclass(frozen=True, repr=False)
class NormalizedLinearModel:
    """Logits of `x @ weights / sqrt(x**2 @ squared_scales)` plus a constant, where x = transform(counts).

    `weights` and `squared_scales` have a row for each term of one document.
    """

    transform: Callable[[sparse.csr_array], sparse.csr_array]
    weights: NDArray
    squared_scales: NDArray

    def compute_losses(self, deletions: "Deletions") -> NDArray[np.float64]:
        """Return the logits that each deletion loses, at a cost proportional to the terms it deletes."""
        deleted = deletions.counts
        counts = deletions.document.counts
        weights = self.weights.astype(np.float64)
        squared_scales = self.squared_scales.astype(np.float64)
        values = self._transform_counts(counts)
        old_values = values[deleted.indices]
        new_values = self._transform_counts(counts[deleted.indices] - deleted.data)

        def sum_rows(entries: NDArray, table: NDArray) -> NDArray:
            return sparse.csr_array((entries, deleted.indices, deleted.indptr), shape=deleted.shape) @ table

        dot_product = values @ weights
        squared_norm = values**2 @ squared_scales
        dot_products = dot_product - sum_rows(old_values - new_values, weights)
        squared_norms = squared_norm - sum_rows(old_values**2 - new_values**2, squared_scales)
        squared_norms[deleted.sum(axis=1) == counts.sum()] = np.inf  # An empty document has the constant.
        return dot_product / np.sqrt(squared_norm) - dot_products / np.sqrt(squared_norms)

    def _transform_counts(self, counts: NDArray) -> NDArray:
        return self.transform(sparse.csr_array(counts[None])).toarray()[0]
