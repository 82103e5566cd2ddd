"""Products of a CSR matrix with many dense float32 columns, several times as fast as SciPy's.

SciPy loads and stores a whole output row for each entry. Here 32 columns stay in SIMD registers, which Numba
does only for an explicit LLVM vector. The order of summation is fixed, so results are deterministic.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.simd import (
    LANE_COUNT,
    allocate_aligned_table,
    broadcast_scalar,
    load_vector,
    store_vector,
)

_BLOCK_WIDTH = 4 * LANE_COUNT
# SciPy is as fast for fewer columns, and for fewer entries it finishes before the kernel is loaded.
_MIN_COLUMN_COUNT = 2
_MIN_ENTRY_COUNT = 2**17


@dataclass(frozen=True)
class SparseOperator:
    """`matrix`, or its transpose, as either operand of `@` with a 2D float32 array."""

    matrix: sparse.csr_array
    is_transposed: bool = False
    __array_ufunc__ = None  # Makes `ndarray @ self` call `__rmatmul__`.

    @property
    def T(self) -> "SparseOperator":
        return SparseOperator(self.matrix, not self.is_transposed)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[::-1] if self.is_transposed else self.matrix.shape

    def __rmatmul__(self, rows: NDArray) -> NDArray:
        return (self.T @ rows.T).T

    def __matmul__(self, columns: NDArray) -> NDArray:
        matrix = self.matrix
        is_supported = matrix.dtype == columns.dtype == np.float32 and len(columns) == self.shape[1]
        if not is_supported or columns.shape[1] < _MIN_COLUMN_COUNT or matrix.nnz < _MIN_ENTRY_COUNT:
            return (matrix.T if self.is_transposed else matrix) @ columns
        product = np.empty_like(columns, shape=(self.shape[0], columns.shape[1]))
        for start in range(0, columns.shape[1], _BLOCK_WIDTH):
            block = columns[:, start : start + _BLOCK_WIDTH]
            source, target = (allocate_aligned_table(size, _BLOCK_WIDTH) for size in self.shape[::-1])
            source[:, : block.shape[1]] = block
            _add_block_product(matrix.indptr, matrix.indices, matrix.data, source, target, self.is_transposed)
            product[:, start : start + _BLOCK_WIDTH] = target[:, : block.shape[1]]
        return product


def wrap_sparse(matrix: Any) -> Any:
    """Return a `SparseOperator` for a CSR `matrix`, and any other unchanged."""
    return SparseOperator(matrix) if isinstance(matrix, sparse.csr_array) else matrix


@njit(forceinline=True)
def _load_row(block: NDArray, index: int) -> Any:
    offset = np.int64(index) * _BLOCK_WIDTH
    return (
        load_vector(block, offset),
        load_vector(block, offset + LANE_COUNT),
        load_vector(block, offset + 2 * LANE_COUNT),
        load_vector(block, offset + 3 * LANE_COUNT),
    )


@njit(forceinline=True)
def _store_row(block: NDArray, index: int, row: Any) -> None:
    for part in range(len(row)):
        store_vector(block, np.int64(index) * _BLOCK_WIDTH + part * LANE_COUNT, row[part])


@njit(forceinline=True)
def _add_scaled_row(total: Any, scale: float, row: Any) -> Any:
    scales = broadcast_scalar(scale)
    return (
        total[0] + scales * row[0],
        total[1] + scales * row[1],
        total[2] + scales * row[2],
        total[3] + scales * row[3],
    )


@njit(cache=True, nogil=True)
def _add_block_product(
    offsets: NDArray, columns: NDArray, values: NDArray, source: NDArray, target: NDArray, is_transposed: bool
) -> None:
    """Add the product of the CSR matrix, or of its transpose, with the block `source` to `target`."""
    for row in range(len(offsets) - 1):
        entries = range(np.uint64(offsets[row]), np.uint64(offsets[row + 1]))
        if is_transposed:
            source_row = _load_row(source, row)
            for entry in entries:
                total = _add_scaled_row(_load_row(target, columns[entry]), values[entry], source_row)
                _store_row(target, columns[entry], total)
        else:
            total = _load_row(target, row)
            for entry in entries:
                total = _add_scaled_row(total, values[entry], _load_row(source, columns[entry]))
            _store_row(target, row, total)
