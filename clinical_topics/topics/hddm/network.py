"""HDDM's inference network: a ladder from word counts to topic proportions, one level at a time from the top.

At each level, the encoder gives a Gaussian (12), which is merged by precision with a Gaussian computed from
the level above (9 to 11). Its softmax is a prior on the proportions, which a few EM steps refine on the
document's own words. Equation numbers are the HDDM paper's, and model.py lists the departures from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from clinical_topics.neural.sparse import SparseCounts

_HIDDEN_SIZE = 256


@dataclass(frozen=True)
class LevelTopics:
    """One level's word distributions (beta), stored as `word_counts / totals`, words x topics."""

    word_counts: Tensor
    totals: Tensor

    def compute_likelihoods(self, counts: SparseCounts, theta: Tensor) -> Tensor:
        """Compute the probability of each entry's word under its document's `theta` (equation 22)."""
        return counts.sampled_matmul(theta / self.totals, self.word_counts)

    def assign_tokens(self, counts: SparseCounts, theta: Tensor) -> Tensor:
        """Compute each document's expected token count per topic (the E step)."""
        scaled_theta = theta / self.totals
        ratios = counts.values / counts.sampled_matmul(scaled_theta, self.word_counts)
        return scaled_theta * counts.matmul(ratios, self.word_counts)


class LadderNetwork(nn.Module):
    """Infers proportions for levels of the given `sizes`, coarse to fine.

    Word vectors have `sizes[-1]` dimensions. If `use_ladder`, each level's prior depends on the level above.
    `top_level_size` is the size of an extra top level whose proportions the caller supplies, or 0.
    """

    def __init__(self, sizes: Sequence[int], refinements: int, use_ladder: bool, top_level_size: int) -> None:
        super().__init__()
        self.refinements = refinements
        self.encoder = nn.Sequential(nn.Linear(sizes[-1] + 1, _HIDDEN_SIZE), nn.ELU())
        self.from_text = nn.ModuleList(nn.Linear(_HIDDEN_SIZE, 2 * size + 1) for size in sizes)
        self.from_above = nn.ModuleDict()
        for level, (parent_size, size) in enumerate(pairwise([top_level_size, *sizes])):
            if parent_size and use_ladder:
                self.from_above[str(level)] = nn.Linear(parent_size, 2 * size)
        self.log_prevalence = nn.ParameterList(torch.zeros(size) for size in sizes)

    def forward(
        self, counts: SparseCounts, word_vectors: Tensor, levels: Sequence[LevelTopics], top: Tensor | None
    ) -> list[Tensor]:
        """Infer each level's proportions (theta), below `top` if given. Constants scale inputs to about 1."""
        lengths = counts.sum_rows(counts.values)
        weights = counts.values.log1p()
        text = 4 * counts.matmul(weights, word_vectors) * (counts.sum_rows(weights**2) + 1).rsqrt()
        hidden = self.encoder(torch.cat([text, lengths.log1p() / 2 - 1.5], dim=1))

        thetas = [] if top is None else [top]
        for level, topics in enumerate(levels[len(thetas) :]):
            size = len(topics.totals)
            output = self.from_text[level](hidden)  # (12)
            mean, log_variance, log_concentration = output.split([size, size, 1], dim=1)
            if str(level) in self.from_above:
                top_down = self.from_above[str(level)](3 * thetas[-1].sqrt())  # (11)
                mean, log_variance = _merge_gaussians(2 * mean, log_variance, *(2 * top_down).chunk(2, dim=1))
            if self.training:
                mean = mean + torch.randn_like(mean) * (log_variance / 2 - 2).exp()  # (8)
            prior = (mean + self.log_prevalence[level]).softmax(dim=1) + 1e-9

            # MAP EM, in which the encoder's output is a prior worth `concentration` tokens.
            concentration = (log_concentration + 2.5).exp()
            theta = prior
            for _ in range(self.refinements):
                theta = topics.assign_tokens(counts, theta).addcmul(concentration, prior)
                theta = theta / (concentration + lengths)
            thetas.append(theta)
        return thetas


def _merge_gaussians(
    mean: Tensor, log_variance: Tensor, other_mean: Tensor, other_log_variance: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the precision-weighted mean of two Gaussians, and its log variance (equations 9 and 10)."""
    log_ratio = other_log_variance - log_variance
    return other_mean.lerp(mean, log_ratio.sigmoid()), log_variance + logsigmoid(log_ratio)
