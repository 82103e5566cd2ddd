import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.optimize import nnls

from clinical_topics import HDDM, Corpus
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.topics.hddm.anchors import select_anchors
from clinical_topics.topics.hddm.projection import (
    compute_gram_matrix,
    estimate_redundancy,
    minimize_nonnegative,
)
from clinical_topics.topics.hddm.training import _restore_pinned_counts


def generate_template_presence(row_count=2000):
    """Return 20 terms that occur together, then 3 independent terms, one in every row and one in none."""
    rng = np.random.default_rng(0)
    template = np.repeat(rng.random((row_count, 1)) < 0.3, 20, axis=1)
    columns = [template, rng.random((row_count, 3)) < 0.3, np.ones((row_count, 1)), np.zeros((row_count, 1))]
    return sparse.csr_array(np.hstack(columns).astype(np.float32))


def test_estimate_redundancy_counts_terms_that_occur_together():
    redundancy = estimate_redundancy(generate_template_presence(), np.random.default_rng(0))
    np.testing.assert_allclose(redundancy, [20] * 20 + [1] * 5, rtol=0.4)


def test_select_anchors_takes_one_term_of_template():
    anchors = select_anchors(generate_template_presence()[:, :23], 4, np.random.default_rng(0))
    assert sorted(anchors)[0] < 20
    assert sorted(anchors)[1:] == [20, 21, 22]


def test_select_anchors_with_more_topics_than_terms_repeats_terms():
    anchors = select_anchors(generate_template_presence()[:, 20:23], 6, np.random.default_rng(0))
    assert sorted(anchors) == [0, 0, 1, 1, 2, 2]


def test_minimize_nonnegative_matches_scipy():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(30, 8)).astype(np.float32)
    targets = rng.normal(size=(5, 30)).astype(np.float32)
    solutions = np.ones((5, 8), np.float32)
    minimize_nonnegative(compute_gram_matrix(columns, 0), targets @ columns, solutions, 100)
    np.testing.assert_allclose(solutions, [nnls(columns, target)[0] for target in targets], atol=1e-4)


def test_restore_pinned_counts_keeps_minimum_and_frequency():
    word_counts = torch.tensor([[0.0, 6, 2]])
    _restore_pinned_counts(word_counts, torch.tensor([[4.0, 0, 0]]), torch.tensor([[8.0]]))
    assert word_counts.tolist() == [[4, 3, 1]]


@pytest.fixture(scope="module")
def staged_reports():
    """Return long reports on one of 4 organs, and whether each states a stage, which takes two tokens."""
    rng = np.random.default_rng(0)
    organ_counts = rng.poisson(20, (400, 40)) * (np.arange(40) // 10 == np.arange(400)[:, None] % 4)
    has_stage = rng.random((400, 1)) < 0.3
    counts = sparse.csr_array(np.hstack([organ_counts, has_stage, has_stage]).astype(np.float32))
    return Corpus.from_counts(counts, [*(f"organ{index}" for index in range(40)), "pt3", "serosa"]), has_stage


def test_fit_gives_terms_stated_once_a_topic_that_detects_them(staged_reports):
    corpus, has_stage = staged_reports
    model = HDDM((2, 5), steps=100).fit(corpus[:300])
    topic = 2 + model.components_[2:, model.vocabulary_["pt3"]].argmax()
    assert set(model.top_words(2)[topic]) == {"pt3", "serosa"}
    features = model.transform(corpus[300:])
    assert compute_auc(has_stage[300:], features[:, [topic]]) == 1
    assert features[has_stage[300:, 0], topic].min() > 3 * 0.01  # The two tokens are 1% of a report.


def test_transform_without_projection_returns_token_shares(staged_reports):
    corpus = staged_reports[0]
    model = HDDM((2, 5), steps=10, projection=False).fit(corpus)
    np.testing.assert_array_equal(model.transform(corpus), model.infer_proportions(model.count_words(corpus)))
