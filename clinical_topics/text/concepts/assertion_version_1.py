"""The boundaries of version 1 of the assertion rules, with which format-1 models were fitted.

Saved models depend on this exact behaviour and on cues_version_1.toml, so neither may change.
"""

from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.text.annotation.engine import ITEM, SECTION, SENTENCE, AssertionEngine, Rule
from clinical_topics.text.annotation.masks import (
    LINE,
    NO_SPACE,
    PARAGRAPH,
    Indices,
    Mask,
    get_next,
    get_previous,
    mark_indices,
    mark_ranges,
)
from clinical_topics.text.annotation.phrases import UNKNOWN_KEY, PhraseTrie, expand_pattern
from clinical_topics.text.annotation.rules import encode_keys
from clinical_topics.text.concepts.rule_files import load_rule_file
from clinical_topics.text.concepts.words import Words
from clinical_topics.text.languages import load_stop_words

_MIN_WRAPPED_LINE_LENGTH = 50  # A shorter line was not broken by word wrapping.


def classify_mentions(words: Words, first: Indices, last: Indices) -> NDArray[np.uint8]:
    """Return the index into `ASSERTIONS` of each mention, given its `first` and `last` token."""
    engine, key_ids = _compile_rules()
    form_key_ids = np.array([key_ids.get(form, UNKNOWN_KEY) for form in words.forms["lower"]], np.int32)
    is_in_mention = mark_ranges(first + 1, last + 1, len(words))
    conditions = {"phrase_end": words.is_phrase_end}
    cues = engine.find_cues(form_key_ids[words.form_id], words.gap == PARAGRAPH, is_in_mention, conditions)
    is_forward = cues.groups & engine.select_rules(lambda rule: rule.assertion and not rule.backward) != 0
    levels = _find_boundary_levels(words, mark_indices(cues.last[is_forward], len(words)))
    scopes = engine.find_scopes(cues, levels * ~is_in_mention, words.is_word)
    return engine.get_assertions(scopes.forward[first], scopes.backward[last])


@cache
def _compile_rules() -> tuple[AssertionEngine, dict[str, int]]:
    data = load_rule_file("cues_version_1.toml")
    rules = [Rule(**entry) for entry in data["rule"]]
    key_ids: dict[str, int] = {}
    groups = []
    for rule in rules:
        phrases = [phrase for pattern in rule.phrases for phrase in expand_pattern(pattern, data["choices"])]
        keys = Words.from_texts(pl.Series(phrases)).build_keys("lower")
        groups.append([encode_keys(key.split(" "), key_ids) for key in keys])
    return AssertionEngine(rules, PhraseTrie.from_phrases(groups, max(key_ids.values()) + 1)), key_ids


def _find_boundary_levels(words: Words, is_forward_cue_end: Mask) -> NDArray[np.uint8]:
    """Return the largest unit that starts at each token."""
    is_colon = words.is_in(":")
    is_heading_end = is_colon & ~get_previous(is_forward_cue_end) & ~is_forward_cue_end
    section = (words.gap == PARAGRAPH) | get_previous(is_heading_end)
    is_question_end = words.is_in("?") & (words.gap == NO_SPACE) & get_previous(words.is_word)
    is_new_line = _find_hard_line_breaks(words) & ~get_previous(is_forward_cue_end | is_colon)
    sentence = get_previous(words.is_in(".!;") | is_question_end) | is_new_line
    return np.select([section, sentence, words.is_in([",", "and"])], [SECTION, SENTENCE, ITEM]).astype(
        np.uint8
    )


def _find_hard_line_breaks(words: Words) -> Mask:
    """Return whether each token starts a line that is not just the result of wrapping at a fixed width."""
    line_starts = np.flatnonzero(words.gap >= LINE)
    line_lengths = words.end[line_starts[1:] - 1] - words.start[line_starts[:-1]]
    follows_short_line = np.zeros(len(words), np.bool_)
    follows_short_line[line_starts[1:]] = line_lengths < _MIN_WRAPPED_LINE_LENGTH
    is_title_case = words.match_pattern(r"^\p{Lu}\p{Ll}")
    is_capitalized = is_title_case | follows_short_line & words.match_pattern(r"^\p{Lu}")
    continues_sentence = get_previous(words.is_in({",", *load_stop_words()}))
    is_bullet = words.is_in("-*#\u2022") | words.match_pattern(r"^[0-9]{1,2}$") & get_next(words.is_in(".)"))
    return (words.gap == LINE) & (is_bullet | is_capitalized & ~continues_sentence)
