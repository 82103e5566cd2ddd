"""Resolve abbreviations that a text defines, as in "heart failure (HF)" (Schwartz and Hearst, 2003)."""

from itertools import pairwise

import numpy as np
import polars as pl

from clinical_topics.text.annotation.masks import (
    PARAGRAPH,
    find_preceding,
    get_next,
    get_previous,
    mark_ranges,
)
from clinical_topics.text.concepts.words import Words
from clinical_topics.text.languages import load_stop_words

_MAX_LONG_FORM_WORDS = 10
_MIN_SHARED_WORDS = 2


def apply_definitions(
    words: Words, mentions: pl.DataFrame, names: pl.Series, rules_version: int
) -> pl.DataFrame:
    """Link each defined abbreviation, throughout its text, to the concept of its long form or to none.

    `mentions` (first, last, concept) are sorted and disjoint. `names` are the concepts' names.
    """
    first, last, text = map(pl.col, ("first", "last", "text"))
    is_stop_word = pl.col("lower").is_in(load_stop_words()) & text.str.contains(r"\p{Ll}")
    is_short_form = words.evaluate_condition(
        text.str.contains(r"^[\pL\pN]{2,10}$") & text.str.contains(r".\p{Lu}|^\p{Lu}.$") & ~is_stop_word
    )
    tokens = np.flatnonzero(is_short_form)
    singular = words.forms["text"].str.replace(r"(\p{Lu})s$", "$1").gather(words.form_id[tokens])
    occurrences = pl.DataFrame({"first": tokens, "row": words.row[tokens], "short_form": singular})

    long_forms = mentions.select(first=last + 2, long_concept="concept", linked_length=last - first + 1)
    short_forms = mentions.filter(is_short_form[mentions["first"]]).select(
        first, short_concept="concept", name=pl.lit(names).gather("concept")
    )
    # If the long form is not fully linked, keep the terminology's sense only if it is consistent.
    is_consistent = (pl.col("long_concept") == pl.col("short_concept")) | (
        pl.col("name") == pl.col("short_form")
    )
    if rules_version > 1:
        name_words = pl.col("name").str.to_lowercase().str.extract_all(r"\pL{4,}")
        is_consistent |= name_words.list.set_intersection("long_words").list.len() >= _MIN_SHARED_WORDS
    concept = (
        pl.when(pl.col("linked_length") >= pl.col("length"))
        .then("long_concept")
        .when(is_consistent)
        .then("short_concept")
    )
    senses = (
        _find_definitions(words, occurrences)
        .unique(["row", "short_form"], keep="first")
        .join(long_forms, on="first", how="left")
        .join(short_forms, on="first", how="left")
        .select("row", "short_form", concept=concept)
    )
    if rules_version > 1:
        reversed_senses = _find_reversed_definitions(words, occurrences, mentions)
        senses = pl.concat([senses, reversed_senses]).unique(["row", "short_form"], keep="first")
    starts, stops = mentions.filter(last > first).select(first, last + 1).to_numpy().T
    is_free = ~mark_ranges(starts, stops, len(words))
    defined = occurrences.filter(is_free[tokens]).join(senses, on=["row", "short_form"])
    relinked = defined.select(first, last=first, concept="concept")
    return pl.concat([mentions.join(relinked, on="first", how="anti"), relinked.drop_nulls()]).sort(first)


def _find_definitions(words: Words, occurrences: pl.DataFrame) -> pl.DataFrame:
    """Return the `occurrences` that are in parentheses after their long form, with its words and `length`."""
    is_enclosed = get_previous(words.is_in("(")) & get_next(words.is_in(");,") & (words.gap < PARAGRAPH))
    candidates = occurrences.filter(is_enclosed[occurrences["first"]])
    tokens = candidates["first"].to_numpy()[:, None]
    window = tokens - np.arange(2, 2 + _MAX_LONG_FORM_WORDS)
    is_in_paragraph = window >= find_preceding(words.gap == PARAGRAPH, tokens)
    window_words = words.forms["lower"].gather(words.form_id[window[is_in_paragraph]]).to_list()
    bounds = pairwise([0, *np.cumsum(is_in_paragraph.sum(axis=1)).tolist()])
    long_words = [
        window_words[start : start + _count_long_form_words(short_form.lower(), window_words[start:stop])]
        for short_form, (start, stop) in zip(candidates["short_form"], bounds, strict=True)
    ]
    definitions = candidates.with_columns(long_words=pl.Series(long_words, dtype=pl.List(pl.String)))
    return definitions.with_columns(length=pl.col("long_words").list.len()).filter(pl.col("length") > 0)


def _find_reversed_definitions(
    words: Words, occurrences: pl.DataFrame, mentions: pl.DataFrame
) -> pl.DataFrame:
    """Return the `row`, `short_form` and `concept` of definitions such as "HF (heart failure)"."""
    opens = get_previous(words.is_in("(") & (words.gap < PARAGRAPH))
    enclosed = mentions.filter(opens[mentions["first"]] & get_next(words.is_in(")"))[mentions["last"]])
    candidates = occurrences.with_columns(pl.col("first") + 2).join(
        enclosed, on="first", maintain_order="left"
    )
    forms = words.forms["lower"]
    is_definition = [
        _count_long_form_words(
            short_form.lower(), [forms[int(id_)] for id_ in words.form_id[last : first - 1 : -1]]
        )
        == last - first + 1
        for short_form, first, last in candidates.select("short_form", "first", "last").iter_rows()
    ]
    return candidates.filter(pl.Series(is_definition, dtype=pl.Boolean)).select(
        "row", "short_form", "concept"
    )


def _count_long_form_words(short_form: str, reversed_words: list[str]) -> int:
    """Count the words that contain the letters of `short_form` in order, the first as an initial, or 0."""
    letter_index = len(short_form) - 1
    max_words = min(len(short_form) + 5, 2 * len(short_form))
    for word_count, word in enumerate(reversed_words[:max_words], 1):
        if not word.isalnum() or word == short_form:
            break
        search_end = len(word)
        while letter_index and (position := word.rfind(short_form[letter_index], 0, search_end)) >= 0:
            search_end = position
            letter_index -= 1
        if not letter_index and search_end and word[0] == short_form[0]:
            return word_count
    return 0
