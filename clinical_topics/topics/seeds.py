"""Seed words: match the user's terms to a vocabulary, and tie a topic to each group of them.

A model ties a topic in two ways. A fixed fraction of each seed term's tokens is pinned to the topic, and the
topic's other terms must be over-represented in the documents that have a seed term. Without the second, a
topic with rare seeds would be spent on a frequent theme.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.errors import InputError
from clinical_topics.estimators.constraints import require_parameter
from clinical_topics.text import Corpus, Tokenizer
from clinical_topics.text.annotation import ASSERTION_MASK, ASSERTIONS
from clinical_topics.text.languages import load_stop_words
from clinical_topics.text.term_counter import TermCounter
from clinical_topics.text.terms.notation import (
    ASSERTION_PREFIXES,
    Phrase,
    Threshold,
    format_threshold,
    is_concept,
    join_forms,
    parse_term,
)
from clinical_topics.text.tokens import MIN_GROUPS

type SeedWords = Mapping[str, Sequence[str]]
type Pattern = Phrase | Threshold

DEFAULT_SEED_STRENGTH = 0.9
_ARRAY_NAME = "seeds"
_MIN_RATE_RATIO = 2  # Of a word in the documents with a seed term, relative to the other documents.
_MIN_Z_SCORE = 3


def validate_seeds(model: Any, topic_count: int) -> None:
    """Check `model.seed_words` and `model.seed_strength`, for a finest level of `topic_count` topics."""
    strength = model.seed_strength
    is_valid = isinstance(strength, Real) and not isinstance(strength, bool) and 0 < float(strength) <= 1
    require_parameter(is_valid, model, "seed_strength", "a number above 0 and at most 1")
    if model.seed_words is None:
        return
    if not isinstance(model.seed_words, dict) or not all(
        isinstance(words, list | tuple) and words and all(map(_is_text, [name, *words]))
        for name, words in model.seed_words.items()
    ):
        raise InputError(
            f"{model.name}: seed_words must map each topic's name to a list of terms, as in "
            "{'heart failure': ['edema', 'ejection fraction']}."
        )
    if len(model.seed_words) >= topic_count:
        raise InputError(
            f"{model.name}: seed_words has {len(model.seed_words)} topics, so topics must exceed that at its "
            f"finest level, not be {topic_count}. The other terms need a topic too."
        )


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


@dataclass(frozen=True, repr=False)
class SeedConstraint:
    """In words x seeded topics: a topic's minimum fraction of a word, and whether it may have the word."""

    pinned_fractions: NDArray[np.float32]
    is_allowed: NDArray[np.bool_]


@dataclass(frozen=True)
class Seeds:
    """The vocabulary `columns` of each seeded topic by its name, and the seed words that match no term."""

    columns: dict[str, list[int]] = field(default_factory=dict, repr=False)
    missing_words: list[str] = field(default_factory=list, repr=False)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray]) -> Self:
        return cls(*json.loads(arrays[_ARRAY_NAME].tobytes())) if _ARRAY_NAME in arrays else cls()

    def export_arrays(self) -> dict[str, NDArray]:
        content = json.dumps([self.columns, self.missing_words]).encode()
        return {_ARRAY_NAME: np.frombuffer(content, np.uint8)} if self.columns or self.missing_words else {}

    def build_constraint(self, counts: sparse.csr_array, strength: float) -> SeedConstraint | None:
        """Derive the constraint from the training `counts`. Return None if no topic is seeded."""
        if not self.columns:
            return None
        is_seed = np.zeros((counts.shape[1], len(self.columns)), bool)
        for topic, columns in enumerate(self.columns.values()):
            is_seed[columns, topic] = True
        fractions = strength * is_seed / is_seed.sum(axis=1, keepdims=True).clip(min=1)
        return SeedConstraint(fractions.astype(np.float32), is_seed | _mark_associated_words(counts, is_seed))


def _mark_associated_words(counts: sparse.csr_array, is_seed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark, in words x seeded topics, the words that are over-represented in documents with a seed term."""
    presence = counts.sign()
    observed = presence.T @ np.float64(presence @ is_seed > 0)
    frequencies = presence.sum(axis=0, dtype=np.float64)[:, None]
    seed_rate = observed.sum(axis=0) / frequencies.sum()
    expected = frequencies * seed_rate
    is_significant = observed - expected > _MIN_Z_SCORE * np.sqrt(expected * (1 - seed_rate))
    is_enriched = observed * (1 - seed_rate) > _MIN_RATE_RATIO * (frequencies - observed) * seed_rate
    return is_significant & is_enriched


@dataclass(frozen=True, repr=False)
class SeedMatcher:
    """Reads `seed_words` as `tokenizer` reads a text. `is_plain` is true if the terms are single words."""

    seed_words: SeedWords
    tokenizer: Tokenizer
    is_plain: bool

    def extend_vocabulary(self, terms: list[str], corpus: Corpus) -> list[str]:
        """Add to `terms` the seeds that were not learned as terms, if `MIN_GROUPS` patients use them."""
        patterns = set().union(*self.read_patterns().values()) - set(map(parse_term, terms))
        new_terms = sorted(set(map(_format_pattern, patterns)) - set(terms))
        if not new_terms:
            return terms
        is_common = TermCounter(self.tokenizer, new_terms).count_groups_per_term(corpus) >= MIN_GROUPS
        is_kept = is_common & ~np.array(self.tokenizer.mark_excluded_terms(new_terms))
        return sorted(terms + [new_terms[index] for index in np.flatnonzero(is_kept)])

    def match_terms(self, terms: Sequence[str], counts: sparse.csr_array) -> Seeds:
        """Find the `terms` that contain a seed and occur in `counts`. Topics are ordered by name."""
        parsed_terms = {column: parse_term(terms[column]) for column in np.unique(counts.indices).tolist()}
        matches = {
            word: {
                column
                for pattern in patterns
                for column, term in parsed_terms.items()
                if _contains_pattern(term, pattern)
            }
            for word, patterns in self.read_patterns().items()
        }
        columns = {
            name: sorted(set().union(*(matches[word] for word in words)))
            for name, words in sorted(self.seed_words.items())
        }
        missing_words = [word for word, word_columns in matches.items() if not word_columns]
        return Seeds({name: values for name, values in columns.items() if values}, missing_words)

    def read_patterns(self) -> dict[str, set[Pattern]]:
        """Return the terms that each seed word stands for. A terminology caches them for workers."""
        words = tuple(sorted({word for words in self.seed_words.values() for word in words}))
        tokenizer = replace(
            self.tokenizer, terminology=self.tokenizer.dictionary, sections=(), drop_sections=()
        )
        cache: dict[Any, Any] = {} if tokenizer.dictionary is None else tokenizer.dictionary.terms_cache
        key = words, replace(tokenizer, terminology=None), self.is_plain
        if key not in cache:
            cache[key] = {word: self._read_word(word, tokenizer) for word in words}
        return cache[key]

    def _read_word(self, word: str, tokenizer: Tokenizer) -> set[Pattern]:
        import polars as pl

        literal = parse_term(word.strip() if is_concept(word) else " ".join(word.lower().split()))
        if isinstance(literal, Threshold) or (word.rpartition(":")[2] in ASSERTIONS and is_concept(word)):
            return {literal}
        if self.is_plain:
            phrases = [Phrase(0, (term,)) for term in tokenizer.tokenize(pl.Series([word])).terms]
        else:
            phrases = _read_phrases(tokenizer.build_term_view(pl.Series([word])))
        if "phrases" in tokenizer.disable:
            phrases = [Phrase(assertion, (form,)) for assertion, forms in phrases for form in forms]
        stop_words = load_stop_words(tokenizer.language)
        phrases = [
            phrase
            for phrase in phrases
            if any(len(form) > 1 or not form.isascii() for form in set(phrase.forms) - stop_words)
        ]
        return {phrase for phrase in phrases if is_concept(phrase.forms[0])} or set(phrases)


def _read_phrases(view: Any) -> list[Phrase]:
    """Return each run of linked tokens in the `TermView` `view`."""
    from clinical_topics.text.terms.view import LINK_SHIFT, UNLINKED

    forms = list(view.forms)
    starts = np.flatnonzero(view.flags >> LINK_SHIFT == UNLINKED).tolist()
    return [
        Phrase(int(view.flags[start] & ASSERTION_MASK), tuple(forms[index] for index in view.ids[start:stop]))
        for start, stop in pairwise([*starts, len(view.ids)])
    ]


def _format_pattern(pattern: Pattern) -> str:
    if isinstance(pattern, Threshold):
        return format_threshold(pattern)
    return ASSERTION_PREFIXES[pattern.assertion] + join_forms(pattern.forms)


def _contains_pattern(term: Pattern, pattern: Pattern) -> bool:
    """Return whether `term` is `pattern`, or a longer phrase with the same assertion that contains it."""
    if isinstance(term, Threshold) or isinstance(pattern, Threshold):
        return term == pattern
    return term.assertion == pattern.assertion and any(
        term.forms[start : start + len(pattern.forms)] == pattern.forms
        for start, form in enumerate(term.forms)
        if form == pattern.forms[0]
    )
