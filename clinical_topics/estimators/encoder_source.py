"""Passage embeddings, for models with the tag `requires_encoder`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from clinical_topics.errors import InputError
from clinical_topics.estimators.constraints import require_integer, require_parameter
from clinical_topics.text import Corpus
from clinical_topics.text.embeddings import Encoder, Passages, Precision

_ENCODER_PARAMETERS = ("passage_tokens", "precision", "device", "prompt", "ranges")


@dataclass(frozen=True)
class EncoderSource:
    """The encoder that the parameters `encoder`, `precision` and `prompt` of `model` select.

    The model may also have the other parameters of `Encoder`: `passage_tokens`, `device` and `ranges`.
    """

    model: Any

    def validate_parameters(self) -> None:
        model = self.model
        is_path = isinstance(model.encoder, str | Path) and model.encoder != ""
        require_parameter(is_path, model, "encoder", "a model name, a model directory or a .parquet file")
        if "passage_tokens" in model.get_params(deep=False):
            require_integer(model, "passage_tokens", minimum=16)
        require_parameter(model.precision in get_args(Precision), model, "precision", "'auto' or 'float32'")
        require_parameter(isinstance(model.prompt, str | None), model, "prompt", "a string")

    def prepare_corpus(self, corpus: Corpus) -> Passages:
        """Embed `corpus` and cache the result in it, without recording anything in the model."""
        return self.make_encoder().passages(corpus, self.model.effective_tokenizer)

    def get_hashes(self) -> dict[str, str]:
        """Identify the encoder's weights. A fitted model has their identity in `fitted_on_` instead."""
        if self.model.__sklearn_is_fitted__():
            return {}
        encoder = self.make_encoder()
        hashes = {"encoder_hash": encoder.compute_hash()}
        if commit := encoder.get_commit():
            hashes["encoder_commit_hash"] = commit
        return hashes

    def embed_passages(self, corpus: Corpus) -> Passages:
        """Return the passage vectors of `corpus`. Record the encoder on first use, then reject any other."""
        model = self.model
        encoder = self.make_encoder()
        # Only a loaded model may search for the encoder's files, because cluster workers do not have them.
        if model.is_loaded:
            encoder = encoder.match_saved_model(model.fitted_on_)
        passages = encoder.passages(corpus, model.effective_tokenizer)
        if "encoder" not in model.fitted_on_:
            model.fitted_on_ |= {"encoder": passages.identity, **passages.provenance}
        if model.fitted_on_["encoder"] != passages.identity:
            raise InputError(
                f"This {model.name} model was fitted on other vectors than encoder={str(model.encoder)!r} "
                "gives: the weights, passage_tokens, prompt or a file's 'model' differ. Pass the same "
                "encoder, or fit the model again."
            )
        return passages

    def make_encoder(self) -> Encoder:
        """Build the `Encoder`, without loading its model."""
        parameters = self.model.get_params(deep=False)
        options = {name: parameters[name] for name in _ENCODER_PARAMETERS if name in parameters}
        return Encoder(os.fspath(self.model.encoder), **options)
