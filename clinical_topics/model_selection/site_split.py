"""A design that holds out whole sites: internal-external cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from clinical_topics.errors import InputError
from clinical_topics.model_selection.group_sampler import hold_out_validation
from clinical_topics.model_selection.splitter import Split, SplitData, VarianceMethod
from clinical_topics.text.hashing import BLANK_HASH

NO_SITE = -1
MIN_FOLD_PATIENT_COUNT = 30
_MAX_UNGROUPED_SITE_COUNT = 30
_GROUPED_FOLD_COUNT = 10


@dataclass(frozen=True)
class SiteSplit:
    """Test on each fold of whole sites in turn, and train on the other sites. `--split-by` creates it.

    Every row is tested once. A row of another site is omitted from a fold's training and validation sets if
    its patient or its text is in that fold's test set.

    Attributes
    ----------
    sites : ndarray of int
        The site of each row, numbered from 0, or `NO_SITE`.
    column : str
        The column that names the sites.
    n_splits : int, optional
        The number of folds. By default, one per site for up to 30 sites, and otherwise 10. The default is
        reduced until every fold has 30 patients.

    Examples
    --------
    >>> SiteSplit(np.repeat([0, 1, 2, 3], [60, 40, 20, 20]), "hospital").assign_folds(np.arange(140))
    array([0, 1, 2, 2])
    """

    sites: NDArray[np.intp] = field(repr=False)
    column: str
    n_splits: int | None = None
    variance_method: ClassVar[VarianceMethod] = "cross-validation"

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, sites=self.sites[rows])

    def assign_folds(self, groups: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the fold of each distinct site, in ascending order of site. Labels have no effect."""
        patient_counts = np.unique(np.unique([self.sites, groups], axis=1)[0], return_counts=True)[1]
        site_count = len(patient_counts)
        if site_count < 2:
            raise InputError(f"--split-by needs at least 2 sites, and '{self.column}' has {site_count}.")
        if self.n_splits is None:
            max_count = site_count if site_count <= _MAX_UNGROUPED_SITE_COUNT else _GROUPED_FOLD_COUNT
            fold_counts = range(max_count, 1, -1)
        elif isinstance(self.n_splits, Integral) and 2 <= self.n_splits <= site_count:
            fold_counts = range(self.n_splits, self.n_splits + 1)
        else:
            raise InputError(
                f"--folds must be an integer from 2 to the {site_count} sites in '{self.column}', "
                f"not {self.n_splits!r}."
            )
        for fold_count in fold_counts:
            folds = _balance_folds(patient_counts, fold_count)
            if np.bincount(folds, patient_counts).min() >= MIN_FOLD_PATIENT_COUNT:
                return folds
        raise InputError(
            f"The sites in '{self.column}' do not fill {fold_counts[-1]} folds of {MIN_FOLD_PATIENT_COUNT} "
            f"patients each. {'Lower --folds' if fold_counts[-1] > 2 else 'Add data'}, or omit --split-by."
        )

    def split(self, data: SplitData) -> Iterator[Split]:
        """Yield one split per fold. A tenth of the other sites' patients forms the validation set."""
        corpus = data.corpus
        folds = self.assign_folds(corpus.groups)[np.unique(self.sites, return_inverse=True)[1]]
        has_text = corpus.text_hashes != BLANK_HASH
        for fold in range(folds.max() + 1):
            is_test = folds == fold
            is_linked = np.isin(corpus.groups, corpus.groups[is_test])
            is_linked |= np.isin(corpus.text_hashes, corpus.text_hashes[is_test & has_text])
            if is_linked.all():
                raise InputError(
                    f"Every row shares a patient or a text with one fold of '{self.column}', so none is "
                    "left to train on. Pass --split-by a column that divides the patients."
                )
            train, validation = hold_out_validation(np.flatnonzero(~is_linked), corpus, data.labels, fold)
            yield Split(train, validation, np.flatnonzero(is_test))

    def describe(self, unit: str) -> str:
        """Describe the design in sentences that call a group a `unit`."""
        return (
            f"We used internal-external cross-validation over {len(np.unique(self.sites)):,} sites (column "
            f"{self.column}). Each fold of whole sites was the test set once, while the {unit}s of the other "
            f"sites were split at random, 90/10, into training and validation sets. A {unit} or a text that "
            "was in a fold's test set was excluded from its training and validation sets, and a record "
            "with no site from all sets."
        )


def _balance_folds(sizes: NDArray[np.intp], fold_count: int) -> NDArray[np.intp]:
    """Assign each site, from the largest of `sizes` to the smallest, to the fold that is smallest so far."""
    folds = np.empty(len(sizes), np.intp)
    fold_sizes = np.zeros(fold_count, np.intp)
    for site in np.argsort(-sizes, kind="stable"):
        folds[site] = fold_sizes.argmin()
        fold_sizes[folds[site]] += sizes[site]
    return folds
