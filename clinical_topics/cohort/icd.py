"""Normalize diagnosis codes that come without an ICD version, and infer it."""

import polars as pl

from clinical_topics.cohort import ccs

# The dot, if there is one, separates ICD-9's E880.1 from ICD-10's E88.01.
_ICD9_PATTERN = r"^(?:(?:\d{3}|V\d\d)\.?\d{0,2}|E(?:0[0-3]|[89]\d)\d\.?\d?)$"
_ICD10_PATTERN = r"^[A-Z]\d[0-9A-Z]\.?[0-9A-Z]{0,4}$"
_VOCABULARY_PREFIX = r"^ICD[\W_]*(9|10)[\W_]*(?:CM)?[\W_]+"


def split_code_lists(rows: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each code in the cells of `code`. A prefix such as ICD10CM: sets its `icd_version`."""
    code = pl.col("code")
    rows = rows.with_columns(code.str.to_uppercase().str.extract_all(r"[^,;|]+")).explode("code")
    rows = rows.with_columns(code.str.strip_chars()).filter(code != "")
    return rows.with_columns(
        pl.col("icd_version").cast(pl.Int32).fill_null(code.str.extract(_VOCABULARY_PREFIX).cast(pl.Int32)),
        code.str.replace(_VOCABULARY_PREFIX, ""),
    )


def infer_icd_versions(rows: pl.DataFrame, key: str) -> pl.DataFrame:
    """Return `rows` with `code` in upper case and without its dot, and its `icd_version` if that is null.

    A code that fits both versions, such as E8801 or V4581, takes the version of the other codes with its
    `key`, or else of the whole table. Failing that it takes the only version in which it is a complete code.
    The version stays null if the code fits neither version, or is still ambiguous.
    """
    code = pl.col("code")
    rows = rows.with_columns(code.str.strip_chars().str.to_uppercase(), pl.col("icd_version").cast(pl.Int32))
    fits_icd9 = code.str.contains(_ICD9_PATTERN)
    fits_icd10 = code.str.contains(_ICD10_PATTERN)
    is_ambiguous = fits_icd9 & fits_icd10
    by_format = pl.when(is_ambiguous).then(None).when(fits_icd9).then(9).when(fits_icd10).then(10)
    rows = rows.with_columns(pl.col("icd_version").fill_null(by_format), is_ambiguous=is_ambiguous)

    version = pl.col("icd_version")
    only_version = pl.when(version.min() == version.max()).then(version.min())
    undotted = code.str.replace(".", "", literal=True)
    is_listed = undotted.is_in([code for category in ccs.categories().values() for code in category.codes])
    # A complete ICD-10-CM code that starts with V has seven characters.
    by_listing = pl.when(~is_listed).then(10).when(code.str.starts_with("V")).then(9)
    by_context = pl.coalesce(only_version.over(key), only_version, by_listing)
    inferred = version.fill_null(pl.when("is_ambiguous").then(by_context)).cast(pl.Int32)
    return rows.with_columns(inferred, undotted).drop("is_ambiguous")
