"""The function of the `concepts` command."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal

import polars as pl

from clinical_topics.api.inputs import Data, InputReader, PathInput, select_paths, split_names
from clinical_topics.api.streaming import OutputSummary, RowCallback
from clinical_topics.config import TextConfig
from clinical_topics.data import Batch
from clinical_topics.data.sources.mentions import EMPTY_IDS_KEY
from clinical_topics.errors import InputError
from clinical_topics.storage.parquet import open_parquet_output
from clinical_topics.text import Tokenizer
from clinical_topics.text.concepts import ASSERTIONS
from clinical_topics.text.concepts.note_nlp import convert_to_note_nlp
from clinical_topics.text.preprocessing import mark_note_boundaries

logger = logging.getLogger(__name__)


def write_concepts(
    data: Data,
    output_path: PathInput,
    *,
    terminology: PathInput | None = None,
    mentions: Any = None,
    semantic_type: str | Sequence[str] | None = None,
    semantic_group: str | Sequence[str] | None = None,
    language: str = "en",
    format: Literal["mentions", "omop"] = "mentions",
    on_progress: RowCallback | None = None,
    **input_options: Any,
) -> OutputSummary:
    """Write each mention of a concept, and whether it is present, absent, possible or a relative's.

    Parameters
    ----------
    data : Dataset, path or DataFrame
        The documents.
    output_path : path
        The Parquet file, which is patient data. It has a row per mention, with `doc_id`, `start`, `end`,
        `cui`, `name`, `semantic_type` and `assertion`. A mention is `text[start:end]` of its document, which
        for a stay is the joined notes.
    terminology : path, optional
        A UMLS directory, an OBO or scispaCy JSONL file, or a table of concept and alias.
    mentions : path, DataFrame or Mentions, optional
        An external linker's output, in place of the terminology's own matches.
    semantic_type, semantic_group : sequence of str, optional
        Keep only the concepts of these types (such as T047) or groups (such as DISO).
    language : {"en", "es", "de", "fr", "none"}, default="en"
        The language of the assertion cues. With "none", every mention is present.
    format : {"mentions", "omop"}, default="mentions"
        With "omop", the table is OMOP's NOTE_NLP: each row has its note's id and an offset within that note.
        `note_nlp_concept_id` is 0 unless the terminology's ids have the form OMOP:437663.
    on_progress, **input_options
        As for `write_features`.

    Returns
    -------
    OutputSummary

    Examples
    --------
    >>> import polars as pl
    >>> pl.DataFrame({"concept": ["C0015967"], "alias": ["fever"]}).write_csv("terms.csv")
    >>> summary = write_concepts(pl.DataFrame({"text": ["No fever."]}), "c.parquet", terminology="terms.csv")
    >>> pl.read_parquet(summary.path)["assertion"].to_list()
    ['absent']
    """
    if terminology is None and mentions is None:
        raise InputError("Pass a terminology as --terminology, or another linker's output as --mentions.")
    if format not in ("mentions", "omop"):
        raise InputError(f"--format is mentions or omop, not '{format}'.")
    reader = InputReader(data, input_options, mentions)
    reader.require_exact_offsets()
    batches = reader.read_batches()
    if format == "omop" and (batches.source.has_generated_ids or batches.source.has_generated_note_ids):
        raise InputError(f"NOTE_NLP needs note ids. Pass their column in {batches.source.name} as --id.")
    config = TextConfig(
        terminology=None if terminology is None else Path(terminology),
        semantic_types=tuple(split_names(semantic_type)),
        semantic_groups=tuple(split_names(semantic_group)),
        mentions=reader.mentions,
    )
    path = Path(output_path)
    run_date = date.today()
    document_count = 0
    assertion_counts = Counter[str]()
    empty_ids: list[str] = []
    input_paths = [*reader.paths, *select_paths(terminology)]
    with open_parquet_output(path, input_paths, lambda: {EMPTY_IDS_KEY: json.dumps(empty_ids)}) as write:
        tokenizer = Tokenizer(terminology=config.concept_source, language=language)
        for batch in batches:
            batch_mentions = tokenizer.link_concepts(mark_note_boundaries(batch.texts, batch.notes))
            ids = batch.keys.to_series()
            if format == "omop":
                first_id = assertion_counts.total() + 1
                write(
                    convert_to_note_nlp(batch_mentions, batch.texts, _list_notes(batch), first_id, run_date)
                )
            else:
                document_ids = ids.gather(batch_mentions["row"]).alias("doc_id")
                write(batch_mentions.select(document_ids, pl.exclude("row")))
            is_empty = ~pl.int_range(len(ids), eager=True).is_in(batch_mentions["row"].cast(int).implode())
            empty_ids += ids.filter(is_empty).cast(pl.String).to_list()
            assertion_counts.update(dict(batch_mentions["assertion"].value_counts().iter_rows()))
            document_count += len(ids)
            if on_progress:
                on_progress(document_count)

    if not assertion_counts:
        logger.warning("Warning: no concept was found in these texts. Check --text and any filters.")
    counts = ", ".join(f"{assertion_counts[assertion]:,} {assertion}" for assertion in ASSERTIONS)
    description = (
        f"{assertion_counts.total():,} mentions in {document_count - len(empty_ids):,} of "
        f"{document_count:,} documents: {counts}.\nWrote {path}"
    )
    return OutputSummary(path, document_count, len(empty_ids), description)


def _list_notes(batch: Batch) -> pl.Series:
    """Return `batch.notes` or, if the documents are not joined from notes, each document as its only note."""
    if batch.notes is not None:
        return batch.notes
    documents = pl.DataFrame({"note_id": batch.keys.to_series(), "end": batch.texts.str.len_chars()})
    return documents.select(pl.concat_list(pl.struct("note_id", "end", start=0))).to_series()
