"""Tests of date and time parsing."""

from datetime import UTC, datetime

import polars as pl
import pytest

from clinical_topics.data.parsing.times import parse_times
from clinical_topics.errors import InputError


def parse_cells(*cells, use_latest=True, **options):
    return parse_times(pl.Series("at", cells), use_latest=use_latest, **options)["time"].to_list()


def test_parse_times_equivalent_formats_are_equal():
    cells = ["2024-01-31 14:30", " 2024-01-31T14:30:00.000", "2024/1/31 2:30 PM", "31-Jan-2024 14:30:00"]
    cells += ["January 31, 2024, 2:30pm", "31JAN2024:14:30:00", "31.01.2024 14:30", "20240131 14:30"]
    cells += ["2024-01-31 2:30 p.m."]
    assert parse_cells(*cells) == [datetime(2024, 1, 31, 14, 30)] * len(cells)


def test_parse_times_12_am_and_pm_give_hours_0_and_12():
    assert [time.hour for time in parse_cells("2024-01-31 12:05 AM", "2024-01-31 12:05 PM")] == [0, 12]


@pytest.mark.parametrize("cell", ["2024-01-31", "2024-01-31 00:00:00", "1/31/2024 12:00 AM"])
def test_parse_times_date_only_gives_end_or_start_of_day(cell):
    assert parse_cells(cell) == [datetime(2024, 1, 31, 23, 59, 59, 999_999)]
    assert parse_cells(cell, use_latest=False) == [datetime(2024, 1, 31)]


def test_parse_times_day_month_order_follows_column_or_option():
    assert parse_cells("01/02/2024", "13/02/2024")[0].month == 2
    assert parse_cells("01/02/2024", "01/13/2024")[0].month == 1
    days = [
        parse_cells("01/02/24", time_format=order, use_latest=False)[0] for order in ("dmy", "mdy", "ymd")
    ]
    assert days == [datetime(2024, 2, 1), datetime(2024, 1, 2), datetime(2001, 2, 24)]


def test_parse_times_sentinel_dates_are_null():
    cells = ["", "NaT", "0000-00-00", "0001-01-01 00:00", "1899-12-31 10:00", "1970-01-01", "9999-12-31"]
    assert parse_cells(*cells, "1900-01-01") == [None] * 8


def test_parse_times_with_time_zone_converts_to_utc():
    noon = datetime(2024, 1, 31, 12, tzinfo=UTC)
    assert (
        parse_cells("2024-01-31T12:00Z", "2024-01-31 17:30:00+05:30", "2024-01-31 7:00 -0500") == [noon] * 3
    )
    assert parse_cells("2024-01-31 13:00+01", "2024-01-31 07:00", time_zone="America/New_York") == [noon] * 2
    repeated_times = [
        parse_cells("2024-11-03 01:30", time_zone="America/New_York", use_latest=use_latest)[0]
        for use_latest in (False, True)
    ]
    assert [time.hour for time in repeated_times] == [5, 6]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["01/02/2024"], {}, "day or the month first"),
        (["13/02/2024", "02/13/2024"], {}, "Row 2 .* not a date"),
        (["02/13/2024"], {"time_format": "dmy"}, "not a date"),
        (["2024-01-02 10:00:00", "13/02/2024 10:00"], {"time_format": "dmy"}, "Excel swaps day and month"),
        (["01/02/24"], {}, "two-digit years"),
        (["2024-02-30"], {}, "not a date"),
        (["2024-01-31 25:00"], {}, "not a date"),
        (["45322.5"], {}, "plain numbers"),
        (["14:30:00"], {}, "not a date"),
        (["2024-01-31 14:30\nsigned"], {}, "not a date"),
        (["2024-01-31 14:30Z", "2024-01-31"], {}, "row 2 has none. Pass --time-zone"),
        (["2024-01-31"], {"time_zone": "Eastern"}, "not a time zone"),
        (["2024-01-31"], {"time_format": "%Y"}, "is one of"),
        (["2024-01-31"], {"time_format": "hours"}, "not a plain number"),
    ],
)
def test_parse_times_invalid_or_ambiguous_cells_raises(cells, options, message):
    with pytest.raises(InputError, match=message):
        parse_cells(*cells, **options)
