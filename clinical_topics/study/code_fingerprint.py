"""Identify the code that computes a job, so that results of other code are never reused."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from clinical_topics.storage import hash_file
from clinical_topics.storage.manifest import get_package_versions

_COMPUTING_CODE = (
    "classifiers/**/*",
    "config.py",
    "estimators/**/*",
    "heads/**/*",
    "memoization.py",
    "metrics/**/*",
    "model_selection/**/*",
    "neural/**/*",
    "simd.py",
    "sparse_product.py",
    "study/*/fit_job.py",
    "study/jobs.py",
    "text/**/*",
    "threads.py",
    "topics/**/*",
)


@cache
def compute_code_fingerprint() -> dict[str, str]:
    """Return the package versions and source file hashes that a job's results depend on."""
    return get_package_versions() | hash_source_files(Path(__file__).parents[1], _COMPUTING_CODE)


def hash_source_files(root: Path, patterns: Iterable[str]) -> dict[str, str]:
    """Hash the files under `root` that match the glob `patterns`, keyed by relative path.

    A pattern with no match raises, because moved code would otherwise leave stale fits in use.
    """
    hashes: dict[str, str] = {}
    for pattern in patterns:
        paths = [path for path in root.glob(pattern) if path.is_file() and path.parent.name != "__pycache__"]
        if not paths:
            raise FileNotFoundError(f"The code fingerprint pattern {pattern!r} matches no file in {root}.")
        hashes |= {path.relative_to(root).as_posix(): hash_file(path) for path in paths}
    return hashes
