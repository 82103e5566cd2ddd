"""The HDDM paper's results beside the study's, for the paper's two tasks on the real MIMIC-III."""

import tomllib
from importlib.resources import files
from typing import Any

import polars as pl

from clinical_topics.metrics import MACRO
from clinical_topics.privacy import SUPPRESSED
from clinical_topics.report.phrases import MACRO_TITLE, format_label_name, format_study_size, get_split_unit
from clinical_topics.report.section import Section
from clinical_topics.report.settings import get_model_settings
from clinical_topics.report.table import Table, build_text_table
from clinical_topics.study import Results, Study

_CITATION = "Yang, Lalor, Abbasi and Zeng, “Hierarchical Deep Document Model”"


def build_section(results: Results) -> Section | None:
    study = results.study
    paper = tomllib.loads(files(__package__).joinpath("published.toml").read_text("utf-8"))
    if study.source.synthetic or study.source.database != "mimic3" or study.source.shipped_task not in paper:
        return None
    task = paper[study.source.shipped_task]
    columns = ["prevalence", *paper["models"]]
    published = pl.DataFrame(
        [(label, *cell) for label, row in task["rows"].items() for cell in zip(columns, row, strict=True)],
        ["label", "of", "published"],
        orient="row",
    )
    models = [  # Only those that are named after their type: a user's pipeline called "hddm" is not HDDM.
        name
        for name, settings in get_model_settings(study).items()
        if settings.get("predictor", settings.get("model", name)) == name
    ]
    auc = results.rounding.round_table(results.scores.auc).filter(pl.col("model").is_in(models))
    auc = auc.select("label", "low", "high", of="model", ours="auc")
    if {*results.scores.macro_labels, MACRO} != set(task["rows"]):  # The means are over different labels.
        auc = auc.filter(pl.col("label") != MACRO)
    prevalences = results.labels.select("label", of=pl.lit("prevalence"), ours="prevalence")
    measured = pl.concat([prevalences, auc], how="diagonal")
    data = published.fill_nan(None).join(measured, on=["label", "of"], how="left", maintain_order="left")

    def format_cell(row: dict[str, Any]) -> str:
        """Format the study's value above the published one."""
        if row["published"] is None:
            return ""
        if row["of"] == "prevalence":
            format_spec = ".3f"
            missing_text = SUPPRESSED if row["label"] in study.labels.names else "not run"
        else:
            format_spec = results.rounding.get_format_spec(row["label"])
            missing_text = "undefined" if row["of"] in models else "not run"
        text = missing_text if row["ours"] is None else format(row["ours"], format_spec)
        return f"{text}\n({row['published']:.3f})"

    rows = [
        [MACRO_TITLE if label == MACRO else format_label_name(study, label), *map(format_cell, label_rows)]
        for label, label_rows in data.rows_by_key("label", named=True, include_key=True).items()
    ]
    table = Table(
        data.drop_nulls("published"),
        build_text_table(["Outcome", "Prevalence", *paper["models"]], rows),
        f"Our prevalence and AUCs (in brackets, those of Table {task['table']} of {_CITATION}, where hbert "
        "is called BERT). The protocols differ, so this is no test of a difference. "
        f"{_describe_protocols(study)} {task['label_differences']} "
        "The models are our implementations, with this run's settings and vocabulary.",
        has_total_row=True,
        caption="Prevalence and AUC in this study and, in brackets, in the HDDM paper",
    )
    return Section("Published results", "The HDDM paper's AUCs and prevalences", tables={"published": table})


def _describe_protocols(study: Study) -> str:
    if study.external_validation:
        design = "we tested saved predictors"
    elif study.has_fixed_test_set:
        design = "we used one fixed split"
    else:
        design = f"we drew {len(study.splits)}"
    return (
        "The paper reports means over 30 random 80/10/10 splits, and does not say if they were by patient; "
        f"{design}, by {get_split_unit(study)}. "
        "Its cohort has 42,276 stays of 33,798 patients, and it gives no size for this task; we analysed "
        f"{format_study_size(study)} with a note in the window. "
        "It does not say which note categories it used in full, whether discharge summaries were dropped, or "
        "how notes with only a date were timed. We drop discharge summaries, and use a note only once it is "
        "both charted and stored, or its day has ended."
    )
