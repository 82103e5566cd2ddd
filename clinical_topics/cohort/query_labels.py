"""Labels from a user's SQL query."""

import re
from typing import Annotated, Literal

import duckdb
import polars as pl
from pydantic import Field, StringConstraints, field_validator

from clinical_topics.cohort.column_types import INVALID_VALUE_PREFIX
from clinical_topics.cohort.database import Database, fetch_column
from clinical_topics.cohort.labels import LabelAssignment, LabelDefinition
from clinical_topics.cohort.sections import NonEmptyString, NoteWindow
from clinical_topics.cohort.sources import CohortSource
from clinical_topics.errors import InputError

_MAX_CLASSES = 100
_EXPECTED_COLUMNS = "stay_id, and either true/false columns or one text column of classes"


class QueryLabels(LabelDefinition):
    """The [labels] section with `kind = "sql"`.

    Attributes
    ----------
    query : str
        One DuckDB SELECT with exactly one row for each stay of `cohort`. It returns `stay_id` and either
        Boolean columns, each a label, or one text column of 2 to 100 classes, which are ordered
        alphabetically. A NULL or blank label excludes the stay. The manifest keeps the query.
    predicts : str
        Completes the report's sentence "Predicts ...".
    tables : list of str
        The database's tables that `query` reads, as `mimic.NAME` or `omop.NAME`. In MIMIC, ids, `seq_num` and
        measurements such as `valuenum` are numbers. `dob`, `dod` and names that end in `time` or `date` are
        timestamps. The rest is text.

    Notes
    -----
    `query` can read these views in every database:

    - `cohort`, the stays that meet the rules: `stay_id`, `subject_id`, `hadm_id`, `sex`, `age` (not capped),
      `care_unit`, `record_system`, `icu_entry`, `icu_exit`, `length_days`, `death_date`, the window's `opens`
      and `closes`, and the columns of `admissions`.
    - `admissions`: `hadm_id`, `subject_id`, `emergency_registration`, `admission`, `discharge`, `death`,
      `died`, `is_elective`, `ethnicity` and `insurance`.
    - `diagnoses`: `hadm_id`, `icd_version` (9 or 10) and `code`, without its dot.
    """

    kind: Literal["sql"]
    predicts: NonEmptyString
    query: str
    tables: list[Annotated[str, StringConstraints(to_lower=True, pattern=r"^\w+$")]] = Field(default=[])

    @field_validator("query")
    @classmethod
    def _check_single_select(cls, query: str) -> str:
        try:
            statements = duckdb.extract_statements(query)
        except duckdb.ParserException as error:
            raise ValueError(_summarize_query_error(error)) from None
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise ValueError("it must be one SELECT statement")
        return query

    def describe_outcome(self) -> str:
        return self.predicts.rstrip(".")

    def describe_methods(self, source: CohortSource) -> str:
        return "Outcomes came from the study's own SQL query, which is kept in the cohort's manifest."

    def get_exclusion_rules(self, window: NoteWindow) -> list[str]:
        return ["no_label"]

    def assign_labels(self, source: CohortSource) -> LabelAssignment:
        if re.search(r"(?i)\bdiagnoses\b", self.query):
            source.create_code_view("diagnoses")
        for table in dict.fromkeys(self.tables):
            source.create_raw_view(table)
        database = source.database
        result = self._execute_query(database)
        source.verify_files()  # If a file is truncated, report that instead of its effects below.
        result = _select_cohort_rows(result, fetch_column(database, "SELECT stay_id FROM cohort"))
        names = result.columns[1:]
        if is_multiclass := result.dtypes[1] == pl.String:
            classes = result.to_series(1).alias("label").str.strip_chars().replace("", None)
            labelled = positives = pl.DataFrame([result["stay_id"], classes]).drop_nulls()
            names = positives["label"].unique().sort().to_list()
            if not 2 <= len(names) <= _MAX_CLASSES:
                raise InputError(f"labels.query must give 2 to {_MAX_CLASSES} classes, not {len(names):,}.")
        else:
            _check_negatives_exist(result.drop("stay_id"))
            labelled = result.drop_nulls()
            positives = pl.concat(
                labelled.filter(labelled[name]).select("stay_id", label=pl.lit(name)) for name in names
            )
        database.register("stay_labels", positives)
        database.register("labelled_stays", labelled.select("stay_id"))
        database.execute(
            "UPDATE screened_stays SET excluded_by = 'no_label' "
            "WHERE excluded_by IS NULL AND stay_id NOT IN (SELECT stay_id FROM labelled_stays)"
        )
        return LabelAssignment(names, is_multiclass)

    def _execute_query(self, database: Database) -> pl.DataFrame:
        [disabled_optimizers] = fetch_column(database, "SELECT current_setting('disabled_optimizers')")
        database.execute("SET disabled_optimizers = ''")  # Unlike sql/, it does not order its own joins.
        try:
            relation = database.sql(self.query)
            _check_columns(list(zip(relation.columns, map(str, relation.types), strict=True)))
            return relation.pl()
        except (duckdb.BinderException, duckdb.CatalogException) as error:
            raise InputError(f"labels.query cannot be run. {_summarize_query_error(error)}.") from None
        except duckdb.Error as error:
            # After its first colon, the message of a run-time error may quote a row.
            cause = str(error).splitlines()[0].removeprefix(INVALID_VALUE_PREFIX).split(": ")[0]
            raise InputError(
                f"labels.query failed while reading rows: {cause}. Check its files, and use try_cast where "
                "a value may not convert."
            ) from None
        finally:
            database.execute("SET disabled_optimizers = ?", [disabled_optimizers])


def _check_columns(columns: list[tuple[str, str]]) -> None:
    """Validate the names and SQL types of the query's `columns`."""
    types = {name.lower(): sql_type for name, sql_type in columns}
    if len(types) < len(columns):
        raise InputError("labels.query gives two columns the same name. Name each label differently.")
    has_integer_key = "INT" in types.pop("stay_id", "")
    if not has_integer_key or not (set(types.values()) == {"BOOLEAN"} or [*types.values()] == ["VARCHAR"]):
        actual = ", ".join(f"{name} ({sql_type})" for name, sql_type in columns)
        raise InputError(f"labels.query must return {_EXPECTED_COLUMNS}. It returns {actual}.")


def _check_negatives_exist(labels: pl.DataFrame) -> None:
    """Reject a label that is only true or NULL, as from a LEFT JOIN: every negative would be excluded."""
    for label in labels:
        if label.has_nulls() and label.any() and label.all():
            raise InputError(
                f"labels.query gives {label.name!r} as true or NULL but never false, and NULL excludes a "
                "stay. If NULL means false, write coalesce(..., false)."
            )


def _select_cohort_rows(result: pl.DataFrame, stay_ids: list[int]) -> pl.DataFrame:
    """Return exactly one row of `result` for each of `stay_ids`, with stay_id as the first column."""
    [key] = (name for name in result.columns if name.lower() == "stay_id")
    ids = result[key].cast(pl.Int64).alias("stay_id")
    result = result.drop(key).insert_column(0, ids).filter(ids.is_in(stay_ids))
    if duplicate_count := result.height - result["stay_id"].n_unique():
        raise InputError(f"labels.query repeats a stay in {duplicate_count:,} of its rows. GROUP BY stay_id.")
    if missing_count := len(stay_ids) - result.height:
        raise InputError(
            f"labels.query has no row for {missing_count:,} of the stays in cohort, so they could be "
            "negative or unknown. Select FROM cohort with EXISTS, and return NULL to exclude a stay."
        )
    return result


def _summarize_query_error(error: duckdb.Error) -> str:
    """Return DuckDB's parser or binder message on one line, without the excerpt of the query."""
    return " ".join(str(error).split("\n\nLINE")[0].split()).rstrip(".")
