"""Generate NOTEEVENTS: the schedule of notes, and the data-quality defects of the real table."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from clinical_topics.synthetic.illness import SYSTEM_MEMBERSHIP
from clinical_topics.synthetic.note_text import generate_texts
from clinical_topics.synthetic.population import HOUR, YEAR, Population
from clinical_topics.synthetic.tables import BatchIds, Columns, round_to_minute, to_timestamps
from clinical_topics.synthetic.templates import NOTE_KINDS, SYSTEMS, NoteKind

_FIRST_NOTE_WITHIN_DAYS = 8 * HOUR
_EARLY_DAYS = 2  # After this many days in the ICU, notes describe the true conditions.
_MAX_COPIED_NOTES = 7

# Probabilities for bedside notes.
_EARLY_COPY_RATE = 0.25
_LATE_COPY_RATE = 0.9
_DUPLICATE_RATE = 0.04
_ERROR_RATE = 0.003
_MISSING_TIME_RATE = 0.003

# Probabilities for all notes.
_EMPTY_RATE = 0.001
_WRONG_YEAR_RATE = 0.002


def _get_periods(population: Population, span: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the admission index, start time and duration in days of each period of the type `span`."""
    admissions = population.admissions
    indices = np.arange(len(admissions.patient))
    arrival_time = np.fmin(admissions.emergency_time, admissions.admission_time)
    return {
        "icu": (population.stays.admission, population.stays.entry_time, population.stays.days),
        "hospital": (indices, arrival_time, admissions.discharge_time - arrival_time),
        "discharge": (indices, admissions.discharge_time, np.zeros(len(indices))),
        "outpatient": (indices, arrival_time - YEAR - 1, np.full(len(indices), YEAR)),
    }[span]


def _schedule_notes(population: Population, kind: NoteKind, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Sample the admission index and time of every note of one `kind`."""
    admissions = population.admissions
    weights = (admissions.is_newborn == kind.newborn).astype(float)
    if kind.era:
        weights *= population.patients.is_metavision[admissions.patient] == (kind.era == "metavision")
    if kind.system:
        system_conditions = SYSTEM_MEMBERSHIP[:, list(SYSTEMS).index(kind.system)]
        weights *= np.where(admissions.illness.is_suspected @ system_conditions, 1, 0.1)
    admission, start_time, days = _get_periods(population, kind.span)
    first_periods = np.flatnonzero(rng.random(len(days)) < kind.first * weights[admission])
    expected_counts = kind.per_day * days * rng.gamma(3, 1 / 3, len(days)) * weights[admission]
    later_periods = np.repeat(np.arange(len(days)), rng.poisson(expected_counts))
    max_days = np.concatenate([np.minimum(days[first_periods], _FIRST_NOTE_WITHIN_DAYS), days[later_periods]])
    periods = np.concatenate([first_periods, later_periods])
    return admission[periods], start_time[periods] + rng.random(len(periods)) * max_days


def _copy_text_forward(texts: pa.Array, is_copy: np.ndarray) -> pa.Array:
    """Prefix each text where `is_copy` with the previous text, which may itself be a copy."""
    rows = np.arange(len(texts))
    original_rows = np.maximum.accumulate(np.where(is_copy, 0, rows))
    lengths = 1 + np.minimum(rows - original_rows, _MAX_COPIED_NOTES)
    ends = np.cumsum(lengths)
    sources = np.arange(lengths.sum()) + np.repeat(rows + 1 - ends, lengths)
    return pc.binary_join(pa.ListArray.from_arrays(np.append(0, ends), texts.take(sources)), "\n\nUpdate:\n")


def generate_notes(population: Population, ids: BatchIds, rng: Generator) -> Columns:
    admissions, times = zip(*(_schedule_notes(population, kind, rng) for kind in NOTE_KINDS), strict=True)
    kind = np.repeat(np.arange(len(NOTE_KINDS)), [len(time) for time in times])
    admission = np.concatenate(admissions)
    time = np.concatenate(times)
    order = np.lexsort([time, admission, kind])
    kind, admission, time = (column[order] for column in (kind, admission, time))

    def get_kind_field(field: str) -> np.ndarray:
        return np.array([getattr(note_kind, field) for note_kind in NOTE_KINDS])[kind]

    def sample_mask(probability: float | np.ndarray) -> np.ndarray:
        return rng.random(len(kind)) < probability

    is_late = time > population.admissions.icu_entry_time[admission] + _EARLY_DAYS
    is_late |= get_kind_field("span") == "discharge"
    texts = generate_texts(population, admission, kind, time, is_late, rng)
    is_bedside = get_kind_field("clock") == "stored"
    has_previous = (np.diff(kind, prepend=-1) == 0) & (np.diff(admission, prepend=-1) == 0)
    is_copy = has_previous & is_bedside & sample_mask(np.where(is_late, _LATE_COPY_RATE, _EARLY_COPY_RATE))
    texts = pc.if_else(sample_mask(_EMPTY_RATE), "", _copy_text_forward(texts, is_copy))
    time = round_to_minute(time - YEAR * sample_mask(_WRONG_YEAR_RATE))

    rows = np.repeat(np.arange(len(kind)), 1 + (is_bedside & sample_mask(_DUPLICATE_RATE)))
    kind, admission, time, is_bedside = (column[rows] for column in (kind, admission, time, is_bedside))
    has_time = (get_kind_field("clock") != "dated") & ~(is_bedside & sample_mask(_MISSING_TIME_RATE))
    store_delay = (rng.exponential(1.5, len(kind)) - 0.1) * HOUR
    return {
        "SUBJECT_ID": ids.subject[population.admissions.patient[admission]],
        "HADM_ID": pa.array(ids.admission[admission], mask=get_kind_field("span") == "outpatient"),
        "CHARTDATE": pa.array(time.astype(np.int32), pa.date32()),
        "CHARTTIME": to_timestamps(np.where(has_time, time, np.nan)),
        "STORETIME": to_timestamps(np.where(is_bedside, time + store_delay, np.nan)),
        "CATEGORY": get_kind_field("category"),
        "DESCRIPTION": get_kind_field("description"),
        "CGID": pa.array(rng.integers(14_000, 22_000, len(kind)), mask=~is_bedside),
        "ISERROR": pc.if_else(is_bedside & sample_mask(_ERROR_RATE), "1", None),
        "TEXT": texts.take(rows),
    }
