"""Open text files, and report read errors without quoting file content."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from clinical_topics.errors import InputError


@contextmanager
def translate_read_errors(
    path: Path, *library_errors: type[Exception], encoding: str | None = None
) -> Iterator[None]:
    """Raise InputError in place of I/O errors and `library_errors`, whose messages may quote a note."""
    corruption_errors: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error, *library_errors)
    try:
        yield
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"There is no permission to read {path}.") from None
    except UnicodeError:
        hint = (
            " Or name the encoding of the notes and their auxiliary tables with --encoding: cp1252 for most "
            "Windows programs, or utf-16 for Excel's 'Unicode Text'."
        )
        raise InputError(
            f"{path.name} is not {(encoding or 'utf-8').upper()} text. Save it with that encoding (for UTF-8 "
            f"in Excel, as 'CSV UTF-8').{hint if encoding else ''}"
        ) from None
    except corruption_errors:
        raise InputError(
            f"{path.name} is truncated, corrupt or not a {path.suffix} file. Copy or save it again."
        ) from None


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Open a text or gzip file. `encoding` is None for a UTF-8 file that --encoding does not cover."""
    codec = "utf-8-sig" if codecs.lookup(encoding or "utf-8").name == "utf-8" else encoding
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        translate_read_errors(path, encoding=encoding),
        opener(path, "rt", encoding=codec, newline="") as file,
    ):
        yield file
