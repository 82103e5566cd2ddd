"""Determine when each note became available, and the cut-off that applies to it."""

import re
from datetime import timedelta
from functools import partial

import polars as pl

from clinical_topics.data.aggregation.units import Units
from clinical_topics.data.options import AggregationOptions, is_disabled
from clinical_topics.data.parsing.cells import get_first_row_number
from clinical_topics.data.parsing.columns import DEFAULT_COLUMN_NAMES, match_columns, normalize_column_name
from clinical_topics.data.parsing.times import SECONDS_PER_UNIT, parse_times
from clinical_topics.data.sources.auxiliary import add_file_context
from clinical_topics.errors import InputError
from clinical_topics.note_metadata import find_placeholder_times

_MAX_YEARS = 75  # A year parsed in the wrong century would put every note before its cut-off.


def resolve_cutoff(units: Units, options: AggregationOptions) -> str | None:
    """Return the cut-off's column or date. A column named `cutoff` is the default."""
    cutoff = None
    if not is_disabled(options.cutoff):
        names = [options.cutoff] if options.cutoff else DEFAULT_COLUMN_NAMES["cutoff"]
        cutoff = next(iter(match_columns(units.columns, names)), options.cutoff)
    if cutoff is None and options.cutoff_hours is not None:
        raise InputError("--cutoff-hours counts from a time. Name its column with --cutoff.")
    if cutoff is not None and not options.time:
        raise InputError(
            f"The cut-off '{cutoff}' needs each note's time. Name its column with --time, or pass "
            "--cutoff none to use every note."
        )
    return cutoff


def assign_times(units: Units, options: AggregationOptions) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Return `units.notes` with their times, and by warning code each case's unit.

    The new columns are a nullable `time` and `cutoff`, and `has_placeholder_time`.
    """
    with add_file_context(units.table_name):
        time_columns = _parse_note_times(units.cells, options)
    cutoff_frames = _parse_cutoffs(units, options.cutoff, options) if options.cutoff else []
    dtype = _get_common_dtype([*time_columns.items(), *((options.cutoff, frame) for frame in cutoff_frames)])
    notes = units.notes.with_columns(time=pl.lit(None, dtype), cutoff=pl.lit(None, dtype), is_date_only=False)
    for times in time_columns.values():
        times = times.cast({"time": dtype})
        is_later = (times["time"] > notes["time"]).fill_null(notes["time"].is_null())
        notes = notes.with_columns(column.zip_with(is_later, notes[column.name]) for column in times)
    cases = {"date_only_note": notes.filter("is_date_only")["unit"].drop_nulls()}
    if len(time_columns) > 1:
        has_null = pl.any_horizontal(times["time"].is_null() for times in time_columns.values())
        cases["incomplete_times"] = notes.filter(has_null, pl.col("time").is_not_null())["unit"].drop_nulls()
    if cutoff_frames:
        conflict_message = f"two times in '{options.cutoff}'. Give each encounter one cut-off."
        cutoff_frames = [frame.cast({"time": dtype}) for frame in cutoff_frames]
        cutoffs = units.merge_values(cutoff_frames, "time", conflict_message)
        cutoff_times = cutoffs["time"] + timedelta(hours=options.cutoff_hours or 0)
        notes = notes.with_columns(cutoff=cutoff_times.gather(notes["unit"]))
        if (is_too_early := notes["cutoff"] - notes["time"] > timedelta(days=_MAX_YEARS * 365)).any():
            raise InputError(
                f"Row {get_first_row_number(is_too_early)} of {units.table_name} is dated over {_MAX_YEARS} "
                "years before its cut-off. Write years with four digits, and leave an unknown time blank."
            )
        cases["date_only_cutoff"] = cutoffs.filter("is_date_only")["unit"]
    notes = notes.with_columns(has_placeholder_time=find_placeholder_times(notes["time"]))
    return notes.drop("is_date_only"), cases


def find_date_column(columns: list[str], name: str, options: AggregationOptions) -> str | None:
    """Return the column that fills the blanks of the time column `name`, as note_date for note_datetime."""
    date_name = re.sub(r"(datetime|dttm|timestamp|time)$", "date", normalize_column_name(name))
    date_column = next(iter(match_columns(columns, [date_name])), None)
    return None if date_column == name or options.time_format in SECONDS_PER_UNIT else date_column


def _parse_note_times(cells: pl.DataFrame, options: AggregationOptions) -> dict[str, pl.DataFrame]:
    """Parse each of `options.time`, and fill its blanks from any date column."""
    parse = partial(
        parse_times, time_format=options.time_format, time_zone=options.time_zone, use_latest=True
    )
    columns = {name: parse(cells[name]) for name in options.time or ()}
    for name, times in list(columns.items()):
        if (date_column := find_date_column(cells.columns, name, options)) is None:
            continue
        columns.pop(date_column, None)
        if times["time"].has_nulls():
            dates = parse(cells[date_column])
            dtype = _get_common_dtype([(name, times), (date_column, dates)])
            has_time = times["time"].is_not_null()
            dates = dates.cast({"time": dtype})
            columns[name] = pl.DataFrame(
                [column.zip_with(has_time, dates[column.name]) for column in times.cast({"time": dtype})]
            )
    return columns


def _parse_cutoffs(units: Units, cutoff: str, options: AggregationOptions) -> list[pl.DataFrame]:
    """Parse the column `cutoff` of each table that has it, or else `cutoff` as one date for every note."""
    parse = partial(
        parse_times, time_format=options.time_format, time_zone=options.time_zone, use_latest=False
    )
    if frames := units.parse_column(cutoff, parse):
        return frames
    try:
        fixed_cutoff = parse(pl.Series([cutoff]))
    except InputError:
        raise InputError(
            f"--cutoff '{cutoff}' is neither a date such as 2024-01-31 nor one of the columns: "
            f"{', '.join(units.columns)}. For a day after admission, pass --cutoff ADMISSION_COLUMN "
            "--cutoff-hours 24."
        ) from None
    return [units.notes["unit", "row"].drop_nulls().join(fixed_cutoff, how="cross")]


def _get_common_dtype(columns: list[tuple[str | None, pl.DataFrame]]) -> pl.DataType:
    """Return the data type of all the times. Those with a time zone cannot be compared with those without."""
    names_by_dtype = {times["time"].dtype: f"'{name}'" for name, times in columns if times["time"].count()}
    if len(names_by_dtype) > 1:
        raise InputError(
            f"Of the times in {' and '.join(names_by_dtype.values())}, some have a time zone and some have "
            "none. Pass --time-zone with the zone of those that have none, such as America/New_York."
        )
    return next(iter(names_by_dtype), pl.Datetime("us"))
