"""Death and readmission: the population at risk, at the boundaries and on both open demos."""

import csv
from datetime import datetime, timedelta

import pytest

from helpers.tiny_mimic import SECOND, to_datetime

DIED = ["In-hospital death"]
READMITTED = ["Readmission within 30 days"]
MONTH_HOURS = 30 * 24


@pytest.fixture(params=["mimic", "mimic4"])
def any_mimic(request):
    return request.getfixturevalue(request.param)


def test_mortality_excludes_patients_dead_or_discharged_at_cutoff(any_mimic):
    any_mimic.add_stay(1, death=24, discharge=30).add_stay(2, death=24 + SECOND, discharge=24 + SECOND)
    any_mimic.add_stay(3, discharge=24).add_stay(4, discharge=24 + SECOND).add_stay(5, discharge=None)
    any_mimic.add_stay(6, died=True, discharge=20).add_stay(7, died=True).add_stay(
        8, dod="2150-07-01", exit=5
    )
    any_mimic.add_stay(9, death=-3, discharge=-3)  # An organ donor's second admission.
    assert any_mimic.build("mortality-24h").labels == {2: DIED, 4: [], 7: DIED, 8: []}
    assert any_mimic.count_exclusions("stays") == {
        "Alive at 24 hours after admission": 3,
        "Still in hospital at 24 hours after admission": 2,
        "Stays with at least one note": 4,
    }


def test_still_in_icu_keeps_only_stays_in_icu_at_cutoff(mimic, edit_task):
    for index, (entry, exit) in enumerate(
        [(0, 24), (0, 24 + SECOND), (24, 50), (24 + SECOND, 50), (0, None)]
    ):
        mimic.add_stay(index, entry=entry, exit=exit)
    assert list(
        mimic.build(edit_task("mortality-24h", '# still_in = "icu"', 'still_in = "icu" #')).labels
    ) == [1, 2]


def test_readmission_counts_from_cutoff_to_thirty_days_after_discharge(any_mimic):
    readmission_hours = [-1, 24, 24 + SECOND, MONTH_HOURS, MONTH_HOURS + SECOND]
    for index, hours in enumerate(readmission_hours, start=1):
        any_mimic.add_stay(index, discharge=100).add_admission(
            index, 100 + index, 100 + hours, discharge=2000
        )
    any_mimic.add_stay(6, discharge=100).add_admission(6, 106, -200, discharge=-100)
    any_mimic.add_stay(7, death=100, discharge=100).add_admission(7, 107, 130).add_stay(8, discharge=None)
    any_mimic.add_stay(9, discharge=100, dod="2150-06-20").add_stay(10, discharge=100, dod="2150-08-20")
    assert any_mimic.build("readmission-30d").labels == {
        3: READMITTED,
        4: READMITTED,
        5: [],
        6: [],
        9: [],
        10: [],
    }
    assert any_mimic.count_exclusions("stays") == {
        "Discharge time recorded": 1,
        "Discharged alive": 1,
        "Not readmitted by 24 hours after discharge": 2,
        "Stays with at least one note": 6,
    }
    assert any_mimic.manifest["cautions"] == {
        "Stays counted as not readmitted although the patient died within 30 days": 1
    }
    assert set(any_mimic.stays["cutoff"]) == {to_datetime(124)}


def test_readmission_ignores_elective_admission_unless_count_elective(mimic4, edit_task):
    mimic4.add_stay(1, discharge=100).add_admission(1, 11, 200, admission_type="SURGICAL SAME DAY ADMISSION")
    mimic4.add_stay(2, discharge=100).add_admission(
        2, 12, 200, discharge=250, admission_type="ELECTIVE"
    ).add_admission(2, 22, 300)
    assert mimic4.build("readmission-30d").labels == {1: [], 2: READMITTED}
    assert "Elective admissions are passed over" in mimic4.manifest["methods"]
    assert mimic4.build(edit_task("readmission-30d", "= false", "= true")).labels == {
        1: READMITTED,
        2: READMITTED,
    }
    assert "Elective admissions count" in mimic4.manifest["methods"]


def read_rows(directory, table):
    [path] = [path for path in directory.rglob("*.csv") if path.stem.lower() == table]
    with path.open() as file:
        return [
            {
                key: datetime.fromisoformat(value) if value and key.endswith("time") else value
                for key, value in row.items()
            }
            for row in csv.DictReader(file)
        ]


@pytest.mark.parametrize(
    ("demo", "death_counts", "readmission_counts"),
    [("mimic3-demo", (23, 103), (11, 82)), ("mimic4-demo", (9, 111), (19, 101))],
)
def test_demo_outcomes_match_row_by_row_reference(shared_data, mimic, demo, death_counts, readmission_counts):
    mimic.directory = shared_data / demo
    day = timedelta(days=1)
    admissions = {int(row["hadm_id"]): row for row in read_rows(mimic.directory, "admissions")}
    expected_deaths = {}
    expected_readmissions = {}
    for stay, hadm_id in mimic.build().stays["stay_id", "hadm_id"].rows():
        index_admission = admissions[hadm_id]
        if (
            min(index_admission["dischtime"], index_admission["deathtime"] or index_admission["dischtime"])
            > index_admission["admittime"] + day
        ):
            expected_deaths[stay] = DIED if index_admission["hospital_expire_flag"] == "1" else []
        delays = [
            other["admittime"] - index_admission["dischtime"]
            for other in admissions.values()
            if other["subject_id"] == index_admission["subject_id"]
            and other["admittime"] > index_admission["admittime"]
            and not other["admission_type"].startswith(("ELECTIVE", "SURGICAL"))
        ]
        if index_admission["hospital_expire_flag"] == "0" and all(delay > day for delay in delays):
            expected_readmissions[stay] = READMITTED if any(delay <= 30 * day for delay in delays) else []

    assert mimic.build("mortality-24h").labels == expected_deaths
    if demo == "mimic3-demo":
        assert mimic.count_exclusions("stays")["Alive at 24 hours after admission"] == 9
    assert mimic.build("readmission-30d").labels == expected_readmissions
    counts = [
        (sum(map(len, labels.values())), len(labels)) for labels in (expected_deaths, expected_readmissions)
    ]
    assert counts == [death_counts, readmission_counts]


def test_methods_disclose_minimum_length_unknown_at_cutoff(mimic, edit_task):
    assert "The first two used facts" in mimic.add_stay().build("los-48h").manifest["methods"]
    early_task = edit_task("los-48h", "closes_hours = 48", "closes_hours = 24")
    assert "The first two and the minimum length used facts" in mimic.build(early_task).manifest["methods"]


def test_readmission_with_late_signed_summary_counts_it_in_own_row(mimic4):
    for stay in (1, 2, 3):
        mimic4.add_stay(stay, discharge=100).add_note(stay=stay)
    mimic4.add_note(stay=1, day=5, stored=124).add_note(stay=1, day=5, stored=300)
    mimic4.add_note(stay=2, day=5, stored=124 + SECOND).add_note(130, stay=3)
    mimic4.build("readmission-30d")
    assert mimic4.notes["note_id"].to_list() == ["1-RR", "4-DS", "2-RR", "3-RR"]
    assert mimic4.count_exclusions("notes") == {
        "Notes other than discharge summaries not yet available at 24 hours after discharge": 2,
        "Notes known by 24 hours after discharge": 1,
    }
    assert mimic4.manifest["cautions"] == {
        "Stays kept although no discharge summary was available until after the window": 1
    }
    assert "Discharge summaries that became available after that" in mimic4.manifest["methods"]
