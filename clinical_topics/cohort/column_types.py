"""The declared types of a source table's columns.

Every value is read as text and must match its type's pattern. DuckDB's own conversions would read the code
0389 as 389, the time 10:00:00 PM as 10:00, and the id 12.5 as 13.
"""

from dataclasses import dataclass, replace

_DATE_PATTERN = r"\d{4}-\d\d-\d\d"
_TIME_PATTERN = r"[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_UTC_PATTERN = r"Z| UTC|\+00(:?00)?"
_ZONE_PATTERN = r"Z| UTC|[+-]\d\d(:?\d\d)?"
INVALID_VALUE_PREFIX = "Invalid Input Error: bad value: "  # Starts DuckDB's message for the errors below.


@dataclass(frozen=True)
class ColumnType:
    """An SQL type, the regular expression that each value must match, and its description for errors."""

    sql_type: str
    pattern: str = ""
    description: str = ""
    is_required: bool = True
    conversion: str = ""  # SQL that converts a matching value, written as {column}, instead of a cast.

    @property
    def nullable(self) -> ColumnType:
        return replace(self, is_required=False)

    def build_cast_expression(self, name: str) -> str:
        """Return SQL that validates and converts the text column `name`. Its errors never quote a value."""
        column = f'"{name}"'
        null_result = f"error('bad value: a row has no {name.upper()}')" if self.is_required else "NULL"
        conversion = self.conversion.format(column=column) or f"try_cast({column} AS {self.sql_type})"
        converted = f"""coalesce(
            CASE WHEN regexp_full_match({column}, '{self.pattern}')
            THEN {conversion} END,
            error('bad value: a value of {name.upper()} is not {self.description}')
        )"""
        value = converted if self.pattern else column
        return f"CASE WHEN {column} IS NULL THEN {null_result} ELSE {value} END"


type TableSchemas = dict[str, dict[str, ColumnType]]

INTEGER = ColumnType("BIGINT", r"\d{1,18}(\.0*)?", "an integer")
SIGNED_INTEGER = ColumnType("BIGINT", r"-?\d{1,19}|-?\d{1,15}\.0*", "a 64-bit integer with all its digits")
NUMBER = ColumnType("DOUBLE", r"[-+]?[\d.]+([eE][-+]?\d+)?", "a number")
DATE = ColumnType("TIMESTAMP", f"{_DATE_PATTERN}({_TIME_PATTERN})?", "a date like 2150-06-01")
TIME = ColumnType("TIMESTAMP", _DATE_PATTERN + _TIME_PATTERN, "a time like 2150-06-01 14:30:00")
# A time that states a zone is converted to that of the variable time_zone. Without it, only UTC is accepted.
LOCAL_TIME = ColumnType(
    "TIMESTAMP",
    f"{_DATE_PATTERN}({_TIME_PATTERN}({_ZONE_PATTERN})?)?",
    "a date like 2150-06-01, with a zone other than UTC only if omop.time_zone is set",
    conversion=f"""CASE
        WHEN NOT regexp_matches({{column}}, ':.*({_ZONE_PATTERN})$') THEN try_cast({{column}} AS TIMESTAMP)
        WHEN getvariable('time_zone') IS NOT NULL
            THEN timezone(getvariable('time_zone'), try_cast({{column}} AS TIMESTAMPTZ))
        WHEN regexp_matches({{column}}, '({_UTC_PATTERN})$') THEN try_cast({{column}} AS TIMESTAMP)
    END""",
)
# Midnight in UTC is a date, or an unknown time. Converting it could move it to the previous evening.
LOCAL_DATE = replace(
    LOCAL_TIME,
    conversion=f"""CASE
        WHEN regexp_matches({{column}}, '[ T]00:00(:00(\\.0+)?)?({_UTC_PATTERN})$')
            THEN try_cast({{column}} AS TIMESTAMP)
        ELSE {LOCAL_TIME.conversion}
    END""",
)
STRING = ColumnType("VARCHAR")
NOTE_TEXT = ColumnType("VARCHAR", is_required=False)  # The only type whose values are not trimmed.
