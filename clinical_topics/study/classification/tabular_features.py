"""The user's own features, such as vitals: a table with a row for each id."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import polars as pl

from clinical_topics.data import AuxiliaryTable, Dataset, TableInput, read_auxiliary_table
from clinical_topics.data.parsing.columns import DEFAULT_COLUMN_NAMES, match_columns, split_column_names
from clinical_topics.data.sources.auxiliary import add_file_context
from clinical_topics.errors import InputError
from clinical_topics.study.classification.feature_columns import find_ambiguity, parse_feature

logger = logging.getLogger(__name__)

_IDENTIFIER_NAMES = (
    *DEFAULT_COLUMN_NAMES["group"],
    *DEFAULT_COLUMN_NAMES["id"],
    *("hadm_id", "stay_id", "icustay_id", "encounter_id", "visit_occurrence_id", "pat_enc_csn_id", "split"),
)


@dataclass(frozen=True, repr=False)
class TabularFeatures:
    """One row per row of a dataset. Those that the file lacks are null, and False in `is_matched`."""

    name: str
    table: pl.DataFrame
    is_matched: pl.Series
    unmatched_count: int  # Rows of the file that belong to no row of the input.
    ignored_columns: tuple[str, ...]  # Identifiers, and columns that were not requested.

    def __getitem__(self, rows: Any) -> TabularFeatures:
        return replace(self, table=self.table[rows], is_matched=self.is_matched[rows])

    @property
    def missing_count(self) -> int:
        return int((~self.is_matched).sum())


def read_features(
    path: TableInput, dataset: Dataset, columns: Sequence[str] | None = None
) -> TabularFeatures:
    """Read a table of your own features, as numbers or categories, for `plan_study`.

    Parameters
    ----------
    path : path or DataFrame
        A table with one row per id of `dataset`. Missing rows and cells are imputed in each split.
    dataset : Dataset
        The documents to align the table with.
    columns : sequence of str, optional
        Column names, or patterns such as "lab_*". By default, every column but the known identifiers, and
        a column that could be another identifier, a date or a code is an error.

    Returns
    -------
    TabularFeatures
        Its `table` has one row for each row of `dataset`.

    Notes
    -----
    - Categories ignore letter case, and a blank is one of them. Those with under 10 training rows share one
      indicator.
    - A column is refused if it has over 50 different texts, dates or times, numbers with a unit ("95%",
      "70 kg"), or text among numbers (">20", "not done"), or if it is named like a label.
    - The patient, other known ids (`mrn`, `hadm_id`, `encounter_id`) and `split` are never used.
    - These require `columns`, which may be "*": a name with "id", "code", "icd" or "date"; numbers mostly of
      four or more digits; integers that differ between patients; values such as "038.9" or "70g"; and the
      output of `featurize` or `predict`. In a named column, "428.0" is a number and "70g" is a category.
    - A row of `dataset` that the table lacks is kept, with every feature blank. A row of the table that
      `dataset` lacks is ignored. Both are counted.

    Examples
    --------
    >>> from clinical_topics.data import read_dataset
    >>> notes = pl.DataFrame({"doc_id": [1, 2], "text": ["cough", "fever"], "aki": [0, 1]})
    >>> dataset = read_dataset(notes, labels=["aki"])
    >>> vitals = pl.DataFrame({"doc_id": [2, 1], "lactate": [4.1, 0.9]})
    >>> read_features(vitals, dataset).table["lactate"].to_list()
    [0.9, 4.1]
    """
    auxiliary = read_auxiliary_table(path, dataset.ids, dataset.source.encoding, role="features")
    header = auxiliary.columns.columns
    identifier_names = [*_IDENTIFIER_NAMES, *([] if dataset.groups is None else [dataset.groups.name])]
    candidates = [name for name in header if not match_columns([name], identifier_names)]
    label_names = [*dataset.source.label_columns, *(dataset.labels.names if dataset.labels else ())]
    with add_file_context(auxiliary.name):
        dataset.source.check_generated_ids(auxiliary.unmatched_count)
        names = _select_columns(candidates, columns) if columns else candidates
        if not names:
            raise InputError("There is no column but ids. Add a column for each feature.")
        if outcome_names := match_columns(names, [*DEFAULT_COLUMN_NAMES["labels"], *label_names]):
            raise InputError(
                f"Column '{outcome_names[0]}' is named like an outcome. Remove it from the features."
            )
        features = replace(
            auxiliary, columns=pl.DataFrame([_parse_column(auxiliary.columns[name]) for name in names])
        )
        table = features.align_rows()
        if not columns:
            _reject_learned_columns(names)
            _reject_ambiguous_columns(
                auxiliary, table, dataset.ids if dataset.groups is None else dataset.groups
            )
    ignored_columns = tuple(name for name in header if name not in table)
    logger.info(
        f"{auxiliary.name}: {table.width:,} feature(s). {auxiliary.row_indices.null_count():,} "
        f"{dataset.source.unit}s have no row in it, and are imputed; {auxiliary.unmatched_count:,} of its "
        "rows are not in the input."
    )
    if ignored_columns:
        logger.info(f"Not used as features: {', '.join(ignored_columns)}.")
    return TabularFeatures(
        auxiliary.name, table, auxiliary.row_indices.is_not_null(), auxiliary.unmatched_count, ignored_columns
    )


def _select_columns(candidates: list[str], requested_names: Sequence[str]) -> list[str]:
    selected_names = set()
    for pattern in split_column_names(candidates, requested_names):
        matches = match_columns(candidates, [pattern]) or [
            name for name in candidates if fnmatchcase(name, pattern)
        ]
        if not matches:
            raise InputError(
                f"--feature-columns '{pattern}' matches no column, or only an identifier, which is never a "
                f"feature. Choose from: {', '.join(candidates)}."
            )
        selected_names.update(matches)
    return [name for name in candidates if name in selected_names]


def _parse_column(column: pl.Series) -> pl.Series:
    try:
        return parse_feature(column)
    except InputError as error:
        raise InputError(f"{error} To leave it out, name the others with --feature-columns.") from None


def _reject_learned_columns(names: list[str]) -> None:
    """Reject the output of `featurize` or `predict`, whose model may have been fitted on test patients."""
    if "n_tokens" in names and any(name.startswith(("topic_", "probability: ")) for name in names):
        raise InputError(
            "These columns come from `featurize` or `predict`, and inflate the AUC if their model was fitted "
            "on test patients. To refit it in each split, pass --models MODEL+features with only the other "
            "columns. If it saw none of the test patients, name the columns with --feature-columns."
        )


def _reject_ambiguous_columns(auxiliary: AuxiliaryTable, table: pl.DataFrame, groups: pl.Series) -> None:
    cells = auxiliary.align_rows()
    reasons = {feature.name: find_ambiguity(cells[feature.name], feature, groups) for feature in table}
    if descriptions := [f"'{name}' ({reason})" for name, reason in reasons.items() if reason]:
        raise InputError(
            f"{len(descriptions):,} column(s) may not be measurements: {'; '.join(descriptions[:10])}. An "
            "identifier, date or code that is fitted as a number can leak the outcome. Name the columns "
            "to use with --feature-columns A,B, or pass --feature-columns '*' if all are features."
        )
