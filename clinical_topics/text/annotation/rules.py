"""Compile a language's rule file into lookup tables."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntFlag, auto
from functools import cache
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.annotation.engine import AssertionEngine, Rule
from clinical_topics.text.annotation.phrases import PhraseTrie, expand_pattern
from clinical_topics.text.languages import load_language_rules, load_stop_words

_FIRST_KEY_ID = 2  # After UNKNOWN_KEY and SKIPPED_KEY.
_ACCENT_PATTERN = re.compile("[\u0300-\u036f']")
_JOINER_PATTERN = re.compile(r"(?<=\w)(?:/|-(?=\w))")
_KEY_PATTERN = re.compile(r"\w+|\S")


class TokenClass(IntFlag):
    """Sets of tokens. The `[words]` table of a rule file lists those that are words."""

    PERIOD = auto()
    QUESTION_MARK = auto()
    EXCLAMATION_MARK = auto()
    COMMA = auto()
    COLON = auto()
    SEMICOLON = auto()
    HYPHEN = auto()
    SLASH = auto()
    PLUS = auto()
    BULLET = auto()
    OPENING = auto()
    CLOSING = auto()
    STOP_WORD = auto()
    TITLE = auto()
    ABBREVIATION = auto()
    CONNECTIVE = auto()
    NEGATOR = auto()
    CONJUNCTION = auto()
    DISJUNCTION = auto()
    LIST_INTRODUCER = auto()
    ANSWER = auto()


_PUNCTUATION = {
    "period": ".",
    "question_mark": "?",
    "exclamation_mark": "!",
    "comma": ",",
    "colon": ":",
    "semicolon": ";",
    "hyphen": "-",
    "slash": "/",
    "plus": "+",
    "bullet": "- * # > \u2022 \u00b7 \u25cf \u25aa \u25e6 \uf0b7",
    "opening": "( [",
    "closing": ') ] " \u201d \u00bb',
}


@dataclass(frozen=True, repr=False)
class LanguageRules:
    """A compiled rule file. A key is a form without accents and apostrophes.

    Group i of `heading_trie` has the headings of `sections[i]`, and its last group the body-system labels.
    """

    key_ids: Mapping[str, int]
    key_classes: NDArray[np.uint32]
    engine: AssertionEngine
    heading_trie: PhraseTrie
    sections: Sequence[str]
    sections_by_heading: Mapping[str, str]
    sections_with_subheadings: frozenset[str]
    parent_sections: Mapping[str, str]
    splits_elisions: bool

    def find_key_ids(self, forms: Sequence[str]) -> NDArray[np.int32]:
        """Return the key id of each of `forms`, or UNKNOWN_KEY."""
        keys = _convert_to_keys("\n".join(forms)).split("\n")
        return np.fromiter(map(self.key_ids.get, keys, repeat(0)), np.int32, len(forms))

    def get_section_name(self, heading: str) -> str:
        """Return the section of a known `heading`, or else its words joined by underscores."""
        name = _join_words(heading)
        return self.sections_by_heading.get(name, name)


@cache
def compile_rules(language: str) -> LanguageRules:
    """Return the rules of `language`."""
    data = load_language_rules(language)
    splits_elisions = data.get("splits_elisions", False)
    key_ids: dict[str, int] = {}

    def expand_patterns(patterns: Iterable[str]) -> list[str]:
        return [phrase for pattern in patterns for phrase in expand_pattern(pattern, data.get("choices", {}))]

    def encode_phrases(phrases: Iterable[str]) -> list[list[int]]:
        text = _JOINER_PATTERN.sub(" ", "\n".join(phrases).replace("'", " " if splits_elisions else ""))
        key_lists = map(_KEY_PATTERN.findall, _convert_to_keys(text).splitlines())
        return [encode_keys(keys, key_ids) for keys in key_lists]

    rules = [Rule(**entry) for entry in data.get("rule", [])]
    cues = [encode_phrases(expand_patterns(rule.phrases)) for rule in rules]
    sections = {name: expand_patterns([pattern]) for name, pattern in data.get("sections", {}).items()}
    headings = [
        *map(encode_phrases, sections.values()),
        encode_phrases(expand_patterns(data.get("systems", []))),
    ]
    word_lists = (
        _PUNCTUATION | data.get("words", {}) | {"stop_word": " ".join(sorted(load_stop_words(language)))}
    )
    members = {
        name: encode_keys(_convert_to_keys(words).split(), key_ids) for name, words in word_lists.items()
    }

    key_classes = np.zeros(_FIRST_KEY_ID + len(key_ids), np.uint32)
    for name, member_ids in members.items():
        key_classes[member_ids] |= TokenClass[name.upper()].value
    return LanguageRules(
        key_ids,
        key_classes,
        AssertionEngine(rules, PhraseTrie.from_phrases(cues, len(key_classes))),
        PhraseTrie.from_phrases(headings, len(key_classes)),
        list(sections),
        {_join_words(heading): name for name, phrases in sections.items() for heading in phrases},
        frozenset(data.get("sections_with_subheadings", ())),
        data.get("parent_sections", {}),
        splits_elisions,
    )


def encode_keys(keys: Iterable[str], key_ids: dict[str, int]) -> list[int]:
    """Return the ids of `keys`, adding new keys to `key_ids`."""
    return [key_ids.setdefault(key, _FIRST_KEY_ID + len(key_ids)) for key in keys]


def _convert_to_keys(text: str) -> str:
    return _ACCENT_PATTERN.sub("", unicodedata.normalize("NFKD", text.casefold()))


def _join_words(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", _convert_to_keys(heading.replace("\u2019", "'"))))
