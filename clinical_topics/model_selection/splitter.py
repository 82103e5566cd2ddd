"""The `Splitter` protocol, with its input and output types."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clinical_topics.text import Corpus

if TYPE_CHECKING:
    import polars as pl

type VarianceMethod = Literal["nadeau-bengio", "bootstrap", "cross-validation"]
SUBSET_NAMES = ("train", "validation", "test")


@dataclass(frozen=True)
class Split:
    """The row indices of the training, validation and test sets.

    Examples
    --------
    >>> train, validation, test = Split(np.arange(8), np.array([8]), np.array([9]))
    >>> test
    array([9])
    """

    train: NDArray[np.intp]
    validation: NDArray[np.intp]
    test: NDArray[np.intp]

    def __iter__(self) -> Iterator[NDArray[np.intp]]:
        return iter((self.train, self.validation, self.test))


@dataclass(frozen=True, repr=False)
class SplitData:
    """The rows that a splitter divides: those that remain after exclusions.

    Attributes
    ----------
    corpus : Corpus
        The texts. `corpus.groups` numbers the patients, and `corpus.text_hashes` is equal for copies.
    labels : ndarray or None
        Rows by labels, with 1, 0 or NaN (unknown). None in a comparison of topic models.
    covariates : polars.DataFrame
        The other columns of the dataset, such as a site or a date.
    """

    corpus: Corpus
    labels: NDArray[np.float32] | None
    covariates: "pl.DataFrame"


@runtime_checkable
class Splitter(Protocol):
    """A study design, passed as `cv`. Any object with these three members is a splitter.

    Every split is verified before a model is fitted: its indices are in range, no set is empty, and no
    patient or identical text is in two sets.

    Examples
    --------
    >>> class NorthSplit:
    ...     variance_method = "bootstrap"
    ...
    ...     def split(self, data):
    ...         is_test = (data.covariates["site"] == "north").to_numpy()
    ...         yield ~is_test, is_test
    ...
    ...     def describe(self, unit):
    ...         return f"The {unit}s of the north site formed the test set."
    >>> isinstance(NorthSplit(), Splitter)
    True
    """

    @property
    def variance_method(self) -> VarianceMethod:
        """The method behind intervals and tests.

        "bootstrap" is for a single split with a fixed test set, whose patients are resampled.
        "nadeau-bengio" is for repeated random splits, in which every patient can be tested.
        "cross-validation" is for folds with disjoint test sets, which may differ as sites do.
        """

    def split(self, data: SplitData) -> Iterable[Iterable[ArrayLike]]:
        """Yield the splits of `data`. Models are fitted with seed 0 on the first, 1 on the second, and so on.

        Parameters
        ----------
        data : SplitData
            The rows to divide. A split need not use all of them.

        Yields
        ------
        Split or tuple
            Row indices or Boolean masks, as (train, validation, test) or (train, test). With the second
            form, a tenth of the training patients is held out for validation.
        """

    def describe(self, unit: str) -> str:
        """Describe the design for the Methods section of a report.

        Parameters
        ----------
        unit : str
            What is divided: "patient", or a word such as "document" if the dataset has no groups.

        Returns
        -------
        str
            Complete sentences. They are published, so they must not contain ids or small counts.
        """
