import numpy as np
import polars as pl
import pytest

from clinical_topics import HDDM, LDA, TFIDF, BiLSTM, Corpus, InputError, Stack, TextClassifier, load
from clinical_topics.classifiers.prediction_table import PredictionTableBuilder
from clinical_topics.classifiers.tabular import attach_table
from clinical_topics.config import Config, make_classifier, make_featurizer
from helpers.small_models import generate_topic_texts

TEXTS, TOPIC_IDS = generate_topic_texts(90)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (LDA([16, 32]), {"topics": [16, 32]}),
        (LDA(method=["gibbs", "online"]), {"method": ["gibbs", "online"]}),
        (HDDM([16, 32]), {}),
        (Stack([16, 32]), {}),
        (HDDM([[16, 32], 64], steps=[5, 9]), {"topics": [[16, 32], 64], "steps": [5, 9]}),
        (TFIDF(vocabulary=["heart", "lung"]), {}),
        (TFIDF(vocabulary=[["heart"], ["lung"]]), {"vocabulary": [["heart"], ["lung"]]}),
        (TFIDF(vocabulary=[100, None]), {"vocabulary": [100, None]}),
        (BiLSTM(vectors=["a.txt", "b.txt"]), {"vectors": ["a.txt", "b.txt"]}),
        (LDA(random_state=[0, 1]), {}),
        (TextClassifier(LDA([2, 3])), {"featurizer__topics": [2, 3]}),
    ],
    ids=repr,
)
def test_find_grid_with_list_distinguishes_grid_from_single_value(model, expected):
    assert model.find_grid() == expected


@pytest.mark.parametrize("topics", [[1, 3], [3, 1]])
def test_grid_search_selects_best_value_and_equals_direct_fit(topics):
    search = make_classifier(LDA(topics, sweeps=20), Config(), 4).fit(TEXTS, TOPIC_IDS)
    direct = make_classifier(LDA(3, sweeps=20), Config(), 4).fit(TEXTS, TOPIC_IDS)
    assert search.best_params_ == {"topics": 3}
    assert direct.best_params_ == {}
    assert search.get_settings()["grid"] == {"topics": topics}
    np.testing.assert_array_equal(search.scores(TEXTS), direct.scores(TEXTS))
    tables = [PredictionTableBuilder(classifier).build_table(TEXTS) for classifier in (search, direct)]
    assert tables[0].equals(tables[1])


def test_grid_search_selects_on_validation_set_not_training_set():
    texts = [f"{word} {row}" for row in range(20) for word in ("alpha beta", "gamma")]
    validation = ["beta", "alpha"] * 5, [1, 0] * 5
    search = make_classifier(TFIDF(vocabulary=[["alpha"], ["beta"]]), Config(), 0)
    assert search.fit(texts, [1, 0] * 20, validation=validation).best_params_ == {"vocabulary": ["beta"]}


def test_grid_search_save_writes_selected_model(tmp_path):
    config = Config(models={"tfidf": {"vocabulary": [1, 30]}})
    search = make_classifier("tfidf", config, 0).fit(TEXTS, TOPIC_IDS)
    search.provenance_ = {"synthetic": True}
    search.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.featurizer.vocabulary == 30
    assert loaded.best_params_ == {"vocabulary": 30}
    assert loaded.provenance_ == {"synthetic": True}
    assert loaded.has_seen(TEXTS).all()
    np.testing.assert_array_equal(loaded.scores(TEXTS), search.scores(TEXTS))


def test_grid_search_with_table_fits_on_prepared_corpus():
    corpus = Corpus(TEXTS)
    attach_table(corpus, "features", pl.DataFrame({"age": np.arange(90) % 7}))
    search = make_classifier(TFIDF(vocabulary=[1, 30]), Config(), 0, table="features")
    search.prepare_corpus(corpus)
    assert search.fit(corpus.without_texts(), TOPIC_IDS).best_params_ == {"vocabulary": 30}


def test_make_classifier_with_invalid_grid_value_raises_before_fit():
    with pytest.raises(InputError, match=r"sweeps must be .* not 0"):
        make_classifier(LDA(sweeps=[10, 0]), Config(), 0)


def test_fit_with_grid_and_no_search_raises():
    message = r"topics must be one value, not \[2, 3\]"
    with pytest.raises(InputError, match=message):
        make_featurizer(LDA([2, 3]), Config(), 0)
    with pytest.raises(InputError, match=message):
        LDA([2, 3]).fit(TEXTS)
    with pytest.raises(InputError, match=message):
        TextClassifier(LDA([2, 3])).fit(TEXTS, TOPIC_IDS)
