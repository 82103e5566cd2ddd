"""The area under the ROC curve (AUC) and the average precision (AUPRC) of many labels at once.

`y` has shape (rows, labels) and holds 1, 0 or NaN. Rows whose label is NaN (unknown) are ignored.
"""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray


def compute_auc(y: ArrayLike, scores: ArrayLike) -> NDArray[np.float64]:
    """Compute each label's AUC: the probability that a positive outscores a negative, with ties as 0.5.

    The result is NaN if a label lacks a class, or if a row with a known label has a NaN score. It equals the
    AUC of `compute_auc_and_auprc` at unit weights, but spares a fit the time to load the Numba kernel.
    """
    y = np.asarray(y)
    scores = np.asarray(scores)
    if y.ndim != 2 or y.shape != scores.shape:
        raise ValueError(f"y and scores must both be rows by labels, not {y.shape} and {scores.shape}.")
    aucs = np.full(y.shape[1], np.nan)
    for label, (label_y, label_scores) in enumerate(zip(y.T.copy(), scores.T.copy(), strict=True)):
        positives, negatives = (np.sort(label_scores[label_y == value]) for value in (1, 0))
        if len(positives) and len(negatives) and not np.isnan([positives[-1], negatives[-1]]).any():
            rank_sum = sum(negatives.searchsorted(positives, side).sum() for side in ("left", "right"))
            aucs[label] = rank_sum / (2 * len(positives) * len(negatives))
    return aucs


def compute_auc_and_auprc(y: NDArray, scores: NDArray, weights: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Compute the AUC and the AUPRC for each column of `weights` (rows, resamples).

    The result has shape (2, resamples, labels). It is NaN where a resample lacks a class.
    """
    y, negated_scores = (np.array(values.T, np.float64, order="C") for values in (y, -scores))
    return _scan_ranked_rows(y, negated_scores, negated_scores.argsort(axis=1), weights).transpose(0, 2, 1)


@njit(cache=True, error_model="numpy")
def _scan_ranked_rows(y: NDArray, scores: NDArray, orders: NDArray, weights: NDArray) -> NDArray:
    """Accumulate both metrics over each label's rows in `orders`, one run of tied `scores` at a time."""
    row_count, resample_count = weights.shape
    metrics = np.full((2, len(y), resample_count), np.nan)
    for label in range(len(y)):
        order = orders[label]
        if row_count == 0 or np.isnan(scores[label, order[-1]]):
            continue
        true_positives = np.zeros(resample_count, np.int32)
        false_positives = np.zeros(resample_count, np.int32)
        doubled_discordant = np.zeros(resample_count)  # A discordant pair adds 2, and a tied pair adds 1.
        precision_sums = np.zeros(resample_count)
        end = 0
        while end < row_count:
            start = end
            while end < row_count and scores[label, order[end]] == scores[label, order[start]]:
                row = order[end]
                end += 1
                if y[label, row] == 1:
                    for i in range(resample_count):
                        true_positives[i] += weights[row, i]
                        doubled_discordant[i] += weights[row, i] * float(false_positives[i])
            for index in range(start, end):
                row = order[index]
                if y[label, row] == 0:
                    for i in range(resample_count):
                        false_positives[i] += weights[row, i]
            for index in range(start, end):
                row = order[index]
                if y[label, row] == 1:
                    for i in range(resample_count):
                        weight = float(weights[row, i])
                        predicted_count = max(true_positives[i] + false_positives[i], 1)
                        doubled_discordant[i] += weight * false_positives[i]
                        precision_sums[i] += weight * true_positives[i] / predicted_count
        for i in range(resample_count):
            doubled_pair_count = 2.0 * true_positives[i] * false_positives[i]
            if doubled_pair_count > 0:
                metrics[0, label, i] = (doubled_pair_count - doubled_discordant[i]) / doubled_pair_count
                metrics[1, label, i] = precision_sums[i] / true_positives[i]
    return metrics
