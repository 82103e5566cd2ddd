import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from clinical_topics import InputError
from clinical_topics.cli import app
from helpers.toy_studies import make_toy_dataset

DATASET = make_toy_dataset(600)
TABLE = pl.DataFrame(DATASET.labels.values, list(DATASET.labels.names)).cast(int)
TABLE = TABLE.with_columns(DATASET.ids, DATASET.groups, text=DATASET.texts)
TRAINING_TABLE = TABLE[:400]
EXTERNAL_TABLE = TABLE[400:]
LABEL_FLAGS = "--labels", "lung,heart,kidney"


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def write_notes(table, directory):
    table.write_parquet(directory / "notes.parquet")
    return directory / "notes.parquet"


@pytest.fixture(scope="module")
def predictor_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("predictors")
    (directory / "small.toml").write_text("[models.lda]\ntopics = 4\nsweeps = 30")
    notes = write_notes(TRAINING_TABLE, directory)
    for model, head in ("lda", "lightgbm"), ("tfidf", "logistic"):
        model_flags = "--model", model, "--head", head, "--config", directory / "small.toml"
        output = run_command("train", notes, *LABEL_FLAGS, *model_flags, "--out", directory / model)
        assert "on 360 documents, and calibrated it on 40" in output
    return directory


def test_train_unrecognised_patient_column_requires_group_flag(tmp_path):
    notes = write_notes(TRAINING_TABLE.rename({"patient_id": "who"}), tmp_path)
    with pytest.raises(InputError, match="--group"):
        run_command("train", notes, *LABEL_FLAGS, "--out", tmp_path / "predictor")


def test_predict_gives_topics_and_marks_notes_without_known_words(predictor_directory, tmp_path):
    notes = write_notes(pl.DataFrame({"text": ["cough sputum wheeze", "zebra", None]}), tmp_path)
    output = run_command(
        "predict", predictor_directory / "lda", notes, "--explain", 2, "--out", tmp_path / "out.parquet"
    )
    table = pl.read_parquet(tmp_path / "out.parquet")
    assert "2 had no word" in output
    assert table["n_tokens"].to_list() == [3, 0, 0]
    assert table["probability: lung"].is_null().to_list() == [False, True, True]
    assert table["topics: lung"].list.len().to_list() == [2, None, None]
    assert set(table["topics: lung"][0][0]) == {"topic", "words", "push", "name"}


def test_evaluate_predictor_matches_labels_by_name_and_equals_prediction_aucs(predictor_directory, tmp_path):
    notes = write_notes(EXTERNAL_TABLE.rename({"heart": "Heart"}), tmp_path)
    predictor_flags = "--predictor", predictor_directory / "lda", "--predictor", predictor_directory / "tfidf"
    output = run_command(
        "evaluate", notes, "--labels", "kidney,Heart,lung", *predictor_flags, "--out", tmp_path / "study"
    )
    assert "a predictor lacks them: Heart." in output
    assert "the input lacks them: heart." in output
    run_command("predict", predictor_directory / "tfidf", notes, "--out", tmp_path / "out.parquet")
    predicted = pl.read_parquet(tmp_path / "out.parquet")
    auc = pl.read_csv(tmp_path / "study/report/auc.csv")
    for label in "lung", "kidney":
        row = auc.filter(model="tfidf", label=label).row(0, named=True)
        assert row["auc"] == pytest.approx(
            roc_auc_score(EXTERNAL_TABLE[label], predicted[f"probability: {label}"])
        )
        assert row["low"] < row["auc"] < row["high"]
    assert pl.read_csv(tmp_path / "study/report/comparisons.csv")["p"].count() == 3
    page = (tmp_path / "study/report/index.html").read_text()
    assert "saved predictors: nothing was fitted" in page
    assert "80/10/10" not in page


def test_evaluate_predictor_training_patients_are_excluded(predictor_directory, tmp_path):
    def evaluate_table(table):
        flags = *LABEL_FLAGS, "--predictor", predictor_directory / "tfidf", "--out", tmp_path / "study"
        return run_command("evaluate", write_notes(table, tmp_path), *flags)

    with pytest.raises(InputError, match="learned from"):
        evaluate_table(TRAINING_TABLE.reverse().with_columns(pl.col("text").str.to_uppercase() + "\r\n"))
    overlapping_table = pl.concat(
        [TRAINING_TABLE[:1].with_columns(patient_id=EXTERNAL_TABLE["patient_id"][:1]), EXTERNAL_TABLE]
    )
    assert "Some documents are excluded" in evaluate_table(overlapping_table)
    assert pl.read_csv(tmp_path / "study/report/flow.csv").row(-1) == ("New to the predictor", 200, 100, 20)


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--labels", "liver"], "the input has 'liver'; tfidf has 'lung'"), (["--seeds", 3], "out --seeds")],
)
def test_evaluate_predictor_invalid_options_are_rejected(predictor_directory, tmp_path, flags, message):
    notes = write_notes(EXTERNAL_TABLE.rename({"lung": "liver"}), tmp_path)
    with pytest.raises(InputError, match=message):
        run_command(
            "evaluate",
            notes,
            *flags,
            "--predictor",
            predictor_directory / "tfidf",
            "--out",
            tmp_path / "study",
        )
    assert not (tmp_path / "study").exists()
