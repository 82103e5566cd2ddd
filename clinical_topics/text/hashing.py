"""Hashes that identify texts, patients and tables across files, runs and machines.

Saved models depend on these values, so a change to them needs a new format version.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

BLANK_HASH = 0
_ZERO_DECIMALS = re.compile(r"(\.0*|,00?)$")


def hash_texts(texts: Iterable[str]) -> NDArray[np.uint64]:
    """Hash each text, ignoring case, white space and Unicode form. A blank text gets `BLANK_HASH`."""
    return hash_bytes(_normalize_text(text).encode() for text in texts)


def hash_ids(ids: Iterable[object]) -> NDArray[np.uint64]:
    """Hash each id like a text, ignoring how a number is stored: 7, 7.0 and "007" are one id."""
    return hash_bytes(_normalize_id(str(value)).encode() for value in ids)


def hash_count_rows(counts: sparse.csr_array) -> NDArray[np.uint64]:
    """Hash each row of a count matrix. An empty row gets `BLANK_HASH`."""
    counts = counts.sorted_indices()
    entries = np.column_stack([counts.indices, counts.data.astype(np.int32)]).astype("<i4")
    return hash_bytes(entries[start:end].tobytes() for start, end in pairwise(counts.indptr))


def hash_tables(tables: Iterable[Any], prefix: str = "") -> str:
    """Return the SHA-256 of `prefix` and of the Polars `tables` as CSV, including their column names."""
    digest = hashlib.sha256(prefix.encode())
    for table in tables:
        for chunk in table.iter_slices(100_000):
            digest.update(chunk.write_csv().encode())
    return digest.hexdigest()


def hash_bytes(values: Iterable[bytes]) -> NDArray[np.uint64]:
    hashes = (int.from_bytes(hashlib.sha256(v).digest()[:8], "little") if v else BLANK_HASH for v in values)
    return np.fromiter(hashes, np.uint64)


def _normalize_id(value: str) -> str:
    """Ignore every difference that the readers ignore between two spellings of one patient."""
    characters = _ZERO_DECIMALS.sub("", _normalize_text(value))
    return "".join(c for c in characters if c not in ",'" and unicodedata.category(c) != "Cf").lstrip("0")


def _normalize_text(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())
