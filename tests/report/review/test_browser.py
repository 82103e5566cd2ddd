"""The chart-review page, in Chromium."""

import csv
import io

import polars as pl
import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import alert_is_present
from selenium.webdriver.support.ui import Select, WebDriverWait

from clinical_topics import write_explanations
from clinical_topics.classifiers.explanations.results import ExplainedDocument
from helpers.chromium import BrowserPage
from helpers.toy_explanations import (
    LABELS,
    LOWERING_SENTENCE,
    MARKUP,
    NOTE_TEXTS,
    RAISING_SENTENCE,
    make_documents,
    make_explanation,
)

LARGE_ID = str(2**53 + 1)
HEADER = "stay_id,label,probability,threshold,prediction,true_label,review,comment\n"
ROW = "tp,sepsis,0.9,0.1,1,1,disagree,très bien\n"


class ReviewPage(BrowserPage):
    def __init__(self, browser, write_page, directory):
        super().__init__(browser)
        self.write_page = write_page
        self.directory = directory
        behavior = {"behavior": "allow", "downloadPath": str(directory)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", behavior)

    def open_documents(self, documents):
        self.browser.get(self.write_page(documents).as_uri())

    def get_element(self, element_id):
        return self.browser.find_element(By.ID, element_id)

    def select_option(self, element_id, text):
        Select(self.get_element(element_id)).select_by_visible_text(text)
        self.press_keys(Keys.ESCAPE)

    def set_threshold(self, percent):
        self.get_element("threshold").send_keys(Keys.CONTROL, "a", Keys.NULL, percent, Keys.ESCAPE)

    def wait_until(self, condition):
        return WebDriverWait(self.browser, timeout=20, poll_frequency=0.02).until(lambda _: condition())

    def save_review(self):
        path = self.directory / "chart-review.csv"
        path.unlink(missing_ok=True)
        self.click_element("#save")
        return self.wait_until(lambda: path.exists() and path.read_bytes())

    def choose_file(self, content):
        path = self.directory / "saved.csv"
        path.write_bytes(content)
        self.get_element("file").send_keys(str(path))

    def load_review(self, content):
        self.choose_file(content)
        return self.wait_until(lambda: self.get_element("message").text)

    def is_unload_blocked(self):
        return not self.browser.execute_script(
            "return dispatchEvent(new Event('beforeunload', {cancelable: true}))"
        )

    def get_result_buttons(self):
        return self.get_texts("#results > :not([hidden])")


@pytest.fixture
def page(browser, write_page, tmp_path):
    page = ReviewPage(browser, write_page, tmp_path)
    page.open_documents(make_documents())
    page.select_option("label", "sepsis")
    yield page
    assert browser.get_log("browser") == []  # No script error and no Content Security Policy violation.


def test_notes_with_markup_and_astral_characters_stay_text_and_highlight_exactly(page):
    assert page.get_texts(".note-text") == list(NOTE_TEXTS)
    assert page.get_texts("mark.raising") == [RAISING_SENTENCE] * 2
    assert page.get_texts("mark.lowering") == [LOWERING_SENTENCE]
    assert page.get_texts("mark b") == ["has fever"]
    assert page.get_texts(".quote") == [RAISING_SENTENCE, LOWERING_SENTENCE]
    assert page.get_texts(".sentence .term") == ["▲ fever", "▲ has fever", f"▼ {MARKUP}"]
    assert page.get_texts(".path span") == ["infection", f"↳ {MARKUP}"]
    assert page.get_texts("#label option") == ["All outcomes", *LABELS]
    assert page.get_texts("img") == []


def test_write_explanations_page_highlights_the_offsets_of_the_evidence_table(page, predictor, tmp_path):
    text = f"😀𠮷 {MARKUP}\r\n\r\nHigh fever 🤒 now. Otherwise well."
    notes = pl.DataFrame({"text": [text, "???"], "sepsis": [0, 1]})
    options = {"label": "sepsis", "labels": "sepsis", "markup": "keep"}
    path = write_explanations(predictor, notes, tmp_path / "out", **options).path
    page.browser.get(path.with_name("index.html").as_uri())
    sentences = [text[start:end] for start, end in pl.read_parquet(path)["start", "end"].rows()]
    assert page.get_texts("mark") == sentences == ["High fever 🤒 now.", "Otherwise well."]
    assert page.get_texts("mark b") == ["fever", "well"]
    assert page.get_texts(".note-text") == [text]
    assert page.get_texts("#prediction .result") == ["False positive"]


def test_evidence_direction_differs_by_symbol_and_line_style(page):
    highlights = page.browser.find_elements(By.TAG_NAME, "mark")[:2]
    assert [element.get_attribute("data-tag") for element in highlights] == ["▼1", "▲1"]
    styles = [element.value_of_css_property("border-bottom-style") for element in highlights]
    assert styles == ["dashed", "solid"]
    effects = ["▲1odds \xd73note 2, written 2 times", "▼1odds ÷2note 1", "▲odds \xd74topic_7"]
    assert page.get_texts(".effect") == effects


def test_notes_show_time_and_probability_after_each(page):
    assert page.get_texts("#notes h3 span") == [
        f"Note 1 of 2 · 2101-03-04 05:06 · id {MARKUP}",
        "Probability 2.0%",
        "Note 2 of 2 · 2101-03-04 17:30 · id 0",
        "Probability 2.0% → 90.0%",
    ]
    first, last = page.browser.find_elements(By.TAG_NAME, "circle")
    assert first.location["x"] < last.location["x"]
    assert first.location["y"] > last.location["y"]


def test_result_filters_at_default_threshold_list_matching_documents(page):
    assert page.get_element("threshold").get_attribute("value") == "10"
    expected_ids = {"TP": "tp", "FP": "fp", "FN": "-fn", "TN": LARGE_ID, "+": "unlabeled"}
    for result, expected_id in expected_ids.items():
        page.click_element(f"#results [value='{result}']")
        assert page.get_texts("#list .id") == [expected_id]
    page.click_element("#results [value='?']")
    assert page.get_texts("#list .id") == [MARKUP]
    assert "The model knows no word of this stay" in page.get_element("prediction").text
    assert not page.get_element("agree").is_displayed()


def test_threshold_change_reclassifies_only_its_label(page):
    page.set_threshold("7")
    expected = ["True positive 2", "False positive 1", "False negative 0", "True negative 1"]
    assert page.get_result_buttons()[1:5] == expected
    page.set_threshold("-3")
    assert page.get_element("threshold").get_attribute("value") == "7"
    page.select_option("label", LABELS[1])
    assert page.get_element("threshold").get_attribute("value") == "30"
    page.select_option("label", "sepsis")
    page.click_element("#reset")
    assert page.get_result_buttons()[1] == "True positive 1"


def test_page_without_labels_filters_by_prediction(page):
    page.open_documents([document._replace(true_labels={}) for document in make_documents()[:5]])
    assert page.get_result_buttons() == ["All predictions 10", "Predicted positive 3", "Predicted negative 7"]
    assert "Recorded" not in page.get_element("prediction").text


def test_page_without_matching_document_says_so_and_ignores_keys(page):
    page.get_element("search").send_keys("FP")
    assert page.get_texts("#list .id") == ["fp"]
    page.get_element("search").send_keys("x", Keys.ESCAPE)
    page.press_keys("ajnc")
    assert page.get_element("empty").is_displayed()
    page.open_documents([])
    assert page.get_element("empty").is_displayed()


def test_keyboard_review_saves_csv_without_formulas_or_note_text(page):
    page.press_keys("a", "jj", "dc", '=1+1, "dad"', Keys.ENTER, "two", Keys.ESCAPE, Keys.DOWN, "aad")
    page.select_option("label", LABELS[1])
    page.press_keys("c", "@only a comment")
    assert page.get_element("progress").text == "3 reviewed, 4 not saved"
    assert page.is_unload_blocked()
    assert list(csv.reader(io.StringIO(page.save_review().decode("utf-8-sig")))) == [
        HEADER.strip().split(","),
        ["tp", "sepsis", "0.9", "0.1", "1", "1", "agree", ""],
        ["fp", "sepsis", "0.1", "0.1", "1", "0", "disagree", '\'=1+1, "dad"\ntwo'],
        ["'-fn", "sepsis", "0.07", "0.1", "0", "1", "disagree", ""],
        [LARGE_ID, f"'{LABELS[1]}", "0.04", "0.3", "0", "", "", "'@only a comment"],
    ]
    assert not page.is_unload_blocked()


def test_sentence_keys_cycle_through_highlights(page):
    assert page.get_texts("mark.selected") == [RAISING_SENTENCE]
    page.press_keys("n")
    assert page.get_texts("mark.selected") == [LOWERING_SENTENCE]
    page.press_keys("npp")
    assert page.get_texts("mark.selected") == [RAISING_SENTENCE]


def test_threshold_that_reverses_prediction_keeps_reviewer_judgement(page):
    page.press_keys("a")
    assert page.get_texts("#verdict [aria-pressed=true]") == ["✓ Agree (yes)"]
    page.set_threshold("95")
    assert page.get_texts("#verdict [aria-pressed=true]") == ["✗ Disagree (yes)"]


def test_load_review_restores_marks_comments_and_thresholds(page):
    page.set_threshold("6.5")
    page.press_keys("dc", "'=é;", Keys.ENTER, '"', Keys.ESCAPE, "jjja", Keys.END, "c", "-empty")
    content = page.save_review()
    page.browser.refresh()
    assert page.get_element("progress").text == "0 reviewed"
    assert page.load_review(content).startswith("Loaded 3 of the 3 rows")
    assert not page.is_unload_blocked()
    assert page.save_review() == content
    page.select_option("review", "Agreed")
    assert page.get_texts("#list .id") == ["-fnsepsis"]


@pytest.mark.parametrize(
    "text",
    [
        (HEADER + ROW).replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        (HEADER + ",,,\n" + ROW + "\n\n").replace(",", "\t"),
        "".join(
            ",".join(line.strip().split(",")[::-1]) + "\n" for line in (HEADER, ROW.replace(",1", ",1.0"))
        ),
        HEADER.upper() + ROW.replace("disagree", " Disagree ").strip(),
    ],
)
def test_load_review_resaved_by_spreadsheet_gives_same_mark(page, text):
    assert page.load_review(text.encode()).startswith("Loaded 1 of the 1 rows")
    assert page.get_texts("#verdict [aria-pressed=true]") == ["✗ Disagree (no)"]
    assert page.get_element("comment").get_attribute("value") == "très bien"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "no column “label”"),
        ((HEADER + ROW).encode("cp1252"), "not UTF-8"),
        ((HEADER + ROW + ROW).encode(), "Rows 2 and 3 review the same prediction"),
        ((HEADER + ROW + ROW.replace("disagree", "maybe")).encode(), "In row 3, review must be"),
        ((HEADER + ROW.replace("très", '"très')).encode(), "Row 2 has an unmatched quotation mark"),
        ((HEADER + ROW.replace("très", "très,")).encode(), "Row 2 has more cells"),
        ((HEADER + ROW.replace("0.1", "10")).encode(), "threshold must be a number from 0 to 1"),
        ((HEADER + ROW.replace("0.9", "0.8")).encode(), "first row 2, match no id, outcome and probability"),
    ],
)
def test_load_review_with_invalid_file_names_cause_and_changes_nothing(page, content, expected):
    assert expected in page.load_review(content)
    assert page.get_element("progress").text == "0 reviewed"


def test_load_review_over_different_mark_asks_first(page):
    page.press_keys("a")
    page.choose_file((HEADER + ROW).encode())
    WebDriverWait(page.browser, 20, 0.02).until(alert_is_present()).dismiss()
    assert page.get_texts("#verdict [aria-pressed=true]") == ["✓ Agree (yes)"]
    assert page.is_unload_blocked()


def test_page_uses_no_storage_and_its_policy_blocks_requests(page):
    page.press_keys("ac", "comment")
    state = """return [localStorage.length, sessionStorage.length, document.cookie, location.hash,
        (await indexedDB.databases()).length, performance.getEntriesByType("resource").length]"""
    assert page.browser.execute_script(state) == [0, 0, "", "", 0, 0]
    request = "return fetch('data:,x').then(() => 'allowed', () => 'blocked')"
    assert page.browser.execute_script(request) == "blocked"
    assert "Content Security Policy" in page.browser.get_log("browser")[0]["message"]


def test_long_list_renders_only_selected_page(page):
    explanation = make_explanation(0.5)
    page.open_documents(ExplainedDocument(index, explanation, {}) for index in range(250))
    assert len(page.get_texts("#list .id")) == 100
    page.click_element("#next-page")
    page.press_keys("k")
    assert page.get_texts("[aria-selected=true] .id") == ["99"]
    page.press_keys(Keys.ESCAPE, Keys.END)
    assert page.get_texts("#list .id") == [str(index) for index in range(200, 250)]
    assert page.get_element("position").text == "250 of 250"
