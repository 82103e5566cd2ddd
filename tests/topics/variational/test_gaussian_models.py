"""Behaviour specific to GSM, ETM and TSNTM. The contract suite tests the rest."""

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.distributions import Normal, kl_divergence

from clinical_topics import Corpus, InputError, load
from clinical_topics.topics.measures import completion_perplexity
from clinical_topics.topics.variational.network import GaussianPosterior
from clinical_topics.topics.variational.tsntm_tree import LATENT_SIZE, StickBreakingTree, _break_sticks
from helpers.small_models import TINY_ENCODER_PATH, TOPIC_WORDS, generate_topic_texts, make_small_model

TEXTS = generate_topic_texts()[0]
NEW_TEXTS = generate_topic_texts(50, seed=1)[0]
each_model = pytest.mark.parametrize("name", ["gsm", "etm", "tsntm"])


def test_gaussian_posterior_divergence_is_from_standard_normal():
    posterior = GaussianPosterior(4, 3).eval()
    hidden = torch.randn(5, 4)
    mean, log_variance = posterior(hidden).chunk(2, dim=1)
    z, divergence = posterior.draw_latent(hidden)
    torch.testing.assert_close(z, mean)
    expected = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum()
    torch.testing.assert_close(divergence, expected)


@each_model
def test_completion_perplexity_is_near_that_of_generating_model(name):
    model = make_small_model(name, steps=120).fit(TEXTS, validation=NEW_TEXTS[:20])
    assert 10 < completion_perplexity(model, NEW_TEXTS[20:]) < 14  # A unigram model scores 30.


@each_model
@pytest.mark.parametrize("counts", [[[3, 1]], [[2, 1]] * 4, [[2], [0], [5]]])
def test_fit_with_fewer_documents_or_words_than_topics_gives_finite_features(name, counts):
    words = ["aa", "bb"][: len(counts[0])]
    model = make_small_model(name, topics=8, steps=4, vocabulary=words)
    assert np.isfinite(model.fit_transform(Corpus.from_counts(counts, words))).all()


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("gsm", "topics", (4, 8)),
        ("etm", "steps", None),
        ("etm", "vectors", 3),
        ("etm", "kl_weight", 0),
        ("tsntm", "temperature", 0),
        ("tsntm", "encoder", ""),
    ],
)
def test_validate_parameters_names_invalid_parameter(name, parameter, value):
    with pytest.raises(InputError, match=f"{name}: {parameter} must be"):
        make_small_model(name, **{parameter: value}).validate_parameters()


@pytest.mark.parametrize("name", ["etm", "tsntm"])
def test_vector_file_initialises_unseen_word_and_is_not_needed_after_fit(name, tmp_path):
    vectors = {word: np.eye(5)[topic] for topic, words in enumerate(TOPIC_WORDS) for word in words[1:]}
    vectors["asthma"] = vectors["cough"]
    path = tmp_path / "glove.txt"
    path.write_text("".join(f"{word} {' '.join(map(str, row))}\n" for word, row in vectors.items()))
    vocabulary = [*np.ravel(TOPIC_WORDS).tolist(), "asthma"]
    model = make_small_model(name, vectors=path, vocabulary=vocabulary).fit(TEXTS)
    asthma, cough = (model.components_[-3:, model.vocabulary_[word]] for word in ("asthma", "cough"))
    assert asthma[cough.argmax()] > 10 * np.median(asthma)
    assert model.fitted_on_["words_without_vector"] == 3
    path.unlink()
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").transform(NEW_TEXTS), model.transform(NEW_TEXTS))
    with pytest.raises(InputError, match="There is no file"):
        model.fit(TEXTS)


def test_break_sticks_gives_remainder_to_last_item():
    precedes = torch.ones(3, 3).triu(1).bool()
    proportions = _break_sticks(torch.tensor([[0, 0, 0], [2, 3, 50]]).clamp(min=1).log(), precedes)
    torch.testing.assert_close(proportions, torch.tensor([[1 / 3, 1 / 3, 1 / 3], [0.5, 0.375, 0.125]]))


def test_tree_prunes_unused_branch_and_expands_overloaded_nodes():
    tree = StickBreakingTree([1, 2, 4])
    assert [tree.add_branch(parent) for parent in (0, 0, 1, 0)] == [[1, 3], [2, 4], [5], []]
    usage = torch.tensor([1, 0.95, 0.05, 0.94, 0.05, 0.01, 0])
    tree.prune_branches(usage)
    assert [nodes.tolist() for nodes in tree.find_nodes()] == [[0], [1], [3]]
    assert tree.find_nodes_to_expand(usage) == [0, 1]


def test_level_probabilities_at_lower_temperature_are_more_uniform():
    tree = StickBreakingTree([1, 2, 4])
    z = torch.randn(200, LATENT_SIZE)
    low, high = (tree.compute_level_probabilities(z, temperature).amin(dim=1) for temperature in (0.1, 1))
    assert low.mean() > 5 * high.mean()


def test_tsntm_grows_from_four_leaves_to_recover_six_topics():
    rng = np.random.default_rng(0)
    counts = sparse.csr_array(rng.poisson(4 * np.eye(6).repeat(10, axis=1)[np.arange(240) % 6]))
    corpus = Corpus.from_counts(counts, [f"w{column}" for column in range(60)])
    model = make_small_model("tsntm", topics=(3, 8), dimensions=8, hidden=16, steps=200, random_state=1)
    features = model.fit_transform(corpus)
    assert len({features[topic::6, model.levels_ == 2].mean(axis=0).argmax() for topic in range(6)}) == 6
    is_child = model.parents_[:, None] == np.flatnonzero(model.levels_ < 2)
    np.testing.assert_allclose(features @ is_child, features[:, model.levels_ < 2], atol=1e-5)
    np.testing.assert_allclose(model.mixture(model.count_words(corpus)).sum(axis=1), 1, atol=1e-5)


def test_tsntm_with_encoder_reads_embeddings_and_has_no_perplexity(tmp_path):
    model = make_small_model(
        "tsntm", encoder=TINY_ENCODER_PATH, vocabulary=[words[0] for words in TOPIC_WORDS]
    )
    model.fit(TEXTS, validation=NEW_TEXTS).save(tmp_path / "model")
    features = load(tmp_path / "model").transform(["cough wheeze", "urine renal", ""])
    assert np.abs(features[0] - features[1]).max() > 1e-3  # Their counts are equal.
    np.testing.assert_allclose(model.transform(["urine renal"])[0], features[1], atol=1e-2)
    assert not model.get_model_tags().supports_perplexity
    with pytest.raises(InputError, match="no perplexity"):
        completion_perplexity(model, NEW_TEXTS)
    assert "encoder" not in make_small_model("tsntm").get_settings()
