"""Draw a sample of one classifier's test-set errors, and explain them for chart review."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinical_topics.classifiers.base import Classifier
from clinical_topics.classifiers.explanations.explainer import explain_documents
from clinical_topics.classifiers.explanations.results import ExplainedDocument
from clinical_topics.errors import InputError
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.fit_job import REPORTED_SEED, compute_outputs
from clinical_topics.study.jobs import FitId


@dataclass(frozen=True, repr=False)
class ErrorSample:
    """The `documents` of `sample_size` errors, of the `error_count` in a test set of `test_size` rows.

    An error is one label of one document, and a document is explained for its sampled labels only.
    """

    documents: list[ExplainedDocument]
    sample_size: int
    error_count: int
    test_size: int


def select_reviewed_fit(study: Study) -> FitId:
    """Return the reported seed's fit of the first model that reads only text."""
    for name in study.models:
        if study.model_specs[name].table is None:
            return FitId(name, REPORTED_SEED)
    raise InputError("--review-errors needs a model that reads only text. Add one to --models.")


def sample_errors(study: Study, classifier: Classifier, max_count: int) -> ErrorSample:
    """Explain up to `max_count` errors of `classifier`, which scored the reported seed's test set.

    Errors are judged at `classifier.review_thresholds_`. A row with no known word has no evidence, and is
    never sampled.
    """
    test_rows = study.splits[REPORTED_SEED].test
    dataset = study.dataset[study.row_indices[test_rows]]
    corpus = study.corpus[test_rows]
    # A saved predictor has the input's label names, and a study's classifier has `rename_macro_label`'s.
    labels = dataset.labels if study.external_validation else study.labels.select_rows(test_rows)
    assert labels is not None
    columns = [classifier.labels_.index(name) for name in labels.names]
    probabilities = compute_outputs(classifier, corpus).probabilities[:, columns]
    is_predicted_positive = probabilities >= classifier.review_thresholds_[columns]
    is_error = (labels.values == ~is_predicted_positive) & ~np.isnan(probabilities)
    is_error[classifier.known_words(corpus) == 0] = False
    is_sampled = _draw_stratified_sample(is_error, is_predicted_positive, max_count)

    documents = []
    for row in np.flatnonzero(is_sampled.any(axis=1)).tolist():
        true_labels = {
            labels.names[column]: int(labels.values[row, column])
            for column in np.flatnonzero(is_sampled[row])
        }
        notes = None if dataset.notes is None else dataset.notes[[row]]
        [explanation] = explain_documents(classifier, corpus[[row]], notes=notes, labels=list(true_labels))
        documents.append(ExplainedDocument(dataset.ids[row], explanation, true_labels))
    return ErrorSample(documents, int(is_sampled.sum()), int(is_error.sum()), len(test_rows))


def _draw_stratified_sample(
    is_error: NDArray[np.bool_], is_predicted_positive: NDArray[np.bool_], max_count: int
) -> NDArray[np.bool_]:
    """Mark random errors, in equal numbers from each label's false positives and false negatives.

    A larger `max_count` gives a superset, so an earlier review can be continued.
    """
    rows, columns = np.random.default_rng(0).permutation(np.argwhere(is_error)).T
    strata = 2 * columns + is_predicted_positive[rows, columns]
    ranks = np.empty(len(strata), np.intp)
    for stratum, size in zip(*np.unique(strata, return_counts=True), strict=True):
        ranks[strata == stratum] = np.arange(size)
    selection = np.argsort(ranks, kind="stable")[:max_count]
    is_sampled = np.zeros_like(is_error)
    is_sampled[rows[selection], columns[selection]] = True
    return is_sampled
