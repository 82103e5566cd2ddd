"""Online variational Bayes for LDA (Hoffman, Blei and Bach, 2010), through scikit-learn or gensim.

Both functions return each topic's word distribution and the Dirichlet prior on the topic proportions.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# gensim's defaults, so that both back ends follow one schedule.
_BATCH_SIZE = 2000
_LEARNING_DECAY = 0.5
_LEARNING_OFFSET = 1.0
_MAX_DOCUMENT_ITERATIONS = 50


def fit_with_scikit_learn(
    counts: sparse.csr_array, topic_count: int, passes: int, topic_word_prior: float, seed: int
) -> tuple[NDArray, NDArray]:
    """Fit with a fixed symmetric prior of 1 / `topic_count` on the proportions."""
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.preprocessing import normalize

    model = LatentDirichletAllocation(
        topic_count,
        topic_word_prior=topic_word_prior,
        learning_method="online",
        learning_decay=_LEARNING_DECAY,
        learning_offset=_LEARNING_OFFSET,
        max_iter=passes,
        batch_size=_BATCH_SIZE,
        max_doc_update_iter=_MAX_DOCUMENT_ITERATIONS,
        n_jobs=1,
        random_state=seed,
    ).fit(counts)
    components = normalize(model.components_, "l1").astype(np.float32)
    return components, np.full(topic_count, model.doc_topic_prior_, np.float32)


def fit_with_gensim(
    counts: sparse.csr_array, topic_count: int, passes: int, topic_word_prior: float, seed: int
) -> tuple[NDArray, NDArray]:
    """Fit with a learned asymmetric prior on the proportions."""
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    model = LdaModel(
        Sparse2Corpus(sparse.csr_matrix(counts), documents_columns=False),
        num_topics=topic_count,
        id2word={column: str(column) for column in range(counts.shape[1])},
        passes=passes,
        alpha="auto",
        eta=topic_word_prior,
        eval_every=None,
        random_state=seed,
    )
    return model.get_topics(), model.alpha


BACKENDS = {"scikit-learn": fit_with_scikit_learn, "gensim": fit_with_gensim}
