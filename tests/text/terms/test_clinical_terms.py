"""Clinical terms, as a fitted model counts them."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from clinical_topics import LDA, TFIDF, Corpus, TextClassifier, Tokenizer, load
from clinical_topics.config import read_config
from clinical_topics.errors import InputError

FILLER_WORDS = ["alert", "calm", "resting", "walking", "eating", "sleeping", "reading", "talking", "sitting"]
DISCLAIMER = (
    "This confidential report was signed electronically and is intended only for the named recipient."
)


def fit_model(texts, vocabulary=None, **settings):
    return TFIDF(vocabulary=vocabulary, tokenizer=Tokenizer(**settings)).fit(texts)


def count_terms(model, text):
    counts = model.count_words([text])
    return {
        model.words_[column]: int(count) for column, count in zip(counts.indices, counts.data, strict=True)
    }


def add_filler(texts):
    """Append a different sentence to each text."""
    rng = np.random.default_rng(0)
    return [f"{text} She is {', '.join(rng.choice(FILLER_WORDS, 5, replace=False))}." for text in texts]


def test_terms_with_assertions_are_distinct():
    texts = ["Pneumonia.", "No pneumonia.", "Possible pneumonia.", "Her mother had pneumonia."]
    model = fit_model(texts * 3)
    expected = ["pneumonia", "no pneumonia", "possible pneumonia", "family history of pneumonia"]
    assert [count_terms(model, text) for text in texts] == [{term: 1} for term in expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1st degree block.", {"first degree block": 1}),
        ("3RD-degree block.", {"third degree block": 1}),
        ("Third degree block.", {"third degree block": 1}),
        ("Seen March 3rd, the 1st of May and the 21st.", {}),
        ("V1 ST depression.", {"st": 1}),
    ],
)
def test_ordinal_is_read_as_its_word_and_suffix_is_no_term(text, expected):
    model = fit_model(["ST."] * 3, ["first degree block", "third degree block", "st", "rd"])
    assert count_terms(model, text) == expected


def test_classifier_with_negated_findings_predicts_the_other_class():
    texts = ["Pneumonia with infiltrate and fever.", "No pneumonia. No infiltrate and no fever."]
    model = TextClassifier(TFIDF()).fit(add_filler(texts * 30), [1, 0] * 30)
    assert model.predict(texts).tolist() == [1, 0]


@pytest.mark.parametrize("featurizer", [TFIDF(), LDA(4, sweeps=50)], ids=["tfidf", "lda"])
def test_negative_review_of_systems_raises_mean_probability_by_at_most_2_points(featurizer):
    # Only the cases' notes mention chest pain, so the negated term predicts the label.
    cases = ["Palpitations, irregular, amiodarone, telemetry. No chest pain."] * 40
    controls = ["Rash, itching, cream, swelling. No fever."] * 120
    texts = add_filler(cases + controls)
    model = TextClassifier(featurizer).fit(texts, [1] * 40 + [0] * 120)
    review = "\nReview of Systems:\nCardiovascular: No chest pain, palpitations or syncope.\nSkin: No rash."
    rises = model.predict_proba([text + review for text in texts]) - model.predict_proba(texts)
    assert rises.mean(axis=0).max() <= 0.02


def test_negated_term_unseen_in_training_counts_nothing():
    assert count_terms(fit_model(["Pneumonia."] * 3), "No pneumonia.") == {}


@pytest.mark.parametrize(
    "pair",
    [
        ("Type 1 diabetes", "Type 2 diabetes"),
        ("hepatitis B", "hepatitis C"),
        ("hepatitis A", "hepatitis E"),
        ("vitamin D", "vitamin K"),
        ("large B-cell lymphoma", "large T-cell lymphoma"),
        ("HER2+", "HER2-"),
        ("stage 3", "stage 4"),
        ("Stage: III", "Stage: IV"),
        ("trisomy 21", "trisomy 18"),
        ("s/p fall", "c/o fall"),
        ("5-FU", "6-FU"),
        ("BP 70/40", "BP 120/80"),
        ("HR 140", "HR 70"),
        ("lactate 9.0", "lactate 0.9"),
        ("lactate of 9", "lactate of 2"),
        ("EF 15%", "EF 25%"),
        ("Glucose-300", "Glucose-90"),
        ("0/12 nodes", "3 of 12 nodes"),
        ("a 1 x 2 cm mass", "a 1 x 6 cm mass"),
    ],
)
def test_qualifiers_and_values_in_small_corpus_give_different_terms(pair):
    model = fit_model([f"Seen with {text}." for text in pair] * 3)
    first, second = (count_terms(model, f"Seen with {text}.").keys() for text in pair)
    assert first - second
    assert second - first


def test_chinese_notes_with_language_none_give_character_terms():
    model = fit_model(["患者肺炎，发热。", "患者骨折，疼痛。"] * 20, language="none")  # noqa: RUF001
    assert count_terms(model, "发热") == {"发热": 1}


def test_thai_characters_with_marks_are_counted():
    assert count_terms(fit_model(["มีไข้"] * 3, language="none"), "ข้") == {"ข้": 1}


@pytest.mark.parametrize(
    ("text", "other_text"),
    [
        ("Mass of 3 cm.", "Mass of 3\u339d."),
        ("Type I diabetes.", "Type \u2160 diabetes."),
        ("Day 10.", "Day \u2469."),
        ("Mass, mm/dd/___.", "Seen on MM/DD/YYYY."),
    ],
)
def test_counts_do_not_depend_on_other_texts_in_the_batch(text, other_text):
    model = fit_model([text] * 3)
    expected = model.count_words([text]).toarray()[0].tolist()
    assert model.count_words([other_text, text]).toarray()[1].tolist() == expected
    assert model.count_words([text, other_text]).toarray()[0].tolist() == expected


def test_roman_numeral_character_is_a_qualifier():
    assert count_terms(fit_model(["Type 2."] * 3), "Type \u2161.") == {"type 2": 1}


def test_word_after_a_sign_keeps_its_own_term():
    assert fit_model(["HER2- carcinoma."] * 3).words_ == ["carcinoma", "her2-"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Diagnosis:\nBreast: carcinoma.", {"breast", "carcinoma"}),
        ("Skin - carcinoma.", {"skin", "carcinoma"}),
        ("Skin: she denies rash.", {"no rash"}),
        ("Review of systems:\nSkin: normal.", {"normal"}),
        ("Physical exam:\nBreast: normal.", {"normal"}),
    ],
)
def test_body_system_label_is_a_term_only_as_the_site_of_a_finding(text, expected):
    assert set(fit_model([text] * 3).words_) == expected


@pytest.mark.parametrize(
    ("name", "excluded_word"),
    [("Meadows", "meadows"), ("Meadows", "meadow"), ("\u0130nan", "\u0130nan"), ("GROSSMANN", "Großmann")],
)
def test_exclude_matches_any_case_or_inflection_in_any_term(name, excluded_word):
    texts = [f"Cough. {name} {value}. {name} B." for value in range(40, 80)]
    assert fit_model(texts, lemmatize=True, exclude=[excluded_word]).words_ == ["cough"]


def test_exclude_of_name_with_an_initial_keeps_other_terms_with_that_letter():
    texts = ["D'Arcy. Vitamin D. S/P."] * 3
    assert fit_model(texts, exclude=["D'Arcy", "s/p"]).words_ == ["vitamin d"]


@pytest.mark.parametrize("word", ["denies", "fever", "impression"])
def test_listed_word_that_occurs_but_never_counts_warns(word):
    with pytest.warns(UserWarning, match=f"1 of the listed words, such as '{word}'.*plain_words"):
        fit_model(["Impression: Cough. Denies fever."] * 3, ["cough", "rash", word])


@pytest.mark.parametrize(
    ("template", "values", "expected"),
    [
        ("Temp {}.", (36.5, 39.5), "temp > 37"),
        ("No distress, HR {}.", (70, 140), "hr > 70"),
        ("Denies pain, heart rate: {}.", (70, 140), "heart rate > 70"),
        ("Concern for sepsis, lactate {}.", (0.9, 6.1), "lactate > 0.9"),
    ],
)
def test_measured_value_gives_a_threshold_between_the_two_values(template, values, expected):
    texts = [template.format(value) for value in values]
    model = fit_model(texts * 20)
    assert [expected in count_terms(model, text) for text in texts] == [False, True]


@pytest.mark.parametrize("template", ["No fever of {}.", "Call if you have pain, fever > {}."])
def test_negated_or_conditional_value_gives_no_threshold(template):
    model = fit_model([template.format(value) for value in (100, 110)] * 20)
    assert not [term for term in model.words_ if ">" in term]


def test_qualified_terms_are_readable():
    text = "Type II, hepatitis B, T-cell, HER2+, ER-, stage 3, s/p, 5-FU, COVID-19, T2DM."
    expected = {
        "type 2",
        "hepatitis b",
        "t-cell",
        "her2+",
        "er-",
        "stage 3",
        "s/p",
        "5-fu",
        "covid-19",
        "t2dm",
    }
    assert expected <= count_terms(fit_model([text] * 3), text).keys()


def test_staging_code_with_rare_spelling_counts_its_categories():
    assert count_terms(fit_model(["T3, N1."] * 3), "ypT3aN1Mx") == {"t3": 1, "n1": 1}


def test_thresholds_point_away_from_the_median():
    model = fit_model([f"Lactate {value / 10}." for value in range(1, 202)])
    assert count_terms(model, "Lactate 16.5.") == {"lactate": 1, "lactate > 10": 1, "lactate > 15": 1}
    assert count_terms(model, "Lactate was 7.") == {"lactate": 1, "lactate <= 10": 1}


def test_thresholds_have_two_significant_digits_and_eleven_patients_per_bin():
    model = fit_model([f"Weight {value}." for value in [71.87] * 60 + [93.81] * 40 + [243.5] * 10])
    assert model.words_ == ["weight", "weight <= 72", "weight > 72"]


@pytest.mark.parametrize(
    "template",
    [
        "Admitted 3/{}/2019.",
        "Admitted 2019-03-{}.",
        "Admitted on 3/{} overnight.",
        "Admitted March {}.",
        "Admitted {} March.",
        "Admitted 20{}.",
        "Admitted 10:{} overnight.",
        "MRN: 47{}.",
        "Chart 48291{}.",
        "Reach 617-555-12{}.",
        "Reach (617) 555 12{}.",
    ],
)
def test_dates_and_identifiers_give_no_term_with_a_number(template):
    model = fit_model([template.format(number) for number in (11, 12, 24, 25)] * 30)
    assert [term for term in model.words_ if any(map(str.isdigit, term))] == []


@pytest.mark.parametrize(
    "template", ["Age {}.", "A {}-year-old.", "Patient is {} yo.", "Seen: {}F.", "Patient is {}."]
)
def test_thresholds_of_ages_stay_below_90(template):
    model = fit_model([template.format(age) for age in range(80, 104)] * 10)
    edges = [int(word) for term in model.words_ for word in term.split() if word.isdigit()]
    assert max(edges) < 90


def test_thresholds_depend_on_training_rows_only():
    training_texts = [f"Lactate {value}." for value in range(40, 100)]
    corpus = Corpus([*training_texts, *["Lactate 900. Septic shock."] * 100])
    assert fit_model(corpus[:60]).words_ == fit_model(training_texts).words_


def test_topics_list_learned_phrases():
    texts = add_filler(["Heart failure is worse.", "Shortness of breath is better."] * 20)
    words = {word for topic in LDA(2).fit(texts).top_words(20) for word in topic}
    assert "heart failure" in " | ".join(words)
    assert "shortness of breath" in words


def test_corpus_of_few_distinct_words_has_no_phrases():
    assert fit_model(["chest pain", "dry cough"] * 20).words_ == ["chest", "cough", "dry", "pain"]


def test_phrase_does_not_cross_punctuation():
    model = fit_model(["Heart failure."] * 3, ["heart failure"])
    assert count_terms(model, "Normal heart, failure to thrive.") == {}


def test_listed_vocabulary_accepts_every_kind_of_term():
    text = "Acute on chronic heart failure, type II. No fever. Lactate 4.5. BP 80/40."
    vocabulary = ["acute on chronic heart failure", "type 2", "no fever", "lactate > 4.2", "bp <= x/50"]
    assert count_terms(fit_model([text], vocabulary), text) == dict.fromkeys(vocabulary, 1)


def test_listed_vocabulary_with_two_spellings_of_a_term_raises():
    with pytest.raises(InputError, match="a term twice"):
        fit_model(["B-cell"], ["b cell", "b-cell"])


def test_note_pasted_again_adds_only_its_new_sentence():
    note = "Cough is worse. Lactate 4.0. No fever."
    model = fit_model([f"{note} New rash."] * 3)
    assert count_terms(model, f"{note}\n\n{note} New rash.") == count_terms(model, f"{note} New rash.")


def test_repeated_sentence_with_another_value_counts_again():
    model = fit_model(["Lactate 5."], ["lactate > 4"])
    assert count_terms(model, "Lactate was 2.0 today. Lactate was 6.0 today.") == {"lactate > 4": 1}


def test_placeholders_are_not_terms():
    assert fit_model(["Cough, XYZ, ABC, MM/DD/YYYY, XXXX, [**Name 12**], ___."] * 3).words_ == ["cough"]


def test_boilerplate_gives_no_term_and_no_count_after_loading(tmp_path):
    texts = add_filler(["The report shows a cough.", "A rash."] * 20)
    fit_model([f"{text} {DISCLAIMER}" for text in texts]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert not any("confidential" in term for term in model.words_)
    assert count_terms(model, f"{texts[0]} {DISCLAIMER}") == count_terms(model, texts[0])
    assert not any(b"confidential" in path.read_bytes() for path in (tmp_path / "model").rglob("*.*"))


def test_boilerplate_in_a_fifth_of_notes_drops_disclaimer_and_keeps_dictation_macro():
    macro = (
        "Filling defects are seen within the segmental branches of both pulmonary arteries, in keeping "
        "with acute pulmonary embolism."
    )
    texts = add_filler(["A cough."] * 80 + [f"{macro} {DISCLAIMER}"] * 20)
    words = " ".join(fit_model(texts).words_)
    assert "embolism" in words
    assert "confidential" not in words


def test_boilerplate_of_ten_patients_is_not_saved():
    corpus = Corpus([f"Cough. {DISCLAIMER}"] * 40, groups=np.arange(40) % 10)
    assert "boilerplate" not in fit_model(corpus).arrays_


def test_sentence_that_is_a_whole_document_is_not_boilerplate():
    assert count_terms(fit_model([DISCLAIMER] * 20), DISCLAIMER)


def test_refit_discards_the_previous_boilerplate():
    model = fit_model([f"Cough. {DISCLAIMER}"] * 20).fit([DISCLAIMER] * 3)
    assert count_terms(model, DISCLAIMER)


@pytest.mark.parametrize("plain_words", [False, True])
@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"sections": ["Impression"]}, ["rash"]), ({"drop_sections": ["IMPRESSION:"]}, ["cough"])],
)
def test_sections_are_kept_or_dropped_by_name(settings, expected, plain_words):
    model = fit_model(["Findings: Cough.\nImpression: Rash."] * 3, plain_words=plain_words, **settings)
    assert [word for word in model.words_ if word not in ("findings", "impression")] == expected


def test_section_that_no_text_has_logs_a_warning(caplog):
    fit_model(["Findings: Cough.\nImpression: Rash."] * 3, drop_sections=["Impression", "Impresion"])
    assert "No text has the section 'Impresion'" in caplog.text
    assert "'Impression'" not in caplog.text


def test_exclude_removes_every_kind_of_term_with_the_word():
    texts = [
        f"Hopewell clinic. No Hopewell visit. Hopewell B. Hopewell {value}. Cough." for value in range(40, 80)
    ]
    assert sum("hopewell" in term for term in fit_model(texts).words_) > 4
    assert not any("hopewell" in term for term in fit_model(texts, exclude=["Hopewell"]).words_)


def test_term_needs_three_patients_and_is_displayed_with_eleven():
    texts = ["Cough."] * 11 + ["No cough."] * 10 + ["Possible cough."] * 9
    model = fit_model(Corpus(texts, groups=[*range(21), *[21, 22] * 4, 21]))
    assert dict(zip(model.words_, model.displayable_words_, strict=True)) == {
        "cough": True,
        "no cough": False,
    }


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("es", "Tiene tos. Sin fiebre.", {"tos", "no fiebre"}),
        ("de", "Der Husten. Kein Fieber.", {"husten", "no fieber"}),
        ("none", "肺炎。", {"肺炎"}),
    ],
)
def test_language_selects_stop_words_and_cues(language, text, expected):
    words = set(fit_model([text, ", ".join(FILLER_WORDS)] * 11, language=language).words_)
    assert expected <= words
    assert not words & {"sin", "der", "kein"}


def test_english_rules_on_spanish_notes_raise():
    text = "El paciente no tiene fiebre y se encuentra en la sala con su familia desde el lunes por la tarde."
    with pytest.raises(InputError, match="language"):
        fit_model([text] * 100)


def test_sentence_counts_sum_to_document_counts():
    texts = ["Cough. No fever. Cough.", "", "Lactate 5.0. Rash."]
    model = fit_model(texts * 3)
    sentences = model.count_words_by_sentence(texts)
    sums = [rows.sum(axis=0) for rows in np.split(sentences.matrix.toarray(), sentences.offsets[1:-1])]
    np.testing.assert_array_equal(sums, model.count_words(texts).toarray())
    assert [texts[0][start:end] for start, end in sentences.spans[:2]] == ["Cough.", "No fever."]


def test_prepared_corpus_without_texts_gives_the_same_features():
    corpus = Corpus(add_filler(["Heart failure. Lactate 5.0.", "No fever. Lactate 1.0."] * 10))
    TFIDF().prepare_corpus(corpus)
    received = pickle.loads(pickle.dumps(corpus.without_texts()))
    rows = [3, 3, *range(15)]
    expected = TFIDF().fit_transform(corpus.texts.gather(rows))
    np.testing.assert_array_equal(TFIDF().fit_transform(received[rows]).toarray(), expected.toarray())


def test_saved_model_keeps_its_text_settings(tmp_path):
    tokenizer = Tokenizer(language="es", drop_sections=["plan"], disable=["values"])
    TFIDF(tokenizer=tokenizer).fit(["Sin fiebre."] * 3).save(tmp_path / "model")
    assert load(tmp_path / "model").tokenizer == tokenizer


def test_config_sets_the_tokenizer(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(f"[text]\nlanguage = 'de'\nsections = {json.dumps(['befund'])}\n")
    assert read_config(path).text.make_tokenizer("lda") == Tokenizer(language="de", sections=["befund"])
    assert read_config("paper").text.make_tokenizer("lda") == replace(Tokenizer(), plain_words=True)


@pytest.mark.parametrize("settings", [{"disable": ["negation"]}, {"sections": "plan"}, {"language": "xx"}])
def test_tokenizer_with_invalid_setting_raises(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Tokenizer(**settings)
