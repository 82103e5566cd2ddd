"""The part of a saved model that identifies its training data. It is owner-only, and may be absent."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from clinical_topics.storage.atomic import create_restricted_directory
from clinical_topics.storage.manifest import MODEL_ARRAYS_FILE, TRAINING_RECORD_FILE, hash_file

type TrainingRecord = dict[str, NDArray]

_CHECKSUM_KEY = "checksum"


def write_training_record(model_directory: Path, record: TrainingRecord) -> None:
    """Write `record`, unless it is empty. The model's arrays must be written first."""
    if not record:
        return
    create_restricted_directory(model_directory)
    path = model_directory / TRAINING_RECORD_FILE
    path.touch(mode=0o600)
    path.write_bytes(save(record | {_CHECKSUM_KEY: _compute_checksum(model_directory, record)}))


def read_training_record(model_directory: Path) -> TrainingRecord:
    """Return the record, or an empty one if it is absent, unreadable, damaged or another model's."""
    try:
        record = load((model_directory / TRAINING_RECORD_FILE).read_bytes())
    except (OSError, SafetensorError):
        return {}
    checksum = record.pop(_CHECKSUM_KEY, np.empty(0))
    return record if np.array_equal(checksum, _compute_checksum(model_directory, record)) else {}


def _compute_checksum(model_directory: Path, record: TrainingRecord) -> NDArray[np.uint8]:
    """Hash `record` with the model's arrays. The manifest is shareable, so it cannot store this hash."""
    checksum = hashlib.sha256(hash_file(model_directory / MODEL_ARRAYS_FILE).encode())
    for name in sorted(record):
        checksum.update(name.encode() + record[name].tobytes())
    return np.frombuffer(checksum.digest(), np.uint8)
