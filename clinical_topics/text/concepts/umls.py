"""Read the MRCONSO and MRSTY tables of a UMLS release: plain, gzipped or split into parts."""

import gzip
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import polars as pl

from clinical_topics.data.sources.files import translate_read_errors
from clinical_topics.errors import InputError

_MRCONSO_FIELDS = "CUI LAT TS LUI STT SUI ISPREF AUI SAUI SCUI SDUI SAB TTY CODE STR SRL SUPPRESS CVF"
_MRSTY_FIELDS = "CUI TUI STN STY ATUI CVF"
_RRF_NAME = re.compile(r"(?P<table>.*\.RRF)(?:\.(?!gz)(?P<part>[a-z]{2}))?(?:\.gz)?", re.IGNORECASE)
_BLOCK_BYTES = 2**26


def is_mrconso(path: Path) -> bool:
    return "MRCONSO" in path.name.upper() and bool(_RRF_NAME.fullmatch(path.name))


def find_mrconso(directory: Path) -> Path:
    """Return the MRCONSO file, or its first part, of the one release in `directory`."""
    candidates = [directory, directory / "META", *directory.glob("*/META")]
    releases = [files[0] for candidate in candidates if (files := _find_table(candidate, "MRCONSO.RRF"))]
    if len(releases) != 1:
        raise InputError(
            f"{directory} holds {'several UMLS releases' if releases else 'no MRCONSO.RRF'}. Give the META "
            "directory of one release, or a terminology file. A full release's *-meta.nlm files are ZIP "
            "archives: extract them all into one directory first."
        )
    return releases[0]


def list_release_files(mrconso: Path) -> list[Path]:
    """Return every part of `mrconso`, then every part of the MRSTY table in its directory, if any."""
    name = _RRF_NAME.fullmatch(mrconso.name)
    parts = _find_parts(mrconso.parent, name["table"]) if name and name["part"] else [mrconso]
    return parts + _find_table(mrconso.parent, "MRSTY.RRF")


def read_release(files: list[Path]) -> pl.DataFrame:
    """Return the English strings in `list_release_files` that the NLM does not mark as suppressible."""
    mrconso = list(filter(is_mrconso, files))
    mrsty = files[len(mrconso) :]
    is_preferred = (pl.col("TS") == "P") & (pl.col("STT") == "PF") & (pl.col("ISPREF") == "Y")
    is_current = (pl.col("LAT") == "ENG") & (pl.col("SUPPRESS") == "N")
    cui = pl.col("CUI").alias("cui")
    columns = [cui, pl.when(is_preferred).then("STR").alias("name"), pl.col("STR").alias("alias")]
    rows = _read_table(mrconso, _MRCONSO_FIELDS, columns, is_current)
    if not mrsty:
        return rows.with_columns(types=pl.lit(None, pl.List(pl.String)))
    types = _read_table(mrsty, _MRSTY_FIELDS, [cui, pl.col("TUI").alias("types")], pl.lit(True))
    return rows.join(types.group_by("cui").all(), on="cui", how="left", maintain_order="left")


def _find_table(directory: Path, table: str) -> list[Path]:
    """Return the table's single file if there is one, else its parts."""
    for path in (directory / table, directory / f"{table}.gz"):
        if path.is_file():
            return [path]
    return _find_parts(directory, table)


def _find_parts(directory: Path, table: str) -> list[Path]:
    """Return the parts .aa, .ab, ... in order. Of a plain and a gzipped copy, the plain one is used."""
    parts: dict[str, Path] = {}
    for path in sorted(directory.glob("*")):
        name = _RRF_NAME.fullmatch(path.name)
        if name and name["part"] and name["table"] == table:
            parts.setdefault(name["part"].lower(), path)
    if not parts:
        return []
    part_count = max(len(parts), 2)  # A table that fits in one part is not split.
    expected_suffixes = list(map("".join, product(ascii_lowercase, repeat=2)))[:part_count]
    if missing := [suffix for suffix in expected_suffixes if suffix not in parts]:
        raise InputError(
            f"{directory} lacks the part {table}.{missing[0]}.gz. Extract all of the release's *-meta.nlm "
            "archives into one directory."
        )
    return [parts[suffix] for suffix in expected_suffixes]


def _read_table(parts: list[Path], fields: str, columns: list[pl.Expr], condition: pl.Expr) -> pl.DataFrame:
    """Read an RRF table, in which "|" ends every field and quotes are literal."""
    schema = dict.fromkeys([*fields.split(), "end"], pl.String)
    is_complete = pl.col(fields.split()[-2]).is_not_null()  # A truncated row lacks the last field.
    tables = [pl.DataFrame(schema=schema).select(columns)]
    for path, block in _read_line_blocks(parts):
        truncation_error = InputError(
            f"{path.name} has a row with too few fields. It may be truncated, or lack its next part: "
            "extract the release again."
        )
        if block.partition(b"\n")[0].count(b"|") < len(schema) - 2:  # Polars rejects a short first row.
            raise truncation_error
        with translate_read_errors(path, pl.exceptions.PolarsError):
            rows = pl.scan_csv(block, separator="|", has_header=False, quote_char=None, schema=schema)
            table = rows.filter(condition | ~is_complete).select(*columns, is_complete=is_complete).collect()
        if not table["is_complete"].all():
            raise truncation_error
        tables.append(table.drop("is_complete"))
    return pl.concat(tables)


def _read_line_blocks(parts: list[Path]) -> Iterator[tuple[Path, bytes]]:
    """Yield blocks of complete lines, each with its file. A line may continue in the next part."""
    partial_line = b""
    for path in parts:
        with (
            translate_read_errors(path),
            gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file,
        ):
            while block := file.read(_BLOCK_BYTES):
                lines, _, partial_line = (partial_line + block).rpartition(b"\n")
                if lines := lines.strip():
                    yield path, lines
    if partial_line.strip():
        yield parts[-1], partial_line
