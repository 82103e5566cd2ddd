"""No count of 1 to 10 patients is in a report, and none can be derived from it."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from clinical_topics.data import Labels
from clinical_topics.report import StudyReport
from clinical_topics.report.sections.population import build_flow_boxes
from helpers.report_content import build_plots, build_tables, render_header
from helpers.simulated_results import simulate_results
from helpers.toy_studies import make_toy_dataset

ROW_INDICES = np.arange(600)  # Each patient has two rows.


def simulate_tables(dataset, **options):
    results, _ = simulate_results(dataset, floors=False, **options)
    return results, build_tables(results)


def get_table_one_cells(tables, column="Analysed"):
    rows = tables["table1"].data["Characteristic", "Value", column].rows()
    return {(characteristic, value): cell for characteristic, value, cell in rows}


def clear_texts(dataset, row_indices):
    return replace(dataset, texts=dataset.texts.clone().scatter(row_indices, ""))


def count_decimals(table, label):
    """Return the maximum number of decimals in the estimates of `label`, or None if unrounded."""
    values = table.filter(label=label).drop("^p(_holm|revalence)?$").select(pl.col(pl.Float64)).to_numpy()
    return next(
        (count for count in range(6) if np.allclose(values, values.round(count), 0, 1e-12, True)), None
    )


def test_tables_label_of_ten_patients_has_only_auc():
    dataset = make_toy_dataset(600, names=("rare", "common", "all but ten", "seldom unknown"))
    y = dataset.labels.values
    y[:, 0] = ROW_INDICES < 20
    y[:, 2] = ROW_INDICES >= 20
    y[:4, 3] = np.nan
    results, tables = simulate_tables(dataset, seeds=8)
    assert tables["auc"].data.filter(model="lda")["positives"].to_list() == [
        None,
        y[:, 1].sum(),
        None,
        None,
        None,
    ]
    assert tables["auc"].data["auc"].count() == 10
    assert results.labels.select("known", "^.*prevalence.*$").count().row(0) == (1,) * 5
    cells = get_table_one_cells(tables)
    assert [cells["Outcome", name] == "suppressed" for name in dataset.labels.names] == [
        True,
        False,
        True,
        True,
    ]
    reported_labels = {"common", "seldom unknown"}
    assert all(set(points["label"]) == reported_labels for points in results.curves.values())
    brier = results.performance.filter(model="lda", measure="brier").drop_nulls("value")
    assert set(brier["label"]) == {*reported_labels, "macro"}
    assert brier["value"][-1] == pytest.approx(brier["value"][:-1].mean())


def test_tables_and_forest_plot_small_class_has_rounded_auc():
    dataset = make_toy_dataset(3000, names=("rare", "rare in a test set", "common"))
    dataset.labels.values[:, :2] = np.arange(3000)[:, None] % [300, 50] == 0
    dataset = replace(dataset, covariates=pl.DataFrame({"sex": ["F", "F", "M", "M"] * 750}))
    results, _ = simulate_results(dataset, seeds=8)
    tables = build_tables(results)
    labels = (*dataset.labels.names, "macro")
    for name in "auc", "performance", "comparisons", "floors", "floor_comparisons":
        assert [count_decimals(tables[name].data, label) for label in labels] == [2, 3, 3, 3]
    assert [count_decimals(tables["auc_by_seed"].data, label) for label in labels[1:]] == [2, 3, 3]
    assert (
        count_decimals(tables["labels"].data, labels[1])
        == count_decimals(tables["subgroups"].data, "common")
        == 3
    )
    assert tables["auc"].data["auc"].to_numpy() == pytest.approx(results.scores.auc["auc"], abs=0.005)
    for figure in build_plots(results)["forest"].pages[0](), StudyReport.from_results(results).plot_forest():
        plotted_auc = figure.axes[0].lines[0].get_xdata()[0]
        assert (
            plotted_auc == tables["auc"].data["auc"][0] == float(tables["auc"].formatted["lda"][0].split()[0])
        )


def test_header_and_notebook_display_single_rare_label_has_two_decimals():
    dataset = make_toy_dataset(600, names=("rare",))
    dataset.labels.values[:, 0] = ROW_INDICES % 20 == 0
    results, _ = simulate_results(dataset, seeds=1)
    report = StudyReport.from_results(results)
    for text in render_header(results), report._repr_html_(), repr(report):
        assert f"{results.scores.auc['auc'][0]:.2f}" in text
        assert not re.search(r"(?<!P = )(?<![;<])0\.\d{3}", text)


def test_labels_rare_class_has_complementary_suppression():
    classes = np.select([ROW_INDICES < 14, ROW_INDICES < 200], [0, 1], 2)
    labels = Labels("multi-class", ("rare", "next", "common"), np.eye(3, dtype=np.float32)[classes])
    results, _ = simulate_tables(replace(make_toy_dataset(600), labels=labels), seeds=5)
    assert results.labels["positives", "withheld"].rows() == [(None, True), (None, True), (400, False)]


def test_labels_one_split_with_few_test_events_suppresses_only_test_prevalence():
    dataset = make_toy_dataset(600)
    dataset.labels.values[:, 0] = ROW_INDICES % 20 == 0
    results, _ = simulate_tables(dataset, seeds=1)
    assert results.labels["positives", "test_prevalence", "withheld"].row(0) == (30, None, True)


def test_table_one_stays_without_note_are_rounded_and_small_cells_suppressed():
    ethnicity = np.select(
        [ROW_INDICES < 14, ROW_INDICES < 100, ROW_INDICES % 4 < 2],
        ["ROMANI", "ASIAN - THAI", "WHITE"],
        "WHITE - RUSSIAN",
    )
    sex = np.where((ROW_INDICES >= 300) & (ROW_INDICES < 590), "M", "F")
    age = np.where(ROW_INDICES < 200, 44.9, 300)
    covariates = pl.DataFrame({"ethnicity": ethnicity, "sex": sex, "age": age})
    dataset = replace(make_toy_dataset(600, unit="stay"), covariates=covariates)
    results, tables = simulate_tables(clear_texts(dataset, ROW_INDICES[540:]))
    analysed = get_table_one_cells(tables)
    no_note = get_table_one_cells(tables, "No note")
    assert analysed["Stays", ""] == "540"
    assert (no_note["Stays", ""], no_note["Patients", ""]) == ("about 60", "about 40")
    assert analysed["Age in years", "Median (IQR)"] == "90 (45 to 90)"
    assert (analysed["Age", "18 to 44"], no_note["Age", "18 to 44"]) == ("200 (37.0%)", "0")
    assert {
        value: cell for (characteristic, value), cell in analysed.items() if characteristic == "Ethnicity"
    } == {
        "White": "440 (81.5%)",
        "Asian": "suppressed",
        "Other or rare": "suppressed",
    }
    assert analysed["Sex", "F"] == "300 (55.6%)"
    assert no_note["Sex", "F"] == no_note["Sex", "M"] == "suppressed"
    assert results.subgroup_auc.filter(subgroup="Other or rare")["auc"].count() == 0
    assert "ROMANI" not in results.subgroup_auc["subgroup"]


def test_attrition_few_stays_without_note_are_not_derivable():
    attrition = {
        "step": ["All", "Adults", "Notes", "Timely", "With a note"],
        "stays": [700, 600, 600, 600, 592],
        "patients": [350, 300, 300, 300, 296],
        "notes": [None, None, 905, 900, 900],
    }
    dataset = make_toy_dataset(600, unit="stay", attrition=pl.DataFrame(attrition))
    results, tables = simulate_tables(clear_texts(dataset, ROW_INDICES[:8]))
    assert tables["flow"].data.drop("step").rows() == [
        (700, 360, None, 20),
        (600, 300, None, 20),
        *[(600, 300, 900, 20)] * 3,
    ]
    assert "No note" not in tables["table1"].data.columns
    assert build_flow_boxes(results.attrition) == [
        ("All\nabout 700 stays, about 360 patients", ""),
        (
            "Adults\nabout 600 stays, about 300 patients",
            "about 100 stays excluded:\ncriterion not met: adults",
        ),
        ("With a note\nabout 600 stays, about 300 patients\nabout 900 notes", ""),
    ]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("Aged 18 or more at ICU entry", "not aged 18 or more at ICU entry"),
        ("No ICU exit before discharge", "ICU exit before discharge"),
        ("ICU exit time recorded", "ICU exit time not recorded"),
        ("Notes matched in outcomes.csv", "not in outcomes.csv"),
        ("Stays with at least one note", "with no eligible note"),
    ],
)
def test_flow_boxes_exclusion_gives_its_reason(step, expected):
    attrition = pl.DataFrame({"step": ["All", step], "stays": [700, 600]})
    assert build_flow_boxes(attrition)[1][1] == f"about 100 stays excluded:\n{expected}"


def test_table_one_few_repeat_stays_round_patient_count():
    dataset = replace(make_toy_dataset(600, unit="stay"), groups=pl.Series("patient_id", ROW_INDICES % 597))
    results, tables = simulate_tables(dataset)
    assert get_table_one_cells(tables)["Patients", ""] == "about 600"
    assert "597" not in render_header(results).partition("</small>")[0]


def test_labels_one_split_with_few_unknown_test_rows_suppresses_test_prevalence():
    dataset = replace(make_toy_dataset(1000), groups=None)
    dataset.labels.values[::20, 0] = np.nan
    results, tables = simulate_tables(dataset, seeds=1)
    assert results.labels["known", "test_prevalence"].row(0) == (950, None)
    assert tables["labels"].formatted.row(0)[-1] == "suppressed"


def test_tables_label_of_seven_patients_has_no_seed_count():
    dataset = replace(make_toy_dataset(600, names=("rare", "common")), groups=None)
    dataset.labels.values[:, 0] = ROW_INDICES < 7
    results, tables = simulate_tables(dataset, seeds=20)
    assert 0 < results.labels["seeds_defined"][0] < 20
    assert tables["labels"].data["seeds_defined"].to_list() == [None, 20]
    assert tables["performance"].data.filter(label="rare", measure="auc")["seeds"].count() == 0
    assert tables["auc_by_seed"].data.filter(label="rare")["auc"].count() == 0
    assert "seeds" not in tables["auc"].formatted["lda"][0]
