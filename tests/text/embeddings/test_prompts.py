import shutil

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from clinical_topics import HBERT, Corpus, InputError, Stack, load
from clinical_topics.estimators.encoder_source import EncoderSource
from clinical_topics.text.embeddings import Encoder
from helpers.small_models import generate_topic_texts, make_small_model

TEXTS = ["chest pain and cough", "urine sodium"]


def assert_prompt_applied(encoder, plain_directory, prompt):
    expected = SentenceTransformer(plain_directory).encode([prompt + text for text in TEXTS])
    np.testing.assert_allclose(encoder.passages(Corpus(TEXTS)).vectors, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("prompts", "setting", "expected"),
    [
        ({"query": "lung. ", "document": "renal. "}, None, "renal. "),
        ({"query": "lung. ", "passage": "renal. "}, None, "renal. "),
        ({"query": "lung. "}, None, ""),
        ({"document": "renal. "}, "heart. ", "heart. "),
        ({"document": "renal. "}, "", ""),
    ],
)
def test_encoder_with_declared_prompts_applies_document_prompt(
    encoder_path, tmp_path, prompts, setting, expected
):
    SentenceTransformer(encoder_path, prompts=prompts).save(str(tmp_path), create_model_card=False)
    assert_prompt_applied(Encoder(str(tmp_path), precision="float32", prompt=setting), encoder_path, expected)


def test_encoder_with_empty_prompt_overrides_default_prompt(encoder_path, tmp_path):
    model = SentenceTransformer(encoder_path, prompts={"note": "renal. "}, default_prompt_name="note")
    model.save(str(tmp_path), create_model_card=False)
    assert_prompt_applied(Encoder(str(tmp_path), precision="float32", prompt=""), encoder_path, "")


@pytest.mark.parametrize(
    ("name", "card_title", "expected"),
    [
        ("e5-small-v2", None, "query: "),
        ("multilingual-e5-large", None, "query: "),
        ("encoder", "E5-base-v2", "query: "),
        ("multilingual-e5-large-instruct", None, ""),
        ("mode5-small", "A model", ""),
    ],
)
def test_encoder_named_e5_applies_query_prompt(encoder_path, tmp_path, name, card_title, expected):
    directory = shutil.copytree(encoder_path, tmp_path / name)
    if card_title:
        (directory / "README.md").write_text(f"---\nlicense: mit\n---\n\n# {card_title}\n")
    assert_prompt_applied(Encoder(str(directory), precision="float32"), encoder_path, expected)


def test_load_with_renamed_encoder_applies_recorded_prompt(encoder_path, tmp_path):
    texts, _ = generate_topic_texts()
    model = make_small_model("tsntm", encoder=shutil.copytree(encoder_path, tmp_path / "e5-small-v2")).fit(
        texts
    )
    model.save(tmp_path / "model")
    assert model.fitted_on_["encoder_prompt"] == "query: "
    loaded = load(tmp_path / "model", encoder=encoder_path)
    np.testing.assert_array_equal(loaded.transform(TEXTS), model.transform(TEXTS))
    loaded.prompt = "passage: "
    with pytest.raises(InputError, match="fitted on other vectors"):
        loaded.transform(TEXTS)


@pytest.mark.parametrize(
    "model",
    [
        make_small_model("bertopic"),
        make_small_model("bertopic-rnet"),
        make_small_model("tsntm", encoder="name"),
        HBERT(),
        Stack(),
    ],
)
def test_prompt_setting_reaches_encoder_and_is_validated(model):
    model.set_params(prompt="renal. ").validate_parameters()
    assert EncoderSource(model).make_encoder().prompt == "renal. "
    with pytest.raises(InputError, match="prompt must be a string"):
        model.set_params(prompt=True).validate_parameters()
