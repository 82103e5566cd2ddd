"""Count a fitted model's terms in texts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.errors import InputError
from clinical_topics.memoization import memoize
from clinical_topics.text.corpus import Corpus
from clinical_topics.text.terms.notation import is_negated, parse_term
from clinical_topics.text.tokenizer import Tokenizer
from clinical_topics.text.tokens import Counts, Tokens


@dataclass(frozen=True, repr=False)
class SentenceCounts:
    """Term counts by sentence, without the sentences that a model skips.

    Attributes
    ----------
    matrix : sparse array of shape (sentences, terms)
    offsets : ndarray of shape (documents + 1,)
        Document d has the rows `offsets[d]:offsets[d + 1]`, which sum to its counts.
    spans : ndarray of shape (sentences, 2)
        Each sentence's start and end character in its document.
    """

    matrix: sparse.csr_array
    offsets: NDArray[np.int64]
    spans: NDArray[np.int32]


@dataclass(frozen=True, repr=False)
class TermCounter:
    """All that determines how a model reads text: `tokenizer`, `terms`, and hashes of template sentences."""

    tokenizer: Tokenizer
    terms: Sequence[str]
    boilerplate: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))

    def get_memo_key(self) -> tuple:
        return self.tokenizer, self.terms, self.boilerplate

    def get_counts(self, corpus: Corpus) -> Counts:
        """Return counts that include all of `terms` that occur, and perhaps other words."""
        if corpus.has_plain_terms(self.tokenizer):
            return corpus.get_counts(self.tokenizer)
        return self.tokenize(corpus).count_terms()

    @memoize(max_entries=6)
    def count_terms(self, corpus: Corpus) -> sparse.csr_array:
        """Return the count of each of `terms` (columns) in each text of `corpus` (rows)."""
        if (known_counts := corpus.get_known_counts(self)) is not None:
            return known_counts
        counts = self.get_counts(corpus)
        return counts.matrix if counts.terms is self.terms else counts.select_terms(self.terms)

    @memoize(max_entries=4)
    def count_groups_per_term(self, corpus: Corpus) -> NDArray[np.int64]:
        """Count the groups of `corpus` that use each of `terms`."""
        return Counts(self.terms, self.count_terms(corpus)).count_groups_per_term(corpus.groups)

    def get_term_weights(self, negated_weight: float) -> NDArray[np.float32]:
        """Return `negated_weight` for each negated clinical term of `terms`, and 1 for the others."""
        is_weighted = _mark_negated_terms(tuple(self.terms)) & (not self.tokenizer.plain_words)
        return np.where(is_weighted, negated_weight, 1).astype(np.float32)

    def tokenize(self, corpus: Corpus) -> Tokens:
        """Return each text as a sequence of indices into `terms`."""
        if corpus.has_plain_terms(self.tokenizer):
            return corpus.get_tokens(self.tokenizer).select_terms(self.terms)
        tokens, _, document_offsets = self._match_sentences(corpus)
        return replace(tokens, offsets=tokens.offsets[document_offsets])

    def count_terms_by_sentence(self, corpus: Corpus) -> SentenceCounts:
        """Return the counts of `terms` in each sentence of `corpus`. Requires clinical terms."""
        if corpus.has_plain_terms(self.tokenizer):
            raise InputError(
                "Plain words and given counts have no sentences. Use texts, without plain_words."
            )
        tokens, sentences, document_offsets = self._match_sentences(corpus)
        spans = corpus.get_term_view(self.tokenizer).sentence_spans[sentences]
        return SentenceCounts(tokens.count_terms().matrix, document_offsets, spans)

    def _match_sentences(self, corpus: Corpus) -> tuple[Tokens, NDArray[np.int64], NDArray[np.int64]]:
        """Return each sentence's terms, its index in the view, and each document's first sentence."""
        from clinical_topics.text.terms.matching import match_terms

        view = corpus.get_term_view(self.tokenizer)
        sentences, document_offsets = view.select_sentences(self.boilerplate)
        ids, offsets, _ = match_terms(view, [parse_term(term) for term in self.terms], sentences)
        return Tokens(self.terms, ids, offsets), sentences, document_offsets


@lru_cache(maxsize=8)
def _mark_negated_terms(terms: tuple[str, ...]) -> NDArray[np.bool_]:
    """Mark the negated `terms`. It is cached, because a topic model needs the mask in every transform."""
    return np.array([is_negated(term) for term in terms], np.bool_)
