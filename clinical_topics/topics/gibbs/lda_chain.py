"""The state of LDA's collapsed Gibbs sampler (Griffiths and Steyvers, 2004), and its sweeps.

Documents and words are each partitioned into a fixed number of blocks, and a cell is a (document block, word
block) pair. Threads sample cells that share no document and no word (Yan, Xu and Qi, 2009), so the result
does not depend on the thread count.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

from clinical_topics.simd import LANE_COUNT, allocate_aligned_table
from clinical_topics.threads import open_threaded_map
from clinical_topics.topics.gibbs.lda_kernel import resample_tokens, split_into_streams
from clinical_topics.topics.gibbs.seeding import Seeding
from clinical_topics.topics.seeds import SeedConstraint

_BLOCK_COUNT = 4
_INITIAL_ALPHA = 0.1
_MIN_ALPHA = 1e-4
_SWEEPS_PER_PRIOR_UPDATE = 5
_STEPS_PER_PRIOR_UPDATE = 2
_MAX_SCORED_TOKENS = 30_000


class GibbsChain:
    """Each token's topic, and the Dirichlet `prior` on the proportions (alpha).

    Only the first `document_count` rows of `counts` are sampled, from a uniformly random assignment.
    `constraint` seeds the first topics.
    """

    def __init__(
        self,
        counts: sparse.csr_array,
        document_count: int,
        topic_count: int,
        eta: float,
        rng: np.random.Generator,
        constraint: SeedConstraint | None = None,
    ) -> None:
        self._rng = rng
        self._sweep_count = 0
        self._word_count = counts.shape[1]
        self._seeding = None if constraint is None else Seeding(counts, constraint, rng)
        free_counts = counts if self._seeding is None else self._seeding.free_counts
        self.documents, self.words, self._cell_starts = _sort_tokens_by_cell(free_counts)
        self.prior = np.full(topic_count, _INITIAL_ALPHA, np.float32)
        self.assignments = np.full(len(self.words), topic_count, np.uint16)  # This value means unassigned.
        tokens = np.flatnonzero(self.documents < document_count)
        self.assignments[tokens] = rng.integers(topic_count, size=len(tokens), dtype=np.uint16)
        if self._seeding is not None:
            self._seeding.reassign_tokens(self.words, self.assignments, topic_count, rng)
        self.rebuild_tables(document_count, eta)

    def rebuild_tables(self, document_count: int, eta: float) -> None:
        """Count `assignments` in the first `document_count` documents. The next sweep assigns new ones."""
        self._eta = eta
        topic_count = len(self.prior)
        width = -(-topic_count // LANE_COUNT) * LANE_COUNT
        self._document_table = allocate_aligned_table(document_count, width)
        self._word_table = allocate_aligned_table(self._word_count, width)
        self._cells = []
        for start, end in zip(self._cell_starts[:-1], self._cell_starts[1:], strict=True):
            span = slice(start, start + np.searchsorted(self.documents[start:end], np.uint32(document_count)))
            tokens = self.documents[span], self.words[span], self.assignments[span]
            _count_assignments(*tokens, self._document_table, self._word_table, topic_count)
            self._cells.append((*tokens, split_into_streams(self.documents[span])))
        if self._seeding is not None:
            self._seeding.constrain_tables(self._word_table, self._document_table, self._eta)
        self._totals = self._word_table.sum(axis=0, dtype=np.float64)

    @property
    def document_topics(self) -> NDArray[np.float32]:
        """A view of the token counts by document and topic."""
        return self._document_table[:, : len(self.prior)]

    @property
    def word_topics(self) -> NDArray[np.float32]:
        """A view of the token counts by word and topic. A word that a seeded topic disallows has -eta."""
        return self._word_table[:, : len(self.prior)]

    def run_sweeps(self, sweep_count: int, *, learn_prior: bool = True) -> None:
        """Resample every token `sweep_count` times. Threads exchange topic totals after each phase."""
        blocks = np.arange(_BLOCK_COUNT)
        with open_threaded_map() as parallel_map:
            for _ in range(sweep_count):
                for phase in range(_BLOCK_COUNT):
                    cells = blocks * _BLOCK_COUNT + (blocks + phase) % _BLOCK_COUNT
                    seeds = self._rng.integers(2**64, size=_BLOCK_COUNT, dtype=np.uint64)
                    self._totals += sum(parallel_map(self._resample_cell, cells, seeds))
                self._sweep_count += 1
                if learn_prior and self._sweep_count % _SWEEPS_PER_PRIOR_UPDATE == 0:
                    self.prior[:] = update_prior(self.prior, self.document_topics)

    def average_sweeps(self, sweep_count: int) -> NDArray[np.float32]:
        """Run `sweep_count` sweeps, and return the mean of `word_topics` over them."""
        sums = np.zeros(self.word_topics.shape, np.float32)
        for _ in range(sweep_count):
            self.run_sweeps(1)
            sums += self.word_topics
        return sums.clip(min=0) / sweep_count

    def _resample_cell(self, cell: int, seed: np.uint64) -> NDArray[np.float64]:
        tables = self._document_table, self._word_table, self._totals
        return resample_tokens(*self._cells[cell], *tables, self.prior, np.float32(self._eta), seed)

    def estimate_log_likelihood(self) -> float:
        """Return the mean log likelihood of a fixed subset of the sampled tokens, given the tables."""
        stride = -(-sum(len(cell[0]) for cell in self._cells) // _MAX_SCORED_TOKENS) or 1
        documents, words = (
            np.concatenate([cell[index][::stride] for cell in self._cells]) for index in (0, 1)
        )
        theta = self.document_topics[documents] + self.prior
        phi = self.word_topics[words] + np.float32(self._eta)
        inverse_totals = 1 / (self._totals[: len(self.prior)] + self._eta * self._word_count)
        likelihoods = np.einsum("ik,ik,k->i", theta, phi, inverse_totals.astype(np.float32)) / theta.sum(
            axis=1
        )
        return float(np.log(likelihoods).sum(dtype=np.float64)) / max(len(words), 1)


def update_prior(prior: NDArray, document_topics: NDArray) -> NDArray[np.float64]:
    """Take a few steps of Minka's (2000) fixed-point iteration for an asymmetric Dirichlet `prior`."""
    indices = np.flatnonzero(document_topics > 0)
    keys = np.ceil(document_topics.ravel()[indices]).astype(np.int64) * len(prior) + indices % len(prior)
    keys, frequencies = np.unique(keys, return_counts=True)
    counts, topics = np.divmod(keys, len(prior))
    lengths, length_frequencies = np.unique(document_topics.sum(axis=1), return_counts=True)
    alpha = prior.astype(np.float64)
    for _ in range(_STEPS_PER_PRIOR_UPDATE):
        terms = frequencies * (digamma(counts + alpha[topics]) - digamma(alpha)[topics])
        denominator = np.sum(length_frequencies * (digamma(lengths + alpha.sum()) - digamma(alpha.sum())))
        alpha = np.maximum(alpha * np.bincount(topics, terms, len(alpha)) / denominator, _MIN_ALPHA)
    return alpha


def _sort_tokens_by_cell(counts: sparse.csr_array) -> tuple[NDArray, NDArray, NDArray]:
    """Return each token's document and word, sorted by cell and document, and each cell's start offset.

    Documents are dealt to the blocks in turn, so that any number of first documents fills them evenly. A word
    block is a contiguous range of words, and all have near-equal token counts.
    """
    cumulative = np.cumsum(counts.sum(axis=0, dtype=np.float64))
    word_blocks = np.minimum(cumulative * _BLOCK_COUNT // max(cumulative[-1], 1), _BLOCK_COUNT - 1)
    offsets = counts.indptr.astype(np.int64)
    return _scatter_tokens(
        offsets, counts.indices.astype(np.uint32), counts.data.astype(np.int32), word_blocks.astype(np.uint8)
    )


@njit(cache=True)
def _scatter_tokens(
    offsets: NDArray, columns: NDArray, repeats: NDArray, word_blocks: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    cell_starts = np.zeros(_BLOCK_COUNT**2 + 1, np.int64)
    for document in range(len(offsets) - 1):
        for entry in range(offsets[document], offsets[document + 1]):
            cell = document % _BLOCK_COUNT * _BLOCK_COUNT + word_blocks[columns[entry]]
            cell_starts[cell + 1] += repeats[entry]
    for cell in range(_BLOCK_COUNT**2):
        cell_starts[cell + 1] += cell_starts[cell]
    documents = np.empty(cell_starts[-1], np.uint32)
    words = np.empty(cell_starts[-1], np.uint32)
    cell_ends = cell_starts.copy()
    for document in range(len(offsets) - 1):
        for entry in range(offsets[document], offsets[document + 1]):
            cell = document % _BLOCK_COUNT * _BLOCK_COUNT + word_blocks[columns[entry]]
            for _ in range(repeats[entry]):
                documents[cell_ends[cell]] = document
                words[cell_ends[cell]] = columns[entry]
                cell_ends[cell] += 1
    return documents, words, cell_starts


@njit(cache=True)
def _count_assignments(
    documents: NDArray,
    words: NDArray,
    assignments: NDArray,
    document_topics: NDArray,
    word_topics: NDArray,
    topic_count: int,
) -> None:
    for token in range(len(words)):
        if assignments[token] < topic_count:
            document_topics[documents[token], assignments[token]] += 1
            word_topics[words[token], assignments[token]] += 1
