"""Read MEDS label files, such as ACES writes: one task or several, each in one file or in shards."""

import re
from os import PathLike
from pathlib import Path

import polars as pl

from clinical_topics.data.options import TableInput
from clinical_topics.data.parsing.cells import get_first_row_number, normalize_values
from clinical_topics.data.parsing.columns import match_columns
from clinical_topics.data.parsing.times import parse_times
from clinical_topics.data.sources.auxiliary import add_file_context
from clinical_topics.data.sources.formats import open_table
from clinical_topics.data.sources.meds import find_data_directory, list_parquet_files
from clinical_topics.data.sources.tables import BATCH_SIZE
from clinical_topics.errors import InputError

KEY_COLUMNS = ["subject_id", "prediction_time"]
_VALUE_COLUMNS = ("boolean_value", "categorical_value", "integer_value", "float_value")
_RESERVED_NAMES = (*KEY_COLUMNS, "doc_id", "age", "sex", "n_notes")
_SHARD_NAME = re.compile(r"train|tuning|held_out|(shard|part|data|chunk)?[\W\d_]*")


def read_meds_labels(labels: TableInput, meds_directory: Path) -> tuple[str, pl.DataFrame]:
    """Return the name of `labels`, and a row per subject and prediction time with a column per task.

    A task is named after its file or directory. Its value is null at another task's prediction times.
    """
    if not isinstance(labels, str | PathLike):
        return "labels DataFrame", _merge_shards("label", [_read_shard(labels)])
    root = Path(labels)
    paths = list_parquet_files(root) if root.is_dir() else [root]
    if not paths:
        raise InputError(f"--labels-file {root} has no Parquet files. Pass a task's file or its directory.")
    data_directory = find_data_directory(meds_directory)
    shard_names = {
        part
        for path in list_parquet_files(data_directory)
        for part in path.relative_to(data_directory).with_suffix("").parts
    }
    shards_by_task: dict[str, list[pl.DataFrame | None]] = {}
    for path in paths:
        parts = path.relative_to(root if root.is_dir() else root.parent).with_suffix("").parts
        task = "/".join(part for part in parts if part not in shard_names and not _SHARD_NAME.fullmatch(part))
        shards_by_task.setdefault(task or root.resolve().stem, []).append(_read_shard(path))
    table, *other_tasks = (_merge_shards(task, shards) for task, shards in shards_by_task.items())
    for task_table in other_tasks:
        if task_table.join(table, on="subject_id", how="semi").is_empty():
            raise InputError(
                f"The files of {root} have no subjects in common, so they may be tasks or shards of one "
                "task. Pass one task to --labels-file, and name its shards 0.parquet, 1.parquet and so on."
            )
        table = table.join(task_table, on=KEY_COLUMNS, how="full", coalesce=True)
    return root.resolve().name, table


def _read_shard(data: TableInput) -> pl.DataFrame | None:
    """Return the keys, and any label as `value`. Return None for a shard without rows."""
    table = open_table(data, KEY_COLUMNS, role="labels")
    if not (batches := list(table.iter_batches(table.columns, BATCH_SIZE))):
        return None
    names = {
        column: name
        for name in (*KEY_COLUMNS, *_VALUE_COLUMNS)
        for column in match_columns(table.columns, [name])[:1]
    }
    cells = pl.concat(batches).rename(names)
    for name in KEY_COLUMNS:
        if name not in cells:
            raise InputError(
                f"{table.name} lacks the column '{name}' of a MEDS label file. Pass --labels-file a task's "
                "file, or a directory with only label files."
            )
    times = cells["prediction_time"]
    with add_file_context(table.name):
        if not isinstance(times.dtype, pl.Datetime):
            times = parse_times(times, use_latest=False)["time"]
        if getattr(times.dtype, "time_zone", None):
            raise InputError("Column 'prediction_time' has a time zone. Times in MEDS have none.")
        subjects = normalize_values(cells["subject_id"]).cast(pl.Int64, strict=False)
        if (is_invalid := subjects.is_null() | times.is_null()).any():
            raise InputError(
                f"Row {get_first_row_number(is_invalid)} needs an integer subject_id and a prediction_time."
            )
    values = [cells[name].alias("value") for name in _VALUE_COLUMNS if name in cells and cells[name].count()]
    return pl.DataFrame([subjects, times.cast(pl.Datetime("us")).alias("prediction_time"), *values[:1]])


def _merge_shards(task: str, shards: list[pl.DataFrame | None]) -> pl.DataFrame:
    """Return the distinct rows of `shards`, with `value` renamed to `task`."""
    if not (frames := [shard for shard in shards if shard is not None]):
        raise InputError(f"The task {task} of --labels-file has no rows.")
    rows = pl.concat(frames, how="diagonal_relaxed").unique(maintain_order=True)
    if conflict_count := len(rows) - rows.n_unique(KEY_COLUMNS):
        raise InputError(
            f"In the task {task} of --labels-file, {conflict_count:,} row(s) repeat a subject_id and "
            "prediction_time with another label. Keep one, or give each task a directory of its own."
        )
    return rows.rename({"value": f"{task} label" if task in _RESERVED_NAMES else task}, strict=False)
