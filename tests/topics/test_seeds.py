import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import clinical_topics as ct
from clinical_topics.config import make_classifier, read_config
from helpers.small_models import generate_topic_texts, make_small_model

TEXTS, _ = generate_topic_texts()
NOTES = [
    *["Small pleural effusion. No pneumothorax. Lactate 5.1.", "No pleural effusion. Lactate 1.2."] * 30,
    *["The heart is enlarged. Type II diabetes."] * 3,
    *["Sarcoidosis."] * 2,
    *["Mild degenerative changes. Stable thoracic scoliosis."] * 11,  # Phrases need ten frequent words.
]


@pytest.fixture(scope="module")
def planted():
    """Eight frequent themes of ten words each. One text in twenty also has a few words of a rare theme."""
    rng = np.random.default_rng(0)
    has_rare_theme = np.arange(1200) % 20 == 0
    counts = np.zeros((1200, 9, 10), int)
    counts[np.arange(1200), rng.integers(8, size=1200)] = rng.poisson(3, (1200, 10))
    counts[has_rare_theme, 8] = rng.poisson(0.5, (60, 10))
    words = [
        f"{theme}{letter}" for theme in [*(f"theme{i}" for i in range(8)), "rare"] for letter in "abcdefghij"
    ]
    return ct.Corpus.from_counts(counts.reshape(1200, -1), words), has_rare_theme


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lda", {"topics": 6}),
        ("hddm", {"topics": (2, 6)}),
        ("hddm", {"topics": 6, "anchors": False, "seed_strength": 1}),
    ],
)
def test_seed_words_recover_theme_that_unseeded_model_misses(planted, name, settings):
    corpus, has_rare_theme = planted
    training, test = corpus[np.arange(800)], corpus[np.arange(800, 1200)]
    unseeded = make_small_model(name, **settings).fit(training)
    is_rare = np.char.startswith(unseeded.words_, "rare")
    assert unseeded.components_[:, is_rare].sum(axis=1).max() < 0.2

    model = make_small_model(name, seed_words={"Rare theme": ["rarea", "rareb"]}, **settings).fit(training)
    topic = model.get_seeded_topics()["Rare theme"]
    assert model.levels_[topic] == model.levels_.max()
    assert model.get_topic_names()[topic] == "Rare theme"
    assert sum(word.startswith("rare") for word in model.top_words(10, pool=0)[topic]) >= 8
    assert roc_auc_score(has_rare_theme[800:], model.transform(test)[:, topic]) > 0.95


def get_seed_terms(seed, **settings):
    model = ct.LDA(3, sweeps=2, seed_words={"seeded": [seed]}, seed_strength=1, **settings).fit(NOTES)
    return [model.words_[column] for column in model._seeds.columns["seeded"]]


@pytest.mark.parametrize(
    ("seed", "settings", "expected"),
    [
        ("Effusion", {}, ["small pleural effusion"]),
        ("without pneumothorax", {}, ["no pneumothorax"]),
        ("heart is  enlarged", {}, ["heart is enlarged"]),
        ("type II diabetes", {}, ["type 2 diabetes"]),
        ("lactate > 4", {}, ["lactate > 4"]),
        ("diabetes", {"vocabulary": 2}, ["diabetes"]),
        ("Pleural effusions", {"tokenizer": ct.Tokenizer(True, plain_words=True)}, ["effusion", "pleural"]),
    ],
)
def test_seed_word_matches_terms_with_its_assertion(seed, settings, expected):
    assert get_seed_terms(seed, **settings) == expected


def test_seed_word_missing_rare_or_excluded_warns_and_names_no_topic(tmp_path):
    seed_words = {"A": ["sarcoidosis", "unicorn", "lactate"], "B": ["diabetes"], "C": ["effusion", "the"]}
    model = ct.LDA(4, sweeps=5, seed_words=seed_words, tokenizer=ct.Tokenizer(exclude=["lactate"]))
    with pytest.warns(UserWarning, match="'lactate', 'sarcoidosis', 'the', 'unicorn'"):
        model.fit(NOTES).save(tmp_path / "model")
    loaded = ct.load(tmp_path / "model")
    assert loaded.missing_seed_words_ == ["lactate", "sarcoidosis", "the", "unicorn"]
    assert loaded.get_seeded_topics() == {"B": 0, "C": 1}
    assert set(loaded.get_topic_names()) & set(seed_words) == {"C"}  # Only 3 patients have diabetes.
    assert "unicorn" not in repr(loaded)


def test_seed_word_with_terminology_matches_concept_after_pickling(tmp_path):
    (tmp_path / "terms.csv").write_text("concept,alias\nC1,pleural effusion\nC1,hydrothorax\n")
    tokenizer = ct.Tokenizer(terminology=ct.Terminology.open(tmp_path / "terms.csv"))
    model = ct.LDA(2, sweeps=2, seed_words={"fluid": ["hydrothorax"]}, tokenizer=tokenizer)
    corpus = ct.Corpus(NOTES)
    model.prepare_corpus(corpus)
    model = pickle.loads(pickle.dumps(model)).fit(corpus)
    assert [model.words_[column] for column in model._seeds.columns["fluid"]] == ["C1:present"]


def test_seed_words_key_order_does_not_change_fit():
    first, second = (
        ct.LDA(3, sweeps=5, seed_words=dict(items)).fit(TEXTS).components_
        for items in ([("a", ["stent"]), ("b", ["urea"])], [("b", ["urea"]), ("a", ["stent"])])
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seed_words": ["stent", "cough"]}, "must map each topic's name"),
        ({"seed_words": [["stent"], ["cough"]]}, "must map each topic's name"),
        ({"seed_words": {"heart": "stent"}}, "must map each topic's name"),
        ({"seed_words": {"heart": []}}, "must map each topic's name"),
        ({"seed_words": {"a": ["stent"], "b": ["cough"]}}, "topics must exceed"),
        ({"seed_strength": 2}, "seed_strength must be a number above 0 and at most 1"),
        ({"seed_words": {"a": ["stent"]}, "method": "online"}, "'gibbs' when seed_words"),
    ],
)
def test_seed_parameter_invalid_value_raises(settings, message):
    with pytest.raises(ct.InputError, match=message):
        ct.LDA(2, **settings).fit(TEXTS)


@pytest.mark.filterwarnings("ignore:lda ignores")
def test_evaluate_config_seed_words_name_topic_and_stay_out_of_report(tmp_path):
    path = tmp_path / "seeds.toml"
    seeds = '"Coronary disease" = ["stent", "zebedee", "unicorn"]\n'
    path.write_text(f"[models.lda]\ntopics = 3\nsweeps = 30\n[models.lda.seed_words]\n{seeds}")
    assert make_classifier("lda", read_config(path), 0).find_grid() == {}
    texts = [f"{text} Zebedee." if index < 8 else text for index, text in enumerate(TEXTS)]
    notes = pl.DataFrame({"text": texts, "label": [1, 0, 0] * 40})
    options = {"seeds": 1, "jobs": 1, "floors": False, "output_directory": tmp_path / "study"}
    report = ct.evaluate(notes, "lda", config=path, **options)
    assert report.topics["name"][0] == "Coronary disease"
    assert "lda ignored 1 of its seed words, which match no term of its vocabulary." in report.warnings
    for file in report.path.parent.rglob("*.*"):
        assert not any(word in file.read_bytes().lower() for word in (b"zebedee", b"unicorn")), file


@pytest.mark.filterwarnings("ignore:lda ignores")
def test_compare_seeded_model_keeps_shared_vocabulary(tmp_path):
    seeded = ct.LDA(2, sweeps=2, seed_words={"heart": ["chest pain"]})
    ct.compare(TEXTS, {"plain": ct.LDA(2, sweeps=2), "seeded": seeded}, tmp_path / "out", seeds=1, jobs=1)
    vocabularies = {path.read_text() for path in tmp_path.glob("out/restricted/fits/*/words.json")}
    assert len(vocabularies) == 1
    assert "chest pain" in seeded.fit(TEXTS).words_
