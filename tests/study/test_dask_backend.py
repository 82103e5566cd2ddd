"""A real Dask scheduler and two worker processes, all on loopback."""

import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from polars.testing import assert_frame_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from clinical_topics import LDA, TFIDF, BiLSTM, compare
from clinical_topics.errors import InputError, TrainingError
from clinical_topics.study import connect_cluster, dask_backend, open_folder, plan_study, run_study
from helpers.toy_studies import TINY_CONFIG, make_toy_dataset, run_toy_study

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

DATASET = make_toy_dataset()
MODELS = ["lda", "tfidf"]
LOOPBACK = "127.0.0.1"


@pytest.fixture
def local_cluster(tmp_path):
    """The scheduler's address, and the worker processes."""
    options = {
        "host": LOOPBACK,
        "dashboard_address": f"{LOOPBACK}:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with ExitStack() as stack:
        scheduler = stack.enter_context(distributed.LocalCluster(n_workers=0, protocol="tcp", **options))
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += f"--host {LOOPBACK} --no-dashboard --dashboard-address {LOOPBACK}:0 --no-nanny".split()
        command += ["--nthreads", "1", "--memory-limit", "0", "--local-directory", str(tmp_path / "dask")]
        workers = [stack.enter_context(subprocess.Popen(command, cwd=tmp_path)) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        scheduler.wait_for_workers(2, timeout=300)
        yield scheduler.scheduler_address, workers


def read_predictions(directory):
    return {path.parent.name: path.read_bytes() for path in directory.rglob("predictions.parquet")}


def run_on_cluster(study, output_directory, cluster, **options):
    with open_folder(output_directory, study) as directory:
        run_study(directory, cluster=cluster, **options)


def test_dask_backend_equals_local_run_and_rejects_mismatched_workers(local_cluster, tmp_path, monkeypatch):
    """This is one test because each pair of workers takes seconds to start."""
    address, workers = local_cluster
    run_toy_study(DATASET, tmp_path / "local", MODELS, seeds=4, floors=True)
    study = plan_study(DATASET, MODELS, 4, TINY_CONFIG)
    transfer_counts = {}

    def kill_worker(progress):
        if len(progress.pending) == 7:
            transfer_counts.update(
                cluster.client.run(lambda dask_worker: len(dask_worker.transfer_incoming_log))
            )
            workers[0].kill()

    with connect_cluster(address) as cluster:
        run_on_cluster(study, tmp_path / "remote", cluster, on_progress=kill_worker)
        # One worker received the data from the scheduler, and the other from that worker.
        assert sorted(transfer_counts.values()) == [0, 1]
        assert cluster.count_workers() == 1
        assert len(read_predictions(tmp_path / "local")) == 12
        assert read_predictions(tmp_path / "remote") == read_predictions(tmp_path / "local")

        pipeline = make_pipeline(CountVectorizer(analyzer=lambda text: text.split()), MultinomialNB())
        run_on_cluster(plan_study(DATASET, [pipeline], 1, floors=False), tmp_path / "pipeline", cluster)
        assert len(read_predictions(tmp_path / "pipeline")) == 1

        with pytest.raises(TrainingError, match="tfidf failed"):
            run_on_cluster(
                plan_study(DATASET, [TFIDF(vocabulary=["zebra"])], 1), tmp_path / "failed", cluster
            )
        assert "vocabulary.py" in (tmp_path / "failed" / "restricted" / "failure.txt").read_text()
        with pytest.raises(InputError, match="Leave out --jobs"):
            run_on_cluster(study, tmp_path / "remote", cluster, jobs=2)

    local_table, remote_table = (
        compare(DATASET, [LDA(3, sweeps=10)], tmp_path / name, seeds=2, **options).table.drop("^fit_.*$")
        for name, options in {"local-topics": {"jobs": 1}, "remote-topics": {"scheduler": address}}.items()
    )
    assert_frame_equal(remote_table, local_table, check_exact=True)

    fingerprint = dask_backend.compute_code_fingerprint() | {"numpy": "0.1"}
    monkeypatch.setattr(dask_backend, "compute_code_fingerprint", lambda: fingerprint)
    with pytest.raises(InputError, match="differs from this machine in numpy"), connect_cluster(address):
        pass


def test_check_workers_multithreaded_worker_is_rejected():
    cluster = dask_backend.DaskBackend(SimpleNamespace(nthreads=lambda: {"node6": 1, "node7": 4}))
    with pytest.raises(InputError, match=r"node7 has 4 threads.*--nthreads 1"):
        cluster.check_workers({})


def test_check_worker_changed_or_missing_vectors_are_rejected(tmp_path):
    worker = SimpleNamespace(address="node7")
    vectors = tmp_path / "glove.txt"
    vectors.write_text("cough 1 2\n")
    requirements = dask_backend.WorkerRequirements.from_estimators(
        {"bilstm": BiLSTM(vectors=str(vectors)), "tfidf": TFIDF()}
    )
    requirements.check_worker(worker)
    vectors.write_text("cough 1 2.5\n")
    with pytest.raises(InputError, match=r"node7 cannot fit bilstm.*differs"):
        requirements.check_worker(worker)
    vectors.unlink()
    with pytest.raises(InputError, match=r"node7 cannot fit bilstm.*glove.txt"):
        requirements.check_worker(worker)


def test_connect_cluster_missing_scheduler_or_extra_is_named(monkeypatch):
    with socket.socket() as unlistening, dask.config.set({"distributed.comm.timeouts.connect": 0.2}):
        unlistening.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{unlistening.getsockname()[1]}"
        with pytest.raises(InputError, match="Could not connect"), connect_cluster(address):
            pass
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(InputError, match=r"clinical-topics\[dask\]"), connect_cluster(address):
            pass
