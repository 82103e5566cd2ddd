"""Infer new documents' topic proportions under fixed topics, for models without an inference network."""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.threads import open_threaded_map

_EM_ITERATIONS = 30
_ROWS_PER_TASK = 128


def fold_in_documents(counts: sparse.csr_array, word_topics: NDArray, prior: NDArray) -> NDArray[np.float32]:
    """Run deterministic EM from the Dirichlet `prior`. `word_topics` is `components_` transposed."""
    offsets = counts.indptr.astype(np.int64)
    arguments = counts.indices.astype(np.uint32), counts.data, word_topics, prior.astype(np.float32)
    starts = range(0, max(1, counts.shape[0]), _ROWS_PER_TASK)
    tasks = (offsets[start : start + _ROWS_PER_TASK + 1] for start in starts)
    with open_threaded_map() as parallel_map:
        return np.vstack(list(parallel_map(lambda task: _fold_in_batch(task, *arguments), tasks)))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fold_in_batch(
    offsets: NDArray, words: NDArray, counts: NDArray, word_topics: NDArray, prior: NDArray
) -> NDArray:
    topic_count = len(prior)
    proportions = np.empty((len(offsets) - 1, topic_count), np.float32)
    for document in range(len(proportions)):
        theta = prior / prior.sum()
        gradient = np.empty(topic_count, np.float32)  # Of the log likelihood, with respect to theta.
        for _ in range(_EM_ITERATIONS):
            gradient[:] = 0
            end = offsets[document + 1]
            # Four entries per step share the loads of `theta` and `gradient`. Padding has a zero count.
            for entry in range(offsets[document], end, 4):
                word0 = words[entry]
                word1 = words[min(entry + 1, end - 1)]
                word2 = words[min(entry + 2, end - 1)]
                word3 = words[min(entry + 3, end - 1)]
                likelihood0 = likelihood1 = likelihood2 = likelihood3 = np.float32(0)
                for k in range(topic_count):
                    likelihood0 += theta[k] * word_topics[word0, k]
                    likelihood1 += theta[k] * word_topics[word1, k]
                    likelihood2 += theta[k] * word_topics[word2, k]
                    likelihood3 += theta[k] * word_topics[word3, k]
                ratio0 = counts[entry] / likelihood0
                ratio1 = counts[entry + 1] / likelihood1 if entry + 1 < end else np.float32(0)
                ratio2 = counts[entry + 2] / likelihood2 if entry + 2 < end else np.float32(0)
                ratio3 = counts[entry + 3] / likelihood3 if entry + 3 < end else np.float32(0)
                for k in range(topic_count):
                    gradient[k] += (
                        ratio0 * word_topics[word0, k]
                        + ratio1 * word_topics[word1, k]
                        + ratio2 * word_topics[word2, k]
                        + ratio3 * word_topics[word3, k]
                    )
            total = np.float32(0)
            for k in range(topic_count):
                theta[k] = prior[k] + theta[k] * gradient[k]
                total += theta[k]
            for k in range(topic_count):
                theta[k] /= total
        proportions[document] = theta
    return proportions
