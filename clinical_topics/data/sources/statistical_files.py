"""Read Stata and SAS data files."""

from pathlib import Path

import polars as pl

from clinical_topics.data.dataset import DEFAULT_ENCODING
from clinical_topics.data.parsing.cells import get_max_exact_integer, normalize_values
from clinical_topics.data.sources.files import translate_read_errors
from clinical_topics.data.sources.tables import Table
from clinical_topics.errors import InputError

READER_NAMES = {".dta": "read_dta", ".sas7bdat": "read_sas7bdat", ".xpt": "read_xport"}
_XPORT_RECORD_BYTES = 80


def open_statistical_file(path: Path, encoding: str | None) -> Table:
    """Load the whole file, with Stata's value labels in place of codes."""
    import pyreadstat

    read_file = getattr(pyreadstat, READER_NAMES[path.suffix.lower()])
    if encoding == DEFAULT_ENCODING:
        encoding = None  # These files declare their encoding, which the default must not override.
    with translate_read_errors(path):
        if _is_truncated(path):
            raise EOFError
        try:
            frame, metadata = read_file(path, encoding=encoding, output_format="polars")
        except pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError:
            raise InputError(
                f"{path.name} is truncated, corrupt or not a {path.suffix} file, or its text has another "
                "encoding. Copy or save it again, or pass --encoding, as in --encoding cp1252."
            ) from None
    columns = []
    for column in frame:
        if value_labels := metadata.variable_value_labels.get(column.name):
            column = normalize_values(column).replace(
                {f"{code:.15g}": label for code, label in value_labels.items() if not isinstance(code, str)}
            )
        elif metadata.readstat_variable_types[column.name] == "float" and column.dtype.is_float():
            column = column.cast(pl.Float32)  # So that an id beyond its precision is rejected.
        columns.append(_restore_integers(column))
    return Table.from_frame(path.name, pl.DataFrame(columns))


def _is_truncated(path: Path) -> bool:
    """Detect truncation that pyreadstat accepts, losing SAS's last rows or Stata's value labels."""
    size = path.stat().st_size
    if path.suffix.lower() == ".xpt":
        return size % _XPORT_RECORD_BYTES != 0
    with path.open("rb") as file:
        has_stata_tags = file.read(11) == b"<stata_dta>"
        file.seek(max(0, size - 64))
        return has_stata_tags and b"</stata_dta>" not in file.read()


def _restore_integers(column: pl.Series) -> pl.Series:
    """Cast integral floats to integers. SAS stores only floats, so the id 7 would be written as 7.0."""
    if not column.dtype.is_float():
        return column
    is_integer = (column == column.round()) & (column.abs() <= get_max_exact_integer(column.dtype))
    return column.cast(pl.Int64) if is_integer.all() else column
