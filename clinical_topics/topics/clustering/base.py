"""The base class of BERTopic and the RNets: topics are clusters, and features are soft assignments."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from clinical_topics.estimators.constraints import require_integer, require_positive
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.optional import require_package
from clinical_topics.text import Corpus
from clinical_topics.text.embeddings.passages import Passages, normalize_rows
from clinical_topics.topics.base import TopicModel
from clinical_topics.topics.clustering.clusters import MIN_TOPIC_SIZE, find_clusters

_SMOOTHING = 0.01  # Added to each word's count in each topic.
_PASSAGE_BATCH_SIZE = 8192


@dataclass(eq=False, repr=False)
class ClusteringTopicModel(TopicModel):
    """Base class of the topic models that cluster document vectors.

    Cosines are computed after subtracting the training documents' mean vector. Encoders differ mostly in that
    common component, so one temperature then suits them all.
    """

    topics: int | None = None
    _: KW_ONLY
    min_topic_size: int = 10
    temperature: float = 0.2
    device: str = "auto"

    @abstractmethod
    def _compute_vectors(self, corpus: Corpus) -> Passages:
        """Compute the vectors that a fitted model compares with its centroids."""

    @property
    def outlier_share_(self) -> float:
        """The proportion of the training documents that HDBSCAN assigned to no topic."""
        return self.fitted_on_["outliers"] / self.fitted_on_["documents"]

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), supports_perplexity=False)

    def validate_parameters(self) -> None:
        require_package("bertopic", self.name)
        super().validate_parameters()
        require_integer(self, "topics", minimum=2, optional=True)
        require_integer(self, "min_topic_size", minimum=MIN_TOPIC_SIZE)
        require_positive(self, "temperature")

    def _draw_seed(self) -> int:
        return int(np.random.default_rng(self.random_state).integers(2**31))

    def _fit_clusters(self, passages: Passages, corpus: Corpus) -> dict[str, NDArray]:
        """Cluster the non-empty documents of `corpus` by their `passages`, and return the model's arrays."""
        rows = np.flatnonzero(passages.lengths)
        counts = self._count_training_words(corpus)[rows]
        vectors = passages.documents()[rows]
        mean_vector = vectors.mean(axis=0)
        centred = vectors - mean_vector
        options = self.topics, self.min_topic_size, self._draw_seed()
        labels, ancestors = find_clusters(normalize_rows(centred), counts, corpus.groups[rows], *options)
        clustered = np.flatnonzero(labels >= 0)
        self.fitted_on_["outliers"] = len(rows) - len(clustered)

        entries = np.ones(len(clustered)), (labels[clustered], clustered)
        membership = sparse.csr_array(entries, shape=(ancestors.shape[1], len(rows)))
        topic_words = _sum_by_level((membership @ counts).toarray().T, ancestors).T + _SMOOTHING
        return {
            "components": (topic_words / topic_words.sum(axis=1, keepdims=True)).astype(np.float32),
            "levels": np.repeat(np.arange(len(ancestors)), ancestors.max(axis=1) + 1),
            "ancestors": ancestors,
            "centre": mean_vector,
            "centroids": normalize_rows(membership @ centred).astype(np.float32),
        }

    def _restore_state(self, arrays: dict[str, NDArray]) -> None:
        super()._restore_state(arrays)
        self.centre_ = arrays["centre"]
        self.centroids_ = arrays["centroids"]
        self._ancestors = arrays["ancestors"]
        columns = self._ancestors + np.searchsorted(self.levels_, np.arange(len(self._ancestors)))[:, None]
        self.parents_[columns[1:]] = columns[:-1]

    def _transform(self, corpus: Corpus) -> NDArray[np.float32]:
        """Average the passages' soft assignments, so that a note on two subjects has both topics."""
        passages = self._compute_vectors(corpus)
        assignments = np.empty((len(passages.vectors), len(self.centroids_)), np.float32)
        for start in range(0, len(assignments), _PASSAGE_BATCH_SIZE):
            batch = slice(start, start + _PASSAGE_BATCH_SIZE)
            vectors = normalize_rows(passages.vectors[batch].astype(np.float64))
            centred = normalize_rows(vectors - self.centre_)
            assignments[batch] = softmax(centred @ self.centroids_.T / self.temperature, axis=1)
        proportions = passages.average_by_document(assignments)
        proportions[passages.lengths == 0] = 1 / len(self.centroids_)
        return _sum_by_level(proportions, self._ancestors)


def _sum_by_level(finest: NDArray, ancestors: NDArray) -> NDArray:
    """Expand `finest`, a column per finest topic, to every level. A parent is the sum of its children."""
    memberships = [sparse.eye_array(row.max() + 1, dtype=finest.dtype).tocsr()[row] for row in ancestors[:-1]]
    return np.hstack([*(finest @ membership for membership in memberships), finest])
