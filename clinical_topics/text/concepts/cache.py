"""Compile a terminology's source files into tables, and cache those on disk."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import polars as pl
from filelock import FileLock
from platformdirs import user_cache_path

from clinical_topics.errors import InputError
from clinical_topics.storage import hash_file, read_manifest, stage_directory, write_manifest
from clinical_topics.text.concepts.aliases import compile_aliases
from clinical_topics.text.concepts.semantic_types import filter_by_semantic_type
from clinical_topics.text.concepts.sources import read_source
from clinical_topics.text.hashing import hash_tables

_KIND = "terminology"
_SHARED_CODE_FILES = (
    "hashing.py",
    "preprocessing.py",
    "ranges.py",
    "tokens.py",
    "annotation/__init__.py",
    "annotation/masks.py",
    "annotation/view.py",
    "languages/__init__.py",
    "languages/en.txt",
)


@dataclass(frozen=True)
class TerminologySource:
    """The inputs that determine a terminology's tables."""

    files: list[Path]
    semantic_types: list[str]
    merge_shared_cuis: bool = False


class TerminologyTables(NamedTuple):
    """A compiled terminology. `hash` covers its content and filters, but not the compiling code."""

    hash: str
    concepts: pl.DataFrame
    aliases: pl.DataFrame
    directory: Path


def load_tables(source: TerminologySource) -> TerminologyTables:
    """Return the tables of `source`, compiling them if their cache is absent or corrupt."""
    directory = _get_cache_directory(source)
    with FileLock(directory.with_suffix(".lock"), mode=0o600):
        with suppress(InputError):
            return read_tables(directory)
        shutil.rmtree(directory, ignore_errors=True)
        _compile_source(source, directory)
        return read_tables(directory)


def read_tables(directory: Path) -> TerminologyTables:
    content_hash = read_manifest(directory, _KIND)["hash"]
    concepts = pl.read_parquet(directory / "concepts.parquet", glob=False)
    aliases = pl.read_parquet(directory / "aliases.parquet", glob=False)
    return TerminologyTables(content_hash, concepts, aliases, directory)


def list_code_files() -> list[Path]:
    """List the code and rule files that compile a terminology. A change to any invalidates the cache."""
    package = Path(__file__).parent
    shared_files = [package.parent / name for name in _SHARED_CODE_FILES]
    return sorted([*package.glob("*.py"), *package.glob("*.toml"), *shared_files])


def _get_cache_directory(source: TerminologySource) -> Path:
    cache_home = os.environ.get("CLINICAL_TOPICS_CACHE") or user_cache_path("clinical-topics")
    root = Path(cache_home, "terminologies")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    file_hashes = [hash_file(path) for path in (*source.files, *list_code_files())]
    options = [source.files[0].suffixes[-2:], source.semantic_types, source.merge_shared_cuis]
    key = json.dumps([file_hashes, options, version("simplemma")])  # Its dictionary identifies abbreviations.
    return root.absolute() / hashlib.sha256(key.encode()).hexdigest()[:32]


def _compile_source(source: TerminologySource, directory: Path) -> None:
    name = source.files[0].name
    types = source.semantic_types
    concepts, aliases = _build_tables(read_source(source.files, source.merge_shared_cuis), types, name)
    compiled_aliases = compile_aliases(aliases, concepts["name"])
    if compiled_aliases.is_empty():
        raise InputError(f"{name} has no alias that can be linked. Give a terminology with English terms.")
    content_hash = hash_tables([concepts, aliases], prefix=json.dumps(types))
    with stage_directory(directory, _KIND) as staged:
        concepts.write_parquet(staged / "concepts.parquet")
        compiled_aliases.write_parquet(staged / "aliases.parquet")
        write_manifest(staged, _KIND, hash=content_hash, source=name, semantic_types=types)
        for path in (staged, *staged.iterdir()):  # UMLS is licensed to one person.
            path.chmod(0o700 if path.is_dir() else 0o600)


def _build_tables(rows: pl.DataFrame, types: list[str], name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return sorted concepts, and sorted distinct (concept index, alias) pairs. Every name is an alias.

    Saved models record the hash of both tables, so their column names and row order must not change.
    """
    rows = rows.with_columns(_normalize_spaces("name", "alias"))
    type_rows = rows.select("cui", "types").explode("types").with_columns(_normalize_spaces("types"))
    concepts = (
        rows.group_by("cui")
        .agg(pl.col("name", "alias").first(ignore_nulls=True))
        .select("cui", name=pl.coalesce("name", "alias"))
        .drop_nulls()
        .join(type_rows.drop_nulls().unique().sort("types").group_by("cui").all(), on="cui", how="left")
        .sort("cui")
    )
    if types:
        concepts = filter_by_semantic_type(concepts, types, name)
    aliases = (
        pl.concat(rows.select("cui", alias=column).drop_nulls() for column in ("name", "alias"))
        .join(concepts.select("cui").with_row_index("concept"), on="cui")
        .select("concept", "alias")
        .unique()
        .sort("concept", "alias")
    )
    return concepts.select("cui", "name", semantic_type=pl.col("types").list.join("|")), aliases


def _normalize_spaces(*columns: str) -> pl.Expr:
    """Collapse white space and the NULs that pad fixed-width exports. A blank value becomes null."""
    collapsed = pl.col(*columns).str.replace_all(r"[\s\x00]{2,}|[\s\x00&&[^ ]]", " ")
    return collapsed.str.strip_chars().replace("", None)
