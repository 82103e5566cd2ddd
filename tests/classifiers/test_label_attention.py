"""`hbert` with `finetune`."""

import json
import pickle
import shutil

import numpy as np
import polars as pl
import pytest
import torch
from transformers import AutoTokenizer, ModernBertConfig, ModernBertModel

import clinical_topics as ct
from clinical_topics.classifiers import label_attention, sequence_classifier
from clinical_topics.storage.manifest import MODEL_ARRAYS_FILE
from clinical_topics.text.embeddings import Encoder
from helpers.small_models import TINY_ENCODER_PATH, TOPIC_WORDS, generate_topic_texts
from helpers.tiny_encoder import HIDDEN_SIZE

TEXTS, TOPIC_IDS = generate_topic_texts(60)
LONG_TEXT = " ".join(TEXTS[:9])
SETTINGS = {
    "finetune": True,
    "encoder": TINY_ENCODER_PATH,
    "hidden": 8,
    "epochs": 1,
    "learning_rate": 0.03,
    "encoder_learning_rate": 0.001,
    "device": "cpu",
}


def make_model(**overrides):
    return ct.HBERT(**SETTINGS | overrides)


@pytest.fixture(scope="module")
def model():
    return make_model().fit(TEXTS, TOPIC_IDS)


@pytest.fixture
def short_schedule(monkeypatch):
    monkeypatch.setattr(sequence_classifier, "_MIN_BATCHES_PER_EPOCH", 4)


def test_fit_with_signal_in_last_passage_learns_it():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    texts = [f"{' '.join(rng.choice(TOPIC_WORDS[2], 200))}. {' '.join(TOPIC_WORDS[label])}." for label in y]
    fitted = make_model(batch_size=8, epochs=2, hidden=192, learning_rate=0.005).fit(texts[:60], y[:60])
    assert np.array_equal(fitted.predict(texts[60:]), y[60:])


def test_logits_equal_label_attention_over_separately_encoded_passages(model):
    embedder, _ = Encoder(TINY_ENCODER_PATH).load_on_cpu()
    passages = [passage for passage, _ in embedder.split_texts([LONG_TEXT], model.passage_tokens)[0]]
    tokenizer = AutoTokenizer.from_pretrained(TINY_ENCODER_PATH)
    network = model.network_
    states = torch.cat(
        [network.transformer(**tokenizer(text, return_tensors="pt"))[0][0] for text in passages]
    )
    states = torch.nn.functional.layer_norm(states, [HIDDEN_SIZE])
    label_vectors = network.attention(states).softmax(dim=0).T @ states
    expected = (label_vectors * network.output.weight).sum(dim=1) + network.output.bias
    assert len(passages) > 1
    np.testing.assert_allclose(model._compute_logits(ct.Corpus([LONG_TEXT]))[0], expected.detach(), atol=1e-4)


def test_scores_for_single_text_equal_batch_scores(model):
    texts = [TEXTS[0], "cough", "", None, "[**Name 1**] ___", LONG_TEXT]
    expected = model.scores(texts)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(np.vstack([model.scores([text]) for text in texts]), expected, atol=1e-4)


def test_pickled_model_from_worker_gives_same_scores(model):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).scores(TEXTS), model.scores(TEXTS))


def test_fit_changes_layers_but_not_token_embeddings(model):
    pretrained = Encoder(TINY_ENCODER_PATH).load_on_cpu()[0].model.transformers_model.state_dict()
    unchanged = [
        key for key in pretrained if np.array_equal(pretrained[key], model.arrays_[f"transformer.{key}"])
    ]
    assert unchanged == ["embeddings.word_embeddings.weight", "pooler.dense.weight", "pooler.dense.bias"]


def test_fit_leaves_shared_encoder_cache_and_later_fits_unchanged(tmp_path, short_schedule):
    encoder = Encoder(TINY_ENCODER_PATH, 96, "float32", "cpu", ranges=True)
    expected_vectors = encoder.passages(ct.Corpus(TEXTS)).vectors
    corpus = ct.Corpus(TEXTS, cache=tmp_path)
    expected_scores = make_model().fit(corpus[:40], TOPIC_IDS[:40]).scores(corpus)
    make_model(random_state=1).fit(corpus[20:], TOPIC_IDS[20:] == 0)
    np.testing.assert_array_equal(
        make_model().fit(corpus[:40], TOPIC_IDS[:40]).scores(corpus), expected_scores
    )
    assert list(tmp_path.iterdir()) == []
    np.testing.assert_array_equal(encoder.passages(corpus).vectors, expected_vectors)


def test_backward_on_long_chunk_recomputes_layers_with_same_gradient(model, monkeypatch):
    network = model._build_network(model.arrays_, 3).train()
    batch = model._make_sequences(ct.Corpus([LONG_TEXT, TEXTS[0]]), np.eye(3)[:2])
    layer = network.transformer.encoder.layer[0].intermediate.dense
    calls = []
    layer.register_forward_pre_hook(lambda *_: calls.append(None))
    gradients = []
    for max_tokens, expected_call_count in [(10_000, 1), (100, 3)]:
        monkeypatch.setattr(label_attention, "_MAX_STORED_TOKENS", max_tokens)
        torch.manual_seed(0)
        network.backward(batch)
        gradients.append(layer.weight.grad.clone())
        assert len(calls) == expected_call_count
    assert gradients[0].any()
    torch.testing.assert_close(*gradients)


def write_modernbert(directory):
    tokenizer = AutoTokenizer.from_pretrained(TINY_ENCODER_PATH, model_max_length=8192)
    token_ids = dict.fromkeys(["bos_token_id", "cls_token_id"], 2) | dict.fromkeys(
        ["eos_token_id", "sep_token_id"], 3
    )
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = ModernBertConfig(vocab_size=len(tokenizer), pad_token_id=0, **token_ids, **sizes)
    ModernBertModel(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def test_modernbert_reads_long_passages_and_loads_without_its_directory(
    tmp_path, caplog, short_schedule, monkeypatch
):
    monkeypatch.setattr(label_attention, "_MAX_STORED_TOKENS", 0)
    directory = write_modernbert(tmp_path / "private-directory")
    fitted = make_model(encoder=directory, passage_tokens=8192).fit(TEXTS, TOPIC_IDS)
    texts = [" ".join(TEXTS[:30]), TEXTS[0]]
    tokens = fitted._make_sequences(ct.Corpus(texts))
    assert tokens.lengths.tolist() == [30 * 31 + 2, 31 + 2]
    assert np.count_nonzero(tokens.items < 0) == 2
    fitted.save(tmp_path / "model")
    shutil.rmtree(directory)
    np.testing.assert_array_equal(ct.load(tmp_path / "model").scores(texts), fitted.scores(texts))
    assert "can memorise" in caplog.text
    assert b"private-directory" not in (tmp_path / "model" / MODEL_ARRAYS_FILE).read_bytes()
    with pytest.raises(ct.InputError, match="contains its fine-tuned encoder"):
        ct.load(tmp_path / "model", encoder=TINY_ENCODER_PATH)


def test_load_with_architecture_that_is_not_a_model_raises(model):
    config = np.frombuffer(json.dumps({"architectures": ["pipeline"]}).encode(), np.uint8)
    with pytest.raises(ct.InputError, match="no model 'pipeline'"):
        model._build_network(model.arrays_ | {"transformer_config": config}, 3)


def test_explain_text_ranks_label_sentence_first(model):
    text = f"{TEXTS[2]} {TEXTS[0]}"
    first = model.explain_text(text)["0"].sentences[0]
    assert text[first.start : first.end] == TEXTS[0]


def test_evaluate_describes_finetuning_in_methods(tmp_path, short_schedule):
    texts, topic_ids = generate_topic_texts(150)
    dataset = ct.read_dataset(pl.DataFrame({"text": texts, "heart": topic_ids == 0}), labels=["heart"])
    ct.evaluate(dataset, {"tuned": make_model()}, seeds=1, jobs=1, output_directory=tmp_path / "study")
    assert "For tuned, the encoder, except" in (tmp_path / "study" / "report" / "methods.txt").read_text()


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("encoder", "vectors.parquet"), ("finetune", "yes"), ("encoder_learning_rate", 0)],
)
def test_validate_parameters_with_invalid_value_names_parameter(parameter, value):
    with pytest.raises(ct.InputError, match=parameter):
        make_model(**{parameter: value}).validate_parameters()
