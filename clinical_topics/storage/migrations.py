"""Read the data that earlier format versions stored differently."""

import numpy as np
from numpy.typing import NDArray

from clinical_topics.storage.training_record import TrainingRecord

# Format 1 kept these among the shareable arrays.
FORMAT_1_TEXT_HASHES = "seen"
FORMAT_1_CHECKSUMS = "guide.checksums"
FORMAT_1_FOLDS = "guide.folds"


def pop_format_1_record(arrays: dict[str, NDArray]) -> TrainingRecord:
    """Remove from `arrays` those that identify training texts, and return them."""
    names = (FORMAT_1_TEXT_HASHES, FORMAT_1_CHECKSUMS, FORMAT_1_FOLDS)
    return {name: arrays.pop(name) for name in names if name in arrays}


def normalize_format_1_text(text: str) -> bytes:
    """Return the bytes that a format 1 predictor hashed for a training text."""
    return b"".join(text.lower().encode().split())


def compute_format_1_checksums(indptr: NDArray, indices: NDArray, counts: NDArray) -> NDArray[np.uint32]:
    """Return the checksum of each CSR row, by which a format 1 hddm-guided finds a training text's fold."""
    mixed = (indices.astype(np.uint64) << np.uint64(32)) + counts.astype(np.uint64)
    for _ in range(3):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(mixed)])
    return (np.diff(running[indptr]) >> np.uint64(32)).astype(np.uint32)
