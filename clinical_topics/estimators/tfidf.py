"""TF-IDF weighting, and the baseline featurizer that has one feature per word."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2

from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.featurizer import Featurizer, LabeledCorpus, Vocabulary
from clinical_topics.text import Corpus, Tokenizer

_NEGATED_WEIGHT = 0.25  # At full weight, a list of negative findings dilutes the rest of a short note.


def compute_sublinear_tf(counts: sparse.csr_array) -> sparse.csr_array:
    frequencies = counts.copy()
    frequencies.data = 1 + np.log(counts.data)
    return frequencies


def compute_idf(counts: sparse.csr_array) -> NDArray[np.float32]:
    document_frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    return (1 + np.log((1 + counts.shape[0]) / (1 + document_frequencies))).astype(np.float32)


def compute_tfidf(counts: sparse.csr_array, idf: NDArray[np.float32]) -> sparse.csr_array:
    weights = compute_sublinear_tf(counts)
    weights.data = weights.data * idf[counts.indices]
    inplace_csr_row_normalize_l2(weights)  # `normalize` calls this, but imports all of scipy.stats.
    return weights


@dataclass(eq=False, repr=False, kw_only=True)
class TFIDF(Featurizer):
    """(1 + log count) times smoothed inverse document frequency, in sparse rows of unit length.

    A negated term has a quarter of that weight.

    Parameters
    ----------
    vocabulary : int, list of str or None
        None for every word that at least 3 training groups use, a number for that many of the most
        frequent, or a list for exactly those words.
    tokenizer : Tokenizer or None
        Lemmatizes, excludes words or maps concepts.

    Examples
    --------
    >>> TFIDF().fit(["dry cough"] * 3).transform(["cough"]).toarray().tolist()
    [[1.0, 0.0]]
    """

    name = "tfidf"

    vocabulary: Vocabulary = None
    tokenizer: Tokenizer | None = None

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus | None) -> Arrays:
        idf = compute_idf(self.count_words(training.corpus))
        return {"idf": idf * self.term_counter_.get_term_weights(_NEGATED_WEIGHT)}

    def _restore_state(self, arrays: Arrays) -> None:
        self.idf_ = arrays["idf"]

    def _transform(self, corpus: Corpus) -> sparse.csr_array:
        return compute_tfidf(self.count_words(corpus), self.idf_)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        return np.array(self.words_, dtype=object)
