"""Conversion of a caller's `y` to the label matrix that models read: 1, 0, or NaN for unknown."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.errors import InputError
from clinical_topics.text.corpus import is_missing

if TYPE_CHECKING:
    from clinical_topics.data import TaskKind

_ACCEPTED_FORMATS = (
    "y must be a column of classes, or a matrix of 1, 0 and NaN (unknown) with a column per label."
)


@runtime_checkable
class _EncodedLabels(Protocol):
    """The interface of `data.Labels`, whose package imports Polars, which a GPU host may lack."""

    kind: "TaskKind"
    names: tuple[str, ...]
    values: NDArray[np.float32]


@dataclass(frozen=True)
class Target:
    """The schema of a label matrix, with one of `names` per column. A binary column is `classes[1]`."""

    kind: "TaskKind"
    names: tuple[str, ...]
    classes: list[Any] | None

    @classmethod
    def from_labels(cls, y: Any) -> "Target":
        """Infer the schema of `y`."""
        if isinstance(y, _EncodedLabels):
            classes: dict[str, Any] = {"binary": [0, 1], "multi-class": list(y.names), "multi-label": None}
            return cls(y.kind, y.names, classes[y.kind])
        values = _to_object_array(y)
        if values.ndim == 2:
            names = getattr(y, "columns", [f"label {column}" for column in range(values.shape[1])])
            return cls("multi-label", tuple(map(str, names)), None)
        known_values = [value for value in values if not is_missing(value)]
        are_strings = all(isinstance(value, str) for value in known_values)
        if not are_strings and not all(map(_is_integer_valued, known_values)):
            raise InputError(f"{_ACCEPTED_FORMATS} Classes must be all strings or all integers.")
        unique_values = np.unique(known_values).tolist()
        if len(unique_values) < 2:
            raise InputError(f"y must have at least two classes, but has {len(unique_values)}.")
        if len(unique_values) == 2:
            return cls("binary", (str(unique_values[1]),), unique_values)
        return cls("multi-class", tuple(map(str, unique_values)), unique_values)

    def encode_labels(self, y: Any, row_count: int) -> NDArray[np.float32]:
        """Return `y` as a label matrix, checking that it has this schema and `row_count` rows."""
        if isinstance(y, _EncodedLabels):
            names = y.names
            matrix = y.values
        else:
            names = tuple(map(str, getattr(y, "columns", self.names)))
            matrix = self._encode_values(_to_object_array(y))
        if len(matrix) != row_count:
            raise InputError(f"There are {row_count:,} texts, but y has {len(matrix):,} rows.")
        if names != self.names or matrix.shape[1:] != (len(self.names),):
            raise InputError("The validation set must have the training set's labels, in the same order.")
        return matrix

    def _encode_values(self, values: NDArray) -> NDArray[np.float32]:
        is_unknown = np.vectorize(is_missing, otypes=[bool])(values)
        values = np.where(is_unknown, 0, values)
        if values.ndim == 1 and self.classes is not None:
            column_classes = np.array(self.classes[-len(self.names) :], dtype=object)
            return np.where(is_unknown[:, None], np.nan, values[:, None] == column_classes).astype(np.float32)
        if not ((values == 0) | (values == 1)).all():
            raise InputError(_ACCEPTED_FORMATS)
        return np.where(is_unknown, np.nan, values).astype(np.float32)


def has_both_classes(y: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.logical_and((y == 0).any(axis=0), (y == 1).any(axis=0))


def compute_prior_log_odds(y: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return the log odds of each label's smoothed prevalence."""
    return np.log(((y == 1).sum(axis=0) + 0.5) / ((y == 0).sum(axis=0) + 0.5))


def _is_integer_valued(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) and float(value) % 1 == 0


def _to_object_array(y: Any) -> NDArray[np.object_]:
    values = np.asarray(y.toarray() if sparse.issparse(y) else y, dtype=object)
    if values.ndim not in (1, 2):
        raise InputError(_ACCEPTED_FORMATS)
    return values
