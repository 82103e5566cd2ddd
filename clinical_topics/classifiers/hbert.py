"""The hierarchical BERT baseline: a frozen BERT encodes each passage, and a Bi-LSTM reads the passages.

A passage's vector is the mean of its token outputs, because [CLS] is informative only after fine-tuning.
Mean pooling dilutes a single predictive word, so min and max pooling of the input embeddings are appended.
With `finetune`, the network is that of label_attention.py instead.
"""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from clinical_topics.classifiers.label_attention import LabelAttentionNetwork
from clinical_topics.classifiers.label_network import LabelNetwork
from clinical_topics.classifiers.sequence_classifier import SequenceClassifier
from clinical_topics.errors import InputError
from clinical_topics.estimators import constraints
from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.encoder_source import EncoderSource
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.neural.sequences import Sequences
from clinical_topics.text import Corpus, Tokenizer
from clinical_topics.text.embeddings import Precision
from clinical_topics.text.embeddings.transformer import (
    PassageTokenizer,
    build_transformer,
    export_transformer,
)

logger = logging.getLogger(__name__)

BERT = "google-bert/bert-base-uncased"
_MAX_SCALING_SAMPLES = 50_000  # Passages from which the mean and scale are estimated.


@dataclass(eq=False, repr=False, kw_only=True)
class HBERT(SequenceClassifier):
    """A Bi-LSTM over a frozen encoder's passage vectors, or a fine-tuned encoder with label attention.

    Parameters
    ----------
    encoder : str or path
        A model's Hugging Face name or directory, or a .parquet file of precomputed vectors.
    finetune : bool
        Whether to train the encoder on the labels, with one attention per label over all of a document's
        tokens in place of the Bi-LSTM. `hidden` is then the attention's size, and `ranges` and `dropout` are
        unused. The saved model contains the encoder, whose weights can memorise training text. Token
        embeddings stay frozen, so they do not reveal which words were read.
    encoder_learning_rate : float
        AdamW's learning rate for the encoder, if `finetune`.
    passage_tokens : int
        The maximum passage length. The encoder's limit applies if it is lower.
    precision : {"auto", "float32"}
        The encoder's precision. "auto" is half precision where the hardware supports it.
    prompt : str or None
        The prefix of every passage. None for the encoder's default, and "" for no prefix.
    ranges : bool
        Whether to append min and max pooling of a passage's input token embeddings.
    hidden, dropout, epochs, batch_size, learning_rate, device, tokenizer, random_state
        As for `BiLSTM`.

    Examples
    --------
    >>> HBERT(passage_tokens=128, ranges=False)
    HBERT(passage_tokens=128, ranges=False)
    """

    name = "hbert"

    encoder: str | Path = BERT
    finetune: bool = False
    encoder_learning_rate: float = 5e-5
    passage_tokens: int = 96
    precision: Precision = "auto"
    prompt: str | None = None
    ranges: bool = True
    hidden: int = 192
    dropout: float = 0.5
    epochs: int = 12
    batch_size: int = 64
    learning_rate: float = 0.001
    device: str = "auto"
    tokenizer: Tokenizer | None = None
    random_state: int | None = 0

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), requires_encoder=True)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        constraints.require_boolean(self, "ranges", "finetune")
        constraints.require_positive(self, "encoder_learning_rate")
        is_trainable = not (self.finetune and str(self.encoder).lower().endswith(".parquet"))
        constraints.require_parameter(is_trainable, self, "encoder", "a model, as finetune is true")

    def prepare_corpus(self, corpus: Corpus) -> None:
        if not self.finetune:
            super().prepare_corpus(corpus)
            return
        corpus.prepare_terms(self.effective_tokenizer)
        self._make_sequences(corpus)

    def set_encoder(self, encoder: str) -> None:
        if self.finetune:
            raise InputError("This hbert model contains its fine-tuned encoder. Leave out --encoder.")
        super().set_encoder(encoder)

    def _make_sequences(self, corpus: Corpus, labels: NDArray | None = None) -> Sequences:
        if self.finetune:
            tokens = self._load_passage_tokenizer().tokenize_corpus(corpus, self.effective_tokenizer)
            return tokens.with_labels(labels)
        passages = EncoderSource(self).embed_passages(corpus)
        return Sequences.from_offsets(passages.vectors, passages.offsets, labels)

    def _load_passage_tokenizer(self) -> PassageTokenizer:
        if self.__sklearn_is_fitted__():
            return PassageTokenizer.from_arrays(self.arrays_)
        embedder, _ = EncoderSource(self).make_encoder().load_on_cpu()
        return PassageTokenizer.from_embedder(embedder, self.passage_tokens)

    def _fit_input_arrays(self, training: Sequences, seed: int) -> Arrays:
        if self.finetune:
            embedder, provenance = EncoderSource(self).make_encoder().load_on_cpu()
            self.fitted_on_ |= provenance
            return export_transformer(embedder, self.passage_tokens)
        sample = training.items[:: 1 + len(training.items) // _MAX_SCALING_SAMPLES].astype(np.float32)
        return {"embed.mean": sample.mean(axis=0), "embed.scale": np.maximum(sample.std(axis=0), 1e-6)}

    def _build_input_layer(self, arrays: Arrays) -> tuple[nn.Module, int]:
        return _Standardizer(arrays["embed.mean"], arrays["embed.scale"]), len(arrays["embed.mean"])

    def _build_network(self, arrays: Arrays, label_count: int) -> LabelNetwork:
        if not self.finetune:
            return super()._build_network(arrays, label_count)
        rate_factor = self.encoder_learning_rate / self.learning_rate
        return LabelAttentionNetwork(
            build_transformer(arrays), self.hidden, label_count, rate_factor, self.precision == "auto"
        ).set_device(self.fit_device)

    def _write_files(self, directory: Path) -> None:
        super()._write_files(directory)
        if self.finetune:
            logger.warning(
                "A fine-tuned encoder can memorise its training notes. Protect this model like them."
            )

    def _make_timing_inputs(self, corpus: Corpus) -> tuple[Sequences, Arrays]:
        if self.finetune:
            embedder, _ = EncoderSource(self).make_encoder().load_on_cpu()
            arrays = export_transformer(embedder, self.passage_tokens)
            return self._make_sequences(corpus, np.ones((len(corpus), 1))), arrays
        passages = EncoderSource(self).prepare_corpus(corpus)
        sequences = Sequences.from_offsets(passages.vectors, passages.offsets, np.ones((len(corpus), 1)))
        ones = np.ones(passages.vectors.shape[1], np.float32)
        return sequences, {"embed.mean": ones, "embed.scale": ones}


class _Standardizer(nn.Module):
    def __init__(self, mean: NDArray, scale: NDArray) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean))
        self.scale = nn.Buffer(torch.tensor(scale))

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.scale
