"""Aggregate the saved predictions of a study into the tables that a report shows."""

from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from clinical_topics.metrics import MACRO
from clinical_topics.metrics.statistics import Floats
from clinical_topics.metrics.thresholds import DEFAULT_TARGETS, OperatingTargets
from clinical_topics.privacy import count_minority_class, is_small
from clinical_topics.privacy.rounding import RoundingPolicy
from clinical_topics.privacy.tables import round_attrition, suppress_column
from clinical_topics.study.audit.checks import Audit, audit_study
from clinical_topics.study.classification.associations import TOP_TOPICS_SCHEMA, find_top_topics
from clinical_topics.study.classification.curves import compute_curves
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.directory import StudyDirectory
from clinical_topics.study.classification.fit_job import REPORTED_SEED
from clinical_topics.study.classification.labels import describe_labels, select_macro_labels
from clinical_topics.study.classification.learning_curve import score_learning_curve
from clinical_topics.study.classification.operating_points import measure_operating_points
from clinical_topics.study.classification.performance import measure_performance
from clinical_topics.study.classification.resamples import Resamples, SplitPredictions
from clinical_topics.study.classification.scores import Scores, score_models
from clinical_topics.study.classification.sites import measure_site_spread
from clinical_topics.study.classification.subgroup_variables import assign_subgroups
from clinical_topics.study.classification.subgroups import score_subgroups
from clinical_topics.study.jobs import FitId
from clinical_topics.study.result_cache import ResultCache
from clinical_topics.threads import limit_threads
from clinical_topics.topics.names_file import NamesFile

Outputs = dict[str, Floats]  # For one split, each model's array of shape (test rows, labels).


@dataclass(frozen=True)
class Results:
    """The result of `collect_results`. Unlike a report, it has row-level data and unrounded metrics.

    Attributes
    ----------
    study : Study
        The rows, splits and models. It contains the notes.
    scores : Scores
        The AUCs and the paired comparisons.
    labels : polars.DataFrame
        Each label's counts, prevalence and small-cell flags.
    performance : polars.DataFrame
        The AUPRC, Brier score, and calibration slope and intercept of each model and label.
    operating_points : polars.DataFrame
        The sensitivity, specificity, PPV and NPV at the thresholds for `targets`, rounded and suppressed.
    targets : OperatingTargets
        The validation-set sensitivity and specificity for which the thresholds were chosen.
    curves : dict of polars.DataFrame
        The points of the "roc", "calibration" and "decision" curves.
    subgroups : polars.DataFrame
        The subgroups of each input row.
    subgroup_auc : polars.DataFrame
        Each subgroup's AUCs, their `gap` to those of all patients, and its publishable `n` and `events`.
    subgroup_performance : polars.DataFrame
        Each subgroup's calibration slope and intercept, sensitivity and specificity, suppressed.
    sites : polars.DataFrame or None
        With held-out sites, the spread of each model's AUC between them.
    learning_curve : polars.DataFrame or None
        If requested, the AUCs at each fraction of the training patients.
    audit : Audit
        The leakage checks.
    topics : polars.DataFrame
        The topics that best predict each label, for each topic model.
    attrition : polars.DataFrame
        The rounded counts that remain after each exclusion.
    rounding : RoundingPolicy
        The decimals to which a report rounds the metrics of rare labels.
    grid_choices : polars.DataFrame
        The value that each seed selected for each grid parameter: model, seed, parameter and value (JSON).
    missing_seed_counts : dict of str to int
        For each topic model of the reported seed, the number of its seed words that match no term.
    """

    study: Study
    scores: Scores
    labels: pl.DataFrame
    performance: pl.DataFrame
    operating_points: pl.DataFrame
    targets: OperatingTargets
    curves: dict[str, pl.DataFrame]
    subgroups: pl.DataFrame
    subgroup_auc: pl.DataFrame
    subgroup_performance: pl.DataFrame
    sites: pl.DataFrame | None
    learning_curve: pl.DataFrame | None
    audit: Audit
    topics: pl.DataFrame
    attrition: pl.DataFrame
    rounding: RoundingPolicy
    grid_choices: pl.DataFrame = field(default_factory=pl.DataFrame)
    missing_seed_counts: dict[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Results(split_count={len(self.study.splits)}, scores={self.scores}, audit={self.audit})"

    def suppress_seed_counts(self) -> Self:
        """Return a copy without the seed counts and per-seed AUCs of the labels that have a small class.

        With stratified splits, the fraction of seeds that define such a label is its patient count / 10.
        """
        if len(self.study.splits) == 1:
            return self
        event_counts = count_minority_class(self.study.labels.values, self.study.corpus.groups)
        labels = self.labels["label"].filter(list(map(is_small, event_counts))).to_list()
        if set(labels) & set(self.scores.macro_labels):
            labels.append(MACRO)
        scores = replace(
            self.scores,
            auc=suppress_column(self.scores.auc, "seeds", labels),
            reference_auc=suppress_column(self.scores.reference_auc, "seeds", labels),
            per_seed=suppress_column(self.scores.per_seed, "auc", labels),
        )
        return replace(self, scores=scores, labels=suppress_column(self.labels, "seeds_defined", labels))


def collect_results(
    directory: StudyDirectory, names: NamesFile | None = None, targets: OperatingTargets = DEFAULT_TARGETS
) -> Results:
    """Compute a study's results from its saved fits, so that a resumed run equals an uninterrupted one.

    Parameters
    ----------
    directory : StudyDirectory
        The result of `open_folder`, after `run_study`.
    names : NamesFile, optional
        Renames and hides the topics of the reported seed's models.
    targets : OperatingTargets, optional
        The sensitivity and the specificity for which each validation set chooses a threshold: 0.9 by default.

    Returns
    -------
    Results
        The AUCs, the other metrics and the leakage audit.

    Examples
    --------
    >>> from clinical_topics.data import read_dataset
    >>> from clinical_topics.study import collect_results, open_folder, plan_study, run_study
    >>> texts = [f"{word} note{index}" for index, word in enumerate(["stable", "anuria"] * 50)]
    >>> dataset = read_dataset(pl.DataFrame({"text": texts, "aki": [0, 1] * 50}), labels=["aki"])
    >>> with open_folder("study", plan_study(dataset, ["tfidf"], 2, floors=False)) as directory:
    ...     run_study(directory)
    ...     results = collect_results(directory)
    >>> results.scores.auc["label", "auc"].rows()
    [('aki', 1.0), ('macro', 1.0)]
    >>> [check.name for check in results.audit.flagged]
    ['terms']
    """
    study = directory.study
    topic_models = {
        name: model
        for name in study.models
        if (model := directory.load_topic_model(FitId(name, REPORTED_SEED))) is not None
    }
    if names is not None:
        names.apply_to(topic_models.values())
    seeds = range(len(study.splits))
    scores = [{name: directory.read_scores(FitId(name, seed)) for name in study.estimators} for seed in seeds]
    probabilities = [
        {name: directory.read_probabilities(FitId(name, seed)) for name in study.models} for seed in seeds
    ]
    thresholds = [
        {name: directory.read_thresholds(FitId(name, seed), targets) for name in study.models}
        for seed in seeds
    ]
    subset_scores = {
        fraction: [{name: subset.read_scores(FitId(name, seed)) for name in study.models} for seed in seeds]
        for fraction, subset in directory.open_learning_curve().items()
    }
    results = summarise_predictions(
        study, scores, probabilities, directory.cache, thresholds, targets, subset_scores
    )
    topics = [results.topics] + [find_top_topics(study, name, model) for name, model in topic_models.items()]
    missing_seed_counts = {name: len(model.missing_seed_words_) for name, model in topic_models.items()}
    return replace(
        results,
        topics=pl.concat(topics),
        grid_choices=directory.read_grid_choices(),
        missing_seed_counts=missing_seed_counts,
    )


def summarise_predictions(
    study: Study,
    scores: list[Outputs],
    probabilities: list[Outputs],
    cache: ResultCache | None = None,
    thresholds: list[Outputs] | None = None,
    targets: OperatingTargets = DEFAULT_TARGETS,
    subset_scores: dict[float, list[Outputs]] | None = None,
) -> Results:
    """Compute the results from each split's `scores` and `probabilities`. `cache` is for the audit.

    `thresholds` has those that each split's validation set chose for `targets`, and `subset_scores` the
    `scores` for each fraction of the learning curve.
    """
    thresholds = thresholds or [{} for _ in scores]
    splits = [
        SplitPredictions(study.labels.values[split.test], study.corpus.groups[split.test], *outputs)
        for split, *outputs in zip(study.splits, scores, probabilities, thresholds, strict=True)
    ]
    resamples = Resamples.from_predictions(
        splits, study.labels.names, study.test_to_train_ratio, study.variance_method
    )
    subgroups = assign_subgroups(study)
    with limit_threads(1):
        auc_scores = score_models(resamples, study.reference_models, select_macro_labels(study, resamples))
        labels = describe_labels(study, resamples, auc_scores)
        # Where each row is tested once, rates give the class sizes, and so a small number of unknown rows.
        has_suppressed_rates = labels["rounded" if resamples.tests_each_row_once else "withheld"].to_numpy()
        has_suppressed_size = pl.col("rounded") if len(splits) == 1 else pl.col("known").is_null()
        roc_only_labels = labels.filter(has_suppressed_size & resamples.tests_each_row_once)[
            "label"
        ].to_list()
        subgroup_auc, subgroup_performance = score_subgroups(study, subgroups, resamples, labels, targets)
        learning_curve = None
        if subset_scores:
            learning_curve = score_learning_curve(study, resamples, auc_scores.macro_labels, subset_scores)
        return Results(
            study=study,
            scores=auc_scores,
            labels=labels,
            performance=measure_performance(study, resamples, labels),
            operating_points=measure_operating_points(resamples, study.models, targets, has_suppressed_rates),
            targets=targets,
            curves=compute_curves(resamples, study.models, labels, roc_only_labels),
            subgroups=subgroups,
            subgroup_auc=subgroup_auc,
            subgroup_performance=subgroup_performance,
            sites=measure_site_spread(study, subgroup_auc, len(auc_scores.macro_labels)),
            learning_curve=learning_curve,
            audit=audit_study(study, cache),
            topics=pl.DataFrame(schema=TOP_TOPICS_SCHEMA),
            attrition=build_attrition_table(study),
            rounding=RoundingPolicy.from_labels(labels, auc_scores.macro_labels),
        )


def build_attrition_table(study: Study) -> pl.DataFrame:
    """List the exclusion steps of the input and then of the study, with rounded counts."""
    return round_attrition(study.source.attrition, study.attrition.rename({"rows": f"{study.source.unit}s"}))
