"""Fit a table's columns to a printed line, for the LaTeX and Word files. All lengths are in em."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched
from math import ceil
from pathlib import Path

import matplotlib as mpl
from matplotlib.ft2font import FT2Font, LoadFlags

from clinical_topics.report.table import Table

COLUMN_GAP = 0.75
DETAIL_SCALE = 0.875  # The font size after a cell's first line break, relative to that before it.
MAX_WORD_WIDTH = 11.0  # A longer word may be broken between any two characters.
_MIN_TEXT_WIDTH = 8.0  # For a column of phrases, which would otherwise get one word on each line.
_MAX_TEXT_WIDTH = 30.0
_SMALL_FONT_SCALE = 1.07  # Computer Modern at 8 pt is this much wider than its 10 pt design scaled down.
_SMALLEST_FONT_SCALE = 1.14  # The same at 7 pt.

type Row = Sequence[str]


@dataclass(frozen=True)
class Panel:
    """Columns that fit on one line.

    `rows` starts with the header, and `widths` includes `COLUMN_GAP`. `group_headings` maps the index of a
    row to the heading that spans the line above it.
    """

    column_indices: list[int]
    rows: list[Row]
    widths: list[float]
    group_headings: dict[int, str]

    def count_lines(self) -> int:
        """Return the number of text lines after wrapping."""
        row_lines = sum(max(map(count_wrapped_lines, row, self.widths, strict=True)) for row in self.rows)
        width = sum(self.widths)
        return row_lines + sum(count_wrapped_lines(text, width) for text in self.group_headings.values())


def divide_into_panels(table: Table, line_width: float) -> list[Panel]:
    """Divide the columns of `table` into the fewest panels that fit `line_width`.

    Every panel repeats the table's text columns, or as many as leave room for another column.
    """
    cells = table.printed_cells
    rows = [
        ["" if cell is None else str(round(cell, 3) if isinstance(cell, float) else cell) for cell in row]
        for row in (cells.columns, *cells.rows())
    ]
    headings = {}
    if table.has_group_headings:
        headings = {index: row[0].replace("\n", ". ") for index, row in enumerate(rows) if index and row[0]}
    min_widths, natural_widths = zip(*map(_measure_column, zip(*rows, strict=True)), strict=True)
    column_indices = list(range(table.has_group_headings, cells.width))
    key_count = table.text_column_count - table.has_group_headings
    return [
        Panel(
            group,
            [[row[index] for index in group] for row in rows],
            _distribute_width([min_widths[i] for i in group], [natural_widths[i] for i in group], line_width),
            headings,
        )
        for group in _group_columns(column_indices, key_count, min_widths, line_width)
    ]


def _group_columns(
    indices: list[int], key_count: int, min_widths: Sequence[float], line_width: float
) -> list[list[int]]:
    """Return the fewest groups of equal size that fit. Each starts with the first `key_count` columns."""
    keys = indices[: min(key_count, len(indices) - 1)]
    others = indices[len(keys) :]
    for size in range(len(others), 0, -1):
        even_size = ceil(len(others) / ceil(len(others) / size))
        groups = [[*keys, *batch] for batch in batched(others, even_size, strict=False)]
        if all(sum(min_widths[index] for index in group) <= line_width for group in groups):
            return groups
    return _group_columns(indices, len(keys) - 1, min_widths, line_width)


def _measure_column(cells: Row) -> tuple[float, float]:
    """Return a column's minimum width, and the width at which no line wraps. Its heading may wrap freely."""
    word_width = max(
        (width for cell in set(cells) for line in _measure_words(cell) for width in line), default=0
    )
    body_width = max(map(_measure_longest_line, set(cells[1:])), default=0)
    min_width = min(word_width, MAX_WORD_WIDTH)
    if body_width > MAX_WORD_WIDTH:
        min_width = max(min_width, _MIN_TEXT_WIDTH)
    natural_width = min(max(body_width, _measure_longest_line(cells[0])), _MAX_TEXT_WIDTH)
    return min_width + COLUMN_GAP, natural_width + COLUMN_GAP


def _distribute_width(min_widths: list[float], natural_widths: list[float], line_width: float) -> list[float]:
    """Give each column its natural width or an equal share of the spare width, whichever is less."""
    widths = list(min_widths)
    order = sorted(range(len(widths)), key=lambda index: natural_widths[index] - min_widths[index])
    for rank, index in enumerate(order):
        share = (line_width - sum(widths)) / (len(order) - rank)
        widths[index] = min(natural_widths[index], widths[index] + share)
    return widths


def count_wrapped_lines(cell: str, column_width: float) -> int:
    """Return the number of lines that `cell` takes in a column of `column_width`."""
    text_width = column_width - COLUMN_GAP + 1e-6
    line_count = 0
    for word_widths in _measure_words(cell):
        line_count += 1
        offset = 0.0
        for word_width in word_widths:
            if offset and offset + word_width > text_width:
                line_count += 1
                offset = 0.0
            line_count += int(word_width // text_width)
            offset += word_width % text_width + measure_text(" ")
    return line_count


def _measure_longest_line(cell: str) -> float:
    return max(sum(line) + measure_text(" ") * max(len(line) - 1, 0) for line in _measure_words(cell))


def _measure_words(cell: str) -> list[list[float]]:
    """Return the width of each word on each line of `cell`."""
    detail_scale = DETAIL_SCALE * _SMALLEST_FONT_SCALE / _SMALL_FONT_SCALE
    return [
        [measure_text(word) * (detail_scale if line_index else 1) for word in line.split()]
        for line_index, line in enumerate(cell.split("\n"))
    ]


def measure_text(text: str) -> float:
    """Return the width of `text` in LaTeX's default font, which is wider than Times New Roman."""
    return _SMALL_FONT_SCALE * sum(map(_measure_character, text))


@cache
def _measure_character(character: str) -> float:
    if not (character.isascii() and (character.isalnum() or character in " !%()+,-./:;=?[]")):
        return 1.0  # An upper bound, as the font lacks the character or has another glyph at its code.
    font = _load_font()
    return font.load_char(ord(character), LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM


@cache
def _load_font() -> FT2Font:
    return FT2Font(Path(mpl.get_data_path(), "fonts/ttf/cmr10.ttf"))
