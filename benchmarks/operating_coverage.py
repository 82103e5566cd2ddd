"""Measure the coverage of the 95% CIs of operating points, and of the bands of ROC and calibration curves.

python benchmarks/operating_coverage.py [STUDY_COUNT]   coverage; 200 studies a design take about a minute
python benchmarks/operating_coverage.py time            CPU time at 30 splits x 5 models x 25 labels x 8,000

Scores are binormal with an AUC of 0.8, so the true values are known.
A patient's rows share the outcome and half the variance of the score.
"""

import sys
import time

import numpy as np
import polars as pl
from scipy import special, stats

from clinical_topics.metrics.statistics import Floats
from clinical_topics.metrics.thresholds import DEFAULT_TARGETS, select_thresholds
from clinical_topics.study.classification.curves import compute_curves
from clinical_topics.study.classification.operating_points import MEASURES, measure_operating_points
from clinical_topics.study.classification.resamples import Resamples, SplitPredictions

SEPARATION = np.sqrt(2) * stats.norm.ppf(0.8)
PREVALENCE = 0.2
# Patients, rows per patient, splits, and the fraction of patients in the test set and in the validation set.
DESIGNS = [(600, 1, 30, 0.1), (3000, 1, 30, 0.1), (3000, 1, 5, 0.1), (1500, 3, 30, 0.1)]
DESIGNS += [(3000, 1, 1, 0.3), (3000, 3, 1, 0.3)]
FALSE_POSITIVE_RATES = [0.05, 0.1, 0.2, 0.5]
_LOG_ODDS_OFFSET = special.logit(PREVALENCE) - SEPARATION**2 / 2


def simulate_study(
    rng: np.random.Generator, patient_count: int, rows_per_patient: int, split_count: int, fraction: float
) -> Resamples:
    """Split one label's patients, stratified by outcome if repeated. The probabilities are calibrated."""
    outcomes = rng.random(patient_count) < PREVALENCE
    groups = np.arange(patient_count).repeat(rows_per_patient)
    noise = (rng.normal(size=patient_count)[groups] + rng.normal(size=len(groups))) / np.sqrt(2)
    y = outcomes[groups, None].astype(np.float32)
    probabilities = special.expit(SEPARATION * (SEPARATION * y + noise[:, None]) + _LOG_ODDS_OFFSET)
    splits = []
    for _ in range(split_count):
        positions = rng.random(patient_count)
        for is_member in (outcomes, ~outcomes) if split_count > 1 else ():
            positions[is_member] = (rng.permutation(is_member.sum()) + rng.random()) / is_member.sum()
        test = positions[groups] < fraction
        validation = positions[groups] >= 1 - fraction
        thresholds = select_thresholds(y[validation], probabilities[validation], DEFAULT_TARGETS)
        outputs = {"model": probabilities[test]}
        splits.append(SplitPredictions(y[test], groups[test], outputs, outputs, {"model": thresholds}))
    method = "bootstrap" if split_count == 1 else "nadeau-bengio"
    return Resamples.from_predictions(splits, ("label",), fraction / (1 - 2 * fraction), method)


def compute_true_rates(thresholds: Floats) -> tuple[Floats, Floats]:
    """Return the population's true and false positive rates at `thresholds` on the probability."""
    scores = (special.logit(thresholds) - _LOG_ODDS_OFFSET) / SEPARATION
    return stats.norm.sf(scores - SEPARATION), stats.norm.sf(scores)


def check_coverage(resamples: Resamples) -> list[tuple[str, bool, float]]:
    """Return the name, whether it contains the true value, and the width of each interval that is shown."""
    intervals = []
    points = measure_operating_points(resamples, ["model"], DEFAULT_TARGETS, np.array([False]))
    thresholds = np.array([split.thresholds["model"][:, 0] for split in resamples.splits])
    for target, tpr, fpr in zip(
        DEFAULT_TARGETS.titles, *np.mean(compute_true_rates(thresholds), 1), strict=True
    ):
        ppv = PREVALENCE * tpr / (PREVALENCE * tpr + (1 - PREVALENCE) * fpr)
        npv = (1 - PREVALENCE) * (1 - fpr) / (1 - PREVALENCE * tpr - (1 - PREVALENCE) * fpr)
        for measure, truth in zip(MEASURES, (tpr, 1 - fpr, ppv, npv), strict=True):
            intervals.append(
                (measure, truth, *points.filter(target=target, measure=measure)["low", "high"].row(0))
            )
    curves = compute_curves(resamples, ["model"], pl.DataFrame({"withheld": [False]}))
    for fpr in FALSE_POSITIVE_RATES:
        truth = stats.norm.cdf(SEPARATION + stats.norm.ppf(fpr))
        intervals.append(
            (f"ROC at {fpr}", truth, *curves["roc"].filter(false_positive_rate=fpr)["low", "high"].row(0))
        )
    intervals += [("calibration", *row) for row in curves["calibration"]["predicted", "low", "high"].rows()]
    return [
        (name, low <= truth <= high, high - low) for name, truth, low, high in intervals if low is not None
    ]


def print_coverage(study_count: int) -> None:
    rng = np.random.default_rng(0)
    for design in DESIGNS:
        rows = [row for _ in range(study_count) for row in check_coverage(simulate_study(rng, *design))]
        table = pl.DataFrame(rows, {"name": str, "covered": bool, "width": float}, orient="row")
        means = table.group_by("name", maintain_order=True).mean()
        cells = [f"{name} {covered:.1%} ({width:.2f})" for name, covered, width in means.rows()]
        print("{} patients x {} rows, {} splits:".format(*design), "; ".join(cells), flush=True)


def print_times() -> None:
    rng = np.random.default_rng(0)
    y = (rng.random((80_000, 25)) < PREVALENCE).astype(np.float32)
    models = list("abcde")
    splits = []
    for _ in range(30):
        rows = rng.permutation(len(y))[:8000]
        outputs = {model: special.expit(y[rows] + rng.normal(-2, 1, (8000, 25))) for model in models}
        thresholds = {model: select_thresholds(y[rows], outputs[model], DEFAULT_TARGETS) for model in models}
        splits.append(SplitPredictions(y[rows], rows // 2, outputs, outputs, thresholds))
    resamples = Resamples.from_predictions(splits, tuple(map(str, range(25))), 1 / 8, "nadeau-bengio")
    labels = pl.DataFrame({"withheld": [False] * 25})
    steps = {
        "AUCs and class sizes": lambda: (resamples.ranking_metrics, resamples.class_sizes),
        "thresholds": lambda: [
            select_thresholds(s.y, s.scores[m], DEFAULT_TARGETS) for s in splits for m in models
        ],
        "operating points": lambda: measure_operating_points(
            resamples, models, DEFAULT_TARGETS, np.zeros(25, bool)
        ),
        "curves with bands": lambda: compute_curves(resamples, models, labels),
    }
    for name, run_step in steps.items():
        start = time.process_time()
        run_step()
        print(f"{name}: {time.process_time() - start:.1f} CPU s")


if __name__ == "__main__":
    if sys.argv[1:] == ["time"]:
        print_times()
    else:
        print_coverage(int(sys.argv[1]) if sys.argv[1:] else 200)
