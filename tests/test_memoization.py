import pickle
from itertools import count

import numpy as np
import pytest
from scipy import sparse

from clinical_topics import Corpus, Tokenizer
from clinical_topics.memoization import MemoCache, memoize, open_memo_scope

CORPUS = Corpus(["cough", "fever", "rash"], groups=[1, 2, 3])


def make_call_counter(max_entries=2, key=None):
    """Return a memoized function whose result is the number of earlier cache misses."""
    calls = count()
    return memoize(max_entries, key)(lambda *_, **__: next(calls))


@pytest.mark.parametrize(
    ("value", "equal_value", "other_value"),
    [
        (1, 1, True),
        (np.zeros(2), np.zeros(4)[::2], np.zeros(2, np.int64)),
        (np.zeros((2, 1)), np.zeros((2, 1)), np.zeros((1, 2))),
        (np.array(["ab"], object), np.array(["".join("ab")], object), np.array(["ac"], object)),
        (sparse.csr_array([[1, 0]]), sparse.csr_array([[1, 0]]), sparse.csr_array([[0, 1]])),
        ({"lung": ["cough"]}, {"lung": ["cough"]}, {"lung": ["wheeze"]}),
        (Tokenizer(exclude=["ann"]), Tokenizer(exclude=["ann"]), Tokenizer(exclude=["bob"])),
        (CORPUS[[0, 1]], CORPUS[[1, 0]][[1, 0]], CORPUS[[0, 2]]),
        (CORPUS, CORPUS, CORPUS.with_groups([1, 1, 3])),
        (CORPUS, CORPUS, CORPUS.as_new_patients()),
        (CORPUS, CORPUS, Corpus(["cough", "fever", "stent"], groups=[1, 2, 3])),
    ],
)
def test_memoize_reuses_result_only_for_equal_arguments(value, equal_value, other_value):
    count_calls = make_call_counter()
    with open_memo_scope():
        assert [count_calls(each) for each in (value, equal_value, other_value)] == [0, 0, 1]


def test_memoize_outside_scope_or_without_key_caches_nothing():
    count_calls = make_call_counter(key=lambda value: value)
    assert [count_calls(1), count_calls(1)] == [0, 1]
    with open_memo_scope():
        assert [count_calls(None), count_calls(None)] == [2, 3]


def test_memoize_full_cache_evicts_least_recently_used():
    count_calls = make_call_counter()
    with open_memo_scope():
        assert [count_calls(name) for name in "abacab"] == [0, 1, 0, 2, 0, 3]


def test_memoize_modified_result_does_not_change_cache():
    make_zeros = memoize(1)(np.zeros)
    with open_memo_scope():
        make_zeros(2)[:] = 1
        assert not make_zeros(2).any()


def test_memo_cache_new_scope_id_or_pickle_discards_results():
    count_calls = make_call_counter()
    cache = MemoCache()
    results = []
    for scope_id in 0, 0, 1:
        cache.set_scope(scope_id)
        with open_memo_scope(cache), open_memo_scope():
            results.append(count_calls())
    assert results == [0, 0, 1]
    assert not pickle.loads(pickle.dumps(cache)).results
