"""Compute Table 1, the characteristics of the study population, with small cells suppressed."""

from dataclasses import dataclass
from itertools import compress
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.data import Labels
from clinical_topics.privacy import (
    SUPPRESSED,
    Mask,
    count_patients,
    format_exact_cell,
    format_rounded_cell,
    is_small,
    select_suppressed_cells,
)
from clinical_topics.privacy.suppression import select_suppressed_labels
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.results import Results
from clinical_topics.study.classification.subgroup_counts import (
    NO_SET,
    TEST_SET,
    TRAINING_SET,
    SubgroupVariable,
    assign_sets,
    describe_variables,
)
from clinical_topics.study.classification.subgroup_variables import get_subgroup_title
from clinical_topics.study.row_selection import encode_groups, has_text

ANALYSED_COLUMN = "Analysed"
NO_NOTE_COLUMN = "No note"
SET_COLUMNS = {"Training set": TRAINING_SET, "Test set": TEST_SET}
_MEDIAN_TITLES = {"age": "Age in years", "n_notes": "Notes"}
_MAX_AGE_YEARS = 90

type Rows = NDArray[np.intp]  # Indices into the dataset.


@dataclass(frozen=True, repr=False)
class _Column:
    """One column of Table 1. `linked_rows` lists the sets of rows whose counts sum with those of `rows`."""

    title: str
    rows: Rows
    linked_rows: list[Rows]


def build_table_one(results: Results) -> pl.DataFrame:
    """Tabulate the analysed rows and a fixed split's sets exactly, and the rows without a note rounded.

    The last column is omitted both for no patients and for a small cell, so its absence reveals neither.
    """
    study = results.study
    groups = encode_groups(study.dataset)
    columns = [_Column(ANALYSED_COLUMN, study.row_indices, []), *_list_set_columns(study, groups)]
    no_note_rows = np.flatnonzero(~has_text(study.dataset.texts))
    if len(no_note_rows) and not is_small(count_patients(groups[no_note_rows])):
        columns.append(_Column(NO_NOTE_COLUMN, no_note_rows, []))
    variables = describe_variables(study, results.subgroups)
    described_rows = np.concatenate([column.rows for column in columns])
    levels = {each.name: each.gather(described_rows).unique().sort().to_list() for each in results.subgroups}
    cells = [_build_cells(results, column, groups, variables, levels) for column in columns]
    rows = [(*key, *(column_cells[key] for column_cells in cells)) for key in cells[0]]
    return pl.DataFrame(
        rows, ["Characteristic", "Value", *(column.title for column in columns)], orient="row"
    )


def _list_set_columns(study: Study, groups: NDArray[np.intp]) -> list[_Column]:
    """List the training and test sets of a fixed split, unless the size of a set is a small cell."""
    sets = assign_sets(study)
    rows = [study.row_indices[sets == code] for code in (TRAINING_SET, TEST_SET, NO_SET)]
    if not len(rows[TRAINING_SET]) or select_suppressed_cells([groups[each] for each in rows]).any():
        return []
    return [_Column(title, rows[code], [*rows, study.row_indices]) for title, code in SET_COLUMNS.items()]


def _build_cells(
    results: Results,
    column: _Column,
    dataset_groups: NDArray[np.intp],
    variables: list[SubgroupVariable],
    levels: dict[str, list[str]],
) -> dict[tuple[str, str], str]:
    """Return the cells of `column`, keyed by characteristic and value."""
    study = results.study
    groups = dataset_groups[column.rows]
    related_rows = [column.rows, *column.linked_rows]
    format_cell = format_rounded_cell if column.title == NO_NOTE_COLUMN else format_exact_cell
    cells = {(f"{study.source.unit.capitalize()}s", ""): format_cell(len(groups), None)}
    if study.has_groups:
        has_few_repeats = any(
            is_small(len(rows) - count_patients(dataset_groups[rows])) for rows in related_rows
        )
        cells["Patients", ""] = (format_rounded_cell if has_few_repeats else format_cell)(
            count_patients(groups), None
        )
    for name, title in _MEDIAN_TITLES.items():
        covariate = study.dataset.covariates.get_column(name, default=pl.Series())
        if covariate.dtype.is_numeric():
            values = covariate.gather(column.rows).cast(pl.Float64)
            values = values.clip(None, _MAX_AGE_YEARS if name == "age" else None)
            cells[title, "Median (IQR)"] = _format_quartiles(values.to_numpy(), groups)
    for variable in variables:
        values = results.subgroups[variable.name].gather(column.rows)
        groups_by_level = {level: groups[(values == level).to_numpy()] for level in levels[variable.name]}
        suppressed_levels = _list_suppressed_levels(column, variable, groups_by_level)
        format_level = format_rounded_cell if variable.is_size_rounded else format_cell
        for level, level_groups in groups_by_level.items():
            cell = SUPPRESSED if level in suppressed_levels else format_level(len(level_groups), len(groups))
            cells[get_subgroup_title(variable.name), level] = cell
    y = cast(Labels, study.dataset.labels).values
    is_suppressed: Mask = np.any(
        [select_suppressed_labels(y[rows], dataset_groups[rows]) for rows in related_rows], axis=0
    )
    for label, outcomes, is_label_suppressed in zip(
        study.labels.names, y[column.rows].T, is_suppressed, strict=True
    ):
        known_count = int((~np.isnan(outcomes)).sum())
        cell = format_cell(int((outcomes == 1).sum()), known_count) if known_count else "unknown"
        cells["Outcome", label] = SUPPRESSED if is_label_suppressed else cell
    return dict.fromkeys(cells, SUPPRESSED) if is_small(count_patients(groups)) else cells


def _list_suppressed_levels(
    column: _Column, variable: SubgroupVariable, groups_by_level: dict[str, NDArray[np.intp]]
) -> list[str]:
    if column.title == NO_NOTE_COLUMN:
        return list(compress(groups_by_level, select_suppressed_cells(list(groups_by_level.values()))))
    is_suppressed = variable.is_set_size_suppressed if column.linked_rows else variable.is_size_suppressed
    return list(compress(variable.levels, is_suppressed))


def _format_quartiles(values: NDArray[np.float64], groups: NDArray[np.intp]) -> str:
    is_known = ~np.isnan(values)
    if not is_known.any() or is_small(count_patients(groups[is_known])):
        return SUPPRESSED
    return "{:,.0f} ({:,.0f} to {:,.0f})".format(*np.quantile(values[is_known], [0.5, 0.25, 0.75]))
