"""Artifacts saved in each released format still open, and give the outputs recorded by that release.

Never regenerate a fixture. For a new format, add a migration and run tools/format_fixtures.py.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from clinical_topics import load
from clinical_topics.cli import app
from clinical_topics.data import read_dataset
from clinical_topics.storage import hash_file, read_manifest

FORMAT_1 = Path(__file__).parent / "formats/1"
NOTES = ["chest pain and cough", "urine sodium"]
MODELS = sorted(
    path.relative_to(FORMAT_1).as_posix()
    for pattern in ("models/*", "study/restricted/results/*/model", "comparison/restricted/fits/*")
    for path in FORMAT_1.glob(pattern)
)
PREDICTORS = sorted(f"predictors/{path.name}" for path in FORMAT_1.glob("predictors/*"))


@pytest.fixture
def format_1_copy(tmp_path, monkeypatch):
    """Work in a copy, because models name their encoder by a relative path and reruns write in place."""
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "format"))


def run_command(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def get_expected_path(directory, suffix):
    return Path("expected", directory.replace("/restricted/", "/") + suffix)


def assert_output_matches_recorded(directory):
    expected = pl.read_parquet(get_expected_path(directory, ".parquet"))
    assert_frame_equal(pl.read_parquet("actual.parquet"), expected, abs_tol=1e-4)


def test_format_1_fixtures_cover_all_17_released_models():
    names = {read_manifest(FORMAT_1 / directory, "model")["model"] for directory in MODELS}
    names |= {read_manifest(FORMAT_1 / directory, "predictor")["model"] for directory in PREDICTORS}
    assert len(names) == 17


@pytest.mark.parametrize("directory", MODELS)
def test_format_1_model_gives_recorded_features_and_topics(directory, format_1_copy):
    terminology = "terminology.tsv" if directory.endswith("+umls") else None
    options = ["--terminology", terminology] if terminology else []
    run_command("featurize", directory, "scored.csv", *options, "--out", "actual.parquet")
    assert_output_matches_recorded(directory)
    if directory != "models/tfidf":
        model = load(directory, terminology=terminology)
        expected = json.loads(get_expected_path(directory, ".json").read_bytes())
        assert model.top_words(4) == expected["top_words"]
        assert model.levels_.tolist() == expected["levels"]
        assert model.parents_.tolist() == expected["parents"]


@pytest.mark.parametrize("directory", PREDICTORS)
def test_format_1_predictor_gives_recorded_predictions(directory, format_1_copy):
    run_command("predict", directory, "scored.csv", "--out", "actual.parquet")
    assert_output_matches_recorded(directory)


def test_format_1_study_predictions_give_reported_aucs():
    study = FORMAT_1 / "study"
    notes = pl.read_csv(FORMAT_1 / "notes.csv")
    results = read_manifest(study, "study")["results"]
    reported = pl.read_csv(study / "report/auc_by_seed.csv").filter(pl.col("label") != "macro")
    assert len(reported) >= 12
    for model, seed, label, auc in reported.select("model", "seed", "label", "auc").rows():
        predictions = pl.read_parquet(
            study / "restricted/results" / results[model][seed] / "predictions.parquet"
        )
        labels = notes[label].gather(predictions["id"].cast(int))
        assert roc_auc_score(labels, predictions[f"score: {label}"]) == pytest.approx(auc, abs=5e-3)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("study", ["evaluate", "--labels", "heart,lung,kidney", "--models", "tfidf"]),
        ("comparison", ["compare", "--models", "lda"]),
    ],
)
def test_format_1_run_directory_is_reused_and_keeps_saved_fits(kind, arguments, format_1_copy):
    saved_files = {path: hash_file(path) for path in Path(kind).glob("restricted/*/**/*") if path.is_file()}
    run_command(
        *arguments, "notes.csv", "--config", "config.toml", "--seeds", "3", "--jobs", "1", "--out", kind
    )
    assert saved_files
    assert {path: hash_file(path) for path in saved_files} == saved_files
    table = "auc_by_seed.csv" if kind == "study" else "by_seed.csv"
    assert set(pl.read_csv(Path(kind, "report", table))["seed"]) == {0, 1, 2}


def test_format_1_hddm_transform_gives_recorded_features():
    expected = [[0.76412, 0.23588, 0.67299, 0.32532, 0.00169], [0.00023, 0.99977, 0.00061, 0, 0.99939]]
    np.testing.assert_allclose(load(FORMAT_1 / "model").transform(NOTES), expected, atol=1e-4)


def test_format_1_multiclass_predictor_gives_recorded_probabilities():
    predictor = load(FORMAT_1 / "predictor")
    assert predictor.classes_.tolist() == ["heart", "kidney", "lung"]
    expected = [[0.82235, 0, 0.17765], [0.00004, 0.99993, 0.00004]]
    np.testing.assert_allclose(predictor.predict_proba(NOTES), expected, atol=1e-4)


def test_format_1_cohort_gives_recorded_stays():
    stays = read_dataset(FORMAT_1 / "cohort")
    assert stays.source.synthetic
    assert stays.ids.to_list() == [200002, 200007, 200009]
    assert stays.groups.to_list() == [2, 7, 10]
    assert stays.texts.str.len_chars().to_list() == [14192, 13731, 4821]
    assert [stays.labels.names[i] for i in stays.labels.values.argmax(axis=1)] == ["8-14", "14+", "3-4"]
