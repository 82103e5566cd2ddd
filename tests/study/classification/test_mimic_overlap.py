"""External validation between MIMIC-III and MIMIC-IV excludes the patients who may be in both."""

import json
from dataclasses import replace

import polars as pl
import pytest

from clinical_topics import InputError
from clinical_topics.data import read_dataset
from clinical_topics.study import validate_predictors
from clinical_topics.study.classification.mimic_overlap import IS_CAREVUE_PAIR, IS_OUTSIDE_OVERLAP
from helpers.tiny_mimic import TinyMimic, TinyMimic4
from helpers.unique_notes import run_command

PATIENTS = range(1, 81)
YEAR_GROUPS = ["2008 - 2010", "2011 - 2013", "2014 - 2016", "2017 - 2019"]


def build_mimic3(directory, record_systems):
    directory.mkdir()
    mimic = TinyMimic(directory)
    for patient in PATIENTS:
        codes = ["0389", "4019"] if patient % 3 else ["0389"]
        mimic.add_stay(patient, source=record_systems[patient % len(record_systems)], codes=codes)
        mimic.add_note(stay=patient, text=f"chest film {patient}")
    return mimic.build().cohort_directory


def build_mimic4(directory, *, has_year_groups=True):
    """Patient 2 has the anchor years 2014 to 2016, but was admitted two years before the anchor."""
    directory.mkdir()
    mimic = TinyMimic4(directory)
    for patient in PATIENTS:
        codes = [(10, "I10")] if patient % 3 else [(10, "I480")]
        mimic.add_stay(patient, anchor=(60, 2152 if patient == 2 else 2150), codes=codes)
        mimic.add_note(stay=patient, text=f"chest radiograph {patient}")
    mimic.write()
    if has_year_groups:
        (path,) = mimic.directory.glob("hosp/patients.*")
        groups = pl.Series([YEAR_GROUPS[patient % 4] for patient in PATIENTS])
        pl.read_csv(path).with_columns(anchor_year_group=groups).write_csv(path)
    run_command(f"cohort {mimic.directory} --task phenotypes-24h --out {mimic.cohort_directory}")
    return mimic.cohort_directory


def train_predictor(cohort):
    predictor = cohort.parent / "predictor"
    run_command(f"train {cohort} --model tfidf --out {predictor}")
    return predictor


@pytest.fixture(scope="module")
def mimic3(tmp_path_factory):
    return build_mimic3(tmp_path_factory.mktemp("cohort") / "mimic3", ["carevue", "metavision"])


@pytest.fixture(scope="module")
def mimic4(tmp_path_factory):
    return build_mimic4(tmp_path_factory.mktemp("cohort") / "mimic4")


@pytest.mark.parametrize("new_patients", [False, True])
def test_validate_predictors_mimic3_predictor_on_mimic4_excludes_patients_admitted_by_2012(
    mimic3, mimic4, new_patients
):
    study = validate_predictors(
        read_dataset(mimic4), [train_predictor(mimic3)], new_patients=new_patients
    ).study
    assert study.ids.to_list() == [patient for patient in PATIENTS if patient % 4 > 1 and patient != 2]
    assert (IS_OUTSIDE_OVERLAP.title, 39, 39) in study.attrition.rows()


def test_validate_predictors_mimic4_predictor_on_mimic3_excludes_metavision_patients(mimic3, mimic4):
    study = validate_predictors(read_dataset(mimic3), [train_predictor(mimic4)]).study
    assert study.ids.to_list() == [patient for patient in PATIENTS if patient % 2 == 0]


def test_evaluate_carevue_predictor_on_mimic4_names_subset_and_keeps_everyone(mimic4, tmp_path):
    cohort = build_mimic3(tmp_path / "carevue", ["carevue"])
    assert "MIMIC-III CareVue subset" in json.loads((cohort / "manifest.json").read_bytes())["methods"]
    output = run_command(
        f"evaluate {mimic4} --predictor {train_predictor(cohort)} --out {tmp_path / 'study'}"
    )
    assert f"{IS_CAREVUE_PAIR.title}: 80 (0 excluded)" in output
    assert "CareVue subset" in (tmp_path / "study/report/methods.txt").read_text()


def test_validate_predictors_mimic4_without_year_groups_is_rejected(mimic3, tmp_path):
    dataset = read_dataset(build_mimic4(tmp_path / "mimic4", has_year_groups=False))
    with pytest.raises(InputError, match="anchor_year_group"):
        validate_predictors(dataset, [train_predictor(mimic3)])


def test_validate_predictors_format_1_cohort_of_other_mimic_is_rejected(mimic3, mimic4):
    dataset = read_dataset(mimic4)
    dataset = replace(dataset, covariates=dataset.covariates.drop("mimic_overlap"))
    with pytest.raises(InputError, match="Build the cohort again"):
        validate_predictors(dataset, [train_predictor(mimic3)])
