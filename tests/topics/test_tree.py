import numpy as np
import pytest

from clinical_topics.topics.tree import find_parents, rank_words, select_top_words


@pytest.mark.parametrize("word_count", [1, 5, 40, 50])
def test_rank_words_without_pool_keeps_ties_in_column_order(word_count):
    components = np.random.default_rng(word_count).integers(1, 9, (3, 40)) / 8
    expected = np.argsort(-components, axis=1, kind="stable")[:, :word_count]
    assert rank_words(components, np.zeros(3, int), word_count, 0).tolist() == expected.tolist()


def test_parents_and_word_ranks_follow_equations_25_and_26():
    components = np.array([[0.9, 0.1, 0], [0.1, 0.1, 0.8], [0.5, 0.1, 0.4], [0.5, 0.4, 0.1], [0.1, 0.2, 0.7]])
    levels = np.array([0, 0, 1, 1, 1])
    assert find_parents(components, levels).tolist() == [-1, -1, 0, 0, 1]
    assert rank_words(components, levels, 3, None)[3].tolist() == [1, 0, 2]
    assert rank_words(components, levels, 2, 0)[3].tolist() == [0, 1]


def test_select_top_words_child_with_no_other_word_keeps_its_parents_words():
    components = np.tile(np.r_[np.linspace(2, 1, 8), np.linspace(0.02, 0.01, 12)], (2, 1))
    _, child = select_top_words(components, np.arange(2), 8, 30, parents=np.array([-1, 0]))
    assert child.tolist() == list(range(8))


def test_select_top_words_child_equal_to_parent_lists_four_other_words_first():
    components = np.tile(np.linspace(2, 1, 20), (3, 1))
    arguments = components, np.arange(3), 14, 30, None
    root, child, grandchild = select_top_words(*arguments, parents=np.array([-1, 0, 1]))
    assert root.tolist() == list(range(14))
    assert child.tolist() == [0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13]
    assert grandchild.tolist() == root.tolist()
    assert select_top_words(*arguments)[1].tolist() == root.tolist()
