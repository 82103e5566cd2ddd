"""Mentions from an external linker, such as scispaCy, MedCAT or cTAKES."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from clinical_topics.data import Batch, Dataset, TableInput
from clinical_topics.errors import InputError
from clinical_topics.text.concepts.alignment import align_mentions, hash_exact_texts
from clinical_topics.text.concepts.assertion import (
    RULES_VERSION,
    check_rules_apply,
    classify_assertions,
    validate_rules,
)
from clinical_topics.text.concepts.semantic_types import filter_by_semantic_type, resolve_semantic_types
from clinical_topics.text.concepts.spans import resolve_overlaps
from clinical_topics.text.concepts.terminology import Terminology
from clinical_topics.text.concepts.words import Words
from clinical_topics.text.hashing import hash_tables
from clinical_topics.text.preprocessing import DEIDENTIFICATION_PATTERN, iter_blocks, unmark_note_boundaries

_SPAN_SCHEMA = {
    "text_hash": pl.UInt64,
    "start": pl.Int64,
    "end": pl.Int64,
    "cui": pl.String,
    "assertion": pl.String,
    "text": pl.String,
}
_CONCEPT_SCHEMA = dict.fromkeys(["cui", "name", "semantic_type"], pl.String)
_original_text: ContextVar[str | None] = ContextVar("original_text", default=None)


@contextmanager
def use_mentions_of(text: str) -> Iterator[None]:
    """Make `Mentions.link` read every text as a copy of `text` in which some words are blanked out."""
    with _original_text.set(text):
        yield


@dataclass(frozen=True, eq=False)
class Mentions:
    """The verified output of an external linker. Create it with `Mentions.read`.

    Pass it as a `Tokenizer`'s `terminology` to replace the built-in linker. Mentions are looked up by the
    hash of a text, so they are valid for any subset of the documents. Another text raises an `InputError`.

    Attributes
    ----------
    spans : polars.DataFrame
        One row per mention, before overlaps are resolved. `assertion` may be null.
    text_hashes : polars.Series
        The hash of every text that the file covers.
    concepts : polars.DataFrame
        The columns `cui`, `name` and `semantic_type`. The last two may be null.
    terminology, semantic_types
        The filters that `select_concepts` applied.

    Examples
    --------
    >>> from clinical_topics import Tokenizer
    >>> from clinical_topics.text.concepts import Mentions
    >>> Tokenizer(terminology=Mentions()).mentions
    Mentions(mention_count=0, text_count=0)
    """

    spans: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_SPAN_SCHEMA))
    text_hashes: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.UInt64))
    concepts: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_CONCEPT_SCHEMA))
    terminology: Terminology | None = None
    semantic_types: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: TableInput, documents: Dataset | Iterable[Batch]) -> "Mentions":
        """Read a mentions file, and verify its ids and offsets against the documents.

        Parameters
        ----------
        path : str, path-like or DataFrame
            A table with one row per mention: `doc_id`, `start`, `end` and `cui`, and optionally `text`,
            `name`, `semantic_type` and `assertion`. A document without mentions has a row with only its id.
        documents : Dataset or iterable of Batch
            The documents that were linked, from `read_dataset` or `read_batches`.

        Returns
        -------
        Mentions

        Notes
        -----
        List every document that has text, and no others. `write_concepts` keeps the ids of documents without
        mentions in its file's Parquet metadata, which filtering or converting the file loses. With `unit` or
        a cohort, link the joined notes. Identical texts must have identical mentions.

        - `doc_id` may also have the input's own name for that column.
        - `start` and `end` count characters from 0, and CRLF is two. They are checked against `text`, or else
          against word boundaries. cTAKES counts UTF-16 units, which differ after an emoji.
        - `name` is shown in topics, and models with an encoder need it. A concept without one is shown by its
          id, as are all in the tree that `topics MODEL` prints without a terminology.
        - `semantic_type` has "|" between several types.
        - Where `assertion` is blank, the built-in rules decide.

        Mentions are extended to whole words, and those in de-identification marks are dropped. Of overlapping
        mentions the longest wins, then the earliest, then the first row.

        Examples
        --------
        >>> import polars as pl
        >>> from clinical_topics.data import read_dataset
        >>> from clinical_topics.text.concepts import Mentions
        >>> dataset = read_dataset(pl.DataFrame({"doc_id": [1], "text": ["No CHF."]}), with_labels=False)
        >>> table = pl.DataFrame({"doc_id": [1], "start": 3, "end": 6, "cui": "C1"})
        >>> Mentions.read(table, dataset).link(dataset.texts).select("cui", "assertion").rows()
        [('C1', 'absent')]
        """
        if isinstance(documents, Dataset):
            keys = documents.ids.to_frame()
            documents = [
                Batch(keys.slice(row, len(texts)), texts) for row, texts in iter_blocks(documents.texts)
            ]
        rows, text_hashes = align_mentions(path, documents)
        concepts = rows.group_by("cui").agg(pl.col("name", "semantic_type").min()).sort("cui")
        return cls(rows.select(*_SPAN_SCHEMA), text_hashes.unique().sort(), concepts)

    def select_concepts(
        self,
        terminology: Terminology | None = None,
        *,
        semantic_types: Iterable[str] = (),
        semantic_groups: Iterable[str] = (),
    ) -> "Mentions":
        """Keep only the mentions of some concepts.

        Parameters
        ----------
        terminology : Terminology, optional
            Keep its concepts, with its names and semantic types. Other mentions are dropped with a warning.
        semantic_types, semantic_groups : iterable of str, default=()
            Filters on the file's own `semantic_type` column, as in `Terminology.open`. They apply only
            without `terminology`.

        Returns
        -------
        Mentions

        Examples
        --------
        >>> from clinical_topics.text.concepts import Mentions
        >>> Mentions().select_concepts(semantic_types=["Disease or Syndrome"]).semantic_types
        ('t047',)
        """
        if terminology is not None:
            selected = replace(self, concepts=terminology.concepts, terminology=terminology)
        elif types := resolve_semantic_types(semantic_types, semantic_groups):
            concepts = self.concepts.with_columns(types=pl.col("semantic_type").str.split("|"))
            if len(concepts):
                concepts = filter_by_semantic_type(concepts, types, "the mentions file")
            selected = replace(self, concepts=concepts.drop("types"), semantic_types=tuple(types))
        else:
            return self
        spans = self.spans.filter(pl.col("cui").is_in(selected.concepts["cui"].implode()))
        if terminology is not None and len(spans) < len(self.spans):
            if spans.is_empty():
                raise InputError(
                    "No cui of the mentions file is in the terminology, after any semantic filter. "
                    "Use the terminology that the linker used."
                )
            warnings.warn(
                f"Dropped {1 - len(spans) / len(self.spans):.1%} of the mentions: their cui is not in the "
                "terminology, after any semantic filter.",
                stacklevel=1,
            )
        return replace(selected, spans=spans)

    @cached_property
    def hash(self) -> str:
        """The SHA-256 of the texts, their mentions and the concepts, independent of the file's format."""
        return hash_tables([self.text_hashes.to_frame(), self.spans, self.concepts])

    def __repr__(self) -> str:
        return f"Mentions(mention_count={len(self.spans)}, text_count={len(self.text_hashes)})"

    def __eq__(self, other: object) -> bool:
        """Compare by content, so that a copy in a worker process finds a corpus's cached views."""
        return isinstance(other, Mentions) and self.hash == other.hash

    def __hash__(self) -> int:
        return hash(self.hash)

    def __getstate__(self) -> dict[str, object]:
        """Omit a terminology's concept names, which may be licensed. The hash is kept, as it covers them."""
        state = vars(self) | {"hash": self.hash}
        if self.terminology is not None:
            del state["concepts"]
        return state

    def __getattr__(self, name: str) -> pl.DataFrame:
        """Reload `concepts` in an unpickled copy."""
        if name == "concepts" and self.terminology is not None:
            return self.terminology.concepts
        raise AttributeError(name)

    def names(self, cuis: Iterable[str]) -> list[str]:
        """Return each concept's name, or its cui if it has none."""
        requested = pl.Series("cui", list(cuis), pl.String).to_frame()
        named = requested.join(self.concepts, on="cui", how="left", maintain_order="left")
        return named["name"].fill_null(named["cui"]).to_list()

    def find_cuis(self, phrases: Iterable[str]) -> set[str]:
        """Return the concepts that have a mention spelled like one of `phrases`, ignoring case."""
        lowercase_phrases = [" ".join(phrase.lower().split()) for phrase in phrases]
        return set(self.spans.filter(pl.col("text").str.to_lowercase().is_in(lowercase_phrases))["cui"])

    def link(
        self, texts: pl.Series, language: str = "en", rules_version: int = RULES_VERSION
    ) -> pl.DataFrame:
        """Return the mentions of `texts` with the columns of `Linker.link`. See `Linker` for the rules."""
        validate_rules(language, rules_version)
        texts = texts.cast(pl.String).fill_null("")
        check_rules_apply(texts, language, rules_version)
        original_text = _original_text.get()
        source_texts = texts if original_text is None else pl.Series([original_text] * len(texts))
        hashes = hash_exact_texts(unmark_note_boundaries(source_texts))
        is_unknown = ~hashes.is_in(self.text_hashes.implode()) & texts.str.contains(r"\S")
        if is_unknown.any():
            raise InputError(
                f"This model reads its concepts from a mentions file, and none was given for "
                f"{is_unknown.sum():,} of these texts. Pass their mentions as --mentions "
                "(in Python, `Mentions.read(path, dataset)`)."
            )
        rows = hashes.to_frame().with_row_index("row").cast({"row": pl.Int64})
        spans = rows.join(self.spans, on="text_hash", maintain_order="left_right")
        mentions = pl.concat(
            _resolve_block(spans, *block, language, rules_version) for block in iter_blocks(texts)
        )
        named = mentions.join(self.concepts, on="cui", how="left", maintain_order="left")
        return named.select("row", "start", "end", *_CONCEPT_SCHEMA, "assertion")


def _resolve_block(
    spans: pl.DataFrame, first_row: int, texts: pl.Series, language: str, rules_version: int
) -> pl.DataFrame:
    """Extend the spans in `texts` to whole words, resolve overlaps, and fill in missing assertions."""
    words = Words.from_texts(texts)
    spans = spans.filter(pl.col("row").is_between(first_row, first_row + len(texts), closed="left"))
    row = spans["row"].to_numpy() - first_row
    # The row and the offset are packed into one integer, which increases through the block.
    first = np.searchsorted(words.row << 32 | words.end, row << 32 | spans["start"].to_numpy(), side="right")
    stop = np.searchsorted(words.row << 32 | words.start, row << 32 | spans["end"].to_numpy())
    placeholder_counts = np.append(0, np.cumsum(words.match_pattern(f"^{DEIDENTIFICATION_PATTERN}")))
    is_linkable = (first < stop) & (placeholder_counts[first] == placeholder_counts[stop])
    spans = resolve_overlaps(spans.with_columns(first=first, last=stop - 1).filter(is_linkable), len(words))

    first, last = spans.select("first", "last").to_numpy().T
    return spans.select(
        "row",
        "cui",
        start=words.start[first],
        end=words.end[last],
        assertion=spans["assertion"].fill_null(
            classify_assertions(words, first, last, language, rules_version)
        ),
    )
