"""Detect that a corpus is not in the language whose rules would read it."""

import unicodedata
from collections import Counter
from math import sqrt

import numpy as np

from clinical_topics.errors import InputError
from clinical_topics.text.annotation.view import IS_UPPER_CASE, WORD, AnnotatedTokens
from clinical_topics.text.languages import LANGUAGE_NAMES, load_stop_words, validate_language

_MAX_DOCUMENT_COUNT = 1000
_MAX_DOCUMENT_TOKENS = 300
_MIN_WORD_COUNT = 20
_MIN_FUNCTION_WORD_FRACTION = 0.08  # Prose has 0.3 to 0.5.
_MIN_DISTINCT_FUNCTION_WORDS = 4
_MIN_DISTINCT_LONG_WORDS = 2  # Of 3 letters or more. Most shorter ones are also abbreviations: mi, ha, le.
_SETTING_HINT = "For a model, it is a setting of Tokenizer, or of the config file's [text] table."
# Function words of languages without rules, which are neither words nor usual abbreviations in English notes.
_OTHER_FUNCTION_WORDS = {
    "Portuguese": "não com sem uma um dos das ao aos às pelo pela foi são está há em na que para por de da",
    "Italian": "il di che della delle degli dei nel nella alla sono senza gli è una con del dal più la le",
    "Dutch": "het een van geen niet zijn werd voor bij naar aan ook wordt heeft zonder maar de en op te",
    "Swedish": "och att det som på är av för inte har ingen inga utan från vid ett sedan en",
    "Danish or Norwegian": "og det som på af av ikke har ingen uden uten fra ved til siden en",
    "Polish": "nie się na jest oraz bez od po przez dla że przy lub ze w z",
    "Turkish": "ve bir ile için bu yok var olan olarak değil daha sonra ancak veya",
}


def check_language(tokens: AnnotatedTokens, language: str) -> None:
    """Raise an InputError if a sample of `tokens` has positive evidence of another script or language.

    The absence of function words is no evidence, so terse notes, codes and bags of words pass.
    """
    validate_language(language)
    if language == "none":
        return
    word_counts = _count_sampled_words(tokens)
    word_total = word_counts.total()
    if word_total < _MIN_WORD_COUNT:
        return
    mismatch = f"but language={language!r} applies {LANGUAGE_NAMES[language]} stop words and negation cues."
    no_rules = "Set language='none' to read them without stop words and cues."
    script_counts: Counter[str] = Counter()
    for word, count in word_counts.items():
        script = unicodedata.name(word[0], "OTHER").split()[0]
        is_symbol = script == "GREEK" and len(word) <= 2  # As in "TNF-alpha" and micrograms.
        script_counts["LATIN" if is_symbol else script] += count
    if 2 * script_counts["LATIN"] < word_total:
        script = script_counts.most_common(1)[0][0]
        name = "Chinese or Japanese" if script in ("CJK", "HIRAGANA", "KATAKANA") else script.title()
        raise InputError(f"Most of the texts are in {name} script, {mismatch} {no_rules} {_SETTING_HINT}")

    stop_words = load_stop_words(language)
    candidates = {name: load_stop_words(code) for code, name in LANGUAGE_NAMES.items()}
    candidates |= {name: frozenset(words.split()) for name, words in _OTHER_FUNCTION_WORDS.items()}
    name = max(candidates, key=lambda name: sum(word_counts[word] for word in candidates[name]))
    foreign_words = [word for word in (candidates[name] - stop_words) & word_counts.keys() if len(word) > 1]
    foreign_count = sum(word_counts[word] for word in foreign_words)
    native_count = sum(word_counts[word] for word in stop_words - candidates[name])
    lower_bound = foreign_count - 2 * sqrt(foreign_count)  # Two Poisson standard errors, for short samples.
    if (
        lower_bound > max(_MIN_FUNCTION_WORD_FRACTION * word_total, native_count)
        and len(foreign_words) >= _MIN_DISTINCT_FUNCTION_WORDS
        and sum(len(word) > 2 for word in foreign_words) >= _MIN_DISTINCT_LONG_WORDS
    ):
        codes = {name: code for code, name in LANGUAGE_NAMES.items()}
        remedy = f"Set language={codes[name]!r}." if name in codes else no_rules
        raise InputError(f"The texts appear to be in {name}, {mismatch} {remedy} {_SETTING_HINT}")


def _count_sampled_words(tokens: AnnotatedTokens) -> Counter[str]:
    """Count the words at the start of evenly spaced documents, except acronyms in mixed-case text."""
    offsets = tokens.token_offsets
    rows = np.unique(np.linspace(0, len(tokens), _MAX_DOCUMENT_COUNT, endpoint=False).astype(np.intp))
    rows = rows[rows < len(tokens)]
    indices = offsets[rows, None] + np.arange(_MAX_DOCUMENT_TOKENS)
    indices = indices[indices < offsets[rows + 1, None]]
    indices = indices[tokens.form_kinds[tokens.ids[indices]] == WORD]
    ids = tokens.ids[indices]
    is_upper_case = tokens.flags[indices] & IS_UPPER_CASE != 0
    if is_upper_case.sum() < 0.9 * len(ids):
        ids = ids[~is_upper_case]
    distinct_ids, counts = np.unique(ids, return_counts=True)
    return Counter(
        {tokens.forms[index]: count for index, count in zip(distinct_ids, counts.tolist(), strict=True)}
    )
