"""The synthetic database: its format, its edge cases, and the signal in its cohorts."""

import gc
import gzip
import json
import re
from datetime import timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars import col
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import MultiLabelBinarizer
from typer.testing import CliRunner

from clinical_topics.cli import app
from clinical_topics.cohort import build_cohort
from clinical_topics.errors import InputError
from clinical_topics.synthetic import write_database
from clinical_topics.synthetic.templates import CONDITION_NAMES, CONDITIONS

TABLES = ["PATIENTS", "ADMISSIONS", "ICUSTAYS", "DIAGNOSES_ICD", "D_ICD_DIAGNOSES", "NOTEEVENTS"]
TEXT = col("TEXT")


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    directory = tmp_path_factory.mktemp("synthetic") / "mimic"
    write_database(directory, patients=600)
    return directory


@pytest.fixture(scope="module")
def tables(database):
    times = col("^.*TIME$", "^DOB$").str.to_datetime("%Y-%m-%d %H:%M:%S")
    return {
        name: pl.read_csv(database / f"{name}.csv.gz", infer_schema=False).with_columns(times)
        for name in TABLES
    }


@pytest.fixture(scope="module")
def notes(tables):
    return tables["NOTEEVENTS"].join(tables["ADMISSIONS"], on="HADM_ID", how="left")


@pytest.fixture(scope="module")
def stays(tables):
    joined = tables["ICUSTAYS"].join(tables["PATIENTS"], on="SUBJECT_ID")
    return joined.with_columns(age=(col("INTIME") - col("DOB")).dt.total_days() / 365.25)


@pytest.mark.parametrize("name", TABLES)
def test_headers_match_official_names_quoted_in_upper_case(database, shared_data, name):
    official_columns = pl.read_csv(
        shared_data / "mimic3-demo" / f"{name}.csv", infer_schema=False, n_rows=0
    ).columns
    with gzip.open(database / f"{name}.csv.gz", "rt") as file:
        assert file.readline() == ",".join(f'"{column.upper()}"' for column in official_columns) + "\n"


def test_row_counts_and_ids_are_consistent_across_batches(database, tables):
    row_counts = json.loads((database / "manifest.json").read_text())["rows"]
    assert row_counts == {name: table["ROW_ID"].n_unique() for name, table in tables.items()}
    assert tables["PATIENTS"]["SUBJECT_ID"].n_unique() == 600
    assert tables["ADMISSIONS"]["HADM_ID"].is_unique().all()
    assert tables["ICUSTAYS"]["ICUSTAY_ID"].is_unique().all()
    for name in ["ICUSTAYS", "DIAGNOSES_ICD", "NOTEEVENTS"]:
        rows = tables[name].drop_nulls("HADM_ID")
        assert rows.join(tables["ADMISSIONS"], on=["SUBJECT_ID", "HADM_ID"], how="anti").is_empty()


def test_write_database_same_seed_gives_same_bytes(tmp_path):
    def generate_files(name, seed):
        write_database(tmp_path / name, patients=12, seed=seed)
        return {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()}

    first = generate_files("first", seed=1)
    assert first == generate_files("again", seed=1)
    assert first["NOTEEVENTS.csv.gz"] != generate_files("other", seed=2)["NOTEEVENTS.csv.gz"]
    assert first["NOTEEVENTS.csv.gz"][4:8] == bytes(4), "the gzip header contains a timestamp"


STAY_EDGE_CASES = {
    "unit transfer": col("FIRST_CAREUNIT") != col("LAST_CAREUNIT"),
    "ward transfer": (col("FIRST_CAREUNIT") == col("LAST_CAREUNIT"))
    & (col("FIRST_WARDID") != col("LAST_WARDID")),
    "second stay": col("HADM_ID").is_duplicated(),
    "readmission": col("HADM_ID").n_unique().over("SUBJECT_ID") > 2,
    "newborn": col("age") < 1,
    "teenager": col("age").is_between(15, 17.99),
    "aged 300": col("age") > 299,
    "no exit time": col("OUTTIME").is_null() & col("LOS").is_null(),
}
NOTE_EDGE_CASES = {
    "date only": (col("CATEGORY") == "ECG") & col("CHARTTIME").is_null(),
    "never stored": col("CHARTTIME").is_not_null() & col("STORETIME").is_null(),
    "stored late": col("STORETIME") > col("CHARTTIME") + timedelta(hours=4),
    "stored early": col("STORETIME") < col("CHARTTIME"),
    "before admission": col("CHARTTIME").is_between(col("EDREGTIME"), col("ADMITTIME")),
    "misdated": col("CHARTTIME") < col("ADMITTIME") - timedelta(days=300),
    "outpatient": col("HADM_ID").is_null(),
    "trailing space": col("CATEGORY") == "Physician ",
    "marked as error": col("ISERROR") == "1",
    "empty": TEXT == "",
    "duplicate": (TEXT != "") & pl.struct("HADM_ID", "CHARTTIME", "TEXT").is_duplicated(),
    "copied forward": TEXT.str.starts_with(TEXT.shift() + "\n"),
    "addendum": col("DESCRIPTION") == "Addendum",
    "de-identified": TEXT.str.contains(r"\[\*\*Last Name .*\*\*\]"),
    "quotes and backslash": TEXT.str.contains('"') & TEXT.str.contains(r"\\"),
    "negated": TEXT.str.contains("No evidence of pneumonia"),
    "possible": TEXT.str.contains("Cannot rule out sepsis"),
    "family": TEXT.str.contains("Mother had heart failure"),
}


@pytest.mark.parametrize("edge_case", STAY_EDGE_CASES)
def test_stays_contain_edge_case(stays, edge_case):
    assert 0 < len(stays.filter(STAY_EDGE_CASES[edge_case])) < len(stays)


@pytest.mark.parametrize("edge_case", NOTE_EDGE_CASES)
def test_notes_contain_edge_case(notes, edge_case):
    assert 0 < len(notes.filter(NOTE_EDGE_CASES[edge_case])) < len(notes)


def test_codes_include_leading_zeros_nulls_and_retired_codes(tables):
    billed = set(tables["DIAGNOSES_ICD"]["ICD9_CODE"])
    assert {"0389", "04100"} <= billed
    assert billed - set(tables["D_ICD_DIAGNOSES"]["ICD9_CODE"]) == {None, "2765", "4582", "5185", "585"}


def test_notes_have_no_unexpanded_slot_and_consistent_dates(notes):
    assert notes.filter(TEXT.str.contains("[{}|]")).is_empty()
    assert notes.filter(col("CHARTTIME").dt.strftime("%F") != col("CHARTDATE")).is_empty()


def test_discharge_summaries_list_exactly_the_labels(database, notes, tmp_path):
    build_cohort(database, "phenotypes-24h", tmp_path / "cohort")
    label_by_name = {
        name: condition.label for name, condition in zip(CONDITION_NAMES, CONDITIONS.values(), strict=True)
    }
    summaries = notes.filter(TEXT.str.contains("Discharge diagnoses:")).with_columns(
        hadm_id=col("HADM_ID").cast(int)
    )
    cohort = pl.read_parquet(tmp_path / "cohort" / "stays.parquet").join(summaries, on="hadm_id")
    assert len(cohort) > 400
    for text, labels in cohort.select("TEXT", "labels").rows():
        diagnosis_lines = text.split("Discharge diagnoses:")[1].splitlines()
        assert {label_by_name.get(line) for line in diagnosis_lines} - {None} == set(labels)


def test_vocabulary_has_long_tail(notes):
    words = notes["TEXT"].str.extract_all("[a-z]{12,}").explode().value_counts()
    assert (words["count"] <= 3).sum() > 3000
    assert words["count"].max() > 3000


def test_notes_use_every_terminology_alias(database, notes):
    terms = pl.read_csv(database / "terminology.tsv", separator="\t")
    assert terms.columns == ["concept", "alias", "name", "semantic_type"]
    assert not any(re.search(r"C\d{7}", concept) for concept in terms["concept"])
    assert terms["concept"].is_duplicated().all()
    aliases = terms["alias"].str.to_lowercase()
    used_aliases = notes["TEXT"].str.to_lowercase().str.extract_many(aliases.to_list(), overlapping=True)
    assert set(aliases) <= set(used_aliases.explode().unique())


@pytest.mark.parametrize(
    ("task", "min_auc", "max_auc"),
    [
        ("phenotypes-24h", 0.7, 0.87),
        ("los-48h", 0.57, 0.78),
        ("mortality-24h", 0.6, 0.85),
        ("readmission-30d", 0.57, 0.85),
    ],
)
def test_notes_predict_labels_within_expected_auc_range(database, tmp_path, task, min_auc, max_auc):
    build_cohort(database, task, tmp_path / "cohort")
    assert json.loads((tmp_path / "cohort" / "manifest.json").read_text())["synthetic"]
    texts = (
        pl.read_parquet(tmp_path / "cohort" / "notes.parquet")
        .group_by("stay_id")
        .agg(col("text").str.join(" ").str.tail(12_000))  # Enough for an early window, and a long stay's end.
    )
    cohort = pl.read_parquet(tmp_path / "cohort" / "stays.parquet").join(texts, on="stay_id").sort("stay_id")
    assert 500 < cohort["text"].str.count_matches(r"\S+").median() <= 2000

    features = TfidfVectorizer(min_df=3, sublinear_tf=True, token_pattern="[a-z]{2,}").fit_transform(
        cohort["text"]
    )
    labels = MultiLabelBinarizer().fit_transform(cohort["labels"].to_list())
    patients = np.array(cohort["subject_id"])
    scores = cross_val_predict(Ridge(), features.toarray(), labels, groups=patients, cv=GroupKFold(5))
    assert min_auc < roc_auc_score(labels, scores) < max_auc


def test_write_database_reports_progress_per_batch(tmp_path):
    patient_counts = []
    write_database(tmp_path / "mimic", patients=201, on_progress=patient_counts.append)
    assert patient_counts == [200, 201]


@pytest.mark.parametrize("seed", range(12))
def test_write_database_accepts_single_patient(tmp_path, seed):
    assert write_database(str(tmp_path / "mimic"), patients=1, seed=seed)["PATIENTS"] == 1


@pytest.mark.parametrize(("patients", "seed", "cause"), [(0, 0, "patients"), (5, -1, "seed")])
def test_write_database_with_invalid_argument_writes_nothing(tmp_path, patients, seed, cause):
    with pytest.raises(InputError, match=cause):
        write_database(tmp_path / "mimic", patients, seed)
    assert not any(tmp_path.iterdir())


def test_write_database_does_not_overwrite_foreign_directory(tmp_path):
    (tmp_path / "PATIENTS.csv.gz").write_text("real")
    with pytest.raises(InputError, match="not modified"):
        write_database(tmp_path, patients=1)
    assert (tmp_path / "PATIENTS.csv.gz").read_text() == "real"


def test_synth_command_prints_row_counts_and_synthetic_warning(tmp_path):
    result = CliRunner().invoke(app, ["synth", str(tmp_path / "mimic"), "--patients", "3", "--seed", "4"])
    assert result.exit_code == 0
    assert re.search(r"PATIENTS +3 rows", result.output)
    assert "SYNTHETIC" in result.output
    assert json.loads((tmp_path / "mimic" / "manifest.json").read_text())["seed"] == 4


def test_write_database_frees_each_batch_without_garbage_collection(tmp_path, monkeypatch):
    monkeypatch.setattr("clinical_topics.synthetic.database._PATIENTS_PER_BATCH", 10)
    allocated_bytes = []
    gc.disable()
    try:
        write_database(
            tmp_path / "mimic", 40, on_progress=lambda _: allocated_bytes.append(pa.total_allocated_bytes())
        )
    finally:
        gc.enable()
    assert allocated_bytes == allocated_bytes[:1] * 4
