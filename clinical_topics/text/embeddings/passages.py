"""Documents as sequences of passage vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


@dataclass(frozen=True, repr=False)  # Text can be partly recovered from its vectors.
class Passages:
    """The passage vectors of a corpus, as `Encoder.passages` returns them.

    Parameters
    ----------
    vectors : ndarray of shape (passages, dimensions)
        Document i is `vectors[offsets[i]:offsets[i + 1]]`, in reading order. A blank one has no passage.
    sizes : ndarray of shape (passages,)
        Each passage's weight in its document: its token count, if that is known.
    offsets : ndarray of shape (documents + 1,)
        The first row of each document in `vectors`, and then the total number of rows.
    identity : str
        A hash that identifies the vector space. Vectors with different identities are not comparable.
    provenance : dict
        The encoder's name, revision, prompt and recipe version, which a fitted model records.

    Examples
    --------
    >>> import numpy as np
    >>> from clinical_topics.text.embeddings import Passages
    >>> Passages(np.eye(3), sizes=np.array([5, 7, 2]), offsets=np.array([0, 2, 3])).lengths.tolist()
    [2, 1]
    """

    vectors: NDArray[np.float32]
    sizes: NDArray[np.integer]
    offsets: NDArray[np.integer]
    identity: str = ""
    provenance: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: NDArray[np.integer]) -> "Passages":
        """Select documents in time proportional to the selection, because every training step does so."""
        starts = self.offsets[:-1][rows]
        lengths = self.offsets[1:][rows] - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        indices = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        return Passages(self.vectors[indices], self.sizes[indices], offsets, self.identity, self.provenance)

    @classmethod
    def concatenate(cls, chunks: Sequence["Passages"]) -> "Passages":
        """Return the documents of all `chunks`, in order."""
        lengths = np.concatenate([[0], *(chunk.lengths for chunk in chunks)])
        vectors = [chunk.vectors for chunk in chunks] or [np.empty((0, 0), np.float32)]
        sizes = np.concatenate([np.empty(0, np.int32), *(chunk.sizes for chunk in chunks)])
        return cls(np.concatenate(vectors), sizes, np.cumsum(lengths))

    @property
    def lengths(self) -> NDArray[np.integer]:
        """The number of passages in each document."""
        return np.diff(self.offsets)

    def average_by_document(self, values: NDArray) -> NDArray:
        """Average `values`, which has a row per passage, weighted by `sizes`. A blank document gets zeros."""
        totals = np.diff(np.concatenate([[0], np.cumsum(self.sizes)])[self.offsets])
        weights = (self.sizes / np.repeat(totals, self.lengths)).astype(values.dtype)
        arrays = (weights, np.arange(len(weights)), self.offsets)
        return sparse.csr_array(arrays, shape=(len(self), len(weights))) @ values

    def documents(self) -> NDArray[np.float32]:
        """Average each document's passage vectors, weighted by `sizes`, and normalize the result.

        Returns
        -------
        ndarray of shape (documents, dimensions)
            A vector of unit length per document, or zeros for a blank one.

        Examples
        --------
        >>> import numpy as np
        >>> from clinical_topics.text.embeddings import Passages
        >>> Passages(np.eye(2), sizes=np.array([3, 4]), offsets=np.array([0, 2, 2])).documents()
        array([[0.6, 0.8],
               [0. , 0. ]])
        """
        return normalize_rows(self.average_by_document(self.vectors))


def normalize_rows(rows: NDArray) -> NDArray:
    """Scale each row to unit length. A row of zeros is unchanged."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)
