"""Select the ICU stays, notes and labels of a prediction task from a clinical database."""

from clinical_topics.cohort.build import build_cohort
from clinical_topics.cohort.task import get_phenotype_codes

__all__ = ["build_cohort", "get_phenotype_codes"]
