"""Decision thresholds, chosen on a validation set for a target sensitivity and a target specificity."""

from dataclasses import asdict, dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from clinical_topics.errors import InputError

DEFAULT_TARGET = 0.9


@dataclass(frozen=True)
class OperatingTargets:
    """The validation-set sensitivity of the first threshold, and the specificity of the second."""

    sensitivity: float = DEFAULT_TARGET
    specificity: float = DEFAULT_TARGET

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, Real) or not 0 < float(value) < 1:
                raise InputError(f"--target-{name} must be above 0 and below 1, as in 0.9, not {value!r}.")

    @property
    def titles(self) -> list[str]:
        """The title of each threshold, such as "90% sensitivity"."""
        return [f"{100 * value:g}% {name}" for name, value in asdict(self).items()]


DEFAULT_TARGETS = OperatingTargets()


def select_thresholds(y: NDArray, probabilities: NDArray, targets: OperatingTargets) -> NDArray[np.float64]:
    """Return each label's two thresholds, with shape (2, labels). NaN marks a class that `y` lacks.

    A probability at or above a threshold is a positive prediction. The thresholds are quantiles of the
    positives' and of the negatives' `probabilities`, at rank q (n + 1). New patients then meet the target on
    average, whereas the last threshold that meets it in a small validation set falls short.
    """
    sensitive = _compute_quantiles(np.where(y == 1, probabilities, np.nan), 1 - targets.sensitivity)
    specific = _compute_quantiles(np.where(y == 0, probabilities, np.nan), targets.specificity)
    return np.array([sensitive, np.nextafter(specific, np.inf)])  # Tied negatives stay below the threshold.


def _compute_quantiles(values: NDArray[np.floating], quantile: float) -> NDArray[np.float64]:
    """Compute `np.nanquantile(values, quantile, axis=0, method="weibull")` without its loop over columns."""
    if not len(values):
        return np.full(values.shape[1], np.nan)
    sorted_values = np.sort(values.T.astype(np.float64, order="C"))
    counts = (~np.isnan(sorted_values)).sum(axis=1)
    ranks = np.clip(np.round(quantile * (counts + 1), 9) - 1, 0, np.maximum(counts - 1, 0))
    columns = np.arange(len(sorted_values))
    lower = sorted_values[columns, np.floor(ranks).astype(int)]
    upper = sorted_values[columns, np.ceil(ranks).astype(int)]
    return lower + (upper - lower) * (ranks % 1)
