"""Split texts into lower-case words, without assertions, numbers or phrases."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.text.languages import load_stop_words
from clinical_topics.text.preprocessing import DEIDENTIFICATION_PATTERN, iter_blocks
from clinical_topics.text.ranges import compute_offsets
from clinical_topics.text.terms.notation import is_concept
from clinical_topics.text.tokens import Counts, Tokens, build_canonical_csr, gather_rows

if TYPE_CHECKING:
    import polars as pl

_WORD_PATTERN = r"\p{L}[\p{L}\p{M}\p{N}]*"  # Starts with a letter: o2 and hba1c are words, 40mg gives mg.
_ORDINAL_PATTERN = r"\d(?:st|nd|rd|th)\b"  # Removed, or 1st would count as the ST of an ECG.
# Private-use characters, which keep a concept's term intact when a text is split at white space.
CONCEPT_PREFIX = "\ue000"
ESCAPED_SPACE = "\ue001"


@dataclass(frozen=True)
class WordSplitter:
    """If `has_concepts`, a chunk that starts with `CONCEPT_PREFIX` is one term.

    Words are lemmatized if `lemma_language` is given.
    """

    has_concepts: bool
    lemma_language: str | None

    def tokenize(self, texts: "pl.Series") -> Tokens:
        terms, blocks = self._map_blocks(texts, lambda tokens: tokens)
        ids = np.concatenate([term_ids[tokens.ids] for term_ids, tokens in blocks])
        lengths = np.concatenate([np.diff(tokens.offsets) for _, tokens in blocks])
        return Tokens(terms, ids, compute_offsets(lengths))

    def count_terms(self, texts: "pl.Series") -> Counts:
        terms, blocks = self._map_blocks(texts, lambda tokens: tokens.count_terms().matrix)
        matrices = [
            build_canonical_csr(matrix.data, term_ids[matrix.indices], matrix.indptr, len(terms))
            for term_ids, matrix in blocks
        ]
        return Counts(terms, sparse.vstack(matrices, format="csr"))

    def _map_blocks(
        self, texts: "pl.Series", function: Callable[[Tokens], Any]
    ) -> tuple[list[str], list[tuple[NDArray[np.int32], Any]]]:
        """Return all terms, sorted, and per block the indices of its terms and `function(tokens)`."""
        import polars as pl

        def process_block(block: "pl.Series") -> tuple[Any, Any]:
            tokens = self._tokenize_block(block)
            return tokens.terms, function(tokens)

        with ThreadPoolExecutor(pl.thread_pool_size()) as executor:
            blocks = (block for _, block in iter_blocks(texts))
            block_terms, results = zip(*executor.map(process_block, blocks), strict=True)
        terms, term_ids = _merge_terms(block_terms)
        return terms.to_list(), list(zip(term_ids, results, strict=True))

    def _tokenize_block(self, texts: "pl.Series") -> Tokens:
        """Split `texts` at white space, and apply the word rules only once per distinct chunk."""
        import polars as pl
        import pyarrow.compute as pc

        texts = texts.str.replace_all(DEIDENTIFICATION_PATTERN, " ")
        chunks = pc.ascii_split_whitespace(texts.rechunk().to_arrow())
        encoded_chunks = chunks.values.dictionary_encode()
        words = self._split_chunks(pl.Series(encoded_chunks.dictionary)).rechunk().to_arrow()
        encoded_words = words.values.dictionary_encode()
        distinct_words = pl.Series(encoded_words.dictionary)
        if self.lemma_language:
            distinct_words = pl.Series(
                lemmatize_words(distinct_words.to_list(), self.lemma_language), dtype=pl.String
            )
        terms, [term_ids] = _merge_terms([distinct_words])
        word_ids = term_ids[encoded_words.indices.to_numpy()]
        ids, offsets = gather_rows(word_ids, words.offsets.to_numpy(), encoded_chunks.indices.to_numpy())
        return Tokens(cast(Sequence[str], terms), ids, offsets[chunks.offsets.to_numpy()])

    def _split_chunks(self, chunks: "pl.Series") -> "pl.Series":
        words = extract_words(chunks)
        if not self.has_concepts:
            return words
        concepts = chunks.str.slice(1).str.replace_all(ESCAPED_SPACE, " ").str.extract_all(".+")
        return concepts.zip_with(chunks.str.starts_with(CONCEPT_PREFIX), words)


def extract_words(texts: Any) -> Any:
    """Return a list of words for each text of a Polars series or expression."""
    normalized = texts.str.normalize("NFKC").str.to_lowercase()
    return normalized.str.replace_all(_ORDINAL_PATTERN, " ").str.extract_all(_WORD_PATTERN)


def lemmatize_words(words: list[str], language: str) -> list[str]:
    """Lemmatize all but concepts, stop words and short words, which are mostly abbreviations (ms, sat)."""
    from simplemma import lemmatize

    stop_words = load_stop_words(language)
    return [
        word
        if len(word) <= 3 or is_concept(word) or word in stop_words
        else lemmatize(word, language).lower()
        for word in words
    ]


def _merge_terms(term_lists: Sequence["pl.Series"]) -> tuple["pl.Series", list[NDArray[np.int32]]]:
    """Return the sorted distinct terms of `term_lists`, and the indices of each list's entries in them."""
    import polars as pl

    terms = pl.concat(term_lists).unique().sort()
    return terms, [terms.search_sorted(entries).to_numpy().astype(np.int32) for entries in term_lists]
