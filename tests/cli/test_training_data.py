"""What a saved model reveals about its training data, and how external validation excludes that data."""

import json
import pickle
import shutil
import stat
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file

from clinical_topics import InputError, load
from clinical_topics.config import read_config
from clinical_topics.data import read_dataset
from clinical_topics.storage.manifest import TRAINING_RECORD_FILE
from clinical_topics.study import plan_study, validate_predictors
from clinical_topics.study.topic_quality.plan import plan_comparison
from helpers.unique_notes import generate_notes, run_command

FORMAT_1 = Path(__file__).parents[1] / "formats/1"
VISITS = generate_notes(200, 2).drop("encounter_id")
FIRST_VISITS = VISITS.gather_every(2)
SECOND_VISITS = VISITS.gather_every(2, offset=1)
TRAIN = "train train.csv --model tfidf --out predictor"
EVALUATE = "evaluate test.csv --predictor predictor --out study"
CONFIG = """
[text]
exclude = ["hopewell"]
[models.hddm-guided]
topics = 2
steps = 4
[models.lda]
topics = 2
sweeps = 20
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small.toml").write_text(CONFIG)
    FIRST_VISITS.write_csv("train.csv")
    SECOND_VISITS.write_csv("test.csv")


def count_tested_rows(**options):
    return len(validate_predictors(read_dataset("test.csv"), [Path("predictor")], **options).study.ids)


@pytest.mark.parametrize("command", ["fit", "train", "compare", "evaluate"])
def test_learning_command_with_unused_column_asks_for_group(command):
    FIRST_VISITS.rename({"patient_id": "chart"}).write_csv("train.csv")
    with pytest.raises(InputError, match=r"chart.*--group"):
        run_command(f"{command} train.csv --out output")
    assert not Path("output").exists()


@pytest.mark.parametrize("plan", [plan_study, plan_comparison])
def test_python_route_with_unused_column_asks_for_group(plan):
    FIRST_VISITS.rename({"patient_id": "chart"}).write_csv("train.csv")
    with pytest.raises(InputError, match="--group"):
        plan(read_dataset("train.csv"), ["lda"])


def test_topics_and_predict_show_only_words_of_11_patients():
    patient = pl.col("patient_id")
    extra_words = [
        pl.when(patient < count).then(pl.lit(f" {word}" * 30)).otherwise(pl.lit(""))
        for word, count in (("hopkirk", 10), ("common", 20))
    ]
    VISITS.with_columns(pl.concat_str("text", *extra_words)).write_csv("train.csv")
    run_command("fit train.csv --model lda --config small.toml --out model")
    run_command("train train.csv --model lda --config small.toml --out predictor")
    run_command("predict predictor test.csv --out predictions.parquet")
    assert "hopkirk" in load("model").words_
    for output in (run_command("topics model"), pl.read_parquet("predictions.parquet").write_json()):
        assert "common" in output
        assert "hopkirk" not in output


@pytest.mark.parametrize("command", ["fit", "train"])
def test_shareable_files_hold_no_hash_of_training_data(command):
    run_command(f"{command} train.csv --model hddm-guided --config small.toml --out saved")
    for path in Path("saved").rglob("arrays.safetensors"):
        for name, array in load_file(path).items():
            assert array.dtype not in (np.uint32, np.uint64), name
            assert len(FIRST_VISITS) not in array.shape, name
    for path in Path("saved").rglob("manifest.json"):
        manifest = json.loads(path.read_bytes())
        assert not any("restricted" in name for name in manifest.pop("files"))
        assert "hash" not in json.dumps(manifest)
        assert "sha256" not in json.dumps(manifest)


@pytest.mark.parametrize("plan", [plan_study, plan_comparison])
def test_report_facts_hold_no_hash_of_excluded_words(plan):
    facts = plan(read_dataset("train.csv"), ["lda"], config=read_config(Path("small.toml"))).get_metadata()
    assert "tokenizer" in json.dumps(facts)
    assert "exclude_hash" not in json.dumps(facts)


def test_training_record_is_owner_only_and_replaceable():
    run_command(TRAIN)
    run_command(TRAIN)
    record = Path("predictor", TRAINING_RECORD_FILE)
    assert stat.S_IMODE(record.stat().st_mode) == 0o600
    assert stat.S_IMODE(record.parent.stat().st_mode) == 0o700
    assert load("predictor").has_seen(VISITS["text"][:2]).tolist() == [True, False]


@pytest.mark.parametrize("fault", ["absent", "truncated", "another model's"])
def test_predictor_without_valid_record_predicts_but_is_not_validated(fault):
    run_command(TRAIN)
    expected = load("predictor").predict_proba(SECOND_VISITS["text"])
    record = Path("predictor", TRAINING_RECORD_FILE)
    if fault == "absent":
        shutil.rmtree(record.parent)
    elif fault == "truncated":
        record.write_bytes(record.read_bytes()[:-8])
    else:
        run_command("train test.csv --model tfidf --out other")
        shutil.copy(Path("other", TRAINING_RECORD_FILE), record)
    np.testing.assert_array_equal(load("predictor").predict_proba(SECOND_VISITS["text"]), expected)
    with pytest.raises(InputError, match=r"training_record.*--new-patients"):
        count_tested_rows()
    assert count_tested_rows(new_patients=True) == 200


def test_evaluate_other_notes_of_training_patients_is_refused():
    run_command(TRAIN)
    with pytest.raises(InputError, match=r"every patient.*--new-patients"):
        run_command(EVALUATE)
    assert "Tested on 200 of the 200" in run_command(f"{EVALUATE} --new-patients")


def test_evaluate_some_training_patients_excludes_and_counts_them():
    FIRST_VISITS[:80].write_csv("train.csv")
    SECOND_VISITS.with_columns(pl.col("patient_id").cast(pl.String).str.zfill(6)).write_csv("test.csv")
    run_command(TRAIN)
    assert "New to the predictor: 120 (80 excluded)" in run_command(EVALUATE)


def test_validate_new_patients_still_excludes_training_texts():
    run_command(TRAIN)
    pl.concat([FIRST_VISITS[:30], SECOND_VISITS]).write_csv("test.csv")
    assert count_tested_rows(new_patients=True) == 170


def test_validate_input_without_patient_ids_is_refused():
    run_command(TRAIN)
    SECOND_VISITS.drop("patient_id").write_csv("test.csv")
    with pytest.raises(InputError, match="without a patient id"):
        count_tested_rows()


def test_validate_test_part_of_training_split_keeps_every_row():
    parts = pl.when(pl.col("patient_id") < 150).then(pl.lit("train")).otherwise(pl.lit("test"))
    FIRST_VISITS.select("patient_id", part=parts).write_csv("split.csv")
    run_command(f"{TRAIN} --split split.csv")
    assert count_tested_rows() == 50


def test_format_1_predictor_saved_again_moves_hashes_to_training_record():
    predictor = load(FORMAT_1 / "predictors/hddm-guided-logistic-unscaled")
    predictor.save("migrated")
    shareable = [name for path in Path("migrated").rglob("arrays.safetensors") for name in load_file(path)]
    assert not {"seen", "guide.checksums", "guide.folds"} & set(shareable)
    texts = pl.read_csv(FORMAT_1 / "scored.csv")["text"]
    np.testing.assert_array_equal(load("migrated").scores(texts), predictor.scores(texts))
    assert load("migrated").has_seen(texts).tolist() == [True] * 3 + [False] * 7


def test_pickled_predictor_has_no_training_hashes_and_predicts_alike():
    run_command(TRAIN)
    predictor = load("predictor")
    pickled = pickle.dumps(predictor)
    assert predictor.has_seen(FIRST_VISITS["text"]).all()
    assert not any(hashes[-1].tobytes() in pickled for hashes in predictor.training_record_.values())
    texts = SECOND_VISITS["text"]
    np.testing.assert_array_equal(pickle.loads(pickled).predict_proba(texts), predictor.predict_proba(texts))


@pytest.mark.parametrize("file_with_two_ids", ["train.csv", "test.csv"])
def test_validate_second_id_column_excludes_training_patients(file_with_two_ids):
    tables = {"train.csv": FIRST_VISITS.head(150), "test.csv": SECOND_VISITS}
    tables[file_with_two_ids] = tables[file_with_two_ids].with_columns(subject_id=pl.col("patient_id") + 9000)
    for name, table in tables.items():
        table.write_csv(name)
    run_command(TRAIN)
    assert count_tested_rows() == 50


def test_audit_patient_split_by_second_id_column_is_flagged():
    VISITS.rename({"patient_id": "mrn"}).with_columns(subject_id="note_id").write_csv("train.csv")
    run_command("evaluate train.csv --group subject_id --models tfidf --seeds 2 --jobs 1 --out study")
    assert "Split by the column 'mrn'" in Path("study/report/audit.csv").read_text()


def test_validate_notes_of_training_encounters_are_excluded_without_patient_ids():
    notes = generate_notes(100, 2).drop("patient_id")
    notes.head(160).write_csv("train.csv")
    notes.write_csv("test.csv")
    run_command(f"{TRAIN} --unit encounter_id")
    assert "Tested on 40 of the 200" in run_command(f"{EVALUATE} --group none")
