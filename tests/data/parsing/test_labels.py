"""Tests of label parsing."""

import numpy as np
import polars as pl
import pytest

from clinical_topics.data.parsing.labels import parse_labels
from clinical_topics.errors import InputError

NAN = np.nan
HEART_FAILURE = "Congestive heart failure; nonhypertensive"


def assert_labels_equal(labels, kind, names, values):
    assert (labels.kind, labels.names, labels.values.dtype) == (kind, names, np.float32)
    np.testing.assert_array_equal(labels.values, values)


def parse_cells(cells, separator=None, **options):
    return parse_labels(pl.DataFrame({"dx": cells}), separator, **options)


def test_parse_labels_dotted_codes_keep_trailing_zeros():
    assert_labels_equal(
        parse_cells(["428.0", "428.0;401.9", "401.9"], ";"),
        "multi-label",
        ("401.9", "428.0"),
        [[0, 1], [1, 1], [1, 0]],
    )
    assert set(parse_cells(["250.0", "250.00", "428.0"]).names) == {"250.0", "250.00", "428.0"}
    assert parse_cells(["2", "2.0", "3", "4"]).names == ("2", "3", "4")
    with pytest.raises(InputError, match="joined"):
        parse_cells(["428.0", "401.9", "428.0;401.9"])


@pytest.mark.parametrize(
    "cells",
    [
        [["b", "a, c"], [], None, ["b", "b"]],
        ['["b", "a, c"]', "[]", "", '[ "b" ]'],
        ["['b', 'a, c']", "[]", "NA", "['b']"],
        ["['b'\n 'a, c']", "[]", None, "['b']"],
        ["('b', 'a, c')", "()", None, "('b',)"],
        ['{b,"a, c"}', "{}", None, "{b}"],
    ],
)
@pytest.mark.parametrize("separator", [None, ","])
def test_parse_labels_any_list_syntax_is_multi_label(cells, separator):
    assert_labels_equal(
        parse_cells(cells, separator), "multi-label", ("a, c", "b"), [[1, 1], [0, 0], [NAN, NAN], [0, 1]]
    )


@pytest.mark.parametrize(
    "cells",
    [
        ["a,b", "b,NA", "NA,NA"],
        [["a", "b"], ["b", "NA"], [None]],
        ["{a,b}", "{b,NULL}", "{}"],
        ['c("a", "b")', 'c("b", NA)', "c()"],
    ],
)
def test_parse_labels_missing_items_and_brackets_are_not_labels(cells):
    assert_labels_equal(parse_cells(cells, ","), "multi-label", ("a", "b"), [[1, 1], [0, 1], [0, 0]])


@pytest.mark.parametrize(
    "cells",
    [
        [1, 0, None],
        [1.0, 0.0, NAN],
        [True, False, None],
        ["Yes ", "no", " "],
        ["1.0", "0", "NA"],
        ["TRUE", "F", "."],
        ["yes", "no", "#VALUE!"],
        ["Checked", "Unchecked", ""],
        ["WAHR", "FALSCH", ""],
    ],
)
def test_parse_labels_blank_flags_are_nan(cells):
    assert_labels_equal(parse_cells(cells), "binary", ("dx",), [[1], [0], [NAN]])
    labels = parse_labels(pl.DataFrame({"dx": cells, "b": [0, 1, 1]}))
    assert_labels_equal(labels, "multi-label", ("dx", "b"), [[1, 0], [0, 1], [NAN, 1]])


@pytest.mark.parametrize("died_count", [1, 5, 9])
def test_parse_labels_two_classes_at_any_prevalence_requires_positive_label(died_count):
    cells = ["died"] * died_count + ["alive"] * (10 - died_count)
    with pytest.raises(InputError, match=r"'alive' and 'died'\. Pass --positive-label"):
        parse_cells(cells)
    expected = [[cell == "died"] for cell in cells] + [[NAN]]
    assert_labels_equal(parse_cells([*cells, None], positive_label="Died"), "binary", ("dx=died",), expected)
    assert_labels_equal(
        parse_cells([*cells, None], predictor_labels=["dx=died"]), "binary", ("dx=died",), expected
    )


@pytest.mark.parametrize(
    ("cells", "positive_label", "name", "expected"),
    [
        ([1, -1], None, "dx=1", [1, 0]),
        ([1.0, 2.0], "2", "dx=2", [0, 1]),
        ([1.0, 2.0], "1", "dx=1", [1, 0]),
        (["Positive", "Not detected"], "positive", "dx=Positive", [1, 0]),
        (["yes", "no"], "yes", "dx", [1, 0]),
        (["yes", "no"], "no", "dx=0", [0, 1]),
    ],
)
def test_parse_labels_binary_column_names_its_positive_class(cells, positive_label, name, expected):
    assert_labels_equal(
        parse_cells(cells, positive_label=positive_label), "binary", (name,), np.array(expected)[:, None]
    )


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["died", "alive"], {"positive_label": "dead"}),
        (["died", "alive"], {"predictor_labels": ["dx=died", "dx=alive"]}),
        (["1", "other"], {}),
        ([1, 2], {}),
        ([0, -1], {}),
        ([0, 9], {}),
        ([0, 1], {"positive_label": "died"}),
        (["a", "b", "c"], {"positive_label": "a"}),
    ],
)
def test_parse_labels_unresolved_positive_class_raises(cells, options):
    with pytest.raises(InputError, match="--positive-label"):
        parse_cells(cells, **options)


def test_parse_labels_classes_sort_in_natural_order():
    assert_labels_equal(
        parse_cells(["14+", "2-3", None, "7-14"]),
        "multi-class",
        ("2-3", "7-14", "14+"),
        [[0, 0, 1], [1, 0, 0], [NAN] * 3, [0, 1, 0]],
    )


@pytest.mark.parametrize(
    "other_classes",
    [["Sepsis", "Shock"], ["Congestive heart failure", "None"], ["(0, 9]", "[9, 20]"], ["yes", "no"]],
)
def test_parse_labels_class_with_semicolon_is_not_split(other_classes):
    labels = parse_cells([HEART_FAILURE, *other_classes])
    assert (labels.kind, set(labels.names)) == ("multi-class", {HEART_FAILURE, *other_classes})


@pytest.mark.parametrize("separator", [";", "|", ",", " ", "/"])
def test_parse_labels_joined_labels_require_separator(separator):
    cells = ["a", f"a{separator}b", "b", None]
    with pytest.raises(InputError, match=r"Row 2 .* joined by .*--label-separator"):
        parse_cells(cells)
    assert_labels_equal(
        parse_cells(cells, separator), "multi-label", ("a", "b"), [[1, 0], [1, 1], [0, 1], [NAN, NAN]]
    )
    assert parse_cells(cells, "none").names == tuple(cells[:3])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a;b", "b;c", "a;c"], "joined by"),
        ([HEART_FAILURE, "Sepsis", f"{HEART_FAILURE}; Sepsis"], "joined by"),
        (['["a"]', "b"], "row 2 is not a list"),
        (['c("a", "b")', "b"], "row 2 is not a list"),
        (["[acute renal failure, shock]", "[]"], "row 1 is not a list"),
        (["[" + "'a' " * 60 + "(]", "[]"], "row 1 is not a list"),
        (["[0, 1, 1]", "[1, 0, 0]"], "0/1 flags"),
        ([[True, False], [False, False]], "0/1 flags"),
        (["Died", *["died", "alive"] * 10], "Spell it one way"),
        (["Sepsis", "Shock", "sepsis"], "Rows 1 and 3 .* Spell it one way"),
        (["M\u00e9ni\u00e8re", "Me\u0301nie\u0300re."], "Spell it one way"),
        (["a", "a"], "only one class"),
        ([1, None], "A blank means unknown"),
        ([None, None], "only one class"),
        ([[], []], "only one class"),
        (np.linspace(2, 3, 50), "not classes"),
        (["word " * 100, "b"], "does not hold labels"),
    ],
)
def test_parse_labels_ambiguous_column_raises(cells, message):
    with pytest.raises(InputError, match=message):
        parse_cells(cells)


def test_parse_labels_non_flag_among_several_columns_raises():
    with pytest.raises(InputError, match="Row 2 of column 'b'"):
        parse_labels(pl.DataFrame({"a": [0, 1], "b": [1, -1]}))


def test_parse_labels_separator_keeps_lists_and_rejects_other_separators():
    assert parse_cells(['["a", "b"]', '["b"]'], ",").names == ("a", "b")
    assert parse_cells([f"{HEART_FAILURE}|a", "a"], "|").names == ("a", HEART_FAILURE)
    with pytest.raises(InputError, match=r"Row 2 .* something other than ';'"):
        parse_cells(["a;b", "a, b", "b"], ";")


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "True", "False"],
        ["?", "1", "0"],
        ["yse", *["yes", "no"] * 4],
        ["23", *"01" * 45],
        [*"901" * 40],
        ["-1", "0", "1"],
        ["8", "9", *"01" * 3],
        ["2", *"01" * 30],
        ["9", *"12" * 30],
        ["99", "1", "2"] * 20,
        [*"78901" * 20],
        ["deid", *["died", "alive"] * 30],
        ["unknown", "died", "alive"],
    ],
)
def test_parse_labels_outlier_requires_separator_none(cells):
    with pytest.raises(InputError, match="row 1 is neither"):
        parse_cells(cells)
    assert parse_cells(cells, "none").kind == "multi-class"


@pytest.mark.parametrize(
    "classes",
    [
        ["0", "1", "2"],
        ["6", "7", "8", "9"],
        ["0", "1", "3", "4", "7"],
        ["none", "mild", "severe"],
        ["pos", "neg", "mixed"],
    ],
)
def test_parse_labels_genuine_classes_are_multi_class(classes):
    assert set(parse_cells(classes * 20).names) == set(classes)


def test_parse_labels_too_many_columns_raises():
    with pytest.raises(InputError, match="up to 2,000 labels"):
        parse_labels(pl.DataFrame({f"code{number}": [0, 1] for number in range(2001)}))
