"""Split notes and aliases into words and punctuation, with character offsets."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from clinical_topics.text.annotation.masks import (
    LINE,
    NO_SPACE,
    PARAGRAPH,
    Indices,
    Mask,
    get_next,
    get_previous,
)
from clinical_topics.text.preprocessing import DEIDENTIFICATION_PATTERN, unmark_note_boundaries
from clinical_topics.text.ranges import compute_offsets
from clinical_topics.text.tokens import gather_rows

_WORD_PATTERN = r"\d+(?:[.,]\d+)+|[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:['\u2019]\p{L}+)*"
_TOKEN_PATTERN = rf"\s*(?:{DEIDENTIFICATION_PATTERN}|{_WORD_PATTERN}|\S)"
_JOINERS = "-/_\u2010\u2011\u2013\u2212"
_DOTTED_ABBREVIATIONS = ["approx", "dr", "st", "vs"]
QUALIFIERS = ["class", "grade", "stage", "type"]  # A comma before these is ignored: "diabetes, type 2".
# Map singular and plural, and British and American spelling, to one stem, which need not be a word.
_STEM_REPLACEMENTS = {
    r"(?:(ch|sh|x|s)es?|(s)is|([^isu]|pl[iu])s|(a)e)$": "$1$2$3$4",
    r"(..)ie$": "${1}y",
    r"(..[bcghlv])us$": "${1}i",
    r"(..[ilt])um$": "${1}a",
    r"[ao](e\w\w)|(mo|io|lo|bo)u(r)$": "$1$2$3",
}
_IRREGULAR_PLURALS = {"appendices": "appendix", "feet": "foot", "teeth": "tooth", "varices": "varix"}


@dataclass(frozen=True, repr=False)
class Words:
    """Tokens as parallel arrays. Token i is `texts[row[i]][start[i]:end[i]]`, and follows a `gap[i]`.

    Row `form_id[i]` of `forms` has the token's text, lower, stem and is_word. Punctuation is a token, except
    within a term: hyphens, slashes, quotes and the period of "E. coli".
    """

    texts: pl.Series
    forms: pl.DataFrame
    form_id: NDArray[np.intp]
    row: Indices
    start: Indices
    end: Indices
    gap: NDArray[np.int8]
    precedes_minus_sign: Mask  # As in "HER2- tumor", but not "HER2-positive".

    @classmethod
    def from_texts(cls, texts: pl.Series) -> "Words":
        distinct_tokens, form_id, token_counts = _extract_tokens(unmark_note_boundaries(texts))
        forms = _build_form_table(distinct_tokens)

        row = np.repeat(np.arange(len(texts)), token_counts)
        first_tokens = np.cumsum(token_counts, dtype=np.int64) - token_counts
        offsets = np.append(0, np.cumsum(forms["length_with_gap"].to_numpy().take(form_id), dtype=np.int64))
        end = offsets[1:] - np.repeat(offsets[first_tokens], token_counts)
        start = end - forms["length"].to_numpy().take(form_id)
        gap = forms["gap"].to_numpy().take(form_id)
        gap[first_tokens[token_counts > 0]] = PARAGRAPH

        raw = cls(texts, forms, form_id, row, start, end, gap, np.zeros(len(gap), np.bool_))
        is_attached = gap == NO_SPACE
        is_minus_sign = raw.is_in("-\u2013\u2212") & is_attached & ~get_next(is_attached & raw.is_word)
        is_dropped = raw._find_inner_punctuation()
        indices = np.flatnonzero(~is_dropped)
        # A token takes the largest gap of the dropped tokens before it.
        dropped = np.flatnonzero(is_dropped)
        kept_gap = np.append(gap[indices], np.int8(NO_SPACE))
        np.maximum.at(kept_gap, dropped - np.arange(len(dropped)), gap[dropped])
        spans = row[indices], start[indices], end[indices]
        return cls(texts, forms, form_id[indices], *spans, kept_gap[:-1], get_next(is_minus_sign)[indices])

    def __len__(self) -> int:
        return len(self.form_id)

    def evaluate_condition(self, condition: pl.Expr) -> Mask:
        """Evaluate `condition` on `forms`, and return its value for each token."""
        return self.forms.select(condition).to_series().to_numpy().take(self.form_id)

    def is_in(self, words: Collection[str]) -> Mask:
        return self.evaluate_condition(pl.col("lower").is_in(list(words)))

    def match_pattern(self, pattern: str) -> Mask:
        return self.evaluate_condition(pl.col("text").str.contains(pattern))

    @cached_property
    def is_word(self) -> Mask:
        return self.evaluate_condition(pl.col("is_word"))

    @cached_property
    def is_phrase_end(self) -> Mask:
        """Whether punctuation, a line break or the end of the text follows each token."""
        return get_next(~self.is_word | (self.gap >= LINE), fill_value=True)

    def build_keys(self, column: str) -> pl.Series:
        """Return each text as its tokens' values of `forms[column]`, joined by spaces."""
        tokens = pl.DataFrame({"row": self.row, "key": self.forms[column].gather(self.form_id)})
        joined = tokens.set_sorted("row").group_by("row").agg(pl.col("key").str.join(" "))
        return pl.repeat("", len(self.texts), eager=True).scatter(joined["row"], joined["key"]).alias("key")

    def _find_inner_punctuation(self) -> Mask:
        is_attached = self.gap == NO_SPACE
        continues_paragraph = self.gap < PARAGRAPH
        follows_word = is_attached & get_previous(self.is_word)
        is_joiner = follows_word & self.is_in(_JOINERS)
        is_qualifier_comma = self.is_in(",") & get_next(self.is_in(QUALIFIERS) & continues_paragraph)
        is_letter = self.match_pattern("^[A-Za-z]$")
        precedes_lower_case = get_next(self.match_pattern("^[a-z]") & continues_paragraph)
        is_initial = self.match_pattern("^[A-Z]$") & get_next(precedes_lower_case)
        follows_abbreviation = get_previous(self.is_in(_DOTTED_ABBREVIATIONS) | is_initial)
        is_between_letters = get_previous(is_letter) & get_next(is_attached & is_letter)
        is_inner_period = follows_word & self.is_in(".") & (follows_abbreviation | is_between_letters)
        return self.is_in([""]) | is_joiner | is_qualifier_comma | is_inner_period


def factorize_values(values: pl.Series) -> tuple[pl.Series, NDArray[np.intp]]:
    """Return the distinct `values` in order of first occurrence, and each value's index among them."""
    encoded = values.rechunk().to_arrow().dictionary_encode()
    return pl.Series(encoded.dictionary), encoded.indices.to_numpy().astype(np.intp)


def _extract_tokens(texts: pl.Series) -> tuple[pl.Series, NDArray[np.intp], Indices]:
    """Return the distinct matches of `_TOKEN_PATTERN`, each match's index among them, and each text's count.

    The pattern runs once per distinct chunk. A chunk ends before white space, outside placeholders.
    """
    data = texts.str.join("").cast(pl.Binary).item()
    text_offsets = compute_offsets(texts.str.len_bytes().to_numpy())
    values = np.frombuffer(data, np.int8)  # The bytes of non-ASCII characters are negative.
    is_boundary = np.ones(len(data) + 1, np.bool_)
    is_boundary[1:-1] = (values[:-1] > ord(" ")) & ((values[1:] == ord(" ")) | (values[1:] == ord("\n")))
    for match in re.finditer(DEIDENTIFICATION_PATTERN.encode(), data):
        is_boundary[match.start() : match.end()] = False
    is_boundary[text_offsets] = True
    offsets = np.flatnonzero(is_boundary)
    chunks = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
    encoded = chunks.dictionary_encode()
    token_lists = pl.Series(encoded.dictionary).str.extract_all(_TOKEN_PATTERN)
    distinct_tokens, ids = factorize_values(token_lists.explode(empty_as_null=False))
    list_offsets = compute_offsets(token_lists.list.len().to_numpy())
    ids, chunk_offsets = gather_rows(ids, list_offsets, encoded.indices.to_numpy())
    token_offsets = chunk_offsets[np.searchsorted(offsets, text_offsets)]
    return distinct_tokens, ids.astype(np.intp), np.diff(token_offsets).astype(np.int64)


def _build_form_table(tokens: pl.Series) -> pl.DataFrame:
    """Build `Words.forms` from distinct `tokens`, which include their leading white space."""
    token = pl.col("token")
    text = pl.col("text")
    gap = (
        pl.when(token.str.contains(r"^\s*(?:\n\s*\n|\r\s*\r|[\f\u2029])"))
        .then(PARAGRAPH)
        .when(token.str.contains(r"^\s*[\n\r]"))
        .then(LINE)
        .otherwise(token != text)
    )
    accents_quotes_and_spaces = r"""[\p{M}\p{Cf}\p{Pi}\p{Pf}\s'"]"""
    lower = text.str.normalize("NFKD").str.to_lowercase().str.replace_all(accents_quotes_and_spaces, "")
    forms = tokens.to_frame("token").with_columns(text=token.str.strip_chars_start())
    return forms.with_columns(lower=lower).with_columns(
        stem=_compute_stem(text, pl.col("lower")),
        is_word=text.str.contains(r"^[\pL\pN]"),
        gap=gap.cast(pl.Int8),
        length_with_gap=token.str.len_chars(),
        length=text.str.len_chars(),
    )


def _compute_stem(text: pl.Expr, lower: pl.Expr) -> pl.Expr:
    stem = lower.replace(_IRREGULAR_PLURALS)
    for pattern, replacement in _STEM_REPLACEMENTS.items():
        stem = stem.str.replace(pattern, replacement)
    short_stem = pl.when(text.str.contains(r"^[A-Z]{2}s$")).then(lower.str.head(2)).otherwise(lower)  # PEs
    return pl.when(lower.str.len_bytes() > 3).then(stem).otherwise(short_stem)
