"""Read each terminology format as rows of cui, name, alias and a list of semantic types."""

from pathlib import Path
from typing import TypedDict

import polars as pl
from pydantic import TypeAdapter, ValidationError

from clinical_topics.data.parsing.cells import get_first_row_number, normalize_values
from clinical_topics.data.parsing.columns import format_column_names, match_columns
from clinical_topics.data.sources.files import open_text, translate_read_errors
from clinical_topics.data.sources.formats import open_table
from clinical_topics.errors import InputError
from clinical_topics.text.concepts.obo import read_obo
from clinical_topics.text.concepts.umls import find_mrconso, is_mrconso, list_release_files, read_release

_TEXT = pl.String()
_LIST = pl.List(pl.String)
_SCHEMA = pl.Schema({"cui": _TEXT, "name": _TEXT, "alias": _TEXT, "types": _LIST})
_SCISPACY_SCHEMA = pl.Schema({"concept_id": _TEXT, "canonical_name": _TEXT, "aliases": _LIST, "types": _LIST})
_TABLE_COLUMNS = {
    "cui": ("concept", "cui", "concept_id", "mesh_id", "descriptor_ui", "term_id"),
    "name": ("name", "preferred_name", "canonical_name"),
    "alias": ("alias", "aliases", "synonym", "synonyms"),
    "types": ("semantic_type", "semantic_types", "types", "tui"),
}


class _ScispacyRecord(TypedDict, total=False):
    concept_id: str | None
    canonical_name: str | None
    aliases: list[str | None] | None
    types: list[str | None] | None


def list_source_files(path: Path) -> list[Path]:
    """Return the files that the terminology at `path` consists of. Only a UMLS release has several."""
    if path.is_dir():
        path = find_mrconso(path)
    if not path.is_file():
        raise InputError(f"There is no file or directory {path}. Give a terminology or UMLS release.")
    return list_release_files(path) if is_mrconso(path) else [path]


def get_format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_source(files: list[Path], merge_shared_cuis: bool = False) -> pl.DataFrame:
    """Return the rows of `files`, in which only the cui is never null. See `read_obo` for the flag."""
    path = files[0]
    suffix = get_format_suffix(path)
    if is_mrconso(path):
        return read_release(files)
    if suffix == ".obo":
        return pl.DataFrame(list(read_obo(path, merge_shared_cuis)), schema=_SCHEMA, orient="row")
    if suffix == ".json":
        return _convert_scispacy_records(_read_json_array(path), path)
    if suffix == ".jsonl" and _has_scispacy_lines(path):
        with translate_read_errors(path, pl.exceptions.PolarsError), path.open("rb") as file:
            return _convert_scispacy_records(pl.read_ndjson(file, schema=_SCISPACY_SCHEMA), path)
    if suffix in (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"):
        return _read_alias_table(path)
    raise InputError(
        f"{path.name} is not a supported terminology format. Give MRCONSO.RRF, an .obo file, a "
        "scispaCy .json or .jsonl file, or a .csv, .tsv, .parquet or .xlsx table with columns concept "
        "and alias."
    )


def _has_scispacy_lines(path: Path) -> bool:
    with open_text(path) as file:
        first_line = file.readline()
    return '"aliases"' in first_line and '"concept_id"' in first_line


def _read_json_array(path: Path) -> pl.DataFrame:
    with open_text(path) as file:
        content = file.read()
    try:
        records = TypeAdapter(list[_ScispacyRecord]).validate_json(content)
    except ValidationError as error:
        raise InputError(
            f"{path.name} is not a scispaCy knowledge base ({error.errors()[0]['msg']}). Expected an array "
            "of objects with the strings concept_id and canonical_name and the lists aliases and types. Name "
            "a file with one object per line .jsonl, and give an ontology as .obo."
        ) from None
    return pl.DataFrame(records, _SCISPACY_SCHEMA)


def _convert_scispacy_records(records: pl.DataFrame, path: Path) -> pl.DataFrame:
    if (is_blank := records["concept_id"].is_null()).any():
        raise InputError(f"Record {get_first_row_number(is_blank)} of {path.name} has no concept_id.")
    columns = dict(zip(_SCISPACY_SCHEMA, _SCHEMA, strict=True))
    return records.rename(columns).explode("alias", empty_as_null=True)


def _read_alias_table(path: Path) -> pl.DataFrame:
    table = open_table(path, _TABLE_COLUMNS["alias"])
    matches = {role: match_columns(table.columns, names) for role, names in _TABLE_COLUMNS.items()}
    if not (matches["cui"] and matches["alias"]):
        raise InputError(
            f"{path.name} needs the columns concept and alias, and has: "
            f"{format_column_names(table.columns)}. Rename them in the header row."
        )
    columns = {names[0]: role for role, names in matches.items() if names}
    if not (batches := list(table.iter_batches(list(columns), 100_000))):
        return pl.DataFrame(schema=_SCHEMA)
    rows = pl.concat(batches).rename(columns)
    rows = rows.with_columns(pl.lit(None).alias(role) for role in _SCHEMA if role not in rows)
    rows = rows.with_columns(normalize_values(rows["cui"]))
    if (is_blank := rows["cui"].is_null()).any():
        raise InputError(f"Row {get_first_row_number(is_blank)} of {path.name} has no concept.")
    if rows["alias"].dtype == pl.String and rows["alias"].str.contains(r"""^\[(?:['"].*)?\]$|\w\|\w""").any():
        raise InputError(f"A cell of {path.name} lists several aliases. Give one row per alias.")
    if rows["alias"].dtype == pl.List:
        rows = rows.explode("alias", empty_as_null=True)
    if rows["types"].dtype != pl.List:
        types = pl.col("types").cast(pl.String).str.replace_all(r";|,\s*(T\d{3})", "|$1")
        rows = rows.with_columns(types.str.split("|"))
    return rows.select(*_SCHEMA).cast(_SCHEMA)
