"""The base class of topic models trained with torch: batching, early stopping and inference."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from clinical_topics.estimators.constraints import require_parameter, require_positive
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.model_selection import GroupSampler
from clinical_topics.neural import CPU, Schedule, TrainableNetwork, choose_device, train_network
from clinical_topics.neural.sparse import SparseBatch, convert_for_inference, make_batches
from clinical_topics.threads import limit_torch_threads
from clinical_topics.topics.base import TopicModel, parse_level_sizes

_INFERENCE_BATCH_SIZE = 1024
_MAX_VALIDATION_BATCHES = 8  # Validating on every batch would take time quadratic in the corpus size.


@dataclass(frozen=True)
class BatchSplit:
    """`holdout` has the training documents reserved for validation, if the caller gave no validation set."""

    training: list[SparseBatch]
    validation: list[SparseBatch]
    holdout: list[SparseBatch]


@dataclass(eq=False, repr=False)
class NeuralTopicModel(TopicModel):
    """Base class of the topic models that torch trains, with early stopping on held-out documents."""

    topics: int | Sequence[int] = (32, 64, 128)
    _: KW_ONLY
    learning_rate: float = 0.02
    device: str = "auto"

    @abstractmethod
    def _infer_batch(self, batch: SparseBatch) -> list[Tensor]:
        """Infer each level's proportions for `batch`."""

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), hierarchical=True)

    @property
    def fit_device(self) -> torch.device:
        """The device that training runs on. "auto" is the CPU, because no GPU is measured to be faster."""
        return choose_device(self.device, prefer_gpu=False)

    @property
    def _level_sizes(self) -> list[int]:
        return parse_level_sizes(self)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        is_supported = len(self._level_sizes) == 1 or self.get_model_tags().hierarchical
        require_parameter(is_supported, self, "topics", "one integer, as the model has one level")
        require_positive(self, "learning_rate")
        choose_device(self.device, prefer_gpu=False)

    def _split_batches(
        self,
        counts: sparse.csr_array,
        training: LabeledCorpus,
        validation: LabeledCorpus | None,
        rng: np.random.Generator,
        drop_unused_words: bool,
    ) -> BatchSplit:
        """Batch the documents. Row indices run through `counts`, and continue through `validation`."""
        batch_size = _choose_batch_size(counts)
        if validation is None:
            is_validation = GroupSampler.from_corpus(training.corpus).draw_validation_mask(rng)
        else:
            counts = sparse.vstack([counts, self.count_words(validation.corpus)], format="csr")
            is_validation = np.arange(counts.shape[0]) >= len(training.corpus)
        has_words = np.diff(counts.indptr) > 0
        is_validation &= (has_words & ~is_validation).any()
        masks = has_words & ~is_validation, has_words & is_validation
        row_sets = [rng.permutation(np.flatnonzero(mask)) for mask in masks]
        batches, held_out = (
            make_batches(counts, rows, batch_size, self.fit_device, drop_unused_words) for rows in row_sets
        )
        return BatchSplit(batches, held_out[:_MAX_VALIDATION_BATCHES], held_out if validation is None else [])

    def _train_network(self, network: TrainableNetwork, split: BatchSplit, max_steps: int) -> NDArray:
        """Train `network`, move it to the CPU, and return the validation loss at each check."""
        label = f"{self.name} (seed {self.random_state})"
        schedule = Schedule(max_steps, self.learning_rate, max_stalled_checks=4)
        network.to(self.fit_device)
        losses = train_network(
            network, split.training, split.validation, schedule, label=label, holdout_batches=split.holdout
        )
        network.to(CPU)
        return np.array(losses)

    def _restore_state(self, arrays: dict[str, NDArray]) -> None:
        super()._restore_state(arrays)
        self.validation_losses_ = arrays["validation_losses"]

    def infer_proportions(self, counts: sparse.csr_array) -> NDArray[np.float32]:
        return self._map_batches(counts, self._infer_batch)

    def _map_batches(self, counts: sparse.csr_array, infer: Callable[[SparseBatch], list[Tensor]]) -> NDArray:
        """Apply `infer` to `counts` on the CPU, so that features do not depend on the training device."""
        features = np.empty((counts.shape[0], len(self.levels_)), np.float32)
        with torch.no_grad(), limit_torch_threads(1):
            for start in range(0, len(features), _INFERENCE_BATCH_SIZE):
                block = convert_for_inference(counts[start : start + _INFERENCE_BATCH_SIZE])
                batch = SparseBatch(block, torch.arange(counts.shape[1]), start + torch.arange(len(block)))
                features[start : start + len(block)] = torch.cat(infer(batch), dim=1).numpy()
        return features


def build_topic_arrays(level_weights: Sequence[NDArray]) -> dict[str, NDArray]:
    """Build "components" and "levels" from each level's unnormalised weights, topics x words."""
    weights = np.vstack(level_weights)
    return {
        "components": (weights / weights.sum(axis=1, keepdims=True, dtype=np.float64)).astype(np.float32),
        "levels": np.repeat(np.arange(len(level_weights)), [len(level) for level in level_weights]),
    }


def export_weights(network: nn.Module, prefix: str) -> dict[str, NDArray]:
    return {f"{prefix}.{name}": value.numpy() for name, value in network.state_dict().items()}


def load_weights(network: nn.Module, arrays: dict[str, NDArray], prefix: str) -> None:
    """Invert `export_weights`, in evaluation mode. `arrays` sets the shapes, which may depend on the data."""
    for name, value in network.eval().state_dict(keep_vars=True).items():
        value.data = torch.tensor(arrays[f"{prefix}.{name}"])


def _choose_batch_size(counts: sparse.csr_array) -> int:
    """Return up to 512 documents: fewer if they are long, or too few to make 16 batches."""
    document_count = counts.shape[0]
    return int(np.clip(min(document_count / 16, 40_000 * document_count / counts.nnz), 16, 512))
