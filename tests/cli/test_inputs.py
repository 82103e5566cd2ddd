"""The input options, through the commands."""

import re

import polars as pl
import pytest

from clinical_topics import InputError, load
from clinical_topics.cli import app
from helpers.small_models import generate_topic_texts

INPUT = "notes.csv --unit visit --time hour --time-format hours --cutoff 24 --labels-file outcomes.parquet"


def test_commands_with_cutoff_read_no_later_note(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts, theme = generate_topic_texts()
    visits = pl.DataFrame({"visit": range(len(texts)), "patient_id": range(len(texts))})
    early = visits.with_columns(hour=3, text=pl.Series(texts))
    pl.concat([early.with_columns(hour=30, text=pl.lit("autopsy")), early]).write_csv("notes.csv")
    visits.with_columns(label=theme == 0)[1:].write_parquet("outcomes.parquet")

    def run_command(line):
        app(line.split(), standalone_mode=False)
        return "".join(capsys.readouterr())

    output = run_command(f"fit {INPUT} --model tfidf --out model")
    assert "Using 119 of 240 notes, in 119 encounters" in output
    assert "Notes known by the cut-off: 119 (119 dropped)" in output
    assert "Encounters excluded because outcomes.parquet does not have them: 1" in output
    assert "autopsy" not in load("model").words_

    output = run_command(f"featurize model {INPUT} --keep n_notes --out features.parquet")
    assert "fitted on 119 documents of notes.csv, with no patients held out" in output
    features = pl.read_parquet("features.parquet")
    assert (features["visit"][0], set(features["n_notes"]), set(features["n_tokens"])) == ("1", {1}, {30})

    run_command(f"train {INPUT} --model tfidf --out predictor")
    run_command(f"predict predictor {INPUT} --out predictions.parquet")
    predicted = pl.read_parquet("predictions.parquet")["probability: label"] > 0.5
    assert predicted.to_list() == (theme[1:] == 0).tolist()

    with pytest.raises(InputError, match="would replace an input"):
        run_command(f"predict predictor {INPUT} --out outcomes.parquet")
    assert pl.read_parquet("outcomes.parquet").height == 119


def test_evaluate_predictor_with_reversed_prevalence_keeps_positive_class(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts, theme = generate_topic_texts()
    notes = pl.DataFrame({"text": texts, "label": ["died" if index == 0 else "alive" for index in theme]})
    notes.write_csv("notes.csv")
    died = notes.filter(label="died")
    external = pl.concat([died, notes.filter(label="alive").head(len(died) // 2)])
    external.with_columns(pl.col("text") + " elsewhere").write_csv("external.csv")
    command = ["train", "notes.csv", "--model", "tfidf", "--out", "saved"]
    app([*command, "--positive-label", "died"], standalone_mode=False)
    capsys.readouterr()

    command = ["evaluate", "external.csv", "--predictor", "saved", "--out", "validation"]
    with pytest.raises(InputError, match=r"'label=alive'.*'label=died'"):
        app([*command, "--positive-label", "alive"], standalone_mode=False)
    app(command, standalone_mode=False)
    assert re.search(r"saved +1\.0", capsys.readouterr().out)


def test_concepts_markup_offsets_follow_explicit_mode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.csv").write_text("text\n<p>Has fever</p>\n")
    (tmp_path / "terms.csv").write_text("concept,alias\nC0015967,fever\n")
    command = ["concepts", "notes.csv", "--terminology", "terms.csv", "--out", "concepts.parquet"]
    with pytest.raises(InputError, match="--markup strip"):
        app(command, standalone_mode=False)
    for mode, expected in {"keep": (7, 12), "strip": (4, 9)}.items():
        app([*command, "--markup", mode], standalone_mode=False)
        assert pl.read_parquet("concepts.parquet")["start", "end"].rows() == [expected]
