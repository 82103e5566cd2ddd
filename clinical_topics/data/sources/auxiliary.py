"""Match an auxiliary table, such as outcomes or features, to the documents by id.

`icustay_id` is accepted for `stay_id`, and the unnamed index that pandas and R save is ignored. A blank or
repeated key is an error, and so is a table that matches no id.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import polars as pl

from clinical_topics.data.dataset import DataWarning
from clinical_topics.data.options import TableInput
from clinical_topics.data.parsing.cells import (
    check_unique_ids,
    get_first_row_number,
    normalize_keys,
    parse_keys,
    reject_ambiguous_thousands,
)
from clinical_topics.data.parsing.columns import find_index_columns, format_column_names, match_columns
from clinical_topics.data.sources.formats import open_table
from clinical_topics.data.sources.tables import read_columns
from clinical_topics.errors import InputError

_REPEATED_KEY_HINT = "Keep one row for each. A table with a row per ICD code belongs in --diagnoses-file."


@dataclass(frozen=True)
class AuxiliaryTable:
    """A table with one row per id, as `read_auxiliary_table` returns it.

    Attributes
    ----------
    name : str
        The table's name in messages.
    columns : polars.DataFrame
        Every column but the key, in the table's row order.
    row_indices : polars.Series
        For each id, its row in `columns`, or null.
    unmatched_count : int
        The number of rows that match no id.
    repeated_index_columns : tuple of polars.Series
        The unnamed index columns whose values repeat, and so could identify patients.
    """

    name: str
    columns: pl.DataFrame = field(repr=False)
    row_indices: pl.Series = field(repr=False)
    unmatched_count: int
    repeated_index_columns: tuple[pl.Series, ...] = field(default=(), repr=False)

    def align_rows(self) -> pl.DataFrame:
        """Return `columns` in the order of the ids, with nulls for an id that the table lacks."""
        return self.columns.select(pl.all().gather(self.row_indices))

    def list_warnings(self, unit_name: str, patient_count: int | None = None) -> list[DataWarning]:
        """Count the ids without a row (of `patient_count` patients), and the rows without an id."""
        units = f"{unit_name.capitalize()}s"
        missing_message = f"{units} excluded because {self.name} does not have them"
        unmatched_message = f"{units} of {self.name} excluded because they are not in the input"
        warnings = [
            DataWarning("not_in_labels_file", missing_message, self.row_indices.null_count(), patient_count),
            DataWarning("not_in_input", unmatched_message, self.unmatched_count),
        ]
        return [warning for warning in warnings if warning.count]


@contextmanager
def add_file_context(table_name: str) -> Iterator[None]:
    """Prefix the message of an InputError with `table_name`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {table_name}: {error}") from None


def read_auxiliary_table(
    data: TableInput, ids: pl.Series, encoding: str | None = None, role: str = "auxiliary"
) -> AuxiliaryTable:
    """Read a table with one row per id, and match its rows to `ids`.

    Parameters
    ----------
    data : str, path or DataFrame
        The table. Its key column has the name of `ids`.
    ids : polars.Series
        The documents' ids. Text ids must be spelled identically, so `007` does not match `7`. Numeric ids
        match in any format.
    encoding : str, optional
        The encoding of a text file. By default UTF-8.
    role : str, default "auxiliary"
        What the table holds, such as "features". Messages use it in place of a DataFrame's file name.

    Returns
    -------
    AuxiliaryTable

    Examples
    --------
    >>> import polars as pl
    >>> vitals = pl.DataFrame({"doc_id": [2, 1], "pulse": [88, 61]})
    >>> read_auxiliary_table(vitals, pl.Series("doc_id", [1, 2, 3])).align_rows()["pulse"].to_list()
    [61, 88, None]
    """
    key_names = [ids.name]
    if ids.name == "stay_id":
        key_names.append("icustay_id")  # MIMIC-III's name for the column.
    table = open_table(data, key_names, encoding, role)
    key_columns = match_columns(table.columns, key_names)
    if len(key_columns) != 1:
        raise InputError(
            f"{table.name} needs one column named '{ids.name}', to match its rows with the notes. It has: "
            f"{format_column_names(table.columns)}. Rename its key, or set the notes' with --id or --unit."
        )
    frame = read_columns(table, table.columns)
    key_column = frame[key_columns[0]]
    index_columns = [frame[name] for name in find_index_columns(frame.columns) if name != key_column.name]
    empty_columns = [
        column for column in frame if re.fullmatch(r"column_\d+", column.name) and not column.count()
    ]
    columns = frame.drop({column.name for column in (key_column, *index_columns, *empty_columns)})
    with add_file_context(table.name):
        row_indices = _match_keys(key_column, ids)
        reject_ambiguous_thousands(columns, is_semicolon_delimited=table.is_semicolon_delimited)
    unmatched_count = len(frame) - row_indices.drop_nulls().n_unique()
    repeated_columns = tuple(
        column for column in index_columns if column.count() and column.is_duplicated().any()
    )
    return AuxiliaryTable(table.name, columns, row_indices, unmatched_count, repeated_columns)


def read_labels_table(data: TableInput, ids: pl.Series, text_column: str, encoding: str) -> AuxiliaryTable:
    """Read the outcomes of `ids`, without any copy of the notes' `text_column`."""
    table = read_auxiliary_table(data, ids, encoding, "labels")
    columns = table.columns.drop(match_columns(table.columns.columns, [text_column]))
    return replace(table, columns=columns.with_columns(*table.repeated_index_columns))


def _match_keys(key_column: pl.Series, ids: pl.Series) -> pl.Series:
    """Return the index in `key_column` of each of `ids`, or null."""
    keys, id_keys = parse_matching_keys(key_column, ids)
    check_unique_ids(keys.hash().to_numpy(), key_column.name, _REPEATED_KEY_HINT)
    return id_keys.replace_strict(keys, pl.int_range(len(keys), eager=True), default=None)


def parse_matching_keys(key_column: pl.Series, ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return both columns as text that is equal where they match. Raise if the match is in doubt."""
    keys = parse_keys(key_column)
    id_keys = parse_keys(ids)
    if keys.has_nulls():
        raise InputError(
            f"Row {get_first_row_number(keys.is_null())} has no id in column '{key_column.name}'. "
            "Fill it in or delete the row."
        )
    if key_column.dtype.is_numeric() or ids.dtype.is_numeric():
        if normalize_keys(id_keys).n_unique() < id_keys.n_unique():
            raise InputError(
                f"Numeric ids cannot distinguish ids of the notes' column '{ids.name}' such as 007 and 7. "
                "Save them as text."
            )
        keys = normalize_keys(keys)
        id_keys = normalize_keys(id_keys)
    is_unmatched = ~keys.is_in(id_keys.implode())
    missing_keys = normalize_keys(id_keys.filter(~id_keys.is_in(keys.implode())))
    if (is_near_match := is_unmatched & normalize_keys(keys).is_in(missing_keys.implode())).any():
        raise InputError(
            f"Row {get_first_row_number(is_near_match)} of column '{key_column.name}' differs from an id of "
            "the notes only in leading zeros, case or spaces. Spell ids identically in both tables: Excel "
            "drops leading zeros."
        )
    if is_unmatched.all():
        raise InputError(
            f"No id in column '{key_column.name}' is among those of the notes. Check both tables."
        )
    return keys, id_keys
