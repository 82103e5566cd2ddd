"""Vectorized operations on many index ranges of a flat array."""

import numpy as np
from numpy.typing import NDArray


def compute_offsets(lengths: NDArray) -> NDArray[np.int64]:
    """Return the boundaries of consecutive ranges with the given `lengths`."""
    return np.append(0, np.cumsum(lengths, dtype=np.int64))


def concatenate_ranges(starts: NDArray, stops: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Concatenate each `range(starts[i], stops[i])`, and also return the offsets of the ranges in that."""
    lengths = stops - starts
    offsets = compute_offsets(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths), offsets


def expand_ranges(offsets: NDArray, rows: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Concatenate `range(offsets[i], offsets[i + 1])` for each i in `rows`, and return the new offsets."""
    return concatenate_ranges(offsets[:-1][rows], offsets[1:][rows])
