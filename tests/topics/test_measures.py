import numpy as np
import pytest

from clinical_topics import LDA
from clinical_topics.topics import measures
from helpers.small_models import generate_topic_texts, make_small_model

TEXTS = generate_topic_texts()[0]
TEST_TEXTS = generate_topic_texts(seed=1)[0]


@pytest.fixture
def model():
    return make_small_model("lda").fit(TEXTS)


@pytest.fixture
def rooted_model(model):
    """The same three topics, as the children of a root that has every word."""
    infer_leaves = model.infer_proportions
    model.components_ = np.vstack([model.components_.mean(axis=0), model.components_])
    model.levels_ = np.array([0, 1, 1, 1])
    model.parents_ = np.array([-1, 0, 0, 0])
    model.infer_proportions = lambda counts: np.hstack([np.ones((counts.shape[0], 1)), infer_leaves(counts)])
    return model


def test_completion_perplexity_equals_word_count_per_topic(model):
    assert measures.completion_perplexity(LDA(1).fit(TEXTS), TEST_TEXTS) == pytest.approx(30, rel=0.02)
    assert measures.completion_perplexity(model, TEST_TEXTS) == pytest.approx(10, rel=0.02)


def test_perplexity_of_memorising_model_is_low_only_by_reconstruction():
    rng = np.random.default_rng(0)
    words = [f"w{i}" for i in range(20)]
    training, test = ([" ".join(rng.choice(words, 6)) for _ in range(1000)] for _ in range(2))
    model = LDA(20, sweeps=1).fit(training)
    single_word_topics = (np.eye(20) * 0.98 + 0.001).astype(np.float32)
    arrays = model.arrays_ | {"components": single_word_topics, "prior": np.full(20, 0.1)}
    model.set_fitted_state(model.words_, arrays)
    assert measures.reconstruction_perplexity(model, test) < 10
    assert measures.completion_perplexity(model, test) > 20


def test_quality_and_stability_of_recovered_topics_are_near_one(model):
    [level] = measures.topic_quality(model, TEXTS, pool=0)
    assert (level.topics, level.diversity) == (3, 1)
    assert level.quality > 0.95
    reseeded = make_small_model("lda", random_state=1).fit(TEXTS)
    assert measures.stability([model, reseeded]) == pytest.approx(1, abs=0.01)
    assert measures.stability([model, LDA(1).fit(TEXTS)]) == pytest.approx(3**-0.5 / 3, abs=0.02)


def test_tree_quality_counts_dead_and_duplicate_topics(model):
    arrays = {"components": model.components_[[0, 1, 2, 0]], "prior": np.array([0.1, 0.1, 0.1, 1e-6])}
    model.set_fitted_state(model.words_, arrays | {"levels": np.zeros(4, int)})
    quality = measures.tree_quality(model, TEXTS)
    assert (quality.dead, quality.duplicates) == (1, 1)


def test_completion_perplexity_scores_every_level_in_mixture(rooted_model):
    assert measures.completion_perplexity(rooted_model, TEST_TEXTS) == pytest.approx(10, rel=0.02)
    rooted_model.mixture = lambda counts: rooted_model.infer_proportions(counts) / 2
    expected = 1 / (0.5 / 10 + 0.5 / 30)
    assert measures.completion_perplexity(rooted_model, TEST_TEXTS) == pytest.approx(expected, rel=0.02)


def test_tree_quality_with_single_root_has_no_parent_coherence(rooted_model):
    assert np.isnan(measures.tree_quality(rooted_model, TEXTS).parent_coherence)


def test_reconstruction_perplexity_by_document_weights_documents_equally():
    model = LDA(1, smoothing=1e-6).fit(["cough cough cough fever"] * 3)
    texts = ["cough " * 9, "fever", ""]
    assert measures.reconstruction_perplexity(model, texts) == pytest.approx(0.75**-0.9 * 0.25**-0.1)
    by_document = measures.reconstruction_perplexity(model, texts, by_document=True)
    assert by_document == pytest.approx((0.75 * 0.25) ** -0.5)
