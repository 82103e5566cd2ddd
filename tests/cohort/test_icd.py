"""Inferring the ICD version of a code."""

import polars as pl
import pytest

from clinical_topics.cohort.icd import infer_icd_versions


def infer_row_versions(*rows):
    frame = pl.DataFrame(rows, {"key": pl.Int64, "code": pl.String, "icd_version": pl.Int32}, orient="row")
    return infer_icd_versions(frame, "key")["code", "icd_version"].rows()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (" 038.9 ", ("0389", 9)),
        ("i48.0", ("I480", 10)),
        ("E880.1", ("E8801", 9)),
        ("E88.01", ("E8801", 10)),
        ("E8801", ("E8801", None)),
        ("E119", ("E119", 10)),
        ("E039", ("E039", 10)),
        ("V45.81", ("V4581", 9)),
        ("V270XXA", ("V270XXA", 10)),
        ("65363002", ("65363002", None)),
        ("AV Paced", ("AV PACED", None)),
    ],
)
def test_infer_icd_versions_without_context_uses_format(code, expected):
    assert infer_row_versions((1, code, None), (2, "4280", None), (3, "I10", None))[0] == expected


def test_infer_icd_versions_with_ambiguous_code_uses_codes_of_same_key():
    rows = infer_row_versions(
        (1, "E895", None), (2, "E895", None), (1, "4280", None), (2, "I10", None), (2, "E895", 9)
    )
    assert [version for _, version in rows] == [9, None, 9, 10, 9]
    assert infer_row_versions((1, "E895", None), (1, "I10", None), (2, "4280", None))[0] == ("E895", 10)


def test_infer_icd_versions_with_single_version_table_uses_that_version():
    assert infer_row_versions((1, "E895", None), (2, "I10", None))[0] == ("E895", 10)
