"""Describe each label: its counts, test prevalence, suppression, and membership of the macro-average."""

import numpy as np
import polars as pl

from clinical_topics.metrics import MACRO
from clinical_topics.metrics.score_intervals import compute_wilson_interval
from clinical_topics.privacy import MIN_PATIENTS, Mask, count_minority_class
from clinical_topics.privacy.suppression import select_suppressed_labels, select_withheld_labels
from clinical_topics.privacy.tables import count_labels
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.resamples import Resamples
from clinical_topics.study.classification.scores import Scores

# A label with fewer tested patients in its minority class is marked `few_events`.
MIN_EVENT_COUNT = 100
MIN_EVENT_COUNT_PER_SPLIT = 20


def select_macro_labels(study: Study, resamples: Resamples) -> Mask:
    """Select the labels with 11 patients in each class or, if there is none, those with 2.

    With a fixed test set, select every label that has an AUC. The number of seeds has no effect.
    """
    if study.has_fixed_test_set:
        return resamples.find_ranked_labels(study.models)
    event_counts = count_minority_class(study.labels.values, study.corpus.groups)
    is_common = event_counts >= MIN_PATIENTS
    return is_common if is_common.any() else event_counts >= 2  # One training patient and one test patient.


def describe_labels(study: Study, resamples: Resamples, scores: Scores) -> pl.DataFrame:
    """Return a row per label.

    A `withheld` label has no curves and no metric except AUC. A label is `rounded` if it is withheld, or if
    its counts are suppressed in the whole data or in any one test set.
    """
    y = study.labels.values
    groups = study.corpus.groups
    counts = count_labels(y, groups)
    is_withheld = select_withheld_labels(y, groups, [split.test for split in study.splits])
    is_suppressed = is_withheld | counts["known"].is_null().to_numpy()
    by_split = [select_suppressed_labels(split.y, split.groups) for split in resamples.splits]
    if study.has_fixed_test_set:  # The test set's counts would give those of the other rows.
        other_rows = np.setdiff1d(np.arange(len(y)), study.splits[0].test)
        by_split.append(select_suppressed_labels(y[other_rows], groups[other_rows]))
    is_rounded = is_suppressed | np.any(by_split, axis=0)
    # The variance between splits is unused: stratified splits have none, and that of two reveals counts.
    prevalence = np.ma.masked_invalid(resamples.prevalences).mean(axis=0).filled(np.nan)
    # The denominator of a single test set's prevalence would reveal a small number of unknown rows.
    prevalence[is_rounded if resamples.tests_each_row_once else is_suppressed] = np.nan
    low, high = compute_wilson_interval(prevalence, resamples.known_sizes)
    names = pl.Series("label", resamples.labels)
    split_event_counts = np.mean([count_minority_class(s.y, s.groups) for s in resamples.splits], axis=0)
    return counts.select(
        names,
        pl.all(),
        test_prevalence=prevalence,
        test_prevalence_low=low,
        test_prevalence_high=high,
        seeds_defined=scores.auc.filter(pl.col("label") != MACRO)
        .group_by("label", maintain_order=True)
        .min()["seeds"],
        in_macro=names.is_in(scores.macro_labels),
        few_events=(resamples.event_counts < MIN_EVENT_COUNT)
        | (split_event_counts < MIN_EVENT_COUNT_PER_SPLIT),
        withheld=is_withheld,
        rounded=is_rounded,
    ).fill_nan(None)
