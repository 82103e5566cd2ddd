"""GPU scheduling, against a mock host with three GPUs."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
import torch

from clinical_topics import HBERT, HDDM, LDA, BiLSTM, TextClassifier
from clinical_topics.neural.gpu_slots import reserve_gpu_slot
from clinical_topics.study.devices import limit_worker_count
from clinical_topics.study.jobs import FitId, SharedInputs
from clinical_topics.study.local_backend import LocalBackend

GPU_COUNT = 3
GPU_BYTES = 16 * 10**9
FITS_PER_GPU = 2


@pytest.fixture
def selected_gpus(monkeypatch):
    """Mock the GPUs, and return the list of indices that are made current."""
    indices = []

    @contextmanager
    def select_gpu(index):
        indices.append(index)
        yield

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: GPU_COUNT)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=index, total_memory=GPU_BYTES)
    )
    monkeypatch.setattr(torch.cuda, "device", select_gpu)
    return indices


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (TextClassifier(LDA()), 64),
        (TextClassifier(HDDM()), 64),
        (BiLSTM(device="cpu"), 64),
        (TextClassifier(HDDM(device="cuda")), GPU_COUNT * FITS_PER_GPU),
        (BiLSTM(), GPU_COUNT * FITS_PER_GPU),
        (HBERT(device="cuda:1"), FITS_PER_GPU),
    ],
)
def test_limit_worker_count_applies_only_to_gpu_fits(model, expected, selected_gpus):
    assert limit_worker_count(model, 64) == expected


def test_reserve_gpu_slot_uses_every_gpu_then_blocks(tmp_path, selected_gpus):
    def run_fit():
        with reserve_gpu_slot(torch.device("cuda"), tmp_path):
            pass

    with ThreadPoolExecutor(1) as pool, ExitStack() as running_fits:
        for _ in range(GPU_COUNT * FITS_PER_GPU):
            running_fits.enter_context(reserve_gpu_slot(torch.device("cuda"), tmp_path))
        assert selected_gpus == list(range(GPU_COUNT)) * FITS_PER_GPU
        extra_fit = pool.submit(run_fit)
        assert not wait([extra_fit], timeout=0.5).done
        running_fits.close()
        extra_fit.result(timeout=30)
    assert len(selected_gpus) == GPU_COUNT * FITS_PER_GPU + 1


def test_local_backend_gives_gpu_models_smaller_pool(tmp_path, monkeypatch, selected_gpus):
    def describe_pool(backend, jobs, inputs, size):
        yield {job.fit_id.model for job in jobs}, size

    monkeypatch.setattr(LocalBackend, "_run_pool", describe_pool)
    estimators = {"bilstm": BiLSTM(device="cuda:0"), "lda": LDA(), "hddm": HDDM()}
    jobs = [SimpleNamespace(fit_id=FitId(name, seed)) for seed in range(5) for name in estimators]
    pools = list(LocalBackend(8, tmp_path).execute_jobs(jobs, SharedInputs(None, None, [], estimators)))
    assert pools == [({"lda", "hddm"}, 8), ({"bilstm"}, FITS_PER_GPU)]
