"""Find columns by name, and list column names in errors without quoting a note."""

import re
from collections.abc import Collection, Sequence

from clinical_topics.errors import InputError

DEFAULT_COLUMN_NAMES = {
    "id": ("doc_id", "note_id", "id", "row_id"),
    "text": ("text", "note_text"),
    "group": ("subject_id", "patient_id", "person_id", "pat_id", "mrn"),
    "labels": ("labels", "label"),
    "cutoff": ("cutoff",),
}


def normalize_column_name(name: str) -> str:
    """Remove case and separators, so that `Patient ID`, `patient_id` and `PatientId` are equal."""
    return re.sub(r"[\s_.\-\ufeff]", "", name).casefold()


def match_columns(columns: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the `columns` that match the first of `names` with any match. An exact match excludes others."""
    for name in names:
        if name in columns:
            return [name]
        normalized_name = normalize_column_name(name)
        if matches := [column for column in columns if normalize_column_name(column) == normalized_name]:
            return matches
    return []


def find_index_columns(columns: Sequence[str]) -> list[str]:
    """Return the index columns that pandas and R write: leading unnamed ones, and their generated names."""
    leading_count = next((index for index, name in enumerate(columns) if name != f"column_{index + 1}"), 0)
    pattern = r"Unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.\d"
    return [*columns[:leading_count], *(name for name in columns if re.fullmatch(pattern, name))]


def format_column_names(columns: Sequence[str]) -> str:
    """List `columns`, except any that could be prose: in a file with no header, they are a patient's row."""
    if any(len(name) > 64 or len(name.split()) > 4 or name.isdigit() for name in columns):
        return f"{len(columns)} columns whose names are not shown, as they could be a row of data"
    safe_names = [name for name in columns if name.isprintable() and " " not in name]
    omitted_count = len(columns) - len(safe_names)
    return ", ".join(
        [*safe_names, f"{omitted_count} with spaces in the name"] if omitted_count else safe_names
    )


def check_column_options(**options: object) -> None:
    """Reject an option that is neither None nor a string, such as a column's values in place of its name."""
    for option, value in options.items():
        if not isinstance(value, str | None):
            raise InputError(
                f"--{option} takes a string, such as a column's name, not {type(value).__name__}. "
                "For a DataFrame column named 0, pass '0'."
            )


def _get_single_match(matches: Sequence[str], option: str, table_name: str) -> str | None:
    if len(matches) > 1:
        raise InputError(
            f"{table_name} has both '{matches[0]}' and '{matches[1]}'. Name one exactly with --{option}."
        )
    return matches[0] if matches else None


def find_column(columns: Sequence[str], option: str, name: str | None, table_name: str) -> str | None:
    """Return the column `name`, which must exist. If `name` is None, return any default for `option`."""
    matches = match_columns(columns, DEFAULT_COLUMN_NAMES[option] if name is None else [name])
    if not matches and name is not None:
        raise InputError(
            f"Column '{name}' is missing from {table_name}, which has: {', '.join(columns)}. "
            f"Pass --{option} with one of these."
        )
    return _get_single_match(matches, option, table_name)


def split_column_names(columns: Sequence[str], entries: str | Sequence[str]) -> list[str]:
    """Split each of `entries` at its commas, unless the whole entry is one of `columns`."""
    return [
        name.strip()
        for entry in ([entries] if isinstance(entries, str) else entries)
        for name in ([entry] if match_columns(columns, [entry]) else entry.split(","))
        if name.strip()
    ]


def find_columns(
    columns: Sequence[str], option: str, entries: str | Sequence[str] | None, table_name: str
) -> list[str]:
    """Return the columns that `entries` name. An entry is one name, or else comma-separated names."""
    if entries is None:
        return []
    # A Series holds a column's values, which an error about a missing column must not quote.
    is_series = type(entries).__name__ == "Series"
    for entry in entries if isinstance(entries, Collection) and not is_series else [entries]:
        check_column_options(**{option: entry})
    matches = (
        find_column(columns, option, name, table_name) for name in split_column_names(columns, entries)
    )
    return list(dict.fromkeys(filter(None, matches)))


def find_text_column(columns: Sequence[str], names: Sequence[str], table_name: str) -> str:
    """Return the column of notes. Call this first: only a match shows that `columns` are safe to print."""
    if text_column := _get_single_match(match_columns(columns, names), "text", table_name):
        return text_column
    if match_columns(re.split(r"[,;\t|]", ",".join(columns)), names):
        raise InputError(
            f"The header of {table_name} mixes commas, semicolons or tabs, so its delimiter is ambiguous. "
            "Put double quotes around each column name that contains one."
        )
    raise InputError(
        f"Column '{names[0]}' is missing from {table_name}, which has: {format_column_names(columns)}. "
        "Pass --text with the column of notes, and check that the table starts with one header row."
    )
