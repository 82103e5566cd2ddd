"""The sawtooth factorial topic embeddings guided gamma belief network (Duan and others, 2021).

Words and the topics of every level are vectors in one space, and a level's loadings are the softmax of its
vectors' dot products with the vectors below. AdamW fits every parameter. gamma_network.py has the generative
model, the loss and the departures from the paper. The loss here adds a normal prior on the word vectors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import torch
from scipy import sparse
from torch import Tensor, nn

from clinical_topics.estimators.constraints import require_positive
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.neural.sparse import SparseBatch
from clinical_topics.topics.variational import word_space
from clinical_topics.topics.variational.base import VariationalTopicModel
from clinical_topics.topics.variational.gamma_network import GammaNetwork, Weibull, split_shape_and_mean


class SawETMNetwork(GammaNetwork):
    def __init__(self, word_count: int, sizes: Sequence[int], hidden_size: int, kl_weight: float) -> None:
        super().__init__(word_count, sizes, hidden_size, kl_weight)
        self.embedded = word_space.EmbeddedTopics()
        self.upper = nn.ParameterList(nn.Parameter() for _ in sizes[1:])  # The upper levels' topic vectors.
        self.from_above = nn.ModuleList(nn.Linear(size, 2 * size, bias=False) for size in sizes[1:])
        for weight in self.from_above.parameters():
            nn.init.zeros_(weight)

    def compute_loadings(self) -> list[Tensor]:
        """Use each level's vectors in its own loadings and in those of the level above (the sawtooth)."""
        pairs = pairwise([*self.upper, self.embedded.topics])
        return [*((children @ parents.T).softmax(dim=0) for parents, children in pairs), self.embedded()]

    def encode_upward(self, layer: nn.Module, hidden: Tensor) -> Tensor:
        """Apply `layer` with a residual connection, so that the words' signal reaches the top level."""
        return hidden + layer(hidden).relu()

    def infer_posterior(self, level: int, hidden: Tensor, prior_shape: Tensor) -> Weibull:
        """Apply one linear layer to the concatenation of `hidden` and `prior_shape`."""
        output = self.from_text[level](hidden)
        if level:
            output = output + self.from_above[level - 1](prior_shape.log1p())
        return Weibull(*split_shape_and_mean(output))

    def compute_loss(self, batch: SparseBatch) -> Tensor:
        return super().compute_loss(batch) + self.embedded.compute_penalty()


@dataclass(eq=False, repr=False, kw_only=True)
class SawETM(VariationalTopicModel):
    """The sawtooth embedded topic model: a gamma belief network over word and topic vectors.

    Parameters
    ----------
    topics : int or sequence of int, default=(32, 64, 128)
        The number of topics at each level, coarse to fine. On a few hundred texts, use fewer than the
        default, or many upper topics are duplicates.
    kl_weight : float, default=0.15
        The weight of the finest level's KL term. The next level's is its square, and so on. 1 is the
        paper's bound.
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
    >>> from clinical_topics import SawETM
    >>> texts = ["chest pain", "cough wheeze"] * 20
    >>> SawETM((2, 3), steps=10).fit_transform(texts).shape
    (40, 5)
    """

    name = "sawetm"

    kl_weight: float = 0.15
    vectors: str | Path | None = None
    dimensions: int = 128

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), uses_word_vectors=True)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        require_positive(self, "kl_weight")

    def _build_network(self) -> SawETMNetwork:
        return SawETMNetwork(len(self.words_), self._level_sizes, self.hidden, self.kl_weight)

    def _initialize_network(self, network: SawETMNetwork, counts: sparse.csr_array) -> None:
        word_vectors = word_space.initialize_word_vectors(self, counts)
        *upper_levels, finest_level = word_space.find_level_centroids(counts, word_vectors, self._level_sizes)
        network.embedded.initialize_vectors(counts, word_vectors, finest_level)
        for vectors, centroids in zip(network.upper, upper_levels, strict=True):
            vectors.data = torch.tensor(word_space.TOPIC_NORM * centroids)
