"""Cross-fitting folds that follow from a hash, so that a model stores nothing about its training rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.hashing import BLANK_HASH

CROSS_FIT_FOLD_COUNT = 5


def assign_hash_folds(hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
    return (hashes % np.uint64(CROSS_FIT_FOLD_COUNT)).astype(np.intp)


def select_training_masks(folds: NDArray[np.intp], copy_hashes: Sequence[NDArray]) -> list[NDArray[np.bool_]]:
    """Mark each fold's training rows: those that are neither in the fold nor copies of its rows.

    Two rows are copies if they are equal, and not blank, in any array of `copy_hashes`.
    """
    masks = [folds != fold for fold in range(CROSS_FIT_FOLD_COUNT)]
    for fold, mask in enumerate(masks):
        for hashes in copy_hashes:
            mask &= ~np.isin(hashes, hashes[folds == fold]) | (hashes == BLANK_HASH)
    return masks
