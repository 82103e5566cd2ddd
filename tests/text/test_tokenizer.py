import re
from collections import Counter

import numpy as np
import pytest

from clinical_topics import Corpus, Tokenizer
from clinical_topics.text import preprocessing
from helpers.tokens import decode_tokens


def tokenize_text(text, **options):
    return " ".join(decode_tokens(Corpus([text]).get_tokens(Tokenizer(**options)))[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("O2 sat 95%, B12 low; HbA1c 7.2", "o2 sat b12 low hba1c"),
        ("Seen by Dr. [**Last Name (STitle) 12**] on [**2150-6-1**].", "seen by dr on"),
        ("at[**Hospital\n1**]today", "at today"),
        ("an unclosed [** mark, then [**Name**] fever", "an unclosed mark then fever"),
        ("Name: ___ takes 40mg", "name takes mg"),
        ("1st degree block, ST elevation", "degree block st elevation"),
        (
            "Me\u0301nie\u0300re\u00a0\ufb01brosis\r\nM\u00e9ni\u00e8re",
            "m\u00e9ni\u00e8re fibrosis m\u00e9ni\u00e8re",
        ),
        ("12.5 / 80", ""),
    ],
)
def test_tokenize_drops_placeholders_numbers_and_punctuation(text, expected):
    assert tokenize_text(text) == expected


def test_tokenize_with_lemmatize_keeps_abbreviations():
    assert tokenize_text("Lungs showed effusions in MS", lemmatize=True) == "lung show effusion in ms"


def test_count_terms_with_small_blocks_equals_naive_count(monkeypatch):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abAB1 ,\n-"), rng.integers(60))) for _ in range(300)]
    monkeypatch.setattr(preprocessing, "_BLOCK_BYTES", 50)
    counts = Corpus(texts).get_counts(Tokenizer())
    for text, row in zip(texts, counts.matrix.toarray(), strict=True):
        assert {counts.terms[i]: row[i] for i in row.nonzero()[0]} == Counter(
            re.findall(r"[ab]\w*", text.lower())
        )
