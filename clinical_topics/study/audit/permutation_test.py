"""The permutation test: a model fitted to labels permuted among patients must score no better than chance."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from clinical_topics.classifiers.base import Classifier
from clinical_topics.config import make_classifier
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.model_selection import Split
from clinical_topics.storage import hash_file
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.fit_job import REPORTED_SEED, fit_and_score
from clinical_topics.study.jobs import Artifact, CacheKey, FitId
from clinical_topics.study.result_cache import ResultCache, describe_fit, format_entry_name

CONTROL_MODEL = "tfidf"  # It fits quickly and memorises single notes, so it exposes any leak of test labels.
_MAX_ROW_COUNT = 3000  # In each of the training, validation and test sets.
_CRITICAL_Z = 3.1  # One-sided, for p = 0.001.


def run_permutation_test(study: Study, cache: ResultCache | None) -> tuple[float, float]:
    """Return the control model's macro AUC and its upper limit under chance, from `cache` if it has them."""
    classifier = make_classifier(CONTROL_MODEL, study.config, 0)
    if cache is None:
        return _fit_permuted_labels(study, classifier)
    fields = describe_fit(study, FitId(study.models[0], REPORTED_SEED))
    fields |= {"settings": classifier.get_fingerprint(), "audit_code": hash_file(Path(__file__))}
    key = CacheKey("audit", format_entry_name("permutation", fields), "result", fields)
    if metadata := cache.verify_entry(key):
        return metadata["auc"], metadata["null_limit"]
    start_time = time.perf_counter()
    auc, null_limit = _fit_permuted_labels(study, classifier)
    artifact = Artifact({"auc": auc, "null_limit": null_limit})
    cache.save_artifact(key, artifact, time.perf_counter() - start_time)
    return auc, null_limit


def _fit_permuted_labels(study: Study, classifier: Classifier) -> tuple[float, float]:
    """Give all of a patient's rows another patient's labels, which also exposes a patient in two sets."""
    rng = np.random.default_rng(0)
    groups = study.corpus.groups
    first_rows = np.unique(groups, return_index=True)[1]
    labels = replace(study.labels, values=study.labels.values[rng.permutation(first_rows)[groups]])
    priorities = rng.permutation(len(first_rows))[groups]
    train, validation, test = (
        np.sort(rows[np.argsort(priorities[rows], kind="stable")[:_MAX_ROW_COUNT]])
        for rows in study.splits[REPORTED_SEED]
    )
    test = test[np.unique(groups[test], return_index=True)[1]]  # One row per patient, for independence.
    classifier.prepare_corpus(study.corpus)
    split = Split(train, validation, test)
    scores = fit_and_score(FitId(CONTROL_MODEL, 0), classifier, study.corpus, labels, split).scores
    aucs = compute_auc(labels.values[test], scores)
    is_defined = ~np.isnan(aucs)
    if not is_defined.any():
        return 0.5, 1.0  # No label has an AUC, so no value could exceed chance.
    standard_error = compute_null_standard_error(labels.values[test][:, is_defined], scores[:, is_defined])
    return float(aucs[is_defined].mean()), 0.5 + _CRITICAL_Z * standard_error


def compute_null_standard_error(y: NDArray, scores: NDArray) -> float:
    """Compute the standard deviation of the macro AUC over all permutations of the rows of `y`.

    An AUC minus 0.5 is a sum of label weights times ranks, whose variance Hoeffding (1951) gives.
    """
    weights = (y == 1) / (y == 1).sum(axis=0) - (y == 0) / (y == 0).sum(axis=0)
    ranks = (stats.rankdata(scores, axis=0) - (len(y) + 1) / 2) / len(y)
    return float(np.sqrt(((weights.T @ weights) * (ranks.T @ ranks)).sum() / (len(y) - 1)) / y.shape[1])
