"""Vectorized look-ups of the tokens around selected positions of `AnnotatedTokens`."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.annotation import SYMBOL, AnnotatedTokens

type Mask = NDArray[np.bool_]


class FormTable:
    """The distinct forms of `tokens`, then the empty form, which stands for a sentence boundary."""

    def __init__(self, tokens: AnnotatedTokens) -> None:
        self.strings = [*tokens.forms, ""]
        self.kinds = np.append(tokens.form_kinds, SYMBOL)
        self.lengths = np.fromiter(map(len, self.strings), np.int32, len(self.strings))
        self.ids = {form: index for index, form in enumerate(self.strings)}

    def mark_forms(self, forms: Collection[str]) -> Mask:
        """Return a mask over the table that is true for `forms`."""
        mask = np.zeros(len(self.strings), np.bool_)
        mask[[self.ids[form] for form in forms if form in self.ids]] = True
        return mask


@dataclass(frozen=True, repr=False)
class Cursor:
    """Token `positions`, each within the sentence from `starts` to `stops`. Outside it, the form is empty."""

    tokens: AnnotatedTokens
    forms: FormTable
    positions: NDArray[np.int64]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    ids: NDArray[np.int32]
    flags: NDArray[np.uint8]

    @classmethod
    def from_forms(cls, tokens: AnnotatedTokens, forms: FormTable, is_selected: Mask) -> "Cursor":
        """Point at every token whose form `is_selected`."""
        positions = np.flatnonzero(is_selected[tokens.ids])
        sentences = np.searchsorted(tokens.sentence_offsets, positions, "right")
        bounds = tokens.sentence_offsets[sentences - 1], tokens.sentence_offsets[sentences]
        return cls(tokens, forms, positions, *bounds, tokens.ids[positions], tokens.flags[positions])

    def shift(self, offset: int | NDArray) -> "Cursor":
        positions = self.positions + offset
        is_inside = (positions >= self.starts) & (positions < self.stops)
        ids = np.where(is_inside, self.tokens.ids.take(positions, mode="clip"), len(self.forms.strings) - 1)
        flags = self.tokens.flags.take(positions, mode="clip") * is_inside
        return Cursor(self.tokens, self.forms, positions, self.starts, self.stops, ids, flags)

    def is_in(self, forms: Collection[str]) -> Mask:
        return self.forms.mark_forms(forms)[self.ids]

    def is_kind(self, kind: int) -> Mask:
        return self.forms.kinds[self.ids] == kind

    def has_flag(self, flag: int) -> Mask:
        return self.flags & flag > 0
