"""Every CUDA path. These tests import only what a bare GPU host has, and skip without a GPU."""

import os
import subprocess
import sys
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

from clinical_topics import load
from clinical_topics.classifiers.sequence_network import SequenceNetwork
from clinical_topics.estimators.registry import get_model_class
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.neural.gpu_slots import list_gpu_slots, reserve_gpu_slot
from clinical_topics.neural.sequences import Sequences
from clinical_topics.topics.clustering.rnet_network import train_sequence_encoder
from clinical_topics.topics.hddm.training import HDDMTrainer
from clinical_topics.topics.measures import completion_perplexity
from helpers.generated_corpus import generate_corpus
from helpers.small_models import SMALL_MODEL_SETTINGS, TINY_ENCODER_PATH, generate_topic_texts
from helpers.tiny_encoder import write_temporary_encoder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

TOPIC_MODELS = ["hddm", "hddm-guided", "gsm", "etm", "tsntm", "sawetm", "hntm", "whai"]
CLASSIFIERS = {
    "bilstm": {"dimensions": 16, "hidden": 16, "epochs": 2},
    "hbert": {"hidden": 16, "epochs": 4},
    "hbert finetune": {
        "finetune": True,
        "encoder": write_temporary_encoder([f"w{index}" for index in range(300)]),
        "epochs": 4,
        "learning_rate": 0.01,
        "encoder_learning_rate": 0.001,
    },
}
CORPUS, LABELS = generate_corpus(1200, 80, word_count=300, topic_count=4, label_count=2, dimensions=32)
TRAINING = slice(0, 800)
TEST = slice(800, None)


def fit_model(name, device):
    model = get_model_class(name.split()[0])(**(SMALL_MODEL_SETTINGS | CLASSIFIERS)[name], device=device)
    return model.fit(CORPUS[TRAINING], LABELS[TRAINING])


get_fitted_model = cache(fit_model)


def assert_arrays_equal(first, second):
    assert [name for name in first if not np.array_equal(first[name], second[name], equal_nan=True)] == []


@pytest.mark.parametrize("name", [*TOPIC_MODELS, *CLASSIFIERS])
def test_gpu_fit_with_same_seed_is_identical(name):
    assert_arrays_equal(get_fitted_model(name, "cuda").arrays_, fit_model(name, "cuda").arrays_)


@pytest.mark.parametrize("name", TOPIC_MODELS)
def test_gpu_topic_model_matches_cpu_perplexity(name):
    on_gpu, on_cpu = (
        completion_perplexity(get_fitted_model(name, device), CORPUS[TEST]) for device in ("cuda", "cpu")
    )
    assert on_gpu == pytest.approx(on_cpu, rel=0.05)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_gpu_classifier_matches_cpu_auc(name):
    on_gpu, on_cpu = (
        compute_auc(LABELS[TEST], get_fitted_model(name, device).scores(CORPUS[TEST])).mean()
        for device in ("cuda", "cpu")
    )
    assert on_gpu > 0.7
    assert on_gpu == pytest.approx(on_cpu, abs=0.03)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_gpu_score_is_independent_of_batch(name):
    model = get_fitted_model(name, "cuda")
    separate = np.vstack([model.scores(CORPUS[[row]]) for row in range(40)])
    np.testing.assert_allclose(separate, model.scores(CORPUS)[:40], atol=1e-4)


@pytest.mark.parametrize("name", ["hddm", "bilstm", "hbert finetune"])
def test_gpu_model_gives_same_output_on_host_without_gpu(name, tmp_path):
    model = get_fitted_model(name, "cuda")
    method = "scores" if name in CLASSIFIERS else "transform"
    model.save(tmp_path / "model")
    code = (
        "import numpy, torch, clinical_topics; from gpu.test_cuda import CORPUS;"
        "assert not torch.cuda.is_available();"
        f"numpy.save('output.npy', clinical_topics.load('model').{method}(CORPUS))"
    )
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path, env=environment)
    expected = getattr(load(tmp_path / "model"), method)(CORPUS)
    np.testing.assert_allclose(np.load(tmp_path / "output.npy"), expected, atol=1e-4)


def test_gpu_rnet_encoder_with_same_seed_is_identical():
    passages = CORPUS.precomputed_views["passages"]
    settings = {"hidden_size": 16, "epochs": 2, "learning_rate": 0.01, "seed": 0, "label": "rnet"}
    assert_arrays_equal(
        *(train_sequence_encoder(passages, device=torch.device("cuda"), **settings) for _ in range(2))
    )


def test_gpu_slot_selects_device_and_is_released(tmp_path):
    device = torch.device("cuda")
    for _ in range(len(list_gpu_slots(device)) + 1):
        with reserve_gpu_slot(device, tmp_path):
            assert torch.ones(1, device=device).device.index == 0
    assert len(list(tmp_path.iterdir())) <= 1


@pytest.mark.parametrize("name", ["hddm", "bilstm", "hbert"])
def test_gpu_training_step_does_not_synchronize(name, monkeypatch):
    def forbid_synchronization(function):
        def run_function(*arguments):
            torch.cuda.set_sync_debug_mode("error")
            try:
                return function(*arguments)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        return run_function

    for network_class, method in product([HDDMTrainer, SequenceNetwork], ["backward", "update_after_step"]):
        monkeypatch.setattr(network_class, method, forbid_synchronization(getattr(network_class, method)))
    assert np.isfinite(fit_model(name, "cuda").validation_losses_).all()


def test_mixed_precision_gradient_matches_cpu():
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, 9, 1, 30, 4, 17, 30])
    batch = Sequences.from_offsets(
        rng.standard_normal((offsets[-1], 5), "f"), offsets, rng.integers(2, size=(6, 2))
    )
    network = SequenceNetwork(torch.nn.Identity(), 5, 4, 2, 0.0)
    gradients = []
    for device in ("cpu", "cuda"):
        network.set_device(torch.device(device)).backward(batch)
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in network.parameters()]).cpu())
    assert network.scaler.is_enabled()
    np.testing.assert_allclose(*gradients, atol=2e-3)


def test_gpu_encoder_matches_cpu_and_is_independent_of_batch():
    pytest.importorskip("sentence_transformers")
    from clinical_topics.text.embeddings.checkpoint import Checkpoint
    from clinical_topics.text.embeddings.embedder import PassageEmbedder

    texts = [text[: 10 + 5 * index] for index, text in enumerate(generate_topic_texts(40)[0])]
    checkpoint = Checkpoint(Path(TINY_ENCODER_PATH), prompt="")
    on_cpu = PassageEmbedder(checkpoint, torch.device("cpu"), "float32").embed_texts(texts, 32, True)
    network = PassageEmbedder(checkpoint, torch.device("cuda"), "float16")
    on_gpu = network.embed_texts(texts, 32, True)
    np.testing.assert_allclose(on_gpu.vectors, on_cpu.vectors, atol=0.02)
    separate = np.vstack([network.embed_texts([text], 32, True).vectors for text in texts])
    np.testing.assert_array_equal(separate, on_gpu.vectors)
