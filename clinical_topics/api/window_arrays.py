"""Convert a table of windows to the padded arrays that sequence models read."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.api.inputs import PathInput
from clinical_topics.errors import InputError


@dataclass(frozen=True, repr=False)
class WindowArray:
    """Features by stay and window, padded at the end to the largest number of windows.

    Attributes
    ----------
    values : ndarray of shape (stays, windows, features)
        The features, or 0 where `mask` is false.
    mask : ndarray of shape (stays, windows)
        True for a window with a word of the model's vocabulary. False for an empty window and for padding.
    lengths : ndarray of shape (stays,)
        Each stay's number of windows, including empty ones.
    ids : polars.Series
        Each stay's id.
    feature_names : list of str
        The name of each feature.
    """

    values: NDArray[np.float32]
    mask: NDArray[np.bool_]
    lengths: NDArray[np.int64]
    ids: pl.Series
    feature_names: list[str]

    def __repr__(self) -> str:
        return "WindowArray(stays={}, windows={}, features={})".format(*self.values.shape)


def read_window_array(windows: PathInput | pl.DataFrame) -> WindowArray:
    """Read the result of `write_features` with `window_hours` as a padded array with a mask.

    Parameters
    ----------
    windows : path or polars.DataFrame
        The Parquet file, or some of its rows. Stays keep the order of their first rows.

    Returns
    -------
    WindowArray

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics import fit_featurizer, write_features
    >>> model = fit_featurizer(pl.DataFrame({"text": ["chest pain", "dry cough"] * 5}), "lda", topics=2)
    >>> notes = pl.DataFrame({"stay": [1, 1], "hour": [2, 15], "text": ["chest pain", "dry cough"]})
    >>> options = {"unit": "stay", "time": "hour", "time_format": "hours", "cutoff": "24"}
    >>> summary = write_features(model, notes, "windows.parquet", window_hours=6, **options)
    >>> array = read_window_array(summary.path)
    >>> array.values.shape, array.mask.tolist()
    ((1, 4, 2), [[True, False, True, False]])
    """
    table = windows if isinstance(windows, pl.DataFrame) else pl.read_parquet(windows, glob=False)
    if not {"window", "n_tokens"} <= set(table.columns):
        raise InputError("The table has no windows. Write it with `featurize --window-hours`, as Parquet.")
    features = table[:, table.get_column_index("n_tokens") + 1 :]
    if not all(dtype.is_numeric() for dtype in features.dtypes):
        raise InputError("The columns after n_tokens must be numbers. Use a topic model: tfidf is sparse.")
    row_ids = table.to_series()
    if table.select(row_ids.name, "window").is_duplicated().any():
        raise InputError(f"The table has two rows with the same {row_ids.name} and window. Remove one.")
    ids = row_ids.unique(maintain_order=True)
    stay_indices = row_ids.replace_strict(ids, pl.int_range(len(ids), eager=True)).to_numpy().astype(np.intp)
    window_indices = table["window"].to_numpy()
    lengths = np.zeros(len(ids), np.int64)
    np.maximum.at(lengths, stay_indices, window_indices + 1)
    mask = np.zeros((len(ids), lengths.max(initial=0)), np.bool_)
    mask[stay_indices, window_indices] = table["n_tokens"].to_numpy() > 0
    values = np.zeros((*mask.shape, features.width), np.float32)
    values[stay_indices, window_indices] = features.to_numpy()
    values[~mask] = 0
    return WindowArray(values, mask, lengths, ids, features.columns)
