import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from clinical_topics import Corpus
from clinical_topics.text.embeddings import Encoder, Passages, progress_callback
from clinical_topics.text.embeddings import encoder as encoder_module
from clinical_topics.text.embeddings.cache import EmbeddingCache
from helpers.small_models import generate_topic_texts
from helpers.tiny_encoder import write_encoder

NOTES = generate_topic_texts(12)[0]


def test_cache_embeds_each_text_once_and_stores_no_text(encoder_path, tmp_path, embedded_texts):
    first = Encoder(encoder_path).passages(Corpus(NOTES[:8] * 2 + [""], cache=tmp_path)).documents()
    corpus = Corpus(["", *NOTES[::-1]], cache=tmp_path)
    np.testing.assert_array_equal(Encoder(encoder_path).passages(corpus).documents()[:4:-1], first[:8])
    assert len(Encoder(encoder_path).passages(corpus.without_texts()[:3])) == 3
    assert sorted(embedded_texts) == sorted(["", *NOTES])
    assert not any(b"troponin" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_cache_with_other_weights_length_or_precision_is_not_reused(
    encoder_path, tmp_path, embedded_texts, monkeypatch
):
    monkeypatch.setattr(encoder_module, "_select_fastest_precision", lambda device: "bfloat16")
    model = shutil.copytree(encoder_path, tmp_path / "model")
    for settings in ({}, {"precision": "float32"}, {"passage_tokens": 16}):
        Encoder(str(model), **settings).passages(Corpus(NOTES, cache=tmp_path))
    Encoder(write_encoder(model, seed=1)).passages(Corpus(NOTES, cache=tmp_path))
    assert embedded_texts == NOTES * 4


def test_cache_after_interrupt_or_corruption_embeds_only_missing_texts(
    encoder_path, tmp_path, embedded_texts, monkeypatch
):
    def interrupt_after_half(embedded_count, total):
        if embedded_count > total / 2:
            raise KeyboardInterrupt

    monkeypatch.setitem(encoder_module._CHARACTERS_PER_SAVE, "cpu", 500)
    encoder = Encoder(encoder_path, device="cpu")
    context_token = progress_callback.set(interrupt_after_half)
    with pytest.raises(KeyboardInterrupt):
        encoder.passages(Corpus(NOTES, cache=tmp_path))
    progress_callback.reset(context_token)
    assert 0 < len(embedded_texts) < len(NOTES)
    resumed = encoder.passages(Corpus(NOTES, cache=tmp_path)).vectors
    assert embedded_texts == NOTES

    corrupt_file = next(tmp_path.rglob("*.safetensors"))
    corrupt_file.write_bytes(corrupt_file.read_bytes()[:-8] + bytes(8))
    np.testing.assert_array_equal(encoder.passages(Corpus(NOTES, cache=tmp_path)).vectors, resumed)
    assert len(NOTES) < len(embedded_texts) <= len(NOTES) + 3
    np.testing.assert_array_equal(encoder.passages(Corpus(NOTES)).vectors, resumed)


def fill_cache(directory, kill_row=None):
    """Cache each number as its own vector, and log each row that this process adds."""
    cache = EmbeddingCache([str(number) for number in range(20)], directory / "cache")
    with cache.lock_and_load(), (directory / "log").open("a", buffering=1) as log:
        for row in cache.list_missing_rows():
            if row == kill_row:
                os.kill(os.getpid(), signal.SIGKILL)
            cache.add_passages(
                [row], Passages(np.full((1, 2), row, np.float32), np.ones(1, np.int32), np.arange(2))
            )
            log.write(f"{row}\n")
    return cache.get_passages()


def test_cache_after_sigkill_and_with_two_processes_adds_each_row_once(tmp_path):
    def run_processes(*kill_rows):
        code = f"import runpy, pathlib; runpy.run_path({__file__!r})['fill_cache'](pathlib.Path(), %r)"
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        processes = [
            subprocess.Popen([sys.executable, "-c", code % row], cwd=tmp_path, env=environment)
            for row in kill_rows
        ]
        return [process.wait(120) for process in processes]

    assert run_processes(5) == [-signal.SIGKILL]
    assert run_processes(None, None) == [0, 0]
    assert fill_cache(tmp_path).vectors[:, 0].tolist() == list(range(20))
    assert (tmp_path / "log").read_text().split() == [str(row) for row in range(20)]
