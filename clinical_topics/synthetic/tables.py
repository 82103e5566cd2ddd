"""Generate the structured tables, with MIMIC-III's columns in their official order, except ROW_ID."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.random import Generator

from clinical_topics.cohort import get_phenotype_codes
from clinical_topics.synthetic.population import HOUR, YEAR, Population
from clinical_topics.synthetic.templates import CONDITION_NAMES, CONDITIONS

type Columns = dict[str, Any]
type Frames = dict[str, pl.DataFrame]

# Other formats have one time per note and no error flag.
NOTE_TIME = pl.max_horizontal(
    pl.coalesce("CHARTTIME", pl.col("CHARTDATE").dt.offset_by("1d").cast(pl.Datetime("ms"))), "STORETIME"
)
IS_USABLE_NOTE = pl.col("ISERROR").is_null()

_MINUTES_PER_DAY = 24 * 60
_NEWBORN_CODE = "V3000"
_RETIRED_CODES = {"2765", "4582", "5185", "585"}  # Billed, but missing from the real dictionary too.
CARE_UNITS = np.array(["MICU", "CSRU", "SICU", "CCU", "TSICU", "NICU"])

# The probability of each value.
_DESTINATIONS = {"HOME": 0.4, "HOME HEALTH CARE": 0.3, "SNF": 0.17, "REHAB/DISTINCT PART HOSP": 0.13}
_INSURANCES = {"Private": 0.7, "Medicaid": 0.2, "Government": 0.07, "Self Pay": 0.03}
_LANGUAGES = {"ENGL": 0.52, "": 0.42, "SPAN": 0.04, "RUSS": 0.02}
_RELIGIONS = {"CATHOLIC": 0.38, "NOT SPECIFIED": 0.37, "PROTESTANT QUAKER": 0.15, "JEWISH": 0.1}
_MARITAL_STATUSES = {"MARRIED": 0.5, "SINGLE": 0.3, "WIDOWED": 0.14, "": 0.06}
_ETHNICITIES = {
    "WHITE": 0.7,
    "UNKNOWN/NOT SPECIFIED": 0.12,
    "BLACK/AFRICAN AMERICAN": 0.1,
    "HISPANIC OR LATINO": 0.04,
    "ASIAN": 0.04,
}


@dataclass
class BatchIds:
    """The SUBJECT_ID of each patient, HADM_ID of each admission and ICUSTAY_ID of each stay in a batch."""

    subject: np.ndarray
    admission: np.ndarray
    stay: np.ndarray


def round_to_minute(days: np.ndarray) -> np.ndarray:
    return np.round(days * _MINUTES_PER_DAY) / _MINUTES_PER_DAY


def to_timestamps(days: np.ndarray) -> pa.Array:
    """Convert `days` since 1970 to timestamps rounded to the minute, and NaN to null."""
    seconds = np.round(np.nan_to_num(days) * _MINUTES_PER_DAY).astype(np.int64) * 60
    return pa.array(seconds, pa.timestamp("s"), mask=np.isnan(days))


def insert_icd9_dot(codes: pl.Expr) -> pl.Expr:
    return codes.str.replace(r"^(E\d{3}|[V\d]\d\d)(\d+)$", "${1}.${2}")


def _sample_categories(probabilities: dict[str, float], count: int, rng: Generator) -> np.ndarray:
    return rng.choice(list(probabilities), count, p=list(probabilities.values()))


def generate_patients(population: Population, ids: BatchIds, rng: Generator) -> Columns:
    admissions = population.admissions
    row_count = len(ids.subject)
    last_admission = np.searchsorted(admissions.patient, np.arange(row_count), side="right") - 1
    discharge_date = np.floor(round_to_minute(admissions.discharge_time[last_admission]))
    is_fatal = admissions.died[last_admission]
    died_later = ~is_fatal & ~admissions.is_newborn[last_admission] & (rng.random(row_count) < 0.28)
    later_date = discharge_date + rng.integers(1, 1500, row_count)
    death_date = np.select([is_fatal, died_later], [discharge_date, later_date], np.nan)
    return {
        "SUBJECT_ID": ids.subject,
        "GENDER": np.where(population.patients.is_female, "F", "M"),
        "DOB": to_timestamps(population.patients.recorded_birth_time),
        "DOD": to_timestamps(death_date),
        "DOD_HOSP": to_timestamps(np.where(is_fatal, death_date, np.nan)),
        "DOD_SSN": to_timestamps(np.where(died_later | (rng.random(row_count) < 0.6), death_date, np.nan)),
        "EXPIRE_FLAG": (is_fatal | died_later).astype(int),
    }


def generate_admissions(population: Population, ids: BatchIds, rng: Generator) -> Columns:
    admissions = population.admissions
    row_count = len(ids.admission)
    is_newborn = admissions.is_newborn
    is_emergency = ~np.isnan(admissions.emergency_time)
    is_elective = ~is_emergency & (rng.random(row_count) < 0.4)
    destination = _sample_categories(_DESTINATIONS, row_count, rng)
    insurance = _sample_categories(_INSURANCES, row_count, rng)

    def sample_demographic(probabilities: dict[str, float], is_null: np.ndarray | bool = False) -> pa.Array:
        values = _sample_categories(probabilities, len(ids.subject), rng)[admissions.patient]
        return pa.array(values, mask=is_null | (values == ""))

    return {
        "SUBJECT_ID": ids.subject[admissions.patient],
        "HADM_ID": ids.admission,
        "ADMITTIME": to_timestamps(admissions.admission_time),
        "DISCHTIME": to_timestamps(admissions.discharge_time),
        "DEATHTIME": to_timestamps(np.where(admissions.died, admissions.discharge_time, np.nan)),
        "ADMISSION_TYPE": np.select([is_newborn, is_elective], ["NEWBORN", "ELECTIVE"], "EMERGENCY"),
        "ADMISSION_LOCATION": np.select(
            [is_emergency, is_newborn | is_elective],
            ["EMERGENCY ROOM ADMIT", "PHYS REFERRAL/NORMAL DELI"],
            "TRANSFER FROM HOSP/EXTRAM",
        ),
        "DISCHARGE_LOCATION": np.select([admissions.died, is_newborn], ["DEAD/EXPIRED", "HOME"], destination),
        "INSURANCE": np.where(population.compute_age_days() >= 65 * YEAR, "Medicare", insurance),
        "LANGUAGE": sample_demographic(_LANGUAGES),
        "RELIGION": sample_demographic(_RELIGIONS),
        "MARITAL_STATUS": sample_demographic(_MARITAL_STATUSES, is_null=is_newborn),
        "ETHNICITY": sample_demographic(_ETHNICITIES),
        "EDREGTIME": to_timestamps(admissions.emergency_time),
        "EDOUTTIME": to_timestamps(
            np.where(is_emergency, admissions.admission_time + rng.uniform(0, 2, row_count) * HOUR, np.nan)
        ),
        "DIAGNOSIS": np.where(is_newborn, "NEWBORN", np.char.upper(CONDITION_NAMES)[admissions.complaint]),
        "HOSPITAL_EXPIRE_FLAG": admissions.died.astype(int),
        "HAS_CHARTEVENTS_DATA": np.isin(np.arange(row_count), population.stays.admission).astype(int),
    }


def generate_icu_stays(population: Population, ids: BatchIds, rng: Generator) -> Columns:
    stays = population.stays
    row_count = len(ids.stay)
    patient = population.admissions.patient[stays.admission]
    is_newborn = population.admissions.is_newborn[stays.admission]
    unit = np.where(is_newborn, 5, rng.choice(5, row_count, p=[0.39, 0.18, 0.17, 0.14, 0.12]))
    is_transfer = rng.random(row_count) < 0.093
    last_unit = np.where(is_transfer & ~is_newborn & (rng.random(row_count) < 0.7), (unit + 1) % 5, unit)
    entry_time = round_to_minute(stays.entry_time)
    exit_time = round_to_minute(stays.entry_time + stays.days)
    exit_time[rng.random(row_count) < 0.004] = np.nan
    is_metavision = population.patients.is_metavision[patient]
    return {
        "SUBJECT_ID": ids.subject[patient],
        "HADM_ID": ids.admission[stays.admission],
        "ICUSTAY_ID": ids.stay,
        "DBSOURCE": np.where(is_metavision, "synthetic-metavision", "synthetic-carevue"),
        "FIRST_CAREUNIT": CARE_UNITS[unit],
        "LAST_CAREUNIT": CARE_UNITS[last_unit],
        "FIRST_WARDID": 10 + 2 * unit,
        "LAST_WARDID": 10 + 2 * last_unit + is_transfer,
        "INTIME": to_timestamps(entry_time),
        "OUTTIME": to_timestamps(exit_time),
        "LOS": pa.array(np.round(exit_time - entry_time, 4), mask=np.isnan(exit_time)),
    }


def _get_billable_codes() -> list[list[str]]:
    """Return each condition's common codes, followed by the other codes of its phenotype."""
    phenotype_codes = get_phenotype_codes()
    return [
        list(
            dict.fromkeys([*condition.codes, *(phenotype_codes[condition.label] if condition.label else ())])
        )
        for condition in CONDITIONS.values()
    ]


def generate_diagnoses(population: Population, ids: BatchIds, rng: Generator) -> Columns:
    """Bill one code per present condition, in random order. An admission with none has one row of nulls."""
    admissions = population.admissions
    billed = np.full(admissions.illness.is_present.shape, "", dtype="U5")
    for column, (condition, codes) in enumerate(zip(CONDITIONS.values(), _get_billable_codes(), strict=True)):
        choice_counts = np.where(rng.random(len(billed)) < 0.9, len(condition.codes), len(codes))
        billed[:, column] = np.array(codes)[(rng.random(len(billed)) ** 2 * choice_counts).astype(int)]
    billed[~admissions.illness.is_present] = ""
    billed[admissions.is_newborn, 0] = _NEWBORN_CODE
    billed = rng.permuted(billed, axis=1)
    has_row = billed != ""
    sequence_numbers = has_row.cumsum(axis=1)
    has_row[:, 0] |= sequence_numbers[:, -1] == 0
    admission = np.nonzero(has_row)[0]
    is_null = billed[has_row] == ""
    return {
        "SUBJECT_ID": ids.subject[admissions.patient[admission]],
        "HADM_ID": ids.admission[admission],
        "SEQ_NUM": pa.array(sequence_numbers[has_row], mask=is_null),
        "ICD9_CODE": pa.array(billed[has_row], mask=is_null),
    }


def generate_code_dictionary() -> Columns:
    """List every billable code except the retired ones, with its condition's name as the title."""
    titles = {_NEWBORN_CODE: "newborn"}
    for name, condition_codes in zip(CONDITION_NAMES, _get_billable_codes(), strict=True):
        titles |= dict.fromkeys(condition_codes, name)
    codes = sorted(titles.keys() - _RETIRED_CODES)
    return {
        "ICD9_CODE": codes,
        "SHORT_TITLE": [titles[code][:24].capitalize() for code in codes],
        "LONG_TITLE": [f"Code {code}, used for {titles[code]} in this synthetic database" for code in codes],
    }
