"""The supervised word baseline: logistic regression on terms scaled by naive Bayes."""

from dataclasses import dataclass

from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.classifiers.base import Classifier
from clinical_topics.classifiers.explanations.closed_form import NormalizedLinearModel
from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.featurizer import LabeledCorpus, Vocabulary
from clinical_topics.heads.naive_bayes import NEGATED_WEIGHT, compute_nblr_logits, fit_nblr
from clinical_topics.text import Corpus, Tokenizer
from clinical_topics.text.vocabulary import select_vocabulary


@dataclass(eq=False, repr=False, kw_only=True)
class NBLR(Classifier):
    """A logistic regression per label on the presence of terms, each scaled by its log odds ratio.

    The scales differ by label, so this model has no features of its own and takes no head. One
    regularization strength for all labels is chosen on the validation set.

    Parameters
    ----------
    vocabulary, tokenizer
        As for `TFIDF`.
    random_state : int or None
        The seed of the validation split.

    Notes
    -----
    A term's scale is the magnitude of its smoothed log odds ratio, halved if that is negative, plus 0.1. It
    is multiplied by the fourth root of the term's KL divergence from the prevalences, summed over the labels.
    A negated term has a quarter of its scale, and each text's scaled terms have unit length.

    Examples
    --------
    >>> texts = [f"{word} {day}" for day in range(20) for word in ("cough", "stent")]
    >>> NBLR().fit(texts, ["lung", "heart"] * 20).predict(["new stent"]).tolist()
    ['heart']
    """

    name = "nblr"

    vocabulary: Vocabulary = None
    tokenizer: Tokenizer | None = None
    random_state: int | None = 0

    def _select_vocabulary(self, corpus: Corpus) -> list[str]:
        return select_vocabulary(corpus, self.effective_tokenizer, self.vocabulary)

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus) -> Arrays:
        validation_set = self.count_words(validation.corpus), validation.labels
        term_weights = self.term_counter_.get_term_weights(NEGATED_WEIGHT)
        return fit_nblr(self.count_words(training.corpus), training.labels, validation_set, term_weights)

    def _compute_logits(self, corpus: Corpus) -> NDArray:
        return compute_nblr_logits(self.count_words(corpus), self.arrays_)

    def build_linear_model(self, columns: NDArray) -> NormalizedLinearModel | None:
        if type(self) is not NBLR:  # A subclass may compute other logits.
            return None
        weights, squared_scales = (self.arrays_[name][columns] for name in ("weights", "squared_scales"))
        return NormalizedLinearModel(sparse.csr_array.sign, weights, squared_scales)
