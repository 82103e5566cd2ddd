"""The disk cache of embeddings: immutable files, each named by the hash of its content."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors.numpy import load_file, save

from clinical_topics.storage import hash_file, stage_file
from clinical_topics.text.embeddings.passages import Passages


class EmbeddingCache:
    """Collects the passages of distinct `texts`. If `directory` is None, nothing is read or written."""

    def __init__(self, texts: list[str], directory: Path | None) -> None:
        self.texts = texts
        self.directory = directory
        self._keys = [hashlib.sha256(text.encode()).digest() for text in texts]
        self._missing_rows = {key: row for row, key in enumerate(self._keys)}
        self._chunks: list[Passages] = []
        self._collected_rows: list[int] = []

    @contextmanager
    def lock_and_load(self) -> Iterator[None]:
        """Lock the directory and load its files. Another process waits, and then reuses the new files."""
        if self.directory is None:
            yield
            return
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.directory / ".lock"):
            for path in sorted(self.directory.glob("*.safetensors")):
                self._read_file(path)
            yield

    def list_missing_rows(self) -> list[int]:
        return list(self._missing_rows.values())

    def add_passages(self, rows: list[int], passages: Passages) -> None:
        keys = [self._keys[row] for row in rows]
        if self.directory is not None:
            arrays = {"vectors": passages.vectors, "sizes": passages.sizes, "offsets": passages.offsets}
            content = save(arrays | {"keys": np.frombuffer(b"".join(keys), np.uint8).reshape(len(keys), -1)})
            with stage_file(self.directory / f"{hashlib.sha256(content).hexdigest()}.safetensors") as path:
                path.write_bytes(content)
        self._collect_missing(keys, passages)

    def get_passages(self) -> Passages:
        """Return one document per text. No row may be missing."""
        return Passages.concatenate(self._chunks)[np.argsort(self._collected_rows)]

    def _read_file(self, path: Path) -> None:
        if hash_file(path) == path.stem:  # The texts of a corrupt file are embedded again.
            arrays = load_file(path)
            keys = [key.tobytes() for key in arrays["keys"]]
            self._collect_missing(keys, Passages(arrays["vectors"], arrays["sizes"], arrays["offsets"]))

    def _collect_missing(self, keys: list[bytes], passages: Passages) -> None:
        if indices := [index for index, key in enumerate(keys) if key in self._missing_rows]:
            self._collected_rows += [self._missing_rows.pop(keys[index]) for index in indices]
            self._chunks.append(passages[np.array(indices)])
