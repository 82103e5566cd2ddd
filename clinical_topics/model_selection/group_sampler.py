"""Random hold-outs by patient, stratified by label. Patients who share a text form an indivisible block."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from clinical_topics.errors import InputError
from clinical_topics.model_selection.splitter import Split
from clinical_topics.model_selection.stratification import assign_stratified_folds, count_classes
from clinical_topics.text import Corpus
from clinical_topics.text.hashing import BLANK_HASH

FOLD_COUNT = 10  # One fold is the test set, and one is the validation set.
_TEST_FOLD = 0
_VALIDATION_FOLD = 1
_NO_FOLD = FOLD_COUNT
_NOMINAL_RATIO = 1 / (FOLD_COUNT - 2)


class GroupSampler:
    """Draw hold-outs of a tenth of the groups. A draw depends only on the data and its own seed.

    A block with over a tenth of the groups is never held out; `always_trained` marks its rows. All other
    rows are held out with equal probability.

    Parameters
    ----------
    groups : array-like
        The patient of each row.
    text_hashes : array-like, optional
        `Corpus.text_hashes`. If None, no two rows are copies.
    labels : ndarray, optional
        Rows by labels, with 1, 0 or NaN (unknown). If None, draws are not stratified.
    """

    def __init__(
        self, groups: ArrayLike, text_hashes: ArrayLike | None = None, labels: NDArray | None = None
    ) -> None:
        group_of_row = np.unique(groups, return_inverse=True)[1]
        self._text_usage = _build_text_usage(group_of_row, text_hashes)
        self._group_count = self._text_usage.shape[0]
        graph = sparse.block_array([[None, self._text_usage], [self._text_usage.T, None]])
        block_of_group = connected_components(graph, directed=False)[1][: self._group_count]
        self._block_of_row = block_of_group[group_of_row]

        block_sizes = np.bincount(block_of_group)
        self._is_eligible = block_sizes <= max(1, round(self._group_count / FOLD_COUNT))
        self._eligible_sizes = block_sizes[self._is_eligible]
        self.always_trained: NDArray[np.bool_] = ~self._is_eligible[self._block_of_row]

        labels = np.empty((len(group_of_row), 0)) if labels is None else labels
        class_counts = count_classes(labels, group_of_row, block_of_group)
        self._class_counts = class_counts[np.flatnonzero(self._is_eligible)]

    @classmethod
    def from_corpus(cls, corpus: Corpus, labels: NDArray | None = None) -> Self:
        return cls(corpus.groups, corpus.text_hashes, labels)

    def draw_split(self, seed: int) -> Split:
        """Draw an 80/10/10 split."""
        self.check_representative()
        folds = self._draw_folds(seed)
        return Split(
            train=np.flatnonzero(folds > _VALIDATION_FOLD),
            validation=np.flatnonzero(folds == _VALIDATION_FOLD),
            test=np.flatnonzero(folds == _TEST_FOLD),
        )

    def draw_validation_mask(self, seed: int | np.random.Generator | None) -> NDArray[np.bool_]:
        """Mark the validation rows of a 90/10 split: none, if fewer than two blocks are eligible."""
        return self._draw_folds(seed) == _VALIDATION_FOLD

    def check_representative(self) -> None:
        """Raise an InputError unless a held-out tenth can represent the data."""
        if self._group_count < FOLD_COUNT:
            raise InputError(
                f"Holding out a tenth needs at least {FOLD_COUNT} usable patients to draw from, and there "
                f"are {self._group_count}. Add data, or check that --group names the patient."
            )
        chained_count = self._group_count - self._eligible_sizes.sum()
        if chained_count > self._group_count / 2:
            raise InputError(
                f"Identical texts chain {chained_count:,} of the {self._group_count:,} patients together, "
                "and identical texts must share a set, so no fair split exists. The most repeated text "
                f"belongs to {np.bincount(self._text_usage.indices).max():,} patients. Remove the "
                "boilerplate or repeated rows, or join each patient's notes into one document."
            )

    def count_always_trained(self, splits: list[Split]) -> int:
        """Count the rows of oversized blocks that are in the training set of every one of `splits`."""
        training_counts = np.bincount(
            np.concatenate([split.train for split in splits]), minlength=len(self.always_trained)
        )
        return int((self.always_trained & (training_counts == len(splits))).sum())

    def compute_test_to_train_ratio(self, splits: list[Split]) -> float:
        """Return n_test / n_train for the corrected variance: 1/8, unless the sizes differ by over 10%.

        Rows that always train do not reduce the overlap between test sets, so they are not counted.
        """
        test_count = np.mean([len(split.test) for split in splits])
        train_count = np.mean([len(split.train) for split in splits]) - self.count_always_trained(splits)
        ratio = float(test_count / train_count)
        return _NOMINAL_RATIO if abs(ratio / _NOMINAL_RATIO - 1) <= 0.1 else ratio

    def _draw_folds(self, seed: int | np.random.Generator | None) -> NDArray[np.intp]:
        """Return the fold of each row. A fold has about a tenth of all groups, eligible or not."""
        sizes = self._eligible_sizes
        fold_count = min(max(2, round(FOLD_COUNT * sizes.sum() / self._group_count)), len(sizes))
        folds = np.full(len(self._is_eligible), _NO_FOLD)
        if fold_count:
            rng = np.random.default_rng(seed)
            folds[self._is_eligible] = assign_stratified_folds(self._class_counts, sizes, fold_count, rng)
        return folds[self._block_of_row]


def hold_out_validation(
    rows: NDArray[np.intp], corpus: Corpus, labels: NDArray | None, seed: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Divide `rows` of `corpus` into a training set, and a validation set of a tenth of their patients."""
    sampler = GroupSampler.from_corpus(corpus[rows], None if labels is None else labels[rows])
    sampler.check_representative()
    is_validation = sampler.draw_validation_mask(seed)
    return rows[~is_validation], rows[is_validation]


def _build_text_usage(group_of_row: NDArray[np.intp], text_hashes: ArrayLike | None) -> sparse.csr_array:
    """Return a matrix of groups by distinct texts. Blank texts reveal nothing, so they link no groups."""
    hashes = np.full(len(group_of_row), BLANK_HASH) if text_hashes is None else np.asarray(text_hashes)
    has_text = hashes != BLANK_HASH
    distinct_hashes, text_of_row = np.unique(hashes[has_text], return_inverse=True)
    return sparse.csr_array(
        (np.ones(len(text_of_row)), (group_of_row[has_text], text_of_row)),
        shape=(group_of_row.max() + 1, len(distinct_hashes)),
    )
