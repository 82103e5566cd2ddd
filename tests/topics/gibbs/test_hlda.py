"""Hierarchical LDA: its sampler against the exact posterior, and the trees that it recovers."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.special import digamma, gammaln
from scipy.stats import dirichlet_multinomial

from clinical_topics import HLDA, Corpus, InputError
from clinical_topics.threads import limit_threads
from clinical_topics.topics.gibbs import hlda_sampler
from clinical_topics.topics.measures import completion_perplexity
from helpers.small_models import TOPIC_WORDS, generate_topic_texts

ALPHA = 0.5
ETA = 0.3
GAMMA = 0.7
PATHS = np.array([[0, 1 + leaf // 3, 3 + leaf] for leaf in range(6)])  # Two branches of three leaves.


def generate_path_corpus(row_count, seed):
    """Return documents of 60 tokens from one path each, and their leaves. Each node has 10 distinct words."""
    rng = np.random.default_rng(seed)
    leaves = np.arange(row_count) % len(PATHS)
    node_weights = np.einsum("dl,dln->dn", rng.dirichlet([2, 2, 2], row_count), np.eye(9)[PATHS[leaves]])
    counts = sparse.csr_array(rng.multinomial(60, np.repeat(node_weights, 10, axis=1) / 10))
    return Corpus.from_counts(counts, [f"n{node}w{word}" for node in range(9) for word in range(10)]), leaves


@pytest.fixture(scope="module")
def model():
    return HLDA((2, 20)).fit(generate_path_corpus(300, 0)[0])


def compute_joint_probability(documents, paths, token_levels):
    """Apply the chain rule, one document and one token at a time. `paths` are tuples of arbitrary labels."""
    probability = 1.0
    visits, word_counts, totals = (Counter() for _ in range(3))
    levels = iter(token_levels)
    for words, path in zip(documents, paths, strict=True):
        nodes = [path[: depth + 1] for depth in range(3)]
        for node in nodes[1:]:
            probability *= (visits[node] or GAMMA) / (visits[node[:-1]] + GAMMA)
        visits.update(nodes)
        level_counts = np.zeros(3)
        for word in words:
            level = next(levels)
            node = nodes[level]
            probability *= (level_counts + ALPHA)[level] / (level_counts + ALPHA).sum()
            probability *= (word_counts[node, word] + ETA) / (totals[node] + 2 * ETA)
            level_counts[level] += 1
            word_counts[node, word] += 1
            totals[node] += 1
    return probability


def normalize_paths(paths):
    """Relabel each node by the first document that visits it, so that isomorphic trees compare equal."""
    return tuple(tuple([other[:n] for other in paths].index(path[:n]) for n in (1, 2, 3)) for path in paths)


@pytest.mark.parametrize("level_sizes", [[1, 3, 3], [1, 2, 2]])
def test_sampler_state_frequencies_match_exact_posterior(level_sizes):
    documents = [[0, 0], [0, 1], [1]]
    assignments = product(product(range(3), repeat=2), repeat=3)
    trees = {normalize_paths([(0, *pair) for pair in assignment]) for assignment in assignments}
    expected = Counter()
    for tree, levels in product(trees, product(range(3), repeat=5)):
        if len(set(tree)) <= level_sizes[-1]:
            expected[tree, levels[0]] += compute_joint_probability(documents, tree, levels)
    counts = sparse.csr_array([np.bincount(words, minlength=2) for words in documents])
    state = hlda_sampler.initialize_sampler(counts, np.zeros((3, 3), int), level_sizes)
    rng = np.random.default_rng(0)
    actual = Counter()
    for _ in range(20_000):
        hlda_sampler.sample_paths(state, ETA, GAMMA, rng)
        hlda_sampler.sample_levels(state, ALPHA, ETA, rng)
        actual[normalize_paths(state.paths.tolist()), state.levels[0]] += 1
    assert actual.keys() == expected.keys()
    assert (
        sum(abs(actual[key] / actual.total() - expected[key] / expected.total()) for key in expected) < 0.05
    )


def test_log_likelihoods_of_long_document_exclude_its_words_and_do_not_overflow():
    other_counts, document_counts = np.random.default_rng(0).integers(0, 3000, (2, 40, 3)).astype(np.float32)
    counts = document_counts[:, 0].astype(int)
    words = np.repeat(np.arange(40, dtype=np.uint32), counts)
    word_slots = other_counts + np.outer(counts, [0, 1, 0]).astype(np.float32)
    totals = other_counts.sum(axis=0, dtype=np.float64)
    actual = np.empty(3)
    hlda_sampler._compute_log_likelihoods(words, word_slots, totals, ETA, 0, 1, actual)
    log_permutations = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    expected = dirichlet_multinomial.logpmf(counts, other_counts.T + np.float64(ETA), counts.sum())
    np.testing.assert_allclose(actual, expected - log_permutations, rtol=1e-9)


def test_fit_recovers_generating_tree_and_its_size(model):
    assert np.bincount(model.levels_).tolist() == [1, 2, 6]
    node_sets = [{int(word[1]) for word in words} for words in model.top_words(10, pool=0)]
    assert all(len(nodes) == 1 for nodes in node_sets)
    true_nodes = np.array([nodes.pop() for nodes in node_sets])
    assert sorted(true_nodes[model.paths_].tolist()) == PATHS.tolist()
    np.testing.assert_array_equal(model.parents_[model.paths_[:, 1:]], model.paths_[:, :-1])
    corpus, leaves = generate_path_corpus(60, 1)
    predicted = model.transform(corpus)[:, 3:].argmax(axis=1) + 3
    assert np.mean(true_nodes[predicted] == PATHS[leaves, -1]) > 0.95  # A text may use no word of its leaf.


def test_perplexity_mixes_every_level_and_is_near_that_of_generating_model(model):
    corpus = generate_path_corpus(240, 1)[0]
    expected = 10 * np.exp(digamma(7) - digamma(3))  # The exponent is the level proportions' mean entropy.
    np.testing.assert_allclose(model.mixture(model.count_words(corpus)).sum(axis=1), 1, atol=1e-5)
    assert expected < completion_perplexity(model, corpus) < 1.15 * expected


def test_transform_text_on_two_paths_weights_both_and_sums_children(model):
    text = " ".join(f"n{node}w{word}" for node in (0, 1, 2, 3, 8) for word in range(10))
    (features,) = model.transform([text])
    np.testing.assert_allclose(np.sort(features[3:])[-2:], 0.5, atol=0.05)
    np.testing.assert_allclose(np.bincount(model.parents_[1:], features[1:]), features[:3], atol=1e-6)


def test_fit_is_independent_of_thread_count(model):
    with limit_threads(1):
        single_threaded = HLDA((2, 20)).fit(generate_path_corpus(300, 0)[0])
    np.testing.assert_array_equal(single_threaded.components_, model.components_)


def test_fit_drops_leaf_of_single_patient():
    texts, topics = generate_topic_texts()
    patients = np.where(topics == 2, 0, np.arange(len(texts)) + 1)
    model = HLDA([3], vocabulary=np.ravel(TOPIC_WORDS).tolist()).fit(texts, groups=patients)
    assert {frozenset(words) for words in model.top_words()[1:]} == set(map(frozenset, TOPIC_WORDS[:2]))


def test_fit_on_two_patients_is_rejected():
    with pytest.raises(InputError, match="no leaf with at least 3 patients"):
        HLDA(vocabulary=["cough"], sweeps=9).fit(["cough"] * 6, groups=[0, 1] * 3)


@pytest.mark.parametrize("texts", [["cough"] * 3, ["cough fever", ""] * 50, ["cough " * 50_000, "fever"] * 3])
def test_fit_on_homogeneous_corpus_gives_small_tree(texts):
    model = HLDA(vocabulary=["cough", "fever"], sweeps=9).fit(texts)
    assert len(model.paths_) <= 2
    np.testing.assert_allclose(model.transform(texts).sum(axis=1), 3, atol=1e-5)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("topics", (8, 4)),
        ("topics", "8"),
        ("topics", range(1, 10)),
        ("gamma", 0),
        ("smoothing", 1e9),
        ("sweeps", 0),
    ],
)
def test_fit_with_invalid_parameter_names_it(parameter, value):
    with pytest.raises(InputError, match=f"hlda: {parameter} must be"):
        HLDA(**{parameter: value}).fit(["cough"])
