"""Property-based tests of the tokenizer."""

import unicodedata

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from clinical_topics.text import Tokenizer
from helpers.tokens import decode_tokens

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=40)

WORDS = st.sampled_from(["pain", "o2", "hba1c", "the", "café", "b12", "ödem", "кашель"])
SEPARATORS = st.sampled_from(
    [
        " ",
        "\r\n",
        "\t",
        "\xa0",
        "\x00",
        ", ",
        "/",
        "-",
        "_",
        " 120/80 ",
        " 1st ",
        "[**Last Name (un) 12**]",
        "✅",
    ]
)
TEXTS = st.lists(WORDS | SEPARATORS | st.text(max_size=6), max_size=12).map("".join)


def tokenize_texts(*texts):
    return decode_tokens(Tokenizer().tokenize(pl.Series(texts, dtype=pl.String)))


@deterministic
@given(
    st.lists(st.tuples(WORDS, SEPARATORS)), st.sampled_from([str, str.upper]), st.sampled_from(["NFC", "NFD"])
)
def test_tokenize_with_any_separator_recovers_words(pairs, case, form):
    text = unicodedata.normalize(form, case("".join(word + separator for word, separator in pairs)))
    assert tokenize_texts(text) == [[word for word, _ in pairs]]


@deterministic
@given(st.lists(TEXTS, min_size=1, max_size=4))
def test_tokenize_in_any_batch_gives_same_tokens(texts):
    assert tokenize_texts(*texts) == [tokenize_texts(text)[0] for text in texts]


@deterministic
@given(st.lists(TEXTS, max_size=4))
def test_count_terms_equals_counts_of_tokens(texts):
    series = pl.Series(texts, dtype=pl.String)
    counts = Tokenizer().count_terms(series)
    expected = Tokenizer().tokenize(series).count_terms()
    assert counts.terms == expected.terms
    assert counts.matrix.toarray().tolist() == expected.matrix.toarray().tolist()


@deterministic
@given(TEXTS, TEXTS)
def test_tokenize_joined_notes_concatenates_their_tokens(first, second):
    joined, *separate = tokenize_texts(f"{first}\n\n{second}", first, second)
    assert joined == separate[0] + separate[1]


@deterministic
@given(TEXTS)
def test_tokenize_gives_lower_case_and_is_idempotent(text):
    [words] = tokenize_texts(text)
    assert all(word == word.lower() and not word[0].isdigit() for word in words)
    assert tokenize_texts(" ".join(words)) == [words]
