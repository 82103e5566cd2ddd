"""The unit of work of `evaluate` and `compare`. A job runs in any process, and writes no file."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

from clinical_topics.data.dataset import Labels
from clinical_topics.errors import ClinicalTopicsError, TrainingError
from clinical_topics.estimators.base import BaseTextEstimator
from clinical_topics.memoization import MemoCache
from clinical_topics.model_selection import Split
from clinical_topics.study.devices import reserve_device
from clinical_topics.text import Corpus
from clinical_topics.threads import limit_threads
from clinical_topics.topics import TopicModel


@dataclass(frozen=True)
class FitId:
    model: str
    seed: int


@dataclass(frozen=True)
class CacheKey:
    """An entry of the result cache: a directory of this manifest `kind`, named by a hash of `fields`."""

    subdirectory: str
    name: str
    kind: Literal["result", "model"]
    fields: dict[str, Any] = field(compare=False, repr=False)


@dataclass(frozen=True, repr=False)
class Artifact:
    """The content of a cache entry: manifest entries, a fitted model, and columns over held-out rows."""

    metadata: dict[str, Any]
    model: TopicModel | None = None
    test_columns: dict[str, NDArray] = field(default_factory=dict)
    validation_columns: dict[str, NDArray] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class SharedInputs:
    """What every job of a run reads. It contains no document ids. Each process has its own `memo_cache`."""

    corpus: Corpus
    labels: Labels | None
    splits: list[Split]
    estimators: Mapping[str, Any]
    memo_cache: MemoCache = field(default_factory=MemoCache)


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """One model on one split. It is complete when the cache has all of `cache_keys`."""

    fit_id: FitId
    cache_keys: tuple[CacheKey, ...]
    is_slow: bool  # Whether it justifies the seconds that a worker process takes to start.
    returns_estimator: bool = False  # Such a job runs even if it is complete, as the cache has no estimators.

    def prepare_corpus(self, estimator: BaseTextEstimator, corpus: Corpus) -> None:
        """Compute, in the parent process, the views of `corpus` that `run` reads."""
        estimator.prepare_corpus(corpus)

    @abstractmethod
    def run(self, estimator: Any, split: Split, inputs: SharedInputs) -> dict[CacheKey, Artifact]:
        """Fit `estimator` on `split`, and return the missing cache entries."""


@dataclass(frozen=True)
class JobResult:
    fit_id: FitId
    artifacts: dict[CacheKey, Artifact]
    seconds: float
    estimator: Any = field(default=None, repr=False)


def execute_job(job: Job, inputs: SharedInputs) -> JobResult:
    start_time = time.perf_counter()
    estimator = inputs.estimators[job.fit_id.model].clone_with_seed(job.fit_id.seed)
    artifacts = job.run(estimator, inputs.splits[job.fit_id.seed], inputs)
    seconds = time.perf_counter() - start_time
    return JobResult(job.fit_id, artifacts, seconds, estimator if job.returns_estimator else None)


@contextmanager
def isolate_fit(fit_id: FitId, estimator: BaseTextEstimator) -> Iterator[None]:
    """Use one thread and a GPU slot, and convert any error to a TrainingError that names `fit_id`."""
    try:
        with limit_threads(1), reserve_device(estimator):
            yield
    except Exception as error:
        # Another library's message could quote a note, so only its type is reported.
        cause = error if isinstance(error, ClinicalTopicsError) else f"{type(error).__name__}."
        if isinstance(error, OSError) and error.errno:
            cause = f"{os.strerror(error.errno)}."
        raise TrainingError(f"Model {fit_id.model} failed on seed {fit_id.seed}: {cause}") from error


def fit_on_split(estimator: Any, corpus: Corpus, labels: Labels | None, split: Split) -> None:
    """Fit `estimator` on the training and validation sets, for `evaluate`, `compare` and `train` alike."""
    training, validation = (
        (corpus[rows], labels and labels.select_rows(rows)) for rows in (split.train, split.validation)
    )
    estimator.fit(*training, validation=validation)
