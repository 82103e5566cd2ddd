"""MIMIC-III and MIMIC-IV both contain the admissions of 2008 to 2012, under ids that cannot be linked."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from clinical_topics.cohort.sources import CAREVUE_SUBSET, Mimic3Source, Mimic4Source
from clinical_topics.data import Dataset
from clinical_topics.errors import InputError
from clinical_topics.study.row_selection import Criteria, Criterion

OVERLAP_COLUMN = "mimic_overlap"
IS_OUTSIDE_OVERLAP = Criterion(
    "Patient outside the years that MIMIC-III and MIMIC-IV share", "that both MIMICs may contain"
)
IS_CAREVUE_PAIR = Criterion(
    "No overlap between the MIMIC-III CareVue subset and MIMIC-IV", "shared with the CareVue subset"
)
CAREVUE_METHODS = (
    "The training and test data are the MIMIC-III CareVue subset and MIMIC-IV, which share no patient."
)
_CRITERIA = {
    frozenset([Mimic3Source.name, Mimic4Source.name]): IS_OUTSIDE_OVERLAP,
    frozenset([CAREVUE_SUBSET, Mimic4Source.name]): IS_CAREVUE_PAIR,
}


def are_different_mimics(first_database: str | None, second_database: str | None) -> bool:
    """Return whether one is MIMIC-IV and the other MIMIC-III, so that their patient ids are unrelated."""
    return frozenset([first_database, second_database]) in _CRITERIA


def build_overlap_criteria(
    dataset: Dataset, training_databases: Iterable[str | None], is_scored: NDArray[np.bool_]
) -> Criteria:
    """Return the criteria that apply if `dataset` and one of `training_databases` are different MIMICs."""
    pairs = {frozenset([dataset.source.database, database]) for database in training_databases}
    return {
        criterion: _find_exclusive_rows(dataset, is_scored)
        if criterion == IS_OUTSIDE_OVERLAP
        else np.ones_like(is_scored)
        for pair, criterion in _CRITERIA.items()
        if pair in pairs
    }


def _find_exclusive_rows(dataset: Dataset, is_scored: NDArray[np.bool_]) -> NDArray[np.bool_]:
    cause = "MIMIC-III and MIMIC-IV share the patients of 2008 to 2012, and the predictor learned from one"
    if OVERLAP_COLUMN not in dataset.covariates:
        raise InputError(
            f"{cause}. {dataset.source.name} has no column {OVERLAP_COLUMN} that marks them. "
            "Build the cohort again with this release."
        )
    is_exclusive = ~dataset.covariates[OVERLAP_COLUMN].to_numpy()
    if is_scored.any() and not is_exclusive[is_scored].any():
        raise InputError(
            f"{cause}. Every patient of {dataset.source.name} may be among them. Use MIMIC-III's CareVue "
            "subset, or a MIMIC-IV whose patients table has anchor_year_group and later patients."
        )
    return is_exclusive
