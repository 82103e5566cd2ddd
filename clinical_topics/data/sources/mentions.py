"""Parse a mentions table: the concept mentions that an external linker found, one per row."""

import json
from dataclasses import dataclass, field
from os import PathLike, fspath

import polars as pl

from clinical_topics.data.options import TableInput
from clinical_topics.data.parsing.cells import (
    get_first_row_number,
    normalize_values,
    parse_keys,
    strip_values,
)
from clinical_topics.data.parsing.columns import format_column_names, match_columns
from clinical_topics.data.sources.auxiliary import add_file_context
from clinical_topics.data.sources.formats import open_table
from clinical_topics.data.sources.parquet import PARQUET_SUFFIXES
from clinical_topics.data.sources.tables import BATCH_SIZE, Table
from clinical_topics.errors import InputError

# Parquet footer key under which `concepts` stores a JSON list of the ids that have no mention.
EMPTY_IDS_KEY = "ids_without_mentions"
_REQUIRED_COLUMNS = ("doc_id", "start", "end", "cui")
_OPTIONAL_COLUMNS = ("name", "semantic_type", "assertion", "text")
_CUI_LIST_PATTERN = r'^\[["\x27]|C\d{7}\W+C\d{7}'


@dataclass(frozen=True)
class MentionsFile:
    """A parsed mentions table.

    Attributes
    ----------
    rows : One row per mention: `row_number` (from 1), and the required and optional columns.
    ids : Every document id in the table, including those that are listed without a mention.
    """

    name: str
    rows: pl.DataFrame = field(repr=False)
    ids: pl.Series = field(repr=False)


def read_mentions_file(data: TableInput, id_column: str) -> MentionsFile:
    """Read the file or DataFrame `data`, whose document ids are in `id_column` or `doc_id`."""
    table = open_table(data, ["cui"], role="mentions")
    columns = _find_columns(table, id_column)
    batches = list(table.iter_batches(list(columns.values()), BATCH_SIZE))
    cells = pl.concat(batches or [pl.DataFrame(schema=dict.fromkeys(columns.values(), pl.String))])
    with add_file_context(table.name):
        rows = _parse_cells(cells.rename({header: column for column, header in columns.items()}))
    ids = pl.concat([rows["doc_id"], _read_empty_ids(data)]).unique()
    return MentionsFile(table.name, rows.drop_nulls("cui"), ids)


def _find_columns(table: Table, id_column: str) -> dict[str, str]:
    """Map each standard column name to its spelling in the table's header."""
    synonyms = {"doc_id": [id_column, "doc_id"], "text": ["covered_text", "text"]}
    columns = {}
    for column in (*_REQUIRED_COLUMNS, *_OPTIONAL_COLUMNS):
        matches = match_columns(table.columns, synonyms.get(column, [column]))
        if len(matches) > 1 or (not matches and column in _REQUIRED_COLUMNS):
            raise InputError(
                f"{table.name} needs exactly one column named '{column}'. It has: "
                f"{format_column_names(table.columns)}. Mentions require {', '.join(_REQUIRED_COLUMNS)}."
            )
        if matches:
            columns[column] = matches[0]
    return columns


def _parse_cells(cells: pl.DataFrame) -> pl.DataFrame:
    absent_columns = (pl.lit(None).alias(name) for name in _OPTIONAL_COLUMNS if name not in cells.columns)
    cells = cells.with_columns(absent_columns)
    rows = pl.DataFrame(
        [
            parse_keys(cells["doc_id"]),
            _parse_offsets(cells["start"]),
            _parse_offsets(cells["end"]),
            normalize_spaces(parse_keys(cells["cui"])),
            normalize_spaces(cells["name"]),
            _parse_semantic_types(cells["semantic_type"]),
            strip_values(cells["assertion"]).str.to_lowercase(),
            normalize_spaces(cells["text"]),
        ]
    )
    null_count = pl.sum_horizontal(pl.col("start", "end", "cui").is_null())
    violations = {
        "has no document id": pl.col("doc_id").is_null(),
        "has only some of start, end and cui. Give all three, or none": null_count.is_in([1, 2]),
        "has an end that is not greater than its start": pl.col("end") <= pl.col("start"),
        "has a list in column 'cui'. Write one row per cui": pl.col("cui").str.contains(_CUI_LIST_PATTERN),
        # Reports show names, and one that varies is probably note text.
        "gives its cui a second name. Use the preferred name, and put the covered text in column 'text'": (
            pl.col("name") != pl.col("name").first(ignore_nulls=True).over("cui")
        ),
    }
    for description, condition in violations.items():
        if (is_invalid := rows.select(condition).to_series()).any():
            raise InputError(f"Row {get_first_row_number(is_invalid)} {description}.")
    return rows.with_row_index("row_number", offset=1)


def normalize_spaces(column: pl.Series) -> pl.Series:
    """Collapse and strip white space and NUL padding. A blank cell becomes null, and `NA` (sodium) stays."""
    if column.dtype.is_nested():
        raise InputError(f"Column '{column.name}' holds {column.dtype.base_type()} values, not text.")
    return column.cast(pl.String).str.replace_all(r"[\s\x00]+", " ").str.strip_chars().replace("", None)


def _parse_offsets(column: pl.Series) -> pl.Series:
    cells = normalize_values(column)
    offsets = cells.cast(pl.UInt32, strict=False)
    if (is_invalid := cells.is_not_null() & offsets.is_null()).any():
        raise InputError(
            f"Row {get_first_row_number(is_invalid)} of column '{column.name}' is not a character offset. "
            "Write an integer from 0, without thousands separators."
        )
    return offsets.cast(pl.Int64)


def _parse_semantic_types(column: pl.Series) -> pl.Series:
    """Join the types in a list column, or in a list that was written as text, with `|`."""
    if column.dtype == pl.List:
        column = column.cast(pl.List(pl.String)).list.join("|")
    cells = strip_values(column).str.replace_all(r"""["'], ?["']""", "|")
    return normalize_spaces(cells.str.strip_chars("[]\"'"))


def _read_empty_ids(data: TableInput) -> pl.Series:
    footer = {}
    if isinstance(data, str | PathLike) and fspath(data).lower().endswith(PARQUET_SUFFIXES):
        footer = pl.read_parquet_metadata(fspath(data))
    return parse_keys(pl.Series("doc_id", json.loads(footer.get(EMPTY_IDS_KEY, "[]")), pl.String))
