"""Convert a table to LaTeX that fits the page of a plain article, escaping every cell."""

import re

from clinical_topics.plotting import replace_unprintable
from clinical_topics.report.table import Table
from clinical_topics.report.table_layout import (
    COLUMN_GAP,
    MAX_WORD_WIDTH,
    Panel,
    count_wrapped_lines,
    divide_into_panels,
    measure_text,
)

# The article class has a text block of 345 by 550 pt, and \footnotesize is 8 pt on 9.5 pt lines.
_LINE_WIDTH = 344 / 8
_MAX_PAGE_LINES = 52  # Leaves room for a caption.
_RULE_LINE_COUNT = 2  # The height of a panel's three rules and the space after it.
_COLUMN = r">{\ragged%s\arraybackslash}p{\dimexpr%.4f\linewidth-2\tabcolsep\relax}"
# A float cannot break across pages, and would lose the last rows, so a long table in one is scaled down.
_FIT_FLOAT = (
    r"\ifinner\long\def\fitfloat#1{\setbox0\vbox{#1}\ifdim\ht0>0.9\textheight"
    r"\resizebox*{!}{0.9\textheight}{\box0}\else\box0\fi}\else\let\fitfloat\relax\fi"
)
_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi "
    "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # LaTeX reads [ and * after \\ as options.
    | {letter: f"$\\{name}$" for letter, name in zip(_GREEK_LETTERS, _GREEK_NAMES.split(), strict=True)}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\N{MINUS SIGN}": "$-$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "§": r"\S{}",
        "≈": r"$\approx$",
        "±": r"$\pm$",
        "†": r"\dag{}",
        "▲": r"$\bigtriangleup$",
    }
)


def to_latex(table: Table, notice: str = "") -> str:
    """Convert `table` to a booktabs `tabular`, or to a `longtable` if it exceeds a page.

    `notice` is appended to the footnote. A table too wide for a line is divided into several.
    """
    note = f"{table.note} {notice}".strip()
    panels = divide_into_panels(table, _LINE_WIDTH)
    line_count = sum(panel.count_lines() + _RULE_LINE_COUNT for panel in panels)
    is_long = line_count + count_wrapped_lines(note, _LINE_WIDTH) > _MAX_PAGE_LINES
    ragged_sides = ["left" if dtype.is_numeric() else "right" for dtype in table.printed_cells.dtypes]
    separator = r"\addtocounter{table}{-1}" if is_long else r"\par\medskip"
    body = f"\n{separator}\n".join(_format_panel(panel, ragged_sides, is_long) for panel in panels)
    body += "\n" + r"\par"
    if note:
        body += rf"\smallskip{{\raggedright {_format_line(note)}\par}}"
    lines = [
        r"% Needs \usepackage{array, booktabs, graphicx, longtable}",
        rf"\par\begingroup\footnotesize\setlength{{\tabcolsep}}{{{8 * COLUMN_GAP / 2:g}pt}}",
        *([_FIT_FLOAT, r"\fitfloat{%", body + "}"] if is_long else [body]),
        r"\par\endgroup",
    ]
    return "\n".join(lines) + "\n"


def _format_panel(panel: Panel, ragged_sides: list[str], is_long: bool) -> str:
    columns = "".join(
        _COLUMN % (ragged_sides[index], width / (_LINE_WIDTH + 0.1))
        for index, width in zip(panel.column_indices, panel.widths, strict=True)
    )
    rows = [" & ".join(map(_format_cell, row)) + r" \\" for row in panel.rows]
    spanning_column = _COLUMN % ("right", sum(panel.widths) / (_LINE_WIDTH + 0.1))
    for index, heading in panel.group_headings.items():
        cell = (
            rf"\multicolumn{{{len(panel.widths)}}}{{{spanning_column}}}{{\itshape {_format_line(heading)}}}"
        )
        rows[index] = f"{cell} \\\\*\n{rows[index]}"
    header, *body = rows
    lines = [
        (r"\begin{longtable}[l]" if is_long else r"\noindent\begin{tabular}") + f"{{{columns}}}",
        r"\toprule",
        header,
        r"\midrule\endhead" if is_long else r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{longtable}" if is_long else r"\end{tabular}",
    ]
    return "\n".join(lines)


def _format_cell(cell: str) -> str:
    first_line, *other_lines = map(_format_line, cell.split("\n"))
    return (first_line or "{}") + "".join(rf"\newline{{\scriptsize {line}}}" for line in other_lines)


def _format_line(line: str) -> str:
    return " ".join(map(_format_word, replace_unprintable(line).split()))


def _format_word(word: str) -> str:
    """Escape `word`, and separate consecutive hyphens so that they do not form a dash."""
    if measure_text(word) > MAX_WORD_WIDTH:
        return r"\allowbreak{}".join(character.translate(_ESCAPES) for character in word)
    return re.sub("-(?=-)", "-{}", word.translate(_ESCAPES))
