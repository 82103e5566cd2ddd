"""Write the synthetic database in batches of patients, so that memory use is independent of its size."""

import gzip
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv

from clinical_topics.errors import InputError
from clinical_topics.storage import stage_directory, write_manifest
from clinical_topics.synthetic import export, notes, omop, tables
from clinical_topics.synthetic.population import sample_population
from clinical_topics.synthetic.templates import format_terminology

type Batch = dict[str, pa.Table]

_MANIFEST_KIND = "synthetic database"
_PATIENTS_PER_BATCH = 200
_TABLE_GENERATORS = {
    "PATIENTS": tables.generate_patients,
    "ADMISSIONS": tables.generate_admissions,
    "ICUSTAYS": tables.generate_icu_stays,
    "DIAGNOSES_ICD": tables.generate_diagnoses,
    "NOTEEVENTS": notes.generate_notes,
}


def write_database(
    out: str | Path,
    patients: int,
    seed: int = 0,
    on_progress: Callable[[int], object] = lambda count: None,
    *,
    format: Literal["mimic3", "omop", "export"] = "mimic3",
) -> dict[str, int]:
    """Write a synthetic database with notes, as `synth` does.

    It contains no real patient or note, so results on it say nothing about clinical performance.

    Parameters
    ----------
    out : str or Path
        The directory to write `.csv.gz` tables and `terminology.tsv` to. An existing synthetic database
        is replaced unless it has added or edited files.
    patients : int
        The number of patients. MIMIC-III has 46,520.
    seed : int, default 0
        The random seed. The same `patients` and `seed` give the same bytes.
    on_progress : callable, optional
        Called after each batch with the number of patients written so far.
    format : {"mimic3", "omop", "export"}, default "mimic3"
        The tables of MIMIC-III, those of OMOP CDM 5.4, or an Epic-style export of notes, encounters and
        diagnoses. The same `patients` and `seed` give the same patients and notes in each.

    Returns
    -------
    dict of str to int
        The number of rows in each table.

    Raises
    ------
    InputError
        If `patients` is below 1, `seed` is negative, `format` is unknown, or `out` cannot be replaced.

    Notes
    -----
    The MIMIC-III tables have every official column. Their DBSOURCE starts with "synthetic", which marks
    cohorts and reports. ICD codes are real, and the ids of `terminology.tsv` are not UMLS ids. The tables
    reproduce these defects of the real ones, of which the rare need a few hundred patients:

    - Patients and stays: newborns, teenagers, ages of 300, transfers, two stays or none in an admission, ICU
      admission days after admission, and no OUTTIME.
    - Diagnoses: leading zeros, retired codes that the dictionary lacks, and null codes.
    - Note times: a date only, no STORETIME, stored before charting, and dated before admission.
    - Notes: ISERROR, no HADM_ID, categories with a trailing space, empty, duplicated and copied-forward text,
      de-identification marks, quotes, backslashes, and negated, possible and family mentions.

    After two days in the ICU, notes describe the billed conditions, and discharge summaries list them. Rare
    words are made of medical roots, and carry no signal. Reports and summaries are shorter than real ones,
    and there are no Pharmacy or Consult notes.

    Examples
    --------
    >>> import clinical_topics as ct
    >>> ct.write_database("mimic", patients=20)["PATIENTS"]
    20
    """
    if patients < 1:
        raise InputError(f"--patients must be 1 or more, not {patients}.")
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    if format not in ("mimic3", "omop", "export"):
        raise InputError(f"--format is mimic3, omop or export, not '{format}'.")
    batches = _generate_batches(patients, np.random.default_rng(seed), on_progress)
    with stage_directory(Path(out), _MANIFEST_KIND) as directory:
        row_counts = _write_tables(directory, _convert_batches(batches, format))
        (directory / "terminology.tsv").write_bytes(format_terminology().encode())
        write_manifest(directory, _MANIFEST_KIND, patients=patients, seed=seed, rows=row_counts)
    return row_counts


def _generate_batches(
    patient_count: int, rng: np.random.Generator, on_progress: Callable[[int], object]
) -> Iterator[Batch]:
    """Yield the MIMIC-III tables of each batch of patients."""
    row_counts: Counter[str] = Counter()
    while row_counts["PATIENTS"] < patient_count:
        batch_size = min(_PATIENTS_PER_BATCH, patient_count - row_counts["PATIENTS"])
        population = sample_population(batch_size, rng)
        ids = tables.BatchIds(
            subject=1 + row_counts["PATIENTS"] + np.arange(batch_size),
            admission=100_001 + row_counts["ADMISSIONS"] + np.arange(len(population.admissions.patient)),
            stay=200_001 + row_counts["ICUSTAYS"] + np.arange(len(population.stays.admission)),
        )
        batch = {
            name: _add_row_ids(generate_columns(population, ids, rng), row_counts[name])
            for name, generate_columns in _TABLE_GENERATORS.items()
        }
        row_counts.update({name: len(table) for name, table in batch.items()})
        yield batch
        batch.clear()  # Free the tables before the next batch is generated.
        on_progress(row_counts["PATIENTS"])


def _add_row_ids(columns: tables.Columns, offset: int) -> pa.Table:
    table = pa.table(columns)
    return table.add_column(0, "ROW_ID", pa.array(offset + 1 + np.arange(len(table))))


def _convert_batches(batches: Iterator[Batch], format: str) -> Iterator[Batch]:
    """Yield `batches` in `format`, and then the format's tables that do not depend on the patients."""
    if format == "mimic3":
        yield from batches
        yield {"D_ICD_DIAGNOSES": _add_row_ids(tables.generate_code_dictionary(), 0)}
        return
    convert_tables = omop.convert_tables if format == "omop" else export.convert_tables
    for batch in batches:
        yield _convert_to_arrow(convert_tables({name: pl.DataFrame(table) for name, table in batch.items()}))
    if format == "omop":
        yield _convert_to_arrow(omop.generate_metadata())


def _convert_to_arrow(frames: tables.Frames) -> Batch:
    times = pl.col(pl.Datetime).dt.to_string("%Y-%m-%d %H:%M:%S")
    oldest = pl.CompatLevel.oldest()  # Arrow's CSV writer does not support string views.
    return {name: frame.with_columns(times).to_arrow(compat_level=oldest) for name, frame in frames.items()}


def _write_tables(directory: Path, batches: Iterator[Batch]) -> dict[str, int]:
    row_counts: Counter[str] = Counter()
    files: dict[str, gzip.GzipFile] = {}
    with ExitStack() as stack:

        def append_batch(batch: Batch) -> None:
            for name, table in batch.items():
                if is_first_batch := name not in files:
                    file = gzip.GzipFile(directory / f"{name}.csv.gz", "wb", compresslevel=1, mtime=0)
                    files[name] = stack.enter_context(file)
                csv.write_csv(table, files[name], csv.WriteOptions(include_header=is_first_batch))
                row_counts[name] += len(table)

        for batch in batches:
            append_batch(batch)
    return dict(row_counts)
