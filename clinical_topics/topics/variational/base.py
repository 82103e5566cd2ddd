"""The base class of the topic models that are variational autoencoders.

Each is trained on its evidence lower bound, and stopped by the completion perplexity of held-out documents.
Its features come from one deterministic pass of the encoder, at the posterior's mean.

Departures that they all share:

- Topics start at k-means clusters of the documents. Topics with similar initial values mostly stay
  duplicates.
- The KL term is annealed over the first steps. At full weight from the start, topics collapse.
- The encoder is one batch-normalised layer with word dropout, which keeps it from memorising a small corpus.
- Topic logits are offsets from the corpus's log word frequencies. Otherwise rare words are overfitted.
- A normal prior keeps the weights near their initial values. WHAI has its own prior instead.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.estimators.constraints import require_integer
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.neural import CPU, use_torch_seed
from clinical_topics.neural.sparse import SparseBatch
from clinical_topics.text import Corpus
from clinical_topics.threads import limit_torch_threads
from clinical_topics.topics.neural_base import (
    NeuralTopicModel,
    build_topic_arrays,
    export_weights,
    load_weights,
)
from clinical_topics.topics.variational.network import EPSILON, VariationalNetwork


@dataclass(eq=False, repr=False, kw_only=True)
class VariationalTopicModel(NeuralTopicModel):
    """Base class of the topic models that consist of one `VariationalNetwork`."""

    hidden: int = 128
    steps: int = 800

    @abstractmethod
    def _build_network(self) -> VariationalNetwork:
        """Build an untrained network from the parameters and `words_` alone, as loading calls this too."""

    @abstractmethod
    def _initialize_network(self, network: Any, counts: sparse.csr_array) -> None:
        """Set the initial weights that depend on the training `counts`. torch is seeded."""

    def _attach_inputs(self, network: Any, corpora: list[Corpus]) -> None:
        """Give `network` any input other than counts, for the training and then the validation documents."""

    def validate_parameters(self) -> None:
        super().validate_parameters()
        require_integer(self, "hidden", "steps")

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus | None) -> dict[str, NDArray]:
        counts = self._count_training_words(training.corpus)
        rng = np.random.default_rng(self.random_state)
        split = self._split_batches(counts, training, validation, rng, drop_unused_words=False)
        # A step is many small operations, so further threads would mostly wait for each other.
        with use_torch_seed(int(rng.integers(2**63)), self.fit_device), limit_torch_threads(1):
            network = self._build_network()
            self._initialize_network(network, counts)
            self._attach_inputs(network, [subset.corpus for subset in (training, validation) if subset])
            arrays = {"validation_losses": self._train_network(network, split, self.steps)}
            with torch.no_grad():
                topics = [beta.detach().clamp(min=EPSILON).numpy().T for beta in network.compute_topics()]
                if (parents := network.find_parents()) is not None:
                    arrays["parents"] = parents.numpy()
        return arrays | build_topic_arrays(topics) | export_weights(network, "network")

    def _restore_state(self, arrays: dict[str, NDArray]) -> None:
        super()._restore_state(arrays)
        with use_torch_seed(0, CPU):
            self._network = self._build_network()
        load_weights(self._network, arrays, "network")

    def _infer_batch(self, batch: SparseBatch) -> list[torch.Tensor]:
        return self._network(batch)[0]

    def mixture(self, counts: sparse.csr_array) -> NDArray[np.float32]:
        if not self._network.mixes_all_levels:
            return super().mixture(counts)
        return self._map_batches(counts, lambda batch: [self._network.infer_mixture(batch)[0]])
