"""Read a directory with one .txt file per note as a table."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from clinical_topics.data.sources.files import open_text
from clinical_topics.data.sources.tables import Table
from clinical_topics.storage.manifest import MANIFEST_FILE


def list_text_files(directory: Path) -> list[Path]:
    """List the .txt files at any depth, except hidden ones and those in a cohort, model or study."""
    paths = []
    for parent, subdirectory_names, file_names in directory.walk(follow_symlinks=True):
        if MANIFEST_FILE in file_names:
            subdirectory_names.clear()
            continue
        subdirectory_names[:] = [name for name in subdirectory_names if not name.startswith(".")]
        paths += [parent / name for name in file_names if name.lower().endswith(".txt") and name[0] != "."]
    return sorted(paths)


def open_text_directory(directory: Path, paths: list[Path], encoding: str) -> Table:
    """Open `paths`. `doc_id` is a relative path without `.txt`, and nested files add a column `directory`."""
    relative_paths = [path.relative_to(directory) for path in paths]
    files = pl.DataFrame({"doc_id": [path.with_suffix("").as_posix() for path in relative_paths]})
    if any(len(path.parts) > 1 for path in relative_paths):
        files = files.with_columns(directory=pl.Series([path.parts[0] for path in relative_paths]))

    def read_text(path: Path) -> str:
        with open_text(path, encoding) as file:
            return file.read()

    def iter_batches(columns: list[str], batch_size: int) -> Iterator[pl.DataFrame]:
        for start in range(0, len(paths), batch_size):
            batch = files.slice(start, batch_size)
            if "text" in columns:
                texts = [read_text(path) for path in paths[start : start + batch_size]]
                batch = batch.with_columns(text=pl.Series(texts))
            yield batch[columns]

    return Table(directory.resolve().name, [*files.columns, "text"], iter_batches)
