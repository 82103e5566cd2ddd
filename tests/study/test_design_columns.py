"""Studies by site and by time: who is in which set, what is excluded, and what is refused."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from clinical_topics.data import read_dataset
from clinical_topics.errors import InputError
from clinical_topics.report.sections.population import build_flow_boxes
from clinical_topics.study import plan_study
from clinical_topics.study.row_selection import HAS_SITE, HAS_TIME, IS_IN_FIRST_PERIOD, IS_NOT_COPY
from helpers.simulated_results import simulate_results
from helpers.toy_studies import make_toy_dataset

ROWS = np.arange(600)  # Each patient has two rows.
DAYS = [date(2020, 1, 1) + timedelta(2 * int(row // 2)) for row in ROWS]


def make_dataset(**covariates):
    return replace(make_toy_dataset(600, unit="stay"), covariates=pl.DataFrame(covariates))


def make_study(dataset, **options):
    return plan_study(dataset, ["tfidf"], floors=False, **options)


def list_tested_values(study, column):
    return [set(study.covariates[column].gather(split.test)) for split in study.splits]


def test_split_by_three_sites_tests_each_once_and_never_learns_from_it():
    sites = np.array(["north", "south", "west"]).repeat([300, 200, 100])
    study = make_study(make_dataset(Site=sites), split_by="site")
    assert list_tested_values(study, "Site") == [{"north"}, {"south"}, {"west"}]
    for train, validation, test in study.splits:
        assert sites[test[0]] not in sites[np.append(train, validation)]
        assert len(train) + len(validation) + len(test) == 600
    assert (study.variance_method, study.site_column) == ("cross-validation", "Site")


def test_split_by_shared_patients_and_texts_are_tested_but_not_trained_on(caplog):
    sites = np.where(ROWS < 300, "north", "south")
    sites[[1, 3, 5]] = "south"
    dataset = make_dataset(site=sites)
    dataset = replace(dataset, texts=dataset.texts.clone().scatter([100, 500], ["See scan", "see  SCAN"]))
    with caplog.at_level("INFO"):
        study = make_study(dataset, split_by="site")
    assert sorted(np.concatenate([split.test for split in study.splits])) == ROWS.tolist()
    assert study.omitted_rows.tolist() == [0, 1, 2, 3, 4, 5, 100, 500]
    assert "8 stays are excluded from a training set" in caplog.text


@pytest.mark.parametrize(("folds", "expected_count"), [(None, 10), (4, 4)])
def test_split_by_many_small_sites_are_grouped_whole_into_equal_folds(folds, expected_count):
    dataset = replace(make_dataset(site=ROWS // 6), groups=None)
    study = make_study(dataset, split_by="site", folds=folds)
    assert [len(split.test) for split in study.splits] == [600 // expected_count] * expected_count
    assert sum(map(len, list_tested_values(study, "site"))) == 100


def test_split_by_spellings_are_one_site_and_blanks_are_excluded():
    sites = ["North"] * 100 + [" north"] * 200 + ["south"] * 280 + ["", None] * 10
    study = make_study(make_dataset(site=sites), split_by="site")
    assert [len(split.test) for split in study.splits] == [300, 280]
    assert len(study.excluded_rows[HAS_SITE]) == 20


def test_split_time_patients_who_span_both_periods_stay_early_and_are_counted(tmp_path):
    admissions = [(patient, date(2019, 1, 1) + timedelta(patient)) for patient in range(200)]
    admissions += [(patient, date(2021, 1, 1) + timedelta(patient)) for patient in range(162, 300)]
    rows = [(patient, f"{day:%m/%d/%Y}", f"note {patient} {day}", patient % 2) for patient, day in admissions]
    pl.DataFrame(rows, ["mrn", "admitted", "text", "aki"], orient="row").write_csv(tmp_path / "notes.csv")
    dataset = read_dataset(tmp_path / "notes.csv", labels="aki")
    study = make_study(dataset, split_time="admitted", test_from="2021-01-01")
    patients = dataset.groups.cast(int).gather(study.row_indices)
    expected = [range(180), range(180, 200), range(200, 300)]
    assert [patients.gather(rows).to_list() for rows in study.splits[0]] == list(map(list, expected))
    assert study.excluded_rows[IS_IN_FIRST_PERIOD].tolist() == list(range(200, 238))
    assert study.attrition.row(-2) == (IS_IN_FIRST_PERIOD.title, 300, 300)
    assert "began on 2021-01-01" in study.splitter.describe("patient")


@pytest.mark.parametrize(
    ("test_from", "expected_count"), [(None, 120), ("50%", 300), (2021, 234), (date(2020, 1, 31), 570)]
)
def test_split_time_cut_sets_the_test_period(test_from, expected_count):
    study = make_study(make_dataset(admitted=DAYS), split_time="admitted", test_from=test_from)
    train, validation, test = (np.array(DAYS)[rows] for rows in study.splits[0])
    assert len(test) == expected_count
    assert train.max() < validation.min() <= validation.max() < test.min()
    assert study.variance_method == "bootstrap"


def test_report_by_time_shows_the_excluded_stays_with_their_reason():
    days = [DAYS[-1] if row < 80 and row % 2 else day for row, day in enumerate(DAYS)]
    results, _ = simulate_results(make_dataset(admitted=days), None, split_time="admitted", floors=False)
    exclusions = [
        text for _, text in build_flow_boxes(results.attrition, results.study.excluded_rows) if text
    ]
    assert [" ".join(text.split()) for text in exclusions] == [
        "about 40 stays excluded: in the test period, of an earlier patient"
    ]


def test_split_time_ambiguous_dates_follow_time_format():
    days = [f"{1 + row % 12:02}/{1 + row // 50:02}/2020" for row in ROWS]
    notes = pl.DataFrame({"day": days, "text": ROWS.astype(str), "aki": ROWS % 2})
    with pytest.raises(InputError, match="--time-format dmy"):
        make_study(read_dataset(notes, labels="aki", group="none"), split_time="day")
    dataset = read_dataset(notes, labels="aki", group="none", time_format="dmy")
    assert (
        make_study(dataset, split_time="day", test_from="01/11/2020").splits[0].test.tolist()
        == ROWS[500:].tolist()
    )


def test_split_time_default_cut_publishes_no_day():
    study = make_study(make_dataset(admitted=DAYS), split_time="admitted")
    assert "began in 2021-04, formed" in study.splitter.describe("patient")


@pytest.mark.parametrize("template", ["{}", "{}0315", "{}-03", "{0} - {0}", "{}-03-15T08:00:00Z"])
def test_split_time_years_in_any_form_give_one_split(template):
    years = [template.format(2010 + row // 120) for row in ROWS]
    assert make_study(make_dataset(year=years), split_time="year").splits[0].test.tolist() == list(
        range(480, 600)
    )


def test_split_time_blank_dates_and_copies_are_excluded():
    dataset = make_dataset(admitted=[None] * 20 + DAYS[20:])
    dataset = replace(dataset, texts=dataset.texts.clone().scatter([50, 599], "Normal study."))
    excluded_rows = make_study(dataset, split_time="admitted").excluded_rows
    assert (len(excluded_rows[HAS_TIME]), excluded_rows[IS_NOT_COPY].tolist()) == (20, [50])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split_time": "shifted"}, "not calendar time"),
        ({"split_time": "anchor_year"}, "not calendar time"),
        ({"split_time": "offset"}, "not offsets"),
        ({"split_time": "admitted", "test_from": "soon"}, "--test-from takes"),
        ({"split_time": "admitted", "test_from": "2025-01-01"}, "300 earlier and 0 later"),
        ({"split_time": "admitted", "seeds": 3}, "Leave out --seeds"),
        ({"split_time": "admitted", "split_by": "site"}, "two designs"),
        ({"split_by": "hospital"}, "Column 'hospital' is missing"),
        ({"split_by": "patient_id"}, "identifies rows or patients"),
        ({"split_by": "admitted"}, "--split-time"),
        ({"split_by": "country"}, "at least 2 sites"),
        ({"split_by": "site"}, "do not fill 2 folds"),
        ({"split_by": "site", "folds": 3}, "from 2 to the 2 sites"),
        ({"split_by": "visit"}, "none is left to train on"),
        ({"folds": 3}, "--split-by"),
        ({"test_from": "2021"}, "--split-time"),
    ],
)
def test_plan_study_invalid_design_names_the_cause(options, message):
    dataset = make_dataset(
        admitted=DAYS,
        shifted=[date(2100 + row // 6, 1, 1) for row in range(600)],
        anchor_year=2100 + ROWS // 6,
        offset=ROWS,
        site=ROWS < 20,
        country=["US"] * 600,
        visit=ROWS % 2,
    )
    with pytest.raises(InputError, match=message):
        make_study(dataset, n_seeds=options.pop("seeds", None), **options)
