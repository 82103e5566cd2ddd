"""Weibull hybrid autoencoding inference (Zhang, Chen, Guo and Zhou, 2018).

AdamW fits the encoder. The loadings have Dirichlet priors, and are sampled by topic-layer-adaptive stochastic
gradient Riemannian MCMC (TLASGR) from counts that are propagated up the levels. gamma_network.py has the
generative model, the loss and the departures from the paper. The sampler has two more:

- It uses expected counts instead of sampled ones.
- Its noise is clipped symmetrically. Reflection at zero would add mass to every word of every topic.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from scipy import sparse
from torch import Tensor, nn

from clinical_topics.estimators.constraints import require_positive
from clinical_topics.neural.sparse import SparseCounts
from clinical_topics.topics.variational import word_space
from clinical_topics.topics.variational.base import VariationalTopicModel
from clinical_topics.topics.variational.gamma_network import GammaNetwork, Weibull, split_shape_and_mean

_STEP_SIZE = 0.2  # The sampler's epsilon, at the full learning rate.
_AVERAGING_WEIGHT = 0.05  # Of the latest sample in the moving average.
_LSA_DIMENSIONS = 128  # Of the space in which the initial topics are clustered.


class LoadingSampler(nn.Module):
    """The Markov chain of one level's loadings, each column on the simplex."""

    sample: Tensor
    average: Tensor
    information: Tensor  # M: a moving average of each topic's token count, which scales its step size.

    def __init__(self, smoothing: float) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.register_buffer("average", torch.empty(0))
        self.register_buffer("sample", None, persistent=False)
        self.register_buffer("information", None, persistent=False)

    def update_sample(self, counts: Tensor, step_size: float) -> None:
        """Take one TLASGR step, given a batch's token `counts` per loading, scaled to the corpus size."""
        totals = counts.add_(self.smoothing).sum(dim=0)
        self.information = totals if self.information is None else self.information.lerp(totals, step_size)
        step_sizes = step_size / self.information
        mean = counts.mul_(step_sizes).addcmul_(self.sample, 1 - step_sizes * totals)
        noise = (2 * step_sizes * self.sample).sqrt_().mul_(torch.randn_like(mean))
        self.sample = noise.clamp_(-mean, mean).add_(mean)
        self.sample /= self.sample.sum(dim=0)
        self.average.lerp_(mean, _AVERAGING_WEIGHT)


class WHAINetwork(GammaNetwork):
    document_count: int

    def __init__(
        self, word_count: int, sizes: Sequence[int], hidden_size: int, kl_weight: float, smoothing: float
    ) -> None:
        super().__init__(word_count, sizes, hidden_size, kl_weight)
        self.chains: Any = nn.ModuleList(LoadingSampler(smoothing) for _ in sizes)

    def compute_loadings(self) -> list[Tensor]:
        return [chain.sample if self.training else chain.average for chain in self.chains]

    def encode_upward(self, layer: nn.Module, hidden: Tensor) -> Tensor:
        return nn.functional.elu(layer(hidden))

    def infer_posterior(self, level: int, hidden: Tensor, prior_shape: Tensor) -> Weibull:
        """Add `prior_shape` to the encoder's shape, as in a conjugate gamma posterior."""
        shape, mean = split_shape_and_mean(self.from_text[level](hidden))
        return Weibull(shape + prior_shape if level else shape, mean)

    def update_after_step(self, rate_factor: float) -> None:
        counts, thetas = self._last_step
        augmented_counts = compute_augmented_counts(counts, thetas, self.compute_loadings())
        for chain, level_counts in zip(self.chains, augmented_counts, strict=True):
            chain.update_sample(level_counts * (self.document_count / len(counts)), _STEP_SIZE * rate_factor)


def compute_augmented_counts(
    counts: SparseCounts, thetas: list[Tensor], loadings: list[Tensor]
) -> list[Tensor]:
    """Compute the expected token count of each element of each level's `loadings`.

    A word's tokens are distributed over the finest topics. Of a topic's m tokens in a document, the level
    above receives the table count of m customers in a Chinese restaurant process, and distributes those in
    turn.
    """
    ratios = counts.values / (counts.sampled_matmul(thetas[-1], loadings[-1]) + 1e-20)
    augmented_counts = [loadings[-1] * counts.transpose_matmul(ratios, thetas[-1])]
    topic_counts = thetas[-1] * counts.matmul(ratios, loadings[-1])
    for theta, phi in zip(thetas[-2::-1], loadings[-2::-1], strict=True):
        shape = theta @ phi.T + 1e-6
        customers = (topic_counts + torch.rand_like(topic_counts)).floor()
        ratios = (shape + customers).digamma() - shape.digamma()  # The expected table count / shape.
        augmented_counts.insert(0, phi * (ratios.T @ theta))
        topic_counts = theta * (ratios @ phi)
    return augmented_counts


@dataclass(eq=False, repr=False, kw_only=True)
class WHAI(VariationalTopicModel):
    """Weibull hybrid autoencoding inference: a gamma belief network whose loadings are sampled by MCMC.

    Parameters
    ----------
    topics : int or sequence of int, default=(32, 64, 128)
        The number of topics at each level, coarse to fine.
    kl_weight : float, default=0.3
        The weight of the finest level's KL term. The next level's is its square, and so on. 1 is the
        paper's bound.
    smoothing : float, default=0.05
        The Dirichlet prior on the loadings (eta), in tokens per word and topic.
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
    >>> from clinical_topics import WHAI
    >>> texts = ["chest pain", "cough wheeze"] * 20
    >>> WHAI((2, 3), steps=10).fit_transform(texts).shape
    (40, 5)
    """

    name = "whai"

    kl_weight: float = 0.3
    smoothing: float = 0.05

    def validate_parameters(self) -> None:
        super().validate_parameters()
        require_positive(self, "kl_weight")
        require_positive(self, "smoothing")

    def _build_network(self) -> WHAINetwork:
        return WHAINetwork(len(self.words_), self._level_sizes, self.hidden, self.kl_weight, self.smoothing)

    def _initialize_network(self, network: WHAINetwork, counts: sparse.csr_array) -> None:
        word_vectors = word_space.compute_lsa_vectors(counts, _LSA_DIMENSIONS)
        centroids = word_space.find_level_centroids(counts, word_vectors, self._level_sizes)
        topic_vectors = [torch.tensor(word_space.TOPIC_NORM * level) for level in centroids]
        pairs = pairwise([*topic_vectors, torch.tensor(word_vectors)])
        logits = [children @ parents.T for parents, children in pairs]
        logits[-1] += word_space.compute_log_frequencies(counts)[:, None]
        for chain, level_logits in zip(network.chains, logits, strict=True):
            chain.sample = level_logits.softmax(dim=0)
            chain.average = chain.sample.clone()
        network.document_count = counts.shape[0]
