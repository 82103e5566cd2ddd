"""Random labels score about 0.5, for any arrangement of rows, duplicates, ids and units."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from clinical_topics.config import Config
from clinical_topics.data import read_dataset
from clinical_topics.study import plan_study
from helpers.toy_studies import score_model
from helpers.unique_notes import generate_notes

PATIENT_COUNT = 400
SPLIT_COUNT = 6
CONFIG = Config().with_settings("hddm-guided", {"topics": 2, "steps": 4, "warm_start": False})
TEXT_VARIANTS = [str.upper, lambda text: text.replace(" ", "\r\n"), lambda text: f"\t{text}\u00a0"]
ID_FORMATS = ["{}", "{:08}", " {} "]


def arrange_notes(seed):
    """Return a shuffled table and its reader options. The lowest three bits of `seed` select its layout."""
    rng = np.random.default_rng(seed)
    has_duplicates, has_patient_ids, has_units = (bool(seed >> bit & 1) for bit in range(3))
    notes = generate_notes(PATIENT_COUNT, 3 if has_patient_ids or has_units else 1, seed)
    if has_patient_ids:
        notes = notes.with_columns(encounter_id=pl.col("note_id") // 3 * 2 + pl.col("note_id") % 2)
    if has_duplicates:
        variants = [TEXT_VARIANTS[rng.integers(len(TEXT_VARIANTS))](text) for text in notes["text"]]
        duplicates = notes.with_columns(pl.col("^.*_id$") + 100_000, text=pl.Series(variants))
        notes = pl.concat([notes, duplicates])
    ids = [rng.choice(ID_FORMATS).format(patient) for patient in notes["patient_id"]]
    notes = notes.with_columns(patient_id=pl.Series(ids), hour=pl.col("note_id") % 100_000)
    notes = notes[rng.permutation(len(notes))]
    options = {"unit": "encounter_id", "time": ["hour"], "time_format": "hours"} if has_units else {}
    if not has_patient_ids:
        return notes.drop("patient_id"), options | {"group": "none"}
    return notes, options


@pytest.mark.parametrize(
    ("model", "seed"), [*(("tfidf", seed) for seed in range(8)), ("hddm-guided", 9), ("hddm-guided", 15)]
)
def test_study_with_random_labels_scores_chance(model, seed, tmp_path):
    notes, options = arrange_notes(seed)
    notes.write_csv(tmp_path / "notes.csv")
    dataset = read_dataset(tmp_path / "notes.csv", **options)
    study = plan_study(dataset, [model], SPLIT_COUNT, CONFIG, floors=False)
    aucs = [
        roc_auc_score(study.labels.values[split.test], score_model(study, model, index).scores)
        for index, split in enumerate(study.splits)
    ]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.15)  # About 3 standard errors. A leak gives over 0.9.
