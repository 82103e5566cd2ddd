import subprocess
import sys

from matplotlib.image import imread

from clinical_topics.plotting import NotebookFigure, wrap_label


def test_notebook_figure_renders_png_without_importing_pyplot():
    """Only a figure that pyplot manages would be displayed a second time at the end of a cell."""
    code = """
import sys
from clinical_topics.plotting import NotebookFigure

assert NotebookFigure()._repr_png_().startswith(b"\\x89PNG")
assert "matplotlib.pyplot" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_notebook_figure_very_tall_figure_is_scaled_down(tmp_path):
    (tmp_path / "figure.png").write_bytes(NotebookFigure(figsize=(0.5, 1000))._repr_png_())
    assert len(imread(tmp_path / "figure.png")) == 16_000


def test_wrap_label_control_characters_become_spaces_and_long_text_is_truncated():
    assert wrap_label("acute\x00renal failure of unknown cause", 12) == "acute renal\nfailure of…"
