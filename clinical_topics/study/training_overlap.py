"""Record the training patients of a predictor, and find their rows in an external test set."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.classifiers.base import Classifier
from clinical_topics.classifiers.membership import PATIENT_HASHES, find_training_texts
from clinical_topics.data import Dataset
from clinical_topics.data.parsing.cells import normalize_values
from clinical_topics.data.parsing.columns import normalize_column_name
from clinical_topics.errors import InputError
from clinical_topics.storage.manifest import TRAINING_RECORD_FILE
from clinical_topics.storage.training_record import TrainingRecord
from clinical_topics.study.classification.mimic_overlap import are_different_mimics
from clinical_topics.study.patient_columns import find_patient_column, find_patient_columns
from clinical_topics.study.row_selection import JOINED_UNITS
from clinical_topics.text import Corpus
from clinical_topics.text.hashing import hash_ids

NEW_PATIENTS_ADVICE = "If no patient of the input can be in the training data, pass --new-patients."


def record_patients(dataset: Dataset, rows: NDArray[np.intp]) -> TrainingRecord:
    """Return the training record's entries for the patients in `rows` of `dataset`.

    Each patient column has an entry under its name. `PATIENT_HASHES` repeats the first, for an input that
    names the column differently. Without a patient column, the ids of encounters or stays are recorded.
    """
    record = {
        _get_record_key(column): np.unique(hash_ids(normalize_values(column).gather(rows).drop_nulls()))
        for column in find_patient_columns(dataset)
    }
    if record:
        return record | {PATIENT_HASHES: next(iter(record.values()))}
    if dataset.source.unit in JOINED_UNITS:
        record[_get_record_key(dataset.ids)] = np.unique(hash_ids(normalize_values(dataset.ids).gather(rows)))
    return record | {PATIENT_HASHES: np.empty(0, np.uint64)}


def find_training_rows(
    dataset: Dataset, predictors: dict[str, Classifier], *, new_patients: bool
) -> NDArray[np.bool_]:
    """Mark every row of each patient whose id, or any of whose texts, a predictor was trained on.

    With `new_patients`, ids are not compared.
    """
    corpus = Corpus(dataset.texts)
    patients = None if (column := find_patient_column(dataset)) is None else normalize_values(column)
    is_trained = np.zeros(len(dataset), bool)
    for name, predictor in predictors.items():
        is_trained |= find_training_texts(predictor.training_record_, corpus)
        database = predictor.fitted_on_.get("database")
        if not new_patients and not are_different_mimics(database, dataset.source.database):
            is_trained |= _find_training_ids(name, predictor.training_record_, patients, dataset)
    for ids in (patients, dataset.groups):
        if ids is not None:
            is_trained |= ids.is_in(ids.filter(is_trained).implode()).fill_null(False).to_numpy()
    return is_trained


def _get_record_key(column: pl.Series) -> str:
    return f"{PATIENT_HASHES}.{normalize_column_name(column.name)}"


def _find_training_ids(
    name: str, record: TrainingRecord, patients: pl.Series | None, dataset: Dataset
) -> NDArray[np.bool_]:
    if PATIENT_HASHES not in record:
        raise InputError(
            f"The training patients of {name} cannot be excluded: its {TRAINING_RECORD_FILE} is missing, "
            f"unreadable or damaged, or it was saved in format 1. Restore that file or train it again. "
            f"{NEW_PATIENTS_ADVICE}"
        )
    is_trained = np.zeros(len(dataset), bool)
    for column in (dataset.ids, *dataset.covariates, dataset.groups):
        if column is not None and _get_record_key(column) in record:
            is_trained |= np.isin(hash_ids(normalize_values(column)), record[_get_record_key(column)])
    if not len(record[PATIENT_HASHES]):
        return is_trained
    if patients is None or patients.has_nulls():
        raise InputError(
            f"The training patients of {name} cannot be excluded: {dataset.source.name} has rows without a "
            f"patient id. Name a complete column of ids with --group. {NEW_PATIENTS_ADVICE}"
        )
    return is_trained | np.isin(hash_ids(patients), record[PATIENT_HASHES])
