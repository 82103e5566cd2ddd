import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clinical_topics import HDDM, TFIDF, TextClassifier
from clinical_topics.errors import InputError
from clinical_topics.model_selection import GroupSampler, PredefinedSplit, SplitData
from clinical_topics.text import Corpus
from clinical_topics.text.hashing import hash_texts


def make_distinct_texts(count):
    return [f"note {index}" for index in range(count)]


def get_subset_codes(split):
    subsets = np.full(sum(map(len, split)), -1)
    for code, rows in enumerate(split):
        subsets[rows] = code
    assert (subsets >= 0).all()
    return subsets


def test_draw_split_patient_with_many_rows_stays_in_one_set():
    groups = np.random.default_rng(0).permutation(np.r_[np.zeros(14, int), np.arange(1, 100)])
    sampler = GroupSampler(groups, hash_texts(make_distinct_texts(len(groups))))
    visited_subsets = set()
    for seed in range(30):
        subsets = get_subset_codes(sampler.draw_split(seed))
        (subset,) = set(subsets[groups == 0])
        visited_subsets.add(subset)
        assert [len(set(groups[subsets == code])) for code in range(3)] == [80, 10, 10]
    assert len(visited_subsets) > 1


def test_draw_split_depends_only_on_its_seed():
    first, second = (GroupSampler(np.arange(200), hash_texts(make_distinct_texts(200))) for _ in range(2))
    test_sets = [tuple(first.draw_split(seed).test) for seed in range(5)]
    assert len(set(test_sets)) == 5
    assert tuple(second.draw_split(4).test) == test_sets[4]


def test_draw_split_patients_linked_by_copies_share_a_set():
    texts = make_distinct_texts(200)
    texts[2] = texts[1].upper()
    texts[4] = texts[3].replace(" ", "\r\n\u00a0")
    sampler = GroupSampler(np.arange(200) // 2, hash_texts(texts))
    assert all(len(set(get_subset_codes(sampler.draw_split(seed))[:6])) == 1 for seed in range(30))


def test_draw_split_oversized_block_always_trains_and_raises_ratio():
    sampler = GroupSampler(np.arange(100), hash_texts(["see chart"] * 40 + make_distinct_texts(60)))
    splits = [sampler.draw_split(seed) for seed in range(30)]
    assert sampler.always_trained.sum() == 40
    assert all(len(split.test) == len(split.validation) == 10 for split in splits)
    assert not any(get_subset_codes(split)[:40].any() for split in splits)
    assert sampler.compute_test_to_train_ratio(splits) == 10 / 40


def test_compute_test_to_train_ratio_typical_split_is_one_eighth():
    sampler = GroupSampler(np.arange(1003), hash_texts(make_distinct_texts(1003)))
    assert sampler.compute_test_to_train_ratio([sampler.draw_split(0)]) == 1 / 8


def test_draw_split_mostly_linked_patients_are_rejected_without_quoting_text():
    with pytest.raises(InputError, match=r"chain 70 of the 100 patients.* belongs to 70") as error:
        GroupSampler(np.arange(100), hash_texts(["see chart"] * 70 + make_distinct_texts(30))).draw_split(0)
    assert "chart" not in str(error.value)


def test_draw_split_too_few_patients_are_rejected():
    with pytest.raises(InputError, match="at least 10 usable patients"):
        GroupSampler(np.arange(90) % 9, hash_texts(make_distinct_texts(90))).draw_split(0)


@st.composite
def generate_rows(draw):
    """Generate patients with uneven numbers of rows in any order, and some texts copied between them."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    patient_count = draw(st.integers(30, 200))
    groups = rng.permutation(
        np.repeat(np.arange(patient_count) * 7, rng.zipf(2.5, patient_count).clip(max=20))
    )
    texts = np.arange(len(groups))
    copy_pairs = rng.choice(len(groups), (2, draw(st.integers(0, patient_count // 8))))
    texts[copy_pairs[0]] = texts[copy_pairs[1]]
    return groups, texts


def assert_disjoint(split, groups, texts):
    for values in (groups, texts):
        train, validation, test = (set(values[rows]) for rows in split)
        assert not (train & validation or train & test or validation & test)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(generate_rows(), st.integers(0, 1000))
def test_draw_split_any_input_keeps_every_row_and_separates_patients_and_texts(rows, seed):
    groups, texts = rows
    split = GroupSampler(groups, hash_texts(map(str, texts))).draw_split(seed)
    assert sorted(np.concatenate(list(split))) == list(range(len(groups)))
    assert_disjoint(split, groups, texts)
    assert 0.04 < len(set(groups[split.test])) / len(set(groups)) < 0.17


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(generate_rows(), st.integers(0, 1000), st.sampled_from([[-1, 0, 0, 0, 0, 2], [0, 0, 0, 0, 1, 2]]))
def test_predefined_split_any_input_keeps_test_set_and_drops_only_copies(rows, seed, cycle):
    groups, texts = rows
    subsets = np.array(cycle, np.int8)[groups % 6]
    split = PredefinedSplit(subsets).draw_split(SplitData(Corpus(map(str, texts), groups), None, None), seed)
    assert split.test.tolist() == np.flatnonzero(subsets == 2).tolist()
    assert_disjoint(split, groups, texts)
    expected_rows = [
        row
        for row, subset in enumerate(subsets)
        if 0 <= subset < 2 and subset == subsets[texts == texts[row]].max()
    ]
    assert sorted([*split.train, *split.validation]) == expected_rows
    assert len(split.validation)


def test_group_sampler_blank_texts_link_no_patients():
    text_hashes = hash_texts([" "] * 70 + make_distinct_texts(30))
    assert not GroupSampler(np.arange(100), text_hashes).always_trained.any()


def generate_rare_labels(groups):
    """Return four common labels, one with 22 events, and one with 12 events and 15 non-events."""
    rng = np.random.default_rng(0)
    labels = (rng.random((groups.max() + 1, 6)) < [0.5, 0.3, 0.1, 0.98, 0, 0]).astype(np.float32)
    labels[:22, 4] = 1
    labels[:, 5] = np.nan
    labels[15:27, 5] = 1
    labels[27:42, 5] = 0
    return labels[groups]


def test_draw_split_rare_labels_reach_every_validation_and_test_set():
    groups = np.repeat(np.arange(1000), np.arange(1000) % 3 + 1)
    labels = generate_rare_labels(groups)
    sampler = GroupSampler(groups, labels=labels)
    for seed in range(30):
        split = sampler.draw_split(seed)
        for rows in (split.validation, split.test, sampler.draw_validation_mask(seed)):
            assert (labels[rows] == 1).any(axis=0).all()
            assert (labels[rows] == 0).any(axis=0).all()
            assert len(set(groups[rows])) == 100


def test_draw_split_stratified_rows_are_tested_with_equal_probability():
    groups = np.arange(200)
    sampler = GroupSampler(groups, np.maximum(groups, 8), generate_rare_labels(groups))
    test_counts = np.bincount(np.concatenate([sampler.draw_split(seed).test for seed in range(600)]))
    assert abs(test_counts / 600 - 0.1).max() < 0.05  # Four standard errors.


def generate_corpus_with_copies():
    """Return 120 patients. The texts of patients i and 60 + i differ only in case and white space."""
    texts = [f"chest pain\nnote {'x' * index}" for index in range(60)]
    return Corpus(texts + [text.upper().replace("\n", "\r\n") for text in texts])


def test_classifier_fit_without_texts_keeps_copies_together(monkeypatch):
    corpus = generate_corpus_with_copies()
    classifier = TextClassifier(TFIDF())
    classifier.prepare_corpus(corpus)
    validation_sets = []
    fit = classifier._fit

    def record_validation(training, validation):
        validation_sets.append(validation.corpus.groups)
        return fit(training, validation)

    monkeypatch.setattr(classifier, "_fit", record_validation)
    classifier.fit(corpus.without_texts(), [0, 1] * 60)
    assert len(validation_sets[0]) == 12
    assert len(set(validation_sets[0] % 60)) == 6


def test_neural_fit_without_texts_keeps_copies_together(monkeypatch):
    corpus = generate_corpus_with_copies()
    model = HDDM(2, steps=2, warm_start=False)
    model.prepare_corpus(corpus)
    validation_rows = []
    train_network = model._train_network

    def record_validation(network, split, steps):
        validation_rows.extend(row for batch in split.validation for row in batch.rows.tolist())
        return train_network(network, split, steps)

    monkeypatch.setattr(model, "_train_network", record_validation)
    model.fit(corpus.without_texts())
    assert len(validation_rows) == 12
    assert len({row % 60 for row in validation_rows}) == 6
