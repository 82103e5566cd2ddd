"""Validation and early stopping, which every neural topic model shares."""

import numpy as np
import torch

from clinical_topics import HDDM
from clinical_topics.estimators.featurizer import LabeledCorpus
from helpers.small_models import generate_topic_texts, make_small_model
from helpers.toy_topics import generate_tree_corpus

TEXTS = generate_topic_texts()[0]


def split_batches(training, validation=None):
    model = HDDM((3, 6), steps=2, warm_start=False).fit(training)
    subsets = LabeledCorpus(training), validation and LabeledCorpus(validation)
    rng = np.random.default_rng(0)
    return model._split_batches(model.count_words(training), *subsets, rng, drop_unused_words=True)


def test_split_batches_with_large_validation_set_samples_it_and_never_trains_on_it():
    corpus = generate_tree_corpus(1000)
    split = split_batches(corpus[:256], corpus[256:])
    assert (len(split.training), len(split.validation), len(split.holdout)) == (16, 8, 0)
    assert min(int(batch.rows.min()) for batch in split.validation) >= 256


def test_split_batches_with_large_holdout_keeps_every_row(monkeypatch):
    monkeypatch.setattr("clinical_topics.topics.neural_base._choose_batch_size", lambda counts: 5)
    split = split_batches(generate_tree_corpus(1000))
    assert len(split.validation) == 8
    assert sorted(torch.cat([batch.rows for batch in split.training + split.holdout])) == list(range(1000))


def test_fit_stops_when_validation_loss_stalls():
    model = make_small_model("hddm", steps=100_000).fit(TEXTS, validation=generate_topic_texts(30, seed=1)[0])
    assert 4 < len(model.validation_losses_) < 60


def test_fit_does_not_learn_from_validation_texts():
    first, second = (
        make_small_model("hddm", steps=1).fit(TEXTS, validation=[word] * 9) for word in ("heart", "urine")
    )
    np.testing.assert_array_equal(first.components_, second.components_)
