"""Texts with their groups, and cached views that learn nothing from the data."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from clinical_topics.errors import InputError
from clinical_topics.memoization import IdentityKey
from clinical_topics.text.hashing import hash_count_rows, hash_ids, hash_texts
from clinical_topics.text.preprocessing import mark_note_boundaries
from clinical_topics.text.tokenizer import Tokenizer
from clinical_topics.text.tokens import Counts, Tokens

if TYPE_CHECKING:
    import polars as pl

    from clinical_topics.text.term_counter import TermCounter
    from clinical_topics.text.terms.view import TermView

type Texts = Corpus | Iterable[str | None]
_TEXT_HASHES_KEY = "text hashes"
_GIVEN_COUNTS_KEY = "given counts"


class Corpus:
    """Texts and the group (patient) of each. Every model accepts a corpus in place of a list of texts.

    A corpus caches its views: tokens, counts and embeddings. `corpus[rows]` shares that cache, so all the
    splits of a study tokenize once.

    Parameters
    ----------
    texts : iterable of str
        A list, or a pandas or Polars column. A missing value counts as an empty text.
    groups : array-like, optional
        The patient id of each text. By default, each text is its own group.
    cache : str or Path, optional
        A directory that stores embeddings between runs. They are row-level data, so protect the directory
        like the notes. An interrupted run resumes from it, a second process waits for the first, and it can
        be deleted between runs.
    notes : polars.Series, optional
        `Dataset.notes`, if each text joins several notes. Each note is then read on its own, so that a
        heading or negation does not extend into the next.

    Attributes
    ----------
    groups : ndarray of int
        The index of each text's group within this corpus.
    id_hashes : ndarray of uint64 or None
        A hash of each text's group id, which identifies the group across corpora.
    id_column : str or None
        The name of the column that the ids came from.

    Examples
    --------
    >>> from clinical_topics import Corpus
    >>> corpus = Corpus(["Chest pain.", "No cough.", "Pain resolved."], groups=["p1", "p2", "p1"])
    >>> corpus
    Corpus(text_count=3, group_count=2)
    >>> corpus[[0, 2]].texts.to_list()
    ['Chest pain.', 'Pain resolved.']
    """

    cache: Path | None = None
    id_hashes: NDArray[np.uint64] | None = None
    id_column: str | None = None
    has_new_patients = False
    _all_notes: "pl.Series | None" = None

    def __init__(
        self,
        texts: Iterable[str | None],
        groups: ArrayLike | None = None,
        *,
        cache: str | Path | None = None,
        notes: "pl.Series | None" = None,
    ) -> None:
        series = _convert_texts(texts)
        self.cache = None if cache is None else Path(cache).expanduser()
        if notes is not None and len(notes) != len(series):
            raise InputError(
                f"There are {len(series)} texts, but notes has {len(notes)} rows. Give one per text."
            )
        self._all_notes = notes
        self._initialize_state(series, len(series), groups)

    def _initialize_state(self, texts: "pl.Series | None", row_count: int, groups: ArrayLike | None) -> None:
        self._all_texts = texts
        self._views: dict[Hashable, Any] = {}
        self._rows: NDArray[np.intp] | None = None
        self.groups = np.arange(row_count) if groups is None else _encode_groups(groups, row_count)
        if groups is not None:
            self.set_ids(groups)

    @classmethod
    def from_counts(cls, counts: Any, terms: Sequence[str], groups: ArrayLike | None = None) -> "Corpus":
        """Create a corpus from a document-term matrix, for the bag-of-words models.

        Parameters
        ----------
        counts : array-like or sparse matrix of shape (documents, terms)
            Non-negative integer counts.
        terms : sequence of str
            A distinct term for each column.
        groups : array-like, optional
            The patient id of each row.

        Returns
        -------
        Corpus
            A corpus without texts. Fitting a model on it imports no table library.

        Examples
        --------
        >>> from clinical_topics import Corpus
        >>> Corpus.from_counts([[2, 0], [1, 3]], ["cough", "fever"])
        Corpus(text_count=2, group_count=2)
        """
        matrix = sparse.csr_array(counts, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if not matrix.shape[1] == len(terms) == len(set(terms)):
            raise InputError(f"counts has {matrix.shape[1]} columns. Give one distinct term for each.")
        if not np.all(np.isfinite(matrix.data) & (matrix.data > 0) & (matrix.data == np.rint(matrix.data))):
            raise InputError("counts must contain only non-negative integers.")
        corpus = cls.__new__(cls)
        corpus._initialize_state(None, matrix.shape[0], groups)
        corpus._views[_GIVEN_COUNTS_KEY] = Counts(list(terms), matrix)
        corpus._views[_TEXT_HASHES_KEY] = hash_count_rows(matrix)
        return corpus

    def __repr__(self) -> str:
        return f"Corpus(text_count={len(self)}, group_count={len(np.unique(self.groups))})"

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, rows: Any) -> "Corpus":
        indices = np.atleast_1d((np.arange(len(self)) if self._rows is None else self._rows)[rows])
        id_hashes = None if self.id_hashes is None else np.atleast_1d(self.id_hashes[rows])
        return self._copy_with(_rows=indices, groups=np.atleast_1d(self.groups[rows]), id_hashes=id_hashes)

    @property
    def shape(self) -> tuple[int]:
        """The row count. It makes scikit-learn's splitters slice a corpus, which preserves its views."""
        return (len(self),)

    @property
    def texts(self) -> "pl.Series":
        """The texts, as a Polars series."""
        return self._select_rows(self._get_all_texts())

    @property
    def text_hashes(self) -> NDArray[np.uint64]:
        """A hash of each text, equal for duplicates. It remains available after `without_texts`."""
        self._cache_text_hashes()
        return self._select_rows(self._views[_TEXT_HASHES_KEY])

    def set_ids(self, ids: ArrayLike) -> None:
        """Set the `ids` that identify each row's patient or encounter across corpora, but not `groups`."""
        self.id_hashes = hash_ids(np.asarray(ids).tolist())
        self.id_column = str(getattr(ids, "name", None) or "") or None

    def with_groups(self, groups: ArrayLike) -> "Corpus":
        """Return a copy whose patient ids are `groups`. It shares the cached views."""
        corpus = self._copy_with(groups=_encode_groups(groups, len(self)))
        corpus.set_ids(groups)
        return corpus

    def with_cache(self, directory: Path | None) -> "Corpus":
        """Return a copy that stores embeddings in `directory`. It shares the cached views."""
        return self._copy_with(cache=directory)

    def as_new_patients(self) -> "Corpus":
        """Declare that the model that reads this corpus was fitted on none of its patients.

        Returns
        -------
        Corpus
            A copy that `hddm-guided` transforms without patient ids.

        Examples
        --------
        >>> from clinical_topics import Corpus
        >>> Corpus(["Chest pain."]).as_new_patients().has_new_patients
        True
        """
        return self._copy_with(has_new_patients=True)

    def without_texts(self) -> "Corpus":
        """Return a copy with only the views computed so far, which is smaller to send to a worker."""
        self._cache_text_hashes()
        return self._copy_with(_all_texts=None, _all_notes=None)

    def get_view(self, key: Hashable, compute: Callable[["pl.Series"], Any]) -> Any:
        """Return this corpus's rows of `compute(all texts)`, which runs once per `key`.

        `compute` must process each text independently, or test data would leak into training.
        """
        if key not in self._views:
            self._views[key] = compute(self._get_all_texts())
        return self._select_rows(self._views[key])

    def get_tokenizer_view(
        self, key: Hashable, tokenizer: Tokenizer, compute: Callable[["pl.Series"], Any]
    ) -> Any:
        """Return `get_view`, of texts whose note boundaries are marked if `tokenizer` annotates them."""
        notes = self._all_notes if tokenizer.requires_texts or not tokenizer.plain_words else None
        return self.get_view(key, lambda texts: compute(mark_note_boundaries(texts, notes)))

    def get_memo_key(self) -> tuple:
        """Return what identifies the texts, rows and patients of this corpus for `memoize`."""
        patients = self.groups, self.id_hashes, self.id_column, self.has_new_patients
        return IdentityKey(self._views), self._rows, patients

    def get_tokens(self, tokenizer: Tokenizer) -> Tokens:
        """Return the cached sequences of plain words, including stop words."""
        plain_tokenizer = tokenizer.with_plain_words()
        return self.get_tokenizer_view(("tokens", plain_tokenizer), plain_tokenizer, tokenizer.tokenize)

    def get_counts(self, tokenizer: Tokenizer) -> Counts:
        """Return the cached counts of all plain words, including stop words, or those of `from_counts`."""
        if _GIVEN_COUNTS_KEY in self._views and not tokenizer.requires_texts:
            return self._select_rows(self._views[_GIVEN_COUNTS_KEY])
        plain_tokenizer = tokenizer.with_plain_words()
        return self.get_tokenizer_view(("counts", plain_tokenizer), plain_tokenizer, tokenizer.count_terms)

    def get_known_counts(self, counter: "TermCounter") -> sparse.csr_array | None:
        """Return `counter.count_terms(self)` if it is known without reading the texts, as in a subclass."""
        return None

    def get_term_view(self, tokenizer: Tokenizer) -> "TermView":
        """Return the cached view in which a `TermCounter` finds clinical terms."""
        return self.get_tokenizer_view(("terms", tokenizer), tokenizer, tokenizer.build_term_view)

    def has_plain_terms(self, tokenizer: Tokenizer) -> bool:
        """Return whether the terms under `tokenizer` are those of `get_counts`, and not clinical terms."""
        return tokenizer.plain_words or _GIVEN_COUNTS_KEY in self._views

    def prepare_terms(self, tokenizer: Tokenizer, *, in_order: bool = False) -> None:
        """Cache the views that a `TermCounter` needs to count terms, and to list them if `in_order`."""
        if not self.has_plain_terms(tokenizer):
            self.get_term_view(tokenizer)
            return
        self.get_counts(tokenizer)
        if in_order:
            self.get_tokens(tokenizer)

    def _copy_with(self, **attributes: Any) -> "Corpus":
        corpus = copy(self)
        vars(corpus).update(attributes)
        return corpus

    def _cache_text_hashes(self) -> None:
        if _TEXT_HASHES_KEY not in self._views:
            self._views[_TEXT_HASHES_KEY] = hash_texts(self._get_all_texts())

    def _select_rows(self, view: Any) -> Any:
        return view if self._rows is None else view[self._rows]

    def _get_all_texts(self) -> "pl.Series":
        if self._all_texts is None:
            raise InputError("This corpus holds only counts, and this model or setting needs the texts.")
        return self._all_texts


def as_corpus(texts: Texts, groups: ArrayLike | None = None) -> Corpus:
    """Convert `texts` to a `Corpus`, preserving cached views."""
    if not isinstance(texts, Corpus):
        return Corpus(texts, groups)
    return texts if groups is None else texts.with_groups(groups)


def is_missing(value: object) -> bool:
    """Return whether `value` is None, NaN or pandas' NA."""
    return value is None or str(value) in ("nan", "<NA>")


def _convert_texts(texts: Any) -> "pl.Series":
    import polars as pl

    if isinstance(texts, str | bytes):
        raise InputError("Expected a list of texts, and got one string. Pass [text].")
    if len(getattr(texts, "shape", ())) == 2:
        if texts.shape[1] != 1:
            raise InputError(f"Expected one column of texts, and got a table of {texts.shape[1]} columns.")
        texts = np.asarray(texts, dtype=object)[:, 0]
    if isinstance(texts, pl.Series) and texts.dtype == pl.String:
        return texts.fill_null("")
    return pl.Series([_convert_text(value, row) for row, value in enumerate(texts)], dtype=pl.String)


def _convert_text(value: object, row: int) -> str:
    if isinstance(value, str):
        return value
    if not is_missing(value):
        raise InputError(f"Each text must be a string, but row {row} is of type {type(value).__name__}.")
    return ""


def _encode_groups(groups: ArrayLike, row_count: int) -> NDArray[np.intp]:
    values = np.asarray(groups)
    if values.shape != (row_count,):
        raise InputError(f"There are {row_count} texts but {values.size} groups. Give one group per text.")
    if values.dtype.kind in "fO" and any(map(is_missing, values)):
        raise InputError("Some texts have no group. Give every text a patient id, or omit `groups`.")
    return np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)[1]
