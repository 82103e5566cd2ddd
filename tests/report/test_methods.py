from dataclasses import replace
from xml.etree import ElementTree

import polars as pl
import pytest
from markupsafe import escape
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from clinical_topics import LDA, TFIDF, TextClassifier
from clinical_topics.api.evaluation import DEFAULT_MODELS
from clinical_topics.config import Config, TextConfig, read_config
from clinical_topics.estimators.registry import CLASSIFIERS, FEATURIZERS
from clinical_topics.report import StudyReport
from clinical_topics.report.model_methods import describe_fitting, describe_model
from clinical_topics.report.model_titles import MODEL_TITLES
from clinical_topics.study import plan_study
from clinical_topics.text import Tokenizer
from helpers.simulated_results import simulate_results
from helpers.toy_studies import make_toy_dataset, run_toy_study

MARKUP_NAME = r"=<i>$\x_1$"


def test_methods_unscaled_head_and_lemmatization_are_described():
    config = Config(TextConfig(lemmatize=True), head="logistic-unscaled")
    text = StudyReport.from_results(simulate_results(make_toy_dataset(), config=config)[0]).methods
    assert "topic features were used as unscaled values" in text and "cube" not in text
    assert "Such columns were standardised" in text and "lemmatised" in text


@pytest.mark.parametrize(
    "revision", [{"encoder_commit_hash": "c0ffee"}, {"fitted_on": {"encoder_revision": "c0ffee"}}]
)
def test_describe_model_names_encoder_revision_and_mentions(revision):
    settings = {
        "model": "bertopic",
        "encoder": "org/encoder",
        "tokenizer": {"mentions": {"semantic_types": []}},
    }
    text = describe_model("bertopic+umls", settings | revision)
    assert "encoder: org/encoder; encoder revision: c0ffee; concepts: from a supplied mentions file" in text


class TemporalSplit:
    variance_method = "bootstrap"

    def split(self, data):
        yield range(160), range(160, 200), range(200, 300)

    def describe(self, unit):
        return f"The latest {unit}s formed the test set."


def test_methods_custom_splitter_gives_design_and_interval_method():
    report = StudyReport.from_results(simulate_results(make_toy_dataset(), None, cv=TemporalSplit())[0])
    assert (
        "The latest patients formed the test set." in report.methods and "160, 40 and 100" in report.methods
    )
    assert (
        "bootstrap" in report.methods and "80/10/10" not in report.methods and "Nadeau" not in report.methods
    )
    assert report.tables["tripod"].filter(Item="16")["Status"].item() == "author"


class ListedWords(TFIDF):
    """A third-party featurizer with a word list under a name of its own."""

    def __init__(self, names=(), vocabulary=None, tokenizer=None):
        super().__init__(vocabulary=vocabulary, tokenizer=tokenizer)
        self.names = names


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A study whose model names are misleading or contain markup, on data marked as the paper's task."""
    vectorizer = CountVectorizer(vocabulary=["wheeze", "quillfeather"], stop_words=["zebedee"])
    models = {
        "hddm": make_pipeline(vectorizer, LogisticRegression(class_weight="balanced")),
        "lda": TFIDF(vocabulary=[1, 70]),
        "tfidf": TextClassifier(
            LDA(2, sweeps=5, tokenizer=Tokenizer(exclude=("word1",))), head="logistic-unscaled"
        ),
        MARKUP_NAME: ListedWords(names=("quillfeather", "zebedee")),
        "*": TFIDF(vocabulary=[["wheeze", "cough"], ["word2", "zebedee", "quillfeather"]]),
        "Label": "tfidf",
    }
    dataset = make_toy_dataset(names=("2-3",), database="mimic3", shipped_task="los-48h")
    dataset = replace(dataset, covariates=pl.DataFrame({"sex": ["F", "F", "M", "M"] * 75}))
    directory = tmp_path_factory.mktemp("study")
    results, _ = run_toy_study(dataset, directory, models, config=Config(), floors=True)
    return StudyReport.from_results(results, directory / "report")


def test_methods_misleading_names_describe_each_model_by_type(report):
    for phrase in (
        "hddm (a scikit-learn pipeline of CountVectorizer and LogisticRegression)",
        "lda (term frequency\N{EN DASH}inverse document frequency, TF-IDF)",
        "tfidf (latent Dirichlet allocation, LDA; Blei, Ng and Jordan, 2003; topics: 2)",
        f"{MARKUP_NAME} (model: ListedWords)",
        f"For hddm and {MARKUP_NAME}, we supplied code",
        f"neither resampled nor weighted, unless by the code of hddm and {MARKUP_NAME}.",
        f"For lda, tfidf, {MARKUP_NAME}, * and Label, each outcome was predicted by L2",
        "For lda and Label, the vocabulary was drawn",
        "For lda, * and Label, TF-IDF weights",
        "For tfidf, topic features were used as unscaled values.",
        "stop words and some that we listed",
        "For lda, a grid of vocabulary (1, 70) was searched",
    ):
        assert phrase in report.methods


def test_settings_csv_has_types_and_grids_and_grid_choices_has_each_seed(report):
    settings = {(model, name): value for model, name, value in report.tables["settings"].rows()}
    assert [settings[model, "model"] for model in ("hddm", "lda", "tfidf")] == ["pipeline", "tfidf", "lda"]
    assert "class_weight='balanced', random_state=<seed>" in settings["hddm", "pipeline"]
    assert settings["lda", "vocabulary"] == "grid: 1, 70"
    assert report.tables["grid_choices"].sort("model", "seed").rows() == [
        *(("*", seed, "vocabulary", "2 listed words") for seed in (0, 1)),
        *(("lda", seed, "vocabulary", "70") for seed in (0, 1)),
    ]


def test_report_word_lists_of_models_are_in_no_file(report):
    for path in report.path.parent.rglob("*.*"):
        assert b"quillfeather" not in path.read_bytes() and b"zebedee" not in path.read_bytes(), path.name


def test_report_model_name_with_markup_is_escaped_in_every_format(report):
    def read_file(name):
        return report.path.with_name(name).read_text("utf-8")

    for html in read_file("index.html"), report._repr_html_():
        assert "<i>" not in html and escape(MARKUP_NAME) in html
    assert r"=\textless{}i\textgreater{}\$\textbackslash{}x\_1\$" in read_file("auc.tex")
    assert f"\n'{MARKUP_NAME}," in read_file("auc.csv")
    for name in "forest.svg", "roc.svg":
        assert set(ElementTree.fromstring(read_file(name)).itertext()) >= {MARKUP_NAME, "*", "Label"}


def test_report_third_party_models_are_not_claimed_as_the_papers_or_as_unweighted(report):
    assert report.tables["published"].filter(pl.col("of") != "prevalence")["ours"].count() == 0
    assert report.tables["tripod"].filter(Item="13")["Status"].item() == "author"


def test_methods_statistics_follow_metrics_intervals_tests_and_suppression_order():
    methods = StudyReport.from_results(simulate_results(make_toy_dataset())[0]).methods
    phrases = ["(AUC)", "net benefit", "Nadeau", "Holm", "were flagged", "were suppressed"]
    assert sorted(phrases, key=methods.index) == phrases
    assert methods.count("Holm") == 1
    assert "Comparisons among models and with the reference models were separately adjusted" in methods


def test_methods_of_default_models_describe_nblr_and_the_label_topics():
    study = plan_study(make_toy_dataset(), DEFAULT_MODELS, 1, Config(head="lightgbm"))
    text = " ".join(describe_fitting(study))
    assert "For nblr, each outcome was predicted by L2-penalised logistic regression on the presence" in text
    assert "For hddm, hddm-guided, lda and tfidf, each outcome was predicted by gradient-boosted" in text
    assert "For hddm-guided, each outcome's topic was computed from a logistic regression" in text
    assert "own topic" not in text


def describe_fitting_with(config, models=("hddm",)):
    return " ".join(describe_fitting(plan_study(make_toy_dataset(), models, 1, config)))


@pytest.mark.parametrize("phrase", ["negated (down-weighted)", "non-negative factorisation", "a projection"])
def test_methods_state_hddm_defaults_unless_config_is_paper(phrase):
    assert phrase in describe_fitting_with(Config())
    assert phrase not in describe_fitting_with(read_config("paper"))


def test_methods_with_terminology_name_it_and_its_semantic_types(tmp_path):
    path = tmp_path / "terms.csv"
    pl.DataFrame({"concept": ["C1"], "alias": ["cough"], "semantic_type": ["T184"]}).write_csv(path)
    text = describe_fitting_with(Config(TextConfig(terminology=path, semantic_types=("T184",))), ["lda+umls"])
    assert "lda+umls (latent Dirichlet allocation" in text
    assert "using the terminology terms.csv" in text and "T184" in text and str(tmp_path) not in text


def test_model_titles_cover_every_built_in_model():
    assert MODEL_TITLES.keys() >= {*FEATURIZERS, *CLASSIFIERS}


def test_methods_with_language_none_claim_no_language_rules():
    text = describe_fitting_with(Config(TextConfig(language="none")))
    assert "stop words" not in text and "negated" not in text


def test_methods_with_listed_vocabulary_state_sections_and_assertions():
    text = describe_fitting_with(Config(TextConfig(vocabulary=["cough"], drop_sections=("plan",))))
    assert "not read: plan" in text and "negated" in text
    assert "phrases were learned" not in text
