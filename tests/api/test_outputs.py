"""Fitting models and writing row-level outputs from Python."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import clinical_topics as ct
from clinical_topics.api.inputs import InputReader


def test_write_features_objects_and_paths_give_equal_tables(notes):
    notes.write_csv("notes.csv")
    model = ct.fit_featurizer(notes, "lda", topics=3, output_directory="model")
    ct.write_features("model", "notes.csv", "paths.parquet", keep="patient_id")
    dataset = ct.read_dataset(notes, with_labels=False)
    summary = ct.write_features(model, dataset, "objects.parquet", keep=["patient_id"])
    assert (summary.document_count, summary.empty_document_count) == (120, 0)
    assert_frame_equal(pl.read_parquet(summary.path), pl.read_parquet("paths.parquet"))


def test_write_features_guided_model_reads_the_datasets_groups(notes):
    dataset = ct.read_dataset(notes, labels="angina")
    model = ct.fit_featurizer(dataset, ct.GuidedHDDM(3, steps=20))
    features = pl.read_parquet(ct.write_features(model, dataset, "features.parquet").path)
    expected = model.transform(dataset.texts, groups=dataset.groups)
    np.testing.assert_allclose(features.select("^topic_.*$"), expected, atol=1e-6)

    ungrouped = ct.read_dataset(notes.drop("patient_id"), labels="angina")
    with pytest.raises(ct.InputError, match="needs each row's patient_id"):
        ct.write_features(model, ungrouped, "features.parquet")
    assert ct.write_features(model, ungrouped, "features.parquet", group="none").document_count == 120


@pytest.mark.parametrize(("seed", "expected"), [(None, 7), (2, 2)])
def test_fit_featurizer_seed_overrides_random_state_only_if_given(notes, seed, expected):
    template = ct.LDA(2, random_state=7)
    assert ct.fit_featurizer(notes, template, seed=seed).random_state == expected
    assert not hasattr(template, "components_")


def test_write_predictions_after_save_keeps_synthetic_warning(notes):
    ct.write_database("mimic", 150)
    ct.build_cohort("mimic", "phenotypes-24h", "cohort")
    ct.train_classifier(ct.read_dataset("cohort"), "tfidf").save("predictor")
    assert "trained on synthetic data" in ct.write_predictions("predictor", notes, "out.parquet").description


@pytest.mark.parametrize(
    ("model", "message"), [(ct.LDA(2), "result of fit_featurizer"), (None, "result of fit_featurizer")]
)
def test_write_features_unfitted_model_raises(notes, model, message):
    with pytest.raises(ct.InputError, match=message):
        ct.write_features(model, notes, "features.parquet")
    assert list(Path().iterdir()) == []


def test_write_topics_text_directory_writes_the_page(notes):
    Path("texts").mkdir()
    for note_id, text in notes["doc_id", "text"].rows():
        Path("texts", f"{note_id}.txt").write_text(text)
    page = ct.write_topics(ct.fit_featurizer("texts", "lda", topics=3), "texts", "explorer")
    assert "creatinine" in page.read_text("utf-8")


def test_input_reader_markup_with_mentions_requires_explicit_mode():
    notes = pl.DataFrame({"doc_id": [1], "text": ["<p>Has fever</p>"]})
    mentions = pl.DataFrame(
        {"doc_id": [1], "start": [7], "end": [12], "cui": ["C0015967"], "text": ["fever"]}
    )
    with pytest.raises(ct.InputError, match="--markup strip"):
        _ = InputReader(notes, {}, mentions).mentions
    with pytest.raises(ct.InputError, match="Row 1 of"):
        _ = InputReader(notes, {"markup": "strip"}, mentions).mentions
    assert isinstance(InputReader(notes, {"markup": "keep"}, mentions).mentions, ct.Mentions)
