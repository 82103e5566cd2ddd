"""Contributions are compared with the predictor's own scores of texts that lack a sentence or a term."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import clinical_topics as ct
from clinical_topics.classifiers.explanations import explainer
from clinical_topics.classifiers.pipeline import PipelineClassifier
from helpers.small_models import TINY_ENCODER_PATH, TOPIC_WORDS, make_small_model
from helpers.third_party_models import CentroidClassifier, KeywordCounts, NMFTopics

FORMAT_1 = Path(__file__).parents[2] / "formats" / "1"
LABELS = ["heart", "lung", "kidney"]
SENTENCES = [
    "Chest pain and angina.",
    "No cough.",
    "Urine or renal dialysis.",
    "Wheeze with sputum.",
    "A stent.",
]
TEXT = " ".join(SENTENCES)
CLASSIFIER_FACTORIES = {
    "tfidf": lambda: ct.TextClassifier(ct.TFIDF()),
    "tfidf-plain": lambda: ct.TextClassifier(ct.TFIDF(tokenizer=ct.Tokenizer(plain_words=True))),
    "tfidf-lightgbm": lambda: ct.TextClassifier(ct.TFIDF(), head="lightgbm"),
    "nblr": lambda: ct.NBLR(),
    "lda-lightgbm": lambda: ct.TextClassifier(make_small_model("lda"), head="lightgbm"),
    "hddm": lambda: ct.TextClassifier(make_small_model("hddm")),
    "hddm-guided": lambda: ct.TextClassifier(make_small_model("hddm-guided")),
    "stack": lambda: ct.Stack((2, 3), steps=20, encoder=TINY_ENCODER_PATH, precision="float32"),
    "grid": lambda: ct.GridSearchClassifier(ct.TextClassifier(ct.TFIDF(vocabulary=[20, 40]))),
    "pipeline": lambda: PipelineClassifier(make_pipeline(TfidfVectorizer(), LogisticRegression())),
    "third-party-classifier": CentroidClassifier,
    "third-party-featurizer": lambda: ct.TextClassifier(KeywordCounts()),
    "third-party-topics": lambda: ct.TextClassifier(NMFTopics()),
}


@cache
def generate_notes():
    """Return texts that affirm the words of their labels and deny others, and a frame of the labels."""
    rng = np.random.default_rng(0)
    labels = rng.random((150, 3)) < 0.4
    texts = [
        " ".join(
            f"{'' if is_present else 'No '}{word}.".capitalize()
            for words, is_present in zip(TOPIC_WORDS, row, strict=True)
            for word in rng.choice(words, 3)
        )
        for row in labels
    ]
    return texts, pl.DataFrame(labels.astype(int), LABELS, orient="row")


@cache
def fit_classifier(name):
    return CLASSIFIER_FACTORIES[name]().fit(*generate_notes(), groups=np.arange(150) // 2)


def assert_contributions_match_deletion(classifier, text):
    explanation = classifier.explain_text(text, sentences=99)
    [scores] = classifier.scores([text])
    spans = ct.split_sentences([text]).select("start", "end").rows()
    losses = scores - classifier.scores([text[:start] + text[end:] for start, end in spans])
    assert abs(losses).max() > 0.01
    for index, label in enumerate(classifier.labels_):
        assert explanation[label].log_odds == pytest.approx(scores[index], abs=1e-4)
        actual = {(each.start, each.end): each.contribution for each in explanation[label].sentences}
        assert [actual.get(span, 0) for span in spans] == pytest.approx(losses[:, index], abs=1e-3)


@pytest.mark.parametrize("name", CLASSIFIER_FACTORIES)
def test_explain_text_with_any_predictor_matches_scores_of_edited_texts(name):
    assert_contributions_match_deletion(fit_classifier(name), TEXT)


@pytest.mark.parametrize("name", sorted(path.name for path in FORMAT_1.glob("predictors/*")))
def test_explain_text_with_format_1_predictor_matches_scores_of_edited_texts(name, monkeypatch):
    monkeypatch.chdir(FORMAT_1)
    assert_contributions_match_deletion(ct.load(f"predictors/{name}"), TEXT)


@pytest.mark.parametrize("name", ["tfidf", "tfidf-plain", "nblr", "hddm-guided", "pipeline"])
def test_explain_text_term_contribution_matches_score_without_that_word(name):
    classifier = fit_classifier(name)
    text = "Angina, stent. Wheeze, sputum. Murmur, dialysis."
    terms = [term for sentence in classifier.explain_text(text)["heart"].sentences for term in sentence.terms]
    assert len(terms) > 3
    assert [text[term.start : term.end].lower() for term in terms] == [term.term for term in terms]
    scores = classifier.scores([text, *(text[: term.start] + text[term.end :] for term in terms)])[:, 0]
    assert [term.contribution for term in terms] == pytest.approx(scores[0] - scores[1:], abs=1e-3)


@pytest.mark.parametrize("name", ["nblr", "hddm-guided"])
def test_explain_text_sentences_that_mask_each_other_share_their_joint_loss(name):
    classifier = fit_classifier(name)
    text = "Mild angina. No cough. Angina again. No urine."
    whole, one_deleted, both_deleted = classifier.scores([text, text[13:], "No cough. No urine."])[:, 0]
    assert abs(whole - one_deleted) < (whole - both_deleted) / 4
    sentences = classifier.explain_text(text)["heart"].sentences[:2]
    assert {text[each.start : each.end] for each in sentences} == {"Mild angina.", "Angina again."}
    share = pytest.approx((whole - both_deleted) / 2, abs=1e-3)
    for sentence in sentences:
        assert sentence.contribution == share
        assert [(term.term, term.contribution) for term in sentence.terms] == [("angina", share)]


def test_explain_text_reports_closed_form_only_for_linear_term_models():
    methods = [fit_classifier(name).explain_text(TEXT).method for name in ("tfidf", "nblr", "tfidf-lightgbm")]
    assert methods == ["closed form", "closed form", "deletion"]


def test_explain_text_ranks_raising_then_lowering_sentences_up_to_limit():
    text = "No cough, no oxygen. Pleura. Wheeze with sputum. No airway."
    classifier = fit_classifier("tfidf")
    sentences = classifier.explain_text(text)["lung"].sentences
    assert [each.rank for each in sentences] == [1, 2, 3, 4]
    assert [text[each.start :].startswith("No") for each in sentences] == [False, False, True, True]
    assert np.all(np.diff([each.contribution for each in sentences]) < 0)
    limited = classifier.explain_text(text, label="lung", sentences=1)
    assert list(limited.labels) == ["lung"]
    assert limited["lung"].sentences == (sentences[0], sentences[-1]._replace(rank=2))


def test_explain_text_negated_term_lowers_score_and_keeps_its_assertion():
    [sentence] = fit_classifier("nblr").explain_text("No cough.")["lung"].sentences
    assert sentence.contribution < 0
    assert sentence.terms == (("no cough", 3, 8, pytest.approx(sentence.contribution)),)


@pytest.mark.parametrize("name", ["tfidf", "tfidf-plain", "hddm", "pipeline"])
def test_explain_text_repeated_sentence_is_deleted_with_its_copies(name):
    classifier = fit_classifier(name)
    text = "Angina. Dialysis. ANGINA. Cough. Angina."
    [sentence] = [
        each for each in classifier.explain_text(text)["heart"].sentences if text[each.start] == "A"
    ]
    assert (sentence.start, sentence.repeats) == (0, ((18, 25), (33, 40)))
    whole, edited = classifier.scores([text, "Dialysis. Cough."])[:, 0]
    assert sentence.contribution == pytest.approx(whole - edited, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "deleted", "edited"),
    [
        ("No cough\nAngina is new.\nwheeze.", "Angina is new.", "No cough. Wheeze."),
        ("Denies:\n- angina\n- cough\n- wheeze", "- cough", "No angina. No wheeze."),
    ],
)
def test_explain_text_deletion_leaves_assertions_of_neighbors(text, deleted, edited):
    in_pipeline = PipelineClassifier(make_pipeline(ct.TFIDF(), LogisticRegression())).fit(*generate_notes())
    for classifier in fit_classifier("tfidf"), in_pipeline:
        sentences = classifier.explain_text(text, sentences=9)["lung"].sentences
        contributions = {text[each.start : each.end]: each.contribution for each in sentences}
        whole, without = classifier.scores([text, edited])[:, 1]
        assert contributions[deleted] == pytest.approx(whole - without, abs=1e-3)
        assert "Denies:" not in contributions


def test_explain_text_spans_cover_phrases_values_and_staging_codes():
    vocabulary = ["heart failure", "lactate > 4", "t3", "stage 3", "no effusion"]
    text = "🙂 Heart failure, lactate 5.2 and pT3N1. Stage III. No effusions."
    tokenizer = ct.Tokenizer(lemmatize=True)
    texts = [f"{text if day % 2 else 'Well.'} {day}" for day in range(40)]
    classifier = ct.NBLR(vocabulary=vocabulary, tokenizer=tokenizer).fit(texts, [0, 1] * 20)
    [label] = classifier.explain_text(text).labels.values()
    spans = {term.term: text[term.start : term.end] for each in label.sentences for term in each.terms}
    expected = ["Heart failure", "lactate 5.2", "pT3N1", "Stage III", "effusions"]
    assert spans == dict(zip(vocabulary, expected, strict=True))


@pytest.mark.parametrize("name", ["tfidf", "hddm", "pipeline"])
@pytest.mark.parametrize("text", ["", " \n", "?"])
def test_explain_text_without_known_words_gives_nan_and_no_evidence(name, text):
    label = fit_classifier(name).explain_text(text)["heart"]
    assert math.isnan(label.probability)
    assert label.sentences == label.topics == ()


@pytest.mark.parametrize("name", ["tfidf", "hddm-guided", "pipeline"])
def test_explain_documents_gives_probability_after_each_note(name):
    classifier = fit_classifier(name)
    text = "...\n\nNo cough.\n\nWheeze. No cough.\n\nSputum."
    spans = [(0, 3), (5, 14), (16, 33), (35, 42)]
    notes = pl.Series([[{"start": start, "end": end} for start, end in spans]])
    [explanation] = explainer.explain_documents(classifier, [text], notes=notes)
    expected = classifier.predict_proba([text[:end] for _, end in spans[1:]])[:, 1]
    assert explanation["lung"].note_probabilities == pytest.approx(
        [math.nan, *expected], abs=1e-4, nan_ok=True
    )
    note_indices = {text[each.start : each.end]: each.note_index for each in explanation["lung"].sentences}
    assert note_indices == {"No cough.": 1, "Wheeze.": 2, "Sputum.": 3}


@pytest.mark.parametrize("uses_file", [False, True])
@pytest.mark.parametrize("name", ["tfidf", "tfidf-plain", "bilstm"])
def test_explain_text_with_concepts_names_them_and_matches_scores(name, uses_file, tmp_path):
    texts, labels = generate_notes()
    text = "Chest pain. No cough. Dialysis."
    edited_texts = [text, "No cough. Dialysis."]
    path = tmp_path / "terms.tsv"
    path.write_text("concept\talias\nC1\tangina\nC1\tchest pain\nC2\tcough\n")
    concepts = ct.Terminology.open(path)
    if uses_file:
        dataset = ct.read_dataset(pl.DataFrame({"text": texts + edited_texts}), with_labels=False)
        ct.write_concepts(dataset, tmp_path / "mentions.parquet", terminology=path)
        concepts = ct.Mentions.read(tmp_path / "mentions.parquet", dataset)
    tokenizer = ct.Tokenizer(terminology=concepts, plain_words=name == "tfidf-plain")
    if name == "bilstm":
        classifier = ct.BiLSTM(hidden=8, dimensions=8, epochs=2, learning_rate=0.03, tokenizer=tokenizer)
    else:
        classifier = ct.TextClassifier(ct.TFIDF(tokenizer=tokenizer))
    classifier.fit(texts, labels)
    [sentence] = [each for each in classifier.explain_text(text)["heart"].sentences if each.start == 0]
    whole, edited = classifier.scores(edited_texts)[:, 0]
    assert sentence.contribution == pytest.approx(whole - edited, abs=1e-3)
    assert [term[:3] for term in sentence.terms] == [("angina", 0, 10)]


def test_explain_text_guided_path_starts_at_label_and_reaches_its_terms():
    classifier = fit_classifier("hddm-guided")
    branches = classifier.explain_text("Angina. Stent. No cough. No urine.")["heart"].topics
    assert branches[0].path[0] == "heart"
    assert branches[0].contribution > 0
    assert set(branches[0].terms) == {"angina", "stent"}
    assert len({branch.path[0] for branch in branches}) == len(branches)


def test_explain_text_all_branches_sum_to_score_less_a_constant():
    classifier = fit_classifier("hddm")
    labels = [classifier.explain_text(text)["heart"] for text in (TEXT, "Angina.", "No stent. Cough.")]
    baselines = [label.log_odds - sum(branch.contribution for branch in label.topics) for label in labels]
    assert np.ptp(baselines) < 1e-3 < np.ptp([label.log_odds for label in labels])


@pytest.mark.parametrize("name", ["hddm", "hddm-guided"])
def test_explain_never_lists_topic_beside_its_ancestor(name):
    classifier = fit_classifier(name)
    parents = classifier.get_topic_model().parents_
    _, topics, _ = classifier.explain(generate_notes()[0], 3)
    assert topics.shape == (150, 3, 3)
    for row in topics.reshape(-1, 3).tolist():
        ancestors = {parents[topic] for topic in row} - {-1}
        assert len(set(row)) == 3
        assert not set(row) & (ancestors | {parents[topic] for topic in ancestors})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": "liver"}, "no label 'liver'"),
        ({"sentences": 0}, "at least 1"),
        ({"text": [TEXT]}, "one string"),
    ],
)
def test_explain_text_with_invalid_argument_raises(arguments, message):
    with pytest.raises(ct.InputError, match=message):
        fit_classifier("tfidf").explain_text(**{"text": TEXT} | arguments)


def test_explanation_repr_has_no_text():
    explanation = fit_classifier("hddm").explain_text(TEXT)
    assert "angina" not in f"{explanation!r} {explanation['heart']!r}".lower()


def test_explain_text_with_more_sentences_than_one_batch_matches_scores_of_edited_texts(monkeypatch):
    monkeypatch.setattr(explainer, "_COPIES_PER_BATCH", 20)
    text = " ".join(f"{word.capitalize()}." for words in TOPIC_WORDS for word in words)
    for name in "hddm", "pipeline":
        assert_contributions_match_deletion(fit_classifier(name), text)


def test_explain_text_copy_in_dropped_section_is_not_evidence():
    tokenizer = ct.Tokenizer(plain_words=True, drop_sections=["medications"])
    classifier = ct.NBLR(tokenizer=tokenizer).fit(*generate_notes())
    text = "Medications:\nAspirin.\n\nPlan:\nAspirin."
    [sentence] = classifier.explain_text(text)["heart"].sentences
    assert (sentence.start, sentence.repeats) == (text.rindex("Aspirin"), ())


def test_explain_text_with_precomputed_vectors_raises(tmp_path):
    texts, labels = generate_notes()
    vectors = pl.DataFrame({"text": texts, "vector": np.random.default_rng(0).random((150, 4)), "model": "m"})
    vectors.unique("text").write_parquet(tmp_path / "vectors.parquet")
    classifier = ct.Stack(2, steps=2, encoder=tmp_path / "vectors.parquet").fit(texts, labels)
    with pytest.raises(ct.InputError, match="precomputed vectors"):
        classifier.explain_text(texts[0])


@pytest.mark.parametrize("name", ["tfidf", "nblr", "hddm-guided"])
def test_explain_text_negation_with_term_of_masked_sentences_is_not_support(name):
    classifier = fit_classifier(name)
    text = "Angina, stent, sputum. Sputum, stent, angina. Sputum, but no angina. No urine."
    sentences = classifier.explain_text(text, sentences=9)["heart"].sentences
    contributions = {text[each.start : each.end]: each.contribution for each in sentences}
    assert contributions["Angina, stent, sputum."] > 0
    assert contributions["Sputum, stent, angina."] > 0
    assert contributions["Sputum, but no angina."] < 0


@pytest.mark.parametrize("label", [2, np.array([2]), "2"])
def test_explain_text_accepts_label_as_in_classes(label):
    texts, _ = generate_notes()
    classifier = CLASSIFIER_FACTORIES["tfidf"]().fit(texts, np.arange(len(texts)) % 3)
    assert list(classifier.explain_text(TEXT, label=label).labels) == ["2"]
