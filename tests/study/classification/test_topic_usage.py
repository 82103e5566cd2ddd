"""A topic that no document uses is never shown as a finding."""

import numpy as np
import polars as pl
import pytest

from clinical_topics import LDA, TextClassifier
from clinical_topics.data import Dataset, Labels, Source
from clinical_topics.report.explorer import explore, write_explorer
from clinical_topics.study import plan_study
from clinical_topics.study.classification.associations import find_top_topics

WORDS = ["aardvark", "abacus", "cough", "sputum", "wheeze", "stent"]
USED, UNUSED, NEARLY_UNUSED = range(3)


@pytest.fixture(scope="module")
def dataset():
    """Short notes have the label, so the proportion due to the prior predicts it perfectly."""
    y = np.arange(200) % 2
    texts = [f"cough sputum wheeze id{row} " * (3 if label else 30) for row, label in enumerate(y)]
    labels = Labels("binary", ("short stay",), y[:, None].astype(np.float32))
    return Dataset(pl.Series("id", range(200)), pl.Series(texts), Source("notes.csv"), labels=labels)


@pytest.fixture(scope="module")
def model(dataset):
    lda = LDA(3, sweeps=10, vocabulary=WORDS).fit(dataset.texts)
    token_counts = np.full((3, len(WORDS)), 0.1, np.float32)
    token_counts[USED, [lda.vocabulary_[word] for word in ("cough", "sputum", "wheeze")]] += [900, 800, 700]
    token_counts[NEARLY_UNUSED, lda.vocabulary_["stent"]] += 2
    components = token_counts / token_counts.sum(axis=1, keepdims=True)
    lda.set_fitted_state(
        lda.words_, lda.arrays_ | {"components": components, "prior": np.float32([1, 1e-4, 1e-4])}
    )
    return lda


def test_top_words_topic_with_few_tokens_has_no_alphabetical_filler(model):
    assert model.top_words(5, pool=0) == [["cough", "sputum", "wheeze"], [], ["stent"]]
    assert [len(words) for words in model.top_words(2)] == [2, 0, 1]
    assert model.get_labeled_feature_names() == ["topic_0", "topic_1 (unused)", "topic_2"]


def test_find_top_topics_unused_topics_are_not_listed(dataset, model):
    proportions = model.transform(dataset.texts)
    assert (proportions[1::2, 1:].min(axis=0) > proportions[::2, 1:].max(axis=0)).all()
    study = plan_study(dataset, ["lda"], 1, floors=False)
    assert set(find_top_topics(study, "lda", model)["topic"]) <= {"topic_0"}


def test_explorer_unused_topics_have_no_auc_words_or_examples(dataset, model, tmp_path):
    page = write_explorer(explore(model, dataset), tmp_path / "explorer", examples=2)
    assert pl.read_csv(page.with_name("links.csv"))["auc"].is_null().to_list() == [False, True, True]
    assert pl.read_csv(page.with_name("topics.csv"))["words"].to_list()[1:] == ["", ""]
    assert (tmp_path / "explorer/restricted/index.html").read_text("utf-8").count('"examples": []') == 2


def test_explain_unused_topic_is_omitted(dataset, model):
    classifier = TextClassifier(LDA(3, sweeps=10, vocabulary=WORDS)).fit(dataset.texts, np.arange(200) % 2)
    classifier.featurizer_ = model
    _, topics, contributions = classifier.explain(dataset.texts, 3)
    assert set(topics.ravel()) == {USED, NEARLY_UNUSED}
    assert contributions.shape == topics.shape == (200, 1, 2)
