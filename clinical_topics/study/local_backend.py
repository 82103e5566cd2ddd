"""Run jobs in local worker processes, which leave SIGINT to their parent and exit when it does."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Collection, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from joblib import parallel_config
from joblib.externals.loky import ProcessPoolExecutor, process_executor

from clinical_topics.errors import TrainingError
from clinical_topics.shutdown import skip_final_garbage_collection
from clinical_topics.study.devices import limit_worker_count
from clinical_topics.study.jobs import Job, JobResult, SharedInputs, execute_job
from clinical_topics.study.mapped_pickle import MappedPickle, open_mapped_pickle

_WORKER_ENVIRONMENT = {"VECLIB_MAXIMUM_THREADS": "1"} | {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")
}


@dataclass(frozen=True)
class LocalBackend:
    """Up to `worker_count` processes, which share large arrays through files in `scratch_directory`."""

    worker_count: int
    scratch_directory: Path

    def count_workers(self) -> int:
        return self.worker_count

    def execute_jobs(self, jobs: Sequence[Job], inputs: SharedInputs) -> Generator[JobResult]:
        """Yield results as they finish. Models that use a GPU run last, in a smaller pool."""
        pools: dict[int, list[Job]] = {}
        pool_sizes = {
            name: limit_worker_count(model, self.worker_count) for name, model in inputs.estimators.items()
        }
        for job in jobs:
            pools.setdefault(pool_sizes[job.fit_id.model], []).append(job)
        try:
            for size in sorted(pools, reverse=True):
                yield from self._run_pool(pools[size], inputs, min(size, len(pools[size])))
        except BrokenExecutor as error:
            raise TrainingError(
                "A worker process was killed, most often for lack of memory. Run again with a lower --jobs."
            ) from error

    def _run_pool(self, jobs: Sequence[Job], inputs: SharedInputs, size: int) -> Iterator[JobResult]:
        """Run `jobs` in `size` workers. Each has its own executor, so that the parent can choose its jobs."""
        if size == 1:
            yield from (execute_job(job, inputs) for job in jobs)
            return
        pending_jobs = list(jobs)
        running: dict[Future, tuple[ProcessPoolExecutor, int]] = {}

        def submit_next_job(worker: ProcessPoolExecutor, previous_seed: int | None) -> None:
            running_seeds = {seed for _, seed in running.values()}
            job = pending_jobs.pop(select_next_job(pending_jobs, previous_seed, running_seeds))
            running[worker.submit(_execute_in_worker, job, pickled_inputs)] = worker, job.fit_id.seed

        _release_free_memory()
        with open_mapped_pickle(inputs, self.scratch_directory) as pickled_inputs, ExitStack() as workers:
            with _ignore_sigint():
                for _ in range(size):
                    submit_next_job(workers.enter_context(_open_worker()), None)
            while running:
                future = wait(running, return_when=FIRST_COMPLETED).done.pop()
                worker, seed = running.pop(future)
                result = future.result()
                if pending_jobs:
                    submit_next_job(worker, seed)
                yield result


def select_next_job(jobs: Sequence[Job], previous_seed: int | None, running_seeds: Collection[int]) -> int:
    """Return an index into `jobs`: of the split that a worker has memoized, or else one that no other has."""
    ranks = [(job.fit_id.seed != previous_seed, job.fit_id.seed in running_seeds) for job in jobs]
    return ranks.index(min(ranks))


def _release_free_memory() -> None:
    """Return freed heap pages to the system. glibc keeps them: 0.5 GB after tokenizing a large cohort."""
    if sys.platform == "linux" and (trim_heap := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim_heap(0)


@contextmanager
def _open_worker() -> Iterator[ProcessPoolExecutor]:
    """Yield an executor of one process, which is killed if the block raises an exception."""
    options = {"initializer": _initialize_worker, "initargs": (os.getpid(),), "env": _WORKER_ENVIRONMENT}
    executor = ProcessPoolExecutor(1, **options)
    try:
        yield executor
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    executor.shutdown()


@contextmanager
def _ignore_sigint() -> Iterator[None]:
    """Ignore SIGINT. Processes that start meanwhile inherit this, so it also covers their imports."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _initialize_worker(parent_pid: int) -> None:
    """Make this process exit with `parent_pid`, which may already have died during its imports."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    skip_final_garbage_collection()
    threading.Thread(target=exit_with_parent, daemon=True).start()
    # loky would restart a worker that grows by 300 MB after its first job, and so discard its memo cache.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


_load_inputs = lru_cache(maxsize=1)(MappedPickle.load)


def _execute_in_worker(job: Job, pickled_inputs: MappedPickle) -> JobResult:
    _release_free_memory()
    with parallel_config("threading"):  # A user's estimator with `n_jobs` must not start further processes.
        return execute_job(job, _load_inputs(pickled_inputs))
