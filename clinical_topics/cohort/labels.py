"""The base class of a task's [labels] section, and the length of stay, death and readmission labels."""

from abc import abstractmethod
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import polars as pl
from pydantic import Field, field_validator

from clinical_topics.cohort.database import read_query
from clinical_topics.cohort.sections import NoteWindow, Section
from clinical_topics.cohort.sources import CohortSource


@dataclass(frozen=True)
class LabelAssignment:
    """The ordered label names, and the data-quality warnings about them, keyed by message.

    `stay_warning_conditions` are SQL conditions on the view `cohort`.
    """

    names: list[str]
    is_multiclass: bool = False
    stay_warning_conditions: dict[str, str] = field(default_factory=dict)
    code_warning_counts: dict[str, int] = field(default_factory=dict)

    @property
    def task_kind(self) -> str:
        return "multi-class" if self.is_multiclass else "multi-label" if len(self.names) > 1 else "binary"


class LabelDefinition(Section):
    """One `kind` of label. The SQL queries can read its fields as variables."""

    kind: str

    @abstractmethod
    def describe_outcome(self) -> str:
        """Return the phrase that completes the sentence "Predicts ..."."""

    @abstractmethod
    def describe_methods(self, source: CohortSource) -> str:
        """Return the sentences of the methods paragraph that define the labels."""

    @abstractmethod
    def assign_labels(self, source: CohortSource) -> LabelAssignment:
        """Create the table stay_labels (stay_id, label) for the stays in the view `cohort`."""

    def check_window(self, window: NoteWindow) -> None:
        """Raise ValueError if the notes in `window` would leak the labels."""

    def get_exclusion_rules(self, window: NoteWindow) -> list[str]:
        """Return the rules of sql/screened_stays.sql that exclude the stays that cannot be labelled."""
        return []

    def _create_label_table(self, source: CohortSource, definitions: pl.DataFrame) -> None:
        source.database.register("label_definitions", definitions)
        source.database.execute(f"CREATE TABLE stay_labels AS {read_query(f'labels/{self.kind}')}")


class LengthOfStay(LabelDefinition):
    """The [labels] section with `kind = "length_of_stay"`, a multi-class task.

    A stay is excluded if its end is missing or precedes its start.

    Attributes
    ----------
    edges_days : list of float
        Each class's lower edge, which it includes. Stays shorter than the first edge are excluded, and the
        window may not be longer than it.
    """

    kind: Literal["length_of_stay"]
    edges_days: list[float] = Field(min_length=2)

    @field_validator("edges_days")
    @classmethod
    def _check_increasing(cls, edges: list[float]) -> list[float]:
        if any(lower >= upper for lower, upper in pairwise(edges)):
            raise ValueError("each edge must be greater than the one before")
        return edges

    @property
    def names(self) -> list[str]:
        bounded_classes = [f"{lower:g}-{upper:g}" for lower, upper in pairwise(self.edges_days)]
        return [*bounded_classes, f"{self.edges_days[-1]:g}+"]

    def describe_outcome(self) -> str:
        return f"the length of stay, in {len(self.names)} classes"

    def describe_methods(self, source: CohortSource) -> str:
        unit = source.stays.unit_names
        return (
            f"The classes were {', '.join(self.names)} days from {unit.start} to {unit.end}, each "
            "including its lower edge. A death ended a stay as a recovery did."
        )

    def check_window(self, window: NoteWindow) -> None:
        if window.includes_discharge:
            raise ValueError("the length of stay is known by discharge; set an earlier closes_after")
        if self.edges_days[0] < window.closes_hours / 24:
            raise ValueError(
                "the shortest stays would end before the window closes, so their notes would leak the class; "
                "raise the first of edges_days or lower closes_hours"
            )

    def get_exclusion_rules(self, window: NoteWindow) -> list[str]:
        # ICU entry can precede admission, so even a stay of the minimum length can end inside the window.
        early_exit_rules = [] if window.closes_after == "icu_entry" else ["ended_by_cutoff"]
        return ["no_exit", "exit_before_entry", "too_short", *early_exit_rules]

    def assign_labels(self, source: CohortSource) -> LabelAssignment:
        self._create_label_table(source, pl.DataFrame({"label": self.names, "from_days": self.edges_days}))
        return LabelAssignment(self.names, is_multiclass=True)


class Death(LabelDefinition):
    """The [labels] section with `kind = "death"`: death in hospital. It has no other key.

    It implies `stays.still_in = "hospital"`. A patient who has moved from the ICU to a ward is still at risk.
    """

    kind: Literal["death"]

    def describe_outcome(self) -> str:
        return "death in hospital"

    def describe_methods(self, source: CohortSource) -> str:
        return "A stay was positive if its admission ended in death, anywhere in the hospital."

    def check_window(self, window: NoteWindow) -> None:
        if window.includes_discharge:
            raise ValueError("a death in hospital is known by discharge; set an earlier closes_after")

    def get_exclusion_rules(self, window: NoteWindow) -> list[str]:
        return ["died_by_cutoff", "left_hospital"]

    def assign_labels(self, source: CohortSource) -> LabelAssignment:
        source.check_deaths_recorded()
        names = ["In-hospital death"]
        self._create_label_table(source, pl.DataFrame({"label": names}))
        return LabelAssignment(names)


class Readmission(LabelDefinition):
    """The [labels] section with `kind = "readmission"`. It needs `notes.closes_after = "discharge"`.

    Any later admission counts, even one outside the cohort. Deaths in hospital are excluded, and so are
    patients who are readmitted before the window closes.

    Attributes
    ----------
    within_days : int, default 30
        The follow-up after discharge, including its end.
    count_elective : bool, default False
        If false, an elective admission is ignored, and a later unplanned one still counts. MIMIC-IV's
        "SURGICAL SAME DAY ADMISSION" is elective.
    """

    kind: Literal["readmission"]
    within_days: int = Field(default=30, ge=1, le=3650)
    count_elective: bool = False

    def describe_outcome(self) -> str:
        event = "readmission" if self.count_elective else "unplanned readmission"
        return f"{event} within {self.within_days} days of discharge"

    def describe_methods(self, source: CohortSource) -> str:
        elective = "count" if self.count_elective else "are passed over, so that a later unplanned one counts"
        return (
            f"A stay is positive if the patient was admitted again within {self.within_days} days of "
            f"discharge. Elective admissions {elective}. {source.admission_coverage} A patient who died in "
            "that time without returning counts as not readmitted."
        )

    def check_window(self, window: NoteWindow) -> None:
        if not window.includes_discharge:
            raise ValueError('readmission is counted from discharge, so it needs closes_after = "discharge"')
        if window.closes_hours >= self.within_days * 24:
            raise ValueError("no time is left for a readmission; lower closes_hours or raise within_days")

    def get_exclusion_rules(self, window: NoteWindow) -> list[str]:
        return ["died_in_hospital", "readmitted_by_cutoff", "short_follow_up"]

    def assign_labels(self, source: CohortSource) -> LabelAssignment:
        source.check_readmissions_recorded(count_elective=self.count_elective)
        names = [f"Readmission within {self.within_days} days"]
        self._create_label_table(source, pl.DataFrame({"label": names}))
        message = f"Stays counted as not readmitted although the patient died within {self.within_days} days"
        condition = (
            "death_date <= discharge + to_days(getvariable('within_days')) "
            "AND stay_id NOT IN (SELECT stay_id FROM stay_labels)"
        )
        return LabelAssignment(names, stay_warning_conditions={message: condition})
