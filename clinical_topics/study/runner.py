"""Run the jobs that the result cache lacks, and save each result as it arrives."""

import statistics
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from clinical_topics.classifiers.base import Classifier
from clinical_topics.errors import InputError, TrainingError
from clinical_topics.estimators.constraints import is_integer
from clinical_topics.study.dask_backend import DaskBackend
from clinical_topics.study.jobs import FitId, Job, SharedInputs
from clinical_topics.study.local_backend import LocalBackend
from clinical_topics.study.plan import Plan
from clinical_topics.study.result_cache import ResultCache
from clinical_topics.study.run_directory import SCRATCH_DIRECTORY
from clinical_topics.threads import count_usable_cores, limit_threads


@dataclass(frozen=True)
class Progress:
    """The state of a run, which `on_progress` receives at the start and after each fit.

    Attributes
    ----------
    seconds : dict
        The duration of each fit, by its `FitId` (`model` and `seed`). None while the fit is pending.
    worker_count : int
        The number of fits that run concurrently.
    latest : FitId or None
        The fit that just finished. None at the start.
    estimates : dict
        The estimated seconds per fit, for the models that provide an estimate.

    Examples
    --------
    >>> Progress({FitId("lda", 0): 2.0, FitId("lda", 1): None}, 1).estimate_remaining_seconds()
    2.0
    """

    seconds: dict[FitId, float | None]
    worker_count: int
    latest: FitId | None = None
    estimates: dict[str, float] = field(default_factory=dict)

    @property
    def pending(self) -> list[FitId]:
        """The fits that have not finished."""
        return [fit_id for fit_id, seconds in self.seconds.items() if seconds is None]

    def estimate_remaining_seconds(self) -> float | None:
        """Extrapolate each model's median duration, or return None if a pending model has no fit yet."""
        durations: dict[str, list[float]] = {}
        for fit_id, seconds in self.seconds.items():
            if seconds is not None:
                durations.setdefault(fit_id.model, []).append(seconds)
        if any(fit_id.model not in durations for fit_id in self.pending):
            return None
        costs = [statistics.median(durations[fit_id.model]) for fit_id in self.pending]
        return max([sum(costs) / self.worker_count, *costs])


type ProgressCallback = Callable[[Progress], object]


def run_jobs(
    jobs: Sequence[Job],
    cache: ResultCache,
    max_workers: int | None = None,
    on_progress: ProgressCallback | None = None,
    cluster: DaskBackend | None = None,
) -> dict[FitId, Any]:
    """Run the incomplete `jobs` of `cache.plan` on `cluster`, or in up to `max_workers` local processes.

    Returns the fitted estimator of each job that has `returns_estimator`.
    """
    if max_workers is not None and not (is_integer(max_workers) and max_workers >= 1):
        raise InputError(f"--jobs must be at least 1, not {max_workers!r}. Leave it out to use every core.")
    if cluster and max_workers:
        raise InputError("On a cluster, each worker runs one fit at a time. Leave out --jobs.")
    on_progress = on_progress or (lambda _: None)
    seconds = {job.fit_id: _read_seconds(job, cache) for job in jobs}
    pending_jobs = [job for job in jobs if seconds[job.fit_id] is None]
    if cluster:
        cluster.check_workers(cache.plan.estimators)
    if sum(job.is_slow for job in pending_jobs) <= 1:
        max_workers = 1
    backend = cluster or LocalBackend(count_usable_cores(max_workers), cache.directory / SCRATCH_DIRECTORY)
    inputs = _prepare_inputs(cache.plan, pending_jobs)
    progress = Progress(
        seconds, max(1, backend.count_workers()), None, _estimate_fit_seconds(cache.plan, inputs)
    )
    on_progress(progress)

    failure_log = cache.directory / "failure.txt"
    failure_log.unlink(missing_ok=True)
    estimators = {}
    try:
        with closing(backend.execute_jobs(pending_jobs, inputs)) as results:
            for result in results:
                for key, artifact in result.artifacts.items():
                    cache.save_artifact(key, artifact, result.seconds)
                if result.estimator is not None:
                    estimators[result.fit_id] = result.estimator
                seconds = seconds | {result.fit_id: result.seconds}
                on_progress(replace(progress, seconds=seconds, latest=result.fit_id))
    except TrainingError as error:
        failure_log.write_text("".join(traceback.format_exception(error)), encoding="utf-8")
        raise TrainingError(f"{error} Finished seeds are kept. Details are in {failure_log}.") from error
    return estimators


def _read_seconds(job: Job, cache: ResultCache) -> float | None:
    """Return the saved duration of `job`, or None if it has to run."""
    manifests = [manifest for key in job.cache_keys if (manifest := cache.verify_entry(key))]
    is_complete = len(manifests) == len(job.cache_keys) and not job.returns_estimator
    return manifests[-1]["seconds"] if is_complete else None


def _prepare_inputs(plan: Plan, jobs: Sequence[Job]) -> SharedInputs:
    """Compute the corpus views that `jobs` read. The texts are included only if a model requires them."""
    estimators = {}
    for name, job in {job.fit_id.model: job for job in jobs}.items():
        estimators[name] = plan.estimators[name]
        with limit_threads(count_usable_cores()):
            job.prepare_corpus(estimators[name], plan.corpus)
    requires_texts = any(estimator.get_model_tags().requires_texts for estimator in estimators.values())
    corpus = plan.corpus if requires_texts else plan.corpus.without_texts()
    return SharedInputs(corpus, plan.labels, plan.splits, estimators)


def _estimate_fit_seconds(plan: Plan, inputs: SharedInputs) -> dict[str, float]:
    training_corpus = plan.corpus[plan.splits[0].train]
    with limit_threads(1):
        return {
            name: seconds
            for name, estimator in inputs.estimators.items()
            if isinstance(estimator, Classifier) and (seconds := estimator.seconds_per_fit(training_corpus))
        }
