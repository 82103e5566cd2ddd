"""Sample patients, admissions and ICU stays. Times are days since 1970, and NaN means missing."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from clinical_topics.synthetic.illness import IS_CHRONIC, Illness, sample_correlated, sample_illness
from clinical_topics.synthetic.templates import CONDITIONS

YEAR = 365.25
HOUR = 1 / 24

# Half of the stays end within two days. The others follow the class ratios in the HDDM paper's Table VII.
_LONG_STAY_RATIOS = np.array([0.352, 0.189, 0.114, 0.070, 0.049, 0.035, 0.107, 0.060, 0.020, 0.004])
_STAY_EDGES_DAYS = [0.2, 1, 2, 3, 4, 5, 6, 7, 8, 14, 24, 45, 90]
_STAY_QUANTILES = np.cumsum([0, 0.18, 0.32, *(_LONG_STAY_RATIOS / 2)])
_SEVERITY_STAY_CORRELATION = 0.7  # With the normal score of the length of stay.
_SEVERITY_DEATH_CORRELATION = 0.9
_DAYS_TO_RETURN = np.array([condition.days_to_return for condition in CONDITIONS.values()])


@dataclass
class Patients:
    is_female: np.ndarray
    birth_time: np.ndarray
    recorded_birth_time: np.ndarray  # 300 years before the first admission for a patient ever over 89.
    is_metavision: np.ndarray


@dataclass
class Admissions:
    patient: np.ndarray  # An index into `Patients`.
    is_newborn: np.ndarray
    emergency_time: np.ndarray  # Registration in the emergency department.
    admission_time: np.ndarray
    discharge_time: np.ndarray
    died: np.ndarray
    icu_entry_time: np.ndarray  # Of the first stay, as is `icu_days`.
    icu_days: np.ndarray
    complaint: np.ndarray  # An index into `CONDITIONS`.
    illness: Illness


@dataclass
class Stays:
    admission: np.ndarray  # An index into `Admissions`.
    entry_time: np.ndarray
    days: np.ndarray


@dataclass
class Population:
    patients: Patients
    admissions: Admissions
    stays: Stays

    def compute_age_days(self) -> np.ndarray:
        """Return the patient's age at each admission."""
        return self.admissions.admission_time - self.patients.birth_time[self.admissions.patient]


def _sample_stay_days(severity: np.ndarray, rng: Generator) -> np.ndarray:
    quantiles = ndtr(sample_correlated(severity, _SEVERITY_STAY_CORRELATION, rng))
    return np.interp(quantiles, _STAY_QUANTILES, _STAY_EDGES_DAYS)


def sample_population(patient_count: int, rng: Generator) -> Population:
    """Sample patients in approximately MIMIC-III's proportions: one sixth newborn, 1.3 admissions each."""
    age_scores = rng.standard_normal(patient_count)
    age_group = rng.choice(["adult", "teenager", "newborn"], patient_count, p=[0.825, 0.01, 0.165])
    adult_age = np.interp(age_scores, [-3, -2, -1, 0, 1, 1.65, 3], [18.1, 24, 46, 65, 81, 89, 99])
    teenager_age = rng.uniform(15, 17.9, patient_count)
    age = np.select([age_group == "adult", age_group == "teenager"], [adult_age, teenager_age])
    readmissions = np.minimum(rng.negative_binomial(0.3, 0.48, patient_count), 20) * (age_group == "adult")
    patient = np.repeat(np.arange(patient_count), 1 + readmissions)
    last_admission = np.cumsum(1 + readmissions) - 1

    admission_count = len(patient)
    is_newborn = age_group[patient] == "newborn"
    illness = sample_illness(patient, age_scores, rng)
    illness.is_present[is_newborn] = False
    stay_counts = rng.choice(3, admission_count, p=[0.02, 0.92, 0.06])
    is_delayed = rng.random(admission_count) < 0.14
    long_delay = rng.uniform(1, 5, admission_count)
    icu_delay = np.where(is_delayed, long_delay, rng.exponential(HOUR, admission_count)) - 0.1 * HOUR
    icu_days = _sample_stay_days(illness.severity, rng) * np.where(is_newborn, 2.5, 1)
    second_delay = icu_delay + icu_days + rng.uniform(1.1, 5, admission_count)
    second_days = _sample_stay_days(illness.severity, rng)
    is_fatal = sample_correlated(illness.severity, _SEVERITY_DEATH_CORRELATION, rng) > 1.05
    died = np.isin(np.arange(admission_count), last_admission) & ~is_newborn & is_fatal
    ward_days = np.where(died, 0, rng.gamma(1.6, 3, admission_count))
    hospital_days = np.where(stay_counts == 2, second_delay + second_days, icu_delay + icu_days) + ward_days

    days_to_return = np.where(illness.is_present, _DAYS_TO_RETURN, _DAYS_TO_RETURN.max()).min(axis=1)
    interval_days = hospital_days + 0.2 + rng.exponential(days_to_return)
    elapsed_days = np.cumsum(interval_days) - interval_days
    first_time = rng.uniform(130, 230, patient_count) * YEAR
    admission_time = first_time[patient] + elapsed_days - elapsed_days[last_admission - readmissions][patient]
    birth_time = first_time - age * YEAR
    is_over_89 = admission_time[last_admission] - birth_time > 89 * YEAR
    is_emergency = ~is_newborn & (rng.random(admission_count) < 0.63)
    patients = Patients(
        is_female=rng.random(patient_count) < 0.44,
        birth_time=birth_time,
        recorded_birth_time=np.floor(np.where(is_over_89, first_time - 300 * YEAR, birth_time)),
        is_metavision=(rng.random(patient_count) < 0.46) & (age_group != "newborn"),
    )
    emergency_days = np.where(is_emergency, rng.gamma(3, 1.3, admission_count) * HOUR, np.nan)
    admissions = Admissions(
        patient=patient,
        is_newborn=is_newborn,
        emergency_time=admission_time - emergency_days,
        admission_time=admission_time,
        discharge_time=admission_time + hospital_days,
        died=died,
        icu_entry_time=admission_time + icu_delay,
        icu_days=icu_days,
        complaint=(illness.suspicion * np.where(IS_CHRONIC, 0.3, 1)).argmax(axis=1),
        illness=illness,
    )
    has_stay = np.array([stay_counts > 0, stay_counts == 2])  # One row for first stays, and one for second.
    entry_times = admission_time + np.array([icu_delay, second_delay])
    stays = Stays(np.nonzero(has_stay)[1], entry_times[has_stay], np.array([icu_days, second_days])[has_stay])
    return Population(patients, admissions, stays)
