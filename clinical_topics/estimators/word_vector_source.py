"""Pretrained word vectors, for models with the tag `uses_word_vectors`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinical_topics.errors import InputError
from clinical_topics.estimators.constraints import require_integer, require_parameter
from clinical_topics.text.embeddings.model_lookup import get_cached_file_hash
from clinical_topics.text.word_vectors import read_word_vectors


@dataclass(frozen=True)
class WordVectorSource:
    """The GloVe or word2vec file in `model.vectors`. Without one, the model learns `model.dimensions`."""

    model: Any

    def validate_parameters(self) -> None:
        model = self.model
        require_integer(model, "dimensions")
        if model.vectors is not None:
            require_parameter(isinstance(model.vectors, str | Path), model, "vectors", "a file path")
            self.get_path()

    def get_hashes(self) -> dict[str, str]:
        """Identify the file's content. A fitted model no longer needs the file."""
        if self.model.vectors is None:
            return {}
        if self.model.__sklearn_is_fitted__():
            return {"vectors_hash": self.model.fitted_on_["vectors_hash"]}
        return {"vectors_hash": get_cached_file_hash(self.get_path())}

    def get_path(self) -> Path:
        path = Path(self.model.vectors).expanduser()
        if not path.is_file():
            raise InputError(f"There is no file {path}. Pass a GloVe or word2vec file as `vectors`.")
        return path

    def read_vectors(self) -> NDArray[np.float32]:
        """Return a row for each of `model.words_`, with NaN for words that the file lacks."""
        vectors = read_word_vectors(self.get_path(), self.model.words_)
        self.model.fitted_on_["vectors_hash"] = get_cached_file_hash(self.get_path())
        self.model.fitted_on_["words_without_vector"] = int(np.isnan(vectors[:, 0]).sum())
        return vectors
