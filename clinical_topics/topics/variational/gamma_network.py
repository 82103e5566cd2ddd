"""The gamma belief network of WHAI and SawETM, with its Weibull upward-downward encoder.

A level's weights (theta) are gamma variables, whose shapes are the weights of the level above times a matrix
of loadings (phi). Counts are Poisson, with rates that are the finest weights times the topics. An upper
topic's word distribution is the product of the loadings below it.

Departures from both papers:

- The finest level's KL term is multiplied by `kl_weight`, the next level's by its square, and so on. Under
  the papers' bound (`kl_weight=1`), the upper levels' topics become duplicates.
- Poisson rates are scaled by the document's length, so that one prior suits short and long notes.
- The encoder outputs a Weibull's mean instead of its scale.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from clinical_topics.neural.sparse import SparseBatch, SparseCounts
from clinical_topics.topics.variational.network import (
    CountEncoder,
    VariationalNetwork,
    compute_log_likelihood,
    find_strongest_parents,
)

_TOP_SHAPE = 0.3  # r. Below 1, so that a document uses few of the coarsest topics.
_MIN_SHAPE = 0.1  # Of a Weibull. Below this, its tail is too heavy for stable training.
_EPSILON = 1e-6


class Weibull:
    """A Weibull distribution, parameterised by its shape (k) and its mean."""

    def __init__(self, shape: Tensor, mean: Tensor) -> None:
        self.shape = shape
        self.mean = mean
        self.log_scale = mean.log() - torch.lgamma(1 + 1 / shape)

    def draw_sample(self) -> Tensor:
        exponential = -torch.rand_like(self.mean).clamp(_EPSILON, 1 - _EPSILON).log()
        return (self.log_scale + exponential.log() / self.shape).clamp(min=-25).exp()

    def compute_divergence(self, shape: Tensor, log_rate: Tensor) -> Tensor:
        """Compute the summed KL divergence from the gamma distribution with `shape` and `log_rate`."""
        entropy = np.euler_gamma + 1 - self.shape.log()
        cross_entropy = shape * (np.euler_gamma / self.shape - self.log_scale - log_rate) + shape.lgamma()
        return (cross_entropy + log_rate.exp() * self.mean - entropy).sum()


def split_shape_and_mean(output: Tensor) -> tuple[Tensor, Tensor]:
    """Split a layer's `output` into positive shapes and means. Shapes start near 3, to limit noise."""
    shape, mean = output.chunk(2, dim=1)
    return softplus(shape + 3) + _MIN_SHAPE, softplus(mean) + _EPSILON


class GammaNetwork(VariationalNetwork):
    """Subclasses define the loadings, one step of the upward pass, and a level's posterior."""

    def __init__(self, word_count: int, sizes: Sequence[int], hidden_size: int, kl_weight: float) -> None:
        super().__init__()
        self.sizes = sizes
        self.kl_weight = kl_weight
        self.encoder = CountEncoder(word_count, hidden_size, word_dropout=0.2)
        self.upward = nn.ModuleList(nn.Linear(hidden_size, hidden_size) for _ in sizes[1:])
        self.from_text = nn.ModuleList(nn.Linear(hidden_size, 2 * size) for size in sizes)
        self.log_rates = nn.Parameter(torch.zeros(len(sizes)))  # c

    def compute_loadings(self) -> list[Tensor]:
        """Compute each level's phi: a column per topic that sums to 1 over the level below, or the words."""
        raise NotImplementedError

    def encode_upward(self, layer: nn.Module, hidden: Tensor) -> Tensor:
        raise NotImplementedError

    def infer_posterior(self, level: int, hidden: Tensor, prior_shape: Tensor) -> Weibull:
        raise NotImplementedError

    def compute_topics(self) -> list[Tensor]:
        return list(accumulate(reversed(self.compute_loadings()), torch.matmul))[::-1]

    def find_parents(self) -> Tensor:
        return find_strongest_parents(self.compute_loadings()[:-1], self.sizes)

    def _infer_weights(self, counts: SparseCounts, loadings: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Return each level's weights and the batch's weighted KL, by an upward and then a downward pass."""
        states = [self.encoder(counts)]
        for layer in self.upward:
            states.insert(0, self.encode_upward(layer, states[0]))
        thetas: list[Tensor] = []
        divergence = states[0].new_zeros(())
        for level, hidden in enumerate(states):
            shape = thetas[-1] @ loadings[level - 1].T + _EPSILON if level else hidden.new_tensor(_TOP_SHAPE)
            posterior = self.infer_posterior(level, hidden, shape)
            thetas.append(posterior.draw_sample() if self.training else posterior.mean)
            level_divergence = posterior.compute_divergence(shape, self.log_rates[level])
            divergence = self.kl_weight * (divergence + level_divergence)
        return thetas, divergence

    def forward(self, batch: SparseBatch) -> tuple[list[Tensor], Tensor]:
        thetas, divergence = self._infer_weights(batch.counts, self.compute_loadings())
        return [theta / theta.sum(dim=1, keepdim=True) for theta in thetas], divergence

    def compute_loss(self, batch: SparseBatch) -> Tensor:
        """Compute the mean negative bound per document, under the Poisson likelihood.

        Each topic sums to 1, so the rates of all words, observed or not, sum to the rates of the topics.
        """
        loadings = self.compute_loadings()
        thetas, divergence = self._infer_weights(batch.counts, loadings)
        self._last_step = batch.counts, [theta.detach() for theta in thetas]
        rates = thetas[-1] * batch.counts.sum_rows(batch.counts.values) / thetas[-1].shape[1]
        log_likelihood = compute_log_likelihood(batch.counts, rates, loadings[-1]) - rates.sum()
        return (self.kl_annealing * divergence - log_likelihood) / len(batch.counts)
