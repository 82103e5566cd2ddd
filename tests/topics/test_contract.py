"""The contract of every featurizer. Each model in the registry is tested."""

import json
import os
import subprocess
import sys
from functools import cache
from inspect import getdoc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from clinical_topics import Corpus, InputError, Tokenizer, TrainingError, load
from clinical_topics.estimators.registry import FEATURIZERS, get_featurizer_class
from clinical_topics.topics import TopicModel
from clinical_topics.topics.measures import completion_perplexity
from helpers.small_models import TOPIC_WORDS, generate_topic_texts, make_small_model, to_dense

TEXTS, TOPICS = generate_topic_texts()
NEW_TEXTS, NEW_TOPICS = generate_topic_texts(50, seed=1)
TOPIC_MODELS = [name for name in FEATURIZERS if issubclass(get_featurizer_class(name), TopicModel)]
GRADIENT_MODELS = [name for name in FEATURIZERS if "learning_rate" in make_small_model(name).get_params()]
every_model = pytest.mark.parametrize("name", FEATURIZERS)
every_topic_model = pytest.mark.parametrize("name", TOPIC_MODELS)


@cache
def fit_model(name):
    return make_small_model(name).fit(TEXTS, TOPICS)


def run_python(code, *arguments, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | variables
    command = [sys.executable, "-c", code, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@every_model
def test_transform_row_is_independent_of_batch_and_order(name):
    model = fit_model(name)
    expected = to_dense(model.transform(NEW_TEXTS))
    assert expected.shape == (len(NEW_TEXTS), len(model.get_feature_names_out()))
    np.testing.assert_array_equal(to_dense(model.transform(NEW_TEXTS)), expected)
    np.testing.assert_allclose(to_dense(model.transform(NEW_TEXTS[7:8]))[0], expected[7], atol=1e-5)
    np.testing.assert_allclose(to_dense(model.transform(NEW_TEXTS[::-1]))[::-1], expected, atol=1e-5)


@every_model
def test_fit_transform_of_clone_reproduces_features(name):
    features = clone(fit_model(name)).fit_transform(TEXTS, TOPICS)
    np.testing.assert_array_equal(to_dense(features), to_dense(fit_model(name).transform(TEXTS)))


def test_load_and_refit_in_process_with_other_hash_seed_reproduce_features(tmp_path):
    for name in FEATURIZERS:
        fit_model(name).save(tmp_path / name)
    code = """if True:
        import sys, numpy as np
        from helpers.small_models import generate_topic_texts, make_small_model, to_dense
        from clinical_topics import load
        from clinical_topics.estimators.registry import FEATURIZERS
        new_texts = generate_topic_texts(50, 1)[0]
        for name in FEATURIZERS:
            models = load(f"{sys.argv[1]}/{name}"), make_small_model(name).fit(*generate_topic_texts())
            np.save(f"{sys.argv[1]}/{name}.npy", [to_dense(model.transform(new_texts)) for model in models])
    """
    run_python(code, tmp_path, PYTHONHASHSEED="12345")
    for name in FEATURIZERS:
        for features in np.load(tmp_path / f"{name}.npy"):
            np.testing.assert_array_equal(
                features, to_dense(fit_model(name).transform(NEW_TEXTS)), err_msg=name
            )


@every_model
def test_transform_empty_and_unknown_texts_gives_finite_aligned_rows(name):
    model = fit_model(name)
    texts = ["chest pain", "", "[**Name 1**]", "the of", None, "zebra quartz"]
    features = to_dense(model.transform(texts))
    assert len(features) == 6
    assert np.isfinite(features).all()
    np.testing.assert_allclose(features[0], to_dense(model.transform(texts[:1]))[0], atol=1e-5)
    assert model.count_words(texts).sum(axis=1).tolist() == [2, 0, 0, 0, 0, 0]
    assert np.isfinite(to_dense(model.transform([""]))).all()
    assert model.transform([]).shape == (0, features.shape[1])


@every_model
def test_save_omits_single_patient_and_excluded_words(name, tmp_path, capfd):
    texts = [f"{text} {'zxqvbn' if row < 10 else 'dr hopewell'}" for row, text in enumerate(TEXTS)]
    model = make_small_model(name, tokenizer=Tokenizer(exclude=["Hopewell"]))
    model.fit(texts, TOPICS, groups=np.maximum(np.arange(len(texts)), 9)).save(tmp_path / "model")
    output = b"".join(path.read_bytes() for path in (tmp_path / "model").iterdir())
    output += "".join(capfd.readouterr()).encode()
    assert b"troponin" in output
    assert b"zxqvbn" not in output
    assert b"hopewell" not in output.lower()


def test_fit_transform_on_wide_corpus_allocates_no_dense_matrix():
    names = [
        name for name in FEATURIZERS if name not in ("bertopic", "bertopic-rnet", "lda-rnet")
    ]  # Need texts.
    code = """if True:
        import resource, sys, numpy as np
        from scipy import sparse
        from helpers.small_models import make_small_model
        from clinical_topics import Corpus
        n = 50_000
        columns = np.random.default_rng(0).integers(n, size=20 * n)
        counts = sparse.csr_array((np.ones(20 * n), columns, np.arange(n + 1) * 20), (n, n))
        corpus = Corpus.from_counts(counts, [f"w{i}" for i in range(n)])
        models = [make_small_model(name) for name in sys.argv[1:]]  # The imports' memory is not counted.
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        while models:
            print(models.pop().fit_transform(corpus, np.arange(n) % 2).shape[0])
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    """
    baseline, *row_counts, peak = map(int, run_python(code, *names).splitlines())
    assert row_counts == [50_000] * len(names)
    assert (peak - baseline) * (1 if sys.platform == "darwin" else 1024) < 1.5 * 2**30


@every_model
def test_fit_transform_with_extreme_lengths_gives_finite_features(name):
    texts = [*TEXTS[:95], "heart " * 100_000, "cough"]
    assert np.isfinite(to_dense(make_small_model(name).fit_transform(texts, TOPICS[:97]))).all()


@pytest.mark.parametrize("name", GRADIENT_MODELS)
@pytest.mark.parametrize("learning_rate", [1.0, 1e6])
def test_fit_with_excessive_learning_rate_is_finite_or_names_model_seed_and_epoch(name, learning_rate):
    model = make_small_model(name, learning_rate=learning_rate, random_state=4)
    try:
        features = model.fit_transform(TEXTS, TOPICS)
    except TrainingError as error:
        assert all(phrase in str(error) for phrase in (name, "seed 4", "epoch"))
    else:
        assert np.isfinite(features).all()


@every_model
def test_transform_long_text_depends_on_last_sentence(name):
    # A text of one topic would saturate a softmax, and mask the effect of its last sentence.
    prefix = " ".join(np.random.default_rng(0).choice(np.ravel(TOPIC_WORDS), 3000))
    texts = [f"{prefix}. Cough and wheeze.", f"{prefix}. Renal dialysis."]
    first, second = to_dense(fit_model(name).transform(texts))
    assert not np.allclose(first, second, rtol=1e-5, atol=1e-9)


@every_topic_model
def test_fit_recovers_three_generating_topics(name):
    model = fit_model(name)
    finest = np.flatnonzero(model.levels_ == model.levels_.max())
    assert {frozenset(model.top_words(10)[topic]) for topic in finest} == set(map(frozenset, TOPIC_WORDS))
    predicted = model.transform(NEW_TEXTS)[:, finest].argmax(axis=1)
    assert len(set(zip(predicted, NEW_TOPICS, strict=True))) == len(set(predicted)) == 3


@every_topic_model
def test_components_and_level_proportions_are_distributions_on_tree(name):
    model = fit_model(name)
    assert model.components_.shape == (len(model.levels_), len(model.vocabulary_))
    np.testing.assert_allclose(model.components_.sum(axis=1), 1, atol=1e-4)
    assert model.components_.min() > 0
    features = model.transform(NEW_TEXTS)
    for level in np.unique(model.levels_):
        np.testing.assert_allclose(features[:, model.levels_ == level].sum(axis=1), 1, atol=1e-4)
    has_parent = model.levels_ > 0
    assert (model.parents_[~has_parent] == -1).all()
    assert (model.levels_[model.parents_[has_parent]] == model.levels_[has_parent] - 1).all()


@every_topic_model
def test_supports_perplexity_tag_matches_behaviour(name):
    model = fit_model(name)
    if model.get_model_tags().supports_perplexity:
        assert completion_perplexity(model, NEW_TEXTS) > 9  # A true topic has 10 words.
    else:
        with pytest.raises(InputError, match="no perplexity"):
            completion_perplexity(model, NEW_TEXTS)


@every_topic_model
def test_hierarchical_tag_matches_accepted_topics(name):
    model = make_small_model(name, topics=(2, 4))
    if model.get_model_tags().hierarchical:
        model.validate_parameters()
    else:
        with pytest.raises(InputError, match=f"{name}: topics must be"):
            model.validate_parameters()


@every_topic_model
def test_docstring_describes_every_parameter(name):
    model = get_featurizer_class(name)()
    assert [parameter for parameter in model.get_params() if f"\n{parameter} : " not in getdoc(model)] == []


@every_model
def test_pipeline_with_classifier_predicts_topics(name):
    pipeline = make_pipeline(make_small_model(name), LogisticRegression(alpha=0.01))
    assert pipeline.fit(pd.Series(TEXTS), TOPICS).score(NEW_TEXTS, NEW_TOPICS) == 1


@every_topic_model
def test_transform_accepts_and_returns_data_frames(name, tmp_path):
    fit_model(name).save(tmp_path / "model")
    model = load(tmp_path / "model")
    index = np.arange(50)[::-1]
    pandas_frame = model.set_output(transform="pandas").transform(pd.DataFrame({"text": NEW_TEXTS}, index))
    assert pandas_frame.index.tolist() == index.tolist()
    assert pandas_frame.columns.tolist() == model.get_feature_names_out().tolist()
    polars_frame = model.set_output(transform="polars").transform(pl.Series(NEW_TEXTS))
    np.testing.assert_array_equal(polars_frame.to_numpy(), pandas_frame.to_numpy())


@every_model
def test_fit_with_word_list_uses_exactly_those_words(name):
    words = ["the", "unseen", *TOPIC_WORDS[2], *TOPIC_WORDS[0], *TOPIC_WORDS[1]]
    model = make_small_model(name, vocabulary=words).fit([f"The {text}" for text in TEXTS], TOPICS)
    assert model.vocabulary_ == {word: column for column, word in enumerate(words)}
    assert model.count_words(["urine the the"]).toarray()[0, :4].tolist() == [2, 0, 0, 1]
    assert np.isfinite(to_dense(model.transform(["unseen"]))).all()


@every_model
def test_invalid_input_raises_specific_error(name):
    with pytest.raises(NotFittedError):
        make_small_model(name).transform(NEW_TEXTS)
    with pytest.raises(InputError, match="one string"):
        fit_model(name).transform("chest pain")
    with pytest.raises(InputError, match="No word is used by at least 3"):
        make_small_model(name).fit(Corpus(TEXTS, TOPICS % 2), TOPICS)


def test_load_corrupt_or_newer_model_is_rejected(tmp_path):
    fit_model("lda").save(tmp_path / "model")
    arrays_path = tmp_path / "model/arrays.safetensors"
    arrays_path.write_bytes(arrays_path.read_bytes()[:-4] + b"\1\2\3\4")
    with pytest.raises(InputError, match="has changed"):
        load(tmp_path / "model")
    manifest_path = tmp_path / "model/manifest.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        load(tmp_path / "model")
