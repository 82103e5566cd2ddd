"""The commands for reviewing topics in a spreadsheet."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import clinical_topics as ct
from clinical_topics.cli import options
from clinical_topics.cli.console import print_table, stdout

TopicSource = Annotated[
    Path, Argument(metavar="MODEL", help="A directory that `fit`, `train` or `evaluate` wrote.")
]
_SCORE_ROWS = {
    "Raters": (["raters"], "d"),
    "Topics answered": (["topics"], "d"),
    "Model precision (95% CI)": (["precision", "precision_low", "precision_high"], ".2f"),
    "By chance": (["chance"], ".2f"),
    "p, against chance": (["p_value"], ".2g"),
    "Mean rating, 1 to 3 (95% CI)": (["rating", "rating_low", "rating_high"], ".2f"),
    "Agreement on the intruder (alpha)": (["intruder_alpha"], ".2f"),
    "Agreement on the rating (alpha)": (["rating_alpha"], ".2f"),
}


def run_name_topics(
    model: TopicSource,
    out: Annotated[Path, Option(help="A new .xlsx or .csv file. An existing file is never replaced.")],
    terminology: options.Terminology = None,
) -> None:
    """Write a spreadsheet in which to rename and hide topics."""
    path = ct.write_topic_names(model, out, terminology=terminology)
    stdout.print(f"Edit {path}, and pass it as --names to topics, predict, explain or evaluate.")


def run_rating_sheet(
    model: TopicSource,
    out: Annotated[Path, Option(help="The directory for the sheet and its key.")],
    topics: Annotated[int, Option(min=1, help="The maximum number of topics per model.")] = 50,
    seed: Annotated[int, Option(min=0, help="The random seed. The same seed gives the same sheet.")] = 0,
    names: options.Names = None,
    terminology: options.Terminology = None,
) -> None:
    """Write a word-intrusion and rating sheet for clinicians, and its key."""
    path = ct.write_rating_sheet(model, out, topics=topics, seed=seed, names=names, terminology=terminology)
    stdout.print(f"Read {path}, then send it to each rater. Keep {path.with_name('key.csv')} from them.")


def run_score_sheets(
    key: Annotated[Path, Argument(metavar="KEY", help="The key.csv of `rating-sheet`, or its directory.")],
    sheets: Annotated[list[Path], Argument(metavar="SHEET...", help="One .xlsx or .csv file per rater.")],
    out: Annotated[Path | None, Option(help="A directory for summary.csv and topics.csv.")] = None,
) -> None:
    """Score the returned sheets: model precision against chance, mean rating and agreement."""
    summary = ct.score_rating_sheets(key, sheets, out).summary
    rows = [
        [title, *(_format_estimate(scores, columns, spec) for scores in summary.to_dicts())]
        for title, (columns, spec) in _SCORE_ROWS.items()
    ]
    print_table(["", *summary["model"]], rows)


def _format_estimate(scores: dict[str, float | None], columns: list[str], spec: str) -> str:
    """Format the first of `columns`, followed by the others as its interval."""
    if scores[columns[0]] is None:
        return "undefined"
    value, *bounds = (format(scores[column], spec) for column in columns if scores[column] is not None)
    return f"{value} ({' to '.join(bounds)})" if bounds else value
