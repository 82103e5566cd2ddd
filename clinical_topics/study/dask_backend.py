"""Run jobs on the workers of a Dask cluster that the user has started."""

import gc
import logging
import pickle
import re
import traceback
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self
from uuid import uuid4

import cloudpickle

from clinical_topics.errors import ClinicalTopicsError, InputError, TrainingError
from clinical_topics.estimators.base import BaseTextEstimator
from clinical_topics.study.code_fingerprint import compute_code_fingerprint
from clinical_topics.study.jobs import Job, JobResult, SharedInputs, execute_job

logger = logging.getLogger(__name__)

_ENCRYPTED_SCHEMES = ("tls", "wss", "inproc")
_LOOPBACK_HOST = re.compile(r"localhost|127(\.\d+){3}|\[::1\]")


@dataclass(frozen=True, repr=False)
class WorkerRequirements:
    """What a worker must have for its results to equal this machine's.

    Word vectors are the only model files that workers read: embeddings and concepts are computed here.
    """

    code_fingerprint: dict[str, str]
    estimators: Mapping[str, BaseTextEstimator]
    vector_hashes: dict[str, list[str]]

    @classmethod
    def from_estimators(cls, estimators: Mapping[str, BaseTextEstimator]) -> Self:
        hashes = {
            name: files for name, estimator in estimators.items() if (files := _hash_vectors(estimator))
        }
        return cls(compute_code_fingerprint(), estimators, hashes)

    def check_worker(self, dask_worker: Any) -> None:
        """Raise an InputError unless this process meets the requirements. Dask injects `dask_worker`."""
        subject = f"The worker {dask_worker.address}"
        differences = self.code_fingerprint.items() ^ compute_code_fingerprint().items()
        if names := sorted({name for name, _ in differences}):
            raise InputError(
                f"{subject} differs from this machine in {', '.join(names[:5])}. "
                "Start the workers from the same Python environment."
            )
        for name, expected_hashes in self.vector_hashes.items():
            try:
                if _hash_vectors(self.estimators[name]) != expected_hashes:
                    raise InputError("Its vectors file differs from this machine's. Copy that one.")
            except InputError as error:
                raise InputError(f"{subject} cannot fit {name}. {error}") from None


@dataclass(frozen=True)
class DaskBackend:
    """A connected Dask `client`. Workers may join or leave: each is checked, and receives the data once."""

    client: Any

    def count_workers(self) -> int:
        return len(self.client.nthreads())

    def check_workers(self, estimators: Mapping[str, BaseTextEstimator]) -> None:
        """Raise an InputError unless every current worker can fit `estimators` as this machine would."""
        self._check_thread_counts()
        try:
            self.client.run(WorkerRequirements.from_estimators(estimators).check_worker)
        except ImportError as error:
            raise InputError(
                f"A worker cannot import {error.name}. Start the workers from the same Python environment."
            ) from None

    def execute_jobs(self, jobs: Sequence[Job], inputs: SharedInputs) -> Generator[JobResult]:
        """Yield results as they finish."""
        from distributed import KilledWorker, as_completed
        from distributed.client import FutureCancelledError

        if not jobs:
            return
        payload = cloudpickle.dumps((WorkerRequirements.from_estimators(inputs.estimators), jobs, inputs))
        with warnings.catch_warnings():
            # Scattered data is lost with its workers, whereas the scheduler can run a task again.
            warnings.filterwarnings("ignore", "Sending large graph")
            data = self.client.submit(pickle.loads, payload, key=f"data-{uuid4()}")
        del payload
        futures = [
            self.client.submit(_execute_checked_job, index, data, key=f"fit-{uuid4()}", priority=-index)
            for index in range(len(jobs))
        ]
        try:
            with self.client.as_current():
                completed_futures = as_completed(futures)
            for future in completed_futures:
                if isinstance(result := future.result(), ClinicalTopicsError):
                    raise result
                self._check_thread_counts()  # A worker may have joined since the last check.
                yield result
                future.release()
        except KilledWorker as error:
            raise TrainingError(
                "Several workers died during one fit, most often for lack of memory or time. "
                "Raise their limits, and run again."
            ) from error
        except (FutureCancelledError, OSError) as error:
            raise TrainingError(
                "The connection to the scheduler was lost. Start it, and run again."
            ) from error
        finally:
            for future in (*futures, data):
                future.release()

    def _check_thread_counts(self) -> None:
        for address, thread_count in self.client.nthreads().items():
            if thread_count != 1:
                raise InputError(
                    f"The worker {address} has {thread_count} threads, but each fit needs its own process. "
                    "Start it with `dask worker --nthreads 1`."
                )


def _hash_vectors(estimator: BaseTextEstimator) -> list[str]:
    """Return the hash of each vectors file that `estimator`, or a candidate of its grid, reads."""
    fingerprint = estimator.get_fingerprint()
    settings = [candidate["settings"] for candidate in fingerprint.get("candidates", [fingerprint])]
    return [values["vectors_hash"] for values in settings if values.get("vectors_hash")]


def _execute_checked_job(
    index: int, data: tuple[WorkerRequirements, Sequence[Job], SharedInputs]
) -> JobResult | ClinicalTopicsError:
    """Return an error instead of raising it, because Dask would write it and `data` to the worker's log."""
    from distributed import get_worker

    requirements, jobs, inputs = data
    try:
        requirements.check_worker(get_worker())
        return execute_job(jobs[index], inputs)
    except ClinicalTopicsError as error:
        detached_error = type(error)(str(error))
        detached_error.add_note(traceback.format_exc())
        return detached_error


@contextmanager
def connect_cluster(address: str | None) -> Iterator[DaskBackend | None]:
    """Connect to a Dask scheduler, and check that its workers run this machine's code.

    Parameters
    ----------
    address : str or None
        The scheduler, such as "tls://host:8786". TLS is configured through Dask's settings.

    Yields
    ------
    DaskBackend or None
        The `cluster` argument of `run_study` and `run_comparison`. None if `address` is None.

    Notes
    -----
    The scheduler holds one copy of the prepared data, and each worker receives it once. Workers need no
    shared directory, encoder or terminology, but a model's `vectors` file must be at the same path. A worker
    is refused if it has other package versions, source code or vectors, or several threads. An estimator from
    another package must be importable there, and its version is not checked.

    With no worker, a study waits. If a worker dies, its fit goes to another. If a fit's workers keep dying,
    or the scheduler stops, the study stops and can be resumed.

    Examples
    --------
    >>> with connect_cluster(None) as cluster:
    ...     print(cluster)
    None
    """
    if address is None:
        yield None
        return
    with _create_client(address) as client:
        cluster = DaskBackend(client)
        cluster.check_workers({})
        if not cluster.count_workers():
            logger.warning("The scheduler has no worker yet. The fits will wait for one.")
        yield cluster


def _check_encryption(address: str) -> None:
    """Refuse to send patient data to another host unencrypted, unless Dask's settings explicitly allow it."""
    import dask

    scheme, _, location = address.rpartition("://")
    scheme = scheme or dask.config.get("distributed.comm.default-scheme", "tcp")
    host = location.rpartition(":")[0] or location
    # Dask enforces require-encryption=True itself, and False is an explicit choice by the user.
    is_configured = dask.config.get("distributed.comm.require-encryption", None) is not None
    if not (is_configured or scheme in _ENCRYPTED_SCHEMES or _LOOPBACK_HOST.fullmatch(host)):
        raise InputError(
            f"--scheduler {address} would send patient data over the network unencrypted. Use a tls:// "
            "address, or on a trusted network set DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=False."
        )


def _create_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs the extra clinical-topics[dask]. In your clone, run: pip install '.[dask]'"
        ) from None
    _check_encryption(address)
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error)
    gc.collect()  # A partially constructed client would block the interpreter's exit for a minute.
    raise InputError(
        f"Could not connect to a Dask scheduler at {address}. Check that it runs, and that the address is "
        f"like tls://host:8786, with Dask's TLS settings in place. Dask reports: {cause}"
    )
