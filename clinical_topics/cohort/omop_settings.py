"""The [omop] section of a task file: the concepts by which a site marks admissions, ICUs and summaries."""

from typing import Annotated, Literal
from zoneinfo import available_timezones

import duckdb
from pydantic import Field, field_validator

from clinical_topics.cohort.sections import NonEmptyString, Section
from clinical_topics.note_metadata import SUMMARY_PATTERN

type ConceptIds = list[Annotated[int, Field(ge=0, lt=2**63)]]

# Inpatient visit, emergency then inpatient, inpatient hospital, observation room, cardiac care and nursery.
INPATIENT_CONCEPTS = [9201, 262, 8717, 581385, 581383, 581384]
# Some ETLs code an admission by its route: emergency, same-day surgery, or only "hospital".
ADMISSION_ROUTE_CONCEPTS = [9203, 8870, 8883, 38004515]
# EHR billing record and diagnosis, claim, and inpatient claim with its detail and header.
BILLING_TYPES = [32821, 32019, 32810, 32853, 32854, 32855]
_ICU_CONCEPTS = [32037, 581379, 4148981, 581382, 40481392, 4305366, 4149943, 763903]


class OmopSettings(Section):
    """The [omop] section. Other databases ignore it.

    Attributes
    ----------
    visit_concepts : list of int, optional
        The `visit_concept_id` of admissions. By default the inpatient concepts, each emergency or surgical
        concept most of whose visits last over 24 hours, and any visit with ICU care.
    overnight_concepts : list of int
        Further visits that are admissions if they end on a later day than they start.
    emergency_concepts : list of int
        The visits that become part of an admission that begins within four hours of their end.
    elective_concepts : list of int
        The `visit_concept_id` or `visit_source_concept_id` of planned admissions. A visit whose source
        value or admission source is "elective" is planned too.
    death_concepts : list of int
        The `discharged_to_concept_id` of a death in hospital. A DEATH row within the visit counts too.
    icu_concepts : list of int
        The concepts of an ICU's visit details or care sites.
    icu_care_sites : list of int
        The `care_site_id` of further ICUs.
    icu_gap_minutes : float
        ICU rows of an admission that are at most this far apart are one stay.
    condition_types : list of int, optional
        The type concepts of the diagnoses to use. By default, an admission's billing records if it has any.
    min_coded_share : float
        The share of the cohort's stays that must have an ICD code for diagnosis labels.
    summary_concepts : list of int
        The note types and classes of discharge summaries. Those that CONCEPT names so are added.
    summary_pattern : str
        A regular expression for the title or source value of a discharge summary, in any letter case.
    note_category : str, optional
        The column that `notes.categories` refers to. By default the source value, or else the title.
    time_zone : str, optional
        The hospital's zone, such as "America/New_York". Times that state a zone, such as UTC, are converted
        to it, so that local midnight is recognized as an unknown time. By default it is the zone of
        VISIT_OCCURRENCE's Parquet columns, and otherwise times in UTC are read as local times.

    Notes
    -----
    A code's ICD version comes from CONCEPT, or else from its form and the admission's other codes.
    """

    visit_concepts: ConceptIds | None = Field(default=None, min_length=1)
    overnight_concepts: ConceptIds = Field(default=[])
    emergency_concepts: ConceptIds = Field(default=[9203, 8870])
    elective_concepts: ConceptIds = Field(default=[])
    death_concepts: ConceptIds = Field(default=[4216643])
    icu_concepts: ConceptIds = Field(default=_ICU_CONCEPTS)
    icu_care_sites: list[Annotated[int, Field(ge=-(2**63), lt=2**63)]] = Field(default=[])
    icu_gap_minutes: float = Field(default=5, ge=0)
    condition_types: ConceptIds | None = Field(default=None, min_length=1)
    min_coded_share: float = Field(default=0.5, ge=0, le=1)
    summary_concepts: ConceptIds = Field(default=[32823, 32824, 44814637, 3020091])
    summary_pattern: NonEmptyString = SUMMARY_PATTERN
    note_category: Literal["note_title", "note_class_concept_id", "note_type_concept_id"] | None = None
    time_zone: NonEmptyString | None = None

    @field_validator("time_zone")
    @classmethod
    def _check_time_zone(cls, name: str | None) -> str | None:
        if name is not None and name not in available_timezones():
            raise ValueError(f"{name!r} is not a time zone such as America/New_York")
        return name

    @field_validator("summary_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str) -> str:
        try:
            with duckdb.connect() as database:
                database.execute("SELECT regexp_matches('', ?)", [pattern])
        except duckdb.Error:
            raise ValueError(f"{pattern!r} is not an RE2 regular expression") from None
        return pattern
