"""Select the reader for a DataFrame, or for a file by its suffix."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from clinical_topics.data.options import TableInput
from clinical_topics.data.sources.delimited import open_delimited
from clinical_topics.data.sources.excel import open_workbook
from clinical_topics.data.sources.frames import open_frame
from clinical_topics.data.sources.json_lines import open_json_lines
from clinical_topics.data.sources.parquet import PARQUET_SUFFIXES, open_parquet
from clinical_topics.data.sources.statistical_files import READER_NAMES, open_statistical_file
from clinical_topics.data.sources.tables import Table
from clinical_topics.errors import InputError


def open_table(
    data: TableInput, key_names: Sequence[str], encoding: str | None = None, role: str = ""
) -> Table:
    """Open a file or a DataFrame. CSV, JSON Lines and Excel cells are text; other formats keep their types.

    Parameters
    ----------
    key_names : The accepted names of a required column, which distinguishes the header from a title.
    encoding : See `open_text`.
    role : What the table holds, such as "labels". Messages use it in place of a DataFrame's file name.
    """
    if not isinstance(data, str | PathLike):
        return open_frame(data, f"{role} DataFrame".strip())
    path = Path(data)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and the working directory.")
    name = path.name.lower()
    if name.endswith(PARQUET_SUFFIXES):
        return open_parquet(path)
    if name.endswith(".xlsx"):
        return open_workbook(path, key_names)
    if path.suffix.lower() in READER_NAMES:
        return open_statistical_file(path, encoding)
    if name.removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        return open_json_lines(path, key_names, encoding)
    if name.removesuffix(".gz").endswith((".csv", ".tsv", ".txt")):
        return open_delimited(path, key_names, encoding)
    raise InputError(
        f"{path.name} is not in a supported format. Save it as .csv, .tsv, .txt or .jsonl (each may be "
        "gzipped), .parquet, .xlsx, .dta, .sas7bdat or .xpt."
    )
