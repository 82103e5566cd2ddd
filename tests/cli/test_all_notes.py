"""Topics from all notes of a category, outside any cohort."""

import sys

import polars as pl
import pytest

from clinical_topics import load
from clinical_topics.cli import main
from helpers.tiny_mimic import TinyMimic


def test_fit_on_all_notes_excludes_held_out_and_unlisted_patients(tmp_path, monkeypatch, capsys):
    mimic = TinyMimic(tmp_path)
    for patient in range(1, 61):
        word = "zebra" if patient > 30 else "fever"
        mimic.add_stay(patient).add_note(stay=patient, category="Physician ", text=f"cough {word} {patient}")
        mimic.add_note(900, stay=patient, category="Physician ", text=f"later cough {word} {patient}")
    mimic.build("physician-notes")
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"subject_id": range(1, 46), "part": ["train"] * 30 + ["test"] * 15}).write_csv("split.csv")
    line = "clinical-topics fit cohort --model tfidf --split split.csv --out model"
    monkeypatch.setattr(sys, "argv", line.split())
    with pytest.raises(SystemExit) as exit_info:
        main()
    assert (exit_info.value.code, "30 held out, 30 not in the split" in capsys.readouterr().err) == (0, True)
    model = load("model")
    assert model.fitted_on_ == {"documents": 60, "groups": 30}
    assert ("fever" in model.words_, "zebra" in model.words_) == (True, False)
