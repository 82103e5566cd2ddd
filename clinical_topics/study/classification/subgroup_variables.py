"""Divide the rows into subgroups whose names can be published."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from clinical_topics.data.parsing.columns import check_column_options, split_column_names
from clinical_topics.errors import InputError
from clinical_topics.privacy import MIN_PATIENTS
from clinical_topics.privacy.tables import select_shown_categories
from clinical_topics.study.classification.design import Study
from clinical_topics.study.design_columns import get_covariate, parse_calendar_times, parse_categories

SUBGROUP_TITLES = {
    "sex": "Sex",
    "age": "Age",
    "ethnicity": "Ethnicity",
    "insurance": "Insurance",
    "care_unit": "Care unit",
    "record_system": "Record system",
}
POOLED = "Other or rare"
_MISSING = "Not recorded"
_AGE_UPPER_BOUNDS = {"Under 18": 18, "18 to 44": 45, "45 to 64": 65, "65 to 79": 80, "80 or more": np.inf}
_ETHNICITY_PREFIXES = {  # A value that matches no prefix is kept unchanged.
    "White": "white",
    "Black": "black",
    "Hispanic or Latino": "hispanic",
    "Asian": "asian",
    "Unknown": "unknown|unable to obtain|patient declined",
}
_MAX_SUBGROUP_COUNT = 12
_MAX_SITE_COUNT = 30
_MONTH_PATTERN = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_PATTERNS = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}",
    r"(19|2\d)\d\d(0[1-9]|1[0-2])[0-3]\d$",
    rf"(\d{{1,4}}\W?)?{_MONTH_PATTERN}\W*\d",
)


def get_subgroup_title(column: str) -> str:
    return SUBGROUP_TITLES.get(column, column)


def resolve_subgroup_columns(study: Study, entries: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the covariates that --subgroups names. Raise an InputError unless each divides the patients."""
    names = []
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        check_column_options(subgroups=entry)
    for name in split_column_names(study.dataset.covariates.columns, entries or ()):
        column = get_covariate(study.dataset, name, "subgroups")
        if set(_assign_levels(study, column).gather(study.row_indices)) <= {POOLED, _MISSING}:
            raise InputError(
                f"No value of '{name}' is shared by {MIN_PATIENTS} patients, so none can be published. Pass "
                "--subgroups a column of categories, numbers or dates."
            )
        names.append(column.name)
    return tuple(dict.fromkeys(names))


def assign_subgroups(study: Study) -> pl.DataFrame:
    """Return an Enum column per variable, for every input row: the standard ones, the requested, the site."""
    covariates = study.dataset.covariates
    names = [name for name in SUBGROUP_TITLES if name in covariates]
    names = [name for name in names if name != "age" or covariates[name].dtype.is_numeric()]
    names += [*study.subgroup_columns, *filter(None, [study.site_column])]
    return pl.DataFrame([_assign_levels(study, covariates[name]) for name in dict.fromkeys(names)])


def _assign_levels(study: Study, column: pl.Series) -> pl.Series:
    if column.name == study.site_column:
        return _pool_categories(study, parse_categories(column), _MAX_SITE_COUNT)
    if column.dtype.is_numeric() and (column.name == "age" or _has_ages_over_89(column)):
        return _bin_numbers(column, list(_AGE_UPPER_BOUNDS), list(_AGE_UPPER_BOUNDS.values())[:-1])
    values = parse_categories(column)
    if column.name == "ethnicity":
        for category, prefix in _ETHNICITY_PREFIXES.items():
            values = values.str.replace(rf"(?is)^({prefix})\b.*", category)
    elif column.name not in SUBGROUP_TITLES:
        if values.str.contains(f"(?i)^({'|'.join(_DATE_PATTERNS)})").sum() > values.count() / 2:
            column = parse_calendar_times(study.dataset, column).dt.year().alias(column.name)
            values = parse_categories(column)  # A date may identify a patient, and a year does not.
        if column.dtype.is_numeric() and values.drop_nulls().n_unique() > _MAX_SUBGROUP_COUNT:
            return _bin_by_quartiles(study, column.cast(pl.Float64))
    return _pool_categories(study, values, _MAX_SUBGROUP_COUNT)


def _has_ages_over_89(column: pl.Series) -> bool:
    """Return whether the numbers in `column` are ages in years, of which some could identify a patient."""
    is_age = re.search(r"(?i:(?<![a-z])age)(?![a-z])|(?<=[a-z])Age(?![a-z])", column.name)
    has_other_unit = re.search(r"(?i)day|week|month", column.name)
    return bool(is_age and not has_other_unit and (column > 89).any())


def _bin_by_quartiles(study: Study, column: pl.Series) -> pl.Series:
    """Bin `column` near its quartiles. The edges are round numbers, so none need be a patient's value."""
    values = column.gather(study.row_indices).to_numpy()
    values = values[np.isfinite(values)]
    if len(np.unique(values)) < 2 or len(values) < 2 * MIN_PATIENTS:
        return _pool_categories(study, parse_categories(column), _MAX_SUBGROUP_COUNT)
    quartiles = np.quantile(values, [0.25, 0.5, 0.75])
    if quartiles[0] == quartiles[2]:  # One value has most rows, as zero may for a count.
        quartiles = np.append(quartiles[0], np.median(values[values > quartiles[0]].tolist() or values.min()))
    decimals = -int(np.floor(np.log10(np.ptp(quartiles) / 2)))
    if (values % 1 == 0).all():
        decimals = min(decimals, 0)
    edges = np.unique(quartiles.round(decimals))
    edges = edges[edges > values.min()] if edges[-1] > values.min() else edges + 10.0**-decimals
    texts = [f"{edge + 0:.{max(decimals, 0)}f}" for edge in edges]
    names = [f"Under {texts[0]}", *(f"{low} to under {high}" for low, high in pairwise(texts))]
    return _bin_numbers(column, [*names, f"{texts[-1]} or more"], edges.tolist())


def _bin_numbers(column: pl.Series, names: list[str], edges: list[float]) -> pl.Series:
    names = [*names, _MISSING]
    indices = np.searchsorted([*edges, np.inf], column.cast(pl.Float64).to_numpy(), "right")
    return pl.Series(column.name, names, pl.Enum(names)).gather(indices)


def _pool_categories(study: Study, values: pl.Series, max_count: int) -> pl.Series:
    categories = select_shown_categories(values.gather(study.row_indices), study.corpus.groups)
    reserved = ("other", POOLED.lower(), _MISSING.lower())
    categories = [name for name in categories if name.lower() not in reserved][:max_count]
    if all(name.isdecimal() for name in categories):
        categories.sort(key=int)
    pooled = values.fill_null(_MISSING).cast(pl.Enum([*categories, POOLED, _MISSING]), strict=False)
    return pooled.fill_null(POOLED)
