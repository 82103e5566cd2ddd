"""Format counts for display without revealing a small cell."""

from clinical_topics.privacy.counts import (
    MIN_PATIENTS,
    ROUNDING_BASE,
    PatientCodes,
    compute_max_small_row_count,
    count_patients,
    is_small,
    round_count,
)

SUPPRESSED = "suppressed"
_MIN_PERCENTAGE_TOTAL = 10 * ROUNDING_BASE  # Below this, a ratio of rounded counts is misleading.


def format_patient_count(count: int, total: int | None = None) -> str:
    """Format `count` patients out of `total`, unless they or the other patients are a small cell."""
    if is_small(count):
        return f"fewer than {MIN_PATIENTS}"
    if total is not None and is_small(total - count):
        return f"all but fewer than {MIN_PATIENTS}"
    return f"{count:,}"


def format_distinct_patient_count(groups: PatientCodes) -> str:
    """Format the patients of rows whose count is shown. It is rounded if the two differ by a small count."""
    patient_count = count_patients(groups)
    if is_small(len(groups) - patient_count) and not is_small(patient_count):
        return format_rounded_count(patient_count)
    return format_patient_count(patient_count)


def format_row_count(groups: PatientCodes) -> str:
    """Format the number of rows in `groups`, unless they are a small cell."""
    return "some" if is_small(count_patients(groups)) else f"{len(groups):,}"


def format_subset_size(row_count: int, groups: PatientCodes) -> str:
    """Format the size of a subset of the rows in `groups`, for a caller that does not know its patients."""
    max_small_row_count = compute_max_small_row_count(groups)
    if row_count <= max_small_row_count or 0 < len(groups) - row_count <= max_small_row_count:
        return "some"
    return f"{row_count:,}"


def format_rounded_count(count: int) -> str:
    return f"about {round_count(count):,}"


def format_excluded_count(groups: PatientCodes) -> str:
    """Format the number of excluded rows in `groups`."""
    return "some" if is_small(count_patients(groups)) else format_rounded_cell(len(groups))


def format_exact_cell(count: int, total: int | None = None) -> str:
    """Format a cell of the study population, with its percentage of any `total`."""
    return f"{count:,} ({count / total:.1%})" if total else f"{count:,}"


def format_rounded_cell(count: int, total: int | None = None) -> str:
    """Format a cell of excluded rows. Its percentage is of rounded counts, so it adds no information."""
    if not count:
        return "0"
    if total is None or round_count(total) < _MIN_PERCENTAGE_TOTAL:
        return format_rounded_count(count)
    return f"{format_rounded_count(count)} ({round_count(count) / round_count(total):.0%})"
