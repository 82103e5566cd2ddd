import sys

import numpy as np
import pytest

from clinical_topics import LDA, TFIDF, InputError, TextClassifier, load
from clinical_topics.config import Config, make_classifier
from clinical_topics.estimators import registry
from clinical_topics.estimators.featurizer import Featurizer
from clinical_topics.estimators.registry import get_model_class, register_model
from helpers.small_models import generate_topic_texts
from helpers.third_party_models import CentroidClassifier, KeywordCounts, NMFTopics

TEXTS, TOPIC_IDS = generate_topic_texts(90)


@pytest.fixture(autouse=True)
def isolate_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered_classes", {})
    for model_class in KeywordCounts, NMFTopics, CentroidClassifier:
        monkeypatch.setattr(model_class, "name", model_class.name)


@pytest.mark.parametrize("model_class", [KeywordCounts, NMFTopics, CentroidClassifier])
def test_registered_model_after_save_and_load_gives_same_scores(model_class, tmp_path):
    register_model("custom", model_class)
    model = make_classifier("custom", Config(), 0).fit(TEXTS, TOPIC_IDS)
    assert (model.predict(TEXTS) == TOPIC_IDS).all()
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").scores(TEXTS), model.scores(TEXTS))


def test_registered_model_with_word_list_parameter_keeps_it_as_one_value(tmp_path):
    register_model("keywords", KeywordCounts)
    KeywordCounts(["heart", "lung"]).fit(TEXTS).save(tmp_path / "model")
    assert load(tmp_path / "model").fit(TEXTS).get_feature_names_out().tolist() == ["heart", "lung"]


def test_load_with_unregistered_subclass_raises_until_registered(tmp_path):
    class BinaryTFIDF(TFIDF):
        pass

    BinaryTFIDF().fit(TEXTS).save(tmp_path / "model")
    with pytest.raises(InputError, match=r"no model 'BinaryTFIDF'.*register_model"):
        load(tmp_path / "model")
    register_model("BinaryTFIDF", BinaryTFIDF)
    assert type(load(tmp_path / "model")) is BinaryTFIDF


@pytest.mark.parametrize("name", ["unimported_module", "unimported_module:Model", "unimported_module.Model"])
def test_load_with_module_name_in_manifest_does_not_import_it(name, tmp_path, monkeypatch):
    (tmp_path / "unimported_module.py").write_text("class Model: ...")
    monkeypatch.syspath_prepend(tmp_path)
    TFIDF().fit(TEXTS).save(tmp_path / "model", model=name)
    with pytest.raises(InputError, match="There is no model"):
        load(tmp_path / "model")
    assert "unimported_module" not in sys.modules


def test_get_model_class_with_entry_point_loads_installed_model(tmp_path, monkeypatch):
    distribution = tmp_path / "plugin-1.0.dist-info"
    distribution.mkdir()
    (distribution / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    entry_points = "[clinical_topics.models]\nnmf = helpers.third_party_models:NMFTopics\n"
    (distribution / "entry_points.txt").write_text(entry_points)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="stack, nmf;"):
        get_model_class("nnf")
    assert get_model_class("nmf+umls") is NMFTopics
    assert NMFTopics.name == "nmf"


class FeaturizerWithReservedParameter(KeywordCounts):
    def __init__(self, model="bert"):
        self.model = model


@pytest.mark.parametrize(
    ("name", "model_class", "message"),
    [
        ("lda", NMFTopics, "built-in model"),
        ("../nmf", NMFTopics, "letters, digits"),
        ("nmf+umls", NMFTopics, "letters, digits"),
        ("custom", NMFTopics(), "must be a subclass"),
        ("custom", LDA, "already the model 'lda'"),
        ("custom", Featurizer, "must implement _fit"),
        ("custom", FeaturizerWithReservedParameter, "'model' .* is reserved"),
    ],
)
def test_register_model_with_invalid_arguments_raises(name, model_class, message):
    with pytest.raises(InputError, match=message):
        register_model(name, model_class)


@pytest.mark.parametrize("model", [TFIDF(), TextClassifier(TFIDF())], ids=repr)
def test_provenance_survives_load_and_save_and_is_reset_by_fit(model, tmp_path):
    provenance = {"input": {"name": "cohort"}, "synthetic": True}
    model.fit(TEXTS, TOPIC_IDS).provenance_ = provenance
    model.save(tmp_path / "first")
    load(tmp_path / "first").save(tmp_path / "second")
    loaded = load(tmp_path / "second")
    assert loaded.provenance_ == provenance
    assert "synthetic" in loaded._repr_html_()
    assert loaded.fit(TEXTS, TOPIC_IDS).provenance_ == {}


def test_load_with_wrong_kind_raises(tmp_path):
    TFIDF().fit(TEXTS).save(tmp_path / "model")
    with pytest.raises(InputError, match="not a predictor"):
        load(tmp_path / "model", kind="predictor")
