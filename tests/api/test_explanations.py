"""The `explain` command and its function."""

from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import clinical_topics as ct
from clinical_topics.api import explanations
from clinical_topics.cli import app

COLUMNS = ["label", "rank", "start", "end", "contribution"]


@pytest.fixture
def predictor(notes):
    return ct.train_classifier(notes, "tfidf", labels="angina", output_directory="predictor")


@pytest.fixture
def page_documents(monkeypatch):
    """The documents that the page is given."""
    documents = []
    monkeypatch.setattr(explanations, "write_review_page", lambda _, stream, **__: documents.extend(stream))
    return documents


def test_explain_command_names_source_note_and_writes_private_files(predictor):
    Path("visits.csv").write_text(
        "note_id,visit,time,text\n"
        "b,7,2024-01-02 10:00,Seen. Troponin is up.\n"
        "a,7,2024-01-01 09:00,Fièvre 🙂. Wheeze.\n"
        "c,8,2024-01-01 09:00,\n"
        "d,9,2024-01-03 08:00,Stent.\n",
        "utf-8",
    )
    arguments = "explain predictor visits.csv --unit visit --time time --label angina --out explained"
    result = CliRunner().invoke(app, arguments.split(), catch_exceptions=False)
    assert "Explained 3 documents; 1 had no word" in result.output
    evidence = pl.read_parquet("explained/restricted/evidence.parquet")
    assert evidence.columns == ["visit", *COLUMNS, "note_id", "available_at"]
    assert evidence.drop("label", "contribution").cast({"visit": int}).rows() == [
        (7, 1, 25, 40, "b", datetime(2024, 1, 2, 10)),
        (7, 2, 10, 17, "a", datetime(2024, 1, 1, 9)),
        (9, 1, 0, 6, "d", datetime(2024, 1, 3, 8)),
    ]
    assert evidence["contribution"].sign().to_list() == [1, -1, 1]
    assert sorted(path.name for path in Path("explained").iterdir()) == ["manifest.json", "restricted"]
    for name in "evidence.parquet", "index.html":
        assert Path("explained/restricted", name).stat().st_mode & 0o777 == 0o600


def test_write_explanations_in_small_chunks_gives_same_rows_and_true_labels(
    notes, predictor, page_documents, monkeypatch
):
    expected = pl.read_parquet(
        ct.write_explanations(predictor, ct.read_dataset(notes, labels="angina"), "a").path
    )
    monkeypatch.setattr(explanations, "_DOCUMENTS_PER_WRITE", 7)
    assert_frame_equal(
        pl.read_parquet(ct.write_explanations("predictor", notes, "b", labels="angina").path), expected
    )
    assert expected.columns == ["doc_id", *COLUMNS]
    labels = [(identifier, {"angina": value}) for identifier, value in notes["doc_id", "angina"].rows()]
    assert [(document.id, document.true_labels) for document in page_documents] == labels * 2


def test_write_explanations_with_other_labels_raises_only_if_they_were_requested(notes, predictor, caplog):
    table = notes.head(6).with_columns(label=pl.Series(list("abcabc")))
    assert ct.write_explanations(predictor, table, "explained").document_count == 6
    assert "will not show true labels" in caplog.text
    with pytest.raises(ct.InputError, match="none of the predictor's labels"):
        ct.write_explanations(predictor, table, "explained", labels="label")


def test_write_explanations_with_markup_needs_a_choice_of_text(predictor):
    table = pl.DataFrame({"text": ["<html><body><p>Stent.</p></body></html>"]})
    with pytest.raises(ct.InputError, match="--markup strip"):
        ct.write_explanations(predictor, table, "explained")
    assert not Path("explained").exists()
    evidence = pl.read_parquet(ct.write_explanations(predictor, table, "explained", markup="strip").path)
    [(start, end)] = evidence["start", "end"].rows()
    assert ct.read_dataset(table, with_labels=False).texts[0][start:end] == "Stent."


def test_write_explanations_replaces_own_output_but_not_added_files(notes, predictor):
    for _ in range(2):
        ct.write_explanations(predictor, notes.head(3), "explained")
    Path("explained/restricted/review.csv").write_text("mine")
    with pytest.raises(ct.InputError, match=r"review\.csv"):
        ct.write_explanations(predictor, notes.head(3), "explained")
    assert Path("explained/restricted/review.csv").read_text() == "mine"


def test_write_explanations_omits_hidden_topics_and_uses_given_names(notes, page_documents):
    predictor = ct.train_classifier(notes, ct.LDA(3, sweeps=30), labels="angina", output_directory="lda")
    names = pl.read_csv(ct.write_topic_names(predictor.get_topic_model(), "names.csv"))
    edits = {"name": pl.Series(["First", "Second", "Third"]), "hide": pl.Series([None, "yes", None])}
    names.with_columns(**edits).write_csv("names.csv")
    ct.write_explanations("lda", notes.head(3), "explained", names="names.csv")
    branches = [branch for each in page_documents for branch in each.explanation["angina"].topics]
    assert {(branch.topic, branch.path) for branch in branches} == {
        ("topic_0", ("First",)),
        ("topic_2", ("Third",)),
    }


def test_write_explanations_of_only_positive_documents_keeps_true_labels(notes, predictor, page_documents):
    ct.write_explanations(predictor, notes.filter("angina").head(2), "explained", labels="angina")
    assert [document.true_labels for document in page_documents] == [{"angina": 1}] * 2


@pytest.mark.parametrize(
    ("classes", "training_options", "cells", "options", "expected"),
    [
        (["died", "alive"], {"positive_label": "died"}, ["Died", None], {}, [{"y=died": 1}, {}]),
        (
            ["died", "alive"],
            {"positive_label": "died"},
            ["alive"],
            {"positive_label": "died"},
            [{"y=died": 0}],
        ),
        ([1, 2], {"positive_label": "2"}, [1], {}, [{"y=2": 0}]),
        (["yes", "no"], {"positive_label": "no"}, ["no"], {}, [{"y=0": 1}]),
        (["a", "b", "c"], {}, ["b", None], {}, [{"a": 0, "b": 1, "c": 0}, {}]),
        ([0, 1, 2], {}, [1.0, 0.0], {}, [{"0": 0, "1": 1, "2": 0}, {"0": 1, "1": 0, "2": 0}]),
        ([["a"], ["b"], []], {}, [["b"], None], {}, [{"a": 0, "b": 1}, {}]),
        ([["a"], ["b"], []], {}, ["[]", None], {}, [{"a": 0, "b": 0}, {}]),
    ],
)
def test_write_explanations_of_rows_without_some_classes_reads_labels_as_in_training(
    notes, page_documents, classes, training_options, cells, options, expected
):
    table = notes.with_columns(y=pl.Series(classes * (len(notes) // len(classes))))
    predictor = ct.train_classifier(table, "tfidf", labels="y", **training_options)
    sample = notes.head(len(cells)).with_columns(y=pl.Series(cells))
    ct.write_explanations(predictor, sample, "explained", labels="y", **options)
    assert [document.true_labels for document in page_documents] == expected


def test_write_explanations_of_one_class_with_other_positive_label_raises(notes):
    table = notes.with_columns(y=pl.Series(["died", "alive"] * 60))
    predictor = ct.train_classifier(table, "tfidf", labels="y", positive_label="died")
    with pytest.raises(ct.InputError, match="--positive-label"):
        ct.write_explanations(predictor, table.head(1), "explained", labels="y", positive_label="alive")
