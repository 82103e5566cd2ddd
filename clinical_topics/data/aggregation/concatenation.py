"""Concatenate the texts of several rows of a table while streaming it."""

from collections.abc import Iterator

import polars as pl

from clinical_topics.data.sources.documents import NOTES_COLUMN, locate_notes
from clinical_topics.data.sources.tables import BATCH_SIZE, Table


def concatenate_texts(
    table: Table, text_column: str, values: pl.DataFrame, plan: pl.DataFrame, separator: str
) -> Table:
    """Return `values` with a text column. `plan` lists, in order, each `row` of `table` in each `unit`.

    A `unit` is a row index of `values`. A text is buffered only until its last unit is complete, so a table
    sorted by unit needs little memory. NOTES_COLUMN describes each row by the other columns of `plan`.
    """
    notes = locate_notes(pl.col("text"), *map(pl.col, plan.drop("unit", "row").columns))

    last_units = plan.group_by("row").agg(last_unit=pl.col("unit").max())

    def iter_batches(columns: list[str], batch_size: int) -> Iterator[pl.DataFrame]:
        texts = table.iter_batches([text_column], BATCH_SIZE)
        offset = 0
        buffer = pl.DataFrame(
            schema={"row": pl.Int64, "text": pl.String, "last_unit": last_units.schema["last_unit"]}
        )
        for start in range(0, len(values), batch_size):
            units = values.slice(start, batch_size)
            if text_column not in columns:
                yield units[columns]
                continue
            batch_plan = plan.filter(pl.col("unit").is_between(start, start + batch_size, closed="left"))
            while len(batch_plan) and offset <= batch_plan.select(pl.col("row").max()).item():
                batch = next(texts).select(
                    row=pl.int_range(pl.len()) + offset, text=pl.first().cast(pl.String)
                )
                buffer = buffer.vstack(batch.join(last_units, on="row"))
                offset += len(batch)
            documents = (
                batch_plan.join(buffer, on="row", maintain_order="left")
                .group_by("unit")
                .agg(pl.col("text").str.join(separator), *([notes] if NOTES_COLUMN in columns else []))
            )
            buffer = buffer.filter(pl.col("last_unit") >= start + batch_size)
            indices = pl.int_range(start, start + len(units), eager=True).to_frame("unit")
            joined = indices.join(documents, on="unit", how="left", maintain_order="left")
            yield units.with_columns(*joined.drop("unit").rename({"text": text_column}))[columns]

    return Table(table.name, [*values.columns, text_column], iter_batches, table.is_semicolon_delimited)
