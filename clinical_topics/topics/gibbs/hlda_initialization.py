"""The initial tree of hierarchical LDA. Started from a single path, the sampler rarely creates a branch."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import cut_tree, ward
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

_SVD_COMPONENTS = 100
_DISTINCT_DECIMALS = 3
_MIN_DOCUMENTS_PER_LEAF = 10  # On average.


def initialize_paths(counts: sparse.csr_array, level_sizes: list[int], rng: np.random.Generator) -> NDArray:
    """Assign each document a node per level: k-means on the SVD of TF-IDF, then Ward's linkage above it."""
    seed = int(rng.integers(2**32))
    single_path = np.zeros((counts.shape[0], len(level_sizes)), np.int64)
    leaf_count = min(level_sizes[-1], counts.shape[0] // _MIN_DOCUMENTS_PER_LEAF)
    if leaf_count < 2:
        return single_path
    tfidf = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    left_vectors, singular_values, _ = randomized_svd(tfidf, _SVD_COMPONENTS, n_iter=2, random_state=seed)
    points = normalize(left_vectors * singular_values)
    # More clusters than distinct points would separate identical texts by their rounding errors.
    leaf_count = min(leaf_count, len(np.unique(points.round(_DISTINCT_DECIMALS), axis=0)))
    if leaf_count < 2:
        return single_path
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Near-duplicate texts.
        kmeans = KMeans(leaf_count, n_init=1, max_iter=30, random_state=seed).fit(points)
    linkage = ward(kmeans.cluster_centers_)
    ancestors = [cut_tree(linkage, -(-size * leaf_count // level_sizes[-1])) for size in level_sizes]
    return np.hstack(ancestors)[kmeans.labels_]
