"""Gradient-boosted trees: one LightGBM model per label, stored in LightGBM's text format."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.targets import has_both_classes

_MAX_TREES = 1000
_EARLY_STOPPING_ROUNDS = 20
_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 10,
    "feature_fraction": 0.3,
    "lambda_l2": 10,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # LightGBM's threads are slow under CPU contention, so labels run in parallel instead.
    "verbosity": -1,
}


class LightGBMHead:
    """Each label stops at its lowest validation log loss. A label with one training class has logit 0."""

    @staticmethod
    def fit(X: Any, y: NDArray, validation: tuple[Any, NDArray], seed: int | None) -> Arrays:
        import lightgbm

        parameters = _PARAMETERS | {"seed": int(np.random.default_rng(seed).integers(2**31))}
        # Features are binned once for all labels.
        all_training = lightgbm.Dataset(_to_lightgbm_input(X), params=parameters).construct()
        X_validation = _to_lightgbm_input(validation[0])
        all_validation = lightgbm.Dataset(X_validation, reference=all_training, params=parameters).construct()

        def fit_label(labels: NDArray, validation_labels: NDArray) -> bytes:
            if not has_both_classes(labels):
                return b""
            training = _select_labeled_rows(all_training, labels)
            if has_both_classes(validation_labels):
                validation_sets = [_select_labeled_rows(all_validation, validation_labels)]
                callback = lightgbm.early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False)
                booster = lightgbm.train(
                    parameters, training, _MAX_TREES, validation_sets, callbacks=[callback]
                )
            else:  # Early stopping on one class is uninformative.
                booster = lightgbm.train(parameters, training, _EARLY_STOPPING_ROUNDS)
            return booster.model_to_string().encode()

        with ThreadPoolExecutor(numba.get_num_threads()) as executor:
            serialized_models = list(executor.map(fit_label, y.T, validation[1].T))
        return {"trees": np.frombuffer(b"\0".join(serialized_models), np.uint8)}

    def __init__(self, arrays: Arrays) -> None:
        from lightgbm import Booster

        serialized_models = arrays["trees"].tobytes().decode().split("\0")
        self._boosters = [Booster(model_str=model) if model else None for model in serialized_models]

    def compute_logits(self, X: Any) -> NDArray[np.float64]:
        X = _to_lightgbm_input(X)
        logits = np.zeros((X.shape[0], len(self._boosters)))
        for label_index, booster in enumerate(self._boosters):
            if booster is not None:
                logits[:, label_index] = booster.predict(X, raw_score=True, num_threads=1)
        return logits

    def compute_contributions(self, X: NDArray, label_index: int) -> NDArray:
        """Return the SHAP values of dense features, without LightGBM's last column, the mean logit."""
        if (booster := self._boosters[label_index]) is None:
            return np.zeros(X.shape)
        return np.asarray(booster.predict(X, pred_contrib=True, num_threads=1))[:, :-1]


def _select_labeled_rows(dataset: Any, labels: NDArray) -> Any:
    rows = np.flatnonzero(~np.isnan(labels))
    return dataset.subset(rows.tolist()).construct().set_label(labels[rows])


def _to_lightgbm_input(X: Any) -> Any:
    return sparse.csr_matrix(X) if sparse.issparse(X) else X
