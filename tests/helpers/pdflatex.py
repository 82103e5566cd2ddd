"""Compile LaTeX in a plain article."""

import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

PREAMBLE = r"\documentclass{article}\usepackage{array, booktabs, graphicx, longtable}"


def compile_latex(body, directory):
    """Return the overflow warnings, and the text of the PDF file. `body` may input files of `directory`."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex and pdftotext are not both on PATH: install TeX Live and poppler-utils")
    (directory / "article.tex").write_text(rf"{PREAMBLE}\begin{{document}}{body}\end{{document}}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "article.tex"]
    process = subprocess.run(command, cwd=directory, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
    overflows = re.findall(
        r"^(?:Overfull|LaTeX Warning: Float too large).*\n.*", process.stdout, re.MULTILINE
    )
    text = subprocess.check_output(
        ["pdftotext", "-layout", "article.pdf", "-"], cwd=directory, encoding="utf-8"
    )
    return overflows, text


def compile_tables(report_directory):
    """Compile every .tex file of a report, each `tabular` as a captioned float, as `compile_latex` does."""
    pages = []
    for path in sorted(report_directory.glob("*.tex")):
        page = rf"\input{{{path.name}}}"
        if r"\begin{longtable}" not in path.read_text("utf-8"):
            page = rf"\begin{{table}}\caption{{A caption.}}{page}\end{{table}}"
        pages.append(page)
    assert pages
    with TemporaryDirectory() as directory:
        shutil.copytree(report_directory, directory, dirs_exist_ok=True)
        return compile_latex("\n\\clearpage\n".join(pages), Path(directory))
