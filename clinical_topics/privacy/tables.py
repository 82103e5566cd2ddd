"""Apply suppression and rounding to tables of counts."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.privacy.counts import MIN_PATIENTS, PatientCodes, count_patients, is_small, round_count
from clinical_topics.privacy.suppression import select_suppressed_labels

SUPPRESSED_COUNT = -1


def count_labels(y: NDArray[np.float32], groups: PatientCodes) -> pl.DataFrame:
    """Return each label's `known` rows, `positives` and `prevalence`, or nulls if it is suppressed."""
    return (
        pl.DataFrame({"known": (~np.isnan(y)).sum(axis=0), "positives": (y == 1).sum(axis=0)})
        .select(pl.when(pl.Series(~select_suppressed_labels(y, groups))).then(pl.all()))
        .with_columns(prevalence=(pl.col("positives") / pl.col("known")).fill_nan(None))
    )


def select_shown_categories(values: pl.Series, groups: PatientCodes) -> list[str]:
    """Return the `values` that at least 11 patients have, in descending order of their patient counts."""
    if count_patients(groups) < 2 * MIN_PATIENTS:  # A shown category would bound the count of the others.
        return []
    counts = pl.DataFrame({"value": values, "patients": groups}).drop_nulls().group_by("value").n_unique()
    counts = counts.filter(pl.col("patients") >= MIN_PATIENTS)
    return counts.sort("patients", "value", descending=[True, False])["value"].to_list()


def suppress_column(table: pl.DataFrame, column: str, labels: list[str]) -> pl.DataFrame:
    """Set `column` to null for `labels`. A count of zero stays: it only marks an undefined metric."""
    is_zero_count = (pl.col(column) == 0) & table[column].dtype.is_integer()
    return table.with_columns(pl.when(~pl.col("label").is_in(labels) | is_zero_count).then(column))


def round_attrition(input_steps: pl.DataFrame | None, study_steps: pl.DataFrame) -> pl.DataFrame:
    """Concatenate two attrition tables, with rounded counts and SUPPRESSED_COUNT for a small cell.

    After `input_steps`, one of `study_steps` is listed only if it changes a rounded count. Listing every
    step that excludes a row would reveal that the number of excluded rows is not zero.
    """
    if input_steps is None:
        return _round_counts(study_steps)
    rounded = _round_counts(pl.concat([input_steps, study_steps], how="diagonal_relaxed"))
    counts = pl.col(name for name in study_steps.columns[1:] if name in rounded)
    is_input_step = pl.int_range(pl.len()) < input_steps.height
    return rounded.filter(is_input_step | pl.any_horizontal(counts < counts.cum_min().shift()))


def _round_counts(steps: pl.DataFrame) -> pl.DataFrame:
    """Round the counts in all columns after the first, and drop the columns that are entirely null."""
    steps = pl.DataFrame([column for column in steps if column.count()])
    patient_counts = steps.get_column("patients", default=steps.to_series(1))

    def round_cell(count: int | None, patient_count: int | None) -> int | None:
        if not count:
            return count
        return SUPPRESSED_COUNT if is_small(count) or is_small(patient_count or 0) else round_count(count)

    return steps.with_columns(
        pl.Series(name, list(map(round_cell, steps[name], patient_counts, strict=True)), pl.Int64)
        for name in steps.columns[1:]
    )
