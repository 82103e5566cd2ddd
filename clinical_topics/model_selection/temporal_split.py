"""A design that trains on earlier patients and tests on later ones."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clinical_topics.errors import InputError
from clinical_topics.model_selection.group_sampler import FOLD_COUNT
from clinical_topics.model_selection.predefined_split import (
    TEST,
    TRAIN,
    UNLISTED,
    VALIDATION,
    PredefinedSplit,
)

type Times = NDArray[np.datetime64]
_MIN_PERIOD_PATIENT_COUNT = 11


@dataclass(frozen=True, kw_only=True)
class TemporalSplit(PredefinedSplit):
    """A fixed split in which a patient's first row determines the set. `--split-time` creates it.

    An earlier patient's rows in the test period are `UNLISTED`. Omitting that patient's earlier rows instead
    would select the training set by a future event: whether the patient returned.

    Attributes
    ----------
    name : str
        The column of dates.
    has_time : ndarray of bool
        Whether each row of the dataset has a date.
    test_start : str
        When the test period began, as it may be published.

    Examples
    --------
    >>> times = np.arange("2020-01-01", "2020-02-10", dtype="datetime64[D]")
    >>> split = TemporalSplit.from_times(times, np.arange(40), np.datetime64("2020-01-21"), "admitted")
    >>> np.bincount(split.subsets)
    array([18,  2, 20])
    """

    has_time: NDArray[np.bool_] = field(repr=False)
    test_start: str

    @classmethod
    def from_times(
        cls, times: Times, groups: NDArray[np.intp], cut: np.datetime64 | float, name: str
    ) -> Self:
        """Assign the rows whose `times` are not NaT.

        Parameters
        ----------
        times : ndarray of datetime64
            The time of each row.
        groups : ndarray of int
            The patient of each row.
        cut : datetime64 or float
            The start of the test period, or the fraction of the patients to test.
        name : str
            The column of `times`.

        Returns
        -------
        TemporalSplit
            Its validation set is the latest tenth of the patients who precede the test period.
        """
        has_time = ~np.isnat(times)
        rows = np.flatnonzero(has_time)
        patients, patient_of_row = np.unique(groups[rows], return_inverse=True)
        first_times = np.full(len(patients), "NaT", times.dtype)
        np.fmin.at(first_times, patient_of_row, times[rows])
        if isinstance(cut, np.datetime64):
            test_start = f"on {np.datetime_as_string(cut, 'auto')}"
        else:
            cut = _select_cut(first_times, cut)
            test_start = f"in {cut.astype('datetime64[M]')}"  # The day is that of some patient's row.
        earlier = np.flatnonzero(first_times < cut)
        if min(len(earlier), len(patients) - len(earlier)) < _MIN_PERIOD_PATIENT_COUNT:
            raise InputError(
                f"A test period that starts {test_start} leaves {len(earlier):,} earlier and "
                f"{len(patients) - len(earlier):,} later patients by '{name}', and each period needs "
                f"{_MIN_PERIOD_PATIENT_COUNT}. Choose another --test-from."
            )
        earlier = np.random.default_rng(0).permutation(earlier)  # The input's order must not break ties.
        earlier = earlier[np.argsort(first_times[earlier], kind="stable")]
        patient_subsets = np.full(len(patients), TEST, np.int8)
        patient_subsets[earlier] = TRAIN
        patient_subsets[earlier[-(len(earlier) // FOLD_COUNT) :]] = VALIDATION
        subsets = np.full(len(times), UNLISTED, np.int8)
        subsets[rows] = patient_subsets[patient_of_row]
        subsets[(subsets != TEST) & (times >= cut)] = UNLISTED
        return cls(subsets, name, has_time=has_time, test_start=test_start)

    def describe(self, unit: str) -> str:
        """Describe the design in sentences that call a group a `unit`."""
        return (
            f"The {unit}s were divided once, by their earliest date in {self.name}. Those first seen in the "
            f"test period, which began {self.test_start}, formed the test set. Of the earlier {unit}s, the "
            "latest tenth formed the validation set and the others the training set, and their records from "
            "the test period were excluded. A text that was also in a later set was excluded from the "
            "earlier one, and a record with no date from all sets."
        )


def _select_cut(first_times: Times, test_fraction: float) -> np.datetime64:
    """Return the day from which the fraction of `first_times` is nearest to `test_fraction`."""
    days, counts = np.unique(first_times.astype("datetime64[D]"), return_counts=True)
    later_fractions = np.cumsum(counts[::-1])[::-1] / len(first_times)
    return days[np.abs(later_fractions - test_fraction).argmin()]
