"""Read the notes of a dataset in the Medical Event Data Standard (MEDS)."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from clinical_topics.data.sources.files import translate_read_errors
from clinical_topics.data.sources.parquet import open_parquet
from clinical_topics.data.sources.tables import Table
from clinical_topics.errors import InputError

TEXT_COLUMN = "text_value"
SUBJECT_SPLITS_FILE = "metadata/subject_splits.parquet"
_EVENT_BATCH_SIZE = 10_000


def list_parquet_files(directory: Path) -> list[Path]:
    """List the Parquet files at any depth, except hidden ones."""
    paths = (path for path in directory.rglob("*.parquet", recurse_symlinks=True) if path.is_file())
    return sorted(
        path for path in paths if not any(part[0] == "." for part in path.relative_to(directory).parts)
    )


def is_meds(directory: Path) -> bool:
    """Return whether `directory` is the root of a MEDS dataset."""
    return (directory / "metadata").is_dir() and bool(list_parquet_files(directory / "data"))


def find_data_directory(directory: Path) -> Path:
    """Return the directory of shards, given that or the dataset's root."""
    return directory / "data" if (directory / "data").is_dir() else directory


def find_subject_splits(directory: Path) -> Path | None:
    """Return the file of subject splits, if any, given the dataset's root or a directory of its shards."""
    directory = directory.resolve()
    data_directories = (path for path in (directory, *directory.parents) if path.name == "data")
    paths = (root / SUBJECT_SPLITS_FILE for root in (directory, *(path.parent for path in data_directories)))
    return next((path for path in paths if path.is_file()), None)


def open_meds_notes(directory: Path, note_codes: str | None) -> Table:
    """Return the events whose code matches the regular expression `note_codes`, with the shards' columns."""
    name = directory.resolve().name
    if note_codes is None:
        raise InputError(
            f"{name} is a MEDS dataset, in which nothing marks a note. Pass --note-codes with a regular "
            "expression for their codes, such as '^NOTE//'. metadata/codes.parquet lists the codes."
        )
    is_note = pl.col("code").cast(pl.String).str.contains(note_codes)
    try:
        pl.DataFrame({"code": [""]}).select(is_note)
    except pl.exceptions.PolarsError:
        raise InputError(f"--note-codes '{note_codes}' is not a valid regular expression.") from None
    paths = list_parquet_files(find_data_directory(directory))
    shards = [shard for shard in map(_open_shard, paths) if TEXT_COLUMN in shard.columns]
    if not shards:
        raise InputError(
            f"--note-codes needs MEDS shards with the column '{TEXT_COLUMN}', and {name} has none."
        )
    common_columns = [
        column for column in shards[0].columns if all(column in each.columns for each in shards)
    ]

    def iter_batches(columns: list[str], batch_size: int) -> Iterator[pl.DataFrame]:
        pending: list[pl.DataFrame] = []
        note_count = 0
        for shard in shards:
            for events in shard.iter_batches(list(dict.fromkeys(["code", *columns])), _EVENT_BATCH_SIZE):
                if len(notes := events.filter(is_note)[columns]):
                    pending.append(notes)
                    note_count += len(notes)
                while sum(map(len, pending)) >= batch_size:
                    notes = pl.concat(pending, how="vertical_relaxed")
                    yield notes.head(batch_size)
                    pending = [notes.slice(batch_size)]
        if not note_count:
            raise InputError(
                f"No code in {name} matches --note-codes '{note_codes}', a case-sensitive regular "
                "expression. metadata/codes.parquet lists the codes."
            )
        if sum(map(len, pending)):
            yield pl.concat(pending, how="vertical_relaxed")

    return Table(name, [column for column in common_columns if column != "numeric_value"], iter_batches)


def read_demographics(directory: Path) -> pl.DataFrame:
    """Return each subject's `birth` and `sex`, from the codes MEDS_BIRTH, GENDER//... and SEX//...."""
    code = pl.col("code").cast(pl.String)
    frames = []
    for path in list_parquet_files(find_data_directory(directory)):
        with translate_read_errors(path, pl.exceptions.PolarsError):
            events = pl.scan_parquet(path, glob=False, hive_partitioning=False).select(
                pl.col("subject_id").cast(pl.Int64),
                birth=pl.when(code == "MEDS_BIRTH").then("time").cast(pl.Datetime("us")),
                sex=code.str.extract(r"(?i)^(?:gender|sex)/+(.+)"),
            )
            frames.append(
                events.filter(pl.any_horizontal(pl.col("birth", "sex").is_not_null())).collect(
                    engine="streaming"
                )
            )
    return pl.concat(frames).group_by("subject_id").agg(pl.all().first(ignore_nulls=True))


def _open_shard(path: Path) -> Table:
    with translate_read_errors(path, pl.exceptions.PolarsError):
        schema = pl.scan_parquet(path, glob=False, hive_partitioning=False).collect_schema()
    for name in ("subject_id", "time", "code"):
        if name not in schema:
            raise InputError(
                f"{path} lacks the MEDS column '{name}'. Correct the file, or move it elsewhere."
            )
    if not schema["subject_id"].is_integer():
        raise InputError(f"Column 'subject_id' of {path} holds {schema['subject_id']}. MEDS requires int64.")
    time_type = schema["time"]
    if not isinstance(time_type, pl.Datetime) or time_type.time_zone:
        raise InputError(
            f"Column 'time' of {path} holds {time_type}. MEDS requires a timestamp without a zone."
        )
    return open_parquet(path)
