"""Behaviour specific to WHAI, SawETM and HNTM. The contract suite tests the rest."""

from functools import cache

import numpy as np
import pytest
import torch
from scipy import sparse, stats

from clinical_topics import InputError
from clinical_topics.neural import CPU, use_torch_seed
from clinical_topics.neural.sparse import SparseCounts
from clinical_topics.topics.variational.gamma_network import Weibull
from clinical_topics.topics.variational.hntm import find_nearest_neighbours
from clinical_topics.topics.variational.whai import LoadingSampler, compute_augmented_counts
from helpers.small_models import TOPIC_WORDS, generate_topic_texts, make_small_model

LEAVES = [words[start : start + 5] for words in TOPIC_WORDS[:2] for start in (0, 5)]


@cache
def fit_on_tree_texts(name):
    """Fit on two branches of two leaves. A text has one leaf's words, and some of its sibling's."""
    rng = np.random.default_rng(0)
    texts = [
        " ".join([*rng.choice(LEAVES[leaf], 24), *rng.choice(LEAVES[leaf ^ 1], rng.integers(12))])
        for leaf in np.arange(160) % 4
    ]
    model = make_small_model(name, topics=(2, 4), hidden=32, steps=160 if name == "sawetm" else 80)
    return model.fit(texts), texts


@pytest.mark.parametrize("name", ["whai", "sawetm", "hntm"])
def test_fit_recovers_generating_tree(name):
    model, texts = fit_on_tree_texts(name)
    word_sets = [frozenset(words) for words in model.top_words(5, pool=0)]
    parents = [model.parents_[word_sets.index(frozenset(leaf), 2)] for leaf in LEAVES]
    assert parents in ([0, 0, 1, 1], [1, 1, 0, 0])
    assert model.transform(texts[:4])[:, :2].argmax(axis=1).tolist() == parents


def test_weibull_samples_and_divergence_match_scipy():
    posterior = Weibull(torch.tensor([1.7]), torch.tensor([2.0]))
    reference = stats.weibull_min(1.7, scale=float(posterior.log_scale.exp()))
    assert reference.mean() == pytest.approx(2.0)
    expected = -reference.entropy() - reference.expect(lambda x: stats.gamma.logpdf(x, 0.4, scale=1 / 3))
    divergence = posterior.compute_divergence(torch.tensor(0.4), torch.tensor(3.0).log())
    assert float(divergence) == pytest.approx(expected, 1e-4)
    with use_torch_seed(0, CPU):
        samples = Weibull(torch.full((5000,), 1.7), torch.full((5000,), 2.0)).draw_sample()
    assert stats.kstest(samples, reference.cdf).pvalue > 0.01


def test_augmented_counts_pass_only_table_counts_to_upper_level():
    counts = SparseCounts.from_scipy(sparse.csr_array(np.array([[2, 2, 1]], np.float32)), CPU)
    thetas = [torch.tensor([[4.0]]), torch.tensor([[1.0, 1.0]])]
    loadings = [torch.tensor([[0.25], [0.75]]), torch.tensor([[0.5, 0.0], [0.5, 0.5], [0.0, 0.5]])]
    upper, finest = compute_augmented_counts(counts, thetas, loadings)
    np.testing.assert_allclose(finest, [[2, 0], [1, 1], [0, 1]])
    np.testing.assert_allclose(upper[:, 0], [1 + 1 / 2 + 1 / 3, 1 + 3 / 4], rtol=1e-4)


def test_loading_sampler_converges_to_dirichlet_posterior():
    counts = torch.tensor([[60.0], [30.0], [7.0]]).repeat(1, 4000)
    sampler = LoadingSampler(smoothing=1)
    sampler.sample, sampler.average = torch.full((2, *counts.shape), 1 / 3)
    with use_torch_seed(0, CPU):
        for _ in range(200):
            sampler.update_sample(counts.clone(), 0.05)
    posterior = stats.dirichlet([61, 31, 8])
    np.testing.assert_allclose(sampler.average.mean(dim=1), posterior.mean(), atol=0.003)
    np.testing.assert_allclose(sampler.sample.var(dim=1), posterior.var(), rtol=0.1)


def test_hntm_propagates_proportions_upward_and_mixes_every_level():
    model, texts = fit_on_tree_texts("hntm")
    features = model.transform(texts)
    dependency = model._network.compute_dependencies()[0].detach().numpy()
    np.testing.assert_allclose(features[:, :2], features[:, 2:] @ dependency, atol=1e-6)
    mixture = model.mixture(model.count_words(texts))
    np.testing.assert_allclose(mixture.sum(axis=1), 1, atol=1e-5)
    assert mixture[:, :2].sum(axis=1).min() > 0


def test_hntm_manifold_term_reduces_distance_between_neighbours():
    vectors = torch.nn.functional.normalize(torch.tensor([[3.0, 1, 0], [0, 0, 2], [5, 0, 0], [0, 1, 4]]))
    assert find_nearest_neighbours(vectors).tolist() == [2, 3, 0, 1]
    texts, _ = generate_topic_texts()
    unregularised, regularised = (
        make_small_model("hntm", manifold=weight).fit_transform(texts)[::3, 2:] for weight in (0, 100)
    )
    assert regularised.std(axis=0).sum() < unregularised.std(axis=0).sum() / 2


@pytest.mark.parametrize(
    ("name", "parameter"), [("whai", "smoothing"), ("sawetm", "kl_weight"), ("hntm", "manifold")]
)
def test_validate_parameters_rejects_negative_weight(name, parameter):
    with pytest.raises(InputError, match=f"{name}: {parameter} must be"):
        make_small_model(name, **{parameter: -1}).validate_parameters()
