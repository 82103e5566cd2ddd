"""Find the input column that gives a cross-fitted model each row's patient."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from clinical_topics.api.inputs import InputReader, split_names
from clinical_topics.data import Batches, Dataset
from clinical_topics.data.parsing.columns import match_columns
from clinical_topics.errors import InputError
from clinical_topics.estimators.featurizer import Featurizer


def read_batches_with_ids(
    model: Featurizer, reader: InputReader, keep: Sequence[str], group: str | None
) -> tuple[Batches, str | None]:
    """Return the input with the column of patient ids that `model` needs, and that column's name.

    The column that the model was fitted with takes precedence over the `group` option. The name is None if
    the model needs no ids, or if `group="none"` declares the patients new.
    """
    if not model.requires_groups:
        return reader.read_batches(keep), None
    if fitted_column := model.fitted_on_["group_column"]:
        with suppress(InputError):  # An error other than the missing column recurs below.
            return reader.read_batches([*keep, fitted_column]), fitted_column
    if group is None and isinstance(reader.data, Dataset) and reader.data.groups is not None:
        group = reader.data.groups.name
    column = group if group and group.lower() != "none" else None
    batches = reader.read_batches([*keep, column] if column else keep)
    if group is None:
        raise InputError(
            f"{model.name} needs each row's {fitted_column or 'patient id'} to keep a training patient's "
            f"labels out of that patient's features. Pass --group with the column of {batches.source.name} "
            "that has those ids, or --group none if the model was fitted on none of these patients."
        )
    return batches, column


def split_id_column(keys: pl.DataFrame, column: str, keep: Sequence[str]) -> tuple[pl.DataFrame, pl.Series]:
    """Return the columns of `keys` that belong in the output, and the ids in `column`."""
    requested_columns = [keys.columns[0], *split_names(keep)]
    ids = keys[match_columns(keys.columns, [column])[0]]
    return keys if match_columns(requested_columns, [column]) else keys.drop(ids.name), ids


def select_fitted_groups(model: Featurizer, dataset: Dataset) -> Dataset:
    """Return `dataset`, grouped by the column that `model` was cross-fitted by if it has that column."""
    fitted_column = model.fitted_on_.get("group_column")
    columns = {column.name: column for column in (dataset.ids, *dataset.covariates)}
    names = match_columns(list(columns), [fitted_column]) if fitted_column else []
    if not names or (dataset.groups is not None and dataset.groups.name == names[0]):
        return dataset
    if dataset.groups is not None:
        raise InputError(
            f"{model.name} was fitted with '{names[0]}' as the patient, and this input is grouped by "
            f"'{dataset.groups.name}'. Fit it again with --group {dataset.groups.name}."
        )
    return replace(dataset, groups=columns[names[0]])
