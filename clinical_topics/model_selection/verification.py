"""Run a splitter and verify its output, so that no design can leak test patients into training."""

from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clinical_topics.errors import InputError
from clinical_topics.model_selection.group_sampler import hold_out_validation
from clinical_topics.model_selection.splitter import SUBSET_NAMES, Split, SplitData, Splitter, VarianceMethod
from clinical_topics.text.hashing import BLANK_HASH


def check_splitter(cv: Any) -> None:
    """Raise an InputError unless `cv` implements `Splitter`."""
    if isinstance(cv, type) or not isinstance(cv, Splitter):
        raise InputError(
            f"cv must be an object with split, describe and variance_method, such as RepeatedGroupSplit(30), "
            f"not of type {type(cv).__name__}. A scikit-learn splitter does not say how to compute intervals "
            "from its splits: call it from a class that implements model_selection.Splitter."
        )
    if cv.variance_method not in (methods := get_args(VarianceMethod.__value__)):
        raise InputError(f"cv.variance_method must be one of {methods}, not {cv.variance_method!r}.")


def draw_verified_splits(splitter: Splitter, data: SplitData, *, allow_copies: bool = False) -> list[Split]:
    """Return the splits of `data` with sorted indices. `allow_copies` permits one text in two sets."""
    corpus = data.corpus
    text_codes = np.unique(corpus.text_hashes, return_inverse=True)[1]
    text_codes[corpus.text_hashes == BLANK_HASH] = -1
    splits = []
    for seed, subsets in enumerate(splitter.split(data)):
        context = f"Split {seed} of {type(splitter).__name__}"
        split = _convert_split(subsets, data, seed, context)
        if shared_count := _count_shared_codes(corpus.groups, split):
            raise InputError(
                f"{context} has {shared_count:,} patient(s) in more than one set, which inflates every "
                "score. Assign all rows of a patient to one set."
            )
        if not allow_copies and (shared_count := _count_shared_codes(text_codes, split)):
            raise InputError(
                f"{context} has {shared_count:,} identical text(s) in more than one set, which inflates "
                "every score. Assign rows with equal data.corpus.text_hashes to one set, or omit the copies."
            )
        splits.append(split)
    if not splits:
        raise InputError(f"{type(splitter).__name__}.split must yield at least one split.")
    return splits


def _convert_split(subsets: Any, data: SplitData, seed: int, context: str) -> Split:
    subsets = list(subsets) if np.iterable(subsets) else []
    if len(subsets) not in (2, 3):
        raise InputError(f"{context} must be (train, validation, test) or (train, test).")
    names = SUBSET_NAMES if len(subsets) == 3 else ("train", "test")
    indices = {
        name: _convert_indices(rows, len(data.corpus), f"{context}: the {name} set")
        for name, rows in zip(names, subsets, strict=True)
    }
    if "validation" in indices:
        return Split(**indices)
    return Split(*hold_out_validation(indices["train"], data.corpus, data.labels, seed), indices["test"])


def _convert_indices(rows: ArrayLike, row_count: int, context: str) -> NDArray[np.intp]:
    indices = np.asarray(rows)
    if indices.dtype == bool and indices.shape == (row_count,):
        indices = np.flatnonzero(indices)
    if not indices.size:
        raise InputError(f"{context} is empty. Assign at least one row with text to it.")
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise InputError(f"{context} must be integer row indices, or a Boolean mask of length {row_count}.")
    indices = np.sort(indices)
    if indices[0] < 0 or indices[-1] >= row_count or not np.diff(indices).all():
        raise InputError(f"{context} must have distinct row indices from 0 to {row_count - 1}.")
    return indices.astype(np.intp)


def _count_shared_codes(codes: NDArray[np.intp], split: Split) -> int:
    """Count the non-negative values of `codes` that occur in more than one set of `split`."""
    occurrences = np.concatenate([np.unique(codes[rows]) for rows in split])
    return int((np.bincount(occurrences[occurrences >= 0]) > 1).sum())
