from dataclasses import replace
from datetime import datetime
from html.parser import HTMLParser

from clinical_topics.classifiers.explanations.results import ExplainedDocument, Note
from helpers.toy_explanations import (
    LABELS,
    LOWERING_SENTENCE,
    MARKUP,
    RAISING_SENTENCE,
    make_explanation,
    make_unknown_explanation,
)


class ParsedDisplay(HTMLParser):
    def __init__(self, explanation):
        super().__init__()
        self.tags = set()
        self.highlights = []
        self.text = ""
        self.feed(explanation._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "mark":
            self.highlight_start = len(self.text)

    def handle_endtag(self, tag):
        if tag == "mark":
            self.highlights.append(self.text[self.highlight_start :])

    def handle_data(self, data):
        self.text += data


def test_repr_html_highlights_sentences_and_escapes_text():
    display = ParsedDisplay(make_explanation(0.9))
    assert display.highlights == [f"▼ -0.69 {LOWERING_SENTENCE}", *[f"▲ +1.10 {RAISING_SENTENCE}"] * 2]
    assert not display.tags & {"script", "img", "style"}
    assert f"😀😀 {MARKUP}\r\n" in display.text
    assert f"infection → {MARKUP} (topic_7)" in display.text
    assert "Note 1 2101-03-04 05:06 · probability 2.0%" in display.text


def test_repr_html_lists_most_probable_label_first():
    assert (
        ParsedDisplay(make_explanation(0.2, 0.7)).text.strip().startswith(f"{LABELS[1]}: probability 70.0%")
    )


def test_repr_html_without_known_word_shows_no_probability():
    assert "sepsis: probability none" in ParsedDisplay(make_unknown_explanation()).text


def test_repr_omits_note_text():
    explanation = make_explanation(0.9)
    assert "fever" not in f"{explanation!r} {explanation} {explanation['sepsis']!r}"


def test_repr_omits_ids_and_times():
    note = Note(0, 5, "note-17", datetime(2101, 3, 4))
    document = ExplainedDocument("stay-42", replace(make_explanation(0.9), notes=(note,)), {})
    assert repr(note) == "Note(start=0, end=5)"
    assert "stay-42" not in repr(document)
