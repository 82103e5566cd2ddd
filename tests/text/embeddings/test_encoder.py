import ctypes
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from clinical_topics import Corpus, InputError
from clinical_topics.text.embeddings import Encoder, embedder
from clinical_topics.text.embeddings import encoder as encoder_module
from clinical_topics.text.embeddings.checkpoint import Checkpoint
from clinical_topics.text.embeddings.splitting import split_text
from helpers.small_models import TOPIC_WORDS, generate_topic_texts
from helpers.tiny_encoder import HIDDEN_SIZE, MAX_POSITIONS, write_encoder

WORDS = generate_topic_texts(40)[0][0].split() * 10
NOTES = [" ".join(WORDS[length % 7 :][:length]) for length in range(1, 200, 4)]


def find_token_ends(text):
    """Return the end offsets of tokens of up to three characters."""
    return np.array([token.end() for token in re.finditer(r"\S{1,3}", text)])


@given(st.text("ab. \né", max_size=200), st.integers(1, 20))
def test_split_text_covers_text_within_token_limit(text, max_tokens):
    passages = split_text(text, find_token_ends(text), max_tokens)
    assert "".join("".join(passage.split()) for passage, _ in passages) == "".join(text.split())
    assert sum(size for _, size in passages) == len(find_token_ends(text))
    assert all(0 < size <= max_tokens for _, size in passages)


def test_split_text_prefers_sentence_then_word_boundary():
    text = "He is ok now. He has no new cp or sob"
    assert split_text(text, find_token_ends(text), 8) == [
        ("He is ok now.", 5),
        ("He has no new cp or sob", 7),
    ]
    text = "one pneumonia two"
    assert split_text(text, find_token_ends(text), 4) == [("one pneumonia", 4), ("two", 1)]


def test_passages_disables_nested_openmp_threads(encoder_path):
    openmp = ctypes.CDLL(torch._C.__file__)  # Finds the runtime that torch was linked to.
    openmp.omp_set_max_active_levels(2)
    Encoder(encoder_path).passages(Corpus(["cough"]))
    assert openmp.omp_get_max_active_levels() == 1


def test_passages_of_long_note_are_not_truncated(encoder_path):
    start = " ".join(WORDS * 10)
    passages = Encoder(encoder_path).passages(
        Corpus([f"{start} cough", f"{start} renal", "", "[**Name 1**]", None])
    )
    first = passages[np.array([0])]
    second = passages[np.array([1])]
    assert first.sizes.sum() == 3000 + start.count(".") + 1
    assert first.sizes.max() < MAX_POSITIONS
    assert (first.vectors != second.vectors).any(axis=1).nonzero()[0].tolist() == [len(first.vectors) - 1]
    np.testing.assert_allclose(np.linalg.norm(passages.documents(), axis=1), [1, 1, 0, 0, 0], atol=1e-6)
    assert Encoder(encoder_path).passages(Corpus([""])).documents().shape == (1, HIDDEN_SIZE)


@pytest.mark.parametrize("precision", ["bfloat16", "float16", "float32"])
def test_passages_in_any_batch_are_identical(encoder_path, monkeypatch, precision):
    float32_vectors = Encoder(encoder_path, precision="float32").passages(Corpus(NOTES)).documents()
    monkeypatch.setattr(encoder_module, "_select_fastest_precision", lambda device: precision)

    def embed_notes(notes):
        return Encoder(encoder_path).passages(Corpus(notes)).documents()

    batched = embed_notes(NOTES)
    np.testing.assert_array_equal(embed_notes(NOTES[::-1])[::-1], batched)
    np.testing.assert_array_equal([embed_notes([note])[0] for note in NOTES[::7]], batched[::7])
    assert (batched * float32_vectors).sum(axis=1).min() > 0.999
    assert np.array_equal(batched, float32_vectors) == (precision == "float32")


@pytest.mark.parametrize("kind", ["plain BERT", "prompt, CLS and dense", "static"])
def test_passages_match_sentence_transformers(encoder_path, tmp_path, kind):
    model = SentenceTransformer(encoder_path)
    directory = encoder_path
    if kind == "static":
        model = SentenceTransformer(modules=[modules.StaticEmbedding(model.tokenizer, embedding_dim=8)])
    elif kind != "plain BERT":
        layers = [
            model[0],
            modules.Pooling(HIDDEN_SIZE, "cls"),
            modules.Dense(HIDDEN_SIZE, 8),
            modules.Normalize(),
        ]
        model = SentenceTransformer(modules=layers, prompts={"note": "renal. "}, default_prompt_name="note")
    if kind != "plain BERT":
        model.save(directory := str(tmp_path), create_model_card=False)
    passages = Encoder(directory, precision="float32").passages(Corpus(NOTES[:10]))
    np.testing.assert_allclose(passages.vectors, model.encode(NOTES[:10]), atol=1e-5)


def test_passages_with_ranges_append_max_and_min_of_input_embeddings(encoder_path):
    model = SentenceTransformer(encoder_path)
    corpus = Corpus([*NOTES[:5], ""])
    table = model.transformers_model.get_input_embeddings().weight.detach().numpy()
    inputs = [table[model.tokenizer.encode(note, add_special_tokens=False)] for note in NOTES[:5]]
    plain, pooled = (
        Encoder(encoder_path, precision="float32", ranges=flag).passages(corpus) for flag in (False, True)
    )
    expected = np.hstack([plain.vectors, [v.max(0) for v in inputs], [v.min(0) for v in inputs]])
    np.testing.assert_array_equal(pooled.vectors, expected.astype(np.float16))
    assert pooled.identity != plain.identity


def test_identity_depends_on_file_content_not_path(encoder_path, tmp_path):
    def compute_identity(directory, **settings):
        return Encoder(str(directory), **settings).passages(Corpus(["cough"])).identity

    copy = shutil.copytree(encoder_path, tmp_path / "copy")
    (copy / "README.md").write_text("Notes on the model.")
    assert (
        compute_identity(copy)
        == compute_identity(encoder_path)
        == compute_identity(encoder_path, precision="float32")
    )
    assert compute_identity(encoder_path, passage_tokens=32) != compute_identity(encoder_path)
    write_encoder(copy, [word for topic in TOPIC_WORDS for word in topic], seed=1)
    assert compute_identity(copy) != compute_identity(encoder_path)


@pytest.mark.parametrize("separator", ["___", "_" * 70, "_ _ _ _", "\n==========\n", "-----", "[**Name 1**]"])
def test_passages_with_blank_or_divider_equal_clean_text(encoder_path, separator):
    passages = Encoder(encoder_path).passages(
        Corpus([f"{separator} chest {separator} pain{separator}", "chest pain", separator])
    )
    assert passages.lengths.tolist() == [1, 1, 0]
    np.testing.assert_array_equal(passages.vectors[0], passages.vectors[1])


def test_passages_with_single_underscore_or_sign_keep_it(encoder_path, embedded_texts):
    texts = ["t_max 39", "her2- x--y a=b", "k 6.1*"]
    Encoder(encoder_path).passages(Corpus(texts))
    assert embedded_texts == texts


def test_passages_with_missing_or_corrupt_model_raises_with_source(encoder_path, tmp_path, monkeypatch):
    def raise_os_error(*_, **__):
        raise OSError

    def get_error_message(source):
        with pytest.raises(InputError) as error:
            Encoder(str(source)).passages(Corpus(["cough"]))
        assert str(source) in str(error.value)
        return str(error.value)

    corrupt = Path(shutil.copytree(encoder_path, tmp_path / "corrupt"))
    (corrupt / "model.safetensors").write_bytes((corrupt / "model.safetensors").read_bytes()[:1000])
    assert "cannot be loaded" in get_error_message(corrupt)
    (corrupt / "vocab.txt").unlink()
    assert "lacks a model's weights or its vocabulary" in get_error_message(corrupt)
    assert "not a model's directory" in get_error_message(tmp_path / "absent")
    monkeypatch.setattr("huggingface_hub.file_exists", raise_os_error)
    assert "not on disk and could not be fetched" in get_error_message("nobody/no-such-model")


def test_load_embedder_after_current_gpu_changes_loads_on_that_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(embedder, "PassageEmbedder", lambda checkpoint, device, *_: device)
    for index in (0, 1):
        monkeypatch.setattr(torch.cuda, "current_device", lambda index=index: index)
        device = embedder.load_embedder(Checkpoint(tmp_path, ""), "identity", torch.device("cuda"), "float16")
        assert device == torch.device("cuda", index)


def test_passages_ignore_saved_truncate_dim_and_flash_attention(encoder_path, tmp_path):
    SentenceTransformer(encoder_path, truncate_dim=8).save(str(tmp_path), create_model_card=False)
    config = json.loads((tmp_path / "config.json").read_bytes())
    (tmp_path / "config.json").write_text(json.dumps(config | {"attn_implementation": "flash_attention_2"}))
    actual, expected = (Encoder(str(path)).passages(Corpus(NOTES[:3])) for path in (tmp_path, encoder_path))
    np.testing.assert_array_equal(actual.vectors, expected.vectors)


@pytest.mark.parametrize(
    ("capability", "expected"), [("avx512_bf16", "bfloat16"), ("amx_tile", "bfloat16"), ("avx2", "float32")]
)
def test_select_fastest_precision_uses_bfloat16_only_if_native(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {capability: True})
    assert encoder_module._select_fastest_precision(torch.device("cpu")) == expected
