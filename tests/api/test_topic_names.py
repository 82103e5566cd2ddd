"""A names file reaches every output that shows topics."""

import re
from pathlib import Path

import polars as pl
import pytest

import clinical_topics as ct
from helpers.small_models import TOPIC_WORDS

NAME = "=<b>Cœur</b> & 50% $x$"
ESCAPED_NAME = "=&lt;b&gt;Cœur&lt;/b&gt; &amp; 50% $x$"


def write_edited_names(source):
    """Rename the heart topic and hide the lung topic. Return their feature names."""
    table = pl.read_csv(ct.write_topic_names(source, "new.csv"), infer_schema=False)
    is_heart, is_lung = (table["words"].str.contains(words) for words in ("stent|heart", "cough|lung"))
    table.with_columns(name=pl.when(is_heart).then(pl.lit(NAME)).otherwise("name"), hide=is_lung).write_excel(
        "names.xlsx"
    )
    return table["topic"].filter(is_heart).item(), table["topic"].filter(is_lung).item()


def test_write_predictions_names_change_topics_and_not_probabilities(notes):
    ct.train_classifier(notes, ct.LDA(3, sweeps=30), labels="angina", output_directory="predictor")
    heart, lung = write_edited_names("predictor")
    before = pl.read_parquet(ct.write_predictions("predictor", notes, "before.parquet").path)
    after = pl.read_parquet(ct.write_predictions("predictor", notes, "a.parquet", names="names.xlsx").path)
    assert after["probability: angina"].equals(before["probability: angina"])
    names = dict(after["topics: angina"].explode().struct.unnest()["topic", "name"].rows())
    assert names[heart] == NAME
    assert len(names) == 2
    assert lung not in names


def test_write_topics_names_reach_page_tables_and_plot(notes):
    ct.fit_featurizer(notes, ct.LDA(3, sweeps=30), output_directory="model")
    heart, lung = write_edited_names("model")
    page = ct.write_topics("model", notes, "explorer", names="names.xlsx", labels="angina", examples=1)
    assert pl.read_csv(page.with_name("topics.csv")).filter(topic=heart)["name"].item() == f"'{NAME}"
    assert pl.read_csv(page.with_name("links.csv")).filter(topic=heart)["auc"].item() == 1
    assert ESCAPED_NAME in page.with_name("tree.svg").read_text("utf-8")
    assert "<b>Cœur" not in page.read_text("utf-8")
    for path in Path("explorer").rglob("*.[hcs][tsv]*"):
        assert not any(text in path.read_text("utf-8") for text in (lung, "sputum")), path


def test_evaluate_names_reach_report_and_other_fit_raises(notes):
    options = {"labels": "angina", "seeds": 1, "jobs": 1, "floors": False, "output_directory": "study"}
    before = ct.evaluate(notes, [ct.LDA(3, sweeps=30)], **options)
    heart, _ = write_edited_names("study")
    after = ct.evaluate(notes, [ct.LDA(3, sweeps=30)], names="names.xlsx", **options)
    assert after.topics["topic", "name"].row(0) == (heart, NAME)
    assert ESCAPED_NAME in after.path.read_text("utf-8")
    assert after.auc.equals(before.auc)
    with pytest.raises(ct.InputError, match="another fit"):
        ct.evaluate(notes, [ct.LDA(4, sweeps=30)], names="names.xlsx", **options)


def test_names_for_model_without_topics_raises(notes):
    ct.train_classifier(notes, "tfidf", labels="angina", output_directory="predictor")
    with pytest.raises(ct.InputError, match="predictor has no topics"):
        ct.write_topic_names("predictor", "names.csv")
    with pytest.raises(ct.InputError, match="tfidf has no topics"):
        ct.load("predictor", names="names.csv")


def test_explain_text_seeded_guided_model_uses_seed_name_and_omits_hidden_topic(notes):
    model = ct.GuidedHDDM(4, steps=30, seed_words={"Stents": ["stent"]})
    predictor = ct.train_classifier(notes, model, labels="angina")
    topic_model = predictor.get_topic_model()
    topic = topic_model.get_seeded_topics()["Stents"]
    assert topic_model.get_topic_names()[: topic + 1] == ["angina", "no label", "Stents"]
    text = "Stent in the artery. Aspirin."
    probability = predictor.predict_proba([text]).tolist()
    topic_model.store_topic_edits({0: NAME}, [topic])
    page = predictor.explain_text(text)._repr_html_()
    assert ESCAPED_NAME in page
    assert "Stents" not in page
    assert predictor.predict_proba([text]).tolist() == probability


def test_names_file_and_rating_sheet_of_study_omit_words_that_its_report_excludes(notes):
    excluded_words = tuple(word for words in TOPIC_WORDS for word in words[:3])
    models = [ct.LDA(3, sweeps=30), ct.TFIDF(tokenizer=ct.Tokenizer(exclude=excluded_words))]
    ct.evaluate(notes, models, labels="angina", seeds=1, jobs=1, floors=False, output_directory="study")
    key_path = ct.write_rating_sheet("study", "review").with_name("key.csv")
    for path in ct.write_topic_names("study", "names.csv"), key_path:
        words = set(re.findall(r"\w+", path.read_text("utf-8")))
        assert words.isdisjoint(excluded_words)
        assert not words.isdisjoint(TOPIC_WORDS[0])
