"""Task files, and the output of the `cohort` command."""

import stat

import polars as pl
import pytest

from clinical_topics.cli.cohort import run_cohort
from clinical_topics.errors import InputError
from clinical_topics.storage import hash_file


@pytest.mark.parametrize(
    ("task", "old", "new", "cause"),
    [
        ("los-48h", "min_age_years", "min_age", "stays.min_age: there is no such key"),
        ("phenotypes-24h", "codes_only", "only", "labels.dictionary_only: there is no such key"),
        ("phenotypes-24h", "= false", '= "no"', "labels.dictionary_codes_only: Input should be a valid bool"),
        ("phenotypes-24h", "238", "2380", "2380 is not a single-level CCS"),
        ("los-48h", "closes_hours = 48", "", "notes.closes_hours: this key is required"),
        ("los-48h", "closes_hours = 48", "closes_hours = 72", "would end before the window closes"),
        ("los-48h", "kind =", "knid =", "labels: the key kind is required, and .* only .*'knid'"),
        ("los-48h", "length_of_stay", "los", "kind is 'los', not one of 'diagnoses', 'length_of_stay'"),
        ("los-48h", "[labels]", "[label]", "label: there is no such key"),
        ("los-48h", "= 18", "= 70\nmax_age_years = 69", "max_age_years is below min_age_years"),
        ("los-48h", "= 18", "= 70\nmax_age_years = 95", "stays.max_age_years: .* less than or equal to 88"),
        ("los-48h", "[notes]", "[notes]\nopens_hours = 49", "would close before it opens"),
        ("los-48h", 'after = "icu_entry"', 'after = "discharge"', "length of stay is known by discharge"),
        ("los-48h", 'at = "icu_entry"', 'at = "discharge"', "needs closes_after"),
        ("mortality-24h", '"admission"', '"discharge"', "death in hospital is known by discharge"),
        ("readmission-30d", '= "discharge"', '= "admission"', "counted from discharge"),
        ("readmission-30d", "within_days = 30", "within_days = 1", "no time is left"),
        ("readmission-30d", "count_elective", "elective", "labels.elective: there is no such key"),
        ("readmission-30d", "[stays]", '[stays]\nstill_in = "icu"', "remove stays.still_in"),
        ("physician-notes", "categories", "category", "all_notes.category: there is no such key"),
        ("physician-notes", "[all_notes]", "[stays]\n[all_notes]", "stays: .* has no other section"),
        ("los-48h", "7, 8", "8, 7", "greater than the one before"),
        ("los-48h", "[notes]", '[notes]\ncategories = ["Discharge summary"]', "state the outcome"),
        ("los-48h", "[notes]", '[notes]\ncategories = ["Nursing", "Nurse"]', "the category 'Nurse'"),
        ("los-48h", "[notes]", "[notes", "not a TOML file"),
    ],
)
def test_invalid_task_file_error_names_key_and_cause(mimic, edit_task, task, old, new, cause):
    with pytest.raises(InputError, match=cause):
        mimic.add_stay().add_note().build(edit_task(task, old, new))


def test_unknown_task_error_lists_built_in_tasks(mimic):
    with pytest.raises(
        InputError, match="Give los-48h, mortality-24h, phenotypes-24h, physician-notes, readmission-30d or"
    ):
        mimic.build("los")


def test_task_with_one_category_is_binary(mimic, tmp_path):
    (tmp_path / "shock.toml").write_text(
        'notes = {opens_at = "admission", closes_hours = 1.5, closes_after = "icu_entry"}\n'
        'labels = {kind = "diagnoses", ccs = [249]}'
    )
    mimic.add_stay(1, codes=["78551"], emergency=-2).add_stay(2).add_note(-1).add_note(1.5).add_note(2)
    manifest = mimic.build(tmp_path / "shock.toml").manifest
    assert (manifest["name"], manifest["task_kind"], manifest["labels"]) == ("shock", "binary", ["Shock"])
    assert mimic.stays["labels", "n_notes"].rows() == [(["Shock"], 1), ([], 0)]


def test_cohort_directory_is_owner_only_and_matches_manifest(mimic):
    manifest = mimic.add_stay().add_note().build("los-48h").manifest
    assert stat.S_IMODE(mimic.cohort_directory.stat().st_mode) == 0o700
    assert (mimic.cohort_directory / ".gitignore").read_text() == "*\n"
    assert {path.name for path in mimic.cohort_directory.iterdir()} == {*manifest["files"], "manifest.json"}
    assert pl.read_csv(mimic.cohort_directory / "attrition.csv").equals(mimic.attrition)
    assert mimic.notes.columns == ["note_id", "stay_id", "category", "available_at", "text"]
    assert mimic.stays.columns == [
        *("stay_id", "subject_id", "hadm_id", "age", "sex", "ethnicity", "insurance", "care_unit"),
        *("record_system", "mimic_overlap", "admitted_at", "icu_entered_at", "cutoff", "labels", "n_notes"),
    ]
    assert manifest["inputs"]["NOTEEVENTS.csv"] == hash_file(mimic.directory / "NOTEEVENTS.csv")
    assert manifest["description"] == (
        "Predicts the length of stay, in 8 classes, for ICU stays of at least 2 days of patients "
        "aged 18 or more, from the notes known between ICU admission and 48 hours after ICU admission."
    )


def test_built_in_task_is_identified_by_settings_not_file_name(mimic, edit_task):
    mimic.add_stay()
    assert mimic.build(edit_task("los-48h", "# Predict", "#")).manifest["shipped_task"] == "los-48h"
    renamed = edit_task("los-48h", "= 18", "= 19").rename(mimic.cohort_directory.with_name("los-48h.toml"))
    manifest = mimic.build(renamed).manifest
    assert (manifest["name"], manifest["shipped_task"]) == ("los-48h", None)
    assert manifest["database"] == "mimic3-carevue"
    assert "aged 19 or more at ICU admission" in manifest["methods"]
    assert "facts from after the prediction time" in manifest["methods"]


def test_cohort_command_reports_synthetic_data_and_missing_notes(mimic, capsys, caplog):
    run_cohort(
        mimic.add_stay(source="synthetic-carevue").write().directory, "los-48h", mimic.cohort_directory
    )
    assert capsys.readouterr().out.lstrip().startswith("SYNTHETIC DATA")
    assert "NOTEEVENTS is empty" in caplog.text
