import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from clinical_topics import NBLR, Corpus, load
from clinical_topics.classifiers.stack import Stack, fit_weights
from clinical_topics.classifiers.stack_members import compute_cross_fitted_logits, fit_embedding_member
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.text.embeddings.passages import normalize_rows


def test_fit_embedding_member_with_many_notes_per_patient_saves_no_patient_vector():
    rng = np.random.default_rng(0)
    patient_vectors = rng.normal(size=(30, 64))
    groups = np.repeat(np.arange(30), 15)
    vectors = normalize_rows(patient_vectors[groups] + rng.normal(0, 0.05, (len(groups), 64)))
    labels = (groups % 2)[:, None].astype(float)
    arrays = fit_embedding_member(vectors, labels, (vectors, labels), groups, rng)
    cosines = normalize_rows(vectors - arrays["centre"]) @ arrays["anchors"].T
    assert cosines.max() < 0.8


def test_fit_weights_with_simulated_members_recovers_true_weights():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (3000, 4, 3))
    y = (rng.random((3000, 4)) < expit(logits @ [0.8, 0.3, 0] - 1)).astype(float)
    weights, intercepts = fit_weights(logits, y)
    assert weights == pytest.approx([0.8, 0.3, 0], abs=0.05)
    assert intercepts == pytest.approx([-1] * 4, abs=0.15)


def test_stack_without_embeddings_needs_no_encoder_and_learns_an_interaction(tmp_path):
    counts = (np.random.default_rng(0).random((900, 20)) < 0.5).astype(float)
    corpus = Corpus.from_counts(sparse.csr_array(counts), [f"w{i}" for i in range(20)])
    y = counts[:, :1] != counts[:, 1:2]
    model = Stack(2, steps=4, embeddings=False, encoder=tmp_path / "absent").fit(corpus[:700], y[:700])
    assert list(model.weights_) == ["topics", "words", "nblr", "trees"]
    assert "encoder" not in model.get_settings()
    assert compute_auc(y[700:], NBLR().fit(corpus[:700], y[:700]).scores(corpus[700:])) < 0.65
    assert compute_auc(y[700:], model.scores(corpus[700:])) > 0.9
    model.save(tmp_path / "saved")
    np.testing.assert_array_equal(load(tmp_path / "saved").scores(corpus), model.scores(corpus))


def test_compute_cross_fitted_logits_with_patient_specific_words_scores_chance():
    rng = np.random.default_rng(0)
    patients = np.arange(900) // 3
    patient_words = sparse.random_array((300, 3000), density=0.01, rng=rng).sign().tocsr()[patients]
    counts = (patient_words + sparse.random_array((900, 3000), density=0.003, rng=rng).sign()).astype("f")
    corpus = Corpus.from_counts(counts, [f"w{i}" for i in range(3000)], patients)
    labels = (rng.random((300, 8)) < 0.4)[patients].astype(float)
    logits = compute_cross_fitted_logits(counts, LabeledCorpus(corpus, labels), np.ones(3000, "f"), C=10)
    assert compute_auc(labels, logits).mean() == pytest.approx(0.5, abs=0.05)
