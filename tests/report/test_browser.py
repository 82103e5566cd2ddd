"""The study report's navigation and outcome views, in Chromium."""

from dataclasses import replace

import polars as pl
import pytest
from selenium.webdriver.common.by import By

from clinical_topics.report import StudyReport
from clinical_topics.study.classification.associations import TOP_TOPICS_SCHEMA
from helpers.chromium import BrowserPage
from helpers.simulated_results import simulate_results
from helpers.toy_studies import make_toy_dataset
from helpers.toy_topics import MARKUP

LABEL_NAMES = ("lung", MARKUP, "rare", *(f"outcome {index}" for index in range(9)))


class ReportPage(BrowserPage):
    def get_visible_texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((element) => element.checkVisibility({visibilityProperty: true}))"
            ".map((element) => element.textContent.trim())"
        )
        return self.browser.execute_script(script, selector)

    def get_bounds(self, selector):
        script = "return document.querySelector(arguments[0]).getBoundingClientRect()"
        return self.browser.execute_script(script, selector)

    def click_link(self, text):
        link = self.browser.find_element(By.PARTIAL_LINK_TEXT, text)
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", link)
        link.click()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    dataset = make_toy_dataset(1600, names=LABEL_NAMES, synthetic=True)
    dataset.labels.values[12:, 2] = 0
    dataset = replace(dataset, covariates=pl.DataFrame({"sex": ["F", "F", "M", "M"] * 400}))
    results, _ = simulate_results(dataset, 5)
    rows = [
        ("lda", "lung", "topic_1", 0.8, ["wheeze"], "Asthma"),
        ("lda", MARKUP, "topic_2", 0.7, ["stent"], MARKUP),
    ]
    results = replace(results, topics=pl.DataFrame(rows, TOP_TOPICS_SCHEMA, orient="row"))
    return StudyReport.from_results(results, tmp_path_factory.mktemp("study") / "report")


@pytest.fixture
def page(browser, report):
    browser.get("about:blank")
    browser.get(report.path.as_uri())
    yield ReportPage(browser)
    assert browser.get_log("browser") == []


def test_first_screen_spells_out_abbreviations_and_shows_no_outcome_view(page):
    assert page.get_visible_texts("h1") == ["toy.csv"]
    assert page.get_texts("details[open] h2") == ["Discrimination (AUC)"]
    [header] = page.get_texts("header")
    for phrase in "confidence interval (CI)", "ROC curve (AUC)", "latent Dirichlet allocation", "TF-IDF":
        assert phrase in header


def test_contents_link_opens_each_section_below_the_banner(page):
    titles = page.get_texts(".contents a")
    assert titles == page.get_texts("summary h2")
    for title in titles:
        page.click_link(title)
        assert page.get_texts("details[open]:has(> :target) h2") == [title]
        top = page.get_bounds("details:has(> :target) h2")["top"]
        assert page.get_bounds(".banner")["bottom"] <= top < page.browser.execute_script("return innerHeight")


def test_table_header_stays_below_the_banner_while_scrolling(page):
    page.click_link("Precision and calibration")
    page.browser.execute_script("scrollBy(0, 600)")
    assert page.get_bounds("table.performance")["top"] < 0
    banner_bottom = page.get_bounds(".banner")["bottom"]
    assert page.get_bounds("table.performance thead th")["top"] == pytest.approx(banner_bottom, abs=1)


def test_outcome_link_shows_that_outcome_alone_and_back_returns(page, report):
    page.click_link("lung")
    assert [title.rstrip(" §") for title in page.get_visible_texts("h1")] == ["lung"]
    assert page.browser.execute_script("return scrollY") == 0
    assert {"Discrimination (AUC)", "Sensitivity and specificity", "Curves", "Topics"} <= set(
        page.get_visible_texts("h2")
    )
    text = " ".join(page.get_visible_texts("td"))
    assert all(f"{auc:.3f}" in text for auc in report.auc.filter(label="lung")["auc"])
    values = report.tables["operating_points"].filter(label="lung")["value"].drop_nulls()
    assert len(values) >= 8 and all(f"{value:.1%}" in text for value in values)
    assert "Asthma" in text and "stent" not in text
    page.browser.back()
    assert page.get_visible_texts("h1") == ["toy.csv"]


def test_outcome_view_label_with_markup_stays_text(page):
    page.click_link("lung")
    page.click_link("Next outcome")
    assert page.get_visible_texts("h1")[0].startswith(MARKUP)
    assert page.get_visible_texts(".topics b") == [MARKUP]
    page.click_link("Back to the report")
    assert page.get_visible_texts("h1") == ["toy.csv"]


def test_outcome_view_selected_model_has_the_only_band_around_its_curve(page):
    page.click_link("lung")
    assert (
        len(page.get_visible_texts(".roc .band")) == len(page.get_visible_texts(".roc .model-0 .band")) == 1
    )
    page.click_element(":target label.model-1")
    assert (
        len(page.get_visible_texts(".roc .band")) == len(page.get_visible_texts(".roc .model-1 .band")) == 1
    )
    grid = page.get_bounds(":target .roc .grid")
    band = page.get_bounds(":target .roc .model-1 .band")
    assert (band["left"], band["height"]) == pytest.approx((grid["left"], grid["height"]), abs=2)


def test_outcome_view_small_class_has_no_rate_or_curve(page):
    page.click_link("rare")
    assert page.get_visible_texts("svg") == []
    assert not any("%" in text for text in page.get_visible_texts("td:not(.text)"))
    assert page.get_visible_texts(".introduction") == ["Events: suppressed (n < 11)."]


def test_print_form_has_every_section_and_no_navigation(page):
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    try:
        assert page.get_visible_texts(".overview caption") == [
            text.strip() for text in page.get_texts(".overview caption")
        ]
        assert page.get_visible_texts(".contents, .outcome") == []
    finally:
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
