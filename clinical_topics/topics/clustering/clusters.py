"""Cluster document vectors with UMAP, HDBSCAN and the bertopic package, and return only arrays."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import NearestNeighbors

from clinical_topics.errors import InputError
from clinical_topics.text.vocabulary import MIN_GROUPS

MIN_TOPIC_SIZE = 3
# The UMAP parameters of Jayabharathi and Logambal (2025).
_UMAP_NEIGHBOURS = 15
_UMAP_DIMENSIONS = 5
_UMAP_MIN_DISTANCE = 0.1
_LEVEL_DIVISORS = (16, 4)  # Each upper level has the finest level's size divided by one of these.


def find_clusters(
    vectors: NDArray,
    counts: sparse.csr_array,
    groups: NDArray,
    topic_count: int | None,
    min_topic_size: int,
    seed: int,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Cluster documents by their unit `vectors`, into exactly `topic_count` topics if that is given.

    Return each document's topic (0 is the largest, and -1 an outlier), and each topic's ancestor at each
    level (levels x topics, ending with the topic itself). A topic has at least `MIN_GROUPS` of the `groups`.
    """
    if len(vectors) <= _UMAP_NEIGHBOURS or not np.ptp(vectors, axis=0).any():
        raise InputError(
            f"No topic can be found in {len(np.unique(vectors, axis=0))} different texts: clustering needs "
            f"more than {_UMAP_NEIGHBOURS}. Give more notes."
        )
    with warnings.catch_warnings(action="ignore"):  # Importing bertopic changes the global warning filters.
        from bertopic import BERTopic
        from bertopic.cluster import BaseCluster
        from bertopic.dimensionality import BaseDimensionalityReduction

        labels = _run_hdbscan(_reduce_dimensions(vectors, seed), groups, topic_count, min_topic_size)
        model = BERTopic(
            nr_topics=topic_count and topic_count + int(labels.min() < 0),  # Its outliers count as a topic.
            umap_model=BaseDimensionalityReduction(),
            hdbscan_model=BaseCluster(),
            vectorizer_model=_RowSumVectorizer(counts),
        ).fit([str(row) for row in range(len(vectors))], vectors, y=labels)
    labels = np.array(model.topics_, np.int64)
    return labels, _build_hierarchy(model.c_tf_idf_[int(labels.min() < 0) :])


def _reduce_dimensions(vectors: NDArray, seed: int) -> NDArray:
    """Run UMAP on exact nearest neighbours, which avoids compiling its approximate search."""
    from umap import UMAP

    search = NearestNeighbors(algorithm="brute").fit(vectors)
    distances, neighbours = search.kneighbors(None, _UMAP_NEIGHBOURS - 1)
    knn_distances = np.c_[np.zeros(len(vectors)), distances**2 / 2].astype(np.float32)
    return UMAP(
        _UMAP_NEIGHBOURS,
        min(_UMAP_DIMENSIONS, vectors.shape[1]),
        metric="cosine",
        min_dist=_UMAP_MIN_DISTANCE,
        init="pca",
        precomputed_knn=(np.c_[np.arange(len(vectors)), neighbours].astype(np.int32), knn_distances),
        force_approximation_algorithm=True,  # Otherwise UMAP recomputes a small input's neighbours.
        compatibility_layout=True,
        random_state=seed,
    ).fit_transform(vectors)


def _run_hdbscan(points: NDArray, groups: NDArray, topic_count: int | None, min_topic_size: int) -> NDArray:
    """Return HDBSCAN's labels. With too few clusters, retry with leaf clusters of decreasing minimum size."""
    from hdbscan import HDBSCAN

    retry_sizes = range(min_topic_size, MIN_TOPIC_SIZE - 1, -1) if topic_count else ()
    for size, selection in [(min_topic_size, "eom"), *((size, "leaf") for size in retry_sizes)]:
        labels = HDBSCAN(size, cluster_selection_method=selection, core_dist_n_jobs=1).fit_predict(points)
        labels = _drop_clusters_of_few_groups(labels, groups)
        if labels.max() + 1 >= (topic_count or 1):
            return labels
    if topic_count:
        raise InputError(
            f"topics is {topic_count}, but the {len(points):,} training texts form only {labels.max() + 1} "
            f"clusters, even of {MIN_TOPIC_SIZE} texts each. Lower topics, or give more notes."
        )
    raise InputError(
        f"No topic was found: the {len(points):,} training texts form no cluster of {min_topic_size} or more "
        f"from at least {MIN_GROUPS} patients. Give more notes, lower min_topic_size, or set topics."
    )


def _drop_clusters_of_few_groups(labels: NDArray[np.int64], groups: NDArray) -> NDArray[np.int64]:
    """Relabel as outliers the clusters whose centroid and words would describe one or two patients."""
    min_group_count = min(MIN_GROUPS, len(np.unique(groups)))
    clusters, group_counts = np.unique(np.unique([labels, groups], axis=1)[0], return_counts=True)
    kept_clusters = clusters[(clusters >= 0) & (group_counts >= min_group_count)]
    return np.where(np.isin(labels, kept_clusters), np.searchsorted(kept_clusters, labels), -1)


def _build_hierarchy(c_tf_idf: Any) -> NDArray[np.int64]:
    """Cut BERTopic's tree, Ward's linkage of the topics' c-TF-IDF, into levels."""
    topic_count = c_tf_idf.shape[0]
    sizes = [topic_count // divisor for divisor in _LEVEL_DIVISORS if topic_count // divisor > 1]
    if not sizes:
        return np.arange(topic_count)[None]
    tree = linkage(squareform(cosine_distances(c_tf_idf), checks=False), "ward")
    return np.vstack([cut_tree(tree, sizes).T, np.arange(topic_count)])


class _RowSumVectorizer:
    """Replaces bertopic's CountVectorizer, so that its c-TF-IDF and topic merging use our word counts.

    bertopic joins a topic's texts with spaces. Each text here is a row index, and `transform` sums those
    rows.
    """

    def __init__(self, counts: sparse.csr_array) -> None:
        self.counts = counts[:, np.flatnonzero(counts.sum(axis=0))]  # An unused word has no c-TF-IDF.

    def transform(self, texts: list[str]) -> sparse.csr_matrix:
        rows = [np.array(text.split(), np.int32) for text in texts]
        offsets = np.cumsum([0, *map(len, rows)])
        entries = (np.ones(offsets[-1]), np.concatenate(rows), offsets)
        return sparse.csr_matrix(entries, shape=(len(rows), self.counts.shape[0])) @ self.counts

    fit_transform = transform

    def get_feature_names_out(self) -> NDArray:
        return np.arange(self.counts.shape[1]).astype(str)
