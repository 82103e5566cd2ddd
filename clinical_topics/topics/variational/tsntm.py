"""The tree-structured neural topic model (Isonuma, Mori, Bollegala and Sakata, 2020).

Each word draws a path from the root and a level on it, both by stick breaking (tsntm_tree.py) from a Gaussian
z. Topics are vectors, as in ETM. The loss is the negative evidence lower bound, plus a normal prior on the
word vectors. The level temperature and the sentence embedding are from Re:infer's article on the model.

Departures, beside those in base.py:

- The initial tree has half of each level's maximum size, and changes until the learning rate decays.
- The thresholds for growing and pruning follow `topics`, so that the caller can bound the tree's size.
- Stick logits are offset so that zeros give a uniform distribution. Otherwise late siblings start near zero.
- There is no diversity penalty, and no temperature on a level's words.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import normalize

from clinical_topics.errors import InputError
from clinical_topics.estimators.constraints import require_positive
from clinical_topics.estimators.encoder_source import EncoderSource
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.neural.sparse import SparseBatch
from clinical_topics.text import Corpus
from clinical_topics.text.embeddings import Precision
from clinical_topics.topics.base import parse_rooted_level_sizes
from clinical_topics.topics.variational import word_space
from clinical_topics.topics.variational.base import VariationalTopicModel
from clinical_topics.topics.variational.network import CountEncoder, GaussianPosterior, VariationalNetwork
from clinical_topics.topics.variational.tsntm_tree import LATENT_SIZE, StickBreakingTree

_TREE_UPDATE_INTERVAL = 20  # Steps.


class TSNTMNetwork(VariationalNetwork):
    mixes_all_levels = True
    embeddings: Tensor | None  # The sentence embeddings of the documents being fitted, by row.
    token_counts: Tensor  # Per slot, since the last tree update.

    def __init__(self, word_count: int, sizes: Sequence[int], hidden_size: int, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        self.encoder = CountEncoder(word_count, hidden_size)
        self.posterior = GaussianPosterior(hidden_size, LATENT_SIZE)
        self.tree = StickBreakingTree(sizes)
        self.embedded = word_space.EmbeddedTopics()
        self.from_sentence = nn.Parameter()
        self.register_buffer("embeddings", None, persistent=False)
        self.register_buffer("token_counts", torch.zeros(sum(sizes)), persistent=False)

    def initialize_tree(self, counts: sparse.csr_array, word_vectors: NDArray) -> None:
        """Fill half of each level's slots with cluster centroids, each attached to the nearest one above."""
        sizes = [max(min(size, 3), size // 2) for size in self.tree.sizes[1:]]
        root = np.zeros_like(word_vectors[:1])
        levels = [root, *word_space.find_level_centroids(counts, word_vectors, sizes)]
        centroids = np.zeros((len(self.tree.level), word_vectors.shape[1]))
        starts = np.cumsum([0, *self.tree.sizes])
        nodes = np.arange(sizes[-1])
        for level, (parent_centroids, level_centroids) in reversed(list(enumerate(pairwise(levels), 1))):
            parents = (level_centroids[nodes] @ parent_centroids.T).argmax(axis=1)
            for node, parent in zip(starts[level] + nodes, starts[level - 1] + parents, strict=True):
                self.tree.attach_node(int(node), int(parent))
            centroids[starts[level] + nodes] = level_centroids[nodes]
            nodes = np.unique(parents)
        self.embedded.initialize_vectors(counts, word_vectors, centroids)

    def compute_topics(self) -> list[Tensor]:
        sizes = [len(nodes) for nodes in self.tree.find_nodes()]
        return list(self.compute_mixture_topics().split(sizes, dim=1))

    def compute_mixture_topics(self) -> Tensor:
        return self.embedded(torch.cat(self.tree.find_nodes()))

    def find_parents(self) -> Tensor:
        nodes = torch.cat(self.tree.find_nodes())
        return torch.cat([torch.tensor([-1]), torch.searchsorted(nodes, self.tree.parent[nodes[1:]])])

    def _draw_latent(self, batch: SparseBatch, embeddings: Tensor | None) -> tuple[Tensor, Tensor]:
        if embeddings is None and self.from_sentence.numel():
            raise InputError("tsntm with an encoder reads more than word counts, so it has no perplexity.")
        extra_input = 0.0 if embeddings is None else embeddings[batch.rows] @ self.from_sentence
        return self.posterior.draw_latent(self.encoder(batch.counts, extra_input))

    def forward(self, batch: SparseBatch, embeddings: Tensor | None = None) -> tuple[list[Tensor], Tensor]:
        z, divergence = self._draw_latent(batch, embeddings)
        return self.tree.compute_path_probabilities(z), divergence

    def infer_mixture(self, batch: SparseBatch) -> tuple[Tensor, Tensor]:
        z, divergence = self._draw_latent(batch, self.embeddings)
        paths = torch.cat(self.tree.compute_path_probabilities(z), dim=1)
        nodes = torch.cat(self.tree.find_nodes())
        if self.training:
            self._last_step = batch.counts, nodes, paths.detach()
        level_probabilities = self.tree.compute_level_probabilities(z, self.temperature)
        return paths * level_probabilities[:, self.tree.level[nodes]], divergence

    def compute_loss(self, batch: SparseBatch) -> Tensor:
        return super().compute_loss(batch) + self.embedded.compute_penalty()

    def update_after_step(self, rate_factor: float) -> None:
        """Count the tokens through each node. Until the learning rate decays, prune and grow the tree."""
        counts, nodes, paths = self._last_step
        self.token_counts[nodes] += counts.sum_rows(counts.values)[:, 0] @ paths
        # The tree changes on the step after a validation check, so that no check sees an untrained node.
        if self.step_count % _TREE_UPDATE_INTERVAL != 1 or rate_factor < 1:
            return
        usage = self.token_counts / self.token_counts[0]
        self.tree.prune_branches(usage)
        documents = self.embedded.embed_documents(counts)
        documents = normalize(documents - documents.mean(dim=0))
        vectors = self.embedded.topics
        for parent in self.tree.find_nodes_to_expand(usage):
            # A new branch starts at a document that uses its parent and is far from every leaf.
            distances = 1 - (documents @ normalize(vectors[self.tree.find_nodes()[-1]]).T).amax(dim=1)
            weights = (paths[:, torch.searchsorted(nodes, parent)] * distances).nan_to_num() ** 4 + 1e-20
            vectors[self.tree.add_branch(parent)] = word_space.TOPIC_NORM * documents[weights.multinomial(1)]
        self.token_counts.zero_()


@dataclass(eq=False, repr=False)
class TSNTM(VariationalTopicModel):
    """The tree-structured neural topic model: a tree of topics that grows and is pruned during training.

    A node's feature is the proportion of a document's paths that go through it.

    Parameters
    ----------
    topics : int or sequence of int, default=128
        The maximum number of nodes at each level below the root. An integer is the maximum number of leaves,
        under a quarter as many inner nodes. The fitted tree can be smaller.
    temperature : float, default=0.1
        The multiplier of the levels' logits. Lower values spread a path's words more evenly over its levels.
    vectors : str or Path, optional
        A GloVe or word2vec file of initial word vectors, which is not needed after fitting. By default they
        come from a latent semantic analysis of the training counts.
    dimensions : int, default=128
        The size of the word vectors if `vectors` is None.
    encoder : str or Path, optional
        A sentence-transformers model, or a .parquet file of vectors. Its embedding of a text is read beside
        the word counts, and the model then has no perplexity.
    precision : {"auto", "float32"}, default="auto"
        The encoder's precision. "auto" is half precision if the hardware supports it.
    prompt : str, optional
        The prefix of every passage. None is the encoder's own, and "" is no prefix.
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
    >>> from clinical_topics import TSNTM
    >>> texts = ["chest pain", "cough wheeze"] * 20
    >>> TSNTM([2], steps=10).fit_transform(texts).shape
    (40, 3)
    """

    name = "tsntm"

    topics: int | Sequence[int] = 128
    _: KW_ONLY
    temperature: float = 0.1
    vectors: str | Path | None = None
    dimensions: int = 128
    encoder: str | Path | None = None
    precision: Precision = "auto"
    prompt: str | None = None

    def get_model_tags(self) -> ModelTags:
        has_encoder = self.encoder is not None
        tags = replace(super().get_model_tags(), uses_word_vectors=True)
        return replace(tags, requires_encoder=has_encoder, supports_perplexity=not has_encoder)

    @property
    def _level_sizes(self) -> list[int]:
        return parse_rooted_level_sizes(self)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        require_positive(self, "temperature")

    def get_settings(self) -> dict[str, Any]:
        """Omit `encoder` if it is None, as the manifests of saved models do."""
        settings = super().get_settings()
        return {key: value for key, value in settings.items() if (key, value) != ("encoder", None)}

    def _build_network(self) -> TSNTMNetwork:
        return TSNTMNetwork(len(self.words_), self._level_sizes, self.hidden, self.temperature)

    def _initialize_network(self, network: TSNTMNetwork, counts: sparse.csr_array) -> None:
        network.initialize_tree(counts, word_space.initialize_word_vectors(self, counts))

    def _attach_inputs(self, network: TSNTMNetwork, corpora: list[Corpus]) -> None:
        if self.encoder is not None:
            network.embeddings = torch.cat([self._embed_documents(corpus) for corpus in corpora])
            network.from_sentence.data = torch.zeros(network.embeddings.shape[1], self.hidden)

    def _embed_documents(self, corpus: Corpus) -> Tensor:
        return torch.tensor(EncoderSource(self).embed_passages(corpus).documents())

    def _transform(self, corpus: Corpus) -> NDArray[np.float32]:
        embeddings = None if self.encoder is None else self._embed_documents(corpus)
        counts = self._count_weighted_words(corpus)
        return self._map_batches(counts, lambda batch: self._network(batch, embeddings)[0])
