"""Read a pandas or Polars DataFrame with the columns and types that it would have as a Parquet file."""

import sys
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from clinical_topics.data.sources.tables import Table, sanitize_header
from clinical_topics.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# Arrow converts Python objects without loss if all their types are in one of these groups.
_COMPATIBLE_TYPES = ((int, float, np.number), (list, tuple, set, np.ndarray))


def open_frame(frame: Any, table_name: str) -> Table:
    """Return a table that later changes to `frame` do not affect."""
    pandas = sys.modules.get("pandas")  # Optional: a caller with a pandas frame has imported it.
    if isinstance(frame, pl.LazyFrame):
        frame = _collect_frame(frame, table_name)
    if isinstance(frame, pl.DataFrame):
        columns = frame.get_columns()
    elif pandas and isinstance(frame, pandas.DataFrame):
        columns = [_convert_column(column, table_name) for column in _list_columns(frame, table_name)]
    else:
        raise InputError(
            f"A table must be a path, or a pandas or Polars DataFrame, not {type(frame).__name__}."
        )
    names = sanitize_header([column.name for column in columns], table_name)
    return Table.from_frame(table_name, pl.DataFrame(dict(zip(names, columns, strict=True))))


def _collect_frame(frame: pl.LazyFrame, table_name: str) -> pl.DataFrame:
    """Run the query once. The readers make several passes, and its row order can differ between runs."""
    try:
        return frame.collect()
    except pl.exceptions.PolarsError as error:  # Its message may quote a note.
        raise InputError(
            f"The query of {table_name} raised {type(error).__name__}. Call its collect() to see the cause."
        ) from None


def _list_columns(frame: pd.DataFrame, table_name: str) -> list[pd.Series]:
    """Return the columns, then the index levels under the names that `DataFrame.to_parquet` gives them."""
    import pandas as pd

    if frame.columns.nlevels > 1:
        raise InputError(f"The columns of {table_name} are a MultiIndex. Give each column a single name.")
    columns = [column for _, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name is None or name in frame.columns:
            if isinstance(frame.index, pd.RangeIndex):
                continue
            name = f"__index_level_{level}__"
        columns.append(pd.Series(frame.index.get_level_values(level), name=name))
    return columns


def _convert_column(column: pd.Series, table_name: str) -> pl.Series:
    """Convert `column` through Arrow. Scalars with no common Arrow type become text, as in a CSV file."""
    import pandas as pd
    import pyarrow as pa

    name = str(column.name)
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if is_categorical and column.cat.categories.inferred_type != "string":
        column = column.astype(object)
    if not (column.dtype == object and _has_mixed_types(column.dropna())):
        with suppress(pa.ArrowException, pl.exceptions.PolarsError, OverflowError, TypeError, UnicodeError):
            array = pa.array(column.copy(), from_pandas=True)  # Without the copy, they would share memory.
            if not isinstance(array.type, pa.BaseExtensionType):
                return pl.Series(name, array)
    if any(map(pd.api.types.is_list_like, column)):
        raise InputError(
            f"Column '{name}' of {table_name} has lists or other containers whose types differ, or mixes "
            "them with single values. Use one type throughout, or drop the column."
        )
    try:
        return pl.Series(name, pa.array(column.astype("string")))
    except UnicodeError:
        raise InputError(f"Column '{name}' of {table_name} has invalid Unicode. Decode it again.") from None


def _has_mixed_types(values: pd.Series) -> bool:
    """Detect mixtures that Arrow would coerce silently, such as times with and without a time zone."""
    types = set(map(type, values))
    if all(issubclass(value_type, datetime) for value_type in types):
        return len({value.tzinfo is None for value in values}) > 1
    is_compatible = any(all(issubclass(each, group) for each in types) for group in _COMPATIBLE_TYPES)
    return len(types) > 1 and not is_compatible
