"""Load and validate a task file, which defines a cohort's stays, notes and labels."""

from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, ValidationError, model_validator

from clinical_topics.cohort import ccs
from clinical_topics.cohort.diagnoses import Diagnoses
from clinical_topics.cohort.labels import Death, LengthOfStay, Readmission
from clinical_topics.cohort.omop_settings import OmopSettings
from clinical_topics.cohort.query_labels import QueryLabels
from clinical_topics.cohort.sections import AllNotes, NoteWindow, Section, StayCriteria
from clinical_topics.errors import InputError
from clinical_topics.storage.toml_files import read_toml


class PredictionTask(Section):
    """A task file with one document and its labels per stay. The file's name becomes the cohort's.

    A first line such as `extends = "mortality-24h"` supplies the missing keys from that built-in task. An
    unknown key is an error, and so is a window that would leak the labels.

    Attributes
    ----------
    stays : StayCriteria
    notes : NoteWindow
    labels : Diagnoses, LengthOfStay, Death, Readmission or QueryLabels
    omop : OmopSettings
    """

    stays: StayCriteria = StayCriteria()
    notes: NoteWindow
    labels: Diagnoses | LengthOfStay | Death | Readmission | QueryLabels = Field(discriminator="kind")
    omop: OmopSettings = OmopSettings()

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        self.labels.check_window(self.notes)
        if self.stays.still_in and self.notes.includes_discharge:
            raise ValueError("no patient is still in hospital after discharge; remove stays.still_in")
        for anchor, unit in (("icu_entry", "icu"), ("cohort_entry", "cohort")):
            if anchor in (self.notes.opens_at, self.notes.closes_after) and self.stays.unit != unit:
                raise ValueError(
                    f'{anchor} needs stays.unit = "{unit}"; set notes.opens_at and notes.closes_after to '
                    '"admission"'
                )
        return self

    @property
    def min_length_days(self) -> float:
        return self.labels.edges_days[0] if isinstance(self.labels, LengthOfStay) else 0


class NotesTask(Section):
    """A task that selects every note of some categories, with no stays, window or labels."""

    all_notes: AllNotes
    omop: OmopSettings = OmopSettings()
    stays: ClassVar[StayCriteria] = StayCriteria()

    @property
    def notes(self) -> AllNotes:
        return self.all_notes


type Task = PredictionTask | NotesTask


def load_task(task: str | Path) -> Task:
    """Load `task`, which is a built-in task's name or the path of a TOML file."""
    files = _list_built_in_tasks()
    file = files.get(str(task), Path(task))
    if not file.is_file():
        raise InputError(f"There is no task {task}. Give {', '.join(sorted(files))} or a TOML file's path.")
    sections = _merge_with_base(read_toml(file), task)
    try:
        return (NotesTask if "all_notes" in sections else PredictionTask).model_validate(sections)
    except ValidationError as error:
        raise InputError(f"{task} is not a valid task. {_format_validation_error(error)}") from None


def _merge_with_base(sections: dict[str, Any], task: str | Path) -> dict[str, Any]:
    """Complete `sections` with the keys of the built-in task that their key `extends` names."""
    if (name := sections.pop("extends", None)) is None:
        return sections
    files = _list_built_in_tasks()
    if not isinstance(name, str) or name not in files:
        raise InputError(f"{task} is not a valid task. extends: give one of {', '.join(sorted(files))}.")
    for section, defaults in read_toml(files[name]).items():
        keys = sections.get(section, {})
        if isinstance(keys, dict) and keys.get("kind", defaults.get("kind")) == defaults.get("kind"):
            sections[section] = defaults | keys
    return sections


def find_built_in_name(task: Task) -> str | None:
    """Return the name of the built-in task that equals `task`, or None."""
    return next((name for name in _list_built_in_tasks() if load_task(name) == task), None)


def get_phenotype_codes() -> dict[str, tuple[str, ...]]:
    """Return the ICD-9 codes of each of the 25 labels of `phenotypes-24h`, sorted by label."""
    task = load_task("phenotypes-24h")
    assert isinstance(task, PredictionTask) and isinstance(task.labels, Diagnoses)
    return dict(sorted(ccs.categories()[number] for number in task.labels.ccs))


def _list_built_in_tasks() -> dict[str, Traversable]:
    files = resources.files("clinical_topics.cohorts").iterdir()
    return {file.name.removesuffix(".toml"): file for file in files if file.name.endswith(".toml")}


def _format_validation_error(error: ValidationError) -> str:
    sentences = []
    for detail in error.errors():
        keys = [key for key in detail["loc"] if isinstance(key, str)] or ["labels"]
        if keys[0] == "labels":
            del keys[1:2]  # pydantic inserts the value of `kind` here.
        match detail["type"]:
            case "extra_forbidden" if error.title == NotesTask.__name__ and len(keys) == 1:
                reason = "a file with [all_notes] has no other section but [omop]"
            case "extra_forbidden":
                reason = "there is no such key; check its spelling and its section"
            case "missing":
                reason = "this key is required"
            case "union_tag_not_found":
                reason = f"the key kind is required, and the section has only {sorted(detail['input'])}"
            case "union_tag_invalid":
                reason = f"kind is '{detail['ctx']['tag']}', not one of {detail['ctx']['expected_tags']}"
            case _:
                reason = detail["msg"].removeprefix("Value error, ")
        sentences.append(f"{'.'.join(keys)}: {reason}.")
    return " ".join(sentences)
