"""The topics associated with each label, and the list of all words that the report shows."""

import polars as pl

from clinical_topics.privacy.rounding import SUPPRESSED_DECIMALS
from clinical_topics.report.phrases import get_split_noun
from clinical_topics.report.section import Section
from clinical_topics.report.table import Table
from clinical_topics.study import Results
from clinical_topics.study.classification.fit_job import REPORTED_SEED

_WEAK_AUC = 0.6


def build_section(results: Results) -> Section:
    topics = results.topics
    data = topics.with_columns(pl.col("auc").round(SUPPRESSED_DECIMALS), pl.col("words").list.join("; "))
    terms = sorted(set(results.audit.terms["term"]).union(*topics["words"]))
    models = topics["model"].unique(maintain_order=True).to_list()
    rows = topics.with_columns(is_weak=data["auc"] < _WEAK_AUC).rows_by_key(["label", "model"], named=True)
    study = results.study
    source = (
        f"the first {get_split_noun(study)} (seed {REPORTED_SEED})" if len(study.splits) > 1 else "the split"
    )
    return Section(
        "Topics",
        "The groups of words most associated with each outcome",
        tables={"topics": Table(data), "shown_terms": Table(pl.DataFrame({"term": terms}, {"term": str}))},
        template="topics.html",
        note=f"A topic is a group of words that tend to occur together. These are from the models of "
        f"{source}, ranked by the AUC of the topic's proportion alone in its validation and test sets. As "
        f"the best of many, these AUCs are optimistic. One under {_WEAK_AUC} is marked weak, and may "
        "be chance. An association is not a cause.",
        context={"models": models},
        is_visible=bool(models),
        outcome_content={
            label: {model: rows.get((label, model), []) for model in models} for label in study.labels.names
        },
        outcome_template="topics.html",
    )
