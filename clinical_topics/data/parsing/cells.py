"""Parse columns of ids, groups, texts and numbers, whatever type or format they were stored in."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.errors import InputError

MAX_DOCUMENT_BYTES = 50_000_000
_NOT_DONE_PATTERN = "not (done|tested|measured|assessed|recorded|known|available|applicable)"
# Words that may mean either a missing value or a class.
PLACEHOLDER_PATTERN = rf"(?i)^([\p{{Pd}}?]+|none|na|n/a|null|unk|unknown|missing|{_NOT_DONE_PATTERN})$"
MISSING_MARKERS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "NaT", r"\N", "."]
MISSING_MARKERS += ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"]  # Excel's error values.


def strip_values(column: pl.Series) -> pl.Series:
    """Convert `column` to text without surrounding white space. Blanks and missing markers become null."""
    base_type = column.dtype.base_type()
    if column.dtype.is_nested() or base_type in (pl.Binary, pl.Duration, pl.Extension, pl.Object):
        raise InputError(f"Column '{column.name}' holds {base_type} values, not text or numbers.")
    cells = column.cast(pl.String).str.strip_chars()
    return cells.set(cells.is_in(MISSING_MARKERS), None)


def normalize_values(column: pl.Series) -> pl.Series:
    """Apply `strip_values`, and write integral numbers such as `7.0` as `7`."""
    return strip_values(column).str.replace(r"^(-?\d+)\.0+$", "$1")


def normalize_keys(keys: pl.Series) -> pl.Series:
    """Remove differences in case, white space and number format from `keys`."""
    lowercase_keys = keys.str.normalize("NFKC").str.to_lowercase().str.replace(r",00?$", "")
    return lowercase_keys.str.replace_all(r"[\s,'\p{Cf}]", "").str.strip_chars_start("0")


def unify_spellings(cells: pl.Series, keys: pl.Series) -> pl.Series:
    """Replace each of `cells` with the first cell that has the same value in `keys`."""
    frame = pl.DataFrame({"cell": cells, "key": keys})
    return frame.select(pl.col("cell").first().over("key").alias(cells.name)).to_series()


def get_first_row_number(mask: pl.Series) -> int:
    """Return the number of the first true row. Messages count rows from 1, below the header."""
    return int(mask.arg_true()[0]) + 1


def parse_texts(column: pl.Series, offset: int) -> pl.Series:
    """Return the notes, with the empty string for a missing one. `offset` rows precede `column`."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum) and column.null_count() < len(column):
        raise InputError(
            f"Column '{column.name}' holds {column.dtype.base_type()} values, not text. "
            "Name the column of notes with --text."
        )
    texts = column.cast(pl.String).fill_null("")
    short_texts = texts.set(texts.str.len_bytes() > 20, None).str.strip_chars()  # Avoid copying long notes.
    texts = texts.set(short_texts.is_in(MISSING_MARKERS) & (short_texts != ""), "")
    if (is_too_long := texts.str.len_bytes() > MAX_DOCUMENT_BYTES).any():
        raise InputError(
            f"Document {offset + get_first_row_number(is_too_long)} is over the limit of "
            f"{MAX_DOCUMENT_BYTES // 10**6} MB. Check that it is one note or encounter, with no attachment."
        )
    return texts


def parse_ids(column: pl.Series, offset: int) -> pl.Series:
    """Return the ids in their stored type, and reject a blank one. `offset` rows precede `column`."""
    if (is_blank := strip_values(column).is_null()).any():
        raise InputError(
            f"Row {offset + get_first_row_number(is_blank)} has no id in column '{column.name}'. "
            "Fill it in, delete the row, or name another column with --id."
        )
    _reject_rounded_keys(column, offset)
    return column.str.strip_chars() if column.dtype == pl.String else column


def check_unique_ids(id_hashes: NDArray[np.uint64], column_name: str, hint: str) -> None:
    """Reject a repeated id. Comparing hashes lets a stream keep only 8 bytes per row."""
    sorted_hashes = np.sort(id_hashes)
    duplicates = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    if len(duplicates):
        first_index = np.isin(id_hashes, duplicates).argmax()
        rows = np.flatnonzero(id_hashes == id_hashes[first_index]) + 1
        raise InputError(f"Rows {rows[0]} and {rows[1]} have the same id in column '{column_name}'. {hint}")


def parse_keys(column: pl.Series) -> pl.Series:
    """Convert a column that rows are joined or grouped on to text, with null for a blank."""
    _reject_rounded_keys(column)
    return normalize_values(column)


def get_max_exact_integer(float_type: pl.DataType) -> int:
    """Return the magnitude up to which `float_type` represents every integer."""
    return 2**24 if float_type == pl.Float32 else 2**53


def _reject_rounded_keys(keys: pl.Series, offset: int = 0) -> None:
    """Reject floating-point `keys` whose rounding could have merged or changed ids."""
    if keys.dtype.is_float():
        is_rounded = keys.fill_nan(None).abs() > get_max_exact_integer(keys.dtype)
    else:
        is_rounded = strip_values(keys).str.contains(r"^\d([.,]\d+)?[eE]\+\d+$")
    if is_rounded.any():
        raise InputError(
            f"Row {offset + get_first_row_number(is_rounded)} of column '{keys.name}' is a floating-point "
            "number like 1.23E+11, whose last digits may be lost. Export the column as text or as integers."
        )


def parse_groups(column: pl.Series) -> pl.Series:
    """Return patient ids as text. Ids that differ only in case, spaces or number format become one."""
    groups = parse_keys(column)
    if groups.has_nulls():
        raise InputError(
            f"Row {get_first_row_number(groups.is_null())} has no patient in column '{column.name}'. "
            "Fill it in or delete the row: splits are by patient."
        )
    return unify_spellings(groups, normalize_keys(groups))


def cast_to_float(cells: pl.Series) -> pl.Series:
    """Cast stripped `cells` to floats, or null. A comma is a decimal mark only if that is unambiguous."""
    comma_cells = cells.filter(cells.str.contains(r"^[-+]?\d+,\d+$"))
    may_be_thousands = comma_cells.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$").all()
    if not may_be_thousands and not cells.str.contains(r"\.").any():
        cells = cells.str.replace(",", ".")
    return cells.cast(pl.Float64, strict=False)


def reject_ambiguous_thousands(columns: Iterable[pl.Series], *, is_semicolon_delimited: bool) -> None:
    """Reject numbers such as 1.250 in a table whose decimal mark may be a comma."""
    text_columns = [column.str.strip_chars() for column in columns if column.dtype == pl.String]
    if is_semicolon_delimited or any(cells.str.contains(r"^-?\d+,\d\d?$").any() for cells in text_columns):
        for cells in text_columns:
            is_ambiguous = cells.str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$")
            if 0 < is_ambiguous.sum() == cells.str.contains(r"\.").sum():
                raise InputError(
                    f"Row {get_first_row_number(is_ambiguous)} of column '{cells.name}' is a number like "
                    "1.250, whose point could mark thousands or decimals. Save the table as .xlsx, or as a "
                    "CSV with commas between cells, decimal points and no thousands separators."
                )


def parse_numbers(column: pl.Series) -> pl.Series:
    """Return finite floats, with null for a blank. True and false are 1 and 0."""
    if column.dtype.is_numeric():
        cells = numbers = column.cast(pl.Float64).fill_nan(None)
    else:
        cells = strip_values(column)
        numbers = cast_to_float(cells.str.to_lowercase().replace({"true": "1", "false": "0"}))
    if (is_invalid := cells.is_not_null() & ~numbers.is_finite().fill_null(False)).any():
        raise InputError(
            f"Row {get_first_row_number(is_invalid)} of column '{column.name}' is not a plain number. Write "
            "numbers as 1234.5, without units or thousands separators, and leave an unknown value blank."
        )
    return numbers
