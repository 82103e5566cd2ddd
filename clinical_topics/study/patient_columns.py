"""Find the columns of a dataset that identify the patient, whichever one is its group."""

from collections.abc import Sequence

import polars as pl

from clinical_topics.data import Dataset
from clinical_topics.data.parsing.columns import DEFAULT_COLUMN_NAMES, match_columns


def find_patient_columns(
    dataset: Dataset, names: Sequence[str] = DEFAULT_COLUMN_NAMES["group"]
) -> list[pl.Series]:
    """Return every column that has one of `names`, in the order of `names`; or else the groups, if any."""
    columns = {column.name: column for column in (*dataset.covariates, dataset.groups) if column is not None}
    matches = [columns[match] for name in names for match in match_columns(list(columns), [name])]
    return matches if matches or dataset.groups is None else [dataset.groups]


def find_patient_column(
    dataset: Dataset, names: Sequence[str] = DEFAULT_COLUMN_NAMES["group"]
) -> pl.Series | None:
    """Return the first of `find_patient_columns`, if any."""
    return next(iter(find_patient_columns(dataset, names)), None)
