"""Read a predefined split from a table, or from the files of the MIMIC-III benchmark."""

import logging
import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import cast

import polars as pl

from clinical_topics.data import Dataset, TableInput
from clinical_topics.data.options import is_disabled
from clinical_topics.data.parsing.cells import (
    get_first_row_number,
    normalize_keys,
    normalize_values,
    parse_keys,
)
from clinical_topics.data.parsing.columns import DEFAULT_COLUMN_NAMES, format_column_names, match_columns
from clinical_topics.data.sources.auxiliary import add_file_context
from clinical_topics.data.sources.files import open_text, translate_read_errors
from clinical_topics.data.sources.formats import open_table
from clinical_topics.data.sources.meds import SUBJECT_SPLITS_FILE
from clinical_topics.data.sources.tables import read_columns
from clinical_topics.errors import InputError
from clinical_topics.model_selection.predefined_split import UNLISTED, PredefinedSplit
from clinical_topics.study.patient_columns import find_patient_column

logger = logging.getLogger(__name__)

type SplitSource = TableInput | PredefinedSplit | Iterable[str] | None
# The source's name, its keys, its subset names, and the column of the dataset that the keys refer to.
type Assignments = tuple[str, pl.Series, pl.Series, pl.Series]
_SUBSET_COLUMNS = ("part", "split", "partition", "set")
_BENCHMARK_TEST_FILE = "testset.csv"
_BENCHMARK_VALIDATION_FILE = "valset.csv"
_BENCHMARK_FILES = f"{_BENCHMARK_TEST_FILE} and {_BENCHMARK_VALIDATION_FILE}"


def resolve_split(split: SplitSource, dataset: Dataset) -> PredefinedSplit | None:
    """Convert a split file, a DataFrame, or a subset name for each row, to a split that covers `dataset`."""
    if split is None:
        return None
    if isinstance(split, str | PathLike) or hasattr(split, "columns"):
        return read_split(cast("TableInput", split), dataset)
    if not isinstance(split, PredefinedSplit):
        split = PredefinedSplit.from_names(split)
    if len(split.subsets) != len(dataset):
        raise InputError(f"There are {len(dataset):,} texts, but the split has {len(split.subsets):,} rows.")
    return split


def resolve_training_split(split: SplitSource, dataset: Dataset) -> PredefinedSplit | None:
    """Apply `resolve_split` to `split` or, by default, to the subject splits of a MEDS dataset.

    With "none", every row is used.
    """
    if isinstance(split, str | PathLike) and is_disabled(str(split)):
        return None
    if split is None and (split := dataset.source.split_path):
        logger.info(f"Using the subject splits of {dataset.source.name}. To use all, pass --split none.")
    return resolve_split(split, dataset)


def read_split(path: TableInput, dataset: Dataset) -> PredefinedSplit:
    """Read which patients are in the training, validation and test sets.

    Parameters
    ----------
    path : path or DataFrame
        A table with the patient (or id) and a column `part` or `split`; the MIMIC-III benchmark's
        testset.csv; a directory with that file and valset.csv; or a MEDS directory. In a table, "val" and
        "dev" also mean validation, and an input with a `split` column can be its own split file. The
        benchmark's files have no header, so they must keep their names. A 1 in valset.csv makes a training
        patient a validation patient.
    dataset : Dataset
        The rows to assign. Those that the file does not list are left out of every set.

    Returns
    -------
    PredefinedSplit
        The set of each row of `dataset`.

    Examples
    --------
    >>> from clinical_topics.data import read_dataset
    >>> notes = pl.DataFrame({"patient_id": [1, 2, 3], "text": ["a", "b", "c"], "aki": [0, 1, 0]})
    >>> dataset = read_dataset(notes, labels=["aki"])
    >>> table = pl.DataFrame({"patient_id": [1, 2], "part": ["train", "test"]})
    >>> read_split(table, dataset).is_listed.tolist()
    [True, True, False]
    """
    name, file_keys, subset_names, dataset_keys = _read_assignments(path, dataset)
    with add_file_context(name):
        keys = normalize_keys(parse_keys(file_keys))
        codes = PredefinedSplit.from_names(normalize_values(subset_names)).subsets
        if keys.has_nulls():
            raise InputError(
                f"Row {get_first_row_number(keys.is_null())} has no {dataset_keys.name}. Fill it in."
            )
    entries = pl.DataFrame({"key": keys, "subset": codes}).unique()
    row_keys = normalize_keys(parse_keys(dataset_keys))
    subsets = row_keys.replace_strict(*entries.unique("key"), default=UNLISTED, return_dtype=pl.Int8)
    if not (is_listed := subsets != UNLISTED).any():
        raise InputError(
            f"No row of {name} matches a {dataset_keys.name} of {dataset.source.name}. Check both."
        )
    _check_one_subset_per_patient(name, entries["key"], entries["subset"])
    if dataset.groups is not None:
        _check_one_subset_per_patient(name, dataset.groups.filter(is_listed), subsets.filter(is_listed))

    unmatched_count = int((~entries["key"].is_in(row_keys.implode())).sum())
    if dataset_keys is dataset.ids:
        with add_file_context(name):
            dataset.source.check_generated_ids(unmatched_count)
    if unmatched_count:
        logger.info(f"{unmatched_count:,} entries of {name} are not in the input.")
    return PredefinedSplit(subsets.to_numpy(), name, unmatched_count)


def _read_assignments(path: TableInput, dataset: Dataset) -> Assignments:
    if isinstance(path, str | PathLike):
        path = Path(path)
        if not path.exists():
            raise InputError(f"There is no file {path}. --split takes a table of patient and part.")
        if (path / SUBJECT_SPLITS_FILE).is_file():
            path /= SUBJECT_SPLITS_FILE
        if path.is_dir() or _has_benchmark_format(path):
            return _read_benchmark(path, dataset)
    return _read_table(path, dataset)


def _has_benchmark_format(path: Path) -> bool:
    """Return whether the first line of `path` is a patient id, a comma, and 0 or 1."""
    if path.suffix.lower() != ".csv":
        return False
    with translate_read_errors(path), path.open("rb") as file:  # These files are ASCII for any --encoding.
        return bool(re.fullmatch(rb"(\xef\xbb\xbf)?\d+,[01](\s.*)?", file.readline(100), re.DOTALL))


def _read_benchmark(path: Path, dataset: Dataset) -> Assignments:
    """Read the benchmark's files. They have no header, so their names determine which set a 1 denotes."""
    if (patients := find_patient_column(dataset)) is None:
        raise InputError(
            f"{path.name} lists patients, and {dataset.source.name} names none. Pass --group COLUMN."
        )
    if not path.is_dir() and path.name.lower() != _BENCHMARK_TEST_FILE:
        raise InputError(
            f"{path.name} has no header, so a 1 in it could denote any set: in the MIMIC-III benchmark's "
            f"{_BENCHMARK_VALIDATION_FILE} it means validation. Pass that benchmark's {_BENCHMARK_TEST_FILE} "
            "under its own name, a directory with both files, or a table with the header group,part."
        )
    table = _read_benchmark_file(path / _BENCHMARK_TEST_FILE if path.is_dir() else path, "test")
    if path.is_dir():
        validation = _read_benchmark_file(path / _BENCHMARK_VALIDATION_FILE, "validation").filter(
            subset="validation"
        )
        is_reassigned = (pl.col("subset") == "train") & pl.col("key").is_in(validation["key"].implode())
        table = pl.concat([table.filter(~is_reassigned), validation])
    return _BENCHMARK_FILES if path.is_dir() else path.name, table["key"], table["subset"], patients


def _read_benchmark_file(path: Path, flagged_subset: str) -> pl.DataFrame:
    if not path.is_file():
        raise InputError(
            f"{path.parent} has no {path.name}. --split takes a table of patient and part, or a directory "
            f"with the MIMIC-III benchmark's {_BENCHMARK_FILES}."
        )
    with open_text(path) as file:
        lines = pl.Series(file.read().split(), dtype=pl.String)
    if (is_invalid := ~lines.str.contains(r"^\d+,[01]$")).any():
        raise InputError(
            f"In {path.name}, each line must be a patient id, a comma, and 0 or 1. Line "
            f"{get_first_row_number(is_invalid)} is not. Correct it, or use a table with the header "
            "group,part."
        )
    subsets = lines.str.tail(1).replace({"0": "train", "1": flagged_subset})
    return pl.DataFrame({"key": lines.str.head(-2), "subset": subsets})


def _read_table(data: TableInput, dataset: Dataset) -> Assignments:
    table = open_table(data, _SUBSET_COLUMNS, dataset.source.encoding, role="split")
    groups = dataset.ids if dataset.groups is None else dataset.groups
    candidates = {groups.name: groups, "group": groups}
    for default_name in DEFAULT_COLUMN_NAMES["group"]:
        patients = find_patient_column(dataset, [default_name, *DEFAULT_COLUMN_NAMES["group"]])
        if patients is not None:
            candidates.setdefault(default_name, patients)
    candidates.setdefault(dataset.ids.name, dataset.ids)
    key_name = next((name for name in candidates if match_columns(table.columns, [name])), None)
    if key_name is None or not (subset_columns := match_columns(table.columns, _SUBSET_COLUMNS)):
        raise InputError(
            f"{table.name} needs a header with the columns {groups.name} and part (train, validation "
            f"or test). It has: {format_column_names(table.columns)}."
        )
    key_column = match_columns(table.columns, [key_name])[0]
    frame = read_columns(table, [key_column, subset_columns[0]])
    return table.name, frame[key_column], frame[subset_columns[0]], candidates[key_name]


def _check_one_subset_per_patient(source_name: str, patients: pl.Series, subsets: pl.Series) -> None:
    pairs = pl.DataFrame({"patient": patients, "subset": subsets}).unique()
    if shared_count := pairs.filter(pl.col("patient").is_duplicated())["patient"].n_unique():
        raise InputError(
            f"{source_name} puts {shared_count:,} patient(s) in more than one set, which inflates every AUC. "
            "Assign each patient to one set."
        )
