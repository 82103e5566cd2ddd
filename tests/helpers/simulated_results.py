"""Study results from simulated predictions. No model is fitted, except for the audit's permutation test."""

import numpy as np
from scipy import special

from clinical_topics.metrics.thresholds import DEFAULT_TARGETS, select_thresholds
from clinical_topics.study import plan_study
from clinical_topics.study.classification.resamples import Resamples
from clinical_topics.study.classification.results import summarise_predictions


def simulate_results(dataset, seeds=3, strengths=None, **options):
    """Return the results and each split's probabilities. `strengths` has each model's shift for positives."""
    strengths = {"lda": 1.5, "tfidf": 0.7} | (strengths or {})
    rng = np.random.default_rng(0)
    study = plan_study(dataset, ["lda", "tfidf"], seeds, **options)
    names = study.models + study.reference_models
    scores = [
        {name: strengths.get(name, 0) * y + rng.normal(-1, 1, y.shape) for name in names}
        for y in (np.nan_to_num(study.labels.values[split.test]) for split in study.splits)
    ]
    probabilities = [{name: special.expit(outputs[name]) for name in names} for outputs in scores]
    thresholds = []
    for split in study.splits:
        y = study.labels.values[split.validation]
        logits = {
            name: strengths[name] * np.nan_to_num(y) + rng.normal(-1, 1, y.shape) for name in study.models
        }
        thresholds.append(
            {name: select_thresholds(y, special.expit(logits[name]), DEFAULT_TARGETS) for name in logits}
        )
    return summarise_predictions(study, scores, probabilities, thresholds=thresholds), probabilities


def make_resamples(splits):
    """Bootstrap one split, or treat several as 80/10/10 resplits. The labels are named "0", "1", ..."""
    labels = tuple(map(str, range(splits[0].y.shape[1])))
    return Resamples.from_predictions(
        splits, labels, 1 / 8, "bootstrap" if len(splits) == 1 else "nadeau-bengio"
    )


def simulate_probabilities(scale=1.0, shift=0.0, row_count=600):
    """Return labels and probabilities, whose true log odds are multiplied by `scale` and shifted."""
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 1.2, row_count)
    return 1.0 * (rng.random(row_count) < special.expit(logits)), special.expit(scale * logits + shift)
