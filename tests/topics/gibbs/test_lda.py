import os
import subprocess
import sys

import numpy as np
import pytest

from clinical_topics import LDA, InputError, load
from clinical_topics.storage import read_manifest
from clinical_topics.threads import limit_threads
from clinical_topics.topics.measures import completion_perplexity
from helpers.small_models import TOPIC_WORDS, generate_topic_texts
from helpers.tokens import decode_tokens
from helpers.toy_topics import generate_tree_corpus

TEXTS = generate_topic_texts()[0]


@pytest.fixture
def without_gensim(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)


def test_gibbs_fit_is_independent_of_thread_count():
    corpus = generate_tree_corpus(200)
    with limit_threads(1):
        expected = LDA(12, sweeps=20).fit(corpus).components_
    np.testing.assert_array_equal(LDA(12, sweeps=20).fit(corpus).components_, expected)


def test_gibbs_fit_is_identical_with_cold_and_warm_numba_cache(tmp_path):
    code = """if True:
        import hashlib, numpy as np
        from clinical_topics import LDA, Corpus
        counts = np.random.default_rng(0).poisson(3, (200, 200))
        corpus = Corpus.from_counts(counts, [f"w{i}" for i in range(200)])
        features = LDA(64, sweeps=300).fit_transform(corpus)
        print(hashlib.sha256(features.tobytes()).hexdigest())
    """
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in range(2))
    assert first == second


def test_gibbs_fit_matches_tomotopy_perplexity():
    import tomotopy

    training = generate_tree_corpus(400)
    test = generate_tree_corpus(200, seed=1)
    model = LDA(18, sweeps=300).fit(training)
    perplexity = completion_perplexity(model, test)
    reference = tomotopy.LDAModel(k=18, seed=0)
    for words in decode_tokens(training.get_tokens(model.effective_tokenizer)):
        reference.add_doc(words)
    reference.train(300, workers=1)
    columns = np.argsort(reference.used_vocabs)
    components = np.array([reference.get_topic_word_dist(topic)[columns] for topic in range(18)], np.float32)
    model.set_fitted_state(model.words_, model.arrays_ | {"components": components, "prior": reference.alpha})
    assert perplexity == pytest.approx(completion_perplexity(model, test), rel=0.04)


def test_online_fit_without_gensim_recovers_topics(without_gensim):
    model = LDA(6, method="online").fit(TEXTS)
    top_words = [set(words) for words in model.top_words(10, pool=0)]
    assert all(set(words) in top_words for words in TOPIC_WORDS)


def test_gensim_backend_without_gensim_gives_install_command(without_gensim):
    with pytest.raises(InputError, match="conda install --channel conda-forge gensim"):
        LDA(method="online", backend="gensim").validate_parameters()


def test_gensim_backend_with_gibbs_method_is_rejected():
    with pytest.raises(InputError, match="'online' when backend is 'gensim'"):
        LDA(backend="gensim").validate_parameters()


def test_backends_reach_similar_perplexity():
    pytest.importorskip("gensim")
    test_texts = generate_topic_texts(seed=1)[0]
    default, reference = (
        completion_perplexity(LDA(6, method="online", backend=backend).fit(TEXTS), test_texts)
        for backend in ("scikit-learn", "gensim")
    )
    assert default == pytest.approx(reference, rel=0.05)


def test_format_1_online_model_loads_as_gensim_fit_without_gensim(tmp_path, monkeypatch, without_gensim):
    model = LDA(3, method="online").fit(TEXTS)
    format_1_settings = {key: value for key, value in model.get_settings().items() if key != "backend"}
    monkeypatch.setattr(model, "get_settings", lambda: format_1_settings)
    model.save(tmp_path / "model")
    assert "backend" not in read_manifest(tmp_path / "model", "model")["settings"]
    loaded = load(tmp_path / "model")
    assert loaded.backend == "gensim"
    np.testing.assert_array_equal(loaded.transform(TEXTS), model.transform(TEXTS))
