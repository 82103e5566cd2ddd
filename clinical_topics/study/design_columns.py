"""Read the columns that --split-by, --split-time and --subgroups name, and build their splitters."""

import logging
import re
from datetime import date

import numpy as np
import polars as pl

from clinical_topics.data import Dataset
from clinical_topics.data.parsing.cells import normalize_values, unify_spellings
from clinical_topics.data.parsing.columns import (
    DEFAULT_COLUMN_NAMES,
    check_column_options,
    find_column,
    match_columns,
)
from clinical_topics.data.parsing.covariates import find_standard_names
from clinical_topics.data.parsing.times import SECONDS_PER_UNIT, parse_times
from clinical_topics.errors import InputError
from clinical_topics.model_selection import SiteSplit, TemporalSplit
from clinical_topics.model_selection.site_split import NO_SITE
from clinical_topics.study.row_selection import build_usability_criteria, encode_groups

logger = logging.getLogger(__name__)

type Cut = str | int | date
DEFAULT_TEST_FROM = "20%"
# A year, a range of years as in MIMIC-IV's anchor_year_group, and a month each stand for their first day.
_PERIOD_STARTS = {r"^(\d{4})(\.0| ?- ?\d{4})?$": "${1}-01-01", r"^(\d{4})[-/](\d\d)$": "${1}-${2}-01"}


def get_covariate(dataset: Dataset, name: str, option: str) -> pl.Series:
    """Return the covariate that was the input's column `name`. `option` is the flag that errors cite."""
    check_column_options(**{option: name})
    keys = [dataset.ids.name, *([] if dataset.groups is None else [dataset.groups.name])]
    if match_columns([*keys, *DEFAULT_COLUMN_NAMES["group"]], [name]):
        raise InputError(f"--{option} cannot be '{name}', which identifies rows or patients.")
    if match_columns(dataset.source.label_columns, [name]):
        raise InputError(f"--{option} cannot be '{name}', which is an outcome.")
    columns = dataset.covariates.columns
    if not match_columns(columns, [name]) and (standard_name := find_standard_names([name]).get(name)):
        name = next(iter(match_columns(columns, [standard_name, f"{standard_name} (text)"])), name)
    if not columns:
        raise InputError(f"{dataset.source.name} has no column '{name}' with values, for --{option}.")
    column = dataset.covariates[find_column(columns, option, name, dataset.source.name) or name]
    if column.dtype.is_nested():
        raise InputError(f"--{option} needs one value per row, and '{name}' holds lists.")
    if column.name in dataset.source.varying_columns:
        logger.warning(f"'{name}' varies within a {dataset.source.unit}: --{option} uses its earliest value.")
    return column


def parse_categories(column: pl.Series) -> pl.Series:
    """Return `column` as text, with one spelling for values that differ only in case or outer spaces."""
    cells = normalize_values(column)
    return unify_spellings(cells, cells.str.to_lowercase())


def parse_calendar_times(dataset: Dataset, column: pl.Series) -> pl.Series:
    """Parse dates, months or years with the time settings of `dataset`. The result is in local time."""
    time_format = dataset.source.settings.get("time_format")
    time_zone = dataset.source.settings.get("time_zone")
    cells = normalize_values(column)
    for pattern, replacement in _PERIOD_STARTS.items():
        cells = cells.str.replace(pattern, replacement)
    field_order = None if time_format in SECONDS_PER_UNIT else time_format
    times = parse_times(cells, field_order, time_zone, use_latest=False)["time"]
    return times.dt.convert_time_zone(time_zone or "UTC").dt.replace_time_zone(None)


def build_column_split(
    dataset: Dataset, split_by: str | None, folds: int | None, split_time: str | None, test_from: Cut | None
) -> SiteSplit | TemporalSplit | None:
    """Return the design that these options of `evaluate` specify, if any."""
    if split_by is not None and split_time is not None:
        raise InputError("--split-by and --split-time are two designs. Run each with its own --out.")
    if folds is not None and split_by is None:
        raise InputError("--folds groups the sites of --split-by. For random splits, pass --seeds.")
    if test_from is not None and split_time is None:
        raise InputError("--test-from starts the test period. Name the column of dates with --split-time.")
    if split_by is not None:
        return _build_site_split(dataset, split_by, folds)
    return None if split_time is None else _build_temporal_split(dataset, split_time, test_from)


def _build_site_split(dataset: Dataset, name: str, fold_count: int | None) -> SiteSplit:
    """Return the design that holds out the sites in the column `name`."""
    column = get_covariate(dataset, name, "split-by")
    if column.dtype.is_temporal():
        raise InputError(f"'{name}' holds dates. To test on a later period, pass it as --split-time.")
    if not column.count():
        raise InputError(f"'{name}' is blank in every row. Pass --split-by a column that names the sites.")
    sites = (parse_categories(column).rank("dense").cast(pl.Int64) - 1).fill_null(NO_SITE)
    return SiteSplit(sites.to_numpy(), column.name, fold_count)


def _build_temporal_split(dataset: Dataset, name: str, test_from: Cut | None) -> TemporalSplit:
    """Return the design that tests on the patients whose first date in the column `name` is latest."""
    column = get_covariate(dataset, name, "split-time")
    try:
        times = parse_calendar_times(dataset, column)
    except InputError as error:
        raise InputError(f"--split-time takes calendar dates or years, not offsets. {error}") from None
    is_usable = np.all(list(build_usability_criteria(dataset).values()), axis=0)
    times = times.set(pl.Series(~is_usable), None)
    if not times.count():
        raise InputError(f"No row with text and a label has a date in '{name}', for --split-time.")
    if ((times.dt.year() > date.today().year + 1).sum()) > times.count() / 2:
        raise InputError(
            f"Most dates in '{name}' are in the future, so they were shifted. MIMIC shifts them by a random "
            "number of years for each patient, so their order is not calendar time and --split-time would "
            "give a random split. Use true dates, or MIMIC-IV's anchor_year_group. MIMIC-III's two periods "
            "are held out by --split-by record_system."
        )
    cut = _parse_cut(dataset, str(DEFAULT_TEST_FROM if test_from is None else test_from))
    return TemporalSplit.from_times(times.to_numpy(), encode_groups(dataset), cut, column.name)


def _parse_cut(dataset: Dataset, test_from: str) -> np.datetime64 | float:
    """Return the start of the test period, or the fraction of patients to test."""
    if match := re.fullmatch(r"(\d\d?(?:\.\d+)?) ?%", test_from.strip()):
        return float(match[1]) / 100
    try:
        cut = parse_calendar_times(dataset, pl.Series([test_from])).to_numpy()[0]
    except InputError:
        cut = np.datetime64("NaT", "us")
    if np.isnat(cut):
        raise InputError(
            "--test-from takes a date such as 2023-01-31, a year, or the latest share of the patients such "
            f"as {DEFAULT_TEST_FROM}, not '{test_from}'."
        )
    return cut
