"""The ordered exclusion rules of a task, and its description for the manifest.

All text is generated from the task's settings, so it stays correct in an edited copy of a task file.
"""

from clinical_topics.cohort.sections import NoteWindow
from clinical_topics.cohort.sources import CohortSource
from clinical_topics.cohort.task import NotesTask, PredictionTask, Task

_UNIT_RULES = {
    "icu": ["transfer", "multiple_stays"],
    "admission": [],
    "cohort": ["outside_admission", "later_entry"],
}
_STILL_IN_RULES = {
    None: [],
    "hospital": ["died_by_cutoff", "left_hospital"],
    "icu": ["died_by_cutoff", "left_hospital", "outside_icu"],
}


def get_stay_rules(task: PredictionTask, source: CohortSource) -> dict[str, str]:
    """Map each rule of sql/screened_stays.sql that `task` applies to its step in the attrition table."""
    cutoff = task.notes.describe_end()
    unit = task.stays.unit_names
    steps = {
        "transfer": f"Same first and last {source.transfer_locations}",
        "multiple_stays": "The only stay left in its admission",
        "outside_admission": "Dated within an admission",
        "later_entry": "The first entry in its admission",
        "age_limit": f"Aged {task.stays.describe_ages()} {source.describe_age_reference()}",
        "ongoing": "Discharged before the data were extracted",
        "no_exit": f"{_capitalize(unit.end)} time recorded",
        "exit_before_entry": f"{_capitalize(unit.end)} not before {unit.start}",
        "too_short": f"In {unit.location} for at least {task.min_length_days:g} days",
        "ended_by_cutoff": f"No {unit.end} before {cutoff}",
        "no_discharge": "Discharge time recorded",
        "died_by_cutoff": f"Alive at {cutoff}",
        "left_hospital": f"Still in hospital at {cutoff}",
        "outside_icu": f"In the ICU at {cutoff}",
        "died_in_hospital": "Discharged alive",
        "readmitted_by_cutoff": f"Not readmitted by {cutoff}",
        "short_follow_up": "Follow-up complete when the data were extracted",
        "no_label": "Labelled by the task's query",
    }
    active_rules = [*_UNIT_RULES[task.stays.unit], "age_limit", *_STILL_IN_RULES[task.stays.still_in]]
    active_rules += task.labels.get_exclusion_rules(task.notes)
    if source.has_ongoing_stays:
        active_rules.append("ongoing")
    elif task.notes.includes_discharge:
        active_rules.append("no_discharge")
    if source.records_end is None:
        del steps["short_follow_up"]
    return {rule: step for rule, step in steps.items() if rule in active_rules}


def get_note_rules(task: Task, source: CohortSource) -> dict[str, str]:
    """Map each rule of sql/screened_notes.sql that `task` applies to its step in the attrition table."""
    notes = task.notes
    steps = {}
    if isinstance(notes, NoteWindow):
        steps["no_admission"] = source.linked_notes_step
        steps["other_admission"] = "Notes of these stays' admissions"
    if not notes.includes_discharge:
        steps["discharge_summary"] = "Notes other than discharge summaries"
    if notes.categories:
        steps["category"] = f"Notes in the categories {', '.join(notes.categories)}"
    if source.has_error_flags:
        steps["marked_as_error"] = "Notes not marked as errors"
    steps["empty"] = "Notes that are not empty"
    if isinstance(notes, NoteWindow):
        cutoff = notes.describe_end()
        steps["too_early"] = f"Notes from {notes.describe_start()} on"
        if notes.includes_discharge:
            steps["late_summary"] = f"Notes other than discharge summaries not yet available at {cutoff}"
        steps["too_late"] = f"Notes known by {cutoff}"
    return steps


def describe_task(task: Task) -> str:
    """Summarize `task` in one sentence."""
    notes = f"{', '.join(task.notes.categories)} notes" if task.notes.categories else "notes"
    if isinstance(task, NotesTask):
        return f"All {notes}, one document each, outside any cohort."
    min_length = f" of at least {task.min_length_days:g} days" if task.min_length_days else ""
    return (
        f"Predicts {task.labels.describe_outcome()}, for {task.stays.unit_names.plural}{min_length} of "
        f"patients aged {task.stays.describe_ages()}, from the {notes} known "
        f"{task.notes.describe_interval()}."
    )


def describe_methods(task: Task, source: CohortSource) -> str:
    """Describe `task` on `source` as a paragraph for a paper's methods section."""
    origin = f"The data come from {source.describe_origin()}."
    categories = f" of the categories {', '.join(task.notes.categories)}" if task.notes.categories else ""
    if isinstance(task, NotesTask):
        errors = "those marked as errors, " if source.has_error_flags else ""
        exclusions = f"{errors}empty ones and exact copies within a patient"
        return f"{origin} Every note{categories} was used, but for {exclusions}."
    steps = get_stay_rules(task, source).values()
    criteria = [step if step.startswith("ICU") else step[0].lower() + step[1:] for step in steps]
    exclusions = "empty notes and exact copies within a stay were excluded."
    if source.has_error_flags:
        exclusions = f"notes marked as errors, {exclusions}"
    unit_name = _capitalize(task.stays.unit_names.plural)
    sentences = [
        origin,
        source.describe_stays(),
        f"Each entry of ATLAS cohort {source.cohort_id} took the admission in progress on its start date."
        if task.stays.unit == "cohort"
        else "",
        f"{unit_name} had to meet these rules, in order: {'; '.join(criteria)}.",
        _describe_retrospective_rules(task),
        task.labels.describe_methods(source),
        source.note_coverage,
        f"A stay's document was its admission's notes{categories} that became known "
        f"{task.notes.describe_interval()}.",
        source.note_timing,
        f"Discharge summaries that became available after that were excluded and counted. "
        f"{_capitalize(exclusions)}"
        if task.notes.includes_discharge
        else f"Discharge summaries, {exclusions}",
    ]
    return " ".join(filter(None, sentences))


def _describe_retrospective_rules(task: PredictionTask) -> str:
    """Disclose the stay rules that use information from after the prediction time, if there are any."""
    window = task.notes
    if window.includes_discharge:
        return ""
    is_icu = task.stays.unit == "icu"
    starts_with_stay = window.closes_after == ("icu_entry" if is_icu else "admission")
    is_length_known = starts_with_stay and task.min_length_days * 24 <= window.closes_hours
    has_length_rule = task.min_length_days and not is_length_known
    if not is_icu:
        return "The minimum length was a fact from after the prediction time." if has_length_rule else ""
    length_rule = " and the minimum length" if has_length_rule else ""
    return f"The first two{length_rule} used facts from after the prediction time."


def _capitalize(text: str) -> str:
    return text[0].upper() + text[1:]
