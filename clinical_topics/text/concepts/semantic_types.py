"""Filter concepts by UMLS semantic type or group."""

from collections.abc import Iterable

import polars as pl

from clinical_topics.errors import InputError
from clinical_topics.text.concepts.rule_files import load_rule_file

# Maps a group's code to its types (code to name). The key "name" holds the name of the group itself.
_GROUPS_FILE = "semantic_types.toml"


def resolve_semantic_types(types: Iterable[str], groups: Iterable[str]) -> list[str]:
    """Return `types` and the types of `groups` as lower-case codes: `t047` for "Disease or Syndrome"."""
    known_groups = load_rule_file(_GROUPS_FILE)
    codes = {_load_type_codes().get(name, name) for name in _normalize_names(types)}
    for group in _normalize_names(groups):
        matches = [
            entry for code, entry in known_groups.items() if group in (code.lower(), entry["name"].lower())
        ]
        if not matches:
            raise InputError(f"'{group}' is not a semantic group. Choose from: {', '.join(known_groups)}.")
        codes.update(code.lower() for code in matches[0] if code != "name")
    return sorted(codes)


def filter_by_semantic_type(concepts: pl.DataFrame, codes: list[str], source_name: str) -> pl.DataFrame:
    """Return the `concepts` whose list column `types` contains one of `codes`."""
    types = concepts["types"].list.eval(pl.element().str.to_lowercase().replace(_load_type_codes()))
    available_codes = set(types.explode().drop_nulls().unique())
    if not available_codes:
        raise InputError(
            f"{source_name} has no semantic types to filter by. Omit the filter, put MRSTY.RRF beside "
            "MRCONSO.RRF, or add a column semantic_type to a table."
        )
    if unknown := sorted(set(codes) - available_codes - set(_load_type_codes().values())):
        raise InputError(
            f"'{unknown[0]}' is not a semantic type of UMLS or of {source_name}. "
            "Give a code such as T047, or a name such as 'Disease or Syndrome'."
        )
    if available_codes.isdisjoint(codes):
        raise InputError(f"No concept in {source_name} has one of the selected semantic types.")
    return concepts.filter(types.list.eval(pl.element().is_in(codes)).list.any())


def _load_type_codes() -> dict[str, str]:
    """Map each type's name to its code, both in lower case."""
    groups = load_rule_file(_GROUPS_FILE).values()
    return {name.lower(): code.lower() for group in groups for code, name in group.items() if code != "name"}


def _normalize_names(names: Iterable[str]) -> list[str]:
    return [name.strip().lower() for name in ([names] if isinstance(names, str) else names)]
