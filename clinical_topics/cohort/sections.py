"""The sections of a task file that select stays and notes."""

from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

NonEmptyString = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

_HOURS_PER_YEAR = 24 * 365
_ANCHOR_DESCRIPTIONS = {
    "arrival": "arrival at the hospital",
    "icu_entry": "ICU admission",
    "cohort_entry": "cohort entry",
}


class StayUnit(NamedTuple):
    """The words for one value of `stays.unit`."""

    singular: str
    plural: str
    location: str
    start: str
    end: str


_STAY_UNITS = {
    "icu": StayUnit("ICU stay", "ICU stays", "the ICU", "ICU admission", "ICU discharge"),
    "admission": StayUnit("hospital admission", "hospital admissions", "hospital", "admission", "discharge"),
    "cohort": StayUnit("cohort entry", "cohort entries", "hospital", "admission", "discharge"),
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class StayCriteria(Section):
    """The [stays] section.

    Attributes
    ----------
    unit : {"icu", "admission", "cohort"}, default "icu"
        ICU stays, hospital admissions, or the entries of OMOP's COHORT table. Only ICU stays are excluded for
        a transfer or for a second stay in the admission.
    cohort_id : int, optional
        The `cohort_definition_id`, if the COHORT table has several.
    min_age_years : float, default 18
        Age at the start of the stay is in elapsed years of 365 days. Without a birth date, as in MIMIC-IV, it
        is the year of admission minus the year of birth.
    max_age_years : int, optional
        In completed years, so 64 includes 64.9. At most 88, because MIMIC masks higher ages. MIMIC-III masks
        them in all admissions of a patient who is ever over 89.
    still_in : {"hospital", "icu"}, optional
        Keep only the patients who are alive and there when the window closes.
    """

    unit: Literal["icu", "admission", "cohort"] = "icu"
    cohort_id: int | None = None
    # MIMIC masks ages over 89, so a limit above that could not be applied.
    min_age_years: float = Field(default=18, ge=0, le=89)
    max_age_years: int | None = Field(default=None, ge=0, le=88)
    still_in: Literal["hospital", "icu"] | None = None

    @model_validator(mode="after")
    def _check_age_order(self) -> Self:
        if self.max_age_years is not None and self.max_age_years + 1 <= self.min_age_years:
            raise ValueError(f"max_age_years is below min_age_years, which is {self.min_age_years:g}")
        return self

    @model_validator(mode="after")
    def _check_unit(self) -> Self:
        if self.cohort_id is not None and self.unit != "cohort":
            raise ValueError('cohort_id needs unit = "cohort"')
        if self.still_in == "icu" and self.unit != "icu":
            raise ValueError('still_in = "icu" needs unit = "icu"')
        return self

    @property
    def unit_names(self) -> StayUnit:
        return _STAY_UNITS[self.unit]

    def describe_ages(self) -> str:
        upper_limit = "or more" if self.max_age_years is None else f"to {self.max_age_years}"
        return f"{self.min_age_years:g} {upper_limit}"


class NoteWindow(Section):
    """The [notes] section. The window includes both of its ends.

    Attributes
    ----------
    opens_at : {"arrival", "admission", "icu_entry", "cohort_entry", "discharge"}
        "arrival" is the earlier of emergency registration and admission.
    opens_hours : float, default 0
        The window opens this many hours after `opens_at`, or before it if negative.
    closes_after : {"admission", "icu_entry", "cohort_entry", "discharge"}
        Only "discharge" includes discharge summaries. Those that miss the window are excluded and counted.
    closes_hours : float
        The window closes, which is the cut-off, this many hours after `closes_after`.
    categories : list of str, optional
        The note categories, in any letter case. By default, all. MIMIC-IV has "Radiology" and "Discharge
        summary".
    """

    opens_at: Literal["arrival", "admission", "icu_entry", "cohort_entry", "discharge"]
    opens_hours: float = Field(default=0, ge=-_HOURS_PER_YEAR, le=_HOURS_PER_YEAR)
    closes_hours: float = Field(ge=0, le=_HOURS_PER_YEAR)
    closes_after: Literal["admission", "icu_entry", "cohort_entry", "discharge"]
    categories: list[NonEmptyString] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.opens_at == self.closes_after and self.opens_hours > self.closes_hours:
            raise ValueError("the window would close before it opens; lower opens_hours")
        if self.includes_discharge:
            return self
        if self.opens_at == "discharge":
            raise ValueError('opens_at = "discharge" needs closes_after = "discharge"')
        if any(name.lower().startswith("discharge") for name in self.categories or ()):
            raise ValueError('discharge summaries state the outcome, so they need closes_after = "discharge"')
        return self

    @property
    def includes_discharge(self) -> bool:
        """Whether the window closes after discharge, and so may contain discharge summaries."""
        return self.closes_after == "discharge"

    def describe_start(self) -> str:
        return _describe_time(self.opens_at, self.opens_hours)

    def describe_end(self) -> str:
        return _describe_time(self.closes_after, self.closes_hours)

    def describe_interval(self) -> str:
        return f"between {self.describe_start()} and {self.describe_end()}"


class AllNotes(Section):
    """The [all_notes] section, which replaces [stays], [notes] and [labels].

    Notes marked as errors, empty notes and exact copies within a patient are excluded.

    Attributes
    ----------
    categories : list of str
        The note categories. There is no window, so they may include discharge summaries.
    """

    includes_discharge: ClassVar[bool] = True
    categories: list[NonEmptyString] = Field(min_length=1)


def _describe_time(anchor: str, offset_hours: float) -> str:
    event = _ANCHOR_DESCRIPTIONS.get(anchor, anchor)
    unit = "hour" if abs(offset_hours) == 1 else "hours"
    direction = "before" if offset_hours < 0 else "after"
    return f"{abs(offset_hours):g} {unit} {direction} {event}" if offset_hours else event
