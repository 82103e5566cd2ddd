"""The base class of `bilstm` and `hbert`: training, scoring and the estimate of the fit time."""

import time
from abc import abstractmethod
from numbers import Real

import numpy as np
import torch
from numpy.typing import NDArray

from clinical_topics.classifiers.base import Classifier
from clinical_topics.classifiers.label_network import LabelNetwork
from clinical_topics.classifiers.sequence_network import SequenceNetwork
from clinical_topics.errors import InputError
from clinical_topics.estimators import constraints
from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.estimators.targets import compute_prior_log_odds
from clinical_topics.neural import Schedule, choose_device, train_network, use_torch_seed
from clinical_topics.neural.sequences import Sequences
from clinical_topics.text import Corpus, Tokenizer
from clinical_topics.threads import limit_torch_threads

_MIN_BATCHES_PER_EPOCH = 40  # An epoch makes several passes over a small corpus.
_TIMED_BATCH_COUNT = 3


class SequenceClassifier(Classifier):
    """A `LabelNetwork` trained on the labels. `BiLSTM` documents the parameters."""

    hidden: int
    dropout: float
    epochs: int
    batch_size: int
    learning_rate: float
    device: str

    @property
    def effective_tokenizer(self) -> Tokenizer:
        return super().effective_tokenizer.with_plain_words()

    @abstractmethod
    def _make_sequences(self, corpus: Corpus, labels: NDArray | None = None) -> Sequences: ...

    @abstractmethod
    def _fit_input_arrays(self, training: Sequences, seed: int) -> Arrays:
        """Return the arrays that `_build_network` reads."""

    @abstractmethod
    def _build_input_layer(self, arrays: Arrays) -> tuple[torch.nn.Module, int]:
        """Return the network's first layer and its output size."""

    @abstractmethod
    def _make_timing_inputs(self, corpus: Corpus) -> tuple[Sequences, Arrays]:
        """Return dummy sequences and input arrays with the shapes that a fit on `corpus` would have."""

    def validate_parameters(self) -> None:
        super().validate_parameters()
        constraints.require_integer(self, "hidden", "epochs", "batch_size")
        constraints.require_integer(self, "random_state", minimum=0, optional=True)
        constraints.require_positive(self, "learning_rate")
        is_probability = isinstance(self.dropout, Real) and 0 <= float(self.dropout) < 1
        constraints.require_parameter(is_probability, self, "dropout", "at least 0 and below 1")
        choose_device(self.device)

    @property
    def fit_device(self) -> torch.device:
        """The device that training and scoring run on."""
        return choose_device(self.device)

    def seconds_per_fit(self, corpus: Corpus) -> float:
        """Estimate the duration of a fit with all its epochs, by timing a few batches.

        Parameters
        ----------
        corpus : Corpus
            The training texts.

        Returns
        -------
        float
            Seconds, excluding the training of word vectors and the encoding of passages.

        Examples
        --------
        >>> from clinical_topics import BiLSTM
        >>> BiLSTM(hidden=4, dimensions=4).seconds_per_fit(Corpus(["dry cough"] * 3)) > 0
        True
        """
        sequences, arrays = self._make_timing_inputs(corpus)
        batches = sequences.make_batches(self.batch_size, np.random.default_rng(0))
        if not batches:
            return 0.0
        quantiles = (np.arange(_TIMED_BATCH_COUNT) + 0.5) / _TIMED_BATCH_COUNT
        timed_batches = [batches[int(quantile * len(batches))] for quantile in quantiles]
        with use_torch_seed(0, self.fit_device):
            network = self._build_network(arrays, 1)
            for _ in range(2):  # The first iteration compiles the kernels.
                start_time = time.perf_counter()
                for batch in timed_batches:
                    network.backward(batch).item()
        elapsed_seconds = time.perf_counter() - start_time
        seconds_per_item = elapsed_seconds / sum(batch.lengths.sum() for batch in timed_batches)
        seconds_per_batch = seconds_per_item * sequences.lengths.sum() / len(batches)
        return float(seconds_per_batch * self._make_schedule(len(batches)).max_steps)

    def _make_schedule(self, batch_count: int) -> Schedule:
        epoch_steps = max(batch_count, _MIN_BATCHES_PER_EPOCH)
        return Schedule(self.epochs * epoch_steps, self.learning_rate, (epoch_steps + 1) // 2)

    def _build_network(self, arrays: Arrays, label_count: int) -> LabelNetwork:
        network = SequenceNetwork(*self._build_input_layer(arrays), self.hidden, label_count, self.dropout)
        return network.set_device(self.fit_device)

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus) -> Arrays:
        rng = np.random.default_rng(self.random_state)
        seed = int(rng.integers(2**31))
        training_sequences = self._make_sequences(training.corpus, training.labels)
        validation_sequences = self._make_sequences(validation.corpus, validation.labels)
        if not (batches := training_sequences.make_batches(self.batch_size, rng)):
            raise InputError(f"{self.name} needs training documents that have both text and a known label.")
        validation_batches = validation_sequences.make_batches(len(validation_sequences), rng)
        input_arrays = self._fit_input_arrays(training_sequences, seed)
        schedule = self._make_schedule(len(batches))
        label = f"{self.name} (seed {self.random_state})"
        with use_torch_seed(seed, self.fit_device):
            network = self._build_network(input_arrays, len(self.labels_))
            network.output.bias.data.copy_(torch.from_numpy(compute_prior_log_odds(training.labels)))
            self.validation_losses_ = train_network(
                network, batches, validation_batches, schedule, label=label
            )
        return input_arrays | {name: value.cpu().numpy() for name, value in network.state_dict().items()}

    def _restore_state(self, arrays: Arrays) -> None:
        with use_torch_seed(0, self.fit_device):
            self.network_ = self._build_network(arrays, len(self.labels_)).eval()
        state = {name: torch.tensor(arrays[name]) for name in self.network_.state_dict()}
        self.network_.load_state_dict(state)

    def _compute_logits(self, corpus: Corpus) -> NDArray:
        with limit_torch_threads():
            return self.network_.compute_logits(self._make_sequences(corpus)).astype(np.float64)
