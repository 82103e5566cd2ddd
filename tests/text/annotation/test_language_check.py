import polars as pl
import pytest

from clinical_topics import InputError
from clinical_topics.text.annotation import annotate_texts, check_language

NOTES = {
    "en": "The patient was admitted with pain in the knee and has had no fever since then.",
    "es": "El paciente ingresa por dolor en la rodilla, sin fiebre y con buen estado general.",
    "de": "Der Patient kommt mit Schmerzen im Knie und hat kein Fieber, die Wunde ist reizlos.",
    "fr": "Le patient est admis pour une douleur du genou, sans fièvre et avec un bon état général.",
}


def check_text(text, language):
    check_language(annotate_texts(pl.Series([text] * 10), language), language)


@pytest.mark.parametrize("setting", NOTES)
@pytest.mark.parametrize("language", NOTES)
def test_check_language_mismatch_names_setting(language, setting):
    if language == setting:
        check_text(NOTES[language].upper(), setting)
        return
    for text in (NOTES[language], NOTES[language].upper()):
        with pytest.raises(InputError, match=f"Set language='{language}'"):
            check_text(text, setting)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("患者头痛两天。无发热。", "Chinese or Japanese script"),
        ("Пациент жалуется на кашель", "Cyrillic script"),
        (
            "Il paziente è ricoverato per dolore al ginocchio, senza febbre e con una ferita che guarisce",
            "Italian",
        ),
        ("De patiënt heeft geen koorts en werd opgenomen voor een operatie van het been", "Dutch"),
    ],
)
def test_check_language_without_rules_suggests_none(text, cause):
    with pytest.raises(InputError, match=f"{cause}.*language='none'"):
        check_text(text, "en")
    check_text(text, "none")


@pytest.mark.parametrize(
    "text",
    [
        "LA dilated, LE edema, ET tube, DES x2, SE neg, AU clear, EST dose, MI 2010",
        "pt a&o x3, le edema, la dilated, vss, abd soft nt nd, cont abx, f/u am labs",
        "55m hx mi, c/o ha, le edema, denies si, la enlarged",
        "ROS NEG HA, SI. PMH MI, LE DVT, LA THROMBUS",
        "na 140, vit d low, os hazy, um ph 5, da gtt off, ao root dilated",
        "I50.9 E11.9 N18.3 J44.1 Z79.4",
        "cell cell tumor de novo gene protein expression patient risk",
        "TNF \u03b1 and IL-1 \u03b2, 5 \u00b5g",
    ],
)
def test_check_language_terse_english_passes(text):
    check_text(text, "en")


def test_check_language_short_note_with_few_foreign_words_passes():
    text = (
        "ob visit: ab 1, im depo given, als hx, ins pending, von willebrand dz, iron, folate, "
        "prenatal vitamins, fundal height normal, rtc 4 wk"
    )
    check_language(annotate_texts(pl.Series([text])), "en")


def test_check_language_single_foreign_note_raises():
    text = f"{NOTES['es']} Se pauta reposo para los próximos días y una revisión del vendaje."
    with pytest.raises(InputError, match="Spanish"):
        check_language(annotate_texts(pl.Series([text])), "en")


@pytest.mark.parametrize("name", ["openi", "tcga_reports", "mtsamples", "20ng_bow", "wiki_company"])
def test_check_language_english_corpus_passes(shared_data, name):
    texts = pl.read_parquet(shared_data / name / f"{name}.parquet", n_rows=200)["text"]
    check_language(annotate_texts(texts), "en")


def test_annotate_texts_unknown_language_lists_choices():
    with pytest.raises(InputError, match=r"'es' \(Spanish\).*'none'.*Got 'spanish'"):
        annotate_texts(pl.Series(["tos"]), "spanish")
