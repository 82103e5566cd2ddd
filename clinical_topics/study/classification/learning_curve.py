"""The test AUC of the models when they are fitted on nested subsets of the training patients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from clinical_topics.errors import InputError
from clinical_topics.estimators.targets import has_both_classes
from clinical_topics.model_selection import Split
from clinical_topics.privacy import count_patients, round_count
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.intervals import tabulate_auc, tabulate_auc_difference
from clinical_topics.study.classification.resamples import Resamples, SplitPredictions

_FRACTIONS = (0.125, 0.25, 0.5)
_MIN_PATIENT_COUNT = 30


def plan_learning_curve(study: Study) -> dict[float, list[Split]]:
    """Return the splits for each fraction of the training patients that is large enough to fit on.

    Each subset contains the smaller ones. The validation and test sets stay whole.
    """
    groups = study.corpus.groups
    curve: dict[float, list[Split]] = {fraction: [] for fraction in _FRACTIONS}
    for seed, split in enumerate(study.splits):
        patients = np.random.default_rng(seed).permutation(np.unique(groups[split.train]))
        for fraction in list(curve):
            subset = patients[: round(fraction * len(patients))]
            train = split.train[np.isin(groups[split.train], subset)]
            curve[fraction].append(replace(split, train=train))
            if len(subset) < _MIN_PATIENT_COUNT or not has_both_classes(study.labels.values[train]).any():
                del curve[fraction]
    if not curve:
        raise InputError(
            f"--learning-curve needs {_MIN_PATIENT_COUNT} patients and both classes of an outcome in half of "
            "each training set. Add data, or leave it out."
        )
    return curve


def score_learning_curve(
    study: Study,
    resamples: Resamples,
    macro_labels: Sequence[str],
    scores: dict[float, list[dict[str, np.ndarray]]],
) -> pl.DataFrame:
    """Return each fraction's AUCs, and the `gain` from it to the whole training set, with 95% CIs.

    `scores` has each fraction's scores by split and model. So that every point of a curve averages the same
    values, a split counts for a label only if the label was fitted at every fraction.
    """
    scores = scores | {1.0: [split.scores for split in resamples.splits]}
    is_unfitted = np.any(
        [
            [np.any([np.isnan(each[m]).any(axis=0) for m in study.models], axis=0) for each in by_split]
            for by_split in scores.values()
        ],
        axis=0,
    )
    points = {}
    for fraction, by_split in scores.items():
        splits = [
            SplitPredictions(
                split.y, split.groups, {m: np.where(mask, np.nan, each[m]) for m in study.models}
            )
            for split, each, mask in zip(resamples.splits, by_split, is_unfitted, strict=True)
        ]
        points[fraction] = replace(resamples, splits=splits)
    in_macro = np.isin(resamples.labels, macro_labels) & points[1.0].find_ranked_labels(study.models)
    tables = []
    for fraction, point in points.items():
        training_sets = [split.train for split in study.learning_curve_splits.get(fraction, study.splits)]
        patient_count = np.mean([count_patients(study.corpus.groups[rows]) for rows in training_sets])
        for model in study.models:
            differences = points[1.0].get_aucs(model) - point.get_aucs(model)
            gains = tabulate_auc_difference(
                point, differences if fraction < 1 else differences * np.nan, in_macro
            )
            tables.append(
                tabulate_auc(point, model, in_macro)
                .drop("seeds")
                .with_columns(
                    fraction=fraction,
                    patients=round_count(round(patient_count)),
                    labels=np.append(in_macro, in_macro.sum()),
                    gain=gains["value"],
                    gain_low=gains["low"],
                    gain_high=gains["high"],
                )
            )
    return pl.concat(tables)
