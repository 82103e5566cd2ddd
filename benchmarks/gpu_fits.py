"""Whole fits on a GPU and on the host's CPUs, with a generated corpus. benchmarks/gpu.py runs it.

`models` fits each neural model briefly, with the same settings on both devices. `seeds` fits 30 seeds of
`hddm` with its defaults, at the size of a MIMIC-III cohort, in as many processes as a study would use.
"""

import sys
import tempfile
import time
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import nullcontext
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gpu_common import GPU, IS_DRY_RUN, print_measurements

from clinical_topics import HDDM, TextClassifier
from clinical_topics.estimators.registry import FEATURIZERS, get_model_class
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.neural.gpu_slots import list_gpu_slots, reserve_gpu_slot
from clinical_topics.threads import count_usable_cores, limit_threads
from helpers.generated_corpus import generate_corpus
from helpers.tiny_encoder import write_temporary_encoder

FINETUNED = "hbert, finetune"
MODELS = [
    "bilstm",
    "hbert",
    FINETUNED,
    "hddm",
    "hddm-guided",
    "sawetm",
    "hntm",
    "whai",
    "tsntm",
    "etm",
    "gsm",
]
SHORT_FIT = {"steps": 2 if IS_DRY_RUN else 200, "epochs": 1 if IS_DRY_RUN else 3}
# Documents, their median length, words, topics, labels and the dimensions of a passage.
TINY_CORPUS = (200, 20, 300, 8, 2, 8)
SMALL_CORPUS = TINY_CORPUS if IS_DRY_RUN else (3000, 100, 3000, 50, 25, 768)
FULL_SIZE_CORPUS = TINY_CORPUS if IS_DRY_RUN else (42_713, 300, 20_000, 100, 25, 1)
SEED_COUNT = 2 if IS_DRY_RUN else 30
CORE_COUNT = 1 if IS_DRY_RUN else count_usable_cores()

get_corpus = cache(generate_corpus)


def measure_fit(model: Any, corpus_size: tuple[int, ...], seed: int = 0) -> tuple[float, float]:
    """Fit `model` on one thread and a random 70/10/20 split, and return its seconds and test macro AUC."""
    corpus, labels = get_corpus(*corpus_size)
    rows = np.random.default_rng(seed).permutation(len(corpus))
    training, validation, test = np.split(rows, [len(rows) * 7 // 10, len(rows) * 8 // 10])
    start_time = time.perf_counter()
    with limit_threads(1):
        model.fit(corpus[training], labels[training], validation=(corpus[validation], labels[validation]))
        scores = model.scores(corpus[test])
    return time.perf_counter() - start_time, compute_auc(labels[test], scores).mean()


def build_classifier(name: str, device: str) -> Any:
    model = get_model_class(name.partition(",")[0])(device=device)
    model.set_params(**{key: value for key, value in SHORT_FIT.items() if key in model.get_params()})
    if name == FINETUNED:
        encoder = write_temporary_encoder([f"w{index}" for index in range(SMALL_CORPUS[2])])
        model.set_params(finetune=True, encoder=encoder, encoder_learning_rate=0.001)
    return TextClassifier(model) if name in FEATURIZERS else model


def measure_model(name: str, device: str) -> tuple[float, float]:
    """Measure a second fit, after one on a tiny corpus that compiles the kernels."""
    warm_up_model = build_classifier(name, device)
    keys = [key for key in warm_up_model.get_params() if key.rpartition("__")[2] in SHORT_FIT]
    measure_fit(warm_up_model.set_params(**dict.fromkeys(keys, 1)), TINY_CORPUS)
    return measure_fit(build_classifier(name, device), SMALL_CORPUS)


def compare_models() -> None:
    """Run the GPU fits one at a time, while other cores run the CPU fits."""

    def measure_row(name: str, cpu_fit: Future) -> list[str]:
        gpu_seconds, gpu_auc = measure_model(name, GPU)
        cpu_seconds, cpu_auc = cpu_fit.result()
        times = (f"{value:.1f}" for value in (gpu_seconds, cpu_seconds, cpu_seconds / gpu_seconds))
        return [*times, f"{gpu_auc:.3f}", f"{cpu_auc:.3f}"]

    with ProcessPoolExecutor(max(1, CORE_COUNT - 2), get_context("spawn")) as pool:
        rows = {name: partial(measure_row, name, pool.submit(measure_model, name, "cpu")) for name in MODELS}
        print_measurements(["Model", "GPU, s", "One core, s", "Ratio", "GPU AUC", "CPU AUC"], rows)


def measure_seed(device: str, lock_directory: Path, seed: int) -> tuple[float, float]:
    model = TextClassifier(HDDM(device=device, steps=2 if IS_DRY_RUN else None, random_state=seed))
    with nullcontext() if device == "cpu" else reserve_gpu_slot(torch.device(device), lock_directory):
        return measure_fit(model, FULL_SIZE_CORPUS, seed)


def measure_seeds(device: str) -> list[str]:
    """Time all the seeds, including the start of the workers and their generation of the corpus."""
    slot_count = CORE_COUNT if device == "cpu" else len(list_gpu_slots(torch.device(device)))
    worker_count = min(slot_count, CORE_COUNT)
    start_time = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(worker_count, get_context("spawn")) as pool,
    ):
        fits = list(pool.map(partial(measure_seed, device, Path(directory)), range(SEED_COUNT)))
    total_seconds = time.perf_counter() - start_time
    seconds, auc = np.mean(fits, axis=0)
    return [str(worker_count), f"{total_seconds:.0f}", f"{seconds:.1f}", f"{auc:.3f}"]


def compare_seeds() -> None:
    rows = {"GPU": partial(measure_seeds, GPU), "CPUs": partial(measure_seeds, "cpu")}
    print_measurements([f"{SEED_COUNT} seeds of `hddm`", "Processes", "Seconds", "Per fit", "AUC"], rows)


if __name__ == "__main__":
    {"models": compare_models, "seeds": compare_seeds}[sys.argv[1]]()
