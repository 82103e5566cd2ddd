"""Order the versions of each note, and detect versions or edits that the options do not account for."""

import re
from contextlib import suppress
from dataclasses import replace

import polars as pl

from clinical_topics.data.aggregation.lines import is_counter_column
from clinical_topics.data.aggregation.units import Units
from clinical_topics.data.options import AggregationOptions
from clinical_topics.data.parsing.cells import cast_to_float, normalize_values
from clinical_topics.data.parsing.columns import match_columns, normalize_column_name
from clinical_topics.data.parsing.times import parse_times
from clinical_topics.errors import InputError

_MAX_TIED_SHARE = 0.8  # Of the notes that have several versions.
_NOTE_ID_NAMES = ("note_id", "note_key", "document_id", "doc_id")
_VERSION_NAME = re.compile(
    r"(note|text|doc|document)?(version|revision|rev)(no|nr|nbr|num|number|id|index)?"
    r"|notecsn(id)?|contact(serialnum|num|datereal)"
)
_EDIT_TIME_NAME = re.compile(
    r"(note)?(last)?(revis|edit|modif|updat|upd|amend|sign|file|store|entry)\w*(date|time|dttm|instant|at|on)"
)


def parse_version_numbers(column: pl.Series) -> pl.Series | None:
    """Return the versions as numbers, or None if `column` holds anything else, such as times."""
    cells = normalize_values(column).str.replace(r"^[vV]", "")
    candidates = (cells.cast(pl.Int64, strict=False), cast_to_float(cells))
    return next((numbers for numbers in candidates if numbers.count() == cells.count()), None)


def add_version_time(units: Units, options: AggregationOptions) -> AggregationOptions:
    """Return `options` with the version column among its times, unless that column holds numbers."""
    if options.version is None or parse_version_numbers(units.cells[options.version]) is not None:
        return options
    try:
        parse_times(units.cells[options.version], options.time_format, options.time_zone, use_latest=True)
    except InputError as error:
        raise InputError(f"--version takes a column of numbers or times. {error}") from None
    return replace(options, time=list(dict.fromkeys([*(options.time or ()), options.version])))


def add_versions(units: Units, options: AggregationOptions, notes: pl.DataFrame) -> pl.DataFrame:
    """Return `notes` with `note`, which its versions share, an increasing `version`, and `is_tied`."""
    assert options.version is not None
    numbers = parse_version_numbers(units.cells[options.version])
    notes = notes.with_columns(
        note=normalize_values(units.cells.to_series()), version=pl.col("time") if numbers is None else numbers
    )
    counts = notes.drop_nulls("time").group_by("unit", "note").agg(pl.len(), pl.col("time").n_unique())
    has_one_time = counts.filter(pl.col("len") > 1)["time"] == 1
    if options.cutoff and has_one_time.sum() > _MAX_TIED_SHARE * len(has_one_time):
        raise InputError(
            f"In {units.table_name}, all versions of a note have the same '{', '.join(options.time or ())}' "
            f"in {has_one_time.sum():,} of {len(has_one_time):,} revised notes, so a version written after "
            "the cut-off would be used. Pass --time with the column that says when each version was saved."
        )
    return notes.with_columns(is_tied=pl.struct("unit", "note", "time").is_duplicated())


def mark_superseded(notes: pl.DataFrame) -> pl.DataFrame:
    """Add `is_superseded`, and `superseded_at`, the time of the note's next version among `notes`.

    Times order a note's versions if each has one, because a serial number need not increase with time.
    """
    keys = ("unit", "note")
    time = pl.when(pl.col("time").is_not_null().all().over(keys)).then("time")
    notes = notes.sort(*keys, time, "version", "row")
    is_superseded = ~pl.struct(keys).is_last_distinct()
    return notes.with_columns(
        is_superseded=is_superseded, superseded_at=pl.when(is_superseded).then(pl.col("time").shift(-1))
    ).sort("row")


def reject_unnamed_versions(
    units: Units, options: AggregationOptions, notes: pl.DataFrame, header: list[str]
) -> None:
    """Reject a table whose rows appear to be versions of notes, although `options.version` is not set."""
    cells = units.cells
    version_names = [name for name in cells.columns if _VERSION_NAME.fullmatch(normalize_column_name(name))]
    if id_names := match_columns([name for name in header if name in cells], _NOTE_ID_NAMES):
        note_ids = normalize_values(cells[id_names[0]])
        columns = {name: cells[name] for name in version_names}
        if options.time and id_names[0] != options.unit:
            columns.setdefault(options.time[0], notes["time"])
        scope = notes["unit"] if options.unit else 0
        rows = pl.DataFrame({"note": note_ids}).with_columns(scope=scope)
        version_names = [
            name
            for name, column in columns.items()
            if rows.with_columns(value=column).drop_nulls().unique()["note", "scope"].is_duplicated().any()
        ]
    else:
        version_names = [name for name in version_names if is_counter_column(cells[name])]
    if version_names:
        raise InputError(
            f"Column '{version_names[0]}' of {units.table_name} appears to distinguish the versions of a "
            f"note. Pass --version {version_names[0]}, and --id with the column that a note's versions "
            "share, to use only the last one before the cut-off. If each row is another note, pass "
            "--version none."
        )


def find_late_edits(units: Units, options: AggregationOptions, notes: pl.DataFrame) -> dict[str, pl.Series]:
    """Map each unused column of edit times to the units of the `notes` that it dates after the cut-off."""
    cases = {}
    for name in units.note_columns:
        if name not in (options.time or ()) and _EDIT_TIME_NAME.fullmatch(normalize_column_name(name)):
            with suppress(InputError):  # The column does not hold times.
                times = parse_times(
                    units.cells[name], options.time_format, options.time_zone, use_latest=False
                )["time"]
                if times.dtype == notes.schema["cutoff"]:
                    cases[name] = notes.filter(times.gather(notes["row"]) > pl.col("cutoff"))["unit"]
    return cases
