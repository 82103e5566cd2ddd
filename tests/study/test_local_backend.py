import multiprocessing
import os
import signal
import subprocess
import sys
import time
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from clinical_topics import LDA, compare, threads
from clinical_topics.study import open_folder, plan_study, run_study
from clinical_topics.study.jobs import FitId, SharedInputs
from clinical_topics.study.local_backend import LocalBackend, select_next_job
from helpers.toy_studies import make_toy_dataset

DATASET = make_toy_dataset()
KILL_AT_STARTUP_SCRIPT = """
import os, signal, sys, time
from pathlib import Path
from types import SimpleNamespace
from clinical_topics.study import jobs, local_backend

local_backend._execute_in_worker = lambda *_: time.sleep(120)
local_backend.wait = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
job = SimpleNamespace(fit_id=jobs.FitId("lda", 0))
next(local_backend.LocalBackend(2, Path(sys.argv[1]))._run_pool([job, job], None, 2))
"""


def get_worker_count(output_directory, models, seeds):
    """Return the number of concurrent fits that a study uses with jobs=8."""

    def stop_run(progress):
        raise StopIteration(progress.worker_count)

    study = plan_study(DATASET, models, seeds)
    with open_folder(output_directory, study) as directory, pytest.raises(StopIteration) as stopped:
        run_study(directory, 8, stop_run)
    return stopped.value.value


def make_job(run, seed=0):
    return SimpleNamespace(fit_id=FitId("lda", seed), run=run, returns_estimator=False)


def test_local_backend_parent_killed_at_startup_ends_workers(tmp_path):
    """The workers inherit the parent's stdout, so reading it to its end waits for them."""
    command = [sys.executable, "-c", KILL_AT_STARTUP_SCRIPT, tmp_path]
    assert subprocess.run(command, capture_output=True, timeout=100).returncode == -signal.SIGKILL


@pytest.mark.parametrize(("worker_count", "expected"), [(2, signal.SIG_IGN), (1, signal.default_int_handler)])
def test_local_backend_ignores_sigint_only_in_workers(tmp_path, worker_count, expected):
    job = make_job(lambda *_: signal.getsignal(signal.SIGINT))
    inputs = SharedInputs(None, None, [None], {"lda": LDA()})
    initial_filters = list(warnings.filters)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        results = LocalBackend(worker_count, tmp_path).execute_jobs([job, job], inputs)
        assert [result.artifacts for result in results] == [expected] * 2
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert warnings.filters == initial_filters
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def test_local_backend_changed_estimator_gets_new_workers(tmp_path):
    """A reused worker would keep the old version of a module that the user has edited and reloaded."""

    def list_worker_pids(estimator):
        job = make_job(lambda *_: os.getpid())
        inputs = SharedInputs(None, None, [None], {"lda": estimator})
        return {result.artifacts for result in LocalBackend(2, tmp_path).execute_jobs([job] * 8, inputs)}

    first_pids = list_worker_pids(LDA())
    assert not first_pids & list_worker_pids(LDA(3))
    assert not first_pids & {child.pid for child in multiprocessing.active_children()}


def test_local_backend_worker_keeps_inputs_when_its_memory_grows(tmp_path):
    """loky restarts such a worker by default. Only the parent's copy of the mapped array is unchanged."""

    def count_jobs(estimator, split, inputs):
        inputs.labels[0] += 1
        inputs.splits.append(np.ones(50_000_000))
        time.sleep(1.1)  # loky checks at most once per second.
        return os.getpid(), inputs.labels[0]

    inputs = SharedInputs(None, np.zeros(200_000), [None], {"lda": LDA()})
    results = LocalBackend(2, tmp_path).execute_jobs([make_job(count_jobs)] * 5, inputs)
    pids, job_counts = zip(*(result.artifacts for result in results), strict=True)
    assert len(set(pids)) == 2
    assert max(job_counts) >= 3
    assert not inputs.labels.any()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("previous_seed", "running_seeds", "expected"),
    [(None, [], 0), (None, [0], 2), (2, [0], 3), (0, [0], 0), (5, [0, 1], 3), (5, [0, 1, 2], 0)],
)
def test_select_next_job_prefers_own_split_then_unstarted_split(previous_seed, running_seeds, expected):
    jobs = [make_job(None, seed) for seed in (0, 0, 1, 2)]
    assert select_next_job(jobs, previous_seed, running_seeds) == expected


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, 64),
        ({"SLURM_CPUS_ON_NODE": "8"}, 8),
        ({"SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "4"}, 4),
    ],
)
def test_count_usable_cores_respects_slurm_allocation(monkeypatch, environment, expected):
    monkeypatch.setattr(threads, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "environ", environment)
    assert threads.count_usable_cores() == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs an affinity mask")
def test_run_jobs_worker_count_respects_affinity_mask(tmp_path):
    allowed_cores = os.sched_getaffinity(0)
    updates = []
    os.sched_setaffinity(0, {min(allowed_cores)})
    try:
        assert get_worker_count(tmp_path / "study", ["lda"], 2) == 1
        compare(DATASET, [LDA(2, sweeps=2)], tmp_path / "lda", seeds=2, jobs=8, on_progress=updates.append)
    finally:
        os.sched_setaffinity(0, allowed_cores)
    assert updates[0].worker_count == 1


@pytest.mark.parametrize(
    ("models", "seeds", "expected"),
    [(["tfidf"], 30, 1), (["lda", "tfidf"], 1, 1), (["lda"], 2, 4), (["tfidf"], 60, 4)],
)
def test_run_jobs_starts_workers_only_for_several_slow_fits(tmp_path, monkeypatch, models, seeds, expected):
    monkeypatch.setattr(threads, "cpu_count", lambda: 4)
    monkeypatch.setattr(os, "environ", {})
    assert get_worker_count(tmp_path, models, seeds) == expected
