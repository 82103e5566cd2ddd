"""Explanations as the rows of evidence.parquet."""

from collections.abc import Sequence

import polars as pl

from clinical_topics.classifiers.explanations.results import Explanation
from clinical_topics.errors import InputError

_SCHEMA = {
    "label": pl.String,
    "rank": pl.Int64,
    "start": pl.Int64,
    "end": pl.Int64,
    "contribution": pl.Float64,
}
_NOTE_COLUMNS = ("note_id", "available_at")


def build_evidence_table(
    ids: pl.Series, explanations: Sequence[Explanation], notes: pl.Series | None
) -> pl.DataFrame:
    """Return a row per sentence of `explanations`, with the fields of its note if there are `notes`.

    `ids` and `notes` have one entry per explanation.
    """
    if ids.name in _SCHEMA:
        raise InputError(f"The output has a column '{ids.name}' of its own. Rename it in the input.")
    records = [
        (
            row,
            sentence.note_index,
            label.label,
            sentence.rank,
            sentence.start,
            sentence.end,
            sentence.contribution,
        )
        for row, explanation in enumerate(explanations)
        for label in explanation.labels.values()
        for sentence in label.sentences
    ]
    table = pl.DataFrame(records, {"row": pl.Int64, "note": pl.Int64, **_SCHEMA}, orient="row")
    columns = [ids.gather(table["row"]), *table[list(_SCHEMA)]]
    if notes is not None:
        first_notes = notes.list.len().fill_null(0).cast(pl.Int64).cum_sum().shift(fill_value=0)
        all_notes = notes.explode(empty_as_null=False, keep_nulls=False)
        fields = all_notes.gather(first_notes.gather(table["row"]) + table["note"]).struct.unnest()
        columns += [field for field in fields if field.name in _NOTE_COLUMNS and field.name != ids.name]
    return pl.DataFrame(columns)
