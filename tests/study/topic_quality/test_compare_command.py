"""`compare`, and then `topics` on one of its fits."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from clinical_topics import InputError
from clinical_topics.cli import app
from helpers.small_models import generate_topic_texts


@pytest.fixture(autouse=True)
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, topic_indices = generate_topic_texts()
    subsets = ["train"] * 100 + ["test"] * 20
    table = pl.DataFrame({"patient_id": np.arange(120) // 2, "text": ["", *texts[1:]], "split": subsets})
    table.write_csv("notes.csv")
    table.with_columns(heart=topic_indices == 0).write_csv("labelled.csv")
    Path("terms.csv").write_text("concept,alias,name\nC1,angina,<i>Angina</i>\n")
    Path("small.toml").write_text("[models.lda]\nsweeps = 30\n")


def run_command(command_line):
    return CliRunner().invoke(app, command_line.split(), catch_exceptions=False).output


def test_compare_saved_fit_opens_in_topics_command():
    command_line = (
        "compare notes.csv --models lda,lda+umls --terminology terms.csv --topics 2,3 --split notes.csv"
    )
    output = run_command(f"{command_line} --seeds 1 --jobs 1 --config small.toml --out compared")
    assert "1 with no text" in output
    assert "Compare them only with each other" in output
    table = pl.read_csv("compared/report/comparison.csv")
    assert table["model"].to_list() == ["lda", "lda+umls", "unigram", "unigram+umls"]
    assert "Every seed follows notes.csv." in Path("compared/report/index.html").read_text("utf-8")

    [fit] = json.loads(Path("compared/manifest.json").read_bytes())["fits"]["lda+umls 3"]
    command_line = f"topics compared/restricted/fits/{fit} --terminology terms.csv --out explored"
    assert "associated with 0 labels" in run_command(f"{command_line} notes.csv --exclude heart,lung")
    shown_terms = set(pl.read_csv("explored/report/shown_terms.csv")["term"])
    assert shown_terms & {"<i>Angina</i>", "kidney", "heart", "lung"} == {"<i>Angina</i>", "kidney"}
    assert "associated with 1 labels" in run_command(f"{command_line} labelled.csv --labels heart")
    assert pl.read_csv("explored/report/links.csv")["auc"].max() == 1


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("compare labelled.csv --labels heart --out new", "does not learn from labels"),
        ("compare notes.csv --topics many --out new", "whole numbers"),
        ("compare notes.csv --models lda --out terms.csv", "not modified"),
        ("topics model --out new", "needs notes and a directory"),
        ("topics model notes.csv", "needs notes and a directory"),
        ("topics model --examples 2", "needs notes and a directory"),
    ],
)
def test_compare_and_topics_invalid_arguments_are_named(command_line, message):
    with pytest.raises(InputError, match=message):
        run_command(command_line)
    assert not Path("new").exists()
