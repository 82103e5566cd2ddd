"""Placeholders, note boundaries and block iteration, shared by the tokenizer and the linker."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import polars as pl

DEIDENTIFICATION_PATTERN = r"\[\*\*[^\[\]]*\*\*\]"
# Replaces the blank line between two notes while they are annotated. It has the same length.
NOTE_BOUNDARY = "\u2029\u2028"
_BLANK_LINE = "\n\n"
_BLOCK_BYTES = 2**22


def mark_note_boundaries(texts: "pl.Series", notes: "pl.Series | None") -> "pl.Series":
    """Return `texts` with NOTE_BOUNDARY between their `notes`, which are as in a `Dataset`."""
    import polars as pl

    if notes is None or not (notes.list.len() > 1).any():
        return texts

    def mark_text(text: str, ends: list[int] | None) -> str:
        ends = [end for end in ends or () if text.startswith(_BLANK_LINE, end)]
        starts = [0, *(end + len(_BLANK_LINE) for end in ends)]
        return NOTE_BOUNDARY.join(
            text[start:end] for start, end in zip(starts, [*ends, len(text)], strict=True)
        )

    note_ends = notes.list.eval(pl.element().struct.field("end"))
    return pl.concat(
        pl.Series(list(map(mark_text, block, note_ends.slice(start, len(block)).to_list())), dtype=pl.String)
        for start, block in iter_blocks(texts)
    )


def unmark_note_boundaries(texts: "pl.Series") -> "pl.Series":
    """Undo `mark_note_boundaries`."""
    return texts.str.replace_all(NOTE_BOUNDARY, _BLANK_LINE, literal=True)


def iter_blocks(texts: "pl.Series", block_bytes: int | None = None) -> Iterator[tuple[int, "pl.Series"]]:
    """Yield (first row, slice of `texts`) for slices of about `block_bytes`. Empty input yields one."""
    block_ids = texts.str.len_bytes().to_numpy().cumsum(dtype=np.int64) // (block_bytes or _BLOCK_BYTES)
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(block_ids)) + 1).tolist(), len(texts)]):
        yield start, texts[start:stop]
