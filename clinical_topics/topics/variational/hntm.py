"""Hierarchical neural topic modelling with manifold regularisation (Chen and others, 2021).

The finest proportions are softmax(W z) of a Gaussian z, and learned dependency matrices propagate them up the
levels. Words are drawn from every level, with weights from the encoder. The loss is the negative evidence
lower bound, plus penalties that give a child one parent and parents equal numbers of children, plus the L1
distance between a document's finest proportions and its nearest neighbour's.

Departures from the authors' code, beside those in base.py:

- The neighbour is the nearest document in the batch. A graph over the whole corpus takes quadratic time.
- A dependency matrix has free logits. The authors' two factors are wider than a level, so constrain nothing.
- z is as wide as the finest level, and W has a normal prior about the identity. A free W memorises a small
  corpus.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from clinical_topics.estimators.constraints import require_positive
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.neural.sparse import SparseBatch
from clinical_topics.topics.variational import word_space
from clinical_topics.topics.variational.base import VariationalTopicModel
from clinical_topics.topics.variational.network import (
    CountEncoder,
    GaussianPosterior,
    VariationalNetwork,
    find_strongest_parents,
)

_DISCRETENESS_WEIGHT = 0.1  # The authors' value.
_BALANCE_WEIGHT = 0.01  # The authors' value.
_INITIAL_LOGIT_SCALE = 6.0  # A dependency's initial logit is this times the cosine of child and parent.
_PRIOR_STD = 0.12  # Of W about the identity.


class HNTMNetwork(VariationalNetwork):
    mixes_all_levels = True

    def __init__(self, word_count: int, sizes: Sequence[int], hidden_size: int, manifold: float) -> None:
        super().__init__()
        self.sizes = sizes
        self.manifold_weight = manifold
        self.encoder = CountEncoder(word_count, hidden_size)
        self.posterior = GaussianPosterior(hidden_size, sizes[-1])
        self.to_topics = nn.Linear(sizes[-1], sizes[-1])  # W minus the identity.
        self.to_levels = nn.Linear(hidden_size, len(sizes))
        nn.init.zeros_(self.to_topics.weight)
        self.to_levels.bias.data = torch.arange(len(sizes), dtype=torch.float32)  # Finer levels start larger.
        self.embedded = word_space.EmbeddedTopics()
        self.links = nn.ParameterList(nn.Parameter() for _ in sizes[1:])  # The dependencies' logits.

    def compute_dependencies(self) -> list[Tensor]:
        """Compute, for each level below the top, each topic's distribution over the level above."""
        return [logits.softmax(dim=1) for logits in self.links]

    def find_parents(self) -> Tensor:
        return find_strongest_parents(self.compute_dependencies(), self.sizes)

    def compute_mixture_topics(self) -> Tensor:
        return self.embedded()

    def compute_topics(self) -> list[Tensor]:
        return list(self.embedded().split(list(self.sizes), dim=1))

    def _infer_levels(self, hidden: Tensor) -> tuple[list[Tensor], Tensor]:
        z, divergence = self.posterior.draw_latent(hidden)
        thetas = [(z + self.to_topics(z)).softmax(dim=1)]
        for dependency in reversed(self.compute_dependencies()):
            thetas.insert(0, thetas[0] @ dependency)
        return thetas, divergence

    def forward(self, batch: SparseBatch) -> tuple[list[Tensor], Tensor]:
        return self._infer_levels(self.encoder(batch.counts))

    def infer_mixture(self, batch: SparseBatch) -> tuple[Tensor, Tensor]:
        hidden = self.encoder(batch.counts)
        thetas, divergence = self._infer_levels(hidden)
        self._finest_theta = thetas[-1]
        level_weights = self.to_levels(hidden).softmax(dim=1)
        weights = [theta * level_weights[:, [level]] for level, theta in enumerate(thetas)]
        return torch.cat(weights, dim=1), divergence

    def compute_loss(self, batch: SparseBatch) -> Tensor:
        penalty = self.to_topics.weight.square().sum() / (2 * _PRIOR_STD**2 * self.embedded.document_count)
        loss = super().compute_loss(batch) + self.embedded.compute_penalty() + penalty
        for dependency in self.compute_dependencies():
            loss = (
                loss
                + _BALANCE_WEIGHT * dependency.sum(dim=0).norm()
                - _DISCRETENESS_WEIGHT * dependency.norm()
            )
        neighbours = find_nearest_neighbours(self.embedded.embed_documents(batch.counts))
        differences = self._finest_theta - self._finest_theta.index_select(0, neighbours)
        return loss + self.manifold_weight * differences.abs().sum(dim=1).mean()


def find_nearest_neighbours(unit_vectors: Tensor) -> Tensor:
    """Find, for each row, the other row with the highest cosine similarity."""
    return (unit_vectors @ unit_vectors.T).fill_diagonal_(-2).argmax(dim=1)


@dataclass(eq=False, repr=False, kw_only=True)
class HNTM(VariationalTopicModel):
    """The hierarchical neural topic model: levels of topics linked by learned dependency matrices.

    Parameters
    ----------
    topics : int or sequence of int, default=(32, 64, 128)
        The number of topics at each level, coarse to fine.
    manifold : float, default=1.0
        The weight of the distance between a document's proportions and its nearest neighbour's. 0 disables
        it.
    vectors : str or Path, optional
        A GloVe or word2vec file of initial word vectors, which is not needed after fitting. By default they
        come from a latent semantic analysis of the training counts.
    dimensions : int, default=128
        The size of the word vectors if `vectors` is None.
    hidden : int, default=128
        The size of the encoder's hidden layer.
    steps : int, default=800
        The maximum number of training batches.
    learning_rate : float, default=0.02
        AdamW's learning rate.
    device : str, default="auto"
        The training device: "cpu", "cuda" or "cuda:N". "auto" is the CPU. Inference always uses the CPU.
    vocabulary : int or list of str, optional
        The number of most frequent words to keep, or the exact words. By default, every word that at least 3
        training patients use.
    tokenizer : Tokenizer, optional
        Controls lemmatisation, excluded words and concept mapping.
    random_state : int or None, default=0
        The random seed.

    Attributes
    ----------
    components_ : ndarray of shape (topics, words)
        Each topic's distribution over `words_`, in the order of the feature columns.
    levels_, parents_ : ndarray of shape (topics,)
        Each topic's level (0 is the coarsest), and its parent's column (-1 at the top).
    words_ : list of str
        The vocabulary. `vocabulary_` maps each word to its index, and `displayable_words_` marks the words
        that at least 11 training patients use.
    validation_losses_ : ndarray
        The validation loss at each check.

    Examples
    --------
    >>> from clinical_topics import HNTM
    >>> texts = ["chest pain", "cough wheeze"] * 20
    >>> HNTM((2, 3), steps=10).fit_transform(texts).shape
    (40, 5)
    """

    name = "hntm"

    manifold: float = 1.0
    vectors: str | Path | None = None
    dimensions: int = 128

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), uses_word_vectors=True)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.manifold != 0:
            require_positive(self, "manifold")

    def _build_network(self) -> HNTMNetwork:
        return HNTMNetwork(len(self.words_), self._level_sizes, self.hidden, self.manifold)

    def _initialize_network(self, network: HNTMNetwork, counts: sparse.csr_array) -> None:
        word_vectors = word_space.initialize_word_vectors(self, counts)
        centroids = word_space.find_level_centroids(counts, word_vectors, self._level_sizes)
        network.embedded.initialize_vectors(counts, word_vectors, np.vstack(centroids))
        for logits, (parents, children) in zip(network.links, pairwise(centroids), strict=True):
            logits.data = torch.tensor(_INITIAL_LOGIT_SCALE * children @ parents.T)
