"""Read precomputed vectors from a Parquet file, and match them to documents by text."""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.errors import InputError
from clinical_topics.text.embeddings.passages import Passages, normalize_rows

_REQUIRED_COLUMNS = "text", "vector", "model"
_MIN_DUPLICATE_COSINE = 0.99  # Hosted models return slightly different vectors for the same text.


def read_vectors(path: Path, file_hash: str, texts: pl.Series) -> Passages:
    """Return the passages of `texts`. The file's rows may be in any order, and may include other texts."""
    table, vectors = _load_vectors(path, file_hash)
    documents = texts.to_frame("text").with_row_index("document").filter(pl.col("text").str.contains(r"\S"))
    matches = documents.join(table, "text", how="left").sort("document", "passage")
    if len(missing := matches.filter(pl.col("row").is_null())):
        raise InputError(
            f"{path} has no vector for {len(missing):,} of the {len(texts):,} texts, such as number "
            f"{missing['document'][0] + 1}. Column 'text' must hold each document's full text, unchanged."
        )
    offsets = np.searchsorted(matches["document"].to_numpy(), np.arange(len(texts) + 1))
    identity = hashlib.sha256(f"{table['model'][0]}\n{vectors.shape[1]}".encode()).hexdigest()
    return Passages(vectors[matches["row"].to_numpy()], np.ones(len(matches), np.int32), offsets, identity)


@lru_cache(maxsize=1)
def _load_vectors(path: Path, file_hash: str) -> tuple[pl.DataFrame, NDArray[np.float32]]:
    """Read and validate the file. It is cached by `file_hash`, because `featurize` reads it per batch."""
    table = _read_table(path)
    vectors = _convert_to_matrix(table["vector"], path)
    first_rows = table.select(pl.col("row").first().over("text", "passage"))["row"].to_numpy()
    duplicates = np.flatnonzero(first_rows != np.arange(len(first_rows)))
    cosines = (normalize_rows(vectors[duplicates]) * normalize_rows(vectors[first_rows[duplicates]])).sum(1)
    if len(conflicts := duplicates[cosines < _MIN_DUPLICATE_COSINE]):
        raise InputError(
            f"{path} has different vectors for one text, as in row {conflicts[0] + 1}. Check that "
            "texts and vectors are aligned, or index a text's vectors in a column 'passage'."
        )
    return table.drop("vector").unique(["text", "passage"], keep="first"), vectors


def _read_table(path: Path) -> pl.DataFrame:
    try:
        table = pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError):
        raise InputError(f"{path} cannot be read as Parquet. Write the file of vectors again.") from None
    if missing := [name for name in _REQUIRED_COLUMNS if name not in table.columns]:
        raise InputError(
            f"Column '{missing[0]}' is missing from {path}, which has: {', '.join(table.columns)}. A file of "
            "vectors needs text (the document), vector (a list of numbers) and model (the encoder's name)."
        )
    if table["model"].n_unique() != 1 or table["model"].has_nulls():
        raise InputError(f"Column 'model' of {path} must name one model, the same in every row.")
    if "passage" not in table.columns:
        table = table.with_columns(passage=0)
    if not table["passage"].dtype.is_integer() or table["passage"].has_nulls():
        raise InputError(f"Column 'passage' of {path} must give each row's integer index within its text.")
    return table.select(pl.col("text").cast(pl.String), "vector", "model", "passage").with_row_index("row")


def _convert_to_matrix(column: pl.Series, path: Path) -> NDArray[np.float32]:
    if isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric():
        lists = column.cast(pl.List(pl.Float32))
        if lists.list.len().n_unique() == 1 and (dimensions := lists.list.len()[0]):
            matrix = lists.list.to_array(dimensions).to_numpy()
            if np.isfinite(matrix).all():
                return matrix
    raise InputError(
        f"Every row of column 'vector' of {path} must be a list of finite numbers, all of the same length. "
        "Remove the rows that have no vector."
    )
