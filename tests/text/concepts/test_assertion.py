from dataclasses import replace

import polars as pl
import pytest

from clinical_topics import InputError
from clinical_topics.text.concepts import Linker, Terminology

TERMS = "stroke, transfusion, fever, cough, sepsis, chest pain, breast cancer, pneumonia, edema, diabetes"
WRAPPED_LINE = "The patient was examined at the bedside this morning and shows no new or worse"

# Maps a sentence to the assertions of its mentions, in order.
EXPECTED_ASSERTIONS = {
    "is negative for stroke": "absent",
    "Transfusion: No": "absent",
    "no fever but has cough": "absent present",
    "cannot rule out sepsis": "possible",
    "denies\nchest pain": "absent",
    "mother had breast cancer": "family",
    "Denies fever, chills, cough, or chest pain.": "absent absent absent",
    "DENIES ANY\r\nCHEST PAIN": "absent",
    "Denies: fever, cough": "absent absent",
    "She doesn\u2019t have fever or cough": "absent absent",
    "No fever. Cough for a week.": "absent present",
    "no fever. cough for a week": "absent present",
    "No fever\n\ncough": "absent present",
    "No fever\nCough": "absent present",
    "- no fever\n- cough": "absent present",
    f"{WRAPPED_LINE}\nPNEUMONIA": "absent",
    "No temperature above 38.5 or cough": "absent",
    "negative for E. coli or pneumonia": "absent",
    "No fever Lungs: edema": "absent present",
    "No fever, has cough": "absent present",
    "Did not tolerate the drug due to cough": "present",
    "No change in edema": "present",
    "gram-negative sepsis": "present",
    "Transfusion: no\nfever: yes": "absent present",
    "Chest pain: no radiation": "present",
    "Fever? No.": "absent",
    "Any travel? Fever since Monday": "present",
    "Has pneumonia, stroke was ruled out": "present absent",
    "Pneumonia and stroke were ruled out": "absent absent",
    "Edema is not seen": "absent",
    "No findings suggestive of pneumonia": "absent",
    "Findings suggestive of pneumonia": "possible",
    "No fever, possible pneumonia": "absent possible",
    "Possible pneumonia, diabetes": "possible present",
    "No fever, stroke cannot be excluded": "absent possible",
    "Sepsis has not been ruled out": "possible",
    "r/o sepsis": "possible",
    "cough, ?pneumonia": "present possible",
    "pneumonia vs. edema": "possible possible",
    "Call if there is fever or cough": "possible possible",
    "No family history of stroke": "family",
    "Breast cancer in her maternal aunt": "family",
    "FAMILY HISTORY: Stroke. Diabetes.\nEXAM: edema": "family family present",
    "Father has diabetes and the patient has cough": "family present",
    "Mother reports fever and denies cough": "present absent",
    "Brought in by his mother for fever": "present",
    "no [**Hospital. 1**] transfusion": "absent",
    "sepsis without shock and pneumonia": "present present",
}


@pytest.fixture(scope="module")
def linker(linker_factory):
    return linker_factory({term: term for term in [*TERMS.split(", "), "sepsis without shock"]})


@pytest.mark.parametrize("rules_version", [1, 2])
def test_link_sentence_with_cues_gives_expected_assertions(linker, rules_version):
    assert (
        list_assertions(replace(linker, rules_version=rules_version), EXPECTED_ASSERTIONS)
        == EXPECTED_ASSERTIONS
    )


def test_link_version_1_keeps_released_assertions(linker):
    released = {
        "Denies:\n- fever\n- cough": "absent present",
        "Fever: N": "present",
        "Her husband has a cough": "present",
        "Family history: none. She now has sepsis.": "family",
    }
    assert list_assertions(replace(linker, rules_version=1), released) == released


def test_link_shared_cases_gives_expected_assertions(shared_data):
    directory = shared_data.parent / "cases"
    if not directory.is_dir():
        pytest.skip(f"no cases at {directory}")
    cases = pl.read_ndjson(directory / "assertions.jsonl", infer_schema_length=None)
    mentions = Linker(Terminology.open(directory / "terminology.tsv"), rules_version=2).link(cases["text"])
    for row, case in enumerate(cases.iter_rows(named=True)):
        for cui, expected in (entry.split("=") for entry in case["expected"]):
            assertions = set(mentions.filter(row=row, cui=cui)["assertion"])
            if expected.startswith("!"):
                assert expected[1:] not in assertions, case["doc_id"]
            else:
                assert assertions and assertions <= set(expected.split("|")), case["doc_id"]
        assert case["expected_mention_count"] in (None, len(mentions.filter(row=row)))


@pytest.mark.parametrize(
    ("text", "expected_version_1", "expected_version_2"),
    [
        ("stage 3 disease", [], ["stage"]),
        ("Grade II", [], ["grade"]),
        ("IL6 was high", [], ["il"]),
        ("EGFR- tumor, EGFR-positive tumor", ["egfr", "egfr"], ["egfr_negative", "egfr"]),
        ("gave the vitamin a try; took vitamin a and zinc", ["vitamin_a", "vitamin_a"], ["vitamin_a"]),
        ("the epigastrium", ["epigastria"], []),
        ("AKI (acute kidney injury). AKI again", ["aki"], ["aki", "aki", "aki"]),
        ("Adult respiratory distress syndrome (ARDS)", [], ["ards"]),
    ],
)
def test_link_spelling_depends_on_rules_version(linker_factory, text, expected_version_1, expected_version_2):
    aliases = {
        "stage": "stage III",
        "grade": "grade 2",
        "il": "IL-6",
        "egfr": "EGFR",
        "egfr_negative": "EGFR-",
    }
    aliases |= {"vitamin_a": "vitamin A", "epigastria": "epigastria", "aki": "acute kidney injury"}
    linker = linker_factory(aliases | {"ards": "acute respiratory distress syndrome|ARDS"})
    cuis = [
        replace(linker, rules_version=version).link(pl.Series([text]))["cui"].to_list() for version in (1, 2)
    ]
    assert cuis == [expected_version_1, expected_version_2]


def test_link_other_language_requires_its_setting(linker_factory):
    linker = replace(linker_factory({"1": "fiebre"}), rules_version=2)
    texts = pl.Series(["El paciente acude por dolor en la rodilla, sin fiebre."] * 5)
    with pytest.raises(InputError, match="Set language='es'"):
        linker.link(texts)
    assert set(replace(linker, language="es").link(texts)["assertion"]) == {"absent"}
    assert set(replace(linker, language="none").link(texts)["assertion"]) == {"present"}


def list_assertions(linker, sentences):
    mentions = linker.link(pl.Series(list(sentences)))
    return {text: " ".join(mentions.filter(row=row)["assertion"]) for row, text in enumerate(sentences)}


def test_link_cue_that_is_also_a_concept_still_applies(linker_factory):
    linker = linker_factory({"1": "no evidence of", "2": "mother", "3": "stroke"})
    mentions = linker.link(pl.Series(["no evidence of stroke", "mother had a stroke"]))
    assert mentions.filter(cui="3")["assertion"].to_list() == ["absent", "family"]
