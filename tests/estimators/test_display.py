import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from clinical_topics import HDDM, LDA, TFIDF, TextClassifier, Tokenizer
from helpers.small_models import generate_topic_texts

TEXTS, TOPIC_IDS = generate_topic_texts(60)
TOKENIZER = Tokenizer(exclude=("hopewell",))


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (LDA(), "LDA()"),
        (LDA([16, 32], method="online"), "LDA(topics=[16, 32], method='online')"),
        (TextClassifier(HDDM((2, 3))), "TextClassifier(featurizer=HDDM(topics=(2, 3)))"),
        (TFIDF(vocabulary=["heart", "lung"]), "TFIDF(vocabulary=<list of 2>)"),
    ],
)
def test_repr_shows_only_non_default_parameters(model, expected):
    assert repr(model) == expected


@pytest.mark.parametrize(
    "model",
    [
        TFIDF(vocabulary=["troponin", "sputum"], tokenizer=TOKENIZER),
        TextClassifier(TFIDF(vocabulary=["troponin", "sputum"], tokenizer=TOKENIZER)),
        make_pipeline(LDA(2, sweeps=5, tokenizer=TOKENIZER), LinearSVC()),
    ],
    ids=["featurizer", "classifier", "in a pipeline"],
)
def test_notebook_display_of_fitted_model_has_no_vocabulary_or_excluded_words(model):
    bundle = model.fit(TEXTS, TOPIC_IDS)._repr_mimebundle_()
    assert bundle.keys() == {"text/plain", "text/html"}
    assert len(bundle["text/plain"]) < 300
    for output in bundle.values():
        assert type(model).__name__ in output
        assert not [word for word in ("airway", "troponin", "sputum", "hopewell") if word in output]
