"""`fit`, `featurize`, `topics` and `demo`, as a user runs them."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from clinical_topics import load
from clinical_topics.cli import main
from helpers.small_models import generate_topic_texts

TEXTS, THEMES = generate_topic_texts()
TERMINOLOGY = "concept,alias,name\nX 1,chest pain,Angina\nX 1,angina,Angina\nX2,cough,Cough\n"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """A function that runs a command line beside notes.csv, and returns its exit status and output."""
    monkeypatch.chdir(tmp_path)
    ids = [f"{row:04}" for row in range(len(TEXTS))]
    labels = np.array(["[b]heart", "lung", "kidney"])[THEMES]
    pl.DataFrame({"doc_id": ids, "patient_id": ids, "text": [*TEXTS[:-1], ""], "labels": labels}).write_csv(
        "notes.csv"
    )
    (tmp_path / "small.toml").write_text("[models.hddm]\nsteps = 40\n[models.hddm-guided]\nsteps = 40\n")

    def run_command(line):
        monkeypatch.setattr(sys, "argv", ["clinical-topics", *line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, "".join(capsys.readouterr())

    return run_command


def test_featurize_and_topics_use_the_fitted_model(run_command):
    assert run_command("fit notes.csv --topics 2,3 --config small.toml --out model")[0] == 0
    status, output = run_command("featurize model notes.csv --keep labels --out features.parquet")
    assert (status, "1 had no word" in output) == (0, True)
    features = pl.read_parquet("features.parquet")
    assert features.columns == ["doc_id", "labels", "n_tokens", *(f"topic_{i}" for i in range(5))]
    assert features["doc_id"][:2].to_list() == ["0000", "0001"]
    assert features["n_tokens"].to_list() == [30] * 119 + [0]
    np.testing.assert_allclose(features[:119, 3:], load("model").transform(TEXTS[:119]), atol=1e-6)
    status, tree = run_command("topics model --words 10")
    assert (status, tree.count("topic_"), "creatinine" in tree) == (0, 5, True)


@pytest.fixture
def split(run_command):
    """split.csv, with 20 test patients and 10 unlisted patients. Only their notes contain "zebra"."""
    notes = pl.read_csv("notes.csv", infer_schema=False).with_row_index()
    marked = pl.when(pl.col("index") < 30).then(pl.col("text") + " zebra").otherwise("text")
    notes.with_columns(text=marked).drop("index").write_csv("notes.csv")
    pl.DataFrame({"group": range(10, 120), "part": ["test"] * 20 + ["train"] * 90}).write_csv("split.csv")


def test_fit_with_split_uses_only_the_training_set(run_command, split):
    status, output = run_command("fit notes.csv --model tfidf --split split.csv --out model")
    assert (status, "20 held out, 10 not in the split file" in output) == (0, True), output
    assert (load("model").fitted_on_["documents"], "zebra" in load("model").words_) == (90, False)


def test_train_with_split_gives_the_scores_of_evaluate(run_command, split):
    run_command("train notes.csv --model tfidf --split split.csv --out tfidf")
    assert "zebra" not in load("tfidf").featurizer_.words_
    assert (
        "Tested on 20 of"
        in run_command("evaluate notes.csv --predictor tfidf --split split.csv --out frozen")[1]
    )
    run_command("evaluate notes.csv --models tfidf --split split.csv --no-floors --jobs 1 --out study")
    (saved,) = map(pl.read_parquet, Path("study").rglob("predictions.parquet"))
    expected = load("tfidf").scores(pl.read_csv("notes.csv")["text"][10:30])
    np.testing.assert_allclose(saved.select("^score: .*$"), expected, atol=1e-4)


def test_topics_guided_model_prints_labels_verbatim(run_command):
    run_command("fit notes.csv --model hddm-guided --topics 3 --config small.toml --out model")
    assert "topic_0 ([b]heart)" in run_command("topics model")[1]


def test_featurize_tfidf_writes_sparse_columns(run_command):
    run_command("fit notes.csv --model tfidf --out model")
    run_command("featurize model notes.csv --out features.parquet")
    first = pl.read_parquet("features.parquet").row(0, named=True)
    assert set(first["words"]) == set(TEXTS[0][:-1].split())
    assert np.linalg.norm(first["weights"]) == pytest.approx(1)
    assert "has no topics" in run_command("topics model")[1]


def test_fit_with_terminology_saves_no_alias_and_rejects_another_terminology(
    run_command, tmp_path, monkeypatch
):
    monkeypatch.setenv("CLINICAL_TOPICS_CACHE", str(tmp_path / "cache"))
    (tmp_path / "terms.csv").write_text(TERMINOLOGY)
    (tmp_path / "other.csv").write_text(TERMINOLOGY + "X3,urine,Urine\n")
    pl.DataFrame({"text": ["Chest pain today.", "Angina today. No cough."] * 11}).write_csv("short.csv")
    assert (
        run_command("fit short.csv --model lda+umls --topics 1 --terminology terms.csv --out model")[0] == 0
    )
    assert load("model", terminology="terms.csv").words_ == ["X 1:present", "X2:absent", "today"]
    assert not any(b"ngina" in path.read_bytes() for path in (tmp_path / "model").iterdir())
    assert "Angina, today, Cough (absent)" in run_command("topics model --terminology terms.csv")[1]
    assert (
        "another terminology"
        in run_command("featurize model short.csv --terminology other.csv --out f.parquet")[1]
    )
    assert "--terminology" in run_command("topics model")[1]


def test_fit_excluded_word_drops_concepts_named_with_it(run_command, tmp_path, monkeypatch):
    monkeypatch.setenv("CLINICAL_TOPICS_CACHE", str(tmp_path / "cache"))
    (tmp_path / "terms.csv").write_text("concept,alias,name\nX1,troponin,Heart damage\nX2,cough,Cough\n")
    (tmp_path / "hide.toml").write_text('[text]\nexclude = ["damage"]\nterminology = "terms.csv"\n')
    run_command("fit notes.csv --model tfidf+umls --config hide.toml --out model")
    assert [word for word in load("model", terminology="terms.csv").words_ if ":" in word] == ["X2:present"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit notes.csv --model nmf --out new", "no model 'nmf'"),
        ("evaluate notes.csv --predictor any --config small.toml --out new", "keep only `exclude`"),
        ("fit notes.csv --split absent.csv --out new", "no file absent.csv"),
        ("evaluate absent.csv --models paper --out new", "--terminology"),
        ("evaluate absent.csv --models lda+features --out new", "--features FILE"),
        ("evaluate absent.csv --models bilstm+features --features own.csv --out new", "head of its own"),
        ("evaluate absent.csv --models bilstm --config glove.toml --out new", "no file glove.txt"),
        ("fit notes.csv --topics many --out new", "whole numbers"),
        ("fit notes.csv --model lda --topics 2,3 --out new", "one value"),
        ("fit notes.csv --model tfidf --topics 2 --out new", "'topics' is not a setting of tfidf"),
        ("fit notes.csv --model lda+umls --out new", "--terminology"),
        ("fit notes.csv --config typo.toml --out new", "'text.lemmatise' is not a setting"),
        ("fit notes.csv --out .", "not modified"),
        ("fit notes.csv --out notes.csv/new", "not a writable directory"),
        ("fit notes.csv --model lda --terminology terms.csv --out new", "+umls"),
        ("fit notes.csv --model lda --labels labels --out new", "does not learn from labels"),
        ("train notes.csv --cache new/cache --out new", "cannot be inside"),
        ("fit absent.csv --out new", "absent.csv"),
        ("featurize absent notes.csv --out new.parquet", "no directory absent"),
    ],
)
def test_command_invalid_input_prints_one_error_and_writes_nothing(run_command, tmp_path, line, cause):
    (tmp_path / "typo.toml").write_text("[text]\nlemmatise = true\n")
    (tmp_path / "glove.toml").write_text('[models.bilstm]\nvectors = "glove.txt"\n')
    before = set(tmp_path.iterdir())
    status, output = run_command(line)
    assert (status, output.count("Error:"), cause in output) == (1, 1, True), output
    assert set(tmp_path.iterdir()) == before


def test_featurize_existing_file_replaced_only_if_an_earlier_output(run_command):
    pl.read_csv("notes.csv").write_parquet("notes.parquet")
    run_command("fit notes.csv --model tfidf --out model")
    assert "would replace an input" in run_command("featurize model notes.parquet --out notes.parquet")[1]
    assert (
        "not a table that this tool wrote" in run_command("featurize model notes.csv --out notes.parquet")[1]
    )
    assert "text" in pl.read_parquet("notes.parquet").columns
    assert [run_command("featurize model notes.csv --out again.parquet")[0] for _ in range(2)] == [0, 0]


def test_demo_writes_two_reports_marked_synthetic(run_command, tmp_path):
    status, output = run_command("demo --patients 150 --seeds 1")
    assert (status, "synthetic" in output) == (0, True), output
    assert "demo/phenotypes-24h/restricted/index.html" in output
    assert "Synthetic data" in (tmp_path / "demo/phenotypes-24h/restricted/index.html").read_text("utf-8")
    for task, labels in (("phenotypes-24h", 25), ("los-48h", 8)):
        assert "ynthetic" in (tmp_path / "demo" / task / "report/index.html").read_text("utf-8")
        assert len(pl.read_csv(tmp_path / "demo" / task / "report/auc.csv")) == 3 * (labels + 1)
