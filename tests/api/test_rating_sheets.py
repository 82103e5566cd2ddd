import zipfile
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import clinical_topics as ct
from clinical_topics.cli import app
from clinical_topics.topics.intrusion import TERM_COLUMNS
from helpers.toy_topics import ToyTree, make_toy_notes


@pytest.fixture(scope="module")
def model():
    notes = make_toy_notes()
    return ToyTree().fit(notes.texts, groups=notes.groups)


@pytest.fixture
def key(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ct.write_rating_sheet(model, "review", topics=12)
    return pl.read_csv("review/key.csv")


@pytest.fixture
def sheet(key):
    """The written sheet, with every intruder found and named, and every rating 3."""
    blank = pl.read_excel("review/sheet.xlsx", read_options={"header_row": 4}, drop_empty_cols=False)
    assert blank.columns == ["item", *TERM_COLUMNS, "intruder", "rating"]
    return blank.with_columns(intruder=pl.concat_list(TERM_COLUMNS).list.get(key["answer"] - 1), rating=3)


def test_write_rating_sheet_items_have_five_topic_terms_and_one_intruder(model, key):
    assert key["topic"].n_unique() == 12
    assert key["answer"].n_unique() > 3
    for row in key.to_dicts():
        terms = [row[column] for column in TERM_COLUMNS]
        topic = int(row["topic"].removeprefix("topic_"))
        intruder = terms.pop(row["answer"] - 1)
        assert set(terms) == set(model.top_words(5, model.displayable_words_)[topic])
        assert model.components_[topic, model.vocabulary_[intruder]] < 1e-6
    with zipfile.ZipFile("review/sheet.xlsx") as workbook:
        content = b"".join(map(workbook.read, workbook.namelist()))
    assert not any(text in content for text in (b"zebedee", b"topic_", b"toy"))


def test_write_rating_sheet_same_seed_gives_same_file_and_keeps_edits(model, sheet, tmp_path):
    assert (
        ct.write_rating_sheet(model, "again", topics=12).read_bytes()
        == (tmp_path / "review/sheet.xlsx").read_bytes()
    )
    sheet.write_excel("review/sheet.xlsx")
    with pytest.raises(ct.InputError, match=r"sheet.xlsx \(edited\)"):
        ct.write_rating_sheet(model, "review")
    assert ct.score_rating_sheets("review", "review/sheet.xlsx").summary["precision"].item() == 1


def test_write_rating_sheet_single_topic_raises(notes):
    with pytest.raises(ct.InputError, match="at least 2 topics"):
        ct.write_rating_sheet(ct.LDA(1, sweeps=1).fit(notes["text"]), "review")


def test_score_sheets_resaved_sorted_and_partly_blank_give_expected_scores(key, sheet):
    sheet.sort("term_1").with_columns(pl.col("intruder").str.to_uppercase()).write_excel("first.xlsx")
    wrong = key["answer"] % 6 + 1
    second = sheet.with_columns(intruder=pl.concat([wrong[:3], key["answer"][3:6]]).extend_constant(None, 6))
    second = second.with_columns(rating=pl.lit("1,0"))[:9].reverse()
    second.select(reversed(second.columns)).write_csv("second.csv", separator=";", include_bom=True)
    arguments = ["score-sheets", "review", "first.xlsx", "second.csv", "--out", "scores"]
    assert "0.88 (" in CliRunner().invoke(app, arguments, catch_exceptions=False).output
    summary = pl.read_csv("scores/summary.csv").row(0, named=True)
    assert (summary["raters"], summary["topics"], summary["answers"]) == (2, 12, 18)
    assert summary["precision"] == (3 * 0.5 + 9) / 12
    assert summary["rating"] == (9 * 2 + 3 * 3) / 12
    assert summary["rating_alpha"] == pytest.approx(1 - 17 / 9)
    assert summary["p_value"] < 1e-5
    topics = pl.read_csv("scores/topics.csv")
    assert set(topics.filter(precision=0.5)["topic"]) == set(key["topic"][:3])


@pytest.mark.parametrize("separator", [",", ";"])
def test_score_rating_sheets_workbook_saved_as_csv_skips_instructions(sheet, separator):
    cells = pl.read_excel("review/sheet.xlsx", has_header=False, drop_empty_rows=False)
    instructions = cells[:4].write_csv(include_header=False, separator=separator)
    Path("saved.csv").write_text(instructions + sheet.write_csv(separator=separator), encoding="utf-8-sig")
    assert ct.score_rating_sheets("review", "saved.csv").summary["answers", "precision"].row(0) == (12, 1)


def test_score_rating_sheets_only_ratings_leave_precision_undefined(sheet):
    summary = ct.score_rating_sheets("review", sheet.with_columns(intruder=None)).summary
    assert summary["precision", "rating", "rating_alpha"].row(0) == (None, 3, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("item").reverse(), "sorted or moved without the others"),
        (pl.col("intruder").reverse(), "must be one term of that row"),
        (pl.lit("7").alias("intruder"), "is '7'"),
        (pl.lit("2.5").alias("rating"), "whole number from 1 to 3"),
        (pl.lit(None).alias("item"), "row with no item"),
        (pl.col("intruder", "rating").filter(False).first(), "has no answers"),
    ],
)
def test_score_rating_sheets_invalid_sheet_raises(sheet, change, message):
    with pytest.raises(ct.InputError, match=message):
        ct.score_rating_sheets("review", sheet.with_columns(change))


def test_score_rating_sheets_other_key_or_repeated_rater_raises(model, sheet):
    ct.write_rating_sheet(model, "other", topics=12, seed=1)
    sheet.write_csv("sheet.csv")
    with pytest.raises(ct.InputError, match="which the key lacks"):
        ct.score_rating_sheets("other", "sheet.csv")
    with pytest.raises(ct.InputError, match="given twice"):
        ct.score_rating_sheets("review", ["sheet.csv", "./sheet.csv"])
    with pytest.raises(ct.InputError, match="file of their own"):
        ct.score_rating_sheets("review", pl.concat([sheet, sheet]))
    with pytest.raises(ct.InputError, match="no column 'answer'"):
        ct.score_rating_sheets("sheet.csv", "review/key.csv")


def test_write_rating_sheet_replaces_only_an_equal_key(model, key):
    ct.write_rating_sheet(model, "review", topics=12)
    with pytest.raises(ct.InputError, match="key of another sheet"):
        ct.write_rating_sheet(model, "review", topics=12, seed=1)
    assert pl.read_csv("review/key.csv").equals(key)


def test_score_rating_sheets_copy_of_a_sheet_logs_warning(sheet, caplog):
    ct.score_rating_sheets("review", [sheet, sheet.with_columns(rating=2)])
    assert "identical" not in caplog.text
    ct.score_rating_sheets("review", [sheet, sheet.with_columns(rating=2), sheet.reverse()])
    assert "Sheets 1 and 3" in caplog.text
