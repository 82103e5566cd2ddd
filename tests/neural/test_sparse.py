import numpy as np
import torch
from scipy import sparse

from clinical_topics.neural import CPU
from clinical_topics.neural.sparse import OverlappingCounts, SparseCounts, convert_for_inference, make_batches

COUNTS = sparse.csr_array(np.array([[2, 0, 1, 0], [0, 0, 0, 0], [0, 0, 50, 3]], np.float32))


def to_dense(counts):
    shape = len(counts), counts.column_count
    return sparse.csr_array((counts.values, counts.columns, counts.offsets), shape).toarray()


def test_sparse_products_and_gradients_equal_dense_ones():
    torch.manual_seed(0)
    counts = SparseCounts.from_scipy(COUNTS, CPU)
    documents, words = (torch.rand(row_count, 5, requires_grad=True) for row_count in (3, 4))
    actual = counts.matmul(counts.values / counts.sampled_matmul(documents, words), words)
    expected = (torch.tensor(COUNTS.toarray()) / (documents @ words.T)) @ words
    torch.testing.assert_close(actual, expected)
    gradients = (
        torch.autograd.grad(result.square().sum(), [documents, words]) for result in (actual, expected)
    )
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-2)


def test_split_tokens_halves_sum_to_original():
    first, second = SparseCounts.from_scipy(COUNTS, CPU).split_tokens()
    np.testing.assert_array_equal(to_dense(first) + to_dense(second), COUNTS.toarray())
    assert 5 < first.values.sum() < 51


def test_split_tokens_follows_binomial_distribution():
    torch.manual_seed(0)
    sizes = np.array([1, 2, 7, 64, 65, 900], np.float32)
    counts = SparseCounts.from_scipy(sparse.csr_array(np.tile(sizes, (20_000, 1))), CPU)
    first_half = to_dense(counts.split_tokens()[0]).astype(float)
    np.testing.assert_allclose(first_half.mean(axis=0), sizes / 2, atol=0.02, rtol=0.003)
    np.testing.assert_allclose(first_half.var(axis=0), sizes / 4, rtol=0.05)


def test_sampled_matmul_for_every_row_length_equals_dense_product():
    torch.manual_seed(0)
    is_entry = torch.ones(11, 10).tril(-1).bool()
    counts = SparseCounts.from_scipy(sparse.csr_array(is_entry.float().numpy()), CPU)
    documents, words = (torch.rand(row_count, 37) for row_count in is_entry.shape)
    torch.testing.assert_close(counts.sampled_matmul(documents, words), (documents @ words.T)[is_entry])


def test_make_batches_dropping_unused_words_renumbers_columns():
    first, last = make_batches(COUNTS, np.array([1, 0, 2]), 2, CPU, drop_unused_words=True)
    assert (first.word_indices.tolist(), to_dense(first.counts).tolist()) == ([0, 2], [[0, 0], [2, 1]])
    assert (last.word_indices.tolist(), last.rows.tolist()) == ([2, 3], [2])


def test_convert_for_inference_near_copies_give_same_products_as_sparse_counts():
    rng = np.random.default_rng(0)
    counts = (np.arange(60) % 3 > 0) * (1 - np.eye(20, 60)) * rng.integers(1, 4, 60)
    matrix = sparse.csr_array(counts.astype(np.float32))
    actual = convert_for_inference(matrix)
    expected = SparseCounts.from_scipy(matrix, torch.device("cpu"))
    documents, words = (torch.tensor(rng.random((size, 4), np.float32)) for size in (20, 60))
    assert isinstance(actual, OverlappingCounts)
    assert not isinstance(convert_for_inference(sparse.eye_array(20, format="csr")), OverlappingCounts)
    torch.testing.assert_close(actual.matmul(actual.values, words), expected.matmul(expected.values, words))
    torch.testing.assert_close(
        actual.sampled_matmul(documents, words), expected.sampled_matmul(documents, words)
    )
