"""Compare cohorts of the open MIMIC-III demo with the output of the benchmark's own code."""

import polars as pl
import pytest

from clinical_topics.cohort import get_phenotype_codes


@pytest.fixture
def oracle(shared_data):
    return pl.read_csv(shared_data / "oracle/mimic3-demo-stays.csv").sort("icustay_id")


@pytest.fixture
def demo(shared_data, mimic):
    mimic.directory = shared_data / "mimic3-demo"
    return mimic


def get_positives(stays):
    return {(stay, label) for stay, labels in stays["stay_id", "labels"].iter_rows() for label in labels}


def get_benchmark_positives(oracle):
    return {
        (row["icustay_id"], name) for row in oracle.to_dicts() for name in get_phenotype_codes() if row[name]
    }


def test_get_phenotype_codes_matches_benchmark(shared_data, oracle):
    published_codes = pl.read_csv(shared_data / "oracle/phenotype-icd9.csv", infer_schema=False)
    assert list(get_phenotype_codes()) == oracle.columns[5:]
    actual = [(name, code) for name, codes in get_phenotype_codes().items() for code in codes]
    assert sorted(actual) == sorted(published_codes["name", "code"].rows())


def test_mimic3_demo_stays_ages_and_attrition_match_benchmark(demo, oracle):
    demo.build()
    ids = oracle["icustay_id", "subject_id", "hadm_id"].rows()
    assert demo.stays["stay_id", "subject_id", "hadm_id"].rows() == ids
    assert demo.stays["age"].to_list() == pytest.approx([min(age, 90) for age in oracle["age"]], abs=1e-5)
    assert demo.attrition["stays", "patients"].rows()[:4] == [(136, 100), (126, 94), (115, 90), (114, 89)]
    assert demo.attrition.row(-1) == ("Stays with at least one note", 0, 0, 0)
    assert not demo.manifest["synthetic"]


def test_phenotype_labels_include_retired_codes(demo, oracle, shared_data):
    retired_code_labels = pl.read_csv(shared_data / "oracle/mimic3-demo-labels-lost-by-dictionary-join.csv")
    actual = get_positives(demo.build().stays)
    assert actual == get_benchmark_positives(oracle) | set(
        retired_code_labels["icustay_id", "phenotype"].rows()
    )
    assert len(actual) == 595
    assert (224021, "Fluid and electrolyte disorders") in actual


def test_phenotype_labels_with_dictionary_codes_only_match_benchmark(demo, oracle, edit_task):
    actual = get_positives(demo.build(edit_task("phenotypes-24h", "only = false", "only = true")).stays)
    assert actual == get_benchmark_positives(oracle)
    assert len(actual) == 586


def test_length_of_stay_classes_match_benchmark(demo, oracle):
    demo.build("los-48h")
    assert demo.stays["stay_id"].to_list() == oracle.filter(pl.col("los") >= 2)["icustay_id"].to_list()
    classes = demo.stays["labels"].to_list()
    assert demo.manifest["labels"] == ["2-3", "3-4", "4-5", "5-6", "6-7", "7-8", "8-14", "14+"]
    assert [classes.count([name]) for name in demo.manifest["labels"]] == [22, 7, 5, 3, 0, 6, 8, 6]
    assert len(classes) == 57
