"""Tokenized texts, as sequences of term indices (`Tokens`) or as a document-term matrix (`Counts`)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

MIN_GROUPS = 3  # A term that fewer patients use may be a name, and enters no learned vocabulary.
MIN_COMMON_GROUPS = 11  # The patients that a learned phrase, a bin or a template sentence needs.


@dataclass(frozen=True, repr=False)
class Counts:
    """A sparse document-term matrix. Column j of `matrix` counts `terms[j]`."""

    terms: Sequence[str]
    matrix: sparse.csr_array

    def __getitem__(self, rows: NDArray[np.intp]) -> "Counts":
        return Counts(self.terms, self.matrix[rows])

    def select_terms(self, words: Sequence[str]) -> sparse.csr_array:
        """Return the counts of `words`, in that column order."""
        matrix = self.matrix
        indices, columns, offsets = _map_terms(self.terms, matrix.indices, matrix.indptr, words)
        return build_canonical_csr(matrix.data[indices], columns, offsets, len(words))

    def count_groups_per_term(self, groups: NDArray[np.intp]) -> NDArray[np.int64]:
        """Count the distinct `groups` that use each term."""
        coordinates = groups.astype(np.int32), np.arange(len(groups), dtype=np.int32)
        membership = sparse.csr_array((np.ones(len(groups), np.float32), coordinates))
        return np.bincount((membership @ self.matrix).indices, minlength=len(self.terms))


@dataclass(frozen=True, repr=False)  # The default repr would reveal the texts.
class Tokens:
    """Token sequences. Document i is `ids[offsets[i]:offsets[i + 1]]`, as indices into `terms`."""

    terms: Sequence[str]
    ids: NDArray[np.int32]
    offsets: NDArray[np.integer]

    def __getitem__(self, rows: NDArray[np.intp]) -> "Tokens":
        return Tokens(self.terms, *gather_rows(self.ids, self.offsets, rows))

    def select_terms(self, words: Sequence[str]) -> "Tokens":
        """Keep only the tokens of `words`, as indices into `words`."""
        _, ids, offsets = _map_terms(self.terms, self.ids, self.offsets, words)
        return Tokens(words, ids, offsets)

    def count_terms(self) -> Counts:
        ones = np.ones(len(self.ids), np.float32)
        return Counts(self.terms, build_canonical_csr(ones, self.ids, self.offsets, len(self.terms)))


def count_groups_per_key(keys: NDArray, groups: NDArray, key_count: int) -> NDArray[np.int64]:
    """Count the distinct `groups` that occur with each of `range(key_count)` in `keys`."""
    pairs = np.sort(groups.astype(np.int64) * key_count + keys)
    return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % max(key_count, 1), minlength=key_count)


def gather_rows(values: NDArray, offsets: NDArray, rows: NDArray) -> tuple[NDArray, NDArray]:
    """Concatenate `values[offsets[i]:offsets[i + 1]]` for each i in `rows`, and return the new offsets."""
    matrix = _build_csr(np.empty(len(values), np.bool_), values, offsets, int(values.max(initial=0)) + 1)
    selected = matrix[rows]
    return selected.indices, selected.indptr


def build_canonical_csr(
    values: NDArray, columns: NDArray, offsets: NDArray, column_count: int
) -> sparse.csr_array:
    """Build a CSR matrix from rows whose `columns` may be unsorted or repeated. Repeats are summed."""
    matrix = _build_csr(values, columns, offsets, column_count)
    if matrix.has_canonical_format:
        return matrix
    by_column = matrix.tocsc()  # The round trip is a counting sort, which is faster than sorting each row.
    by_column.sum_duplicates()
    return by_column.tocsr()


def _build_csr(values: NDArray, columns: NDArray, offsets: NDArray, column_count: int) -> sparse.csr_array:
    index_dtype = np.int32 if len(values) < 2**31 else np.int64
    arrays = (values, columns.astype(index_dtype, copy=False), offsets.astype(index_dtype, copy=False))
    return sparse.csr_array(arrays, shape=(len(offsets) - 1, column_count))


def _map_terms(
    terms: Sequence[str], ids: NDArray, offsets: NDArray, words: Sequence[str]
) -> tuple[NDArray, NDArray[np.int32], NDArray]:
    """Return the positions of the `ids` whose term is in `words`, their new ids, and the new offsets."""
    vocabulary = {word: index for index, word in enumerate(words)}
    new_ids = np.array([vocabulary.get(term, -1) for term in terms], np.int32)[ids]
    indices = np.flatnonzero(new_ids >= 0)
    return indices, new_ids[indices], np.searchsorted(indices, offsets)
