"""Parse a feature column as numbers or categories, and detect identifiers, dates and codes."""

import re

import numpy as np
import polars as pl

from clinical_topics.data.parsing.cells import PLACEHOLDER_PATTERN, parse_numbers, strip_values
from clinical_topics.errors import InputError

MAX_CATEGORY_COUNT = 50
_IDENTIFIER_NAME_PATTERN = (
    r"(?<![a-z])(id|identifier|mrn|csn|code|icd|cpt|drg|zip|date)(?![a-z])"
    r"|^(index|level_\d|obs|row)$"  # Row numbers, which restart in concatenated tables.
)
_NUMBER_PATTERN = r"[-+\u2212]?[$€£]? ?[-\u2212]?[.,]?\d(?:[\d.,]|[\s']\d{3})*(?:[eE][-+]?\d+)?"
# One letter with no space before it indicates a code, such as ward 4W, and not a unit.
_UNIT_PATTERN = r"\s?[%$€£°]\S*|\s\p{L}.*|\p{L}{2}\S*"
_MONTH_PATTERN = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME_PATTERN = (
    r"(?i)^(\d\d:\d\d(:\d\d)?$|\d+[-/]\d+[-/]\d"
    rf"|\d\d?[- ]?{_MONTH_PATTERN}[- ]?\d|{_MONTH_PATTERN} \d\d?,? \d)"
)


def parse_feature(column: pl.Series) -> pl.Series:
    """Convert `column` to floats or lower-case categories. A column of quantities must have plain numbers."""
    cells = strip_values(column)
    if column.dtype.is_numeric() or cells.str.contains(f"^{_NUMBER_PATTERN}$").all():
        return parse_numbers(column)
    if column.dtype.is_temporal() or _is_mostly_matched(cells.str.contains(_TIME_PATTERN), cells):
        raise InputError(f"Column '{column.name}' holds times. Convert them to numbers, or remove it.")
    if _is_mostly_matched(_find_quantities(cells), cells):
        return parse_numbers(column)  # This raises, and names the first row that is not a plain number.
    categories = cells.str.normalize("NFC").str.to_lowercase()
    if (category_count := categories.drop_nulls().n_unique()) > MAX_CATEGORY_COUNT:
        raise InputError(
            f"Column '{column.name}' has {category_count:,} different texts, and a categorical column may "
            f"have {MAX_CATEGORY_COUNT}. Convert it to numbers, merge its values or remove it."
        )
    return categories


def find_ambiguity(column: pl.Series, feature: pl.Series, groups: pl.Series) -> str | None:
    """Return why `column` could be an identifier, date or code, or None if it is clearly a feature.

    `feature` is the parsed column, and `groups` is each row's patient. The result never decides how a
    column is used, only whether the user must name it.
    """
    name_words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column.name).lower()
    values = feature.drop_nulls()
    if values.n_unique() <= 2 and (not values.dtype.is_numeric() or values.is_in([0.0, 1.0]).all()):
        return None
    if re.search(_IDENTIFIER_NAME_PATTERN, name_words):
        return "named like an identifier or a code"
    if not values.dtype.is_numeric():
        suffixes = values.str.extract(rf"^{_NUMBER_PATTERN}(\p{{L}})$")
        has_common_suffix = suffixes.n_unique() == 1 and not suffixes.has_nulls()
        return "numbers with a unit, or codes" if has_common_suffix else None
    if (values.abs() >= 1000).sum() * 2 > len(values):
        return "mostly numbers of four or more digits, as identifiers and dates are"
    if _is_code(strip_values(column), values):
        return "formatted like a code"
    if (values == values.round()).all() and _is_patient_specific(feature, groups):
        return "integers that differ between patients, as identifiers and row numbers do"
    return None


def _is_code(cells: pl.Series, values: pl.Series) -> bool:
    """Return whether the cells have leading zeros, or look like ICD-9 codes from several chapters."""
    is_icd9 = cells.str.contains(r"^\d{3}(\.\d\d?)?$").all() and np.ptp(values.to_numpy()) > 150
    return is_icd9 or cells.str.contains(r"^0\d").any()


def _is_patient_specific(feature: pl.Series, groups: pl.Series) -> bool:
    """Return whether at least 90% of the distinct values occur in only one patient."""
    pairs = pl.DataFrame({"value": feature, "group": groups}).drop_nulls().unique()
    return pairs["value"].is_unique().sum() >= 0.9 * pairs["value"].n_unique() > 0


def _find_quantities(cells: pl.Series) -> pl.Series:
    """Mark numbers, numbers with a unit that other numbers share, and bounds such as `>200` among them."""
    unit = (
        pl.first()
        .str.extract(f"^{_NUMBER_PATTERN}({_UNIT_PATTERN})$")
        .str.to_lowercase()
        .str.strip_chars(" s")
    )
    has_unit = cells.to_frame().select(unit.is_not_null() & (pl.first().n_unique().over(unit) > 1))
    is_quantity = cells.str.contains(f"^{_NUMBER_PATTERN}$") | has_unit.to_series()
    return is_quantity | (cells.str.contains(r"^[<>≤≥]=? ?[-+]?[\d.,]+$") & is_quantity.any())


def _is_mostly_matched(is_match: pl.Series, cells: pl.Series) -> bool:
    """Return whether half of `cells` match, or all but placeholders do, as for a rarely ordered lab test."""
    is_all_matched = is_match.any() and (is_match | cells.str.contains(PLACEHOLDER_PATTERN)).all()
    return is_all_matched or 2 * is_match.sum() >= cells.count()
