from dataclasses import replace

import polars as pl
import pytest

from clinical_topics.report import write_report
from clinical_topics.report.latex import to_latex
from clinical_topics.report.table import Table
from helpers.pdflatex import compile_latex, compile_tables
from helpers.simulated_results import simulate_results
from helpers.toy_studies import make_toy_dataset

IN_FLOAT = r"\begin{table}\caption{Test AUC.}\input{auc.tex}\end{table}"


def make_auc_table(label_count, model_count):
    labels = [
        f"Chronic obstructive pulmonary disease and bronchiectasis {index}" for index in range(label_count)
    ]
    cells = ["▲ 0.812\n(0.790 to 0.834)"] * (label_count + 1)
    return pl.DataFrame(
        {"Outcome": [*labels, "Macro"]} | {f"hddm-guided{i}": cells for i in range(model_count)}
    )


def test_to_latex_special_characters_stay_text(tmp_path):
    table = pl.DataFrame(
        {"a": [r"[1] \input{x} & 5% -- <$>", "*two\n\nlines", "β ≥ 2"], "n": [0.12345, None, 1]}
    )
    (tmp_path / "table.tex").write_text(to_latex(Table(table), "#1"), "utf-8")
    overflows, text = compile_tables(tmp_path)
    assert overflows == []
    assert r"[1]\input{x}&5%--<$>0.123*twolinesβ≥21.0#1" in "".join(text.split())


@pytest.mark.parametrize(("label_count", "model_count"), [(0, 1), (25, 5), (300, 2), (3, 14), (25, 14)])
def test_to_latex_any_size_fits_and_keeps_every_cell(tmp_path, label_count, model_count):
    (tmp_path / "auc.tex").write_text(to_latex(Table(make_auc_table(label_count, model_count))), "utf-8")
    overflows, text = compile_tables(tmp_path)
    assert overflows == []
    assert text.count("0.812") == (label_count + 1) * model_count


def test_to_latex_every_height_fits_in_float(tmp_path):
    for label_count in range(8, 30):
        latex = to_latex(Table(make_auc_table(label_count, 3)), "A note. " * 40)
        (tmp_path / f"auc{label_count}.tex").write_text(latex, "utf-8")
    body = r"\clearpage".join(IN_FLOAT.replace("auc.", f"auc{count}.") for count in range(8, 30))
    overflows, text = compile_latex(body, tmp_path)
    assert (overflows, text.count("Macro")) == ([], 22)


def test_to_latex_wide_table_repeats_key_columns():
    table = make_auc_table(1, 14).insert_column(0, pl.Series("Site", ["North", "South"]))
    latex = to_latex(Table(table, text_column_count=2))
    assert latex.count("South & Macro") == latex.count(r"\begin{tabular}") > 1


def test_to_latex_unbreakable_words_fit(tmp_path):
    table = pl.DataFrame({f"{'W' * 40}{index}": ["m_" * 60, "M" * 11] for index in range(5)})
    (tmp_path / "words.tex").write_text(to_latex(Table(table, text_column_count=5), "x" * 300), "utf-8")
    assert compile_tables(tmp_path)[0] == []


def test_write_report_every_latex_file_fits_plain_article(tmp_path):
    names = [f"Chronic obstructive pulmonary disease & bronchiectasis_{index}" for index in range(12)]
    covariates = pl.DataFrame({"sex": ["F", "F", "M", "M"] * 300})
    dataset = replace(make_toy_dataset(1200, names, synthetic=True), covariates=covariates)
    directory = write_report(simulate_results(dataset)[0], tmp_path / "report").parent
    overflows, text = compile_tables(directory)
    assert overflows == []
    assert "Macro" in text
