"""Recognize a full disk, however the library that was writing reports it."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_DISK_FULL_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_RUST_ERRNO = r"\(os error (\d+)\)$"
# These packages' exceptions have no `errno` attribute, but state the number in a fixed format.
_ERRNO_PATTERNS = {
    "polars": _RUST_ERRNO,
    "safetensors": _RUST_ERRNO,
    "_duckdb": r'^IO Error: .*"errno":"(\d+)"',
    "joblib": r"(?m)^OSError: \[Errno (\d+)\]",  # The formatted traceback of a worker process.
}


@contextmanager
def translate_disk_full_error(output_path: Path) -> Iterator[None]:
    """Re-raise any exception that a full disk caused as an `OSError` that names `output_path`."""
    try:
        yield
    except Exception as error:
        if code := _find_disk_full_errno(error):
            remedy = "Free some disk space, and run the command again."
            raise OSError(f"{os.strerror(code)}, so {output_path} is incomplete. {remedy}") from error
        raise


def _find_disk_full_errno(error: BaseException | None) -> int | None:
    """Search `error` and the exceptions that led to it."""
    if error is None:
        return None
    codes = {_get_errno(error), _get_errno(error.__cause__)} & _DISK_FULL_ERRNOS
    return min(codes) if codes else _find_disk_full_errno(error.__context__)


def _get_errno(error: BaseException | None) -> int:
    """Return the operating system's error number that `error` reports, or 0."""
    if isinstance(error, OSError) and error.errno:
        return error.errno
    package = type(error).__module__.partition(".")[0]
    # Polars also raises OSError without setting `errno`.
    pattern = _RUST_ERRNO if isinstance(error, OSError) else _ERRNO_PATTERNS.get(package)
    match = pattern and re.search(pattern, str(error))
    return int(match[1]) if match else 0
