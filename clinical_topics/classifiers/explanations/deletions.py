"""Copies of a document with parts deleted, as a corpus that any predictor can score."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.classifiers.explanations.locations import LocatedDocument
from clinical_topics.text import Corpus
from clinical_topics.text.preprocessing import unmark_note_boundaries
from clinical_topics.text.term_counter import TermCounter

_EDITED_TEXTS_KEY = "edited texts"


@dataclass(frozen=True, repr=False)
class Deletions:
    """One row per copy of `document`, which lacks that row of `counts` (a column per term of the document).

    In the text of copy `span_rows[i]`, `spans[i]` is replaced by what `blank` returns for its characters.
    """

    document: LocatedDocument
    counts: sparse.csr_array
    span_rows: NDArray
    spans: NDArray
    blank: Callable[[str], str]

    def __len__(self) -> int:
        return self.counts.shape[0]

    def __getitem__(self, rows: NDArray[np.intp]) -> Self:
        """Select the increasing `rows`."""
        is_kept = np.isin(self.span_rows, rows)
        span_rows = np.searchsorted(rows, self.span_rows[is_kept])
        return replace(self, counts=self.counts[rows], span_rows=span_rows, spans=self.spans[is_kept])

    def drop_text_edits(self) -> Self:
        """Return deletions that change only the counts."""
        return replace(self, span_rows=self.span_rows[:0], spans=self.spans[:0])

    def edit_texts(self) -> list[str]:
        """Return the text of each copy. The characters that remain keep their offsets."""
        texts = [self.document.text] * len(self)
        for row, (start, end) in zip(self.span_rows.tolist(), self.spans.tolist(), strict=True):
            text = texts[row]
            texts[row] = text[:start] + self.blank(text[start:end]) + text[end:]
        return texts


def delete_sentences(document: LocatedDocument, sets: Sequence[Sequence[int]]) -> Deletions:
    """Delete each of `sets` of sentence groups. Headings stay in the text, as they affect later sentences."""
    groups = document.sentence_groups
    set_indices = np.repeat(np.arange(len(sets)), [len(members) for members in sets])
    coordinates = set_indices, np.fromiter(chain.from_iterable(sets), np.intp)
    membership = sparse.csr_array((np.ones(len(set_indices)), coordinates), (len(sets), document.group_count))
    counts = membership @ _count_terms(document, document.term_groups, slice(None), document.group_count)
    editable = np.flatnonzero(~document.is_heading)
    rows, columns = membership[:, groups[editable]].nonzero()
    return Deletions(document, counts, rows, document.sentence_spans[editable[columns]], _blank_sentence)


def delete_terms(document: LocatedDocument, term_ids: NDArray) -> Deletions:
    """Delete every occurrence of each of the increasing `term_ids`."""
    occurrences = np.flatnonzero(np.isin(document.term_ids, term_ids))
    rows = np.searchsorted(term_ids, document.term_ids[occurrences])
    counts = _count_terms(document, rows, occurrences, len(term_ids))
    return Deletions(document, counts, rows, document.term_spans[occurrences], _blank_term)


def delete_suffixes(document: LocatedDocument, offsets: Sequence[int]) -> Deletions:
    """Delete everything from each of the increasing character `offsets` on."""
    segment_indices = np.searchsorted(offsets, document.term_spans[:, 0], "right")
    segment_counts = _count_terms(document, segment_indices, slice(None), len(offsets) + 1)
    counts = sparse.csr_array(np.triu(np.ones((len(offsets), len(offsets) + 1)), 1)) @ segment_counts
    spans = np.array([(offset, len(document.text)) for offset in offsets], np.int64).reshape(-1, 2)
    return Deletions(document, counts, np.arange(len(offsets)), spans, lambda suffix: "")


def _count_terms(
    document: LocatedDocument, rows: NDArray, occurrences: NDArray | slice, row_count: int
) -> sparse.csr_array:
    coordinates = rows, document.term_ids[occurrences]
    return sparse.csr_array((np.ones(len(rows)), coordinates), shape=(row_count, len(document.terms)))


def _blank_term(term: str) -> str:
    return " " * len(term)


def _blank_sentence(sentence: str) -> str:
    """Leave a paragraph break, so that the neighbors of `sentence` do not join."""
    return "\n\n".ljust(len(sentence))[: len(sentence)]


class EditedCorpus(Corpus):
    """The copies that `deletions` describes, followed by the whole document.

    A model that counts terms with `counter` gets them by subtraction, so every other sentence is read exactly
    as in the whole document. The texts are built only if a model reads them.
    """

    def __init__(self, deletions: Deletions, counter: TermCounter) -> None:
        self._initialize_state(None, len(deletions) + 1, None)
        self._deletions = deletions
        self._counter = counter

    @property
    def texts(self) -> pl.Series:
        return unmark_note_boundaries(super().texts)

    @property
    def were_texts_read(self) -> bool:
        """Whether a model has read more than the counts."""
        return _EDITED_TEXTS_KEY in self._views

    def get_known_counts(self, counter: TermCounter) -> sparse.csr_array | None:
        expected = self._counter
        is_equal = counter.terms == expected.terms and counter.tokenizer == expected.tokenizer
        if not (is_equal and expected.terms and np.array_equal(counter.boilerplate, expected.boilerplate)):
            return None
        document = self._deletions.document
        counts = np.tile(document.counts.astype(np.float32), (len(self._deletions) + 1, 1))
        counts[:-1] -= self._deletions.counts.toarray()
        is_present = counts > 0
        columns = np.broadcast_to(document.columns.astype(np.int32), counts.shape)[is_present]
        offsets = np.append(0, is_present.sum(axis=1).cumsum()).astype(np.int32)
        matrix = sparse.csr_array(
            (counts[is_present], columns, offsets), shape=(len(counts), len(expected.terms))
        )
        return self._select_rows(matrix)

    def get_view(self, key: Hashable, compute: Callable[[pl.Series], Any]) -> Any:
        """Compute the view of each distinct text once."""

        def compute_distinct(texts: pl.Series) -> Any:
            distinct_texts = texts.unique().sort()
            return compute(distinct_texts)[distinct_texts.search_sorted(texts).to_numpy().astype(np.intp)]

        return super().get_view(key, compute_distinct)

    def _get_all_texts(self) -> pl.Series:
        if not self.were_texts_read:
            texts = [*self._deletions.edit_texts(), self._deletions.document.text]
            self._views[_EDITED_TEXTS_KEY] = pl.Series(texts, dtype=pl.String)
        return self._views[_EDITED_TEXTS_KEY]
