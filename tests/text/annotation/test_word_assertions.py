import re

import polars as pl
import pytest

from clinical_topics.text.annotation import ASSERTIONS, IS_CUE, IS_HEADING, annotate_texts

# A word's prefix is its expected assertion. Words without one are not checked.
PREFIXES = {"=": "present", "~": "absent", "^": "possible", "@": "family"}
MARKED_WORD_PATTERN = re.compile(r"([=~^@])(\w+)")
ENGLISH_CASES = [
    # Lists
    "Denies ~chest ~pain, ~palpitations, ~orthopnea, ~severe ~headache or ~leg ~swelling.",
    "~Cardiac: negative for ~chest ~pain, ~murmur and ~syncope. =Wheezing noted.",
    "Denies:\n* ~chills\n* ~night ~sweats\n\n=Vertigo since Monday",
    "Negative for:\n1. ~Syncope.\n2. ~Tremor.\n=Vertigo since Monday.",
    "Denies the following:\n~chills\n~sweats\nExam: =jaundice",
    "- Denies:\n- =jaundice",
    "1. Denies: ~chills\n2. =Jaundice",
    "Denies ~chills; ~sweats; ~tremor.",
    "No ~effusion; =cardiomegaly.",
    "Denies ~chills; =jaundice started three days before admission.",
    "No ~implants, known =epilepsy, no ~tremor",
    "No ~pneumothorax, ~small ~effusion or ~consolidation",
    "No ~pneumothorax, =small =effusion",
    "Nodule (no ~calcification) and =scarring",
    "No ~mass (or ~nodule), ~effusion",
    # Change
    "No ~change in the =effusion.",
    "No significant ~change in =effusion, =atelectasis or =edema.",
    "No change in =weight, ~chills or ~sweats",
    "CT without ~contrast shows =hemorrhage",
    # Templates
    "~Tremor: no =Jaundice: yes ~Night ~sweats: no",
    "~Tremor: No =Jaundice: Yes ~Night ~sweats: No",
    "~tremor: no =jaundice: yes",
    "~Tremor: N\n=Jaundice: Y\n=Stage: N/A",
    "=Lungs clear. =Sputum: no ~blood ~Tremor: no",
    "[ ] ~night ~sweats [x] =tremor \u2610 ~chills \u2612 =rash",
    "+=tremor, -~chills",
    "~tremor (-) =chills (+)",
    "ROS: (+) =tremor (-) ~chills",
    "No ~effusion and the =heart is enlarged",
    "This may represent ^scar, ^edema, or ^infection",
    "-=tremor\n-=chills",
    "~Perineural ~invasion: Not identified. =Necrosis: Present.",
    "~Perineural ~invasion. Absent. =Necrosis. Present.",
    "~Urine ~culture negative. =Gram negative =rods.",
    "=HER2- =tumor",
    "~Node-negative =breast =cancer with a negative ~bone ~scan",
    "=Abdominal free =fluid",
    "~Sputum: no\n=Change in weight",
    # Hypotheticals and allergies
    "Call us if you notice any of these:\n- ^swelling that is new\n- ^redness\n\n=Fracture healed",
    "Seek medical attention for ^swelling or ^redness.",
    "Warning signs: ^swelling, ^redness",
    "^Small ^effusion cannot be excluded",
    "ALLERGIES:\n- ^sulfa\n- ^latex\nMEDICATIONS:\n- =aspirin",
    "Allergies: ^sulfa. CT shows =appendicitis.",
    "Allergic to ^sulfa but takes =aspirin",
    # Family
    "FH: @Melanoma. @Lupus.\nSH: =smoker",
    "Family History:\n@Melanoma\n\n=Jaundice on arrival",
    "Family history: unremarkable. =Jaundice on arrival.",
    "FAMILY HISTORY: @Melanoma. IMPLANTED DEVICES: =Pacemaker.",
    "Sister @melanoma",
    "His wife had @influenza",
    "His mother is going to =watch the =wound",
    # Wrapped lines, and exports that end each line with a period
    "She was seen in clinic and there is no sign of ~infection, ~bleeding,\n~DVT or ~wound\n~dehiscence.",
    "Margins are negative for. ~tumor. Sections of. skin show no residual. ~melanoma. =Nevus is present.",
]
OTHER_CASES = {
    "es": [
        "Niega ~fiebre, ~tos y ~disnea, pero refiere =cefalea.",
        "Sospecha de ^neumonía. Madre con @diabetes. ~Fiebre: no",
        "Sin ~cambios en el =derrame",
    ],
    "de": [
        "Kein ~Fieber, keine ~Übelkeit, aber =Husten.",
        "V.a. ^Pneumonie. ~Erguss nicht nachweisbar.",
        "Familienanamnese: @Diabetes\nBefund: =Ikterus",
    ],
    "fr": [
        "Pas d'~épanchement ni de ~fièvre, mais une =toux.",
        "Suspicion de ^pneumonie. Mère @diabétique.",
        "Il n\u2019a pas de ~douleur",
    ],
    "none": ["No =fever. Mother had =asthma."],
}
CASES = [
    (language, case) for language, cases in {"en": ENGLISH_CASES, **OTHER_CASES}.items() for case in cases
]


@pytest.mark.parametrize(("language", "case"), CASES)
def test_annotate_texts_marked_words_have_expected_assertions(language, case):
    tokens = annotate_texts(pl.Series([MARKED_WORD_PATTERN.sub(r"\2", case)]), language)
    remaining = zip(tokens.ids, tokens.assertions, strict=True)
    expected = [(word.lower(), PREFIXES[prefix]) for prefix, word in MARKED_WORD_PATTERN.findall(case)]
    actual = [
        next((word, ASSERTIONS[assertion]) for index, assertion in remaining if tokens.forms[index] == word)
        for word, _ in expected
    ]
    assert actual == expected


def test_annotate_texts_flags_cues_and_headings():
    tokens = annotate_texts(pl.Series(["ROS: Skin: negative for rash but no change in acne"]))
    assert [tokens.forms[index] for index in tokens.ids[tokens.flags & IS_CUE > 0]] == ["negative", "for"]
    assert [tokens.forms[index] for index in tokens.ids[tokens.flags & IS_HEADING > 0]] == [
        "ros",
        ":",
        "skin",
        ":",
    ]
