"""The figure class, style and label wrapping that all plots share."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

SYNTHETIC_NOTICE = "Synthetic data: these figures are not clinical performance."

# The same colors are in report/templates/style.css.
MUTED_COLOR = "#57616b"
BORDER_COLOR = "#dde2e7"
BACKGROUND_COLOR = "#f3f5f7"
AXIS_COLOR = "#8a949e"
NOTICE_COLOR = "#8a4b00"

_NOTEBOOK_DPI = 110
_MAX_NOTEBOOK_PIXELS = 16_000  # Per side. Browsers do not display much larger images.
_RC_PARAMS = {
    "text.parse_math": False,  # Label and model names are user text, in which "$" is not mathtext.
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "pdf.fonttype": 42,  # Journals reject Type 3 fonts.
    "ps.fonttype": 42,  # The PDF backend also reads this. At 3, it embeds a second font for "†" or "…".
    "font.size": 9,
    "legend.frameon": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.edgecolor": AXIS_COLOR,
    "xtick.color": MUTED_COLOR,
    "grid.color": BORDER_COLOR,
    "grid.linewidth": 0.6,
    "axes.axisbelow": True,
}


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Apply the package's Matplotlib settings in a block or a decorated function, then restore the user's."""
    with style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # An SVG viewer draws text in its own fonts.
        yield


class NotebookFigure(Figure):
    """A Matplotlib figure that displays as the last expression of a notebook cell, with no backend set up.

    It is not registered with pyplot, so the inline backend does not display it a second time.
    """

    @use_figure_style()
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Save the figure as `Figure.savefig` does, with editable text in SVG and PDF files."""
        super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        dpi = min(_NOTEBOOK_DPI, _MAX_NOTEBOOK_PIXELS / max(self.get_size_inches()))
        self.savefig(buffer, format="png", dpi=dpi)
        return buffer.getvalue()


def wrap_label(label: str, width: int, max_lines: int = 2) -> str:
    """Wrap `label` at `width` characters, and truncate it to `max_lines`."""
    return textwrap.fill(replace_unprintable(label), width=width, max_lines=max_lines, placeholder="…")


def replace_unprintable(text: str) -> str:
    """Replace each control character, line breaks included, with a space."""
    return "".join(character if character.isprintable() else " " for character in text)
