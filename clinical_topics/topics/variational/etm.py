"""The embedded topic model (Dieng, Ruiz and Blei, 2020).

A topic is a vector in the word embedding space, and proportions are softmax(z) of a Gaussian z. The loss is
the negative evidence lower bound, plus a normal prior on the word vectors.

Departure, beside those in base.py: the KL term is multiplied by `kl_weight`. Every topic in use adds to the
KL, so under the paper's bound many topics of a large model go unused and become duplicates.
"""

from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

from scipy import sparse
from torch import Tensor

from clinical_topics.estimators.constraints import require_positive
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.neural.sparse import SparseBatch
from clinical_topics.topics.variational import word_space
from clinical_topics.topics.variational.base import VariationalTopicModel
from clinical_topics.topics.variational.network import CountEncoder, GaussianPosterior, VariationalNetwork


class ETMNetwork(VariationalNetwork):
    def __init__(self, word_count: int, topic_count: int, hidden_size: int, kl_weight: float) -> None:
        super().__init__()
        self.kl_weight = kl_weight
        self.encoder = CountEncoder(word_count, hidden_size)
        self.posterior = GaussianPosterior(hidden_size, topic_count)
        self.embedded = word_space.EmbeddedTopics()

    def compute_topics(self) -> list[Tensor]:
        return [self.embedded()]

    def forward(self, batch: SparseBatch) -> tuple[list[Tensor], Tensor]:
        z, divergence = self.posterior.draw_latent(self.encoder(batch.counts))
        return [z.softmax(dim=1)], self.kl_weight * divergence

    def compute_loss(self, batch: SparseBatch) -> Tensor:
        return super().compute_loss(batch) + self.embedded.compute_penalty()


@dataclass(eq=False, repr=False)
class ETM(VariationalTopicModel):
    """The embedded topic model: one level of topics that are vectors in the word embedding space.

    Parameters
    ----------
    topics : int, default=128
        The number of topics.
    kl_weight : float, default=0.3
        The weight of the KL term. 1 is the paper's bound.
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
    >>> from clinical_topics import ETM
    >>> texts = ["chest pain", "cough wheeze"] * 20
    >>> ETM(2, steps=10).fit_transform(texts).shape
    (40, 2)
    """

    name = "etm"

    topics: int = 128
    _: KW_ONLY
    kl_weight: float = 0.3
    vectors: str | Path | None = None
    dimensions: int = 128

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), hierarchical=False, uses_word_vectors=True)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        require_positive(self, "kl_weight")

    def _build_network(self) -> ETMNetwork:
        return ETMNetwork(len(self.words_), self._level_sizes[0], self.hidden, self.kl_weight)

    def _initialize_network(self, network: ETMNetwork, counts: sparse.csr_array) -> None:
        word_vectors = word_space.initialize_word_vectors(self, counts)
        (centroids,) = word_space.find_level_centroids(counts, word_vectors, self._level_sizes)
        network.embedded.initialize_vectors(counts, word_vectors, centroids)
