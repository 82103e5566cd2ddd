"""The supported databases. To add one, subclass `CohortSource`, write sql/NAME/, and list it in `SOURCES`."""

from pathlib import Path

from clinical_topics.cohort.database import Database
from clinical_topics.cohort.sources.base import CohortSource
from clinical_topics.cohort.sources.mimic import CAREVUE_SUBSET, Mimic3Source, Mimic4Source
from clinical_topics.cohort.sources.omop import OmopSource
from clinical_topics.errors import InputError

__all__ = [
    "CAREVUE_SUBSET",
    "SOURCES",
    "CohortSource",
    "Mimic3Source",
    "Mimic4Source",
    "OmopSource",
    "detect_source",
]

SOURCES: list[type[CohortSource]] = [Mimic3Source, Mimic4Source, OmopSource]


def detect_source(database: Database, directory: Path) -> type[CohortSource]:
    """Return the source with the most required columns in `directory`. Opening it reports missing ones."""
    counts = {source: source.count_matching_columns(database, directory) for source in SOURCES}
    if not any(counts.values()):
        layouts = ", or ".join(source.layout_description for source in SOURCES)
        raise InputError(
            f"{directory} has no .csv.gz, .csv or .parquet table with a recognized name and comma-separated "
            f"header. Give the directory that holds {layouts}."
        )
    return max(counts, key=counts.__getitem__)
