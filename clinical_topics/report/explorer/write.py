"""Write the explorer: aggregates under report/, and the same page with example notes under restricted/."""

from collections.abc import Sequence
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from clinical_topics.errors import InputError
from clinical_topics.plotting import SYNTHETIC_NOTICE
from clinical_topics.privacy import format_distinct_patient_count, format_excluded_count
from clinical_topics.report.export import render_template, write_csv, write_figure
from clinical_topics.storage import create_restricted_directory, stage_directory, write_manifest
from clinical_topics.study.exploration.examples import find_examples
from clinical_topics.study.exploration.topic_summary import Exploration
from clinical_topics.topics.tree_plot import draw_tree

MANIFEST_KIND = "topic explorer"


def write_explorer(
    exploration: Exploration,
    output_directory: str | PathLike[str],
    *,
    examples: int = 0,
    branches: Sequence[str] = (),
    **metadata: Any,
) -> Path:
    """Write the topic explorer's page, tables and tree plot.

    Parameters
    ----------
    exploration : Exploration
        The result of `explore`.
    output_directory : str or path
        An earlier explorer there is replaced, unless one of its files was edited or a file was added.
    examples : int, default 0
        The number of notes to quote for each topic, in a second page under `restricted/`.
    branches : sequence of str, optional
        Topic names, such as ``"topic_3"``. The tree plot has only these topics and their descendants.
    **metadata
        Further entries for `manifest.json`.

    Returns
    -------
    pathlib.Path
        The page that contains no note, `report/index.html`.

    Examples
    --------
    >>> import polars as pl
    >>> import clinical_topics as ct
    >>> from clinical_topics.report.explorer import explore
    >>> texts = ["cough sputum wheeze", "angina stent troponin"] * 11
    >>> dataset = ct.read_dataset(pl.DataFrame({"text": texts, "angina": [0, 1] * 11}), labels=["angina"])
    >>> write_explorer(explore(ct.LDA(2, sweeps=20).fit(texts), dataset), "explorer").name
    'index.html'
    """
    if examples < 0:
        raise InputError(f"--examples must be 0 or more, not {examples}.")
    branches = [branches] if isinstance(branches, str) else list(branches)
    model = exploration.model
    names, words, prevalences = (
        column.to_list() for column in exploration.topics["name", "words", "prevalence"]
    )
    tree = draw_tree(model, names, words, branches, prevalences, synthetic=exploration.synthetic)
    with stage_directory(Path(output_directory), MANIFEST_KIND) as directory:
        report_directory = directory / "report"
        report_directory.mkdir()
        for name, table in _build_tables(exploration).items():
            write_csv(table, report_directory / f"{name}.csv")
        write_figure(tree, report_directory / "tree")
        (report_directory / "index.html").write_text(_render_page(exploration, branches), encoding="utf-8")
        if examples:
            page = _render_page(exploration, branches, find_examples(exploration, examples))
            (create_restricted_directory(directory) / "index.html").write_text(page, encoding="utf-8")
        metadata |= {"model": model.name, "synthetic": exploration.synthetic}
        metadata |= {"examples": examples, "branches": branches}
        write_manifest(directory, MANIFEST_KIND, **metadata)
    return Path(output_directory, "report", "index.html")


def _build_tables(exploration: Exploration) -> dict[str, pl.DataFrame]:
    is_visible = ~exploration.model.hidden_topics_
    parent_name = pl.col("topic").gather(pl.when(pl.col("parent") >= 0).then("parent"))
    topics = exploration.topics.with_columns(parent=parent_name).filter(is_visible)
    pairs = topics.select("topic").join(exploration.labels, how="cross", maintain_order="left_right")
    return {
        "topics": topics.drop("weights").with_columns(pl.col("words").list.join("; ")),
        "links": pairs.with_columns(auc=pl.Series(exploration.auc[is_visible].ravel()).fill_nan(None)),
        "shown_terms": pl.DataFrame({"term": sorted(set().union(*topics["words"]))}),
    }


def _render_page(exploration: Exploration, branches: Sequence[str], examples: list | None = None) -> str:
    dataset = exploration.dataset
    topics = exploration.topics.with_columns(
        pl.col("prevalence").round_sig_figs(4),
        pl.col("weights").list.eval(pl.element().round_sig_figs(3)),
    ).to_dicts()
    for index, topic in enumerate(topics):
        topic["auc"] = [None if np.isnan(auc) else auc for auc in exploration.auc[index].tolist()]
        topic["examples"] = examples[index] if examples else []
        topic["index"] = index
    topics = list(compress(topics, ~exploration.model.hidden_topics_))
    data = {"topics": topics, "labels": exploration.labels.to_dicts(), "unit": dataset.source.unit}
    data["notice"] = SYNTHETIC_NOTICE if exploration.synthetic else ""
    return render_template(
        "explorer.html",
        exploration=exploration,
        data=data,
        level_sizes=np.bincount(exploration.model.levels_).tolist(),
        group_unit="document" if dataset.groups is None else "patient",
        patient_count=format_distinct_patient_count(exploration.groups),
        empty_document_count=format_excluded_count(exploration.empty_document_groups),
        rare_label_count=len(dataset.labels.names) - len(exploration.labels) if dataset.labels else 0,
        branches=branches,
        hidden_count=int(exploration.model.hidden_topics_.sum()),
        is_restricted=examples is not None,
        synthetic=exploration.synthetic,
    )
