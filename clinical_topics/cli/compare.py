"""The `compare` command."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import clinical_topics as ct
from clinical_topics.cli import options
from clinical_topics.cli.console import print_table, stdout
from clinical_topics.cli.progress import show_progress


def run_compare(
    context: Context,
    source: options.Input,
    out: Annotated[Path, Option(help="The comparison's directory. Running again with it resumes.")],
    models: Annotated[str, Option(help="The topic models to compare, with commas between.")] = "hddm,lda",
    topics: Annotated[
        list[str] | None,
        Option(
            help="Topics in each level, of which a flat model takes the last. Repeat it for several sizes.",
            show_default="16,32,64",
        ),
    ] = None,
    seeds: Annotated[int, Option(min=1, help="The number of fits of each, on random 80/10/10 splits.")] = 3,
    split: options.SplitFile = None,
    rerank: Annotated[
        bool, Option("--rerank", help="Measure a topic's most specific words, not its most probable.")
    ] = False,
    bags: Annotated[
        bool, Option("--bags", help="The texts have no word order: plain words, and coherence by document.")
    ] = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = None,
    terminology: options.Terminology = None,
    config: options.Config = None,
    cache: options.Cache = None,
) -> None:
    """Compare topic models by perplexity, coherence, tree quality, stability and fit time."""
    from clinical_topics.report.comparison import format_main_table, list_warnings

    with show_progress() as on_progress:
        comparison = ct.compare(
            source,
            models,
            out,
            sizes=[options.parse_topics(size) for size in topics or ()],
            seeds=seeds,
            split=split,
            rerank=rerank,
            word_order=not bags,
            jobs=jobs,
            scheduler=scheduler,
            device=device,
            terminology=terminology,
            config=config,
            cache=cache,
            on_progress=on_progress,
            **context.obj,
        )
    table = format_main_table(comparison, with_sd=False).rename({"Completion perplexity": "Perplexity"})
    table = table.select("Model", "Size", "Perplexity", "NPMI", "Quality", "Stability", "Fit, s")
    print_table(table.columns, table.rows(), text_column_count=2)
    for line in ("Perplexity is by document completion.", *list_warnings(comparison.plan)):
        stdout.print(line)
    stdout.print(f"Report: {out / 'report' / 'index.html'}")
