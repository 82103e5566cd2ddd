import numpy as np
import pytest

from clinical_topics import HBERT, BiLSTM, Corpus, InputError, Tokenizer, load
from clinical_topics.config import Config, make_classifier
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.text import skip_gram
from helpers.small_models import TINY_ENCODER_PATH, TOPIC_WORDS, generate_topic_texts
from helpers.tiny_encoder import write_encoder

for_each_model = pytest.mark.parametrize("name", ["bilstm", "hbert"])
TEXTS, TOPIC_IDS = generate_topic_texts(60)
CORPUS = Corpus(TEXTS)
VECTOR_LINES = "heart 1 2\nlung 3 4\n"


@pytest.fixture(autouse=True)
def limit_skip_gram_epochs(monkeypatch):
    monkeypatch.setattr(skip_gram, "_MAX_EPOCHS", 1)


def make_small_classifier(name, **overrides):
    settings = {"hidden": 8, "epochs": 1, "learning_rate": 0.03, "device": "cpu"}
    settings |= {"dimensions": 8} if name == "bilstm" else {"encoder": TINY_ENCODER_PATH}
    return make_classifier(name, Config(models={name: settings | overrides}), 0)


@pytest.mark.parametrize(
    ("name", "settings"), [("bilstm", {"batch_size": 4}), ("hbert", {"hidden": 32, "learning_rate": 0.01})]
)
def test_fit_with_signal_at_end_of_3000_words_learns_it(name, settings):
    rng = np.random.default_rng(0)
    y = np.arange(96) % 2
    endings = [" ".join(words * 2) for words in TOPIC_WORDS[:2]]
    notes = Corpus([f"{' '.join(rng.choice(TOPIC_WORDS[2], 2980))}. {endings[label]}." for label in y])
    model = make_small_classifier(name, **settings)
    model.fit(notes[:64], y[:64], validation=(notes[64:72], y[64:72]))
    assert compute_auc(y[72:, None], model.scores(notes[72:]))[0] > 0.95


@for_each_model
@pytest.mark.parametrize(
    "y", [TOPIC_IDS == 0, TOPIC_IDS, np.eye(3)[TOPIC_IDS]], ids=["binary", "multi-class", "multi-label"]
)
def test_predict_for_each_task_kind_is_correct(name, y):
    model = make_small_classifier(name).fit(CORPUS[:48], y[:48])
    assert np.array_equal(model.predict(CORPUS[48:]), y[48:])


@for_each_model
def test_scores_for_single_text_or_after_load_equal_batch_scores(name, tmp_path):
    model = make_small_classifier(name).fit(CORPUS, TOPIC_IDS)
    texts = [TEXTS[0], "cough", "", None, "[**Name 1**]", "zzz qqq", " ".join(TEXTS[:9])]
    batch_scores = model.scores(texts)
    assert np.isfinite(batch_scores).all()
    np.testing.assert_allclose(np.vstack([model.scores([text]) for text in texts]), batch_scores, atol=1e-4)
    model.set_params(device="cuda:7").save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").scores(texts), batch_scores)


@for_each_model
def test_prepared_corpus_without_texts_supports_timing_and_fit(name):
    model = make_small_classifier(name)
    corpus = Corpus(TEXTS)
    model.prepare_corpus(corpus)
    prepared = corpus.without_texts()
    assert 0 < model.seconds_per_fit(prepared) < np.inf
    expected = make_small_classifier(name).fit(CORPUS, TOPIC_IDS).scores(CORPUS)
    np.testing.assert_array_equal(model.fit(prepared, TOPIC_IDS).scores(prepared), expected)


def test_bilstm_vocabulary_has_stop_words_but_no_rare_excluded_or_validation_words():
    texts = [f"no b will {text}" for text in TEXTS]
    texts[:4] = [f"{text} zebrawood then" for text in texts[:4]]
    model = make_small_classifier("bilstm").set_params(tokenizer=Tokenizer(exclude=("Will", "Cough")))
    model.fit(texts, TOPIC_IDS, groups=np.arange(60) // 2, validation=(["quokka heart"] * 6, TOPIC_IDS[:6]))
    assert {"no", "b", "heart"} <= set(model.words_)
    assert not {"zebrawood", "then", "will", "cough", "quokka"} & set(model.words_)


def test_bilstm_with_vector_file_hashes_it_and_loads_without_it(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text(VECTOR_LINES)
    model = make_small_classifier("bilstm", vectors=str(path)).fit(CORPUS, TOPIC_IDS)
    assert model.fitted_on_["words_without_vector"] == 28
    path.write_text(VECTOR_LINES + "urea 7 8\n")
    assert make_small_classifier("bilstm", vectors=str(path)).get_settings() != model.get_settings()
    model.save(tmp_path / "model")
    path.unlink()
    np.testing.assert_array_equal(load(tmp_path / "model").scores(CORPUS), model.scores(CORPUS))


def test_hbert_scores_with_different_encoder_raises(tmp_path):
    model = make_small_classifier("hbert").fit(CORPUS, TOPIC_IDS)
    model.set_params(encoder=write_encoder(tmp_path, seed=1))
    with pytest.raises(InputError, match="fitted on other vectors"):
        model.scores(TEXTS[:1])


@pytest.mark.parametrize(
    ("parameter", "value"), [("dropout", 1), ("epochs", 0), ("vectors", "absent.txt"), ("device", "tpu")]
)
def test_validate_parameters_with_invalid_value_names_parameter(parameter, value):
    with pytest.raises(InputError, match=parameter):
        BiLSTM(**{parameter: value}).validate_parameters()


def test_fit_with_only_empty_texts_raises():
    with pytest.raises(InputError, match="both text and a known label"):
        HBERT(encoder=TINY_ENCODER_PATH).fit([""] * 20, [0, 1] * 10)
