"""Read a file with one JSON object per line."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from clinical_topics.data.parsing.columns import match_columns, normalize_column_name
from clinical_topics.data.sources.files import open_text
from clinical_topics.data.sources.tables import Table
from clinical_topics.data.sources.text_rows import build_text_table
from clinical_topics.errors import InputError

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def open_json_lines(path: Path, key_names: Sequence[str], encoding: str | None) -> Table:
    """Open a table with a column for each key of any record. Values under `key_names` must be strings."""
    schemas = dict.fromkeys(tuple(record) for record in _iter_records(path, encoding))
    keys = list(dict.fromkeys(key for schema in schemas for key in schema))
    if not keys:
        raise InputError(f"{path.name} is empty. It needs a line for each row.")
    spellings: dict[str, str] = {}
    for key in keys:
        other = spellings.setdefault(normalize_column_name(key), key)
        if other != key and not any(key in schema and other in schema for schema in schemas):
            raise InputError(f"Some lines of {path.name} have '{other}' and some '{key}'. Spell it one way.")
    string_keys = match_columns(keys, key_names)

    def format_cell(key: str, value: Any) -> str | None:
        if value is None or isinstance(value, str):
            return value
        if key in string_keys:
            raise InputError(f"Some '{key}' in {path.name} is not a string. Write each note as one string.")
        return json.dumps(value, ensure_ascii=False)

    def iter_rows() -> Iterator[list[str | None]]:
        return (
            [format_cell(key, record.get(key)) for key in keys] for record in _iter_records(path, encoding)
        )

    return build_text_table(path, keys, iter_rows)


def _iter_records(path: Path, encoding: str | None) -> Iterator[dict[str, Any]]:
    with open_text(path, encoding) as file:
        for line_number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                record = _DECODER.decode(line)
            except ValueError:
                record = None
            if not isinstance(record, dict):
                raise InputError(
                    f"Line {line_number} of {path.name} is not a complete JSON object. "
                    'Write one object on each line, such as {"doc_id": "1", "text": "..."}.'
                )
            yield record
