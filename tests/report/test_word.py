import docx
import polars as pl

from clinical_topics.report.section import Section
from clinical_topics.report.table import Table
from clinical_topics.report.word import write_word_file

MARKUP = "<w:p> & \x07{x}"


def make_sections(model_count):
    models = {f"model{index}": ["0.812\n(0.790 to 0.834)", None] for index in range(model_count)}
    cells = pl.DataFrame({"Outcome": [MARKUP, "Macro"]} | models)
    tables = {"auc": Table(cells, cells, "A note.", caption="Test AUC"), "data_only": Table(cells)}
    return [Section("AUC", "", tables), Section("Sites", "", {"sites": Table(cells, cells[:, :2])})]


def test_write_word_file_has_methods_captions_and_literal_cells(tmp_path):
    write_word_file(tmp_path / "report.docx", "notes.csv", "One.\n\nTwo.", make_sections(1), "Synthetic")
    document = docx.Document(tmp_path / "report.docx")
    texts = [paragraph.text for paragraph in document.paragraphs if paragraph.text]
    expected = [
        "notes.csv",
        "Methods",
        "One.",
        "Two.",
        "Tables",
        "Table 1. Test AUC",
        "A note.",
        "Table 2. Sites",
    ]
    assert texts == expected
    assert [[cell.text for cell in row.cells] for row in document.tables[0].rows] == [
        ["Outcome", "model0"],
        ["<w:p> &  {x}", "0.812\n(0.790 to 0.834)"],
        ["Macro", ""],
    ]
    assert document.sections[0].header.paragraphs[0].text == "Synthetic"


def test_write_word_file_wide_table_is_divided_within_margins(tmp_path):
    write_word_file(tmp_path / "report.docx", "notes.csv", "", make_sections(20))
    document = docx.Document(tmp_path / "report.docx")
    headings = [[cell.text for cell in table.rows[0].cells] for table in document.tables[:-1]]
    assert len(headings) > 1
    assert {row[0] for row in headings} == {"Outcome"}
    assert [text for row in headings for text in row[1:]] == [f"model{index}" for index in range(20)]
    page = document.sections[0]
    line_width = page.page_width - page.left_margin - page.right_margin
    assert all(sum(column.width for column in table.columns) <= line_width for table in document.tables)


def test_write_word_file_later_time_gives_same_bytes(tmp_path, monkeypatch):
    write_word_file(tmp_path / "a.docx", "notes.csv", "", make_sections(1))
    monkeypatch.setattr("time.time", lambda: 2e9)
    write_word_file(tmp_path / "b.docx", "notes.csv", "", make_sections(1))
    assert (tmp_path / "a.docx").read_bytes() == (tmp_path / "b.docx").read_bytes()


def test_write_word_file_group_headings_span_rows(tmp_path):
    cells = pl.DataFrame({"Outcome": ["Sepsis", None], "Model": ["lda", "hddm"], "AUC": ["0.7", "0.8"]})
    table = Table(cells, cells, text_column_count=2, has_group_headings=True)
    write_word_file(tmp_path / "report.docx", "notes.csv", "", [Section("AUC", "", {"auc": table})])
    rows = [
        [cell.text for cell in row.cells] for row in docx.Document(tmp_path / "report.docx").tables[0].rows
    ]
    assert rows == [["Model", "AUC"], ["Sepsis", "Sepsis"], ["lda", "0.7"], ["hddm", "0.8"]]
