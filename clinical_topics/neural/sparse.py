"""Sparse word counts on a torch device, and the three sparse matrix products that topic models need.

Each product costs O(non-zero counts x topics). No dense documents x vocabulary matrix is ever allocated.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from clinical_topics.neural import sparse_kernels

_MIN_OVERLAPPING_ROWS = 16
_MIN_DENSITY = 0.9


@dataclass
class SparseCounts:
    """A documents x words count matrix in CSR layout. An entry is one distinct word of one document.

    The methods' `values` argument has one element per entry, and replaces the counts in the product.
    """

    offsets: Tensor
    columns: Tensor
    values: Tensor
    column_count: int

    @classmethod
    def from_scipy(cls, counts: sparse.csr_array, device: torch.device) -> "SparseCounts":
        offsets = torch.tensor(counts.indptr, dtype=torch.int32, device=device)
        columns = torch.tensor(counts.indices, dtype=torch.int32, device=device)
        return cls(offsets, columns, torch.tensor(counts.data, device=device), counts.shape[1])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def split_tokens(self) -> tuple["SparseCounts", "SparseCounts"]:
        """Assign each token at random to one of two matrices that sum to this one.

        On a GPU both keep every entry, some as zeros, because counting the others would wait for the device.
        """
        if not self.values.is_cpu:
            first_half = torch.binomial(self.values, torch.full_like(self.values, 0.5))
            return replace(self, values=first_half), replace(self, values=self.values - first_half)
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        first_half = torch.from_numpy(sparse_kernels.draw_halves(self.values.numpy(), rng))
        return self._drop_zeros(first_half), self._drop_zeros(self.values - first_half)

    def _drop_zeros(self, values: Tensor) -> "SparseCounts":
        nonzero = np.flatnonzero(values.numpy() > 0)
        offsets = np.searchsorted(nonzero, self.offsets.numpy()).astype(np.int32)
        arrays = offsets, self.columns.numpy().take(nonzero), values.numpy().take(nonzero)
        kept_offsets, kept_columns, kept_values = map(torch.from_numpy, arrays)
        return SparseCounts(kept_offsets, kept_columns, kept_values, self.column_count)

    def sum_rows(self, values: Tensor) -> Tensor:
        """Sum `values` by document, as a column vector."""
        return _sum_weighted_rows(values.new_ones(self.column_count, 1), self.columns, self.offsets, values)

    def sampled_matmul(self, document_vectors: Tensor, word_vectors: Tensor) -> Tensor:
        """Compute `document_vectors @ word_vectors.T` at this matrix's entries only."""
        return _SampledMatmul.apply(self, document_vectors, word_vectors)

    def matmul(self, values: Tensor, word_vectors: Tensor) -> Tensor:
        """Compute `matrix @ word_vectors`, which has one row per document."""
        return _Matmul.apply(self, values, word_vectors)

    def transpose_matmul(self, values: Tensor, document_vectors: Tensor) -> Tensor:
        """Compute `matrix.T @ document_vectors`, which has one row per word. It is not differentiable."""
        order, rows, offsets = self._csc_layout
        return _sum_weighted_rows(document_vectors, rows, offsets, values.index_select(0, order))

    @cached_property
    def rows(self) -> Tensor:
        """The document index of each entry."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.columns))

    @cached_property
    def _csc_layout(self) -> tuple[Tensor, Tensor, Tensor]:
        if self.values.is_cpu:  # SciPy's counting sort is several times faster.
            entries = np.arange(len(self.columns), dtype=np.int32)
            arrays = entries, self.columns.numpy(), self.offsets.numpy()
            matrix = sparse.csr_array(arrays, shape=(len(self), self.column_count)).tocsc()
            return (
                torch.from_numpy(matrix.data),
                torch.from_numpy(matrix.indices),
                torch.from_numpy(matrix.indptr),
            )
        columns, order = self.columns.sort(stable=True)
        boundaries = torch.arange(self.column_count + 1, dtype=columns.dtype, device=columns.device)
        offsets = torch.searchsorted(columns, boundaries, out_int32=True)
        return order, self.rows.index_select(0, order), offsets

    @cached_property
    def _csr_tensor(self) -> Tensor:
        shape = (len(self), self.column_count)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch marks CSR as beta.
            return torch.sparse_csr_tensor(
                self.offsets, self.columns, self.values, shape, check_invariants=False
            )


@dataclass
class OverlappingCounts(SparseCounts):
    """Documents that share nearly all their words, for which dense products over those words are faster.

    `words` are the used columns, and `positions` has each entry's index in a flat documents x `words` matrix.
    """

    words: Tensor
    positions: Tensor

    def sampled_matmul(self, document_vectors: Tensor, word_vectors: Tensor) -> Tensor:
        products = document_vectors @ word_vectors.index_select(0, self.words).T
        return products.view(-1).index_select(0, self.positions)

    def matmul(self, values: Tensor, word_vectors: Tensor) -> Tensor:
        matrix = values.new_zeros(len(self) * len(self.words)).scatter_(0, self.positions, values)
        return matrix.view(len(self), -1) @ word_vectors.index_select(0, self.words)


def convert_for_inference(counts: sparse.csr_array) -> SparseCounts:
    """Return `counts` on the CPU, as `OverlappingCounts` if they are many near copies of one document."""
    converted = SparseCounts.from_scipy(counts, torch.device("cpu"))
    row_lengths = np.diff(counts.indptr)
    if len(row_lengths) < _MIN_OVERLAPPING_ROWS or row_lengths.mean() <= _MIN_DENSITY * row_lengths.max():
        return converted
    is_used = np.zeros(counts.shape[1], np.bool_)
    is_used[counts.indices] = True
    words = np.flatnonzero(is_used)
    if row_lengths.mean() <= _MIN_DENSITY * len(words):
        return converted
    row_starts = np.repeat(np.arange(len(row_lengths)) * len(words), row_lengths)
    positions = row_starts + (is_used.cumsum() - 1).take(counts.indices)
    return OverlappingCounts(
        **vars(converted), words=torch.from_numpy(words), positions=torch.from_numpy(positions)
    )


@dataclass
class SparseBatch:
    """The counts of the documents `rows`. Column i of `counts` is the model's word `word_indices[i]`."""

    counts: SparseCounts
    word_indices: Tensor
    rows: Tensor


def make_batches(
    counts: sparse.csr_array, rows: NDArray, batch_size: int, device: torch.device, drop_unused_words: bool
) -> list[SparseBatch]:
    """Split `rows` into near-equal batches of at most `batch_size` documents, stored on `device`."""
    batches = []
    for batch_rows in np.array_split(rows, -(-len(rows) // batch_size)) if len(rows) else ():
        block = counts[batch_rows]
        is_kept = (np.bincount(block.indices, minlength=counts.shape[1]) > 0) | (not drop_unused_words)
        columns = (np.cumsum(is_kept) - 1)[block.indices]
        block = sparse.csr_array((block.data, columns, block.indptr), shape=(len(batch_rows), is_kept.sum()))
        word_indices = torch.tensor(np.flatnonzero(is_kept), device=device)
        row_indices = torch.tensor(batch_rows, device=device)
        batches.append(SparseBatch(SparseCounts.from_scipy(block, device), word_indices, row_indices))
    return batches


def _sum_weighted_rows(table: Tensor, indices: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
    table = table.detach().contiguous()
    weights = weights.detach().contiguous()
    return embedding_bag(
        indices, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class _SampledMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, counts: SparseCounts, document_vectors: Tensor, word_vectors: Tensor) -> Tensor:
        ctx.counts = counts
        ctx.save_for_backward(document_vectors, word_vectors)
        if document_vectors.is_cpu:
            tensors = counts.offsets, counts.columns, document_vectors, word_vectors
            arrays = (tensor.detach().contiguous().numpy() for tensor in tensors)
            return torch.from_numpy(sparse_kernels.compute_sampled_matmul(*arrays))
        return torch.sparse.sampled_addmm(
            counts._csr_tensor, document_vectors, word_vectors.T, beta=0
        ).values()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        document_vectors, word_vectors = ctx.saved_tensors
        return (
            None,
            ctx.counts.matmul(gradient, word_vectors) if ctx.needs_input_grad[1] else None,
            ctx.counts.transpose_matmul(gradient, document_vectors) if ctx.needs_input_grad[2] else None,
        )


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, counts: SparseCounts, values: Tensor, word_vectors: Tensor) -> Tensor:
        ctx.counts = counts
        ctx.save_for_backward(values, word_vectors)
        return _sum_weighted_rows(word_vectors, counts.columns, counts.offsets, values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, word_vectors = ctx.saved_tensors
        return (
            None,
            ctx.counts.sampled_matmul(gradient.contiguous(), word_vectors)
            if ctx.needs_input_grad[1]
            else None,
            ctx.counts.transpose_matmul(values, gradient) if ctx.needs_input_grad[2] else None,
        )
