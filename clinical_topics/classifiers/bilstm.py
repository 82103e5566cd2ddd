"""The Bi-LSTM baseline, on fine-tuned word vectors of every word in the note."""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from clinical_topics.classifiers.sequence_classifier import SequenceClassifier
from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.estimators.word_vector_source import WordVectorSource
from clinical_topics.neural.sequences import Sequences
from clinical_topics.text import Corpus, Tokenizer
from clinical_topics.text.languages import load_stop_words
from clinical_topics.text.skip_gram import train_word_vectors
from clinical_topics.text.vocabulary import MIN_GROUPS, select_vocabulary
from clinical_topics.text.word_vectors import read_word_vectors

_UNKNOWN_WORD_ID = 0  # `words_[i]` has id i + 1.
_WORD_DROPOUT_RATE = 0.1
_INITIAL_VECTOR_STD = 0.5


@dataclass(eq=False, repr=False, kw_only=True)
class BiLSTM(SequenceClassifier):
    """A Bi-LSTM over the whole note, including stop words.

    Parameters
    ----------
    vectors : str, path or None
        A GloVe, word2vec or fastText file, which may be gzipped. It is read as binary word2vec if its
        extension is .bin, and otherwise as UTF-8 text. A word that it lacks starts from the mean vector, and
        a saved model does not need it. None trains skip-gram vectors on the training texts.
    dimensions : int
        The size of the word vectors if there is no file.
    hidden : int
        The hidden size of each direction.
    dropout : float
        The dropout rate on the inputs and the pooled states.
    epochs : int
        The maximum number of epochs. Validation AUC is checked twice in each. An epoch is at least 40
        batches.
    batch_size : int
        Documents per step.
    learning_rate : float
        AdamW's learning rate.
    device : str
        "auto" for CUDA if it is available, or a torch device name.
    tokenizer : Tokenizer or None
        Lemmatizes, excludes words or maps concepts.
    random_state : int or None
        The seed.

    Notes
    -----
    Excluded words, and those of fewer than 3 training patients, are read as one unknown word. The
    `vocabulary` of [text] does not apply. The LSTM's states are pooled by their maximum and mean, and unknown
    labels are left out of the loss.

    A batch that does not fit in memory is run in chunks whose gradients are added. On CUDA, training is in
    mixed precision with deterministic algorithms, and scoring is in float32.

    Examples
    --------
    >>> texts = [f"{word} {day}" for day in range(20) for word in ("cough", "stent")]
    >>> model = BiLSTM(dimensions=4, hidden=4, epochs=1).fit(texts, [1, 0] * 20)
    >>> model.predict_proba(["dry cough"]).shape
    (1, 2)
    """

    name = "bilstm"

    vectors: str | Path | None = None
    dimensions: int = 100
    hidden: int = 96
    dropout: float = 0.25
    epochs: int = 6
    batch_size: int = 32
    learning_rate: float = 0.004
    device: str = "auto"
    tokenizer: Tokenizer | None = None
    random_state: int | None = 0

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), uses_word_vectors=True)

    def prepare_corpus(self, corpus: Corpus) -> None:
        super().prepare_corpus(corpus)
        corpus.get_tokens(self.effective_tokenizer)

    def _select_vocabulary(self, corpus: Corpus) -> list[str]:
        """Return the default vocabulary plus the stop words and single letters that it omits."""
        tokenizer = self.effective_tokenizer
        counts = corpus.get_counts(tokenizer)
        stop_words = load_stop_words(tokenizer.language)
        is_common = counts.count_groups_per_term(corpus.groups) >= MIN_GROUPS
        words = {term for term in compress(counts.terms, is_common) if len(term) == 1 or term in stop_words}
        words.update(select_vocabulary(corpus, tokenizer, None))
        return sorted(words - {word for entry in tokenizer.exclude for word in entry.lower().split()})

    def _make_sequences(self, corpus: Corpus, labels: NDArray | None = None) -> Sequences:
        tokens = corpus.get_tokens(self.effective_tokenizer)
        word_ids = np.array([self.vocabulary_.get(term, -1) + 1 for term in tokens.terms], np.int32)
        return Sequences.from_offsets(word_ids[tokens.ids], tokens.offsets, labels)

    def _fit_input_arrays(self, training: Sequences, seed: int) -> Arrays:
        if self.vectors is None:
            documents = np.split(training.items, training.starts[1:])
            vectors = train_word_vectors(documents, len(self.words_) + 1, self.dimensions, seed)[1:]
        else:
            vectors = WordVectorSource(self).read_vectors()
        centered = vectors - np.nanmean(vectors, axis=0)
        centered *= _INITIAL_VECTOR_STD / (np.nanstd(centered) or 1)
        return {"embed.weight": np.pad(np.nan_to_num(centered), [(1, 0), (0, 0)])}

    def _build_input_layer(self, arrays: Arrays) -> tuple[nn.Module, int]:
        vectors = torch.tensor(arrays["embed.weight"])
        return _WordDropoutEmbedding.from_pretrained(vectors, freeze=False), vectors.shape[1]

    def _make_timing_inputs(self, corpus: Corpus) -> tuple[Sequences, Arrays]:
        tokens = corpus.get_tokens(self.effective_tokenizer)
        words = self._select_vocabulary(corpus)
        dimensions = self.dimensions
        if self.vectors is not None:
            dimensions = read_word_vectors(WordVectorSource(self).get_path(), words).shape[1]
        sequences = Sequences.from_offsets(tokens.ids % len(words), tokens.offsets, np.ones((len(corpus), 1)))
        return sequences, {"embed.weight": np.ones((len(words), dimensions), np.float32)}


class _WordDropoutEmbedding(nn.Embedding):
    def forward(self, word_ids: Tensor) -> Tensor:
        if self.training:
            is_dropped = torch.rand(word_ids.shape, device=word_ids.device) < _WORD_DROPOUT_RATE
            word_ids = word_ids.masked_fill(is_dropped, _UNKNOWN_WORD_ID)
        return super().forward(word_ids)
