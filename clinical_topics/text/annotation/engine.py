"""The assertion engine, for words and for concept mentions.

The algorithm is ConText (Harkema et al., 2009): a cue applies to the tokens on one side of it, up to a
boundary or a terminator. The rules are data, and the header of languages/en.toml documents their fields.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from clinical_topics.text.annotation.masks import Indices, Mask, mark_indices, mark_ranges
from clinical_topics.text.annotation.phrases import Matches, PhraseTrie
from clinical_topics.text.annotation.view import ASSERTIONS

# Nested units. A token's boundary level is the largest unit that starts at it, or 0.
PHRASE, ITEM, CLAUSE, SENTENCE, SECTION = range(1, 6)
_SCOPE_LEVELS = {"phrase": PHRASE, "item": ITEM, "clause": CLAUSE, "sentence": SENTENCE, "section": SECTION}


@dataclass(frozen=True)
class Rule:
    """One `[[rule]]` of a rule file."""

    phrases: Sequence[str] = ()
    assertion: str | None = None
    backward: bool = False
    max_distance: int = 0
    scope: str = "item"
    terminates: Sequence[str] = ()
    requires: str | None = None
    section: str | None = None
    skips_first_item: bool = False


class Scopes(NamedTuple):
    """Per token, the number (index + 1) of the last forward and of the last backward rule that applies."""

    forward: NDArray[np.uint8]
    backward: NDArray[np.uint8]


@dataclass(frozen=True, repr=False)
class AssertionEngine:
    """Applies `rules`. Group i of `trie` has the phrases of rule i, and a set of rules is a bit mask."""

    rules: Sequence[Rule]
    trie: PhraseTrie

    def select_rules(self, predicate: Callable[[Rule], object]) -> int:
        """Return the bit mask of the rules that satisfy `predicate`."""
        return sum(1 << index for index, rule in enumerate(self.rules) if predicate(rule))

    def find_cues(
        self,
        key_ids: NDArray[np.int32],
        is_barrier: Mask,
        is_in_mention: Mask,
        conditions: Mapping[str, Mask],
    ) -> Matches:
        """Return the cues and terminators. One within a mention is ignored, as in "sepsis without shock".

        A rule that `requires` a condition matches only where that mask is true at the last token.
        """
        condition_bits = np.zeros(len(key_ids), np.uint8)
        allowed_rules = np.array([self.select_rules(lambda rule: rule.requires is None)])
        for name, mask in conditions.items():
            condition_bits |= mask * np.uint8(len(allowed_rules))
            rules = sum(1 << index for index, rule in enumerate(self.rules) if rule.requires == name)
            allowed_rules = np.append(allowed_rules, allowed_rules | rules)
        return self.trie.find_matches(key_ids, ~is_in_mention, is_barrier, condition_bits, allowed_rules)

    def find_scopes(
        self,
        cues: Matches,
        levels: NDArray[np.uint8],
        is_word: Mask,
        headings: Mapping[str, Indices] | None = None,
        list_items: tuple[Indices, Indices] | None = None,
    ) -> Scopes:
        """Apply `cues` up to the boundary `levels`.

        `headings` has the first tokens of each section's headings. `list_items` pairs the token that
        introduces a list with the first token of each item, where a scope that covers the former restarts.
        """
        scopes = Scopes(np.zeros(len(levels), np.uint8), np.zeros(len(levels), np.uint8))
        rule_set_ids = np.zeros(len(levels), np.uint16)  # Of the cue that starts at each token.
        rule_sets = np.unique(np.append(0, cues.groups))
        rule_set_ids[cues.first] = np.searchsorted(rule_sets, cues.groups)

        def apply_rule(index: int, origins: Indices, *, restarts: bool) -> None:
            if not len(origins):
                return
            rule = self.rules[index]
            name = "section" if rule.scope == "section" else rule.assertion
            terminators = self.select_rules(lambda other: name in other.terminates)
            is_terminator = (rule_sets & terminators != 0) & (rule_sets & 1 << index == 0)
            limits = _SCOPE_LEVELS[rule.scope], rule.max_distance, rule.skips_first_item, restarts
            output = scopes.backward if rule.backward else scopes.forward
            tokens = levels, is_word, rule_set_ids, is_terminator
            _fill_scopes(output, index + 1, origins, rule.backward, *limits, *tokens)

        for index, rule in enumerate(self.rules):
            if rule.assertion is None:
                continue
            has_rule = np.flatnonzero(cues.groups & 1 << index != 0)
            if rule.scope == "cue":
                is_cue = mark_ranges(cues.first[has_rule], cues.last[has_rule] + 1, len(levels))
                scopes.forward[is_cue] = index + 1
                continue
            origins = cues.first[has_rule] - 1 if rule.backward else cues.last[has_rule] + 1
            apply_rule(index, origins, restarts=False)
            if headings and rule.section and rule.section in headings:
                apply_rule(index, headings[rule.section], restarts=True)
            if list_items and not rule.backward:
                introducers, items = list_items
                is_covered = scopes.forward[introducers] == index + 1
                is_covered |= mark_indices(origins, len(levels))[introducers + 1]
                apply_rule(index, items[is_covered], restarts=True)
        return scopes

    def get_assertions(self, forward: NDArray[np.uint8], backward: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return indices into `ASSERTIONS` for the rule numbers of `Scopes`. The later rule wins."""
        assertion_ids = [ASSERTIONS.index(rule.assertion or "present") for rule in self.rules]
        return np.array([0, *assertion_ids], np.uint8).take(np.maximum(forward, backward))


@njit(cache=True, nogil=True)
def _fill_scopes(
    output: NDArray,
    value: int,
    origins: NDArray,
    backward: bool,
    stop_level: int,
    max_distance: int,
    skips_first_item: bool,
    restarts: bool,
    levels: NDArray,
    is_word: NDArray,
    rule_set_ids: NDArray,
    is_terminator: NDArray,
) -> None:
    """Write `value` to `output` from each of `origins` on. With `restarts`, ignore the boundary there."""
    for origin in origins:
        token = origin
        word_count = 0
        is_active = not skips_first_item
        while 0 <= token < len(output) and word_count <= max_distance:
            crossed = token + 1 if backward else token  # A boundary lies before its token.
            if levels[crossed] >= stop_level and not (restarts and token == origin):
                break
            if is_terminator[rule_set_ids[crossed]]:
                break
            is_active |= levels[crossed] >= ITEM
            if is_active:
                output[token] = value
            word_count += is_word[token]
            token += -1 if backward else 1
