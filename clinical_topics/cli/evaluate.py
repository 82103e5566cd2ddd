"""The `evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

import clinical_topics as ct
from clinical_topics.cli import options
from clinical_topics.cli.console import print_table, stdout
from clinical_topics.cli.progress import show_progress

if TYPE_CHECKING:
    from clinical_topics.report import StudyReport


def run_evaluate(
    context: Context,
    source: options.Input,
    out: Annotated[Path, Option(help="The study's directory. Running again with it resumes.")],
    models: Annotated[
        str | None,
        Option(
            help="The models to compare, with commas between. `paper` is the paper's six.",
            show_default="hddm,hddm-guided,lda,tfidf,nblr",
        ),
    ] = None,
    seeds: Annotated[
        int | None, Option(min=1, help="The number of random 80/10/10 splits.", show_default="30")
    ] = None,
    split: options.SplitFile = None,
    split_by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Test on each site of this column in turn, and train on the others."),
    ] = None,
    folds: Annotated[
        int | None,
        Option(
            help="With --split-by: the number of folds of whole sites.",
            show_default="one per site for up to 30 sites, otherwise 10",
        ),
    ] = None,
    split_time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Train on earlier patients and test on later ones, by this date."),
    ] = None,
    test_from: Annotated[
        str | None,
        Option(
            help="With --split-time: the test period's start, as a date, a year or a share of the patients.",
            show_default="20%",
        ),
    ] = None,
    subgroups: Annotated[
        list[str] | None,
        Option(help="More columns to report by, with commas between. Numbers are binned, and dates by year."),
    ] = None,
    learning_curve: Annotated[
        bool,
        Option(
            "--learning-curve",
            help="Also fit on an eighth, a quarter and half of the training patients: would more data help?",
        ),
    ] = False,
    features: Annotated[
        Path | None,
        Option(help="A table of your own features by id. They are tried alone and beside each topic model."),
    ] = None,
    feature_columns: Annotated[
        list[str] | None,
        Option(help="The columns of --features to use, with commas between. `lab_*` is a pattern."),
    ] = None,
    floors: Annotated[
        bool, Option(help="Also fit the reference models: demographics only, and the amount of text.")
    ] = True,
    head: options.Head = None,
    target_sensitivity: Annotated[
        float, Option(help="The validation-set sensitivity for which the first threshold is chosen.")
    ] = 0.9,
    target_specificity: Annotated[
        float, Option(help="The validation-set specificity for which the second threshold is chosen.")
    ] = 0.9,
    predictor: Annotated[
        list[Path] | None,
        Option(help="Fit nothing, and test a predictor that `train` wrote. Repeat it to compare several."),
    ] = None,
    new_patients: Annotated[
        bool,
        Option(
            "--new-patients",
            help="With --predictor: no patient of INPUT is in its training data, so equal ids only coincide.",
        ),
    ] = False,
    names: options.Names = None,
    review_errors: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Draw N of the first model's test-set errors into a chart-review page, under restricted/.",
        ),
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = None,
    terminology: options.Terminology = None,
    config: options.Config = None,
    encoder: options.Encoder = None,
    cache: options.Cache = None,
) -> None:
    """Compare models over many splits by patient, and write a per-label AUC report."""
    with show_progress() as on_progress:
        report = ct.evaluate(
            source,
            models,
            output_directory=out,
            seeds=seeds,
            split=split,
            split_by=split_by,
            folds=folds,
            split_time=split_time,
            test_from=test_from,
            subgroups=subgroups,
            learning_curve=learning_curve,
            features=features,
            feature_columns=feature_columns,
            floors=floors,
            head=head,
            target_sensitivity=target_sensitivity,
            target_specificity=target_specificity,
            predictor=predictor,
            new_patients=new_patients,
            names=names,
            review_errors=review_errors,
            jobs=jobs,
            scheduler=scheduler,
            device=device,
            terminology=terminology,
            config=config,
            encoder=encoder,
            cache=cache,
            on_progress=on_progress,
            **context.obj,
        )
    print_report(report)


def print_report(report: StudyReport) -> None:
    """Print the macro-average table, the conclusion, the warnings and the path of the page."""
    from clinical_topics.report import format_macro_table

    table = format_macro_table(report.results)
    print_table(table.columns, table.rows())
    for line in (report.conclusion, *report.warnings, f"Report: {report.path}"):
        stdout.print(line)
    if report.review_path:
        stdout.print(f"Chart review (it quotes notes): {report.review_path}")
