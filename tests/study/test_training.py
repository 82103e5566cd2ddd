import logging
from contextlib import contextmanager
from dataclasses import replace

import polars as pl
import pytest

from clinical_topics import LDA, InputError, fit_featurizer, load, train_classifier
from clinical_topics.study import training
from helpers.toy_studies import make_toy_dataset

DATASET = make_toy_dataset(synthetic=True)
SPLIT = ["train"] * 240 + ["test"] * 60


@pytest.mark.parametrize("fit_model", [fit_featurizer, train_classifier])
def test_training_with_split_omits_held_out_texts_and_saves_provenance(fit_model, tmp_path, caplog):
    texts = DATASET.texts[:240].to_list() + [f"zebra {text}" for text in DATASET.texts[240:]]
    texts[0] = texts[-1]
    with caplog.at_level(logging.INFO, "clinical_topics"):
        model = fit_model(replace(DATASET, texts=pl.Series(texts)), "tfidf", split=SPLIT)
    assert model.fitted_on_["documents"] + model.fitted_on_.get("validation_documents", 0) == 239
    assert "1 with a text that is also held out" in caplog.text
    assert "zebra" not in getattr(model, "featurizer_", model).words_
    model.save(tmp_path / "model")
    expected = {"input": {"name": "toy.csv", "split_file": "the given split"}, "synthetic": True}
    assert load(tmp_path / "model").provenance_ == expected


@pytest.mark.parametrize("fit_model", [fit_featurizer, train_classifier])
def test_training_empty_training_set_is_rejected(fit_model):
    with pytest.raises(InputError, match="training set"):
        fit_model(DATASET, "tfidf", split=["test"] * 300)


@pytest.mark.parametrize("fit_model", [fit_featurizer, train_classifier])
def test_training_holds_device_slot_during_fit(fit_model, monkeypatch):
    is_fitted = []

    @contextmanager
    def record_reservation(estimator):
        is_fitted.append(hasattr(estimator, "arrays_"))
        yield
        is_fitted.append(hasattr(estimator, "arrays_"))

    monkeypatch.setattr(training, "reserve_device", record_reservation)
    fit_model(DATASET, "tfidf")
    assert is_fitted == [False, True]


def test_train_classifier_grid_returns_selected_model_with_training_record(tmp_path):
    train_classifier(DATASET, LDA([1, 8], sweeps=50)).save(tmp_path / "predictor")
    predictor = load(tmp_path / "predictor")
    assert predictor.featurizer_.topics == 8
    assert predictor.has_seen([DATASET.texts[0], "a new note"]).tolist() == [True, False]
