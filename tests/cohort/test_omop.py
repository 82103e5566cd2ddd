"""Cohorts from OMOP CDM: the differences between sites, and the errors that name a setting."""

from datetime import datetime

import polars as pl
import pytest

import clinical_topics as ct
from clinical_topics.errors import InputError
from helpers.tiny_mimic import to_datetime
from helpers.tiny_omop import MIDNIGHT, TinyOmop

HEART_FAILURE = "Congestive heart failure; nonhypertensive"
COMPLICATION = "Complications of surgical procedures or medical care"
CORONARY = "Coronary atherosclerosis and other heart disease"
ADMISSIONS = 'extends = "phenotypes-24h"\n[stays]\nunit = "admission"\n'
READMISSIONS = 'extends = "readmission-30d"\n[labels]\ncount_elective = true\n'


@pytest.fixture
def omop(tmp_path):
    return TinyOmop(tmp_path)


def check_error(omop, message, task="phenotypes-24h"):
    with pytest.raises(InputError, match=message):
        omop.build(task)
    assert {path.name for path in omop.directory.parent.iterdir()} <= {"omop", "custom.toml"}


def test_note_with_midnight_or_null_time_is_known_at_end_of_day(omop):
    omop.add_stay().add_note(MIDNIGHT).add_note(1, note_datetime=None).add_note(23)
    omop.add_note(MIDNIGHT + 24).add_note(23, note_datetime=None).add_note(25).build()
    day_end = datetime(2150, 6, 2)
    assert omop.notes["note_id", "available_at"].rows() == [(1, day_end), (2, day_end), (3, to_datetime(23))]


def test_note_without_visit_id_takes_admission_at_its_time(omop):
    omop.add_stay().add_stay(2).add_visit(3, -900, -800, person_id=1)
    omop.add_visit(4, -5, -1, person_id=1, visit_concept_id=9203).add_visit(5, 2, 2, visit_concept_id=9202)
    omop.add_note(2, visit=None).add_note(3, visit=None, person_id=2).add_note(-3, visit=4, person_id=1)
    omop.add_note(-850, visit=None).add_note(-100, visit=None).add_note(2, visit=5, person_id=1)
    omop.add_note(2, visit=1, person_id=2).build()
    assert omop.notes["note_id", "stay_id"].rows() == [(3, 100), (1, 100), (2, 101)]


def test_discharge_summary_is_excluded_by_type_class_title_or_source_value(omop):
    omop.add_row(
        "concept",
        concept_id=7,
        concept_name="Nurse Discharge summary",
        vocabulary_id="LOINC",
        concept_code="1",
    )
    omop.add_stay().add_note(note_title="Discharge Planning Note", note_source_value="Case Management")
    omop.add_note(note_type_concept_id=32824).add_note(note_type_concept_id=44814637)
    omop.add_note(note_class_concept_id=3020091).add_note(note_class_concept_id=7)
    omop.add_note(note_title="Cardiology DISCHARGE SUMMARY", note_source_value="Physician")
    omop.add_note(note_source_value="D/C Summaries").add_note(note_source_value="DS")
    omop.add_note(note_title="Physician Discharge Sum").add_note(note_title="DSCHG SUMMARY")
    omop.add_note(note_source_value="18842-5").add_note(note_type_concept_id=32823).build()
    assert omop.notes["note_id", "category"].rows() == [(1, "Case Management")]
    assert omop.count_exclusions("notes") == {"Notes other than discharge summaries": 11}


def test_adjacent_icu_rows_are_one_stay(omop):
    omop.add_stay(1, icu=[(0, 30), (30, 60), (10, 20), (60.05, 80)]).add_stay(2, icu=[(0, 50), (60, 120)])
    omop.add_stay(3, icu=[(0, 30)]).add_detail(3, 30, 60, care_site_id=5).build("los-48h")
    assert omop.labels == {100: ["3-4"]}
    assert omop.stays["admitted_at", "icu_entered_at"].row(0) == (to_datetime(0), to_datetime(0))
    assert list(omop.count_exclusions("stays").values())[:2] == [1, 2]


def test_ongoing_stay_is_excluded(omop):
    omop.add_stay(1).add_stay(2, visit_type_concept_id=32220).add_stay(3, end=None).add_note().build()
    assert omop.count_exclusions("stays") == {"Discharged before the data were extracted": 2}


@pytest.mark.parametrize("column", ["discharge_to_concept_id", "discharged_to_concept_id"])
def test_death_comes_from_discharge_concept_or_death_table(omop, column):
    omop.add_stay(1, **{column: 4216643}).add_stay(2).add_stay(3).add_stay(4)
    omop.add_stay(5, end=700, **{column: 8536})  # It ends on 30 June, the default for an unknown day.
    for person, day in ((2, 22), (3, 23), (4, 2), (5, 30)):
        omop.add_row("death", person_id=person, death_date=f"2150-06-{day:02}")
    positive = ["In-hospital death"]
    assert omop.build("mortality-24h").labels == {100: positive, 101: positive, 102: [], 104: []}


def test_shared_icd_code_takes_version_of_concept_or_admission(omop):
    omop.add_stay(1, codes=["E895   ", "4019   "]).add_stay(2, codes=["E895", "I10"]).add_stay(3, codes=[])
    omop.add_condition(3, "12345", condition_source_concept_id=8).add_condition(1, "AV Paced")
    omop.add_row("observation", person_id=3, observation_date="2150-06-01", observation_source_value="Z95.1")
    header = "concept_id\tconcept_name\tvocabulary_id\tconcept_code\n"
    (omop.write().directory / "CONCEPT.csv").write_text(
        f'{header}9\t"2 inch, x\tRxNorm\t1\n8\tx\tICD10CM\tE89.5\n'
    )
    hypertension = "Essential hypertension"
    expected = {100: [hypertension], 101: [COMPLICATION, hypertension], 102: [COMPLICATION, CORONARY]}
    assert omop.build().labels == expected
    assert omop.manifest["provenance"]["icd_versions"] == [9, 10]


def test_billing_records_replace_other_conditions_of_their_admission(omop):
    omop.add_stay(1).add_stay(2, codes=[]).add_condition(1, "401.9", condition_type_concept_id=32817)
    omop.add_condition(2, "428.0", condition_type_concept_id=32817, visit_occurrence_id=None)
    assert omop.build().labels == {100: [HEART_FAILURE], 101: [HEART_FAILURE]}


def test_signed_64_bit_ids_keep_every_digit(omop):
    ids = [-(2**63) + 1, 2**63 - 2, 2**63 - 1]
    for number in ids:
        omop.add_stay(number).add_note(visit=number, note_id=number)
    dataset = ct.read_dataset(omop.build(ADMISSIONS).cohort_directory)
    assert dataset.ids.to_list() == dataset.groups.to_list() == omop.notes["note_id"].to_list() == ids
    assert dataset.source.provenance["stay_unit"] == "hospital admission"
    assert "ICU stay" not in dataset.source.description + dataset.source.methods


def test_shards_in_csv_or_parquet_equal_single_files(omop):
    omop.add_stay(1).add_stay(2).add_note().add_note(visit=2).write()
    for table in ("note", "visit_occurrence"):
        (omop.directory / f"{table}.csv").unlink()
    (omop.directory / "NOTE/_delta_log").mkdir(parents=True)
    (omop.directory / "NOTE/_delta_log/0.parquet").touch()
    for index in range(2):
        notes = omop.to_frame("note").with_columns(pl.col("note_datetime").dt.replace_time_zone("UTC"))
        notes[index].write_parquet(omop.directory / f"NOTE/part-{index}.snappy.parquet")
        omop.to_frame("visit_occurrence")[index].write_csv(
            omop.directory / f"visit_occurrence-{index}-of-2.csv"
        )
    assert omop.build().notes["stay_id", "available_at"].rows() == [
        (100, to_datetime(1)),
        (101, to_datetime(1)),
    ]
    assert "NOTE/part-1.snappy.parquet" in omop.manifest["inputs"]
    (omop.directory / "visit_occurrence-1-of-2.csv").unlink()
    with pytest.raises(InputError, match="1 of the 2 shards of VISIT_OCCURRENCE"):
        omop.build()


def test_read_dataset_converts_markup_of_cohort_notes(omop):
    omop.add_stay().add_note(note_text="<p>No <b>fever</b></p>").add_note(
        2, note_text=r"{\rtf1 Cough}"
    ).build()
    dataset = ct.read_dataset(omop.cohort_directory)
    assert dataset.texts.to_list() == ["No fever\n\nCough"]
    assert [(note["start"], note["end"]) for note in dataset.notes[0]] == [(0, 8), (10, 15)]
    assert ct.read_dataset(omop.cohort_directory, unit="note_id").texts.to_list() == ["No fever", "Cough"]
    assert ct.read_dataset(omop.cohort_directory, markup="keep").texts[0].startswith("<p>")


def test_atlas_entry_takes_admission_in_progress(omop):
    omop.add_stay(1, icu=[(100, 200)]).add_stay(2).add_note(60).add_note(70)
    for cohort, person, day in ((7, 1, "06-03"), (7, 1, "06-09"), (7, 2, "09-01"), (8, 2, "06-01")):
        omop.add_row(
            "cohort", cohort_definition_id=cohort, subject_id=person, cohort_start_date=f"2150-{day}"
        )
    task = 'extends = "phenotypes-24h"\n[notes]\ncloses_after = "cohort_entry"\n[stays]\nunit = "cohort"\n'
    check_error(omop, r"stays.cohort_id .* \[7, 8\]", task)
    omop.build(task + "cohort_id = 7")
    assert omop.stays["stay_id", "cutoff", "icu_entered_at"].rows() == [(1, datetime(2150, 6, 4), None)]
    assert omop.notes["note_id"].to_list() == [1]
    assert omop.count_exclusions("stays") == {
        "Dated within an admission": 1,
        "The first entry in its admission": 1,
    }


def test_atlas_cohort_of_outpatients_needs_visit_concepts(omop):
    omop.add_stay(1).add_visit(2, 2000, 2001, person_id=1, visit_concept_id=9202).add_condition(
        2, "428.0", person_id=1
    )
    omop.add_row("cohort", cohort_definition_id=1, subject_id=1, cohort_start_date=to_datetime(2000).date())
    task = 'extends = "phenotypes-24h"\n[stays]\nunit = "cohort"\n'
    check_error(omop, "Most entries of COHORT .* omop.visit_concepts", task)
    assert omop.build(task + "[omop]\nvisit_concepts = [9201, 9202]").labels == {2: [HEART_FAILURE]}


def test_readmission_excludes_follow_up_past_extraction(omop):
    omop.add_row("cdm_source", cdm_source_name="Site", source_release_date="2150-08-01", cdm_version="5.4")
    omop.add_stay(1).add_visit(9, 700, 750, person_id=1).add_stay(2).add_stay(3, end=900)
    check_error(omop, "labels.count_elective = true or omop.elective_concepts", "readmission-30d")
    assert omop.build(READMISSIONS).labels == {100: ["Readmission within 30 days"], 101: []}
    assert omop.manifest["methods"].startswith("The data come from Site (OMOP CDM 5.4), release 2150-08-01.")


def test_default_visit_concepts_that_miss_long_visits_raise(omop):
    omop.add_stay(1).add_stay(2, icu=[], visit_concept_id=2000000001)
    check_error(omop, r"2000000001 \(1 rows\).*omop.visit_concepts", ADMISSIONS)
    assert list(omop.build(ADMISSIONS + "[omop]\nvisit_concepts = [9201, 2000000001]").labels) == [1, 2]


def test_default_icu_concepts_that_miss_icu_care_sites_raise(omop):
    omop.add_stay(1).add_stay(2, icu=[]).add_detail(2, 0, 72, visit_detail_concept_id=0, care_site_id=-4)
    omop.add_row("care_site", care_site_id=-4, care_site_name="5 West MICU")
    check_error(omop, r"care_site_id is: -4 .*omop.icu_care_sites")
    assert len(omop.build('extends = "los-48h"\n[omop]\nicu_care_sites = [-4]').stays) == 2


@pytest.mark.parametrize(
    ("options", "task", "message"),
    [
        ({"icu": [], "visit_concept_id": 9202}, ADMISSIONS, r"9202 \(1 rows\).*omop.visit_concepts"),
        ({"icu": []}, "los-48h", 'stays.unit = "admission"'),
        ({"codes": []}, "phenotypes-24h", "no CONDITION_OCCURRENCE"),
        ({"codes": ["65363002"]}, "phenotypes-24h", "0 of 1 stays have an ICD.*omop.min_coded_share"),
        ({"codes": ["12345"]}, "phenotypes-24h", "may be local ids"),
        ({}, "mortality-24h", "records no death.*omop.death_concepts"),
        ({"person_id": 7, "icu": []}, ADMISSIONS, "whose patient is not in PERSON"),
        ({"visit_occurrence_id": 1e18}, ADMISSIONS, "VISIT_OCCURRENCE_ID is not a 64-bit integer"),
        ({}, 'extends = "los-48h"\n[stays]\nunit = "admission"', 'icu_entry needs stays.unit = "icu"'),
        ({}, 'extends = "los"', "extends: give one of los-48h"),
        ({}, ADMISSIONS + '[omop]\nsummary_pattern = "("', "omop.summary_pattern"),
    ],
)
def test_build_cohort_with_unusable_input_names_cause_and_writes_nothing(omop, options, task, message):
    check_error(omop.add_stay(**options), message, task)


def test_sql_labels_read_omop_tables_without_icd_codes(omop):
    omop.add_stay(1, codes=[]).add_stay(2, codes=[]).add_condition(1, "84114007", condition_concept_id=316139)
    task = """extends = "mortality-24h"
    [labels]
    kind = "sql"
    predicts = "heart failure"
    tables = ["condition_occurrence"]
    query = '''SELECT stay_id, hadm_id IN (
        SELECT visit_occurrence_id FROM omop.condition_occurrence WHERE condition_concept_id = 316139
    ) AS hf FROM cohort'''"""
    assert omop.build(task).labels == {100: ["hf"], 101: []}


def test_mimic4_demo_in_omop_has_native_admissions_and_deaths(omop, shared_data, caplog):
    task = 'extends = "mortality-24h"\n[stays]\nunit = "admission"\n[omop]\novernight_concepts = [38004207]'
    counts = []
    for omop.directory in (shared_data / "mimic4-demo", shared_data / "mimic4-demo-omop"):
        omop.build(task)
        counts.append((omop.attrition["stays"][0], omop.stays["labels"].list.len().sum()))
    assert counts[0] == counts[1] == (275, 14)  # A fifteenth death is within 24 hours.
    assert "NOTE has no rows" in caplog.text


def test_write_concepts_as_note_nlp_has_note_ids_and_offsets(omop, tmp_path):
    omop.add_stay().add_note(note_text="É fever.").add_note(
        2, note_id=-(2**62) - 1, note_text="No cough. Fever."
    )
    pl.DataFrame({"concept": ["OMOP:437663", "49727002"], "alias": ["fever", "cough"]}).write_csv(
        tmp_path / "t.csv"
    )
    options = {"output_path": tmp_path / "nlp.parquet", "terminology": tmp_path / "t.csv", "format": "omop"}
    for data in (omop.build().cohort_directory, omop.to_frame("note")["note_id", "note_text"]):
        rows = pl.read_parquet(ct.write_concepts(data, **options).path)
        columns = [
            "note_nlp_id",
            "note_id",
            "offset",
            "lexical_variant",
            "note_nlp_concept_id",
            "term_exists",
        ]
        assert rows[columns].rows() == [
            (1, 1, "2", "fever", 437663, "Y"),
            (2, -(2**62) - 1, "3", "cough", 0, "N"),
            (3, -(2**62) - 1, "10", "Fever", 437663, "Y"),
        ]
        assert rows["snippet"].to_list() == ["É fever.", "No cough. Fever.", "No cough. Fever."]
    for unit in (None, "visit"):
        with pytest.raises(InputError, match="NOTE_NLP needs note ids"):
            ct.write_concepts(pl.DataFrame({"visit": [5], "text": ["Fever."]}), unit=unit, **options)


def write_zoned_tables(omop, time_zone, suffix):
    """Rewrite the tables with their times, which are local to UTC-5, converted to `time_zone`."""
    omop.write()
    for table in omop.rows:
        (omop.directory / f"{table}.csv").unlink()
        times = pl.col(pl.Datetime).dt.replace_time_zone("Etc/GMT+5").dt.convert_time_zone(time_zone)
        frame = omop.to_frame(table).with_columns(times)
        getattr(frame, f"write_{suffix}")(omop.directory / f"{table}.{suffix}")


def build_zoned_cohort(omop, settings):
    task = omop.directory.parent / "custom.toml"
    task.write_text(f'extends = "phenotypes-24h"\n[omop]\n{settings}')
    ct.build_cohort(omop.directory, task, omop.cohort_directory)
    return pl.read_parquet(omop.cohort_directory / "notes.parquet")["note_id", "available_at"].rows()


@pytest.mark.parametrize(
    ("time_zone", "suffix", "settings"),
    [
        ("Etc/GMT+5", "parquet", ""),
        ("UTC", "parquet", 'time_zone = "Etc/GMT+5"'),
        ("UTC", "csv", 'time_zone = "Etc/GMT+5"'),
        ("Etc/GMT+5", "csv", 'time_zone = "Etc/GMT+5"'),
    ],
)
def test_note_at_local_midnight_with_time_zone_is_known_at_end_of_day(omop, time_zone, suffix, settings):
    omop.add_stay().add_note(12, note_date=to_datetime(24).date()).add_note(MIDNIGHT + 24).add_note(MIDNIGHT)
    write_zoned_tables(omop, time_zone, suffix)
    assert build_zoned_cohort(omop, settings) == [(1, to_datetime(12)), (3, datetime(2150, 6, 2))]


@pytest.mark.parametrize(("time_zone", "suffix"), [("UTC", "parquet"), ("Etc/GMT+5", "csv")])
def test_notes_at_local_midnight_without_time_zone_raise(omop, time_zone, suffix):
    omop.add_stay()
    for _ in range(30):
        omop.add_note(MIDNIGHT + 24)
    write_zoned_tables(omop, time_zone, suffix)
    with pytest.raises(InputError, match=r"omop\.time_zone"):
        build_zoned_cohort(omop, "")


def test_source_value_with_vocabulary_prefix_or_several_codes_gives_labels(omop):
    omop.add_stay(1, codes=["ICD10CM:I50.9"]).add_stay(2, codes=["Z00.00, I50.9"])
    omop.add_stay(3, codes=["ICD-9 V45.81"]).build()
    assert omop.stays["labels"].to_list() == [[HEART_FAILURE], [HEART_FAILURE], [CORONARY]]
