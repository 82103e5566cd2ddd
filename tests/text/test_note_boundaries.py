"""Tests that each note of a joined document is read on its own."""

import polars as pl
import pytest

from clinical_topics import TFIDF, Corpus, Tokenizer, train_classifier, write_concepts, write_features
from clinical_topics.classifiers.explanations.explainer import explain_documents
from clinical_topics.data import read_dataset
from clinical_topics.text.concepts import Mentions, Terminology
from clinical_topics.text.term_counter import TermCounter

ENDINGS = [
    "Denies:",
    "Family History:",
    "Family history: diabetes.",
    "No evidence of",
    "Negative for:\n- rash",
]


def join_notes(*notes):
    frame = pl.DataFrame({"visit": 1, "text": list(notes)})
    return read_dataset(frame, unit="visit", with_labels=False)


def count_terms(dataset, terms, **settings):
    counter = TermCounter(Tokenizer(**settings), terms)
    return counter.count_terms(Corpus(dataset.texts, notes=dataset.notes)).toarray()[0].tolist()


@pytest.fixture
def terminology_path(tmp_path):
    (tmp_path / "terms.csv").write_text("concept,alias\nC1,pneumonia\n")
    return tmp_path / "terms.csv"


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("plain_words", [False, True])
def test_count_terms_heading_that_ends_a_note_does_not_govern_next_note(ending, plain_words):
    dataset = join_notes(f"Seen today.\n{ending}", "- pneumonia")
    assert count_terms(dataset, ["pneumonia"], plain_words=plain_words, drop_sections=["family history"]) == [
        1
    ]


def test_count_terms_heading_governs_across_blank_line_within_a_note():
    assert count_terms(join_notes("Well.", "Denies:\n\npneumonia"), ["no pneumonia", "pneumonia"]) == [1, 0]


def test_concepts_heading_that_ends_a_note_does_not_govern_next_note(terminology_path, tmp_path):
    dataset = join_notes("Denies:", "pneumonia")
    terminology = Terminology.open(terminology_path)
    assert count_terms(dataset, ["C1:present"], terminology=terminology) == [1]
    mentions = Mentions.read(pl.DataFrame({"doc_id": 1, "start": 9, "end": 18, "cui": "C1"}), dataset)
    assert count_terms(dataset, ["C1:present"], terminology=mentions) == [1]
    summary = write_concepts(dataset, tmp_path / "concepts.parquet", terminology=terminology_path)
    assert pl.read_parquet(summary.path)["start", "assertion"].rows() == [(9, "present")]


def test_count_terms_format_1_rules_ignore_note_boundaries(terminology_path):
    dataset = join_notes("Denies:", "pneumonia")
    tokenizer = Tokenizer(terminology=Terminology.open(terminology_path), plain_words=True, linker_version=1)
    with_notes = Corpus(dataset.texts, notes=dataset.notes).get_tokens(tokenizer)
    assert with_notes.terms == Corpus(dataset.texts).get_tokens(tokenizer).terms


def test_write_features_reads_each_note_on_its_own(tmp_path):
    model = TFIDF().fit(["Pneumonia", "No pneumonia"] * 4)
    summary = write_features(model, join_notes("Denies:", "pneumonia"), tmp_path / "features.parquet")
    assert pl.read_parquet(summary.path)["words"].to_list() == [["pneumonia"]]


def test_train_and_explain_read_each_note_on_its_own():
    rows = [
        (visit, visit % 2, text)
        for visit in range(60)
        for text in (f"Bed {visit}. Denies:", "pneumonia" if visit % 2 else "fracture")
    ]
    frame = pl.DataFrame(rows, ["visit", "label", "text"], orient="row")
    dataset = read_dataset(frame, unit="visit")
    predictor = train_classifier(dataset, TFIDF(tokenizer=Tokenizer(disable=["boilerplate"])))
    assert "pneumonia" in predictor.term_counter_.terms
    assert "no pneumonia" not in predictor.term_counter_.terms
    [explanation] = explain_documents(predictor, dataset.texts[1:2], notes=dataset.notes[1:2])
    [label] = explanation.labels.values()
    assert explanation.text == dataset.texts[1]
    expected = predictor.predict_proba(Corpus(dataset.texts, notes=dataset.notes))[1, -1]
    assert label.probability == pytest.approx(expected, abs=1e-5)
