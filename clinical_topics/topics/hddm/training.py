"""HDDM's training: the loss, and the update of each group of parameters.

The loss is the negative log likelihood summed over the levels, with no KL term (equation 13). AdamW updates
the ladder network, online EM the topics, and Adagrad the word vectors. The last two touch only the words of
the batch, so a step's cost is independent of the vocabulary size. `neural.training` has the loop and its
schedule.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clinical_topics.neural import TrainableNetwork, use_torch_seed
from clinical_topics.neural.sparse import SparseBatch, SparseCounts
from clinical_topics.topics.hddm.network import LadderNetwork, LevelTopics
from clinical_topics.topics.seeds import SeedConstraint

_TOPIC_LEARNING_RATE = 2.5  # At the full rate, a batch's weight relative to a frequent word's history.
_HISTORY_PSEUDOCOUNT = 2.5  # Tokens added to each word's history, so that one occurrence cannot replace it.
_CONTEXT_PSEUDOCOUNT = 3  # A word of this frequency takes half its topics from its documents' proportions.
_MIN_TOKEN_COUNT = 1e-3  # Of a word in a topic.
_VECTOR_LEARNING_RATE = 0.025

# Computes the top level's proportions from a batch and its observed tokens.
TopLevelFunction = Callable[[SparseBatch, SparseCounts], Tensor]


class HDDMTrainer(TrainableNetwork):
    """The ladder network, with the topics and word vectors that are trained with it.

    `initial_topics` has each level's initial token counts, words x topics. `word_frequencies` are the counts
    in the corpus, which makes `batch_count` batches. If `completion`, proportions are inferred from half of a
    document's tokens and scored on the other half. `pinned_fractions`, words x topics, is the minimum
    fraction of a word's tokens in each topic of the finest level. `constraint` restricts the words of that
    level's first topics.
    """

    word_vectors: Tensor
    word_frequencies: Tensor
    squared_gradients: Tensor
    pinned_counts: Tensor | None
    is_allowed: Tensor | None

    def __init__(
        self,
        ladder: LadderNetwork,
        initial_topics: Sequence[NDArray],
        word_frequencies: NDArray,
        batch_count: int,
        completion: bool,
        infer_top_level: TopLevelFunction | None,
        pinned_fractions: NDArray[np.float32] | None,
        constraint: SeedConstraint | None = None,
    ) -> None:
        super().__init__()
        self.ladder = ladder
        self.completion = completion
        self.infer_top_level = infer_top_level
        self.level_count = len(initial_topics)
        self.scored_fraction = (0.5 if completion else 1) / batch_count  # Of the corpus's tokens, per batch.
        frequencies = np.maximum(word_frequencies, 0.1).astype(np.float32)[:, None]
        for level, counts in enumerate(initial_topics):
            word_counts = (counts + 1 / counts.shape[1]) / (counts.sum(axis=1)[:, None] + 1) * frequencies
            self.register_buffer(f"word_counts_{level}", torch.tensor(np.ascontiguousarray(word_counts)))
            self.register_buffer(f"totals_{level}", torch.tensor(word_counts.sum(axis=0, dtype=float)))
        for parameter, topics in zip(ladder.log_prevalence[::-1], self.get_levels()[::-1], strict=False):
            parameter.data.copy_(topics.totals.log())
        self.register_buffer("word_vectors", torch.tensor(_initialize_word_vectors(initial_topics[-1])))
        self.register_buffer("word_frequencies", torch.tensor(frequencies))
        self.register_buffer("squared_gradients", torch.full(frequencies.shape, 1e-20))
        pinned_counts = None if pinned_fractions is None else torch.tensor(pinned_fractions * frequencies)
        self.register_buffer("pinned_counts", pinned_counts)
        self.register_buffer(
            "is_allowed", None if constraint is None else torch.tensor(constraint.is_allowed)
        )

    def get_levels(self) -> list[LevelTopics]:
        return [
            LevelTopics(self.get_buffer(f"word_counts_{level}"), self.get_buffer(f"totals_{level}"))
            for level in range(self.level_count)
        ]

    def compute_loss(self, batch: SparseBatch) -> Tensor:
        """Compute the negative log likelihood per token, averaged over the levels (equation 13)."""
        words = batch.word_indices
        observed, scored = batch.counts.split_tokens() if self.completion else (batch.counts, batch.counts)
        vectors = self.word_vectors.index_select(0, words).requires_grad_(self.training)
        levels = [
            LevelTopics(topics.word_counts.index_select(0, words), topics.totals.float())
            for topics in self.get_levels()
        ]
        top_level = self.infer_top_level(batch, observed) if self.infer_top_level else None
        thetas = self.ladder(observed, vectors, levels, top_level)
        likelihoods = [
            topics.compute_likelihoods(scored, theta) for topics, theta in zip(levels, thetas, strict=True)
        ]
        self._last_step = words, vectors, scored, list(zip(levels, thetas, likelihoods, strict=True))
        log_likelihood = sum(scored.values @ likelihood.log() for likelihood in likelihoods)
        return -log_likelihood / (self.level_count * self.word_frequencies.sum() * self.scored_fraction)

    def compute_validation_loss(self, batches: Sequence[SparseBatch]) -> float:
        with use_torch_seed(0, self.word_vectors.device):  # Every check splits the tokens identically.
            return super().compute_validation_loss(batches)

    def update_after_step(self, rate_factor: float) -> None:
        words, vectors, scored, results = self._last_step
        self._update_topics(words, scored, results, rate_factor)
        self._update_word_vectors(words, vectors, rate_factor)

    def _update_topics(self, words: Tensor, scored: SparseCounts, results: list, rate_factor: float) -> None:
        """Take an online EM step on how the tokens of each of `words` are distributed over the topics."""
        frequencies = self.word_frequencies.index_select(0, words)
        learning_rate = _TOPIC_LEARNING_RATE * rate_factor
        history = (frequencies * self.scored_fraction + _HISTORY_PSEUDOCOUNT) / learning_rate
        total = history + scored.transpose_matmul(scored.values, scored.values.new_ones(len(scored), 1))
        history_weight = history / total
        token_weight = frequencies / total
        context_weight = token_weight * _CONTEXT_PSEUDOCOUNT / (_CONTEXT_PSEUDOCOUNT + frequencies)
        for level, topics in enumerate(self.get_levels()):
            previous, theta, likelihoods = results[level]
            updated = scored.transpose_matmul(scored.values / likelihoods, theta / previous.totals)
            updated.mul_(token_weight - context_weight).add_(history_weight).mul_(previous.word_counts)
            updated.addcmul_(scored.transpose_matmul(scored.values, theta), context_weight)
            if self.pinned_counts is not None and level == self.level_count - 1:
                if self.is_allowed is not None:
                    updated[:, : self.is_allowed.shape[1]] *= self.is_allowed.index_select(0, words)
                _restore_pinned_counts(updated, self.pinned_counts.index_select(0, words), frequencies)
            updated.clamp_(min=_MIN_TOKEN_COUNT)
            topics.totals.add_(updated.sum(dim=0).double() - previous.word_counts.sum(dim=0))
            topics.word_counts.index_copy_(0, words, updated)

    def _update_word_vectors(self, words: Tensor, vectors: Tensor, rate_factor: float) -> None:
        """Take an Adagrad step, with one accumulator per word, on the `vectors` of `words`."""
        assert vectors.grad is not None
        squares = self.squared_gradients.index_select(0, words)
        squares += vectors.grad.square().mean(dim=1, keepdim=True)
        self.squared_gradients.index_copy_(0, words, squares)
        updated = vectors.addcmul(vectors.grad, squares.rsqrt(), value=-_VECTOR_LEARNING_RATE * rate_factor)
        self.word_vectors.index_copy_(0, words, updated)


def _restore_pinned_counts(word_counts: Tensor, pinned_counts: Tensor, frequencies: Tensor) -> None:
    """Raise `word_counts` to `pinned_counts` in place, and scale the excess so rows sum to `frequencies`."""
    excess = word_counts.sub_(pinned_counts).clamp_(min=0)
    free_counts = frequencies - pinned_counts.sum(dim=1, keepdim=True)
    excess.mul_(free_counts / excess.sum(dim=1, keepdim=True).clamp_(min=1e-20)).add_(pinned_counts)


def _initialize_word_vectors(word_topics: NDArray) -> NDArray[np.float32]:
    """Compute centred word vectors from each word's distribution over topics. Rare words are near zero."""
    roots = np.sqrt(word_topics / (word_topics.sum(axis=1, keepdims=True) + 1))
    return np.ascontiguousarray(roots - roots.mean(axis=0), np.float32)
