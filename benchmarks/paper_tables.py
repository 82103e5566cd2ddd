"""Reproduce the HDDM paper's Tables III to VI beside the published values, as reports/paper-tables.md.

python benchmarks/paper_tables.py [--help]
"""

import argparse
import os
import platform
import re
import shlex
import sys
import tomllib
from collections import defaultdict
from copy import copy
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from common import read_corpus
from jinja2 import StrictUndefined, Template

from clinical_topics import compare
from clinical_topics.cli.progress import show_progress
from clinical_topics.config import Config, read_config
from clinical_topics.report.comparison.tables import HEADINGS
from clinical_topics.study.topic_quality.comparison import TREE_METRICS, Comparison
from clinical_topics.study.topic_quality.plan import UNIGRAM, make_sized_model
from clinical_topics.threads import count_usable_cores, limit_threads
from clinical_topics.topics import TopicModel, measures

ROOT = Path(__file__).parents[1]
PUBLISHED = tomllib.loads((ROOT / "benchmarks/hddm_paper.toml").read_text("utf-8"))
PAPER_CORPUS_NAMES = {
    "20ng_bow": "Newsgroups",
    "wiki_company": "Company Descriptions",
    "mtsamples": "Clinical Notes",
    "ohsumed": "Reviews",
    "20ng_raw": "Newsgroups",
}
ORIGINAL_CORPORA = ("20ng_bow", "wiki_company")  # The other corpora are substitutes.
MODELS = ["lda", "gsm", "etm", "hlda", "whai", "sawetm", "hntm", "tsntm", "hddm"]
NONPARAMETRIC_MODELS = ("hlda", "tsntm")  # Their three levels include a root, so only the leaf count is set.
SIZES = (32, 64, 128)
HIERARCHIES = ("64", "16-64", "16-32-64", "8-16-32-64")
PAPER_SETTINGS_SUFFIX = ", paper's settings"
NOT_RERANKED_SUFFIX = ", not re-ranked"
RANDOM_ROW = "random words"
HIERARCHY_ROW = "hddm by levels"  # The rows of Table IV.
QUALITY_METRICS = ("c_v", "diversity", "quality")
TOP_WORD_COLUMNS = {"npmi": ("NPMI, 64", 3), "diversity": ("Its TD, 64", 2)}  # Heading and decimals.

Key = tuple[str, Any]  # The row name, and a number of finest topics or one of HIERARCHIES.
Metrics = dict[Key, dict[str, Any]]  # Each value is a mean over the seeds.
Table = list[list[str]]  # The header, then the rows.


def make_models(corpus: str, options: argparse.Namespace, config: Config) -> dict[Key, TopicModel]:
    models = {}
    for name in options.models:
        has_all_sizes = name == "hddm" or (corpus in options.all_sizes and name != "etm")
        for size in SIZES if has_all_sizes else [64]:
            level_sizes = [size] if name in NONPARAMETRIC_MODELS else [size // 4, size // 2, size]
            models[name, size] = make_sized_model(name, level_sizes, config)
        if name in ("lda", "hddm") and corpus in ORIGINAL_CORPORA:
            paper_config = config.with_settings(name, read_config(ROOT / "configs/paper.toml").models[name])
            models[name + PAPER_SETTINGS_SUFFIX, 64] = make_sized_model(name, [16, 32, 64], paper_config)
        for levels in HIERARCHIES if name == "hddm" else ():
            if levels != "16-32-64":
                models[HIERARCHY_ROW, levels] = make_sized_model(
                    name, list(map(int, levels.split("-"))), config
                )
    return models


def run_comparison(name: str, options: argparse.Namespace) -> tuple[Metrics, Comparison]:
    corpus, is_training, vocabulary = read_corpus(name)
    config = read_config(options.config)
    text_config = replace(config.text, vocabulary=vocabulary, plain_words=True)
    models = make_models(name, options, replace(config, text=text_config))
    print(name, file=sys.stderr)
    with show_progress() as on_progress:
        comparison = compare(
            corpus,
            {f"{row} at {size}:": model for (row, size), model in models.items()},
            options.work / name,
            seeds=options.seeds,
            split=np.where(is_training, "train", "test").tolist(),
            keep_copies=name in ORIGINAL_CORPORA,
            word_order=name != "20ng_bow",
            jobs=options.jobs,
            on_progress=on_progress,
        )
    metrics: Metrics = {}
    keys = [*models, (UNIGRAM, 64)]
    for (row, size), title, values in zip(
        keys, comparison.plan.model_specs, comparison.table.to_dicts(), strict=True
    ):
        fits = [comparison.model(title, seed) for seed in range(options.seeds)]
        with limit_threads(1):
            metrics[row, size] = values | compute_paper_metrics(fits, comparison)
            if row == "lda":
                metrics[row + NOT_RERANKED_SUFFIX, size] = {
                    "levels": compute_quality(fits, comparison, pool=0)
                }
            if row == "hddm":
                metrics[RANDOM_ROW, size] = compute_random_word_metrics(fits, comparison)
    return metrics, comparison


def compute_paper_metrics(fits: list[TopicModel], comparison: Comparison) -> dict[str, Any]:
    test = comparison.plan.corpus[comparison.plan.splits[0].test]
    metrics: dict[str, Any] = (
        {"levels": compute_quality(fits, comparison)} if len(fits[0].levels_) > 1 else {}
    )
    if fits[0].get_model_tags().supports_perplexity:
        perplexities = [measures.reconstruction_perplexity(fit, test, by_document=True) for fit in fits]
        metrics["equation_27"] = np.mean(perplexities)
    return metrics


def compute_quality(fits: list[TopicModel], comparison: Comparison, pool: int | None = None) -> np.ndarray:
    """Compute QUALITY_METRICS for the three finest levels, with the parameters of the authors' code."""
    corpus = comparison.plan.corpus
    window = 5 if comparison.plan.word_order else None
    qualities = [
        measures.topic_quality(fit, corpus, words=20, pool=pool, c_v_window=window, npmi_window=2)
        for fit in fits
    ]
    depth = min(3, *map(len, qualities))
    return np.mean([list(map(attrgetter(*QUALITY_METRICS), levels[-depth:])) for levels in qualities], axis=0)


def compute_random_word_metrics(fits: list[TopicModel], comparison: Comparison) -> dict[str, Any]:
    """Compute Table V's row for copies of `fits` whose word distributions are random."""
    random_fits = list(map(copy, fits))
    for fit in random_fits:
        rng = np.random.default_rng(fit.random_state)
        fit.components_ = rng.dirichlet(np.ones(len(fit.words_)), len(fit.levels_))
    window = 10 if comparison.plan.word_order else None
    finest_levels = [
        measures.topic_quality(fit, comparison.plan.corpus, pool=0, c_v_window=2, npmi_window=window)[-1]
        for fit in random_fits
    ]
    metrics = {name: np.mean([getattr(level, name) for level in finest_levels]) for name in TOP_WORD_COLUMNS}
    return metrics | {"levels": compute_quality(random_fits, comparison)}


def format_cell(measured: float | None, published: float | None = None, decimals: int = 1) -> str:
    text = "" if measured is None else f"{measured:,.{decimals}f}"
    return text if published is None else f"{text} ({published:,.{decimals}f})".strip()


def get_published(table: str, corpus: str, row: str, size: int) -> Any:
    name = row.removesuffix(PAPER_SETTINGS_SUFFIX).replace(NOT_RERANKED_SUFFIX, "-nr")
    values = PUBLISHED[table][PAPER_CORPUS_NAMES[corpus]].get(name)
    return values and values[SIZES.index(size)]


def format_heading(corpus: str) -> str:
    relation = "the paper's" if corpus in ORIGINAL_CORPORA else "in place of the paper's"
    return f"`{corpus}`, {relation} {PAPER_CORPUS_NAMES[corpus]}"


def select_rows(metrics: Metrics, metric: str) -> dict[str, dict[int, dict[str, Any]]]:
    """Group the entries that define `metric` by row and then by size. A missing size is an empty dict."""
    rows: dict[str, dict[int, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for (row, size), values in metrics.items():
        if size in SIZES and values.get(metric) is not None:
            rows[row][size] = values
    return rows


def build_table_iii(corpus: str, metrics: Metrics) -> Table:
    header = [f"{kind}, {size}" for kind in ("Reconstruction", "Completion") for size in SIZES]
    table = [["Model", *header, "Topics at 64", "Fit at 64, s"]]
    for row, by_size in select_rows(metrics, "equation_27").items():
        cells = [
            format_cell(by_size[size].get("equation_27"), get_published("perplexity", corpus, row, size))
            for size in SIZES
        ]
        cells += [format_cell(by_size[size].get("completion_perplexity")) for size in SIZES]
        cells += [format_cell(by_size[64][name], decimals=0) for name in ("topics", "fit_seconds")]
        table.append([row, *cells])
    return table


def build_table_iv(by_corpus: dict[str, Metrics]) -> Table:
    header = [f"{kind}, `{name}`" for kind in ("Reconstruction", "Completion") for name in by_corpus]
    table = [["Topics", *header]]
    for levels in HIERARCHIES:
        key = ("hddm", 64) if levels == "16-32-64" else (HIERARCHY_ROW, levels)
        cells = [
            format_cell(
                metrics[key]["equation_27"], PUBLISHED["hierarchies"][PAPER_CORPUS_NAMES[name]][levels]
            )
            for name, metrics in by_corpus.items()
        ]
        cells += [format_cell(metrics[key]["completion_perplexity"]) for metrics in by_corpus.values()]
        table.append([levels, *cells])
    return table


def build_table_v(corpus: str, metrics: Metrics) -> Table:
    header = [f"{name}, {size}" for size in SIZES for name in ("C_V", "TD", "TQ")]
    table = [["Model", *header, *(heading for heading, _ in TOP_WORD_COLUMNS.values())]]
    for row, by_size in select_rows(metrics, "levels").items():
        cells = []
        for size in SIZES:
            measured = by_size[size]["levels"][-1] if by_size[size] else [None] * 3
            published = get_published("quality", corpus, row, size) or [None] * 3
            cells += [format_cell(*pair, decimals=2) for pair in zip(measured, published, strict=False)]
        for name, (_, decimals) in TOP_WORD_COLUMNS.items():
            cells.append(format_cell(by_size[64].get(name), decimals=decimals))
        table.append([row, *cells])
    return table


def build_table_vi(by_corpus: dict[str, Metrics]) -> Table:
    values = np.array([metrics["hddm", size]["levels"] for metrics in by_corpus.values() for size in SIZES])
    summaries = np.stack([values.mean(axis=0), values.std(axis=0, ddof=1)], axis=-1)
    table = [["Level", "C_V", "TD", "TQ"]]
    for (level, published), measured in zip(PUBLISHED["levels"].items(), summaries, strict=True):
        rows = np.hstack([measured, published])
        table.append([level, *("{:.2f} ± {:.2f} ({:.2f} ± {:.2f})".format(*row) for row in rows)])
    return table


def build_tree_table(_: str, metrics: Metrics) -> Table:
    columns = {name: HEADINGS[name] for name in (*TREE_METRICS, "stability")}
    table = [["Model", *(title for title, _ in columns.values())]]
    for row, by_size in select_rows(metrics, "dead").items():
        values = ((by_size[64][name], spec) for name, (_, spec) in columns.items())
        table.append([row, *("" if value is None else format(value, spec) for value, spec in values)])
    return table


def describe_hardware() -> str:
    cpu_info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpu_info.read_text() if cpu_info.exists() else "")
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{count_usable_cores()} cores ({names[0] if names else platform.machine()}; {memory_gib:.0f} GiB)"


def render_report(results: dict[str, tuple[Metrics, Comparison]], options: argparse.Namespace) -> str:
    corpora = [["Corpus", "Training", "Validation", "Test", "Words"]]
    for name, (_, comparison) in results.items():
        sizes = *map(len, comparison.plan.splits[0]), comparison.table["words"][0]
        corpora.append([format_heading(name), *(format_cell(size, decimals=0) for size in sizes)])
    source = (ROOT / "benchmarks/paper_tables.md.jinja").read_text("utf-8")
    functions = (
        format_heading,
        build_table_iii,
        build_table_iv,
        build_table_v,
        build_table_vi,
        build_tree_table,
    )
    return Template(source, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined).render(
        {function.__name__: function for function in functions},
        by_corpus={name: metrics for name, (metrics, _) in results.items()},
        corpora=corpora,
        options=options,
        omitted_models=[name for name in (*MODELS, "bertopic") if name not in options.models],
        command=shlex.join(["python", "benchmarks/paper_tables.py", *sys.argv[1:]]),
        hardware=describe_hardware(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add_corpora = partial(parser.add_argument, choices=PAPER_CORPUS_NAMES, metavar="CORPUS")
    add_corpora("--corpora", nargs="+", default=list(PAPER_CORPUS_NAMES)[:4], help="also: 20ng_raw")
    add_corpora("--all-sizes", nargs="*", default=["20ng_bow"], help="corpora to run at sizes 32 and 128 too")
    parser.add_argument("--models", nargs="+", default=MODELS, help="hddm is always run")
    parser.add_argument("--seeds", type=int, default=1, help="fits per model")
    parser.add_argument("--config", type=Path, help="a TOML file of the models' settings")
    parser.add_argument("--jobs", type=int, help="parallel fits; by default, the usable cores")
    parser.add_argument(
        "--work", type=Path, default=Path("build/paper-tables"), help="directory of cached fits"
    )
    parser.add_argument("--out", type=Path, default=Path("reports/paper-tables.md"), help="the report")
    options = parser.parse_args()
    options.models = list(dict.fromkeys([*options.models, "hddm"]))
    results = {name: run_comparison(name, options) for name in options.corpora}
    options.out.write_text(render_report(results, options), encoding="utf-8")


if __name__ == "__main__":
    main()
