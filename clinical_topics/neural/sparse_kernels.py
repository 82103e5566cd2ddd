"""CPU kernels of `SparseCounts`, for the operations in which torch's own are slow."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

_WORD_BITS = 64


def draw_halves(counts: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
    """Draw Binomial(count, 1/2) for each of `counts`, as the number of ones among that many random bits."""
    unused_bits = _WORD_BITS - np.minimum(counts, _WORD_BITS).astype(np.uint64)
    halves = np.bitwise_count(rng.bit_generator.random_raw(len(counts)) >> unused_bits).astype(counts.dtype)
    is_large = counts > _WORD_BITS
    halves[is_large] = rng.binomial(counts[is_large].astype(np.int64), 0.5)
    return halves


@njit(cache=True, nogil=True, fastmath=True)
def compute_sampled_matmul(offsets: NDArray, columns: NDArray, documents: NDArray, words: NDArray) -> NDArray:
    """Compute `documents @ words.T` at the CSR entries, four at a time to share the loads of a document."""
    products = np.empty(len(columns), documents.dtype)
    for row in range(len(documents)):
        last = offsets[row + 1] - 1
        for first in range(offsets[row], last + 1, 4):
            entry1, entry2, entry3 = min(first + 1, last), min(first + 2, last), min(first + 3, last)
            word0, word1, word2, word3 = columns[first], columns[entry1], columns[entry2], columns[entry3]
            sum0 = sum1 = sum2 = sum3 = np.float32(0)
            for topic in range(words.shape[1]):
                weight = documents[row, topic]
                sum0 += weight * words[word0, topic]
                sum1 += weight * words[word1, topic]
                sum2 += weight * words[word2, topic]
                sum3 += weight * words[word3, topic]
            products[first], products[entry1], products[entry2], products[entry3] = sum0, sum1, sum2, sum3
    return products
