"""Atomic outputs: write to a sibling of the target, then rename it. A reader never sees a partial output."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from clinical_topics.errors import InputError
from clinical_topics.storage.disk_full import translate_disk_full_error
from clinical_topics.storage.manifest import (
    MANIFEST_FILE,
    compute_checksum,
    hash_file,
    list_manifest_files,
    read_manifest,
)

_FILE_MANAGER_METADATA = {".DS_Store", "Thumbs.db"}
_MAX_LISTED_FILES = 5
_NOT_MODIFIED = "It was not modified: move it, or choose another output directory."


def reject_unexpanded_home(path: Path) -> None:
    """Raise if `path` starts with ~, which would create a directory of that name."""
    if path.parts[:1] == ("~",):
        raise InputError(f"Only a shell expands the ~ in {path}. Give the full path.")


def check_output_directory(directory: Path, kind: str) -> None:
    """Raise unless `directory` is absent, empty, or a `kind` output with no added or edited file."""
    reject_unexpanded_home(directory)
    if Path.cwd().is_relative_to(directory.resolve()):
        raise InputError(
            f"The output directory '{directory}' must not be the working directory or one of its parents. "
            f"It was not modified: choose a new directory for the {kind}."
        )
    ancestor = next(parent for parent in directory.absolute().parents if parent.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise InputError(f"{ancestor} is not a writable directory. Choose another output directory.")
    if os.path.ismount(directory.resolve()):
        raise InputError(f"{directory} is a mount point, which cannot be replaced. Choose a subdirectory.")
    if not directory.exists() or (directory.is_dir() and not any(directory.iterdir())):
        return
    if changes := _list_user_changes(directory, read_output_manifest(directory, kind, verify=False)):
        summary = ", ".join(changes[:_MAX_LISTED_FILES])
        if len(changes) > _MAX_LISTED_FILES:
            summary += f" and {len(changes) - _MAX_LISTED_FILES:,} more"
        raise InputError(
            f"Replacing {directory} would delete {summary}. Nothing was replaced. Move the named files out "
            "of that directory, or choose another output directory."
        )


def _list_user_changes(directory: Path, manifest: dict[str, Any]) -> list[str]:
    """Describe each file that was added to `directory`, or edited, after `manifest` was written."""
    if manifest.get("checksum") != compute_checksum(manifest):
        raise InputError(f"{directory / MANIFEST_FILE} is damaged or was edited. {_NOT_MODIFIED}")
    changes = []
    for name in list_manifest_files(directory):
        if name in manifest["files"]:
            if hash_file(directory / name) != manifest["files"][name]:
                changes.append(f"{name} (edited)")
        elif Path(name).name not in _FILE_MANAGER_METADATA:
            changes.append(f"{name} (added)")
    return changes


def read_output_manifest(directory: Path, kind: str, *, verify: bool) -> dict[str, Any]:
    """Read the manifest of an existing output. If it is invalid, `directory` is unsafe to overwrite."""
    if not (directory / MANIFEST_FILE).is_file():
        raise InputError(f"{directory} exists and is not a {kind} directory. {_NOT_MODIFIED}")
    try:
        return read_manifest(directory, kind, verify=verify)
    except InputError as error:
        raise InputError(f"{error} {_NOT_MODIFIED}") from None


@contextmanager
def _create_staging_directory(target: Path) -> Iterator[Path]:
    """Yield a private temporary directory on the file system of `target`, and remove stale ones.

    Its `work` subdirectory is created under a lock, so an unlocked one belongs to a killed process.
    """
    from filelock import FileLock

    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name}.partial-"
    for candidate in target.parent.glob(f"{glob.escape(prefix)}*/work"):
        with suppress(OSError), FileLock(candidate.parent / "lock", timeout=0):  # A timeout is an OSError.
            _roll_back_incomplete_swap(candidate, target)
            shutil.rmtree(candidate.parent)
    root = Path(tempfile.mkdtemp(prefix=prefix, dir=target.parent))
    try:
        with translate_disk_full_error(target), FileLock(root / "lock"):
            (root / "work").mkdir()
            yield root / "work"
    finally:
        shutil.rmtree(root, ignore_errors=True)


def _roll_back_incomplete_swap(staging_directory: Path, target: Path) -> None:
    if (staging_directory / "old").exists() and (staging_directory / "new").exists() and not target.exists():
        (staging_directory / "old").rename(target)


@contextmanager
def stage_directory(directory: Path, kind: str) -> Iterator[Path]:
    """Yield an empty directory that replaces `directory` if the block succeeds. Write its manifest last."""
    check_output_directory(directory, kind)
    target = directory.resolve()
    with _create_staging_directory(target) as staging_directory:
        staged = staging_directory / "new"
        staged.mkdir()
        yield staged
        check_output_directory(directory, kind)
        try:
            if target.exists():
                target.rename(staging_directory / "old")
            staged.rename(target)
        finally:
            _roll_back_incomplete_swap(staging_directory, target)


@contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds."""
    reject_unexpanded_home(path)
    if path.is_dir():
        raise InputError(f"{path} is a directory. Give a file name.")
    with _create_staging_directory(path) as staging_directory:
        staged = staging_directory / path.name
        yield staged
        with staged.open("r+b") as file:
            os.fsync(file)  # No manifest would reveal that a power failure had truncated it.
        staged.replace(path)


def create_restricted_directory(parent: Path) -> Path:
    """Create and return `parent`/restricted, the directory for row-level data."""
    return restrict_directory(parent / "restricted")


def restrict_directory(directory: Path) -> Path:
    """Create `directory` if needed, make it accessible to its owner only, and exclude it from git."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory.chmod(0o700)  # Copying a directory can reset its mode.
    if not (directory / ".gitignore").exists():
        with stage_file(directory / ".gitignore") as path:
            path.write_text("*\n", encoding="utf-8")
    return directory
