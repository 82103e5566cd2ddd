"""`CohortSource` maps one database's files onto the views that the cohort queries read."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from datetime import date
from pathlib import Path
from typing import ClassVar, NamedTuple

from clinical_topics.cohort import ccs, tables
from clinical_topics.cohort.column_types import LOCAL_DATE, SIGNED_INTEGER, STRING, ColumnType, TableSchemas
from clinical_topics.cohort.database import Database, count_rows, fetch_column, read_query, set_variables
from clinical_topics.cohort.omop_settings import OmopSettings
from clinical_topics.cohort.sections import StayCriteria
from clinical_topics.errors import InputError

_ATLAS_COHORT_COLUMNS = {
    "cohort_definition_id": SIGNED_INTEGER,
    "subject_id": SIGNED_INTEGER,
    "cohort_start_date": LOCAL_DATE,
}


class Release(NamedTuple):
    """A database's name in the manifest, and its title and version in the methods paragraph."""

    database: str
    title: str
    version: str | None = None
    is_synthetic: bool = False


class CohortSource(ABC):
    """A database on disk, loaded into the DuckDB schema `source`.

    A subclass declares the attributes below. Its queries in sql/`name`/ define the common views `patients`,
    `admissions`, `icu_stays`, `diagnoses` and `dictionary`, and `notes` once per note table. sql/mimic3/
    shows their columns. Files are verified on `executor` while DuckDB reads them.

    The views assume hospital admissions, and ICD-9 or ICD-10 codes. Of the classes in `SOURCES`, the one that
    matches the most columns of the input is used.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    schemas: ClassVar[TableSchemas]
    optional_columns: ClassVar[TableSchemas] = {}  # These are null if the file lacks them.
    subdirectories: ClassVar[tuple[str, ...]] = ()  # Searched for table files too.
    core_tables: ClassVar[tuple[str, ...]]  # Their columns identify the database.
    note_tables: ClassVar[tuple[str, ...]]
    raw_schema: ClassVar[str] = "mimic"  # The schema of the tables in a user's query.
    has_separate_notes: ClassVar[bool] = False  # If true, a cohort can be built without any note file.
    has_error_flags: ClassVar[bool] = True
    has_ongoing_stays: ClassVar[bool] = False

    # Phrases for messages, the attrition table and the methods paragraph.
    layout_description: ClassVar[str]
    missing_notes_hint: ClassVar[str]
    category_hint: ClassVar[str] = ""
    transfer_locations: ClassVar[str]
    admission_coverage: ClassVar[str]
    note_coverage: ClassVar[str] = ""
    linked_notes_step: ClassVar[str] = "Notes with an admission id"
    note_timing: ClassVar[str] = (
        "A note is known at the later of its chart and store times, and one with only a date no earlier than "
        "the end of that day."
    )

    def __init__(
        self,
        database: Database,
        directory: Path,
        notes_directory: Path | None,
        executor: Executor,
        stays: StayCriteria,
        omop: OmopSettings,
    ) -> None:
        self.database = database
        self.directory = directory
        self.stays = stays
        self.omop = omop
        self.cohort_id = stays.cohort_id
        self.icd_versions: list[int] = []  # Those of the view `diagnoses`, once it exists.
        self.records_end: date | None = None  # The date of extraction, if it is known.
        self.warning_counts: dict[str, int] = {}
        self.stay_warning_conditions: dict[str, str] = {}
        self._executor = executor
        self._file_hashes: dict[Path, Future[str]] = {}
        self._notes_directory = notes_directory or directory
        database.execute(f"CREATE SCHEMA source; CREATE SCHEMA {self.raw_schema}")
        self.create_common_views()
        self._note_paths = self._find_note_files(is_required=bool(notes_directory))

    @classmethod
    def count_matching_columns(cls, database: Database, directory: Path) -> int:
        """Count the required columns of `core_tables` that exist in `directory`."""
        return sum(
            len(cls.schemas[table].keys() & tables.read_column_names(database, paths[0]))
            for table in cls.core_tables
            if (paths := tables.find_table_files(directory, cls.subdirectories, table))
        )

    @abstractmethod
    def create_common_views(self) -> None:
        """Load the tables of `patients`, `admissions` and `icu_stays`, and create these views."""

    def identify_release(self) -> Release:
        return Release(self.name, self.title)

    def describe_origin(self) -> str:
        """Return the phrase that completes the sentence "The data come from ..."."""
        release = self.identify_release()
        title = f"{release.title} version {release.version}" if release.version else release.title
        return f"a synthetic database in the format of {title}" if release.is_synthetic else title

    def describe_stays(self) -> str:
        """Return the methods paragraph's sentences on which rows are admissions and ICU stays."""
        return ""

    def describe_code_origin(self) -> str:
        """Return the methods paragraph's sentences on which rows are an admission's billed codes."""
        return ""

    def describe_age_reference(self) -> str:
        has_birth_times = count_rows(self.database, "patients WHERE birth_time IS NOT NULL")
        return f"at {self.stays.unit_names.start}" if has_birth_times else "in the year of admission"

    def check_deaths_recorded(self) -> None:  # noqa: B027
        """Raise if the database does not show which admissions ended in death."""

    def check_readmissions_recorded(self, *, count_elective: bool) -> None:  # noqa: B027
        """Raise if the database does not show which admissions are readmissions."""

    def count_warnings(self) -> dict[str, int]:
        """Return the count of each data-quality warning that is not about the cohort's stays."""
        return self.warning_counts

    def get_stay_warning_conditions(self) -> dict[str, str]:
        """Return each data-quality warning's SQL condition on the view `cohort`."""
        return self.stay_warning_conditions

    def read_view_query(self, query_name: str) -> str:
        return read_query(f"{self.name}/{query_name}")

    def infer_column_type(self, table: str, column: str) -> ColumnType:
        """Return the type of a `column` that a user's query reads from `table`."""
        return STRING

    def create_stay_view(self) -> None:
        """Create the view `stays`, with one row per candidate of the task's `stays.unit`."""
        if self.stays.unit == "cohort":
            self._load_atlas_cohort()
            self.database.execute(f"CREATE VIEW admission_stays AS {read_query('units/admission')}")
        self.database.execute(f"CREATE VIEW stays AS {read_query(f'units/{self.stays.unit}')}")
        orphans = "stays ANTI JOIN patients USING (subject_id) WHERE hadm_id IS NOT NULL"
        if orphan_count := count_rows(self.database, orphans):
            raise InputError(
                f"{self.directory} has {orphan_count:,} {self.stays.unit_names.plural} whose patient is not "
                f"in {self.core_tables[0].upper()}. Use complete tables from one release."
            )

    def create_code_view(self, view: str) -> None:
        """Create the `view` "diagnoses" or "dictionary", and validate its codes."""
        path = self._create_code_view(view)
        versions = fetch_column(self.database, f"SELECT DISTINCT icd_version FROM {view} ORDER BY ALL")
        if not versions:
            raise InputError(f"{path} contains no diagnosis codes. {tables.ORIGINAL_FILE_HINT}")
        if view == "diagnoses":
            self.icd_versions = versions
        icd9_codes = fetch_column(self.database, f"SELECT DISTINCT code FROM {view} WHERE icd_version = 9")
        if ccs.has_lost_leading_zeros(set(icd9_codes)):
            raise InputError(
                f"The codes in {path} have lost their leading zeros, as when Excel reads them as numbers, "
                f"so some now denote other diseases. {tables.ORIGINAL_FILE_HINT}"
            )

    def create_raw_view(self, table: str) -> None:
        """Expose any `table` of the database to a user's query, as a view in `raw_schema`."""
        paths = self._require_files(table, self.directory)
        header = tables.read_column_names(self.database, paths[0])
        names = [name for name in header if re.fullmatch(r"[a-z]\w*", name)]
        columns = {name: self.infer_column_type(table, name).nullable for name in names}
        select = " UNION ALL ".join(self._open_file(path, columns, {}) for path in paths)
        tables.execute_scan(self.database, f'CREATE VIEW {self.raw_schema}."{table}" AS {select}', paths[0])

    def iterate_note_files(self) -> Iterator[tuple[Path, bool]]:
        """Point the view `notes` at each note file in turn. Yield its path, and whether it ends its table."""
        for table in self.note_tables:
            if not (paths := self._note_paths.get(table, [])):
                self._create_empty_table(table)
                self._create_view("notes", table)
                yield self.directory, True
            for path in paths:
                select = self._open_file(path, self.schemas[table], self.optional_columns.get(table, {}))
                tables.execute_scan(self.database, f"CREATE OR REPLACE VIEW source.{table} AS {select}", path)
                self._create_view("notes", table)
                yield path, path == paths[-1]

    def verify_files(self) -> dict[str, str]:
        """Wait until every file read so far is verified, and return each one's SHA-256 by its name."""
        return {self._get_file_name(path): future.result() for path, future in self._file_hashes.items()}

    def _get_file_name(self, path: Path) -> str:
        """Return the name of `path`, preceded by its table's directory if it is a shard in one."""
        root = self._notes_directory if path.is_relative_to(self._notes_directory) else self.directory
        is_top_level = path.parent in (root / name for name in ("", *self.subdirectories))
        return path.name if is_top_level else path.relative_to(root).as_posix()

    def _create_code_view(self, view: str) -> str:
        """Create the `view` "diagnoses" or "dictionary", and return its file's path for error messages."""
        raise NotImplementedError

    def _load_atlas_cohort(self) -> None:
        path = self._load_table("cohort", columns=_ATLAS_COHORT_COLUMNS)
        statement = "SELECT DISTINCT cohort_definition_id FROM source.cohort ORDER BY ALL"
        if not (cohort_ids := fetch_column(self.database, statement)):
            raise InputError(
                f'{path} has no rows. Generate the cohort in ATLAS, or change stays.unit = "cohort".'
            )
        if self.cohort_id is None and len(cohort_ids) == 1:
            [self.cohort_id] = cohort_ids
        if self.cohort_id not in cohort_ids:
            raise InputError(f"Set stays.cohort_id to a cohort_definition_id of {path}: one of {cohort_ids}.")
        set_variables(self.database, cohort_id=self.cohort_id)

    def _require_files(self, table: str, directory: Path) -> list[Path]:
        if paths := tables.find_table_files(directory, self.subdirectories, table):
            return paths
        hint = f"Give the directory that holds {self.layout_description}, or add this table to it."
        if self.has_separate_notes and table in self.note_tables:
            hint = self.missing_notes_hint
        raise InputError(f"{directory} has no {table.upper()}.csv.gz, .csv or .parquet. {hint}")

    def _find_note_files(self, *, is_required: bool) -> dict[str, list[Path]]:
        directory = self._notes_directory
        paths = (tables.find_table_files(directory, self.subdirectories, name) for name in self.note_tables)
        if self.has_separate_notes and not is_required and not any(paths):
            return {}
        return {table: self._require_files(table, directory) for table in self.note_tables}

    def _load_table(
        self,
        table: str,
        *,
        is_required: bool = True,
        key: str | None = None,
        condition: str = "TRUE",
        columns: dict[str, ColumnType] | None = None,
    ) -> Path:
        """Copy the validated rows of `table` that meet `condition` into source.`table`, and return its path.

        `key` is a column that must be unique. `columns` replaces the table's entry in `schemas`.
        """
        if not is_required and not tables.find_table_files(self.directory, self.subdirectories, table):
            self._create_empty_table(table)
            return self.directory
        paths = self._require_files(table, self.directory)
        for index, path in enumerate(paths):
            select = self._open_file(
                path, columns or self.schemas[table], self.optional_columns.get(table, {})
            )
            command = f"INSERT INTO source.{table}" if index else f"CREATE TABLE source.{table} AS"
            tables.execute_scan(self.database, f"{command} FROM ({select}) WHERE {condition}", path)
        self.verify_files()
        if key:
            tables.check_unique_key(self.database, f"source.{table}", key, paths[-1])
        return paths[-1]

    def _create_empty_table(self, table: str) -> None:
        columns = self.schemas[table] | self.optional_columns.get(table, {})
        definitions = ", ".join(f"{name} {columns[name].sql_type}" for name in columns)
        self.database.execute(f"CREATE TABLE source.{table} ({definitions})")

    def _open_file(self, path: Path, columns: dict[str, ColumnType], optional: dict[str, ColumnType]) -> str:
        """Return a SELECT of the `columns` and `optional` columns of `path`, and start verifying the file."""
        select = tables.build_typed_select(self.database, path, columns, optional)
        if path not in self._file_hashes:
            self._file_hashes[path] = self._executor.submit(tables.verify_file, path)
        return select

    def _create_view(self, view: str, query_name: str) -> None:
        self.database.execute(f"CREATE OR REPLACE VIEW {view} AS {self.read_view_query(query_name)}")

    def _create_tables(self, *query_names: str) -> None:
        for name in query_names:
            self.database.execute(f"CREATE TABLE {name} AS {self.read_view_query(name)}")
