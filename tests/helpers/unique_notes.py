"""Notes whose words identify the patient and are independent of the label, which is random per patient."""

import itertools

import numpy as np
import polars as pl
from typer.testing import CliRunner

from clinical_topics.cli import app

WORDS = ["".join(letters) + "ex" for letters in itertools.product("bdfgklmnpr", "aeiou", "bdfgklmnpr", "aio")]


def generate_notes(patient_count, notes_per_patient, seed=0):
    """Generate notes of 20 patient-specific words and 6 random words. A patient has one encounter."""
    rng = np.random.default_rng(seed)
    patient_words = rng.choice(WORDS, (patient_count, 20))
    patients = np.repeat(np.arange(patient_count), notes_per_patient)
    return pl.DataFrame(
        {
            "note_id": range(len(patients)),
            "encounter_id": patients + 5000,
            "patient_id": patients,
            "text": [" ".join([*patient_words[patient], *rng.choice(WORDS, 6)]) for patient in patients],
            "label": rng.integers(2, size=patient_count)[patients],
        }
    )


def run_command(command):
    """Run a command line without quoting, and return its output."""
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
