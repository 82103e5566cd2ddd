"""The output directory of `evaluate` or `compare`: its lock and its root manifest."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from clinical_topics.errors import InputError
from clinical_topics.storage import create_restricted_directory, stage_file, write_manifest
from clinical_topics.storage.atomic import (
    read_output_manifest,
    reject_unexpanded_home,
    translate_disk_full_error,
)
from clinical_topics.storage.manifest import MANIFEST_FILE

SCRATCH_DIRECTORY = "scratch"
_LOCK_FILE = ".lock"


@contextmanager
def lock_directory(root: Path, kind: str) -> Iterator[Path]:
    """Lock a run directory of this `kind`, and yield its restricted/. The lock ends with the process."""
    reject_unexpanded_home(root)
    if root.exists() and not _is_unused(root):
        read_output_manifest(root, kind, verify=True)
    root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / _LOCK_FILE, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is using {root}. Wait for it, or choose another --out.") from None
    try:
        if not (root / MANIFEST_FILE).exists():
            write_root_manifest(root, kind)
        restricted = create_restricted_directory(root)
        partial_outputs = [*root.glob(".*.partial-*"), *restricted.rglob(".*.partial-*")]
        for stale_directory in (restricted / SCRATCH_DIRECTORY, *partial_outputs):
            shutil.rmtree(stale_directory, ignore_errors=True)
        with translate_disk_full_error(root):
            yield restricted
    finally:
        lock.release()


def _is_unused(root: Path) -> bool:
    initial_files = (_LOCK_FILE, f".{MANIFEST_FILE}.partial-")
    return root.is_dir() and all(path.name.startswith(initial_files) for path in root.iterdir())


def write_root_manifest(root: Path, kind: str, **metadata: Any) -> None:
    """Write the manifest of a locked directory. It lists no files: each subdirectory has its own manifest."""
    with stage_file(root / MANIFEST_FILE) as path:
        write_manifest(path.parent, kind, **metadata)
