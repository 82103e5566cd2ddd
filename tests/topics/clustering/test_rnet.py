import numpy as np
import pytest

from clinical_topics import Corpus
from clinical_topics.neural import CPU
from clinical_topics.text.embeddings import Passages
from clinical_topics.topics.clustering.rnet_network import SequenceEncoder, train_sequence_encoder
from helpers.small_models import TOPIC_WORDS, generate_topic_texts, make_small_model

TEXTS = generate_topic_texts()[0]


def test_train_sequence_encoder_makes_final_state_encode_first_passage():
    classes = np.random.default_rng(0).integers(4, size=(256, 4))
    passages = Passages(np.eye(4, dtype=np.float32)[classes.ravel()], np.ones(1024, int), np.arange(257) * 4)

    def compute_explained_variance(epochs):
        arrays = train_sequence_encoder(
            passages, hidden_size=32, epochs=epochs, learning_rate=0.02, device=CPU, seed=0, label="test"
        )
        states = SequenceEncoder.from_arrays(arrays).encode_documents(passages).vectors
        means = np.array([states[classes[:, 0] == first_class].mean(axis=0) for first_class in range(4)])
        return means[classes[:, 0]].var(axis=0).sum() / states.var(axis=0).sum()

    assert compute_explained_variance(1) < 0.2 < compute_explained_variance(25)


@pytest.mark.parametrize(
    ("name", "parameters"), [("bertopic-rnet", {"passage_tokens": 16}), ("lda-rnet", {"passage_words": 10})]
)
def test_transform_depends_on_passage_order(name, parameters):
    heart, lung = (" ".join(words) + "." for words in TOPIC_WORDS[:2])
    model = make_small_model(name, **parameters).fit(TEXTS)
    forward, backward = model.transform([f"{heart} {lung}", f"{lung} {heart}"])
    assert np.abs(forward - backward).max() > 1e-3


def test_lda_passages_split_vocabulary_words_evenly():
    model = make_small_model("lda-rnet", passage_words=4).fit(TEXTS)
    corpus = Corpus(["zebra", "heart " * 3 + "the " * 9 + "lung " * 6, "", "urine"])
    passages = model._infer_passages(corpus, model.arrays_)
    assert passages.lengths.tolist() == [0, 3, 0, 1]
    assert passages.sizes.tolist() == [3, 3, 3, 1]
    heart, lung, second_lung, kidney = passages.vectors.argmax(axis=1)
    assert lung == second_lung
    assert len({heart, lung, kidney}) == 3
