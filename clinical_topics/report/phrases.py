"""Phrases that several parts of a report share. Patient counts in them come from `privacy`."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinical_topics.metrics import MACRO
from clinical_topics.model_selection import Split
from clinical_topics.privacy import (
    MIN_PATIENTS,
    SUPPRESSED,
    count_patients,
    format_distinct_patient_count,
    is_small,
    select_suppressed_cells,
)
from clinical_topics.report.table import format_prevalence
from clinical_topics.study import Results, Study
from clinical_topics.study.classification.labels import MIN_EVENT_COUNT, MIN_EVENT_COUNT_PER_SPLIT
from clinical_topics.study.classification.reference_models import REFERENCE_MODEL_TITLES

MACRO_TITLE = "Macro-average"
FEW_EVENTS_RULE = (
    f"fewer than {MIN_EVENT_COUNT} test patients with (or without) the outcome, or fewer than "
    f"{MIN_EVENT_COUNT_PER_SPLIT} per test set"
)
NOT_ESTIMABLE_NOTE = (
    "Not estimable: the 95% CI is too wide to interpret, or the predictions are constant or separate the "
    "classes completely."
)
SUPPRESSION_NOTE = (
    f"Suppressed (n < {MIN_PATIENTS}): a count of 1 to {MIN_PATIENTS - 1} patients, or a value that would "
    "reveal one."
)


def join_names(names: Sequence[str]) -> str:
    """Join `names` as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def pluralize_noun(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def get_main_metric_name(results: Results) -> str:
    return "macro-average AUC" if results.labels.height > 1 else "AUC"


def get_split_unit(study: Study) -> str:
    return "patient" if study.has_groups else study.source.unit


def get_split_noun(study: Study) -> str:
    return "fold" if study.variance_method == "cross-validation" else "split"


def format_reference_title(name: str) -> str:
    return f"Reference: {REFERENCE_MODEL_TITLES[name].lower()}"


def format_study_size(study: Study) -> str:
    """Format the size of the study population, as in "722 stays of 565 patients"."""
    groups = study.corpus.groups
    if is_small(count_patients(groups)):
        return f"fewer than {MIN_PATIENTS} {get_split_unit(study)}s"
    size = f"{len(groups):,} {study.source.unit}s"
    return f"{size} of {format_distinct_patient_count(groups)} patients" if study.has_groups else size


def format_subset_sizes(splits: Sequence[Split], groups: NDArray[np.intp]) -> list[str]:
    """Format the mean sizes of the training, validation and test sets. Return none if any is a small cell."""
    for split in splits:
        unassigned = np.delete(groups, np.concatenate([*split]))
        if select_suppressed_cells([*(groups[subset] for subset in split), unassigned]).any():
            return []
    return [f"{size:,.0f}" for size in np.mean([list(map(len, split)) for split in splits], axis=0)]


def describe_macro_exclusion(study: Study) -> str:
    if study.has_fixed_test_set:
        return "the training or test set had no patient with (or without) the outcome"
    return f"fewer than {MIN_PATIENTS} patients were with (or without) the outcome"


def is_length_of_stay_task(study: Study) -> bool:
    return (
        bool(study.source.database)
        and study.source.settings.get("labels", {}).get("kind") == "length_of_stay"
    )


def format_label_name(study: Study, label: str) -> str:
    """Return `label`, with its bounds and unit if it is a length-of-stay class such as "2-3" or "14+"."""
    if not is_length_of_stay_task(study):
        return label
    return f"≥{label[:-1]} days" if label.endswith("+") else f"{label.replace('-', ' to <')} days"


def format_label_titles(results: Results) -> dict[str, str]:
    """Map each label to its title with footnote symbols. With several labels, the macro-average is last."""
    titles = {
        label: format_label_name(results.study, label)
        + ("" if in_macro else " †")
        + (" §" if has_few_events else "")
        for label, in_macro, has_few_events in results.labels["label", "in_macro", "few_events"].rows()
    }
    return titles | {MACRO: MACRO_TITLE} if len(titles) > 1 else titles


def format_outcome_heading(results: Results, label_row: dict[str, Any], titles: dict[str, str]) -> str:
    """Format the title of a row of `Results.labels`, above the prevalence at which it was tested."""
    return f"{titles[label_row['label']]}\n{describe_events(results.study, label_row)}"


def describe_events(study: Study, label_row: dict[str, Any]) -> str:
    """Describe the events in a row of `Results.labels`. A single test set has a prevalence of its own."""
    if label_row["known"] is None:
        return f"Events: {SUPPRESSED} (n < {MIN_PATIENTS})"
    text = f"Events in the study population: {format_prevalence(label_row)}"
    if len(study.splits) > 1 or study.external_validation or label_row["test_prevalence"] is None:
        return text
    return f"{text}; in the test set: {label_row['test_prevalence']:.1%}"


def explain_title_symbols(study: Study, titles: Collection[str]) -> list[str]:
    """Return a footnote for each symbol of `format_label_titles` that occurs in `titles`."""
    footnotes = {
        "†": f"Excluded from the macro-average for every model: {describe_macro_exclusion(study)}.",
        "§": f"Imprecise, from few events: {FEW_EVENTS_RULE}.",
    }
    suffixes = "".join(title[len(title.rstrip(" †§")) :] for title in titles)
    return [f"{symbol} {footnote}" for symbol, footnote in footnotes.items() if symbol in suffixes]


def format_label_footnotes(results: Results, *, has_auc: bool = True) -> str:
    """Explain the symbols of `format_label_titles`, any suppressed values and, if `has_auc`, unusual AUCs."""
    labels = results.labels
    notes = explain_title_symbols(results.study, format_label_titles(results).values())
    if labels["withheld"].any() or labels["known"].has_nulls():
        notes.append(SUPPRESSION_NOTE)
    if not has_auc:
        return " ".join(notes)
    if labels["withheld"].any():
        notes.append("An AUC has two decimals where more could reveal such a count.")
    auc = results.scores.auc
    if auc["auc"].has_nulls():
        notes.append("Undefined: no split had both events and non-events in its training and test sets.")
    if auc.drop_nulls("auc")["low"].has_nulls():
        notes.append("No CI: too few test patients or test sets had events.")
    return " ".join(notes)
