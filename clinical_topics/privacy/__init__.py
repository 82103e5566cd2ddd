"""Disclosure control: every table, figure and sentence of a report gets its counts through this package.

A small cell is a count of 1 to 10 patients, however many rows they have. There are two rules.

1. Counts within the study population are exact. A small cell is suppressed, together with enough other
   cells that it cannot be solved for (complementary suppression).
2. Counts that include excluded rows are rounded. Suppression cannot protect these, because a report on
   another cohort of the same database may show the count that this one suppressed.

`rounding` and `tables` need Polars, so they are not imported here.
"""

from clinical_topics.privacy.counts import (
    MIN_PATIENTS,
    ROUNDING_BASE,
    Mask,
    count_minority_class,
    count_patients,
    has_small_class,
    is_small,
    round_count,
)
from clinical_topics.privacy.formatting import (
    SUPPRESSED,
    format_distinct_patient_count,
    format_exact_cell,
    format_excluded_count,
    format_patient_count,
    format_rounded_cell,
    format_rounded_count,
    format_row_count,
    format_subset_size,
)
from clinical_topics.privacy.suppression import select_suppressed_cells

__all__ = [
    "MIN_PATIENTS",
    "ROUNDING_BASE",
    "SUPPRESSED",
    "Mask",
    "count_minority_class",
    "count_patients",
    "format_distinct_patient_count",
    "format_exact_cell",
    "format_excluded_count",
    "format_patient_count",
    "format_rounded_cell",
    "format_rounded_count",
    "format_row_count",
    "format_subset_size",
    "has_small_class",
    "is_small",
    "round_count",
    "select_suppressed_cells",
]
