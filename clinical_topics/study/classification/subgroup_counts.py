"""Decide which counts of each subgroup can be published. Table 1 and the subgroup tables share the result."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.privacy import Mask, select_suppressed_cells
from clinical_topics.privacy.cross_tables import (
    Codes,
    count_cell_patients,
    find_nested_cells,
    has_small_cell,
    select_event_precision,
    select_suppressed_levels,
)
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.subgroup_variables import SUBGROUP_TITLES

TRAINING_SET, TEST_SET, NO_SET = range(3)


@dataclass(frozen=True, repr=False)
class SubgroupVariable:
    """The subgroups of the study population by one column.

    Attributes
    ----------
    levels, codes : The names of the subgroups, and each row's index among them.
    is_size_suppressed, is_set_size_suppressed : For each level: in the whole population, and in each set.
    nested_cells : The result of `find_nested_cells` for the other published variables.
    is_size_rounded : Whether subtraction from another variable's sizes could give a small cell.
    """

    name: str
    levels: list[str]
    codes: Codes
    is_size_suppressed: Mask
    is_set_size_suppressed: Mask
    nested_cells: list[Codes]
    is_size_rounded: bool


def assign_sets(study: Study) -> Codes:
    """Return each row's set in a fixed split, with validation rows as training. Otherwise all are tested."""
    if not study.has_fixed_test_set:
        return np.full(len(study.ids), TEST_SET)
    sets = np.full(len(study.ids), NO_SET)
    for code, rows in zip((TRAINING_SET, TRAINING_SET, TEST_SET), study.splits[0], strict=True):
        sets[rows] = code
    return sets


def describe_variables(study: Study, subgroups: pl.DataFrame) -> list[SubgroupVariable]:
    """Describe each column of `subgroups`. Only the standard ones are known not to define each other."""
    groups = study.corpus.groups
    sets = assign_sets(study)
    published = [np.where(column == 1, 0, -1) for column in study.labels.values.T]
    variables = []
    for column in subgroups:
        values = column.gather(study.row_indices)
        levels = values.unique().sort().to_list()
        codes = np.unique(values.to_physical().to_numpy(), return_inverse=True)[1]
        is_suppressed = select_suppressed_cells([groups[codes == code] for code in range(len(levels))])
        is_set_suppressed = is_suppressed
        if len(np.unique(sets)) > 1:
            counts = count_cell_patients(codes, sets, groups, len(levels))
            is_set_suppressed = select_suppressed_levels(counts, is_required=is_suppressed)
        nested_cells = [] if column.name in SUBGROUP_TITLES else find_nested_cells(codes, published, groups)
        is_rounded = has_small_cell(nested_cells, sets, groups)
        variables.append(
            SubgroupVariable(
                column.name, levels, codes, is_suppressed, is_set_suppressed, nested_cells, is_rounded
            )
        )
        published.append(codes)
    return variables


def select_event_display(
    study: Study, variable: SubgroupVariable, rows: NDArray[np.intp], is_total_suppressed: Mask
) -> tuple[Mask, Mask]:
    """Return where the events among `rows` are exact, and where they are shown, as (levels, labels)."""
    y = study.labels.values[rows]
    groups = study.corpus.groups[rows]
    is_exact, is_shown = select_event_precision(
        variable.codes[rows], y, groups, variable.is_set_size_suppressed
    )
    nested_cells = [cells[rows] for cells in variable.nested_cells]
    classes = np.nan_to_num(y, nan=2).astype(np.int8)
    is_derivable = [
        variable.is_size_rounded or has_small_cell(nested_cells, each, groups) for each in classes.T
    ]
    return is_exact & ~np.array(is_derivable) & ~is_total_suppressed, is_shown & ~is_total_suppressed
