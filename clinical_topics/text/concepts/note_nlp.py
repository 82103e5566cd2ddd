"""Convert concept mentions to the rows of OMOP's NOTE_NLP table."""

from datetime import date
from importlib.metadata import version

import polars as pl

_MAX_TEXT_LENGTH = 250  # Of `snippet` and `lexical_variant`.
_CONTEXT_LENGTH = 60
_MODIFIERS = {
    "present": "negated=no,subject=patient,uncertain=no",
    "absent": "negated=yes,subject=patient,uncertain=no",
    "possible": "negated=no,subject=patient,uncertain=yes",
    "family": "subject=family",
}


def convert_to_note_nlp(
    mentions: pl.DataFrame, texts: pl.Series, notes: pl.Series, first_id: int, run_date: date
) -> pl.DataFrame:
    """Return one NOTE_NLP row per row of `mentions`, with an offset from 0 within its own note.

    `notes` lists the `start`, `end` and `note_id` of the notes in each of `texts`. `note_nlp_concept_id` is 0
    unless the terminology's id has the form OMOP:437663, because a bare number could be a SNOMED CT code.
    """
    spans = pl.DataFrame({"note": notes, "text": texts}).with_row_index("row").explode("note")
    spans = spans.unnest("note").drop_nulls("start")
    note_texts = spans.select(
        pl.col("row").cast(mentions.schema["row"]),
        "note_id",
        note_start=pl.col("start").cast(mentions.schema["start"]),
        text=pl.col("text").str.slice(pl.col("start"), pl.col("end") - pl.col("start")),
    )
    located = mentions.join_asof(
        note_texts, left_on="start", right_on="note_start", by="row", check_sortedness=False
    )
    offset = pl.col("start").cast(pl.Int64) - pl.col("note_start")
    length = pl.col("end") - pl.col("start")
    snippet_start = (offset - _CONTEXT_LENGTH).clip(lower_bound=0)
    snippet = pl.col("text").str.slice(snippet_start, offset - snippet_start + length + _CONTEXT_LENGTH)
    assertion = pl.col("assertion").cast(pl.String)
    concept = pl.col("cui").cast(pl.String)
    return located.select(
        note_nlp_id=pl.int_range(pl.len(), dtype=pl.Int64) + first_id,
        note_id="note_id",
        section_concept_id=pl.lit(None, pl.Int64),
        snippet=snippet.str.head(_MAX_TEXT_LENGTH),
        offset=offset.cast(pl.String),
        lexical_variant=pl.col("text").str.slice(offset, length).str.head(_MAX_TEXT_LENGTH),
        note_nlp_concept_id=concept.str.extract(r"^OMOP:(\d{1,18})$").cast(pl.Int64).fill_null(0),
        note_nlp_source_concept_id=pl.lit(None, pl.Int64),
        nlp_system=pl.lit(f"clinical-topics {version('clinical-topics')}"),
        nlp_date=pl.lit(run_date),
        nlp_datetime=pl.lit(None, pl.Datetime("us")),
        term_exists=pl.when(assertion == "present").then(pl.lit("Y")).otherwise(pl.lit("N")),
        term_temporal=pl.lit(None, pl.String),
        term_modifiers=pl.format("{},concept={}", assertion.replace_strict(_MODIFIERS), concept),
    )
