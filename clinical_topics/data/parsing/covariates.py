"""Parse covariates, and give standard names to those that a report describes."""

from collections.abc import Sequence

import polars as pl

from clinical_topics.data.dataset import DataWarning
from clinical_topics.data.parsing.cells import cast_to_float, normalize_values, unify_spellings
from clinical_topics.data.parsing.columns import match_columns
from clinical_topics.errors import InputError

STANDARD_NAMES = {
    "age": ("age", "age_years"),
    "sex": ("sex", "gender"),
    "ethnicity": ("ethnicity", "race"),
    "insurance": ("insurance", "payer"),
    "care_unit": ("care_unit", "first_careunit"),
    "record_system": ("record_system", "dbsource"),
    "n_notes": ("n_notes",),
}
_MAX_AGE = 120


def find_standard_names(columns: Sequence[str]) -> dict[str, str]:
    """Map each of `columns` that has a standard name to that name."""
    return {
        matches[0]: name
        for name, synonyms in STANDARD_NAMES.items()
        if (matches := match_columns(columns, synonyms))
    }


def find_time_varying_columns(columns: Sequence[str]) -> list[str]:
    """Return the covariates that can change during a stay, and so leak its outcome."""
    return [
        column for column, name in find_standard_names(columns).items() if name in ("care_unit", "insurance")
    ]


def parse_covariates(columns: Sequence[pl.Series]) -> tuple[pl.DataFrame, list[DataWarning]]:
    """Return the covariates and their warnings, whose counts may be zero.

    An age or a count that is not a number, such as `60-69`, stays as text, named `age (text)`.
    """
    standard_names = find_standard_names([column.name for column in columns if not column.dtype.is_nested()])
    parsed_columns: dict[str, pl.Series] = {}
    for column in columns:
        name = standard_names.get(column.name)
        covariate = _parse_standard_covariate(column.alias(name)) if name else _infer_numbers(column)
        if parsed_columns.setdefault(covariate.name, covariate) is not covariate:
            raise InputError(f"Another column is read as '{covariate.name}'. Rename the column of that name.")
    covariates = pl.DataFrame(parsed_columns)
    if "age" not in standard_names.values():
        return covariates, []
    if "age" not in covariates:
        message = "Ages that are not used, because some are not numbers"
        return covariates, [DataWarning("non_numeric_age", message, covariates["age (text)"].count())]
    is_valid = covariates["age"].is_between(0, _MAX_AGE)
    warning = DataWarning(
        "invalid_age", f"Ages below 0 or over {_MAX_AGE}, read as unknown", int((~is_valid).sum())
    )
    return covariates.with_columns(age=pl.when(is_valid).then("age")), [warning]


def _parse_standard_covariate(column: pl.Series) -> pl.Series:
    if column.name not in ("age", "n_notes"):
        cells = normalize_values(column)
        return unify_spellings(cells, cells.str.to_lowercase())
    if column.dtype.is_numeric():
        return column.fill_nan(None) if column.dtype.is_float() else column
    cells = normalize_values(column).str.replace(r"^(> ?89|(>=|≥) ?90|90 ?\+)$", "90")  # Top-coded ages.
    numbers = cast_to_float(cells)
    if numbers.is_finite().sum() < cells.count():
        return column.alias(f"{column.name} (text)")
    return numbers if column.name == "age" else numbers.cast(pl.Int64)


def _infer_numbers(column: pl.Series) -> pl.Series:
    """Cast a text `column` to numbers if that is lossless. Codes with leading zeros stay as text."""
    if column.dtype != pl.String or (cells := normalize_values(column)).str.contains(r"^0\d|^\d{19}").any():
        return column
    for numbers in (cells.cast(pl.Int64, strict=False), cast_to_float(cells)):
        if numbers.count() == cells.count():
            return numbers
    return column
