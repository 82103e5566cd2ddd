"""Parse ICD-9 and ICD-10 codes as databases and spreadsheets write them."""

import polars as pl

from clinical_topics.cohort import ccs
from clinical_topics.cohort.icd import infer_icd_versions, split_code_lists
from clinical_topics.data.parsing.cells import get_first_row_number, normalize_values, strip_values
from clinical_topics.errors import InputError

_CODE = pl.col("code")


def parse_icd_versions(column: pl.Series) -> pl.Series:
    """Return 9, 10 or null for each cell, such as `9`, `ICD10CM` or a blank."""
    cells = normalize_values(column)
    versions = cells.str.extract(r"(?i)^(?:icd)?[\W_]*0?(9|10)[\W_]*[a-z]{0,2}$").cast(pl.Int64)
    if (is_invalid := versions.is_null() & cells.is_not_null()).any():
        raise InputError(
            f"Row {get_first_row_number(is_invalid)} of column '{column.name}' is not an ICD version. "
            "Write 9 or 10, or pass --icd-version none to infer each version from the codes."
        )
    return versions


def parse_icd_codes(column: pl.Series, stays: pl.Series, versions: pl.Series) -> pl.DataFrame:
    """Return a row per code in `column`: `stay`, `icd_version`, undotted `code` and `is_restored`.

    A cell may list several codes. A version that `versions` lacks is inferred, or else null.
    `is_restored` marks the codes that regained zeros.
    """
    cells = strip_values(column).str.replace(r"^(\d{1,3}),(\d\d?)$", "$1.$2")
    rows = split_code_lists(pl.DataFrame({"stay": stays, "icd_version": versions, "code": cells}))
    restored_codes = _restore_zeros(rows["code"].unique().alias(column.name))
    rows = rows.with_columns(_CODE.replace(restored_codes), is_restored=_CODE.is_in(list(restored_codes)))
    return infer_icd_versions(rows, "stay")


def _restore_zeros(codes: pl.Series) -> dict[str, str]:
    """Map each of the distinct `codes` that was changed by being saved as a number to its original.

    A decimal point shows where zeros are missing: 38.9 was 038.9. Without one, 389 could be 0389 or 389.
    """
    numbers = codes.filter(codes.str.contains(r"^\d+(\.\d*)?$"))
    is_dotted = numbers.str.contains(r"\.") & ~numbers.str.contains(r"^\d{4}")
    has_undotted_floats = numbers.str.contains(r"^\d{4,}\.0$").any()
    if has_undotted_floats or not is_dotted.any():
        integers = normalize_values(numbers)
        if ccs.has_lost_leading_zeros(set(integers)):
            raise InputError(
                f"The ICD-9 codes in column '{codes.name}' have lost their leading zeros, as when a "
                "spreadsheet reads them as numbers, so some now denote other diseases. Export them as text."
            )
        return {old: new for old, new in zip(numbers, integers, strict=True) if old != new}
    has_all_zeros = numbers.str.contains(r"^0\d|\.\d0$").any()
    has_undotted_codes = numbers.str.contains(r"^\d{4}").any()
    restored_codes = {}
    for number in numbers.filter(is_dotted) if has_undotted_codes else numbers:
        category, _, decimals = number.partition(".")
        written_code = category.zfill(3) + decimals
        stem = category.zfill(3) + decimals.rstrip("0")
        candidates = [] if has_all_zeros else [written_code, stem, f"{stem}0", f"{stem}00"]
        code = next((each for each in candidates if ccs.find_category(9, each)), written_code)
        if code != number.replace(".", ""):
            restored_codes[number] = code
    return restored_codes
