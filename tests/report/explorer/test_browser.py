"""The explorer's page with 200 topics, in Chromium."""

from copy import copy
from dataclasses import replace
from xml.etree import ElementTree

import polars as pl
import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from clinical_topics.plotting import SYNTHETIC_NOTICE
from clinical_topics.report.explorer import explore, write_explorer
from helpers.chromium import BrowserPage
from helpers.toy_topics import MARKUP


class ExplorerPage(BrowserPage):
    @property
    def row_names(self):
        return self.get_texts("#tree .name")

    @property
    def selected_topic(self):
        [heading] = self.get_texts("#detail h2")
        name = heading.split()[0]
        assert self.get_texts("[aria-selected=true] .name") == [name]
        return name


@pytest.fixture
def page(browser, explorer_directory):
    browser.get("about:blank")  # A change of the fragment alone would keep the previous test's state.
    browser.get((explorer_directory / "report/index.html").as_uri())
    yield ExplorerPage(browser)
    assert browser.get_log("browser") == []  # No script error and no Content Security Policy violation.


def test_keyboard_navigates_and_collapses_tree(page):
    assert (len(page.row_names), len(page.get_texts("#map div"))) == (40, 200)
    page.press_keys("3")
    rows = page.row_names
    assert len(rows) == 200
    page.press_keys(Keys.END)
    assert page.selected_topic == rows[-1]
    assert page.browser.execute_script("return document.getElementById('tree').scrollTop") > 0
    page.press_keys(Keys.LEFT, Keys.LEFT)
    assert (page.selected_topic, len(page.row_names)) == (rows[-6], 195)
    page.press_keys("1")
    assert (page.selected_topic, len(page.row_names)) == (rows[-25], 8)
    page.press_keys(Keys.HOME, Keys.RIGHT, Keys.RIGHT, Keys.DOWN)
    assert (page.selected_topic, len(page.row_names)) == (rows[7], 12)


def test_search_shows_matches_under_ancestors(page):
    page.press_keys("/", "LEAF77c")
    assert page.row_names == ["topic_3", "topic_23", "topic_117"]
    assert page.get_texts("#status") == ["2 of 200 topics match"]
    assert page.get_texts("#tree mark") == ["leaf77c"] * 2
    page.press_keys(Keys.ENTER, Keys.END)
    assert page.selected_topic == "topic_117"
    page.press_keys("/", "eaf77c", Keys.ENTER, Keys.DOWN, Keys.RIGHT)
    assert (page.row_names, page.get_texts("#status")) == ([], ["0 of 200 topics match"])
    page.press_keys(Keys.ESCAPE)
    assert page.selected_topic == "topic_117"
    assert len(page.row_names) > 40


def test_label_with_markup_ranks_tree_and_stays_text(page):
    page.press_keys("]]")
    assert (page.selected_topic, page.row_names[:3]) == ("topic_117", ["topic_3", "topic_23", "topic_117"])
    assert page.get_texts("[aria-selected=true] .auc") == ["1.00"]
    assert page.get_texts("[aria-pressed=true] > :first-child") == [MARKUP]
    assert page.get_texts("option:checked") == [MARKUP]
    assert (page.get_texts("img"), page.get_texts("blockquote")) == ([], [])
    assert page.browser.title == "toy.csv: topics (synthetic)"


def test_mouse_collapses_selects_and_searches(page):
    page.click_element("#row-topic_0 .expander")
    assert (page.selected_topic, len(page.row_names)) == ("topic_0", 36)
    page.click_element("#map [title^='topic_42 ']")
    assert page.selected_topic == "topic_42"
    page.click_element("#detail [title='Search for leaf2a']")
    assert page.browser.find_element(By.ID, "search").get_property("value") == "leaf2a"
    assert page.selected_topic == "topic_42"


def test_examples_with_markup_stay_text_and_are_of_distinct_patients(page, explorer_directory):
    page.browser.get((explorer_directory / "restricted/index.html").as_uri())
    page.press_keys("/", "topic_117")
    assert page.get_texts("blockquote small") == [
        f"document note{index} · 100.0% this topic" for index in (154, 474)
    ]
    assert page.get_texts("blockquote mark") == ["leaf77a", "leaf77b", "Leaf77c"] * 2
    assert MARKUP in page.get_texts("blockquote")[0]
    assert page.get_texts("img") == []


def test_renamed_topic_is_searchable_text_and_skips_hidden_parent(browser, exploration, tmp_path):
    model = copy(exploration.model)
    model.store_topic_edits({117: f"Sepsis {MARKUP}"}, [0, 23])
    path = write_explorer(explore(model, exploration.dataset), tmp_path / "out", branches=["topic_117"])
    browser.get(path.as_uri())
    page = ExplorerPage(browser)
    assert len(page.get_texts("#map div")) == 198
    page.press_keys("/", "sepsis")
    assert page.row_names == ["topic_3", "topic_117"]
    assert page.get_texts("#detail h2") == [f"topic_117 (Sepsis {MARKUP})"]
    assert browser.get_log("browser") == []


def test_click_on_selected_row_does_not_collapse(page):
    page.click_element("#row-topic_0 .name")
    page.click_element("#row-topic_0")
    assert (page.selected_topic, len(page.row_names)) == ("topic_0", 40)


def test_label_lists_ten_highest_aucs_of_all_levels(page, exploration):
    page.press_keys("]]")
    expected = sorted(exploration.auc[:, 1], reverse=True)[:10]
    assert list(map(float, page.get_texts("#top .auc"))) == pytest.approx(expected, abs=0.0051)
    assert page.get_texts("#top .name")[:3] == ["topic_117", "topic_23", "topic_3"]
    page.click_element("#top .row:nth-child(2)")
    assert page.selected_topic == "topic_23"


def test_search_exact_word_precedes_longer_words(browser, exploration, tmp_path):
    topics = exploration.topics.to_dicts()
    for index, words in {0: ["knees"], 9: ["knee pain"], 150: ["hip", "knee"], 199: ["knee"]}.items():
        topics[index] |= {"words": words, "weights": [0.1] * len(words)}
    edited = replace(exploration, topics=pl.DataFrame(topics))
    browser.get(write_explorer(edited, tmp_path / "out", branches=["topic_117"]).as_uri())
    page = ExplorerPage(browser)
    page.press_keys("/", "knee")
    assert page.get_texts("#top .name") == ["topic_199", "topic_150", "topic_9", "topic_0"]
    assert page.selected_topic == page.row_names[2] == "topic_199"


def test_search_label_name_offers_ranking_by_it(page):
    page.press_keys("/", "branch fir")
    page.click_element("#label-matches button")
    assert (page.get_texts("option:checked"), page.selected_topic) == (["first branch"], "topic_0")


def test_reload_restores_topic_label_and_search(page):
    page.press_keys("]]/", "leaf7", Keys.ENTER, Keys.DOWN, Keys.DOWN)
    expected = (page.selected_topic, page.get_texts("#status"), [MARKUP])
    page.browser.refresh()
    assert (page.selected_topic, page.get_texts("#status"), page.get_texts("option:checked")) == expected


def test_saved_branch_has_its_topics_label_and_aucs_but_no_note(page, explorer_directory, tmp_path):
    page.browser.get((explorer_directory / "restricted/index.html").as_uri())
    behavior = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", behavior)
    page.press_keys("]]", Keys.LEFT)
    page.click_element("[data-save=branch]")
    WebDriverWait(page.browser, 20).until(lambda _: (tmp_path / "topic_23.svg").exists())
    texts = list(ElementTree.parse(tmp_path / "topic_23.svg").getroot().itertext())
    names = [text.split()[0] for text in texts if text.startswith("topic_")]
    assert names[:3] == ["topic_3", "topic_23", "topic_117"]
    assert sorted(names[2:]) == [f"topic_{index}" for index in range(115, 120)]
    assert MARKUP in " ".join(texts[:2]) and "1.00" in texts and texts[-1] == SYNTHETIC_NOTICE
    assert "Seen today" not in "".join(texts)


def test_printed_branch_is_alone_on_the_page(page):
    page.browser.execute_script("window.print = () => {}")
    page.click_element("[data-print=branch]")
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    script = "return [...document.body.children].filter((e) => e.checkVisibility()).map((e) => e.id)"
    visible_ids = page.browser.execute_script(script)
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert visible_ids == ["printed-figure"]
