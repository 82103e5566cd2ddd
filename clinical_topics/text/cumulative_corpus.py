"""A corpus whose texts extend each other by whole notes, each of which is annotated only once."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.text.annotation.view import compute_offsets
from clinical_topics.text.corpus import Corpus
from clinical_topics.text.term_counter import TermCounter


class CumulativeCorpus(Corpus):
    """A `Corpus` with `notes`, in which a row often has the previous row's notes and then some more.

    Only the last text of each such run is read. The others' counts are sums over its leading sentences,
    which is exact because notes are annotated independently and a repeated sentence counts where it is first.
    """

    def get_known_counts(self, counter: TermCounter) -> sparse.csr_array | None:
        tokenizer = counter.tokenizer
        # Plain words have no sentences, and the linker applies a later note's abbreviations to earlier ones.
        if tokenizer.plain_words or tokenizer.terminology is not None or not len(self):
            return None
        key = ("cumulative counts", tokenizer, tuple(counter.terms), counter.boilerplate.tobytes())
        return self.get_view(key, lambda texts: self._count_terms(texts, counter))

    def _count_terms(self, texts: pl.Series, counter: TermCounter) -> sparse.csr_array:
        assert self._all_notes is not None
        is_last = ~_mark_extended_rows(texts, self._all_notes)
        last_texts = Corpus(texts.filter(is_last), notes=self._all_notes.filter(is_last))
        sentences = counter.count_terms_by_sentence(last_texts)
        runs = is_last.cumsum() - is_last
        sentence_runs = np.repeat(np.arange(len(last_texts)), np.diff(sentences.offsets))
        lengths = texts.str.len_chars().to_numpy()
        stops = np.searchsorted((sentence_runs << 32) + sentences.spans[:, 0], (runs << 32) + lengths)
        boundaries = np.unique(np.append(0, stops))
        increments = _sum_row_ranges(sentences.matrix, boundaries[:-1], boundaries[1:])
        starts = sentences.offsets[runs]
        return _sum_row_ranges(increments, boundaries.searchsorted(starts), boundaries.searchsorted(stops))


def _mark_extended_rows(texts: pl.Series, notes: pl.Series) -> NDArray[np.bool_]:
    """Mark each row whose notes are the leading notes of the next row."""
    rows = pl.DataFrame({"text": texts, "ends": notes.list.eval(pl.element().struct.field("end"))})
    has_same_text = pl.col("text").shift(-1).str.starts_with(pl.col("text"))
    ends = pl.col("ends").fill_null([])
    has_same_ends = ends.shift(-1).list.head(ends.list.len()) == ends
    return rows.select((has_same_text & has_same_ends).fill_null(False)).to_series().to_numpy()


def _sum_row_ranges(matrix: sparse.csr_array, starts: NDArray, stops: NDArray) -> sparse.csr_array:
    """Return a canonical matrix whose row i is the sum of `matrix[starts[i]:stops[i]]`."""
    offsets = compute_offsets(stops - starts)
    rows = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)
    arrays = np.ones(len(rows), matrix.dtype), rows.astype(np.int32), offsets.astype(np.int32)
    selection = sparse.csr_array(arrays, shape=(len(starts), matrix.shape[0]))
    return (selection @ matrix).tocsc().tocsr()  # The round trip sorts each row's columns.
