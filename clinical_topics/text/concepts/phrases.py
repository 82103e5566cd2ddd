"""Find phrases in tokenized texts with the Aho-Corasick algorithm."""

from itertools import chain

import numpy as np
import polars as pl
from ahocorasick_rs import AhoCorasick, Implementation
from numpy.typing import NDArray

from clinical_topics.text.annotation.masks import PARAGRAPH, find_following
from clinical_topics.text.concepts.words import Words, factorize_values

_BIGRAM_HASH_BITS = 23  # A collision costs time, and does not change the result.


class PhraseMatcher:
    """Finds distinct phrases, whose `keys` are those of `Words.build_keys(column)`.

    An automaton of millions of phrases takes minutes and gigabytes to build, and cannot be saved. So each
    search builds one of only the phrases whose first bigram, and every other word, occurs in the texts.
    """

    def __init__(self, keys: pl.Series, column: str) -> None:
        self._column = column
        phrases = keys.to_frame("key").with_row_index("phrase")
        is_multiword = keys.str.contains(" ", literal=True)
        self._single_words = phrases.filter(~is_multiword)
        self._multiwords = phrases.filter(is_multiword)
        first, second, _ = self._multiwords["key"].str.splitn(" ", 3).struct.unnest()
        self._first_bigrams = _hash_bigrams(first.hash().to_numpy(), second.hash().to_numpy())

    def find_matches(self, words: Words) -> pl.DataFrame:
        """Return all matches within a paragraph, overlapping or not: `phrase`, `first` and `last` token."""
        forms = words.forms[self._column]
        candidates = self._single_words.filter(pl.col("key").is_in(forms.implode()))
        phrase_ids = _map_words(forms, candidates["key"], candidates["phrase"].to_numpy())[words.form_id]
        tokens = np.flatnonzero(phrase_ids >= 0)
        matches = [
            np.column_stack([phrase_ids[tokens], tokens, tokens]),
            self._match_multiwords(words, forms),
        ]
        return pl.DataFrame(np.vstack(matches), schema=["phrase", "first", "last"], orient="row")

    def _match_multiwords(self, words: Words, forms: pl.Series) -> NDArray[np.int64]:
        hashes = forms.hash().to_numpy()[words.form_id]
        has_bigram = np.zeros(2**_BIGRAM_HASH_BITS, np.bool_)
        has_bigram[_hash_bigrams(hashes[:-1], hashes[1:])] = True
        candidates = self._multiwords.filter(has_bigram[self._first_bigrams])
        if candidates.is_empty():
            return np.empty((0, 3), np.int64)
        word_lists = candidates["key"].str.split(" ")
        vocabulary, word_ids = factorize_values(word_lists.explode())
        word_id_by_form = _map_words(forms, vocabulary, np.arange(len(vocabulary)))
        ends = word_lists.list.len().cum_sum().to_numpy().astype(np.intp)
        starts = np.append(0, ends[:-1])
        has_all_words = np.logical_and.reduceat(np.isin(word_ids, word_id_by_form), starts)

        slices = map(slice, starts[has_all_words].tolist(), ends[has_all_words].tolist())
        patterns = map(_encode_as_characters(word_ids).__getitem__, slices)
        automaton = AhoCorasick(patterns, store_patterns=False, implementation=Implementation.ContiguousNFA)
        text = _encode_as_characters(word_id_by_form.take(words.form_id))
        raw_matches = automaton.find_matches_as_indexes(text, overlapping=True)
        pattern, first, stop = np.fromiter(chain.from_iterable(raw_matches), np.int64).reshape(-1, 3).T
        matches = np.column_stack([candidates["phrase"].to_numpy()[has_all_words][pattern], first, stop - 1])
        return matches[find_following(words.gap == PARAGRAPH, first) >= stop]


def _map_words(words: pl.Series, keys: pl.Series, values: NDArray) -> NDArray[np.int64]:
    return words.replace_strict(keys, values, default=-1, return_dtype=pl.Int64).to_numpy()


def _hash_bigrams(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> NDArray[np.int64]:
    return ((first * np.uint64(31) + second) >> np.uint64(64 - _BIGRAM_HASH_BITS)).view(np.int64)


def _encode_as_characters(word_ids: NDArray[np.int64]) -> str:
    """Encode each id (-1 or more) as one character, so that the offsets of a match are token indices."""
    code_points = (word_ids + 1).astype("<u4")
    code_points[code_points >= 0xD800] += 0x800  # Skip the surrogates.
    return code_points.tobytes().decode("utf-32-le")
