"""Send an object to local workers, which share one copy of its large arrays through memory-mapped files."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import numpy as np

_MIN_MAPPED_BYTES = 2**20


@dataclass(frozen=True, repr=False)
class MappedPickle:
    """A pickle whose out-of-band buffers are the files `buffer_paths`. `payload` is never written to disk."""

    payload: bytes
    buffer_paths: tuple[Path, ...]

    def load(self) -> Any:
        """Return a copy of the object. A change to one of its arrays stays within this process."""
        return pickle.loads(self.payload, buffers=[np.memmap(path, mode="c") for path in self.buffer_paths])


@contextmanager
def open_mapped_pickle(value: Any, parent_directory: Path) -> Iterator[MappedPickle]:
    """Pickle `value`, with its large arrays in a temporary directory under `parent_directory`."""
    paths: list[Path] = []

    def write_large_buffer(buffer: pickle.PickleBuffer) -> bool:
        is_in_band = buffer.raw().nbytes < _MIN_MAPPED_BYTES
        if not is_in_band:
            paths.append(Path(directory, f"{len(paths)}.bin"))
            paths[-1].write_bytes(buffer.raw())
        return is_in_band

    parent_directory.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=parent_directory, ignore_cleanup_errors=True) as directory:
        payload = cloudpickle.dumps(value, protocol=5, buffer_callback=write_large_buffer)
        yield MappedPickle(payload, tuple(paths))
