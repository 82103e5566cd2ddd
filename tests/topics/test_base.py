import numpy as np
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

from clinical_topics import HDDM, LDA, InputError, Tokenizer
from helpers.small_models import generate_topic_texts, make_small_model

TEXTS, TOPICS = generate_topic_texts()


@pytest.mark.parametrize(
    "model",
    [
        HDDM((8, 4)),
        HDDM(()),
        HDDM((2.5,)),
        HDDM([[1, 2], [3]]),
        LDA(vocabulary=True),
        LDA(vocabulary=2e3),
        LDA(vocabulary=["heart", "Chest"]),
        LDA(vocabulary=["heart", "chest pain"], tokenizer=Tokenizer(plain_words=True)),
        LDA(smoothing=1e-60),
        HDDM(steps=0),
        HDDM(ladder="no"),
        HDDM(device="tpu"),
        LDA([4, 8]),
    ],
    ids=repr,
)
def test_fit_with_invalid_parameter_names_it(model):
    with pytest.raises(InputError, match=r"topics|steps|ladder|device|vocabulary|smoothing"):
        model.fit(TEXTS)


def test_get_topic_info_of_guided_model_lists_tree_and_labels():
    model = make_small_model("hddm-guided").fit(TEXTS, np.array(["cardiac", "lung", "renal"])[TOPICS])
    info = model.get_topic_info(4)
    assert info["topic"].to_list() == model.get_feature_names_out().tolist()
    assert info["level"].to_list() == [0, 0, 0, 0, 1, 1, 2, 2, 2]
    assert info["parent"].to_list() == [None] * 4 + [f"topic_{parent}" for parent in model.parents_[4:]]
    assert info["label"].to_list() == ["cardiac", "lung", "renal", "no label"] + [None] * 5
    assert info["words"].to_list() == model.top_words(4)


@pytest.mark.parametrize(("patient_count", "is_shown"), [(10, False), (11, True)])
def test_get_topic_info_shows_word_only_if_eleven_patients_use_it(patient_count, is_shown):
    texts = [f"{'zebedee ' * 30}{text}" for text in TEXTS[: 2 * patient_count]] + TEXTS[2 * patient_count :]
    model = LDA(1, sweeps=1).fit(texts, groups=np.arange(len(texts)) // 2)
    assert model.top_words(1, pool=0) == [["zebedee"]]
    assert ("zebedee" in model.get_topic_info(30)["words"][0]) == is_shown


def test_get_topic_info_without_displayable_word_warns_and_keeps_schema(caplog):
    info = LDA(2, sweeps=1).fit(TEXTS[:9]).get_topic_info()
    assert info.rows() == [(topic, topic, 0, None, None, []) for topic in ("topic_0", "topic_1")]
    assert info.dtypes == [pl.String, pl.String, pl.Int64, pl.String, pl.String, pl.List(pl.String)]
    assert "none is shown" in caplog.text


def test_get_topic_info_before_fit_or_with_invalid_n_is_rejected():
    with pytest.raises(NotFittedError):
        LDA().get_topic_info()
    with pytest.raises(InputError, match="n must be an integer"):
        LDA(1, sweeps=1).fit(TEXTS).get_topic_info(0)
