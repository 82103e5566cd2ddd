"""The job of `evaluate`: fit a classifier on one split, and score its test set."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinical_topics.classifiers.base import Classifier
from clinical_topics.data.dataset import Labels
from clinical_topics.errors import TrainingError
from clinical_topics.memoization import open_memo_scope
from clinical_topics.model_selection import Split
from clinical_topics.study.jobs import Artifact, CacheKey, FitId, Job, SharedInputs, fit_on_split, isolate_fit
from clinical_topics.text import Corpus

REPORTED_SEED = 0  # The seed whose topic models are saved, and described in the report.


@dataclass(frozen=True, repr=False)
class FitResult:
    """Test rows by labels. A label that had one class in the training set is NaN."""

    scores: NDArray[np.float64]
    probabilities: NDArray[np.float64]


def compute_outputs(classifier: Classifier, corpus: Corpus) -> FitResult:
    scores = classifier.scores(corpus)
    outputs = np.array([scores, classifier.compute_probabilities(scores)])
    if not np.isfinite(outputs[..., classifier.fitted_labels_]).all():
        raise TrainingError(f"Some scores of {classifier.name} are not finite numbers.")
    return FitResult(*np.where(classifier.fitted_labels_, outputs, np.nan))


def fit_and_score(
    fit_id: FitId, classifier: Classifier, corpus: Corpus, labels: Labels, split: Split
) -> FitResult:
    """Fit `classifier` in place on `split`, and return its outputs for the test set."""
    with isolate_fit(fit_id, classifier):
        fit_on_split(classifier, corpus, labels, split)
        return compute_outputs(classifier, corpus[split.test])


@dataclass(frozen=True, kw_only=True)
class ClassificationJob(Job):
    keeps_topic_model: bool

    def run(self, estimator: Classifier, split: Split, inputs: SharedInputs) -> dict[CacheKey, Artifact]:
        assert inputs.labels is not None
        # The jobs of `compare` share nothing, because they report each model's CPU time.
        inputs.memo_cache.set_scope(self.fit_id.seed)
        with open_memo_scope(inputs.memo_cache):
            result = fit_and_score(self.fit_id, estimator, inputs.corpus, inputs.labels, split)
        columns = {
            f"{prefix}: {name}": column
            for prefix, values in {"score": result.scores, "probability": result.probabilities}.items()
            for name, column in zip(inputs.labels.names, values.T, strict=True)
        }
        with open_memo_scope(inputs.memo_cache), isolate_fit(self.fit_id, estimator):
            probabilities = compute_outputs(estimator, inputs.corpus[split.validation]).probabilities
        validation_columns = {
            f"probability: {name}": column
            for name, column in zip(inputs.labels.names, probabilities.T, strict=True)
        }
        topic_model = estimator.get_topic_model() if self.keeps_topic_model else None
        metadata = {"best_params": estimator.best_params_}
        return {self.cache_keys[0]: Artifact(metadata, topic_model, columns, validation_columns)}
