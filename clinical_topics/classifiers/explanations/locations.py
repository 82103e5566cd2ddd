"""Find the sentences of documents, and the characters of each term that a model counts."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.text import Tokenizer
from clinical_topics.text.annotation import IS_HEADING, AnnotatedTokens, annotate_texts
from clinical_topics.text.preprocessing import DEIDENTIFICATION_PATTERN
from clinical_topics.text.term_counter import TermCounter
from clinical_topics.text.terms.matching import match_terms
from clinical_topics.text.terms.notation import Phrase, Threshold, parse_term

_CHUNK_PATTERN = re.compile(r"\S+", re.ASCII)  # What `Tokenizer.tokenize` splits a text into.


@dataclass(frozen=True, repr=False)  # The default repr would reveal the text.
class LocatedDocument:
    """A document's sentences, and the occurrences of the terms that a model counts in it.

    Attributes
    ----------
    sentence_spans, is_heading, sentence_groups
        Per sentence. Copies of a sentence share a group, and groups are numbered in order of appearance.
    terms, columns
        The document's distinct terms, and the index of each in the model's vocabulary.
    term_ids, term_spans, term_sentences
        Per occurrence: an index into `terms`, its characters, and its sentence.
    """

    text: str
    sentence_spans: NDArray
    is_heading: NDArray[np.bool_]
    sentence_groups: NDArray[np.intp]
    terms: list[str]
    columns: NDArray
    term_ids: NDArray[np.intp]
    term_spans: NDArray
    term_sentences: NDArray[np.intp]

    @property
    def group_count(self) -> int:
        return int(self.sentence_groups.max(initial=-1)) + 1

    @property
    def term_groups(self) -> NDArray[np.intp]:
        """The sentence group of each occurrence."""
        return self.sentence_groups[self.term_sentences]

    @cached_property
    def first_occurrences(self) -> list[dict[int, int]]:
        """For each of `terms`, the sentence groups that have it, and its first occurrence in each."""
        occurrences: list[dict[int, int]] = [{} for _ in self.terms]
        for index, (term_id, group) in enumerate(
            zip(self.term_ids.tolist(), self.term_groups.tolist(), strict=True)
        ):
            occurrences[term_id].setdefault(group, index)
        return occurrences

    @property
    def counts(self) -> NDArray[np.float64]:
        """The count of each of `terms`."""
        return np.bincount(self.term_ids, minlength=len(self.terms)).astype(np.float64)


class _Occurrences(NamedTuple):
    """Text d has the occurrences `offsets[d]:offsets[d + 1]`. `repeat_hashes` has one entry per sentence."""

    tokens: AnnotatedTokens
    vocabulary: Sequence[str]
    columns: NDArray
    spans: NDArray
    offsets: NDArray
    repeat_hashes: NDArray[np.uint64] | None = None


def locate_terms(texts: pl.Series, counter: TermCounter) -> Iterator[LocatedDocument]:
    """Yield each of `texts` as `counter` reads it. A `counter` without terms reads every plain word."""
    is_plain = counter.tokenizer.plain_words or not counter.terms
    matches = _find_plain_words(texts, counter) if is_plain else _find_clinical_terms(texts, counter)
    tokens = matches.tokens
    last_token_flags = tokens.flags[tokens.sentence_offsets[1:] - 1]
    for row, text in enumerate(texts):
        sentences = slice(*tokens.document_offsets[row : row + 2])
        occurrences = slice(*matches.offsets[row : row + 2])
        sentence_spans = tokens.sentence_spans[sentences]
        strings = [text[start:end] for start, end in sentence_spans.tolist()]
        term_spans = matches.spans[occurrences]
        term_sentences = (np.searchsorted(sentence_spans[:, 0], term_spans[:, 0], "right") - 1).clip(0)
        columns, term_ids = np.unique(matches.columns[occurrences], return_inverse=True)
        hashes = None if matches.repeat_hashes is None else matches.repeat_hashes[sentences]
        ends_with_colon = np.array([string.endswith(":") for string in strings], np.bool_)
        yield LocatedDocument(
            text,
            sentence_spans,
            ends_with_colon | (last_token_flags[sentences] & IS_HEADING > 0),
            _group_copies(strings, hashes, term_sentences),
            [matches.vocabulary[column] for column in columns.tolist()],
            columns,
            term_ids,
            term_spans,
            term_sentences,
        )


def _group_copies(sentences: list[str], hashes: NDArray | None, term_sentences: NDArray) -> NDArray[np.intp]:
    """Group `sentences` by `hashes` if one with the hash has terms, and otherwise by text.

    A copy that is not in `term_sentences`, as in a dropped section, is not grouped with one that is.
    """
    keys: list[Hashable] = [" ".join(sentence.casefold().split()) for sentence in sentences]
    if hashes is None:
        keys = list(zip(keys, np.bincount(term_sentences, minlength=len(keys)).tolist(), strict=True))
    else:
        for index in np.flatnonzero(np.isin(hashes, hashes[term_sentences])).tolist():
            keys[index] = int(hashes[index])
    groups: dict[Hashable, int] = {}
    return np.array([groups.setdefault(key, len(groups)) for key in keys], np.intp)


@lru_cache(maxsize=4)
def _index_terms(terms: tuple[str, ...]) -> dict[Hashable, list[tuple[int, Phrase | Threshold]]]:
    """Map each first form or quantity to its terms, so that one document need not scan the vocabulary."""
    index: dict[Hashable, list[tuple[int, Phrase | Threshold]]] = {}
    for column, term in enumerate(map(parse_term, terms)):
        key = term.quantity if isinstance(term, Threshold) else next(iter(term.forms), None)
        index.setdefault(key, []).append((column, term))
    return index


def _find_clinical_terms(texts: pl.Series, counter: TermCounter) -> _Occurrences:
    view = counter.tokenizer.build_term_view(texts, with_spans=True)
    assert view.sources is not None
    index = _index_terms(tuple(counter.terms))
    candidates = [entry for key in (*view.forms, *view.quantities) for entry in index.get(key, ())]
    sentences, document_offsets = view.select_sentences(counter.boilerplate)
    ids, offsets, ranges = match_terms(view, [term for _, term in candidates], sentences)
    return _Occurrences(
        view.sources.tokens,
        counter.terms,
        np.array([column for column, _ in candidates], np.int32)[ids],
        view.sources.spans[ranges, [0, 1]],
        offsets[document_offsets],
        view.sources.repeat_hashes,
    )


def _find_plain_words(texts: pl.Series, counter: TermCounter) -> _Occurrences:
    rows = _list_plain_words(texts, counter.tokenizer)
    vocabulary = counter.terms or rows["term"].unique().sort().to_list()
    column = pl.col("term").replace_strict(vocabulary, range(len(vocabulary)), default=None)
    rows = rows.with_columns(column=column.cast(pl.Int32)).drop_nulls("column").sort("row", "start")
    return _Occurrences(
        annotate_texts(texts, counter.tokenizer.language),
        vocabulary,
        rows["column"].to_numpy(),
        rows.select("start", "end").to_numpy(),
        np.searchsorted(rows["row"].to_numpy(), np.arange(len(texts) + 1)),
    )


def _list_plain_words(texts: pl.Series, tokenizer: Tokenizer) -> pl.DataFrame:
    """Return the `row`, `start`, `end` and `term` of each word and concept of `tokenizer.tokenize(texts)`."""
    schema = {"row": pl.Int64, "start": pl.Int64, "end": pl.Int64, "term": pl.String}
    concepts = pl.DataFrame(schema=schema)
    readable_texts = (
        tokenizer.blank_sections(texts) if tokenizer.sections or tokenizer.drop_sections else texts
    )
    if tokenizer.terminology is not None:
        from clinical_topics.text.concepts import rewrite

        mentions = tokenizer.link_concepts(texts)
        mentions = mentions.filter(
            readable_texts.gather(mentions["row"]).str.slice(mentions["start"], 1) != " "
        )
        concepts = mentions.select("row", "start", "end", term=pl.format("{}:{}", "cui", "assertion"))
        readable_texts = rewrite(
            readable_texts, mentions, pl.lit("").str.pad_end(pl.col("end") - pl.col("start"))
        )
    chunks = [
        (row, match)
        for row, text in enumerate(readable_texts)
        for match in _CHUNK_PATTERN.finditer(re.sub(DEIDENTIFICATION_PATTERN, _blank_match, text))
    ]
    word_tokenizer = replace(tokenizer, terminology=None, sections=(), drop_sections=())
    chunk_texts = pl.Series([match[0] for _, match in chunks], dtype=pl.String)
    tokens = word_tokenizer.tokenize(chunk_texts)
    forms = replace(word_tokenizer, lemmatize=False).tokenize(chunk_texts) if tokenizer.lemmatize else tokens
    terms = pl.Series(tokens.terms, dtype=pl.String).gather(tokens.ids).to_list()
    words = pl.Series(forms.terms, dtype=pl.String).gather(forms.ids).to_list()
    records = [
        (row, *span, term)
        for (row, match), (first, stop) in zip(chunks, pairwise(tokens.offsets.tolist()), strict=True)
        for span, term in zip(_find_word_spans(match, words[first:stop]), terms[first:stop], strict=True)
    ]
    return pl.concat([pl.DataFrame(records, schema, orient="row"), concepts], how="vertical_relaxed")


def _blank_match(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _find_word_spans(chunk: re.Match[str], words: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the span of each of `words`, or that of the whole `chunk` if normalization changed the word."""
    lower_case = chunk[0].lower()
    position = 0
    for word in words:
        start = lower_case.find(word, position)
        if start < 0 or len(lower_case) != len(chunk[0]):
            yield chunk.span()
        else:
            position = start + len(word)
            yield chunk.start() + start, chunk.start() + position
