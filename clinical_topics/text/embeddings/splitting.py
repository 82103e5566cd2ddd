"""Split a long text into passages, at sentence or word boundaries."""

import re
from itertools import pairwise
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from tokenizers import Tokenizer

BLANKS_AND_DIVIDERS = r"_(?:[ \t]*_)+|[-=*~#]{3,}"  # MIMIC-IV writes a redacted span as ___.
# In order of preference: the end of a sentence or line, then the end of a word.
_BOUNDARY_PATTERNS = re.compile(r"[.!?](?=\s)|\S(?=[^\S\n]*\n)"), re.compile(r"\S(?=\s)")


def split_texts(tokenizer: "Tokenizer", texts: list[str], max_tokens: int) -> list[list[tuple[str, int]]]:
    """Apply `split_text` to each of `texts`, with the tokens of `tokenizer`."""
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
    token_ends = (np.array([end for _, end in encoding.offsets]) for encoding in encodings)
    return [split_text(text, ends, max_tokens) for text, ends in zip(texts, token_ends, strict=True)]


def split_text(text: str, token_ends: NDArray[np.integer], max_tokens: int) -> list[tuple[str, int]]:
    """Return (passage, token count) pairs that cover `text`, about equal in length and within `max_tokens`.

    `token_ends` is the character offset at which each token ends.
    """
    token_count = len(token_ends)
    if token_count <= max_tokens:
        return [(text.strip(), token_count)] if token_count else []
    boundaries = [
        np.searchsorted(token_ends, [match.end() for match in pattern.finditer(text)], "right")
        for pattern in _BOUNDARY_PATTERNS
    ]
    starts = [0]
    while (remaining := token_count - starts[-1]) > max_tokens:
        size = ceil(remaining / ceil(remaining / max_tokens))
        start = starts[-1]
        starts.append(_find_boundary(boundaries, start + size // 2, start + size, start + max_tokens))
    spans = pairwise([0, *(token_ends[start - 1] for start in starts[1:]), len(text)])
    passages = [text[start:end].strip() for start, end in spans]
    return list(zip(passages, np.diff([*starts, token_count]), strict=True))


def _find_boundary(boundaries: list[NDArray], lower: int, target: int, upper: int) -> int:
    """Return the boundary in (`lower`, `upper`] nearest to `target`, from the first array that has one."""
    for indices in boundaries:
        candidates = indices[slice(*np.searchsorted(indices, [lower, upper], "right"))]
        if len(candidates):
            return int(candidates[np.abs(candidates - target).argmin()])
    return target
