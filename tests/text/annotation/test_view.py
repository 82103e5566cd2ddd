import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from clinical_topics.text.annotation import (
    IS_ATTACHED,
    IS_CAPITALIZED,
    IS_UPPER_CASE,
    NUMBER,
    PLACEHOLDER,
    SPAN,
    SYMBOL,
    WORD,
    annotate_texts,
    annotator,
)

FRAGMENTS = [
    *[
        "no",
        "No",
        "denies",
        "Denies:",
        "fever",
        "Cough",
        "or",
        "of",
        "negative",
        "mother",
        "Dr",
        "A",
        "1",
        "2.5",
    ],
    *[
        "Family History",
        "ALLERGIES",
        "Lungs",
        "Vitals:",
        "LOCAL",
        "yes",
        "[**",
        "**]",
        "___",
        "MM/DD/",
        "YYYY",
    ],
    *"  \n\n..,::;-+/?()\0'\u00e9\u0301\u80ba\u2026\u00bd",
]
TEXTS = st.lists(st.tuples(st.sampled_from(FRAGMENTS), st.sampled_from(["", " "])).map("".join), max_size=12)


def list_forms(text, language="en"):
    tokens = annotate_texts(pl.Series([text]), language)
    return [tokens.forms[index] for index in tokens.ids]


def describe_view(tokens):
    return (
        [(tokens.forms[index], tokens.form_kinds[index]) for index in tokens.ids],
        [tokens.sections[index] for index in tokens.sentence_sections],
        *(array.tolist() for array in (tokens.flags, tokens.sentence_offsets, tokens.sentence_spans)),
        tokens.document_offsets.tolist(),
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("BP 120/80, 3/12, 9.0% .5", "bp 120/80 , 3/12 , 9.0 % .5"),
        ("40mg 2.5x3.0cm HER2+ I50.9", "40 mg 2.5 x 3.0 cm her2 + i50.9"),
        ("B\u2011cell doesn\u2019t \ufb01brosis CAFE\u0301", "b - cell doesn't fibrosis caf\u00e9"),
        ("\u80ba\u708e\uff17\u5929", "\u80ba \u708e 7 \u5929"),
        ("[**Name (NI) 1**] ____ XXXX xyz *** {{a b}} [PATIENT NAME] <DATE> @AGE@", " ".join(["___"] * 9)),
        ("on MM/DD/YYYY, 5 mm [NEGATIVE] <5", "on ___ ___ ___ ___ ___ , 5 mm [ negative ] < 5"),
    ],
)
def test_annotate_texts_gives_expected_forms(text, expected):
    assert list_forms(text) == expected.split()


def test_annotate_texts_french_splits_elisions():
    assert list_forms("l'aorte", "fr") == ["l'", "aorte"]


def test_annotate_texts_records_kind_case_and_attachment():
    tokens = annotate_texts(pl.Series(["Type II-3 XXXX"]))
    assert tokens.form_kinds[tokens.ids].tolist() == [WORD, WORD, SYMBOL, NUMBER, PLACEHOLDER]
    flags = tokens.flags & (IS_CAPITALIZED | IS_UPPER_CASE | IS_ATTACHED)
    assert flags[:4].tolist() == [IS_CAPITALIZED, IS_CAPITALIZED | IS_UPPER_CASE, IS_ATTACHED, IS_ATTACHED]


def test_annotate_texts_many_forms_keeps_them_distinct():
    words = [f"w{index}" for index in range(20_000)]
    assert list_forms(" ".join(words * 2)) == words * 2


def test_annotate_texts_spans_become_single_tokens(monkeypatch):
    monkeypatch.setattr(annotator, "_BLOCK_BYTES", 10)
    spans = pl.DataFrame({"row": [0, 1], "start": [3, 0], "end": [16, 20], "form": ["C1", "C2"]})
    tokens = annotate_texts(pl.Series(["No heart failure. Well", "sepsis without shock today"]), spans=spans)
    assert [tokens.forms[index] for index in tokens.ids] == ["no", "C1", ".", "well", "C2", "today"]
    assert tokens.assertions[[1, 4, 5]].tolist() == [1, 0, 0]
    assert tokens.form_kinds[tokens.ids[[1, 4]]].tolist() == [SPAN, SPAN]
    assert tokens.sentence_offsets.tolist() == [0, 3, 4, 6]


@settings(max_examples=150, deadline=None)
@example(["no", "LOCAL"], "en")
@example(["ALLERGIES", "LOCAL"], "en")
@example(["Lungs:", "no fever"], "en")
@given(st.lists(TEXTS.map("".join), min_size=1, max_size=6), st.sampled_from(["en", "fr", "none"]))
def test_annotate_texts_each_text_is_independent_of_others(texts, language):
    tokens = annotate_texts(pl.Series(texts), language)
    assert np.all(np.diff(tokens.sentence_offsets) > 0)
    rows = np.arange(len(texts))[::-1]
    assert describe_view(tokens[rows]) == describe_view(annotate_texts(pl.Series(texts[::-1]), language))
    assert describe_view(tokens[rows[:1]]) == describe_view(annotate_texts(pl.Series(texts[-1:]), language))


def test_repr_omits_text():
    assert "hopewell" not in repr(annotate_texts(pl.Series(["hopewell"])))
