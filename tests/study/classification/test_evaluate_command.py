import re
from unittest.mock import Mock

import polars as pl
import pytest
from typer.testing import CliRunner

from clinical_topics.cli import app
from clinical_topics.errors import InputError
from clinical_topics.report.phrases import format_reference_title
from helpers.toy_studies import make_toy_dataset

HEART_FAILURE = "Congestive heart failure; nonhypertensive"


@pytest.fixture
def evaluate(tmp_path):
    """A function that runs the command on a file with six notes per patient, identified by the column px."""
    dataset = make_toy_dataset()
    classes = [
        HEART_FAILURE if row[1] else "Asthma" if row[0] else "Neither" for row in dataset.labels.values
    ]
    table = pl.DataFrame({"text": dataset.texts, "px": dataset.ids // 6, "labels": classes})
    table.write_parquet(tmp_path / "notes.parquet")

    def run_command(*options, models="tfidf"):
        paths = [str(tmp_path / "notes.parquet"), "--out", str(tmp_path / "out")]
        arguments = ["evaluate", *paths, "--models", models, "--seeds", "2", "--jobs", "1", *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run_command


def test_evaluate_unrecognised_patient_column_requires_group_flag(evaluate, tmp_path):
    with pytest.raises(InputError, match=r"px\..*--group COLUMN, or --group none"):
        evaluate()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("model", "expected_message"),
    [
        ("unknown_model", "unknown_model"),
        ("lda+umls", "--terminology"),
        ("bilstm", "glove.txt"),
        ("hbert", "moved"),
    ],
)
def test_evaluate_missing_model_input_is_named_before_reading_notes(
    evaluate, tmp_path, model, expected_message
):
    settings = '[models.bilstm]\nvectors = "glove.txt"\n[models.hbert]\nencoder = "./moved"\n'
    (tmp_path / "settings.toml").write_text(settings)
    (tmp_path / "notes.parquet").unlink()
    with pytest.raises(InputError, match=expected_message):
        evaluate("--config", str(tmp_path / "settings.toml"), models=f"tfidf,{model}")
    assert not (tmp_path / "out").exists()


def test_evaluate_class_column_writes_report_and_resumes(evaluate, tmp_path, monkeypatch):
    first_run = evaluate("--group", "px")
    auc = pl.read_csv(tmp_path / "out" / "report" / "auc.csv")
    assert sorted(auc["label"]) == ["Asthma", HEART_FAILURE, "Neither", "macro"]
    assert "[1/4] tfidf, seed 0" in first_run.stderr
    printed_aucs = dict(re.findall(r"^  (\S.*?)  +(0\.\d+)", first_run.stdout, re.MULTILINE))
    assert list(printed_aucs) == ["tfidf", format_reference_title("note-volume")]
    assert float(printed_aucs["tfidf"]) == pytest.approx(auc["auc"][-1], abs=0.0051)
    assert first_run.stdout.endswith(f"Report: {tmp_path / 'out' / 'report' / 'index.html'}\n")

    subsets = pl.read_parquet(tmp_path / "out" / "restricted" / "splits.parquet")["seed_1"]
    assert dict(subsets.value_counts().rows()) == {"train": 240, "validation": 30, "test": 30}
    assert all(len(set(patient)) == 1 for patient in subsets.to_numpy().reshape(-1, 6))

    with monkeypatch.context() as patch:
        patch.setattr(
            "clinical_topics.report.study_report.write_sections", Mock(side_effect=KeyboardInterrupt)
        )
        interrupted_run = evaluate("--group", "px")
    assert interrupted_run.exit_code == 130
    assert "run the same command to resume" in interrupted_run.stderr

    second_run = evaluate("--group", "px")
    assert "4 already saved, none to run" in second_run.stderr
    assert second_run.stdout == first_run.stdout
