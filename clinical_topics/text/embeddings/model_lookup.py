"""Locate a model's directory, and hash its files."""

from functools import cache
from pathlib import Path

from clinical_topics.errors import InputError
from clinical_topics.storage import hash_file
from clinical_topics.text.embeddings.hub import HubModel, is_snapshot_complete
from clinical_topics.text.embeddings.model_files import has_weights_and_vocabulary


def locate_model(source: str) -> Path:
    """Return the directory of a model given as a directory, `NAME` or `NAME@REVISION`."""
    directory = Path(source).expanduser()
    if directory.is_dir():
        if not has_weights_and_vocabulary(directory):
            raise InputError(
                f"{source} lacks a model's weights or its vocabulary. Give a directory that "
                "sentence-transformers or transformers saved."
            )
        model = HubModel.from_snapshot(directory)
        return model.fetch_snapshot() if model else directory
    if directory.exists() or not (model := HubModel.from_reference(source)):
        raise InputError(
            f"The encoder '{source}' is not a model's directory, a Hugging Face NAME or NAME@REVISION, "
            "or a .parquet file."
        )
    return model.fetch_snapshot()


def list_local_copies(source: str) -> list[Path]:
    """Return the directories on disk that `source` can refer to, without using the network."""
    directory = Path(source).expanduser()
    if directory.is_dir():
        return [directory] if has_weights_and_vocabulary(directory) else []
    model = HubModel.from_reference(source)
    if model and "@" in source:
        return list(filter(None, [model.find_snapshot()]))
    return model.list_snapshots() if model else []


def find_complete_copy(source: str) -> Path | None:
    """Return the directory that `locate_model` returns for `source` if that needs no download, else None."""
    directory = Path(source).expanduser()
    model = HubModel.from_snapshot(directory) if directory.is_dir() else HubModel.from_reference(source)
    if model is None:
        return directory if has_weights_and_vocabulary(directory) else None
    snapshot = model.find_snapshot()
    return snapshot if snapshot and is_snapshot_complete(snapshot) else None


def get_cached_file_hash(path: Path) -> str:
    """Return a file's hash, recomputing it only if its size or change time differs."""
    status = path.stat()
    return _hash_file_version(path.resolve(), status.st_size, status.st_ctime_ns)


@cache
def _hash_file_version(path: Path, size: int, ctime_ns: int) -> str:
    return hash_file(path)
