"""The logistic regression heads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.estimators.base import Arrays
from clinical_topics.heads.logistic import MultiLabelLogisticRegression, compute_linear_logits
from clinical_topics.heads.scaled_logistic import ScaledLogisticRegression


class LinearHead:
    """Logistic regression, on standardized features if they are dense."""

    @staticmethod
    def _compute_scale(X: NDArray) -> NDArray:
        return np.maximum(X.std(0), 1e-6)

    @classmethod
    def fit(
        cls,
        X: Any,
        y: NDArray,
        validation: tuple[Any, NDArray],
        seed: int | None,
        prior_scales: NDArray | None = None,
    ) -> Arrays:
        """Return the head's arrays. `prior_scales` is the `feature_scales` of `ScaledLogisticRegression`."""
        scaling = {} if sparse.issparse(X) else {"mean": X.mean(0), "scale": cls._compute_scale(X)}
        validation = _scale_features(validation[0], scaling), validation[1]
        regression = MultiLabelLogisticRegression()
        if prior_scales is not None:
            regression = ScaledLogisticRegression(prior_scales)
        regression.fit(_scale_features(X, scaling), y, validation=validation)
        return scaling | {"coef": regression.coef_, "intercept": regression.intercept_}

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._weights = arrays["coef"].T.astype(np.float64, order="C")

    def compute_logits(self, X: Any) -> NDArray[np.float32]:
        X = _scale_features(X, self._arrays)
        return compute_linear_logits(X, self._weights, self._arrays["intercept"])

    def compute_contributions(self, X: NDArray, label_index: int) -> NDArray:
        """Return each dense feature's contribution to one logit, relative to the mean training row."""
        return _scale_features(X, self._arrays) * self._arrays["coef"][label_index]


class UnscaledLinearHead(LinearHead):
    """Logistic regression on unscaled features. Centering them changes only the intercept."""

    @staticmethod
    def _compute_scale(X: NDArray) -> NDArray:
        return np.ones(X.shape[1], X.dtype)


def _scale_features(X: Any, arrays: Arrays) -> Any:
    return X if sparse.issparse(X) else ((X - arrays["mean"]) / arrays["scale"]).astype(np.float32)
