import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from clinical_topics import BERTopic, Corpus, InputError, TextClassifier, Tokenizer, load
from helpers.small_models import TINY_ENCODER_PATH, TOPIC_WORDS, generate_topic_texts, make_small_model
from helpers.tiny_encoder import record_embedded_texts, write_encoder
from helpers.unique_notes import run_command

requires_bertopic = pytest.mark.skipif(not find_spec("bertopic"), reason="bertopic is not installed")
TEXTS, TOPICS = generate_topic_texts()
NOTES = pl.DataFrame({"text": TEXTS, "labels": np.array(list("abc"))[TOPICS]})
VECTORS_FILE = "vectors.parquet"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_vectors(vectors, texts=None, path=VECTORS_FILE, model="synthetic"):
    """Write precomputed `vectors` in shuffled order, and return their texts."""
    texts = texts or [f"chest pain {row}" for row in range(len(vectors))]
    table = pl.DataFrame({"text": texts, "vector": vectors, "model": model})
    table.sample(fraction=1, shuffle=True, seed=0).write_parquet(path)
    return texts


def generate_clusters(cluster_size, cluster_count, noise_std=0.1):
    rng = np.random.default_rng(0)
    centroids = np.repeat(rng.normal(size=(cluster_count, 64)), cluster_size, axis=0)
    return centroids + rng.normal(0, noise_std, centroids.shape)


def test_fit_separates_two_clusters_from_noise():
    texts = write_vectors(
        np.vstack([generate_clusters(30, 2), np.random.default_rng(1).normal(size=(40, 64))])
    )
    model = BERTopic(encoder=VECTORS_FILE).fit(texts)
    features = model.transform(texts)
    first, second = (set(features[rows].argmax(axis=1)) for rows in (slice(30), slice(30, 60)))
    assert len(first) == len(second) == 1
    assert first != second
    assert len(np.unique(features[60:], axis=0)) == 40
    assert features[60:].max(axis=1).mean() < features[:60].max(axis=1).min()
    assert 0 <= model.outlier_share_ <= 0.4


def test_fit_without_clusters_raises_error_with_remedy():
    model = BERTopic(encoder=VECTORS_FILE)
    texts = write_vectors(np.random.default_rng(0).normal(size=(60, 384)))
    with pytest.raises(InputError, match=r"No topic was found.*lower min_topic_size"):
        model.fit(texts)
    with pytest.raises(InputError, match="No topic can be found in 12 different texts"):
        model.fit(texts[:12])
    with pytest.raises(InputError, match="No topic can be found in 1 different"):
        model.fit(texts[:1] * 30)
    with pytest.raises(InputError, match="topics is 25, but"):
        model.set_params(topics=25).fit(texts)


@pytest.mark.parametrize("topic_count", [2, 6, 12])
def test_fit_gives_exact_topic_count_below_and_above_cluster_count(topic_count):
    texts = write_vectors(generate_clusters(25, 6, noise_std=1))
    model = BERTopic(topic_count, encoder=VECTORS_FILE).fit(texts)
    assert (model.levels_ == model.levels_.max()).sum() == topic_count


def test_save_records_outlier_count():
    texts = write_vectors(np.random.default_rng(0).normal(size=(150, 64)))
    model = BERTopic(4, encoder=VECTORS_FILE).fit(texts)
    model.save("model")
    outlier_count = json.loads(Path("model/manifest.json").read_text())["fitted_on"]["outliers"]
    assert 0 < load("model").outlier_share_ == model.outlier_share_ == outlier_count / 150 < 1


def test_topics_with_common_words_have_parent_that_is_their_sum():
    texts = [f"{' '.join(TOPIC_WORDS[row // 80])} leaf{row // 20} {row}" for row in range(240)]
    write_vectors(generate_clusters(20, 12), texts)
    model = BERTopic(encoder=VECTORS_FILE, tokenizer=Tokenizer(plain_words=True)).fit(texts)
    assert np.bincount(model.levels_).tolist() == [3, 12]
    features = model.transform(texts)
    leaves = 3 + features[::20, 3:].argmax(axis=1)
    assert [model.top_words(1)[leaf][0] for leaf in leaves] == [f"leaf{n}" for n in range(12)]
    parent_words = [set(model.top_words(10)[parent]) for parent in model.parents_[leaves]]
    assert parent_words == [set(TOPIC_WORDS[n // 4]) for n in range(12)]
    np.testing.assert_allclose(features[:, 0], features[:, model.parents_ == 0].sum(axis=1), atol=1e-6)


def test_fit_on_duplicate_texts_is_deterministic():
    first, second = (make_small_model("bertopic").fit(TEXTS[:3] * 40) for _ in range(2))
    np.testing.assert_array_equal(first.transform(TEXTS), second.transform(TEXTS))
    assert len(set(first.transform(TEXTS[:3]).argmax(axis=1))) == 3


@pytest.mark.parametrize("name", ["bertopic", "bertopic-rnet"])
def test_loaded_model_accepts_moved_encoder_and_rejects_other_weights(name, tmp_path):
    encoder_directory = shutil.copytree(TINY_ENCODER_PATH, tmp_path / "encoder")
    original_settings = make_small_model(name, encoder=encoder_directory).get_settings()
    model = make_small_model(name, encoder=encoder_directory).fit(TEXTS)
    model.save("model")
    expected = model.transform(TEXTS[:3])
    write_encoder(encoder_directory, seed=1)
    assert make_small_model(name, encoder=encoder_directory).get_settings() != original_settings
    with pytest.raises(InputError, match="fitted on other vectors"):
        load("model").transform(TEXTS[:3])
    actual = load("model").set_params(encoder=TINY_ENCODER_PATH).transform(TEXTS[:3])
    np.testing.assert_array_equal(actual, expected)


def test_loaded_classifier_with_encoder_reproduces_scores():
    classifier = TextClassifier(make_small_model("bertopic")).fit(TEXTS, TOPICS)
    classifier.save("predictor")
    np.testing.assert_array_equal(load("predictor").scores(TEXTS), classifier.scores(TEXTS))


@pytest.mark.parametrize("name", ["bertopic", "bertopic-rnet", "lda-rnet"])
def test_fit_on_prepared_corpus_needs_no_texts(name, monkeypatch):
    corpus = Corpus(TEXTS)
    make_small_model(name).prepare_corpus(corpus)
    embedded_texts = record_embedded_texts(monkeypatch)
    views = corpus.without_texts()
    assert make_small_model(name).fit(views[:100]).transform(views[100:]).shape == (20, 3)
    assert embedded_texts == []


@requires_bertopic
def test_commands_accept_precomputed_vectors():
    vectors = generate_clusters(40, 3).reshape(3, 40, -1).swapaxes(0, 1).reshape(120, -1)
    write_vectors(vectors, TEXTS, "old.parquet")
    write_vectors(vectors[:3], ["x", "y", "z"], "new.parquet")
    write_vectors(vectors[:3], ["x", "y", "z"], "other.parquet", model="other")
    NOTES.write_csv("old.csv")
    pl.DataFrame({"text": ["x", "y", "z"]}).write_csv("new.csv")
    Path("config.toml").write_text('[models.bertopic]\nencoder = "old.parquet"')

    run_command("fit old.csv --model bertopic --topics 3 --config config.toml --out model")
    with pytest.raises(InputError, match="no vector for 3"):
        run_command("featurize model new.csv --out features.parquet")
    with pytest.raises(InputError, match="other vectors"):
        run_command("featurize model new.csv --encoder other.parquet --out features.parquet")
    run_command("featurize model new.csv --encoder new.parquet --out features.parquet")
    features = pl.read_parquet("features.parquet").select("^topic_.*$").to_numpy()
    np.testing.assert_allclose(features, load("model").transform(TEXTS[:3]), atol=1e-6)
    run_command("evaluate old.csv --models bertopic --seeds 2 --jobs 1 --config config.toml --out study")
    assert pl.read_csv("study/report/auc.csv").filter(label="macro")["auc"].item() == 1


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("topics", [2, 3]), ("precision", "int8"), ("min_topic_size", 1), ("encoder", None)],
)
def test_validate_parameters_names_invalid_parameter(parameter, value):
    with pytest.raises(InputError, match=f"bertopic: {parameter} must be"):
        BERTopic(**{parameter: value}).validate_parameters()


@requires_bertopic
def test_evaluate_embeds_once_across_seeds_and_runs(monkeypatch):
    embedded_texts = record_embedded_texts(monkeypatch)
    NOTES.write_csv("notes.csv")
    Path("config.toml").write_text(f"[models.bertopic]\nencoder = '{TINY_ENCODER_PATH}'")
    for seeds in (1, 2):
        run_command(
            f"evaluate notes.csv --models bertopic --seeds {seeds} --jobs 1 --config config.toml --out study"
        )
    assert embedded_texts == TEXTS
    assert list(Path("study/restricted/cache/embeddings").glob("*/*.safetensors"))


def test_fit_with_single_patient_cluster_saves_no_topic_for_it():
    texts = write_vectors(generate_clusters(30, 4))
    patients = np.r_[np.zeros(30, int), np.arange(1, 91)]
    model = BERTopic(encoder=VECTORS_FILE).fit(texts, groups=patients)
    assert len(model.centroids_) == 3
    assert model.outlier_share_ == 0.25
