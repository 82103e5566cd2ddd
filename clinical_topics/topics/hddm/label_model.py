"""Predict a text's proportions of the label topics from its words, without memorising the training labels.

`nblr`'s regressions are fitted without each fold of the training patients, and score that fold's texts.
Training rows therefore have the same distribution as new rows. The mean of the regressions scores new
patients.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.estimators.targets import compute_prior_log_odds
from clinical_topics.heads.naive_bayes import fit_nblr
from clinical_topics.model_selection.cross_fitting import (
    CROSS_FIT_FOLD_COUNT,
    assign_hash_folds,
    select_training_masks,
)
from clinical_topics.neural.sparse import SparseCounts
from clinical_topics.text import Corpus
from clinical_topics.text.hashing import hash_count_rows

MEAN_FOLD = CROSS_FIT_FOLD_COUNT  # The index of the mean of the regressions.
_FORMAT_1_SCALES = "guide.scales"  # Format 1 had one scale per word for all labels.
_MIN_PROPORTION = 1e-9
_FOLD_TOLERANCE = 1e-2  # The folds' coefficients differ by far more.


def assign_training_folds(corpus: Corpus, counts: sparse.csr_array) -> NDArray[np.intp]:
    """Hash each row's patient to a fold, or its `counts` if `corpus` has no ids."""
    return assign_hash_folds(hash_count_rows(counts) if corpus.id_hashes is None else corpus.id_hashes)


def fit_fold_regressions(
    counts: sparse.csr_array,
    training: LabeledCorpus,
    folds: NDArray[np.intp],
    tuning_set: tuple[sparse.csr_array, NDArray] | None,
    term_weights: NDArray[np.float32],
    Cs: Sequence[float] | None = None,
) -> list[Arrays]:
    """Return the arrays of `fit_nblr` for each fold. C is tuned on `tuning_set`, or on the largest fold."""
    labels = training.labels
    masks = select_training_masks(folds, [training.corpus.text_hashes, hash_count_rows(counts)])
    tuning_fold = int(np.bincount(folds).argmax())
    tuning_set = tuning_set or (counts[folds == tuning_fold], labels[folds == tuning_fold])
    regressions = {}
    for fold in np.roll(range(CROSS_FIT_FOLD_COUNT), -tuning_fold).tolist():
        mask = masks[fold]
        # If every row is in the fold or duplicates one, no label is usable, so predict the prevalence.
        fold_counts = counts[mask] if mask.any() else counts
        fold_labels = labels[mask] if mask.any() else np.full_like(labels, np.nan)
        arrays = fit_nblr(fold_counts, fold_labels, tuning_set, term_weights, Cs, _FOLD_TOLERANCE)
        Cs = arrays["C"].tolist()
        # A fold with many positives lowers its regression's base rate, which would leak its labels.
        arrays["intercepts"] += compute_prior_log_odds(labels) - compute_prior_log_odds(fold_labels)
        regressions[fold] = arrays
    return [regressions[fold] for fold in range(CROSS_FIT_FOLD_COUNT)]


def export_regressions(regressions: Sequence[Arrays]) -> Arrays:
    """Return the arrays of a `CrossFittedLabelModel`."""
    names = ("squared_scales", "weights", "intercepts")
    return {f"guide.{name}": np.stack([arrays[name] for arrays in regressions]) for name in names}


class CrossFittedLabelModel:
    """The fitted regressions, followed by their mean, on a torch device."""

    def __init__(self, arrays: Arrays, device: torch.device) -> None:
        def load_with_mean(name: str) -> Tensor:
            by_fold = torch.tensor(arrays[name], device=device)
            return torch.cat([by_fold, by_fold.mean(dim=0, keepdim=True)])

        self._is_format_1 = _FORMAT_1_SCALES in arrays
        self._weights = load_with_mean("guide.weights").flatten(0, 1)
        self._intercepts = load_with_mean("guide.intercepts")
        if self._is_format_1:
            self._squared_scales = load_with_mean(_FORMAT_1_SCALES).reshape(-1, 1) ** 2
        else:
            self._squared_scales = load_with_mean("guide.squared_scales").flatten(0, 1)

    def infer_proportions(self, counts: SparseCounts, folds: Tensor) -> Tensor:
        """Divide the square root of each label's probability by the label count. The last topic has the rest.

        A label topic therefore ranks texts as its regression does. Format 1 divided by a sum that varies by
        text instead, and read log counts.
        """
        columns = counts.columns + counts.column_count * folds[counts.rows]  # Into the stacked regressions.
        values = 1 + counts.values.log() if self._is_format_1 else counts.values.sign()
        stacked = SparseCounts(counts.offsets, columns, values, len(self._weights))
        norms = stacked.matmul(values**2, self._squared_scales).sqrt().clamp(min=1e-9)
        logits = stacked.matmul(values, self._weights) / norms + self._intercepts[folds]
        if self._is_format_1:
            return pad(logsigmoid(logits) / 2, (0, 1)).softmax(dim=1)
        proportions = (logsigmoid(logits) / 2).exp() / logits.shape[1]
        remainder = 1 - proportions.sum(dim=1, keepdim=True)
        return torch.cat([proportions, remainder.clamp(min=_MIN_PROPORTION)], dim=1)
