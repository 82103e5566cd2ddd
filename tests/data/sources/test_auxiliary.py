"""Tests of matching an auxiliary table to ids."""

import polars as pl
import pytest

from clinical_topics.data import read_auxiliary_table
from clinical_topics.data.parsing.cells import parse_numbers
from clinical_topics.errors import InputError


@pytest.fixture
def read_content(tmp_path):
    def save_and_read(content, ids, name="id"):
        (tmp_path / "auxiliary.csv").write_text(content)
        return read_auxiliary_table(tmp_path / "auxiliary.csv", pl.Series(name, ids))

    return save_and_read


def test_read_auxiliary_table_text_ids_keep_leading_zeros(read_content):
    table = read_content("Vitals\n\nID;pulse;;\n7;60,5;;\n007;NA;;\n9;1;;\n", ["007", "8", "7"])
    assert (table.row_indices.to_list(), table.unmatched_count) == ([1, None, 0], 1)
    assert [parse_numbers(column).to_list() for column in table.align_rows()] == [[None, None, 60.5]]


@pytest.mark.parametrize(
    "names", [",", "Unnamed: 0.1,Unnamed: 0", "__index_level_0__,__index_level_1__", "...1,...2"]
)
def test_read_auxiliary_table_index_columns_are_dropped(read_content, names):
    assert read_content(f"{names},id,x\ncase,0,a,1\ncontrol,0,b,2\n", ["a", "b"]).columns.columns == ["x"]


def test_read_auxiliary_table_polars_default_names_are_kept(read_content):
    assert read_content("column_0,column_1,id\n7,0,a\n7,1,b\n", ["a", "b"]).columns.width == 2
    assert read_content("column_1,column_2\n7,a\n", ["a"], "column_2").columns.width == 1


def test_read_auxiliary_table_icustay_id_matches_stay_id(read_content):
    assert read_content("ICUSTAY_ID,x\n8,a\n7,b\n", [7, 8], "stay_id").align_rows().rows() == [("b",), ("a",)]


@pytest.mark.parametrize(("dtype", "max_integer"), [(pl.Float32, 2**24), (pl.Float64, 2**53)])
def test_read_auxiliary_table_inexact_float_keys_raises(tmp_path, dtype, max_integer):
    def match_key(key):
        pl.DataFrame({"id": pl.Series([key]).cast(dtype), "x": 1}).write_parquet(
            tmp_path / "auxiliary.parquet"
        )
        return read_auxiliary_table(
            tmp_path / "auxiliary.parquet", pl.Series("id", [key, key + 1])
        ).row_indices.to_list()

    assert match_key(max_integer - 1) == [0, None]
    with pytest.raises(InputError, match="last digits may be lost"):
        match_key(max_integer + 3)


def test_read_auxiliary_table_numeric_ids_match_in_any_format(read_content, tmp_path):
    assert read_content("id,x\n007,a\n8.0,b\n", [8, 7]).align_rows()["x"].to_list() == ["b", "a"]
    pl.DataFrame({"id": [7, 8], "x": [1, 2]}).write_parquet(path := tmp_path / "auxiliary.parquet")
    assert read_auxiliary_table(path, pl.Series("id", ["008", "007"])).row_indices.to_list() == [1, 0]
    with pytest.raises(InputError, match="cannot distinguish"):
        read_auxiliary_table(path, pl.Series("id", ["7", "007"]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,x\n007,1\n007,1\n", "Rows 1 and 2 have the same id"),
        ("id,x\n007,1\n,1\n", "Row 2 has no id"),
        ("id,x\n100,1\n7,1\n", "Row 2 .* leading zeros"),
        ("id,x\n5,1\n", "No id"),
        ("key,x\n007,1\n", "needs one column named 'id'"),
        ("id,x\n", "has no rows"),
        ('id,x\n007,"1,234"\n', "Row 1 of column 'x' is not a plain number"),
        ("id;x\n007;90\n100;1.250\n", "Row 2 .* thousands or decimals"),
        ("id\tx\ty\n007\t1.250\t1,5\n", "thousands or decimals"),
        ("id;x\n007;1.2\n100;1,5\n", "Row 2 of column 'x' is not a plain number"),
        ("id,x\n007,inf\n", "not a plain number"),
    ],
)
def test_read_auxiliary_table_invalid_content_raises(read_content, content, message):
    with pytest.raises(InputError, match=message):
        parse_numbers(read_content(content, ["007", "100"]).columns["x"])
