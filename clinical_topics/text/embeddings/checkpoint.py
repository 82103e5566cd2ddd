"""A model on disk, with the choices that determine its vectors."""

from dataclasses import dataclass
from pathlib import Path

from clinical_topics.storage import hash_json
from clinical_topics.text.embeddings.model_files import list_model_files
from clinical_topics.text.embeddings.model_lookup import get_cached_file_hash


@dataclass(frozen=True)
class Checkpoint:
    """A model `directory` and the `prompt` that precedes each passage.

    With `transformer_only`, modules.json is ignored and the loader's default pooling applies. That
    reproduces a format 1 model that was fitted on a hub cache without the file.
    """

    directory: Path
    prompt: str
    transformer_only: bool = False

    def compute_hash(self) -> str:
        """Hash the weights, vocabulary and configuration, independently of the directory's location."""
        paths = list_model_files(self.directory, self.transformer_only)
        return hash_json({p.relative_to(self.directory).as_posix(): get_cached_file_hash(p) for p in paths})
