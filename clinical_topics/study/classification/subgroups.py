"""The models' AUCs, calibration and error rates within each subgroup."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from clinical_topics.metrics import MACRO
from clinical_topics.metrics.thresholds import OperatingTargets
from clinical_topics.privacy import MIN_PATIENTS, Mask, round_count
from clinical_topics.privacy.cross_tables import (
    Codes,
    count_cell_patients,
    select_estimable_labels,
    select_suppressed_levels,
)
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.intervals import tabulate_auc, tabulate_auc_difference
from clinical_topics.study.classification.operating_points import (
    assign_confusion_cells,
    measure_operating_points,
)
from clinical_topics.study.classification.performance import tabulate_calibration
from clinical_topics.study.classification.resamples import Resamples
from clinical_topics.study.classification.subgroup_counts import (
    TEST_SET,
    SubgroupVariable,
    assign_sets,
    describe_variables,
    select_event_display,
)
from clinical_topics.study.classification.subgroup_variables import get_subgroup_title

_RATES = ("specificity", "sensitivity")  # Indexed by the outcome.
_PERFORMANCE_SCHEMA = pl.Schema(
    dict.fromkeys(["model", "label", "measure", "target"], str)
    | dict.fromkeys(["value", "low", "high"], float)
    | {"suppressed": bool}
)


@dataclass(frozen=True, repr=False)
class _Subgroup:
    """`has_estimate` and `in_macro` are per label. `is_paired` is whether it has the study's resamples."""

    resamples: Resamples
    has_estimate: Mask
    in_macro: Mask
    is_paired: bool

    def clear_estimates(self, table: pl.DataFrame) -> pl.DataFrame:
        """Set to null the estimates of the labels that have too few events."""
        labels = [*self.resamples.labels, MACRO]
        is_shown = np.append(self.has_estimate, (self.has_estimate & self.in_macro).any())
        is_row_shown = pl.col("label").is_in(np.compress(is_shown, labels).tolist())
        return table.with_columns(
            pl.when(is_row_shown).then(pl.col(pl.Float64)), pl.when(is_row_shown).then("seeds").otherwise(0)
        )


def score_subgroups(
    study: Study,
    subgroups: pl.DataFrame,
    resamples: Resamples,
    labels: pl.DataFrame,
    targets: OperatingTargets,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `Results.subgroup_auc` and `Results.subgroup_performance`.

    An estimate needs 11 tested patients of each class in the subgroup. The subgroups of one variable share
    the labels of their macro-averages, which do not depend on the number of seeds.
    """
    rows = np.flatnonzero(assign_sets(study) == TEST_SET)
    is_withheld = labels["withheld"].to_numpy()
    is_total_suppressed = (
        labels["rounded"] if study.has_fixed_test_set else labels["known"].is_null()
    ).to_numpy()
    auc_tables = []
    performance_tables = []
    for variable in describe_variables(study, subgroups):
        if len(variable.levels) < 2:
            continue
        is_exact, is_shown = select_event_display(study, variable, rows, is_total_suppressed)
        level_rows = [rows[variable.codes[rows] == code] for code in range(len(variable.levels))]
        is_eligible = np.array(
            [select_estimable_labels(study.labels.values[r], study.corpus.groups[r]) for r in level_rows]
        )
        if study.has_fixed_test_set:
            is_eligible &= resamples.find_ranked_labels(study.models)
        in_macro = select_common_labels(is_eligible)
        has_exact_tested_events = is_exact
        if len(study.splits) == 1 and not study.has_fixed_test_set:  # `rows` has more than the test set.
            is_rounded = labels["rounded"].to_numpy()
            has_exact_tested_events = select_event_display(study, variable, study.splits[0].test, is_rounded)[
                0
            ]
        is_rate_suppressed = _select_suppressed_rates(study, variable, resamples, ~has_exact_tested_events)
        for code, level in enumerate(variable.levels):
            if not len(level_rows[code]) and not variable.is_set_size_suppressed[code]:
                continue
            keys = [pl.lit(get_subgroup_title(variable.name)).alias("trait"), pl.lit(level).alias("subgroup")]
            subgroup = _select_subgroup(
                study, resamples, variable.codes == code, is_eligible[code], in_macro[code]
            )
            size = None if variable.is_set_size_suppressed[code] else len(level_rows[code])
            counts = _tabulate_counts(
                study.labels.values[level_rows[code]], is_exact[code], is_shown[code], in_macro[code]
            ).with_columns(
                n=pl.lit(round_count(size) if size and variable.is_size_rounded else size, pl.Int64),
                n_rounded=variable.is_size_rounded,
            )
            for model in study.models:
                auc_tables.append(
                    _tabulate_auc(subgroup, resamples, model).hstack(counts).select(*keys, pl.all())
                )
                if subgroup.has_estimate.any():
                    is_suppressed = is_rate_suppressed[model][code]
                    table = _tabulate_performance(subgroup, model, targets, is_withheld, is_suppressed)
                    performance_tables.append(table.select(*keys, pl.all()))
    empty_table = pl.DataFrame(schema={"trait": str, "subgroup": str, **_PERFORMANCE_SCHEMA})
    return pl.concat(auc_tables or [pl.DataFrame()]), pl.concat([empty_table, *performance_tables])


def select_common_labels(is_eligible: Mask) -> Mask:
    """Select the same labels for as many levels as possible, and none for the others, as (levels, labels).

    Levels join in descending order of their eligible labels, unless that would leave no label in common.
    """
    common_labels = np.ones(is_eligible.shape[1], bool)
    is_included = np.zeros(len(is_eligible), bool)
    for level in np.argsort(-is_eligible.sum(axis=1), kind="stable"):
        if (common_labels & is_eligible[level]).any():
            common_labels &= is_eligible[level]
            is_included[level] = True
    return is_included[:, None] & common_labels


def _select_subgroup(
    study: Study, resamples: Resamples, is_member: Mask, is_eligible: Mask, in_macro: Mask
) -> _Subgroup:
    """Select the test rows in `is_member`. A subgroup within one fold, such as a site, is bootstrapped."""
    selected = resamples.select_rows([is_member[split.test] for split in study.splits], study.models)
    tested_splits = [split for split in selected.splits if len(split.y)]
    is_paired = not (resamples.is_cross_validation and len(tested_splits) == 1)
    if not is_paired:
        selected = Resamples.from_predictions(tested_splits, resamples.labels, 0, "bootstrap")
    return _Subgroup(selected, is_eligible & (selected.event_counts >= MIN_PATIENTS), in_macro, is_paired)


def _tabulate_counts(y: np.ndarray, is_exact: Mask, is_shown: Mask, in_macro: Mask) -> pl.DataFrame:
    """Return `labels`, `known`, `events` and `rounded` for each label, then averaged over `in_macro`."""
    counts = np.array([(~np.isnan(y)).sum(axis=0), (y == 1).sum(axis=0)])
    counts = np.column_stack([counts, counts[:, in_macro].sum(axis=1) / max(in_macro.sum(), 1)])
    counts = counts.round().astype(np.int64)
    is_exact = np.append(is_exact, is_exact[in_macro].all())
    # A mean with one suppressed term would give that term.
    is_shown = np.append(is_shown, in_macro.any() and (~is_shown[in_macro]).sum() != 1)
    known, events = np.where(is_exact, counts, np.vectorize(round_count)(counts))
    is_shown &= is_exact | (events > 0)
    table = pl.DataFrame({"known": known, "events": events}).select(
        pl.when(pl.Series(is_shown)).then(pl.all())
    )
    return table.select(pl.Series("labels", np.append(in_macro, in_macro.sum())), pl.all(), rounded=~is_exact)


def _tabulate_auc(subgroup: _Subgroup, overall: Resamples, model: str) -> pl.DataFrame:
    """Tabulate the AUCs, and their `gap` to those of all patients on the same labels and resamples."""
    resamples = subgroup.resamples
    aucs = resamples.get_aucs(model)
    differences = aucs - (overall.get_aucs(model) if subgroup.is_paired else np.nan)
    gaps = tabulate_auc_difference(resamples, differences, subgroup.in_macro)
    table = tabulate_auc(resamples, model, subgroup.in_macro)
    return subgroup.clear_estimates(
        table.with_columns(gap=gaps["value"], gap_low=gaps["low"], gap_high=gaps["high"])
    )


def _tabulate_performance(
    subgroup: _Subgroup, model: str, targets: OperatingTargets, is_withheld: Mask, is_rate_suppressed: Mask
) -> pl.DataFrame:
    """Tabulate calibration and error rates. `is_rate_suppressed` has shape (targets, outcomes, labels)."""
    resamples = subgroup.resamples
    is_omitted = is_withheld | ~subgroup.has_estimate
    calibration = tabulate_calibration(resamples, model, subgroup.in_macro, is_omitted)
    is_suppressed = (pl.col("label") == MACRO) & bool((is_withheld & subgroup.in_macro).any())
    calibration = calibration.with_columns(
        model=pl.lit(model), target=pl.lit(None, pl.String), suppressed=is_suppressed
    )
    rates = measure_operating_points(resamples, [model], targets, is_omitted)
    rates = rates.filter(pl.col("measure").is_in(_RATES))
    keys = zip((targets.titles, _RATES, resamples.labels), ("target", "measure", "label"), strict=True)
    indices = tuple(rates[column].cast(pl.Enum(names)).to_physical().to_numpy() for names, column in keys)
    rates = rates.with_columns(pl.col("suppressed") | pl.Series(is_rate_suppressed[indices]))
    rates = rates.with_columns(pl.when(~pl.col("suppressed")).then(pl.col("value", "low", "high")))
    table = pl.concat(each.select(_PERFORMANCE_SCHEMA.names()) for each in (calibration, rates))
    return table.filter(~pl.col("label").is_in(np.compress(is_omitted, resamples.labels).tolist()))


def _select_suppressed_rates(
    study: Study, variable: SubgroupVariable, resamples: Resamples, has_inexact_events: Mask
) -> dict[str, Mask]:
    """Select the rates that would give a small cell by subtraction from the overall rate.

    Each model's mask has shape (levels, targets, outcomes, labels). A rate also reveals its denominator, so
    it needs exact events, unless the test sets overlap: the denominator is then not the subgroup's events.
    """
    levels = np.concatenate([variable.codes[split.test] for split in study.splits])
    shape = (len(variable.levels), 2, 2, len(resamples.labels))
    masks = {model: np.zeros(shape, bool) for model in study.models}
    is_required = has_inexact_events & resamples.tests_each_row_once
    for model in resamples.splits[0].thresholds:
        cells = np.concatenate([assign_confusion_cells(split, model) for split in resamples.splits], axis=1)
        for outcome, label in np.ndindex(shape[2:]):
            is_counted = resamples.y[:, label] == outcome
            masks[model][:, :, outcome, label] = _select_class_rates(
                levels[is_counted],
                cells[:, :, label].compress(is_counted, axis=1),
                resamples.groups[is_counted],
                is_required[:, label],
            )
    return masks


def _select_class_rates(levels: Codes, cells: Codes, groups: Codes, is_required: Mask) -> Mask:
    """Select the levels to suppress at two thresholds, from one class's `cells` (thresholds, rows)."""
    first_counts = count_cell_patients(levels, cells[0], groups, len(is_required))
    first = select_suppressed_levels(first_counts, is_required)
    is_between = (cells[0] != cells[1]) & ~first[levels]  # Two shown rates give the rows between them.
    second_counts = count_cell_patients(levels, 2 * cells[1] + is_between, groups, len(is_required))
    return np.column_stack([first, select_suppressed_levels(second_counts, is_required)])
