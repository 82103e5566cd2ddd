"""Topics as vectors in the word embedding space, and the initialisation of word and topic vectors."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from clinical_topics.estimators.word_vector_source import WordVectorSource
from clinical_topics.neural.sparse import SparseCounts
from clinical_topics.threads import limit_blas_threads

TOPIC_NORM = 2.0  # Of an initial topic vector.
_WORD_NORM = 3.4  # Of an initial word vector.
_PRIOR_STD = 0.12  # Of a word vector's elements about their initial values.
_MAX_CLUSTERED_ROWS = 10_000


class EmbeddedTopics(nn.Module):
    """A topic's word distribution is softmax(log corpus frequencies + word vectors @ topic vector)."""

    background: Tensor
    initial_words: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Parameter()
        self.topics = nn.Parameter()
        self.register_buffer("background", torch.empty(0))
        self.register_buffer("initial_words", torch.empty(0), persistent=False)

    def initialize_vectors(self, counts: sparse.csr_array, word_vectors: NDArray, centroids: NDArray) -> None:
        self.document_count = counts.shape[0]
        self.background = compute_log_frequencies(counts)
        self.initial_words = torch.tensor(word_vectors)
        self.words.data = torch.tensor(word_vectors)
        self.topics.data = torch.tensor(TOPIC_NORM * centroids, dtype=torch.float32)

    def forward(self, topic_indices: Tensor | slice = slice(None)) -> Tensor:
        """Compute the word distributions of `topic_indices`, words x topics."""
        return torch.addmm(self.background, self.topics[topic_indices], self.words.T).softmax(dim=1).T

    def compute_penalty(self) -> Tensor:
        """Compute the per-document loss of a normal prior about the initial word vectors."""
        squared_distance = nn.functional.mse_loss(self.words, self.initial_words, reduction="sum")
        return squared_distance / (2 * _PRIOR_STD**2 * self.document_count)

    def embed_documents(self, counts: SparseCounts) -> Tensor:
        """Sum each document's initial word vectors, weighted by log counts, and scale to unit norm."""
        return nn.functional.normalize(counts.matmul(counts.values.log1p(), self.initial_words))


def compute_log_frequencies(counts: sparse.csr_array) -> Tensor:
    return torch.tensor(np.log(counts.sum(axis=0) + 0.5), dtype=torch.float32)


def initialize_word_vectors(model: Any, counts: sparse.csr_array) -> NDArray[np.float32]:
    """Read the file `model.vectors`, or without one, compute vectors of `model.dimensions` from `counts`."""
    if model.vectors is None:
        return compute_lsa_vectors(counts, model.dimensions)
    return _standardize_vectors(WordVectorSource(model).read_vectors())


def compute_lsa_vectors(counts: sparse.csr_array, dimensions: int) -> NDArray[np.float32]:
    """Compute word vectors of at most `dimensions` by latent semantic analysis, which needs no word order."""
    weights = counts.log1p()
    weights = normalize(weights.multiply(1 / np.sqrt(weights.sum(axis=0) + 1)).tocsr())
    with limit_blas_threads():
        _, singular_values, axes = randomized_svd(weights, dimensions, n_iter=2, random_state=_draw_seed())
    return _standardize_vectors(axes.T * singular_values)


def _standardize_vectors(vectors: NDArray) -> NDArray[np.float32]:
    """Normalise, centre and rescale word vectors. A row of NaN, for a word without a vector, becomes zero."""
    unit_vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    centred = unit_vectors - np.nanmean(unit_vectors, axis=0)
    mean_norm = np.sqrt(np.nanmean(centred**2) * vectors.shape[1])
    return np.ascontiguousarray(np.nan_to_num(centred) * _WORD_NORM / max(mean_norm, 0.1), np.float32)


def find_level_centroids(counts: sparse.csr_array, word_vectors: NDArray, sizes: list[int]) -> list[NDArray]:
    """Find each level's initial topic directions, because topics with similar initial values stay duplicates.

    The finest level clusters the documents' centred vectors, and each other level clusters the level below.
    """
    documents = normalize(counts[np.diff(counts.indptr) > 0].log1p() @ word_vectors)
    levels = [normalize(documents - documents.mean(axis=0))]
    for size in reversed(sizes):
        levels.insert(0, _find_centroids(levels[0], size))
    return levels[:-1]


def _find_centroids(vectors: NDArray, cluster_count: int) -> NDArray[np.float32]:
    rng = np.random.default_rng(_draw_seed())
    rows = np.linspace(0, len(vectors) - 1, max(min(len(vectors), _MAX_CLUSTERED_ROWS), cluster_count))
    points = vectors[rows.round().astype(int)]
    points = points + rng.normal(0, 1e-3, points.shape)  # k-means needs as many distinct points as clusters.
    with limit_blas_threads():
        kmeans = KMeans(cluster_count, n_init=1, max_iter=10, random_state=_draw_seed()).fit(points)
    return normalize(kmeans.cluster_centers_).astype(np.float32)


def _draw_seed() -> int:
    return int(torch.randint(2**31, ()))
