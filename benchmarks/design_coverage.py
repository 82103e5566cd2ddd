"""Simulate studies by site and by time, and print the coverage of their intervals and the false winner rate.

    python benchmarks/design_coverage.py [STUDIES_PER_CELL]

Two equally good linear models are fitted on each split, so the folds' results are correlated as in a real
study. Each simulated study is one label. The splitters and `score_models` are those of `evaluate`.
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from printing import print_table
from scipy import special

from clinical_topics import Corpus
from clinical_topics.metrics import MACRO
from clinical_topics.metrics.statistics import ALPHA, Floats
from clinical_topics.model_selection import SiteSplit, Split, SplitData, TemporalSplit
from clinical_topics.study.classification.resamples import Resamples, SplitPredictions
from clinical_topics.study.classification.scores import score_models
from clinical_topics.study.classification.sites import compute_auc_prediction_interval

FEATURE_COUNT = 10
SITE_SIZES = {
    "3 sites of 300": [300] * 3,
    "6 sites of 60 to 600": [60, 100, 150, 250, 400, 600],
    "12 sites of 100": [100] * 12,
    "100 sites of 12, in 10 folds": [12] * 100,
}
# The mean shift of the positives, its standard deviation between sites, and that of the outcome's log odds.
SCENARIOS = {"No signal": (0, 0, 0.5), "Equal sites": (1.2, 0, 0), "Unequal sites": (1.2, 0.3, 0.5)}
DAY = np.timedelta64(1, "D")
MODELS = ("first", "second")


def fit_weights(features: Floats, y: Floats) -> Floats:
    """Return the unit vector between the class means, with shape (studies, features)."""
    weights = np.einsum("rsf,rs->sf", features, y - y.mean(axis=0))
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def predict_splits(
    splits: list[Split], y: Floats, features: dict[str, Floats], groups: np.ndarray
) -> tuple[list[SplitPredictions], Floats]:
    """Return each split's predictions, and the first model's weights of the informative feature."""
    predictions = []
    alignments = []
    for train, _, test in splits:
        weights = {name: fit_weights(values[train], y[train]) for name, values in features.items()}
        scores = {name: np.einsum("rsf,sf->rs", features[name][test], weights[name]) for name in MODELS}
        predictions.append(SplitPredictions(y[test], groups[test], scores))
        alignments.append(weights[MODELS[0]][:, 0])
    return predictions, np.array(alignments)


def summarise_studies(resamples: Resamples, true_auc: Floats | float) -> dict[str, str]:
    scores = score_models(resamples)
    auc = scores.auc.filter(pl.col("label") != MACRO, model=MODELS[0])
    value, low, high = auc["auc", "low", "high"].to_numpy().T
    p_values = scores.comparisons.filter(pl.col("label") != MACRO)["p"].to_numpy()
    needed_width = 2 * np.quantile(abs(value - true_auc), 1 - ALPHA)
    return {
        "True AUC": f"{np.mean(true_auc):.3f}",
        "Mean estimate": f"{value.mean():.3f}",
        "Coverage": f"{((low <= true_auc) & (true_auc <= high)).mean():.1%}",
        "False winners": f"{(p_values < ALPHA).mean():.1%}",
        "Mean width (needed)": f"{(high - low).mean():.3f} ({needed_width:.3f})",
    }


def simulate_sites(sizes: list[int], scenario: tuple[float, ...], study_count: int) -> dict[str, str]:
    """The truth is the mean AUC at a new site, over new training sets."""
    rng = np.random.default_rng(len(sizes))
    shift, shift_sd, log_odds_sd = scenario
    sites = np.repeat(np.arange(len(sizes)), sizes)
    groups = np.arange(len(sites))
    prevalences = special.expit(rng.normal(-1, log_odds_sd, (len(sizes), study_count)))
    y = (rng.random((len(sites), study_count)) < prevalences[sites]).astype(np.float32)
    features = {name: rng.standard_normal((*y.shape, FEATURE_COUNT), np.float32) for name in MODELS}
    for values in features.values():
        values[..., 0] += y * rng.normal(shift, shift_sd, prevalences.shape)[sites]
    data = SplitData(Corpus(groups.astype(str).tolist(), groups), None, pl.DataFrame())
    splits = list(SiteSplit(sites, "site").split(data))
    predictions, alignments = predict_splits(splits, y, features, groups)
    site_aucs = special.ndtr(alignments * rng.normal(shift, shift_sd, alignments.shape) / np.sqrt(2))
    true_auc = special.ndtr(alignments * shift / np.sqrt(2 + (alignments * shift_sd) ** 2)).mean()
    labels = tuple(map(str, range(study_count)))
    ratio = len(sites) / sum(len(split.train) for split in splits)
    resamples = Resamples.from_predictions(predictions, labels, ratio, SiteSplit.variance_method)
    uncorrected = summarise_studies(replace(resamples, test_to_train_ratio=0), true_auc)
    row = summarise_studies(resamples, true_auc)
    row["Uncorrected coverage (false winners)"] = (
        f"{uncorrected['Coverage']} ({uncorrected['False winners']})"
    )
    row["Prediction interval"] = ""
    if len(splits) == len(sizes):
        aucs = resamples.get_aucs(MODELS[0])
        limits = np.array([compute_auc_prediction_interval(column[~np.isnan(column)]) for column in aucs.T])
        is_covered = (limits[:, 0] <= site_aucs[0]) & (site_aucs[0] <= limits[:, 1])
        row["Prediction interval"] = f"{is_covered.mean():.1%}"
    return row


def simulate_periods(patient_count: int, study_count: int) -> dict[str, str]:
    """The truth is the fitted model's AUC in the test period, in which the signal is a quarter weaker."""
    rng = np.random.default_rng(patient_count)
    groups = np.repeat(np.arange(patient_count), rng.integers(1, 4, patient_count))
    days = rng.integers(1000, size=patient_count)[groups] + rng.integers(60, size=len(groups))
    start = np.datetime64("2020-01-01")
    splitter = TemporalSplit.from_times(start + days * DAY, groups, start + 800 * DAY, "admitted")
    data = SplitData(Corpus([f"note {row}" for row in range(len(groups))], groups), None, pl.DataFrame())
    y = (rng.random((patient_count, study_count)) < 0.25).astype(np.float32)[groups]
    features = {}
    for name in MODELS:  # Half of the variance is shared by a patient's rows.
        noise = rng.standard_normal((patient_count, study_count, FEATURE_COUNT), np.float32)[groups]
        features[name] = (noise + rng.standard_normal(noise.shape, np.float32)) / np.sqrt(2)
        features[name][..., 0] += y * np.where(days < 800, 1.6, 1.2)[:, None]
    predictions, alignments = predict_splits(list(splitter.split(data)), y, features, groups)
    labels = tuple(map(str, range(study_count)))
    resamples = Resamples.from_predictions(predictions, labels, 0, splitter.variance_method)
    return summarise_studies(resamples, special.ndtr(alignments[0] * 1.2 / np.sqrt(2)))


def main() -> None:
    study_count = int(sys.argv[1]) if sys.argv[1:] else 1000
    site_rows = [
        {"Design": design, "Scenario": name}
        | simulate_sites(SITE_SIZES[design], SCENARIOS[name], study_count)
        for design, name in product(SITE_SIZES, SCENARIOS)
    ]
    time_rows = [{"Patients": f"{count:,}"} | simulate_periods(count, study_count) for count in (400, 1500)]
    for rows in site_rows, time_rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()
