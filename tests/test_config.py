from pathlib import Path

import pytest

from clinical_topics import HDDM, LDA, InputError, TextClassifier
from clinical_topics.config import Config, TextConfig, make_classifier, make_featurizer, read_config


def test_read_config_with_relative_paths_resolves_them_and_keeps_model_names(tmp_path):
    (tmp_path / "bert").mkdir()
    (tmp_path / "settings.toml").write_text("""
        text.terminology = "terms.tsv"
        models.bilstm.vectors = "glove.txt"
        models.hbert.encoder = "bert"
        models.stack.encoder = "ada.parquet"
        models.bertopic.encoder = "intfloat/e5-small-v2"
    """)
    config = read_config(tmp_path / "settings.toml")
    assert config.text.terminology == tmp_path / "terms.tsv"
    assert config.models == {
        "bilstm": {"vectors": str(tmp_path / "glove.txt")},
        "hbert": {"encoder": str(tmp_path / "bert")},
        "stack": {"encoder": str(tmp_path / "ada.parquet")},
        "bertopic": {"encoder": "intfloat/e5-small-v2"},
    }


def test_make_classifier_with_paper_config_applies_its_settings():
    config = read_config(Path(__file__).parents[1] / "configs/paper.toml")
    hddm, lda = (make_classifier(name, config, 0).get_settings() for name in ("hddm", "lda"))
    assert (hddm["vocabulary"], hddm["refinements"], hddm["head"]) == (2000, 0, "logistic-unscaled")
    assert (lda["vocabulary"], lda["method"]) == (2000, "online")


def test_paper_config_has_umls_paper_settings():
    models = read_config(Path(__file__).parents[1] / "configs/paper.toml").models
    for name in ("bertopic+umls", "bertopic-rnet"):
        assert models[name]["encoder"] == "google-bert/bert-base-uncased"
        assert models[name]["passage_tokens"] == 512
    assert models["lda+umls"]["sweeps"] == models["lda-rnet"]["sweeps"] == 1000


def test_read_config_with_name_paper_reads_packaged_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "paper").mkdir()
    assert read_config(Path("paper")) == read_config(Path(__file__).parents[1] / "configs/paper.toml")


def test_read_config_with_missing_file_suggests_paper(tmp_path):
    with pytest.raises(InputError, match=r"There is no file .*paper\.toml.*or 'paper'"):
        read_config(tmp_path / "configs/paper.toml")


def write_and_read_config(directory, text):
    (directory / "settings.toml").write_text(text)
    return read_config(directory / "settings.toml")


def test_named_model_inherits_tables_in_order(tmp_path):
    config = write_and_read_config(
        tmp_path,
        """
        models.lda = {topics = 2, sweeps = 10, passes = 1}
        models."lda+umls" = {topics = 3, sweeps = 20}
        models.lda16 = {model = "lda", topics = 16}
        models."lda16+umls" = {passes = 2}
        models.concepts = {model = "lda+umls"}
        """,
    )
    model = make_featurizer("lda16", config, 5)
    assert (type(model), model.topics, model.sweeps, model.random_state) == (LDA, 16, 10, 5)
    assert config.get_model_settings("lda16+umls") == {"topics": 16, "sweeps": 20, "passes": 2}
    for name in "lda16+umls", "concepts", "concepts+umls":
        assert config.resolve_name(name) == "lda+umls"
        config.with_flags([name], device=None, terminology=tmp_path)
        with pytest.raises(InputError, match="--terminology"):
            make_classifier(name, config, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('models.lda = {model = "hddm"}', "built-in model"),
        ('models."a,b" = {model = "lda"}', "letters, digits"),
        ('models.small = {model = "ldaa"}', "no model 'ldaa'"),
        ('models.small = {model = ["lda", "hddm"]}', "must be one model name"),
        ("models.small = {topics = 4}", "no model 'small'"),
        ('models.small = {model = "lda", steps = 4}', "'steps' is not a setting of small"),
        ('device = "cpu"', "not a top-level setting"),
    ],
)
def test_read_config_with_invalid_model_table_raises(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        write_and_read_config(tmp_path, text)


def test_read_config_with_grid_of_paths_resolves_each(tmp_path):
    config = write_and_read_config(tmp_path, 'models.bilstm.vectors = ["a.txt", "b.txt"]')
    assert config.models["bilstm"]["vectors"] == [str(tmp_path / "a.txt"), str(tmp_path / "b.txt")]


def test_make_classifier_with_featurizer_object_applies_config_to_seeded_copy():
    text = TextConfig(exclude=("hopewell",), vocabulary=50)
    config = Config(text, {"hddm": {"steps": 7}}, head="lightgbm", device="cpu")
    original = HDDM(4)
    model = make_classifier(original, config, 3)
    featurizer = model.featurizer
    assert (model.head, model.random_state, featurizer.random_state) == ("lightgbm", 3, 3)
    assert (featurizer.vocabulary, featurizer.device, featurizer.steps) == (50, "cpu", None)
    assert featurizer.tokenizer.exclude == ("hopewell",)
    assert original.get_params() == HDDM(4).get_params()
    assert "hopewell" not in repr(config)


def test_make_classifier_with_classifier_object_keeps_explicit_parameters():
    config = Config(TextConfig(vocabulary=50), head="lightgbm")
    model = make_classifier(TextClassifier(LDA(4, vocabulary=9)), config, 3)
    assert (model.head, model.featurizer.vocabulary, model.featurizer.random_state) == ("logistic", 9, 3)


@pytest.mark.parametrize("model", [LDA, None, 16])
def test_make_classifier_with_non_estimator_raises(model):
    with pytest.raises(InputError, match="a name or an estimator"):
        make_classifier(model, Config(), 0)
