"""The `Terminology`: concepts with their names and aliases."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from clinical_topics.errors import InputError
from clinical_topics.text.concepts.aliases import drop_mismatched_aliases, rank_senses
from clinical_topics.text.concepts.cache import TerminologySource, TerminologyTables, load_tables, read_tables
from clinical_topics.text.concepts.phrases import PhraseMatcher
from clinical_topics.text.concepts.semantic_types import resolve_semantic_types
from clinical_topics.text.concepts.sources import get_format_suffix, list_source_files


@dataclass(frozen=True)
class Terminology:
    """Concepts and their aliases. Create one with `Terminology.open`.

    A pickled copy has no names or aliases, which are large and may be licensed. It reads them from this
    machine's cache if it needs them, which a study's workers do not.

    Attributes
    ----------
    hash : str
        The SHA-256 of the concepts, aliases and filters, independent of the file's name and format.

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics import Terminology
    >>> pl.DataFrame({"concept": "C1", "alias": ["heart failure", "CHF"]}).write_csv("example_terms.csv")
    >>> Terminology.open("example_terms.csv").concepts.rows()
    [('C1', 'heart failure', None)]
    """

    hash: str
    _source: TerminologySource = field(compare=False)
    _cache_directory: Path = field(compare=False)
    # The terms of excluded words and of seed words. They are pickled, so a worker needs no tables.
    terms_cache: dict[Hashable, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def open(
        cls,
        path: str | PathLike[str],
        *,
        semantic_types: Iterable[str] = (),
        semantic_groups: Iterable[str] = (),
    ) -> "Terminology":
        """Read a terminology. It is compiled on first use, and then read from the user's cache directory.

        Parameters
        ----------
        path : str or path-like
            A UMLS directory or MRCONSO.RRF, a scispaCy knowledge base, an OBO file, or a table with the
            columns `concept` and `alias`.
        semantic_types : iterable of str, default=()
            Codes or names of the types to keep, such as "T047" or "Disease or Syndrome".
        semantic_groups : iterable of str, default=()
            Codes or names of the groups to keep, such as "DISO". A concept that matches either filter is
            kept. Without filters, all concepts are.

        Returns
        -------
        Terminology

        Notes
        -----
        Text files may be gzipped, and every name is also an alias. Each kind of source is read as follows:

        - UMLS: the English strings that are not suppressible, with types from the MRSTY.RRF beside them.
          Either table may be in parts, such as MRCONSO.RRF.aa.gz.
        - scispaCy, as JSONL or a JSON array: `concept_id`, `canonical_name`, `aliases` and `types`.
        - OBO: the current terms and their EXACT synonyms. A term's id is its lowest UMLS cross-reference.
          Terms that would share an id become one concept if they have the same name, and otherwise keep their
          OBO ids.
        - A table: a row per alias, optionally with `name` and `semantic_type`. In Parquet, `alias` may be a
          list. `mesh_id`, `term_id` and `synonyms` are recognised too, so MeSH descriptors can be read.

        The cache is terminologies/ in the user's cache directory, or in `CLINICAL_TOPICS_CACHE`. Only its
        owner can read it, and it is safe to delete. A changed file, filter or release is compiled again.

        Examples
        --------
        >>> import polars as pl
        >>> from clinical_topics import Terminology
        >>> rows = [("C1", "fever", "T184"), ("C2", "aspirin", "T121")]
        >>> table = pl.DataFrame(rows, ["concept", "alias", "semantic_type"], orient="row")
        >>> table.write_csv("example_terms.csv")
        >>> Terminology.open("example_terms.csv", semantic_groups=["CHEM"]).concepts.rows()
        [('C2', 'aspirin', 'T121')]
        """
        files = [file.absolute() for file in list_source_files(Path(path))]
        types = resolve_semantic_types(semantic_types, semantic_groups)
        return cls._from_source(TerminologySource(files, types))

    @classmethod
    def open_recorded(cls, path: str | PathLike[str], recorded: dict[str, Any]) -> "Terminology":
        """Open `path` as it was read for the saved model whose settings are `recorded`.

        Format 1 merged the OBO terms that share a CUI. The result has another hash if the content differs.
        """
        terminology = cls.open(path, semantic_types=recorded["semantic_types"])
        if terminology.hash != recorded["hash"] and get_format_suffix(terminology._source.files[0]) == ".obo":
            return cls._from_source(replace(terminology._source, merge_shared_cuis=True))
        return terminology

    @property
    def file_name(self) -> str:
        """The name of the first file that the terminology was read from, without its directory."""
        return self._source.files[0].name

    @classmethod
    def _from_source(cls, source: TerminologySource) -> "Terminology":
        tables = load_tables(source)
        terminology = cls(tables.hash, source, tables.directory)
        vars(terminology)["_tables"] = tables
        return terminology

    @property
    def semantic_types(self) -> tuple[str, ...]:
        """The lower-case codes of the types that the filters selected. Empty without filters."""
        return tuple(self._source.semantic_types)

    @property
    def concepts(self) -> pl.DataFrame:
        """One row per concept, sorted by `cui`, with its `name` and `semantic_type`."""
        return self._tables.concepts

    @property
    def aliases(self) -> pl.DataFrame:
        """One row per linkable `alias`. `concept` is a row index of `concepts`.

        An `ambiguous` abbreviation is linked only in a text that also spells out its concept. A `variant`
        repeats an alias under another spelling's key.
        """
        return self._tables.aliases

    @cached_property
    def _tables(self) -> TerminologyTables:
        """Reload the tables of an unpickled copy: from the cache, or else from the source files."""
        with suppress(InputError):
            return read_tables(self._cache_directory)
        if all(file.is_file() for file in self._source.files):
            tables = load_tables(self._source)
            if tables.hash == self.hash:
                return tables
        raise InputError(
            f"A pickled terminology has no names or aliases, and {self._source.files[0]} is missing or has "
            "changed. Move a model with `save`, and `load` it with its terminology."
        )

    def names(self, cuis: Iterable[str]) -> list[str]:
        """Look up the preferred names of concepts.

        Parameters
        ----------
        cuis : iterable of str
            Concept ids. An unknown id raises an `InputError`.

        Returns
        -------
        list of str
            One name per id, in order.

        Examples
        --------
        >>> import polars as pl
        >>> from clinical_topics import Terminology
        >>> pl.DataFrame({"concept": "C1", "alias": ["heart failure", "CHF"]}).write_csv("example_terms.csv")
        >>> Terminology.open("example_terms.csv").names(["C1"])
        ['heart failure']
        """
        requested = pl.Series("cui", list(cuis), pl.String)
        nearest = self.concepts[self.concepts["cui"].search_sorted(requested).clip(0, len(self.concepts) - 1)]
        if len(unknown := requested.filter(nearest["cui"].ne_missing(requested))):
            raise InputError(f"'{unknown[0]}' is not a concept of this terminology.")
        return nearest["name"].to_list()

    @cached_property
    def _alias_offsets(self) -> np.ndarray:
        """Phrase i has the rows `offsets[i]:offsets[i + 1]` of `aliases`."""
        return np.append(0, self.aliases["key"].rle().struct.field("len").cast(pl.Int64).cum_sum())

    @cached_property
    def matcher(self) -> PhraseMatcher:
        """The matcher of the distinct stemmed aliases."""
        return PhraseMatcher(self.aliases["key"].gather(self._alias_offsets[:-1]), "stem")

    def find_senses(
        self, surface_forms: pl.Series, phrase_ids: np.ndarray, rules_version: int
    ) -> pl.DataFrame:
        """Return the ranked senses of `surface_forms`, which matched `phrase_ids`. `form_id` indexes both."""
        offsets = self._alias_offsets
        alias_rows = pl.int_ranges(pl.Series(offsets[phrase_ids]), pl.Series(offsets[phrase_ids + 1]))
        forms = surface_forms.to_frame("surface").with_columns(form_id=np.arange(len(surface_forms)))
        candidates = forms.with_columns(alias_row=alias_rows).explode("alias_row")
        candidates = candidates.hstack(self.aliases[candidates["alias_row"]])
        if rules_version == 1:
            return rank_senses(candidates.filter(~pl.col("variant")))
        return rank_senses(drop_mismatched_aliases(candidates))

    def __repr__(self) -> str:
        return f"Terminology(source={self._source.files[0].name!r}, hash='{self.hash[:12]}...')"

    def __reduce__(self) -> tuple:
        return type(self), (self.hash, self._source, self._cache_directory, self.terms_cache)

    def __deepcopy__(self, memo: dict) -> "Terminology":
        """Share the immutable tables between scikit-learn's clones."""
        return self
