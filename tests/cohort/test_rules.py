"""The rules that select a cohort's stays, labels and notes."""

from datetime import datetime, timedelta

from helpers.tiny_mimic import SECOND, to_datetime


def test_age_is_elapsed_time_and_capped_at_90(mimic):
    mimic.add_stay(1, birth_date="1850-06-01").add_stay(2, birth_date="2150-06-01").add_stay(
        3, birth_date="2132-12-31"
    ).build()
    assert mimic.stays["stay_id", "age"].rows() == [(1, 90)]
    assert mimic.count_exclusions("stays")["Aged 18 or more at ICU admission"] == 2


def test_stays_per_admission_are_counted_after_excluding_transfers(mimic):
    mimic.add_stay(1).add_stay(2).add_stay(3).add_note()
    mimic.rows["ICUSTAYS"] += [
        [1, 1, 11, "carevue", "MICU", "MICU", 7, 8, to_datetime(100), to_datetime(200)],
        [2, 2, 12, "carevue", "MICU", "MICU", 7, 7, to_datetime(100), to_datetime(200)],
        [3, 3, 13, "carevue", "MICU", "SICU", 7, 7, to_datetime(100), to_datetime(200)],
    ]
    assert mimic.build().stays["stay_id", "n_notes"].rows() == [(1, 1), (3, 0)]
    assert mimic.count_exclusions("stays") == {
        "Same first and last ward and care unit": 2,
        "The only stay left in its admission": 2,
        "Stays with at least one note": 1,
    }


def test_icd9_codes_match_exactly_as_text(mimic):
    mimic.add_stay(1, codes=["4280"] * 30_000).add_stay(2, codes=["0389", "04100", "51181", None]).build()
    assert mimic.stays["labels"].to_list() == [
        ["Congestive heart failure; nonhypertensive"],
        ["Septicemia (except in labor)"],
    ]


def test_stays_without_mapped_codes_are_kept_and_counted(mimic):
    mimic.add_stay(1, codes=["99999"]).add_stay(2, codes=[None]).add_stay(3, codes=[], exit=None).build()
    assert mimic.stays["labels"].to_list() == [[], [], []]
    assert mimic.manifest["cautions"] == {
        "Diagnosis codes that are in no CCS category": 1,
        "Stays with a diagnosis code that is in no CCS category": 1,
        "Stays kept with no diagnosis code, and so no positive outcome": 2,
        "Stays kept with no ICU discharge time, or one before ICU admission": 1,
    }
    assert (
        mimic.manifest["caution_patients"]["Stays kept with no diagnosis code, and so no positive outcome"]
        == 2
    )


def test_length_of_stay_includes_lower_edges_and_counts_invalid_rows(mimic):
    for index, hours in enumerate([-5, None, 48 - SECOND, 48, 14 * 24 - SECOND, 14 * 24], start=1):
        mimic.add_stay(index, exit=hours)
    mimic.add_note(stay=4).build("los-48h")
    assert mimic.stays["stay_id", "labels"].rows() == [(4, ["2-3"]), (5, ["8-14"]), (6, ["14+"])]
    assert mimic.count_exclusions("stays") == {
        "ICU discharge time recorded": 1,
        "ICU discharge not before ICU admission": 1,
        "In the ICU for at least 2 days": 1,
        "Stays with at least one note": 2,
    }


def test_note_window_opens_at_each_tasks_anchor(mimic):
    mimic.add_stay(emergency=-3, entry=72, exit=200)
    for hours in (-3 - SECOND, -3, 24, 24 + SECOND, 72 - SECOND, 72, 120, 120 + SECOND):
        mimic.add_note(hours)
    assert mimic.build("phenotypes-24h").notes["note_id"].to_list() == [2, 3]
    assert mimic.build("los-48h").notes["note_id"].to_list() == [6, 7]


def test_note_without_time_is_available_at_end_of_day(mimic):
    mimic.add_stay().add_note(day=1, category="ECG").add_note(day=2, category="ECG")
    mimic.add_note(day=2, category="Discharge summary").add_note(day=1, category="DISCHARGE Summary ")
    mimic.add_note(day=2, stored=15).build()
    assert mimic.notes["note_id", "available_at"].rows() == [(1, datetime(2150, 6, 2))]


def test_note_is_available_once_charted_and_stored(mimic):
    mimic.add_stay().add_note(47, 50).add_note(49, 47).add_note(47, None).build("los-48h")
    assert mimic.notes["note_id"].to_list() == [3]


def test_attrition_counts_each_excluded_note_once(mimic):
    mimic.add_stay().add_stay(2, birth_date="2149-01-01").add_note(text="kept", error=0)
    mimic.add_note(stay=None).add_note(stay=2).add_note(stay=99).add_note(
        category="Discharge summary", error=1
    )
    mimic.add_note(error=1).add_note(text="").add_note(text=" \r\n\t\xa0").add_note(-365 * 24).add_note(
        30
    ).add_note(2, text="kept")
    assert mimic.build().count_exclusions("notes") == {
        "Notes with an admission id": 1,
        "Notes of these stays' admissions": 2,
        "Notes other than discharge summaries": 1,
        "Notes not marked as errors": 1,
        "Notes that are not empty": 2,
        "Notes from arrival at the hospital on": 1,
        "Notes known by 24 hours after admission": 1,
        "Notes after removing copies within a stay": 1,
    }
    assert mimic.attrition.row(-1) == ("Stays with at least one note", 1, 1, 1)


def test_duplicate_notes_are_removed_within_stay_after_window_filter(mimic):
    mimic.add_stay(1).add_stay(2)
    for hours in (-9, 8, 5, 5, 30):
        mimic.add_note(hours, text="same")
    mimic.add_note(1, text="same", error=1).add_note(stay=2, text="same").build()
    assert mimic.notes["stay_id", "note_id"].rows() == [(1, 3), (2, 7)]


def test_categories_ignore_case_and_padding(mimic, edit_task):
    mimic.add_stay().add_note(category="Physician ").add_note(category="Nursing")
    mimic.build(edit_task("los-48h", "[notes]", '[notes]\ncategories = ["physician"]'))
    assert mimic.notes["category"].to_list() == ["Physician"]
    assert mimic.count_exclusions("notes") == {"Notes in the categories physician": 1}


def test_age_limits_use_completed_years(mimic, edit_task):
    for index, days in enumerate([40 * 365 - 1, 40 * 365, 65 * 365 - 1, 65 * 365, 300 * 365], start=1):
        mimic.add_stay(index, birth_date=(to_datetime(0) - timedelta(days=days)).date())
    mimic.build(edit_task("los-48h", "= 18", "= 40\nmax_age_years = 64"))
    assert list(mimic.labels) == [2, 3]
    assert mimic.count_exclusions("stays")["Aged 40 to 64 at ICU admission"] == 3


def test_length_of_stay_with_admission_anchor_excludes_exit_inside_window(mimic, edit_task):
    mimic.add_stay(1, entry=-2, exit=47).add_stay(2, entry=-2, exit=48)
    mimic.build(edit_task("los-48h", 'after = "icu_entry"', 'after = "admission"'))
    assert mimic.labels == {2: ["2-3"]}


def test_all_notes_task_ignores_stays_and_windows(mimic):
    mimic.add_stay(1).add_stay(2, birth_date="2150-01-01").add_note(
        900, stay=2, category="Physician ", text="same"
    )
    for options in [
        {"charted": -9000, "stay": None, "text": "same"},
        {"text": "same"},
        {"error": 1},
        {"text": " "},
        {"charted": 2, "stored": 5},
    ]:
        mimic.add_note(**options, category="Physician ")
    mimic.add_note(category="Nursing").add_note(day=3, category="Discharge summary").build("physician-notes")
    assert mimic.notes["note_id", "subject_id", "hadm_id", "available_at"].rows() == [
        (2, 1, None, to_datetime(-9000)),
        (6, 1, 1, to_datetime(5)),
        (1, 2, 2, to_datetime(900)),
    ]
    assert mimic.attrition["patients", "notes"].rows() == [(2, 8), (2, 6), (2, 5), (2, 4), (2, 3)]
    assert set(mimic.manifest["files"]) == {".gitignore", "attrition.csv", "notes.parquet"}
    assert mimic.build('all_notes.categories = ["discharge summary"]').notes["note_id"].to_list() == [8]
