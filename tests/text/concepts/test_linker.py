import itertools
import pickle
import random
import string

import polars as pl
import pytest

from clinical_topics.errors import InputError
from clinical_topics.text.concepts import rewrite

CONCEPTS = {
    "hf": "heart failure|CHF",
    "heart": "heart",
    "ftt": "failure to thrive",
    "as": "aortic stenosis|AS",
    "all": "acute lymphoblastic leukemia|ALL",
    "aids": "acquired immunodeficiency syndrome|AIDS",
    "pe": "pulmonary embolus|PE",
    "ms1": "mitral stenosis|MS",
    "ms2": "multiple sclerosis|MS",
    "crohn": "Crohn's disease",
    "meniere": "Ménière disease",
    "dm": "diabetes mellitus type 2",
    "ecoli": "E. coli",
    "anemia": "anemia",
    "pad": "peripheral arterial disease|pad",
    "rh": "Hypertension, Renal",
    "pain": "pain|PAIN|in",
    "sob": "SOB",
}


@pytest.fixture(scope="module")
def linker(linker_factory):
    return linker_factory(CONCEPTS)


def tag_mentions(linker, *texts):
    series = pl.Series(texts, dtype=pl.String)
    return rewrite(series, linker.link(series), "<" + pl.col("cui") + ">").to_list()


# Maps a text to itself with each mention replaced by <cui>, or to None if nothing is linked.
EXPECTED_TAGS = {
    "Heart failure; HEART\n  FAILURE, heart-failure": "<hf>; <hf>, <hf>",
    "sweetheart failures, heartburn": None,
    "heart. Failure; heart, failure": "<heart>. Failure; <heart>, failure",
    "heart\n\nfailure": "<heart>\n\nfailure",
    "heart failure to thrive": "<heart> <ftt>",
    "pulmonary emboli, aortic stenoses, anaemias, PEs": "<pe>, <as>, <anemia>, <pe>",
    "Crohn\u2019s disease, crohns disease, Crohn disease": "<crohn>, <crohn>, <crohn>",
    "Meniere's disease, Me\u0301nie\u0300re disease": "<meniere>, <meniere>",
    "diabetes mellitus, type 2": "<dm>",
    "E. coli, E.coli, e coli": "<ecoli>, <ecoli>, <ecoli>",
    "hypertension, renal failure": None,
    "hypertension, renal.": "<rh>.",
    "As before, all is as well as in May. All clear.": None,
    "severe AS and relapsed ALL": "severe <as> and relapsed <all>",
    "TAKE ALL TABLETS AS DIRECTED": None,
    "hearing aids, AIDS, chf": "hearing aids, <aids>, <hf>",
    "a gauze pad, PAD, pains, PAIN": "a gauze pad, <pad>, <pain>, <pain>",
    "MS flare": "<ms1> flare",
    "MS flare of multiple sclerosis": "<ms2> flare of <ms2>",
    "HF. Heart failure (HF) and two HFs": "<hf>. <hf> (<hf>) and two <hf>",
    "physical exam (PE). PE normal": None,
    "decompensated congestive heart failure (CHF)": "decompensated congestive <hf> (<hf>)",
    "shortness of breath (SOB)": "shortness of breath (<sob>)",
    "anemia (Hb 7), anemia (MILD). Hb MILD": "<anemia> (Hb 7), <anemia> (MILD). Hb MILD",
    "[**heart failure 12**] heart [**Name**] failure": "[**heart failure 12**] <heart> [**Name**] failure",
    "İß\ufb01 😀 中文\u00a0anemia 😀": "İß\ufb01 😀 中文\u00a0<anemia> 😀",
}


@pytest.mark.parametrize("text", EXPECTED_TAGS)
def test_link_text_variants_gives_expected_mentions(linker, text):
    assert tag_mentions(linker, text) == [EXPECTED_TAGS[text] or text]


def test_link_non_ascii_text_gives_character_offsets(linker):
    text = "😀 é: no heart failure"
    assert linker.link(pl.Series([None, "", text])).rows() == [
        (2, text.index("heart"), len(text), "hf", "heart failure", None, "absent")
    ]


@pytest.mark.parametrize("texts", [[], [None], [" ", "'", "[**Name 1**]"]])
def test_link_without_words_gives_empty_table(linker, texts):
    assert linker.link(pl.Series(texts)).schema == linker.link(pl.Series(["anemia"])).schema
    assert tag_mentions(linker, *texts) == texts


def test_link_shared_alias_ignores_row_order(linker_factory):
    concepts = {"C2": "chill|cold", "C1": "coryza|cold|chill", "C3": "fever"}
    for order in (concepts, dict(reversed(concepts.items()))):
        assert tag_mentions(linker_factory(order), "cold, chill, coryza, fever") == ["<C1>, <C2>, <C1>, <C3>"]


def test_link_large_terminology_requires_confirmation_of_short_abbreviations(linker_factory):
    padding_concepts = {
        f"Q{a}{b}": f"made up|Q{a}{b}" for a, b in itertools.product(string.ascii_uppercase, repeat=2)
    }
    senses = {"0": "Menkes disease|MD|MI", "1": "myocardial infarction|MI", "2": "monoclonal gammopathy|MGUS"}
    assert tag_mentions(
        linker_factory(padding_concepts | senses), "MI and MGUS. J Doe, MD", "Menkes disease. MD"
    ) == [
        "<1> and <2>. J Doe, MD",
        "<0>. <0>",
    ]


def test_link_upper_case_terminology_matches_lower_case_text(linker_factory):
    linker = linker_factory({"1": "HEART FAILURE", "2": "GOUT", "3": "AS"})
    assert tag_mentions(linker, "gout as well as heart failure") == ["<2> as well as <1>"]


def test_link_any_batch_gives_same_mentions(linker, monkeypatch):
    fragments = "heart|failure|heart failure (|HF|)|(|no|AS|MS|multiple sclerosis|mother|:|.|,|-|\n|E|coli|1"
    sample = random.Random(0).choices
    texts = pl.Series([" ".join(sample(fragments.split("|"), k=size % 9)) for size in range(3000)])
    mentions = linker.link(texts)
    reversed_mentions = linker.link(texts.reverse()).with_columns(row=len(texts) - 1 - pl.col("row"))
    assert len(mentions) > 1000
    assert mentions.equals(reversed_mentions.sort("row", "start"))
    assert not mentions.select((pl.col("start") < pl.col("end").shift().over("row")).any()).item()
    rewritten = tag_mentions(linker, *texts[:40])
    monkeypatch.setattr("clinical_topics.text.preprocessing._BLOCK_BYTES", 20)
    assert linker.link(texts[:40]).equals(mentions.filter(pl.col("row") < 40))
    assert tag_mentions(linker, *texts[:40]) == rewritten


def test_link_after_pickling_gives_same_mentions(linker):
    assert (
        tag_mentions(linker, "heart failure")
        == tag_mentions(pickle.loads(pickle.dumps(linker)), "heart failure")
        == ["<hf>"]
    )


def test_rewrite_inserts_values_literally_and_skips_nulls():
    texts = pl.Series("text", ["é one two", None, "three"])
    mentions = pl.DataFrame(
        {"row": [2, 0, 0], "start": [0, 6, 2], "end": [5, 9, 5], "new": ["$1 \\", "ü", None]}
    )
    assert rewrite(texts, mentions, pl.col("new")).equals(pl.Series("text", ["é one ü", None, "$1 \\"]))


@pytest.mark.parametrize(
    "spans", [[(0, 0, 3), (0, 2, 4)], [(0, 2, 9)], [(0, 8, 9)], [(1, 0, 1)], [(0, 3, 1)]]
)
def test_rewrite_invalid_spans_raises(spans):
    mentions = pl.DataFrame(spans, ["row", "start", "end"], orient="row")
    with pytest.raises(InputError, match="overlap or lie outside"):
        rewrite(pl.Series(["fever"]), mentions, pl.lit("x"))
