"""The Gaussian softmax model (Miao, Grefenstette and Blunsom, 2017), as the HDDM paper states it.

Proportions are softmax(W z) of a Gaussian z, and each topic is a free distribution over words. The loss is
the negative evidence lower bound, plus a normal prior on the topics' logits, without which small corpora are
overfitted. There are no word vectors and no diversity penalty. base.py lists the shared departures.
"""

from dataclasses import KW_ONLY, dataclass, replace

import torch
from scipy import sparse
from torch import Tensor, nn

from clinical_topics.estimators.tags import ModelTags
from clinical_topics.neural.sparse import SparseBatch
from clinical_topics.topics.variational import word_space
from clinical_topics.topics.variational.base import VariationalTopicModel
from clinical_topics.topics.variational.network import CountEncoder, GaussianPosterior, VariationalNetwork

_LEARNING_RATE_SCALE = 3  # Of the topics' logits, relative to the other weights.
_PRIOR_STD = 2.0  # Of the logits about their initial values.


class GSMNetwork(VariationalNetwork):
    first_logits: Tensor
    document_count: int

    def __init__(self, word_count: int, topic_count: int, hidden_size: int) -> None:
        super().__init__()
        self.encoder = CountEncoder(word_count, hidden_size)
        self.posterior = GaussianPosterior(hidden_size, topic_count)
        self.to_topics = nn.Linear(topic_count, topic_count)  # W
        nn.init.eye_(self.to_topics.weight)
        self.change = nn.Parameter(torch.zeros(topic_count, word_count))  # The offset from `first_logits`.
        self.register_buffer("first_logits", torch.zeros(topic_count, word_count))

    def compute_topics(self) -> list[Tensor]:
        return [self.first_logits.add(self.change, alpha=_LEARNING_RATE_SCALE).softmax(dim=1).T]

    def forward(self, batch: SparseBatch) -> tuple[list[Tensor], Tensor]:
        z, divergence = self.posterior.draw_latent(self.encoder(batch.counts))
        return [self.to_topics(z).softmax(dim=1)], divergence

    def compute_loss(self, batch: SparseBatch) -> Tensor:
        offsets = self.change.flatten()
        precision = (_LEARNING_RATE_SCALE / _PRIOR_STD) ** 2
        return super().compute_loss(batch) + offsets @ offsets * precision / (2 * self.document_count)


@dataclass(eq=False, repr=False)
class GSM(VariationalTopicModel):
    """The Gaussian softmax model: one level of topics, inferred by a variational autoencoder.

    Parameters
    ----------
    topics : int, default=128
        The number of topics.
    hidden : int, default=128
        The size of the encoder's hidden layer.
    steps : int, default=800
        The maximum number of training batches.
    learning_rate : float, default=0.01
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
    >>> from clinical_topics import GSM
    >>> texts = ["chest pain", "cough wheeze"] * 20
    >>> GSM(2, steps=10).fit_transform(texts).shape
    (40, 2)
    """

    name = "gsm"

    topics: int = 128
    _: KW_ONLY
    learning_rate: float = 0.01

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), hierarchical=False)

    def _build_network(self) -> GSMNetwork:
        return GSMNetwork(len(self.words_), self._level_sizes[0], self.hidden)

    def _initialize_network(self, network: GSMNetwork, counts: sparse.csr_array) -> None:
        word_vectors = word_space.compute_lsa_vectors(counts, min(self._level_sizes[0] + 1, 128))
        (centroids,) = word_space.find_level_centroids(counts, word_vectors, self._level_sizes)
        offsets = torch.tensor(word_space.TOPIC_NORM * centroids) @ torch.tensor(word_vectors).T
        network.first_logits = word_space.compute_log_frequencies(counts) + offsets
        network.document_count = counts.shape[0]
