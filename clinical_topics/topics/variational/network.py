"""The network of a variational topic model: its evidence lower bound, validation loss and encoder."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, elu

from clinical_topics.neural import TrainableNetwork, use_torch_seed
from clinical_topics.neural.sparse import SparseBatch, SparseCounts

EPSILON = 1e-12  # The minimum probability of a word.
_KL_WARM_UP_STEPS = 150


class VariationalNetwork(TrainableNetwork):
    """Topics, and an encoder of their proportions. Levels run coarse to fine, and batches keep every word."""

    mixes_all_levels = False  # Whether words are drawn from every level's topics, or from the finest level's.
    step_count = 0

    def compute_topics(self) -> list[Tensor]:
        """Compute each level's word distributions (beta), words x topics."""
        raise NotImplementedError

    def forward(self, batch: SparseBatch) -> tuple[list[Tensor], Tensor]:
        """Return each level's proportions (theta), sampled only in training, and the batch's summed KL."""
        raise NotImplementedError

    def compute_mixture_topics(self) -> Tensor:
        """Compute the topics that words are drawn from. Override it if `mixes_all_levels`."""
        return self.compute_topics()[-1]

    def infer_mixture(self, batch: SparseBatch) -> tuple[Tensor, Tensor]:
        """Return the weights of `compute_mixture_topics`, and the KL. Override it if `mixes_all_levels`."""
        thetas, divergence = self(batch)
        return thetas[-1], divergence

    def find_parents(self) -> Tensor | None:
        """Find each topic's parent column. With None, parents are derived from the word distributions."""
        return None

    @property
    def kl_annealing(self) -> float:
        """The KL term's multiplier, rising to 1. At full weight from the first step, topics collapse."""
        return min(1, self.step_count / _KL_WARM_UP_STEPS)

    def compute_loss(self, batch: SparseBatch) -> Tensor:
        """Compute the mean negative evidence lower bound per document."""
        weights, divergence = self.infer_mixture(batch)
        log_likelihood = compute_log_likelihood(batch.counts, weights, self.compute_mixture_topics())
        return -(log_likelihood - self.kl_annealing * divergence) / len(batch.counts)

    def backward(self, batch: SparseBatch) -> Tensor:
        """Clip the gradients, because one very long document can outweigh many batches."""
        self.step_count += 1
        loss = super().backward(batch)
        nn.utils.clip_grad_norm_(self.parameters(), 1)
        return loss

    def compute_validation_loss(self, batches: Sequence[SparseBatch]) -> float:
        """Compute the log of the completion perplexity. Every check splits the tokens identically."""
        beta = self.compute_mixture_topics()
        log_likelihood = token_count = 0.0
        with use_torch_seed(0, beta.device):
            for batch in batches:
                observed, scored = batch.counts.split_tokens()
                weights, _ = self.infer_mixture(replace(batch, counts=observed))
                log_likelihood += float(compute_log_likelihood(scored, weights, beta))
                token_count += float(scored.values.sum())
        return -log_likelihood / max(token_count, 1)


class CountEncoder(nn.Module):
    """A batch-normalised hidden layer over a document's sparse log counts.

    Training drops words at the rate `word_dropout`, without which the layer memorises a small corpus.
    """

    mean: Tensor
    variance: Tensor

    def __init__(self, word_count: int, hidden_size: int, word_dropout: float = 0.4) -> None:
        super().__init__()
        self.word_dropout = word_dropout
        self.table = nn.Parameter(torch.randn(word_count, hidden_size))
        self.length = nn.Linear(1, hidden_size)
        self.register_buffer("mean", torch.zeros(hidden_size))
        self.register_buffer("variance", torch.ones(hidden_size))

    def forward(self, counts: SparseCounts, extra_input: Tensor | float = 0.0) -> Tensor:
        """Encode `counts`. `extra_input` is added before the activation."""
        weights = counts.values.log1p()
        if self.training:
            weights *= torch.rand_like(weights) > self.word_dropout
        text = counts.matmul(weights, self.table) * (counts.sum_rows(weights**2) + 1).rsqrt()
        hidden = elu(text + self.length(counts.sum_rows(counts.values).log1p() / 4 - 1) + extra_input)
        return 0.3 * batch_norm(hidden, self.mean, self.variance, training=self.training and len(counts) > 1)


class GaussianPosterior(nn.Linear):
    """A diagonal Gaussian posterior under a standard normal prior."""

    def __init__(self, hidden_size: int, latent_size: int) -> None:
        super().__init__(hidden_size, 2 * latent_size)
        self.bias.data[latent_size:] = -2

    def draw_latent(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Return a sample in training and otherwise the mean, and the summed KL divergence from the prior."""
        mean, log_variance = self(hidden).chunk(2, dim=1)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
        if self.training:
            return mean + torch.randn_like(mean) * (log_variance / 2).exp(), divergence
        return mean, divergence


def compute_log_likelihood(counts: SparseCounts, theta: Tensor, beta: Tensor) -> Tensor:
    """Sum the log probability of every token under its document's mixture `theta` of the topics `beta`."""
    return counts.values @ (counts.sampled_matmul(theta.contiguous(), beta.contiguous()) + EPSILON).log()


def find_strongest_parents(dependencies: Sequence[Tensor], sizes: Sequence[int]) -> Tensor:
    """Find each topic's parent column, from a children x parents matrix for each level below the top."""
    starts = accumulate(sizes, initial=0)
    parents = [start + matrix.argmax(dim=1) for start, matrix in zip(starts, dependencies, strict=False)]
    return torch.cat([torch.full((sizes[0],), -1), *parents])
