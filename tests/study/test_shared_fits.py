"""The models of one split share their equal steps, and each has the result that it would have alone."""

from collections import Counter

import numpy as np
import pytest

from clinical_topics import HDDM, NBLR, TFIDF, Corpus, Stack, TextClassifier, Tokenizer
from clinical_topics.estimators.registry import FEATURIZERS
from clinical_topics.heads import naive_bayes
from clinical_topics.memoization import open_memo_scope
from clinical_topics.study import open_folder, plan_study, run_study
from clinical_topics.text import vocabulary
from helpers.small_models import generate_topic_texts, make_small_model, to_dense
from helpers.toy_studies import make_toy_dataset, score_model

TEXTS, TOPICS = generate_topic_texts()


def record_calls(monkeypatch, calls, owner, name):
    function = getattr(owner, name)

    def call_function(*arguments):
        calls[name] += 1
        return function(*arguments)

    monkeypatch.setattr(owner, name, call_function)


def test_run_study_shares_steps_within_split_and_equals_separate_fits(tmp_path, monkeypatch):
    models = {
        "hddm": HDDM(3, steps=4),
        "unscaled": TextClassifier(HDDM(3, steps=4), head="logistic-unscaled"),
        "longer": HDDM(3, steps=6),
        "nblr": NBLR(),
        "stack": Stack(3, steps=4, embeddings=False),
        "excluded": TFIDF(tokenizer=Tokenizer(exclude=["cough"])),
    }
    study = plan_study(make_toy_dataset(), models, 2, floors=False)
    calls = Counter()
    record_calls(monkeypatch, calls, HDDM, "_fit")
    record_calls(monkeypatch, calls, vocabulary, "count_common_terms")
    record_calls(monkeypatch, calls, naive_bayes, "compute_term_scales")
    with open_folder(tmp_path, study) as directory:
        run_study(directory, 1)
        # Each of the 2 splits has 2 distinct HDDMs, 2 tokenizers, and nblr on all rows and on 5 folds.
        assert calls == {"_fit": 4, "count_common_terms": 4, "compute_term_scales": 12}
        for fit_id in study.fit_ids:
            expected = score_model(study, fit_id.model, fit_id.seed).scores
            np.testing.assert_array_equal(directory.read_scores(fit_id), expected)


@pytest.mark.parametrize("name", FEATURIZERS)
def test_fit_from_memo_cache_equals_first_fit(name, monkeypatch):
    corpus = Corpus(TEXTS)
    with open_memo_scope():
        first = make_small_model(name).fit(corpus, TOPICS)
        monkeypatch.setattr(type(first), "_fit", None)
        second = make_small_model(name).fit(corpus, TOPICS)
    assert second.fitted_on_ == first.fitted_on_
    np.testing.assert_array_equal(to_dense(second.transform(corpus)), to_dense(first.transform(corpus)))


def test_fit_supervised_model_with_other_labels_is_not_shared():
    corpus = Corpus(TEXTS)
    with open_memo_scope():
        models = [make_small_model("hddm-guided", steps=2).fit(corpus, y) for y in (TOPICS, TOPICS[::-1])]
    assert not np.array_equal(*(model.arrays_["guide.weights"] for model in models))


def test_fit_third_party_featurizer_is_not_shared():
    class StatefulTFIDF(TFIDF):
        def _fit(self, training, validation):
            self.row_count_ = len(training.corpus)
            return super()._fit(training, validation)

    corpus = Corpus(TEXTS)
    with open_memo_scope():
        assert [StatefulTFIDF().fit(corpus).row_count_ for _ in range(2)] == [len(TEXTS)] * 2
