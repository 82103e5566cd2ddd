import polars as pl

from clinical_topics.plotting import NotebookFigure, use_figure_style
from clinical_topics.report.export import write_csv, write_figure
from clinical_topics.report.settings import redact_settings


def test_write_csv_formula_in_cell_or_heading_is_escaped(tmp_path):
    write_csv(pl.DataFrame({"=a": ["@b", " -c", "6-7"], "n": [-1, None, 2]}), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == "'=a,n\n'@b,-1\n' -c,\n6-7,2\n"


def test_write_figure_same_drawing_gives_same_bytes(tmp_path):
    @use_figure_style()
    def draw_figure():
        figure = NotebookFigure(layout="constrained")
        figure.subplots().set_title(r"$\nosuch$")
        return figure

    assert write_figure(draw_figure(), tmp_path / "a") == write_figure(draw_figure(), tmp_path / "b")
    assert (tmp_path / "a.pdf").read_bytes() == (tmp_path / "b.pdf").read_bytes()
    assert b"Date" not in (tmp_path / "a.pdf").read_bytes()


def test_redact_settings_word_lists_and_directories_are_removed(tmp_path):
    settings = {
        "vocabulary": ["smith"],
        "seed_words": [["smith", "jones"], ["brown"]],
        "weights": {"smith": 2},
        "vectors": str(tmp_path / "v.txt"),
        "pipeline": "Embedder(path='/home/smith/v.txt')",
        "topics": (4, 8),
        "fitted_on": {"groups": 9, "best_params": {"vocabulary": ["smith"]}},
    }
    assert redact_settings(settings) == {
        "vocabulary": "1 listed words",
        "seed_words": ["2 listed words", "1 listed words"],
        "weights": "1 entries",
        "vectors": "v.txt",
        "pipeline": "Embedder(path='v.txt')",
        "topics": [4, 8],
        "fitted_on": {"groups": "fewer than 11", "best_params": {"vocabulary": "1 listed words"}},
    }


def test_redact_settings_grid_lists_candidates_without_first_candidates_hash():
    grid = {"encoder": ["org/a", "org/b"]}
    assert redact_settings(grid | {"encoder_commit_hash": "c0ffee", "grid": grid}) == {
        "encoder": {"grid": ["org/a", "org/b"]}
    }
