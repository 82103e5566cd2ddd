"""Operations on boolean arrays with one value per token."""

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.ranges import concatenate_ranges

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]
NO_SPACE, SPACE, LINE, PARAGRAPH = range(4)  # The gap before a token. A text starts a paragraph.


def get_previous(mask: Mask) -> Mask:
    """Return, for each token, the value of `mask` at the previous token."""
    return np.concatenate(([False], mask))[:-1]


def get_next(mask: Mask, *, fill_value: bool = False) -> Mask:
    """Return, for each token, the value of `mask` at the next token. The last token gets `fill_value`."""
    return np.concatenate((mask, [fill_value]))[1:]


def mark_indices(indices: Indices, size: int) -> Mask:
    """Return a mask that is true at `indices`, which may include `size`."""
    mask = np.zeros(size + 1, np.bool_)
    mask[indices] = True
    return mask[:size]


def mark_ranges(starts: Indices, stops: Indices, size: int) -> Mask:
    """Return a mask that is true in each range `starts[i]:stops[i]`."""
    return mark_indices(concatenate_ranges(starts, stops)[0], size)


def find_preceding(mask: Mask, tokens: Indices) -> Indices:
    """Return the last index at or before each of `tokens` where `mask` is true, or -1."""
    indices = np.append(-1, np.flatnonzero(mask))
    return indices[np.searchsorted(indices, tokens, "right") - 1]


def find_following(mask: Mask, tokens: Indices) -> Indices:
    """Return the first index after each of `tokens` where `mask` is true, or `len(mask)`."""
    indices = np.append(np.flatnonzero(mask), len(mask))
    return indices[np.searchsorted(indices[:-1], tokens, "right")]
