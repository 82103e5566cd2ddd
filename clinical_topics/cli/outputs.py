"""The commands that stream an input to a Parquet file: `featurize`, `predict`, `explain` and `concepts`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Context, Option

import clinical_topics as ct
from clinical_topics.cli import options
from clinical_topics.cli.console import stdout
from clinical_topics.cli.progress import show_status

_OutputPath = Annotated[Path, Option(help="The Parquet file to write, or with --format meds the directory.")]


def run_featurize(
    context: Context,
    model: options.Model,
    source: options.Input,
    out: _OutputPath,
    keep: options.Keep = None,
    window_hours: Annotated[
        float | None, Option(help="Write a row for each stay and window of this length, up to the cut-off.")
    ] = None,
    cumulative: Annotated[
        bool, Option("--cumulative", help="Give each window all the notes known by its end.")
    ] = False,
    format: Annotated[
        Literal["table", "meds"], Option(help="A table, or a MEDS dataset with an event for each feature.")
    ] = "table",
    terminology: options.Terminology = None,
    encoder: options.Encoder = None,
    cache: options.Cache = None,
) -> None:
    """Write a row of features for each document, stay or note, in order, streaming."""
    context.obj |= {"keep": keep or (), "terminology": terminology, "encoder": encoder, "cache": cache}
    context.obj |= {"window_hours": window_hours, "cumulative": cumulative, "format": format}
    _write_output(ct.write_features, model, source, out, **context.obj)


def run_predict(
    context: Context,
    predictor: options.Predictor,
    source: options.Input,
    out: _OutputPath,
    keep: options.Keep = None,
    format: Annotated[
        Literal["table", "meds"],
        Option(help="A table, or a file for each label that meds-evaluation scores."),
    ] = "table",
    explain: Annotated[
        int, Option(min=0, help="For a topic model: the number of topics to give for each prediction.")
    ] = 3,
    names: options.Names = None,
    terminology: options.Terminology = None,
    encoder: options.Encoder = None,
    cache: options.Cache = None,
) -> None:
    """Write each label's calibrated probability for each document, stay or note, in order, streaming."""
    context.obj |= {"keep": keep or (), "terminology": terminology, "encoder": encoder, "cache": cache}
    context.obj |= {"format": format, "explain": explain, "names": names}
    _write_output(ct.write_predictions, predictor, source, out, **context.obj)


def run_explain(
    context: Context,
    predictor: options.Predictor,
    source: options.Input,
    out: Annotated[
        Path, Option(help="The directory for restricted/index.html and restricted/evidence.parquet.")
    ],
    label: Annotated[
        list[str] | None,
        Option(help="A label of the predictor to explain. May be repeated.", show_default="all"),
    ] = None,
    sentences: Annotated[
        int, Option(min=1, help="The number of sentences that raise each score, and of those that lower it.")
    ] = 3,
    names: options.Names = None,
    terminology: options.Terminology = None,
    encoder: options.Encoder = None,
) -> None:
    """Write the sentences that raised and lowered each prediction, as a table and a chart-review page."""
    context.obj |= {"label": label, "names": names, "terminology": terminology, "encoder": encoder}
    _write_output(ct.write_explanations, predictor, source, out, sentences=sentences, **context.obj)


def run_concepts(
    context: Context,
    source: options.Input,
    out: options.OutputFile,
    terminology: Annotated[
        Path | None,
        Option(help="A UMLS directory, an OBO or scispaCy JSONL file, or a table of concept and alias."),
    ] = None,
    semantic_type: Annotated[
        list[str] | None, Option(help="Keep only concepts of this type, such as T047. May be repeated.")
    ] = None,
    semantic_group: Annotated[
        list[str] | None, Option(help="Keep only concepts of this group, such as DISO. May be repeated.")
    ] = None,
    language: Annotated[str, Option(help="The language of the cues: en, es, de, fr, or none.")] = "en",
    format: Annotated[
        Literal["mentions", "omop"], Option(help="With omop, the table is OMOP's NOTE_NLP.")
    ] = "mentions",
) -> None:
    """Write each mention of a concept, and whether it is present, absent, possible or a relative's."""
    context.obj |= {"semantic_type": semantic_type, "semantic_group": semantic_group, "language": language}
    _write_output(ct.write_concepts, source, out, terminology=terminology, format=format, **context.obj)


def _write_output(write: Callable[..., Any], *paths: Path, **write_options: Any) -> None:
    with show_status("Reading") as update_status:
        summary = write(
            *paths, on_progress=lambda count: update_status(f"Wrote {count:,} documents"), **write_options
        )
    stdout.print(summary.description)
