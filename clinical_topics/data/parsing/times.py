"""Parse dates and times. An imprecise time is resolved so that a late note cannot appear early.

Accepted forms include 2024-01-31 14:30, 2024/1/31 2:30 PM, 31-Jan-2024 14:30:00, 31JAN2024:14:30:00 and date
cells. A time of day alone, a zone abbreviation such as EST, a date's serial number, and a column in which
Excel has swapped day and month are errors.
"""

from datetime import date, timedelta
from zoneinfo import available_timezones

import polars as pl

from clinical_topics.data.options import TimeFormat
from clinical_topics.data.parsing.cells import get_first_row_number, normalize_values, parse_numbers
from clinical_topics.errors import InputError

_TIMESTAMP_PATTERN = (
    r"(?i)^(?<date>.+?)(?:[ T:,]+(?<hour>[01]?\d|2[0-4]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
    r"\s?(?:(?<meridiem>[ap])\.?m\.?)?\s?"
    r"(?<zone>Z|UTC|GMT|(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
_UNAMBIGUOUS_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%d-%B-%Y", "%B-%d-%Y", "%Y-%B-%d", "%d%B%Y")
_FORMATS_BY_ORDER = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y", "%d-%B-%y", "%d%B%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y", "%d-%B-%y", "%d%B%y"),
    "ymd": ("%y-%m-%d",),
}
_END_OF_DAY = timedelta(days=1, microseconds=-1)
SECONDS_PER_UNIT = {"hours": 3600, "minutes": 60}


def parse_times(
    column: pl.Series,
    time_format: TimeFormat | None = None,
    time_zone: str | None = None,
    *,
    use_latest: bool,
) -> pl.DataFrame:
    """Return `time`, in UTC if its zone is known, and `is_date_only`, which is also true for midnight.

    A date, or an hour that daylight saving time repeats, resolves to its latest instant if `use_latest`,
    and otherwise to its earliest.
    """
    time_formats = [*_FORMATS_BY_ORDER, *SECONDS_PER_UNIT]
    if time_format not in (None, *time_formats):
        raise InputError(f"--time-format is one of {', '.join(time_formats)}, not '{time_format}'.")
    if time_zone is not None and time_zone not in available_timezones():
        raise InputError(
            f"--time-zone '{time_zone}' is not a time zone. Pass a name such as America/New_York."
        )
    if time_format in SECONDS_PER_UNIT:
        microseconds = (parse_numbers(column) * SECONDS_PER_UNIT[time_format] * 1e6).round().clip(-1e17, 1e17)
        return pl.DataFrame(
            {"time": microseconds.cast(pl.Int64).cast(pl.Datetime("us")), "is_date_only": False}
        )

    cells = normalize_values(column).str.replace(r"^000[01]-0[01]-0[01]\b", "1900-01-01")  # Minimum dates.
    fields = cells.str.extract_groups(_TIMESTAMP_PATTERN).struct.unnest()
    fields = fields.with_columns(day=_parse_dates(fields["date"], time_format, cells))
    hour = _parse_field("hour")
    meridiem = pl.col("meridiem").str.to_lowercase()
    hour = pl.when(meridiem.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (meridiem == "p"))
    time_of_day = _convert_to_duration(hour * 3600 + _parse_field("minute") * 60 + _parse_field("second"))
    is_date_only = time_of_day == timedelta(0)
    if use_latest:
        time_of_day = pl.when(is_date_only).then(_END_OF_DAY).otherwise(time_of_day)
    time = pl.col("day").cast(pl.Datetime("us")) + time_of_day

    has_zone = fields["zone"].is_not_null()
    if time_zone is None and has_zone.any() and (is_naive := ~has_zone & fields["day"].is_not_null()).any():
        raise InputError(
            f"Row {get_first_row_number(has_zone)} of column '{column.name}' has a time zone, and row "
            f"{get_first_row_number(is_naive)} has none. Pass --time-zone for the times that have none."
        )
    if time_zone is not None or has_zone.any():
        sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
        offset = _convert_to_duration(
            sign * (_parse_field("zone_hour") * 3600 + _parse_field("zone_minute") * 60)
        )
        local_time = time.dt.replace_time_zone(
            time_zone or "UTC", ambiguous="latest" if use_latest else "earliest", non_existent="null"
        )
        time = (
            pl.when(has_zone)
            .then((time - offset).dt.replace_time_zone("UTC"))
            .otherwise(local_time.dt.convert_time_zone("UTC"))
        )
    times = fields.select(time=time, is_date_only=is_date_only & time.is_not_null())
    return times if time_zone is None else _mark_local_midnights(times, time_zone, use_latest=use_latest)


def _mark_local_midnights(times: pl.DataFrame, time_zone: str, *, use_latest: bool) -> pl.DataFrame:
    """Treat as dates the `times` that were written in another zone, and are midnight in `time_zone`."""
    local_time = pl.col("time").dt.convert_time_zone(time_zone)
    is_midnight = (local_time.dt.time().cast(pl.Int64) == 0).fill_null(False) & ~pl.col("is_date_only")
    return times.with_columns(
        pl.when(is_midnight, use_latest).then(pl.col("time") + _END_OF_DAY).otherwise("time"),
        pl.col("is_date_only") | is_midnight,
    )


def _parse_field(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64).fill_null(0)


def _convert_to_duration(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def _parse_dates(cells: pl.Series, order: str | None, column: pl.Series) -> pl.Series:
    """Parse the date `cells` of `column`. Without `order`, exactly one day-month order must fit them all."""
    cells = cells.str.replace_all(r"[-/., ]+", "-")
    unique_cells = cells.drop_nulls().unique()
    formats_by_order = [_FORMATS_BY_ORDER[order]] if order else [("%d-%m-%Y",), ("%m-%d-%Y",)]
    candidates = [
        _apply_formats(unique_cells, (*_UNAMBIGUOUS_FORMATS, *formats)) for formats in formats_by_order
    ]
    unique_dates = min(candidates, key=pl.Series.null_count)
    dates = cells.replace_strict(unique_cells, unique_dates, default=None, return_dtype=pl.Date)
    if (is_invalid := dates.is_null() & column.is_not_null()).any():
        raise InputError(
            f"Row {get_first_row_number(is_invalid)} of column '{column.name}' is not a date, with or "
            "without a time. Write 2024-01-31 14:30. For two-digit years pass --time-format dmy, mdy or ymd, "
            "and for times that are plain numbers, --time-format hours or minutes."
        )
    if any(not candidate.has_nulls() and not candidate.equals(unique_dates) for candidate in candidates):
        raise InputError(
            f"The dates in column '{column.name}' could have the day or the month first. "
            "Pass --time-format dmy or --time-format mdy."
        )
    if _has_swapped_dates(unique_cells, unique_dates):
        raise InputError(
            f"In column '{column.name}', the dates up to the 12th are year-first and the others are not, as "
            "when Excel swaps day and month wherever it can. Export the dates again, as 2024-01-31."
        )
    # Databases and spreadsheets write these sentinels for a missing date. They would precede every cut-off.
    is_sentinel = (dates.dt.year() <= 1900) | (dates == date(1970, 1, 1)) | (dates.dt.year() >= 2999)
    return dates.set(is_sentinel, None)


def _has_swapped_dates(cells: pl.Series, dates: pl.Series) -> bool:
    """Detect Excel in another locale, which converts 01/02/2024 wrongly and leaves 13/02/2024 as text."""
    is_converted = cells.str.contains(r"^\d{4}-")
    return 0 < is_converted.sum() < len(cells) and (is_converted == (dates.dt.day() <= 12)).all()


def _apply_formats(cells: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    """Parse each of `cells` with the first of `formats` that fits it."""
    attempts = (pl.first().str.to_date(date_format, strict=False) for date_format in formats)
    # %Y would also read 24 as the year 24.
    dates = pl.coalesce(pl.when(attempt.dt.year() > 999).then(attempt) for attempt in attempts)
    return cells.to_frame().select(dates).to_series()
