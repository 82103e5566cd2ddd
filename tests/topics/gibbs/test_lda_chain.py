from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import gammaln, softmax
from scipy.stats import chisquare, dirichlet_multinomial

from clinical_topics.threads import limit_threads
from clinical_topics.topics.gibbs.lda_chain import GibbsChain, update_prior
from clinical_topics.topics.gibbs.lda_kernel import resample_tokens, split_into_streams


def make_chain(counts, topic_count, eta, document_count=None):
    counts = sparse.csr_array(np.array(counts, np.float32))
    return GibbsChain(counts, document_count or counts.shape[0], topic_count, eta, np.random.default_rng(0))


def count_assignments(rows, assignments, shape):
    table = np.zeros(shape)
    np.add.at(table, (rows, assignments), 1)
    return table


def compute_log_joint(chain, assignments, eta):
    """Equations 2 and 3 of Griffiths and Steyvers (2004), without their constants."""
    document_topics = count_assignments(chain.documents, assignments, chain.document_topics.shape)
    word_topics = count_assignments(chain.words, assignments, chain.word_topics.shape)
    normalizers = gammaln((word_topics + eta).sum(axis=0))
    return gammaln(document_topics + chain.prior).sum() + gammaln(word_topics + eta).sum() - normalizers.sum()


@pytest.mark.parametrize(
    ("counts", "prior"),
    [
        ([[2, 1, 1, 0]], [0.3, 1, 2]),
        # Concurrent tokens see each other's topic totals late, which many unused words make negligible.
        ([[2, 0, *[0] * 300], [1, 2, *[0] * 300]], [0.4, 1.5]),
    ],
    ids=["one_document", "two_documents"],
)
def test_chain_state_frequencies_match_enumerated_posterior(counts, prior):
    chain = make_chain(counts, len(prior), eta=0.5)
    chain.prior[:] = prior
    states = list(product(range(len(prior)), repeat=len(chain.words)))
    expected = softmax([compute_log_joint(chain, state, 0.5) for state in states])
    frequencies = Counter()
    with limit_threads(1):
        for _ in range(4000):
            chain.run_sweeps(1, learn_prior=False)
            frequencies[tuple(chain.assignments)] += 1
    actual = np.array([frequencies[state] for state in states]) / frequencies.total()
    assert np.abs(actual - expected).sum() / 2 < 0.06


@pytest.mark.parametrize("topic_count", [2, 8, 13, 128, 203])
def test_kernel_draws_match_conditional_distribution(topic_count):
    """Each token has its own document and word, and the totals are too large to change."""
    rng = np.random.default_rng(0)
    token_count = 40_000
    padding = (0, -topic_count % 8)
    document_row, word_row = rng.integers(1, 6, (2, topic_count)).astype(np.float32)
    totals = rng.uniform(1e9, 2e9, topic_count)
    prior = rng.uniform(0.1, 1, topic_count).astype(np.float32)
    indices = np.arange(token_count, dtype=np.uint32)
    assignments = np.full(token_count, topic_count, np.uint16)
    tables = (np.tile(np.pad(row, padding), (token_count, 1)) for row in (document_row, word_row))
    tokens = indices, indices, assignments, split_into_streams(indices)
    resample_tokens(*tokens, *tables, totals, prior, np.float32(0.5), np.uint64(1))
    weights = (document_row + prior) * (word_row + 0.5) / totals
    actual = np.bincount(assignments, minlength=topic_count)
    assert chisquare(actual, token_count * weights / weights.sum()).pvalue > 0.001


@pytest.mark.parametrize("topic_count", [1, 5, 17])
def test_chain_tables_after_growth_count_every_token(topic_count):
    counts = np.random.default_rng(0).poisson(0.3, (101, 30))
    counts[::7] = 0
    chain = make_chain(counts, topic_count, eta=1e-6, document_count=20)
    chain.run_sweeps(3)
    np.testing.assert_array_equal(chain.word_topics.sum(axis=1), counts[:20].sum(axis=0))
    chain.rebuild_tables(101, 1e-6)
    chain.run_sweeps(6)
    np.testing.assert_array_equal(chain.document_topics.sum(axis=1), counts.sum(axis=1))
    for rows, table in ((chain.words, chain.word_topics), (chain.documents, chain.document_topics)):
        np.testing.assert_array_equal(table, count_assignments(rows, chain.assignments, table.shape))


def test_update_prior_converges_to_maximum_likelihood():
    rng = np.random.default_rng(0)
    counts = rng.multinomial(rng.integers(5, 40, 300), rng.dirichlet([0.2, 0.5, 1], 300))

    def compute_loss(log_alpha):
        return -dirichlet_multinomial.logpmf(counts, np.exp(log_alpha), counts.sum(axis=1)).sum()

    prior = np.full(3, 0.1)
    for _ in range(100):
        prior = update_prior(prior, counts.astype(np.float32))
    np.testing.assert_allclose(prior, np.exp(minimize(compute_loss, np.zeros(3)).x), rtol=1e-3)
