"""Run a task's queries on a source database, and write the cohort directory."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl

from clinical_topics.cohort import rules
from clinical_topics.cohort.attrition import count_note_attrition, count_stay_attrition, count_warnings
from clinical_topics.cohort.database import (
    Database,
    fetch_column,
    open_temporary_database,
    quote_literal,
    read_query,
    set_variables,
)
from clinical_topics.cohort.sources import CohortSource, OmopSource, detect_source
from clinical_topics.cohort.tables import check_unique_key, execute_scan
from clinical_topics.cohort.task import NotesTask, PredictionTask, Task, find_built_in_name, load_task
from clinical_topics.errors import InputError
from clinical_topics.storage.atomic import restrict_directory, stage_directory
from clinical_topics.storage.manifest import write_manifest

logger = logging.getLogger(__name__)

_ROW_GROUP_SIZE = 8192  # A Parquet row group is buffered in memory, and notes are long.


def build_cohort(
    mimic_dir: str | Path, task: str | Path, out: str | Path, *, notes_dir: str | Path | None = None
) -> pl.DataFrame:
    r"""Select a task's stays, notes and labels from MIMIC-III, MIMIC-IV or OMOP, as `cohort` does.

    Parameters
    ----------
    mimic_dir : str or Path
        The directory of the MIMIC-III or OMOP CDM tables, or of MIMIC-IV's `hosp` and `icu`. The database is
        detected from the tables' columns. A table is a .csv, .csv.gz or .parquet file, numbered shards or a
        directory of shards, with names in any letter case. CSV files are UTF-8 and comma-separated, with
        times like 2150-06-01 14:30:00 and rows of up to 4 MB. A missing value is empty, or an unquoted NA,
        NULL or `\N`.
    task : str or Path
        "phenotypes-24h", "los-48h", "mortality-24h", "readmission-30d", "physician-notes" (no labels), or
        the path of a TOML task file.
    out : str or Path
        The cohort directory to write, for `read_dataset`. Only its owner can open it. An existing cohort
        is replaced unless it has added or edited files.
    notes_dir : str or Path, optional
        The directory of the note tables, if they are not in `mimic_dir`. MIMIC-IV-Note is a separate
        download.

    Returns
    -------
    polars.DataFrame
        The attrition table: each `step`, and the `stays`, `patients` and `notes` that remain after it.

    Raises
    ------
    InputError
        If the task or a table is invalid, no stay meets the task's rules, or `out` cannot be replaced.

    Notes
    -----
    DuckDB uses at most 2 GB and 4 threads, and spills to temporary files in `out`, which receives:

    - `stays.parquet`: `stay_id` (ICUSTAY_ID in MIMIC-III), `subject_id`, `hadm_id`, `age` (90 if over 89),
      `sex`, `ethnicity` (`race` in MIMIC-IV), `insurance`, `care_unit`, `record_system` (DBSOURCE, or
      "metavision" in MIMIC-IV), `mimic_overlap` (the patient may be in the other MIMIC), `admitted_at`,
      `icu_entered_at` (outside an ICU cohort, only if by the cut-off), `cutoff`, `labels` and `n_notes`.
    - `notes.parquet`: `note_id` (ROW_ID in MIMIC-III), `stay_id`, `category`, `available_at` and `text`. An
      [all_notes] task has `subject_id` and `hadm_id` in place of `stay_id`, and no `stays.parquet`.
    - `attrition.csv`: the returned table.
    - `manifest.json`: `database`, `provenance`, `synthetic`, the task's `settings`, `labels`, `description`
      and `methods`, `shipped_task` if it is a built-in one, `cautions` (the data-quality warnings), and the
      hashes of the `inputs`.

    Three defects of a CSV file cannot be detected: truncation in a row's last field outside a quoted note,
    stray quotes that pair up without changing any row's number of fields, and lost leading zeros in a table
    so small that every code is also valid without them.

    Examples
    --------
    >>> import clinical_topics as ct
    >>> row_counts = ct.write_database("mimic", patients=20)
    >>> attrition = ct.build_cohort("mimic", "mortality-24h", "mortality")
    >>> attrition["step"][-1]
    'Stays with at least one note'
    """
    definition = load_task(task)
    with stage_directory(Path(out), "cohort") as directory:
        restrict_directory(directory)
        with open_temporary_database(directory) as database, ThreadPoolExecutor(1) as executor:
            source_class = detect_source(database, Path(mimic_dir))
            notes_directory = Path(notes_dir) if notes_dir else None
            source = source_class(
                database, Path(mimic_dir), notes_directory, executor, definition.stays, definition.omop
            )
            if isinstance(definition, NotesTask):
                attrition, metadata = _write_all_notes(source, definition, directory)
            else:
                attrition, metadata = _write_stays(source, definition, directory)
            provenance = _describe_provenance(source, definition)
        attrition.write_csv(directory / "attrition.csv")
        settings = definition.model_dump(exclude=None if isinstance(source, OmopSource) else {"omop"})
        metadata |= {"settings": settings, "inputs": source.verify_files()}
        write_manifest(directory, "cohort", name=Path(task).stem, **provenance, **metadata)
    if not attrition["notes"][-1]:
        hint = "attrition.csv shows why." if attrition["notes"].max() else source.missing_notes_hint
        logger.warning("No note remains in %s, so no model can use it. %s", out, hint)
    return attrition


def _describe_provenance(source: CohortSource, task: Task) -> dict[str, Any]:
    release = source.identify_release()
    provenance = {
        "database_title": release.title,
        "database_release": release.version,
        "icd_versions": source.icd_versions,
    }
    if isinstance(task, PredictionTask):
        unit = task.stays.unit_names
        provenance |= {"stay_unit": unit.singular, "stay_unit_plural": unit.plural}
    return {
        "database": release.database,
        "synthetic": release.is_synthetic,
        "provenance": provenance,
        "shipped_task": find_built_in_name(task),
        "description": rules.describe_task(task),
        "methods": rules.describe_methods(task, source),
    }


def _write_stays(source: CohortSource, task: PredictionTask, directory: Path) -> tuple[pl.DataFrame, dict]:
    """Write stays.parquet and notes.parquet. Return the attrition table and fields for the manifest."""
    database = source.database
    stay_rules = rules.get_stay_rules(task, source)
    variables = task.stays.model_dump() | task.notes.model_dump() | task.labels.model_dump(exclude={"codes"})
    variables |= {"min_length_days": task.min_length_days, "records_end": source.records_end}
    set_variables(database, **variables, rules=list(stay_rules))
    source.create_stay_view()
    database.execute(f"CREATE TABLE screened_stays AS {read_query('screened_stays')}")
    database.execute(f"CREATE VIEW cohort AS {read_query('cohort')}")
    _check_cohort_not_empty(source, stay_rules)
    labels = task.labels.assign_labels(source)
    _check_cohort_not_empty(source, stay_rules)
    _screen_notes(source, task, "screened_notes")
    _write_parquet(database, "cohort_stays", directory / "stays.parquet")
    _write_parquet(database, "cohort_notes", directory / "notes.parquet")
    metadata = {"unit": "stay", "task_kind": labels.task_kind, "labels": labels.names}
    attrition = count_stay_attrition(
        database, task.stays.unit_names.plural, stay_rules, rules.get_note_rules(task, source)
    )
    return attrition, metadata | count_warnings(source, task.notes, labels)


def _write_all_notes(source: CohortSource, task: NotesTask, directory: Path) -> tuple[pl.DataFrame, dict]:
    """Write notes.parquet. Return the attrition table and fields for the manifest."""
    _screen_notes(source, task, "all_notes/screened_notes")
    _write_parquet(source.database, "all_notes/selected_notes", directory / "notes.parquet")
    metadata: dict = {"unit": "note", "task_kind": None, "labels": [], "cautions": {}, "caution_patients": {}}
    return count_note_attrition(source.database, rules.get_note_rules(task, source)), metadata


def _check_cohort_not_empty(source: CohortSource, stay_rules: dict[str, str]) -> None:
    database = source.database
    if not fetch_column(database, "FROM cohort LIMIT 1"):
        violated_rules = fetch_column(database, "SELECT DISTINCT excluded_by FROM screened_stays")
        steps = [step for rule, step in stay_rules.items() if rule in violated_rules]
        detail = f': the last stays are excluded at "{steps[-1]}"' if steps else ""
        unit = source.stays.unit_names.singular
        raise InputError(f"No {unit} meets the task's rules{detail}. Check the tables and the task.")


def _screen_notes(source: CohortSource, task: Task, query_name: str) -> None:
    """Create the table screened_notes with the query `query_name`, and then deduplicated_notes."""
    database = source.database
    categories = task.notes.categories and [name.lower() for name in task.notes.categories]
    set_variables(database, categories=categories, includes_discharge=task.notes.includes_discharge)
    for index, (path, is_last_shard) in enumerate(source.iterate_note_files()):
        database.execute(f"CREATE OR REPLACE VIEW prescreened_notes AS {read_query('prescreened_notes')}")
        command = "INSERT INTO screened_notes" if index else "CREATE TABLE screened_notes AS"
        execute_scan(database, f"{command} {read_query(query_name)}", path)
        if is_last_shard:
            check_unique_key(database, "screened_notes", "note_id", path)
    source.verify_files()  # If a file is truncated, report that instead of its effects below.
    existing_categories = fetch_column(database, "SELECT DISTINCT lower(category) FROM screened_notes")
    for name in task.notes.categories or ():
        if existing_categories and name.lower() not in existing_categories:
            message = f"No note has the category {name!r}. Correct it in the task's categories."
            raise InputError(f"{message} {source.category_hint}".strip())
    database.execute(f"CREATE TABLE deduplicated_notes AS {read_query('deduplicated_notes')}")


def _write_parquet(database: Database, query_name: str, path: Path) -> None:
    select = read_query(query_name)
    database.execute(f"COPY ({select}) TO {quote_literal(path)} (ROW_GROUP_SIZE {_ROW_GROUP_SIZE})")
