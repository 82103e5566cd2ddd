"""Documents as variable-length sequences, batched by similar length."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clinical_topics.neural.device import copy_to_device


@dataclass(frozen=True)
class Sequences:
    """Row i is `items[starts[i]:starts[i] + lengths[i]]`, where an item is a word index or a vector.

    Subsets share `items` without copying, and are padded only while they are in use.
    """

    items: NDArray
    starts: NDArray[np.integer]
    lengths: NDArray[np.integer]
    labels: NDArray[np.float32]

    @classmethod
    def from_offsets(cls, items: NDArray, offsets: NDArray, labels: NDArray | None = None) -> "Sequences":
        no_labels = np.empty((len(offsets) - 1, 0), np.float32)
        return cls(items, offsets[:-1], np.diff(offsets), no_labels).with_labels(labels)

    def with_labels(self, labels: NDArray | None) -> "Sequences":
        return self if labels is None else replace(self, labels=labels.astype(np.float32))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: NDArray | slice) -> "Sequences":
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows], labels=self.labels[rows])

    def pad_items(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the items (time x rows) and the lengths. Each row, never empty, repeats its last item."""
        indices = self.starts + np.minimum(np.arange(self.lengths.max())[:, None], self.lengths - 1)
        return copy_to_device(self.items[indices], device), copy_to_device(self.lengths, device)

    def make_batches(self, batch_size: int, rng: np.random.Generator) -> list["Sequences"]:
        """Sort the non-empty rows with a known label by length, and batch at most `batch_size` together."""
        rows = rng.permutation(np.flatnonzero((self.lengths > 0) & ~np.isnan(self.labels).all(axis=1)))
        rows = rows[np.argsort(self.lengths[rows], kind="stable")]
        batch_count = -(-len(rows) // batch_size)
        return [self[batch_rows] for batch_rows in np.array_split(rows, batch_count)] if len(rows) else []

    def split_rows(self, max_items: int) -> list[NDArray[np.intp]]:
        """Split the non-empty rows, longest first, into chunks of one row or of up to `max_items` padded."""
        rows = np.argsort(-self.lengths, kind="stable")[: np.count_nonzero(self.lengths)]
        chunks = []
        while len(rows):
            chunk, rows = np.split(rows, [max(1, max_items // int(self.lengths[rows[0]]))])
            chunks.append(chunk)
        return chunks
