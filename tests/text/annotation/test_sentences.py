import pytest

from clinical_topics import split_sentences
from clinical_topics.text.annotation import normalize_section_name

# A bar marks each sentence boundary.
SEGMENTED_TEXTS = [
    "Seen by Dr. Lee for a 3.5 cm mass. |Takes aspirin q.d. and statin p.o. at night. |No pain.",
    "Takes aspirin q.d. |She is well.",
    "Grew E. coli vs. Klebsiella. |Low vitamin D. |Severe MR. |No clot.",
    "No rash.|Fever since Monday (to 39). |Pain? |Yes!",
    'He said "stop." |Then left.',
    "The patient is a 70 year old man who came to the emergency room with\nCrohn disease and three days of "
    "worsening pain in the right lower\nquadrant. |He was seen by Dr.\n[**Last Name (un) 12**] at noon.",
    "Problems:\n|- gout\n|- asthma, with\n  wheeze\n|* anemia",
    "IMPRESSION: |1. No effusion. |2. Mild edema.\n|3) Old fracture",
    "aspirin 81 mg daily\n|metoprolol 25 mg twice daily\n|lisinopril",
    "HEENT: clear |Lungs: no wheeze |Abdomen: soft",
    "DIAGNOSIS. |A. LUNG, RIGHT,. LOBECTOMY: - Negative for. tumor. |Sections of. hilar and lobar. nodes.",
    "Caf\u00e9 au lait \U0001f600 spots.\r\n\r\n|Stable",
]
NOTE = """Admission Date: ___
Chief Complaint:
cough

HPI: Two days of cough.
Travel Screen:
none

PAST MEDICAL HISTORY
Gout.
Family History:
Mother: stroke
Physical Exam:
Vitals: 98.6 80
HEENT: clear
WOUND: dry
A/P: rest"""


@pytest.mark.parametrize("segmented_text", SEGMENTED_TEXTS)
def test_split_sentences_gives_expected_boundaries(segmented_text):
    text = segmented_text.replace("|", "")
    sentences = split_sentences(["First text", None, text]).filter(row=2)
    expected = [sentence.strip() for sentence in segmented_text.split("|")]
    assert sentences["text"].to_list() == expected
    assert [text[start:end] for start, end in sentences.select("start", "end").rows()] == expected


def test_split_sentences_note_with_headings_names_sections():
    sections = dict(split_sentences([NOTE]).select("text", "section").rows())
    expected = {
        "cough": "chief_complaint",
        "Two days of cough.": "history_of_present_illness",
        "Travel Screen:\nnone": "travel_screen",
        "Gout.": "past_medical_history",
        "Mother: stroke": "family_history",
        "98.6 80": "vital_signs",
        "HEENT: clear": "physical_exam",
        "WOUND: dry": "physical_exam",
        "rest": "assessment_and_plan",
    }
    assert {text: sections[text] for text in expected} == expected


def test_split_sentences_one_line_report_names_sections():
    text = "Chest film. INDICATION: cough FINDINGS: Clear lungs. The findings are old. Impression - Normal."
    sections = split_sentences([text])["section"].to_list()
    assert sections == ["none", *["indication"] * 2, *["findings"] * 3, *["impression"] * 2]


def test_split_sentences_without_text_gives_empty_table():
    for texts in ([], ["", None, " \n"]):
        assert split_sentences(texts).shape == (0, 5)


@pytest.mark.parametrize(
    ("name", "language", "expected"),
    [
        ("PMH:", "en", "past_medical_history"),
        ("past_medical_history", "en", "past_medical_history"),
        ("Assessment & Plan", "en", "assessment_and_plan"),
        ("Travel Screen", "en", "travel_screen"),
        ("Exploración física", "es", "physical_exam"),
        ("family_history", "de", "family_history"),
    ],
)
def test_normalize_section_name_gives_expected_name(name, language, expected):
    assert normalize_section_name(name, language) == expected
