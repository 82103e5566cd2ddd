"""Find the phrases of a rule file in a sequence of tokens."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from clinical_topics.text.annotation.masks import Indices, Mask

UNKNOWN_KEY, SKIPPED_KEY = range(2)  # Key ids. A phrase continues across a skipped token, such as a hyphen.
_INNERMOST_BRACES_PATTERN = re.compile(r"\{([^{}]*)\}")


class Matches(NamedTuple):
    """Disjoint matches in order: the first and last token, and the bit mask of the matching groups."""

    first: Indices
    last: Indices
    groups: Indices


@dataclass(frozen=True, repr=False)
class PhraseTrie:
    """A trie over key ids. Bit g of `node_groups[node]` is set if a phrase of group g ends at the node."""

    transitions: NDArray[np.int16]
    node_groups: Indices

    @classmethod
    def from_phrases(cls, groups: Sequence[Sequence[Sequence[int]]], key_count: int) -> "PhraseTrie":
        """Build the trie of at most 63 `groups` of phrases, each a sequence of key ids."""
        children: dict[tuple[int, int], int] = {}
        final_nodes = []
        for group, phrases in enumerate(groups):
            for phrase in phrases:
                node = 0
                for key_id in phrase:
                    node = children.setdefault((node, key_id), len(children) + 1)
                final_nodes.append((node, group))
        transitions = np.zeros((len(children) + 1, key_count), np.int16)
        for edge, child in children.items():
            transitions[edge] = child
        node_groups = np.zeros(len(transitions), np.int64)
        for node, group in final_nodes:
            node_groups[node] |= 1 << group
        return cls(transitions, node_groups)

    def find_matches(
        self,
        key_ids: NDArray[np.int32],
        can_start: Mask,
        is_barrier: Mask,
        states: NDArray[np.uint8],
        allowed_groups: Indices,
    ) -> Matches:
        """Return disjoint matches, preferring longer and then earlier ones.

        A match begins where `can_start` and does not continue into a token that `is_barrier`. It counts for
        the groups in the bit mask `allowed_groups[states[last]]`, where `last` is its last token.
        """
        arrays = self.transitions, self.node_groups, key_ids, can_start, is_barrier, states, allowed_groups
        first, last, groups, lengths = np.ascontiguousarray(_find_all_matches(*arrays).T)
        is_selected = _select_disjoint(first, last, np.argsort(-lengths.astype(np.int8), stable=True))
        return Matches(first[is_selected], last[is_selected], groups[is_selected])


def expand_pattern(pattern: str, named_choices: Mapping[str, str]) -> list[str]:
    """Expand braces: `{no|zero} sign{|s}` gives four phrases, and `{NAME}` uses `named_choices`."""
    if (match := _INNERMOST_BRACES_PATTERN.search(pattern)) is None:
        return [pattern]
    choices = named_choices.get(match[1], match[1]).split("|")
    variants = (pattern[: match.start()] + choice + pattern[match.end() :] for choice in choices)
    return list(dict.fromkeys(phrase for text in variants for phrase in expand_pattern(text, named_choices)))


@njit(cache=True, nogil=True)
def _find_all_matches(
    transitions: NDArray,
    node_groups: NDArray,
    key_ids: NDArray,
    can_start: NDArray,
    is_barrier: NDArray,
    states: NDArray,
    allowed_groups: NDArray,
) -> NDArray:
    """Return a row (first, last, groups, key count) per match."""
    values = [np.int64(0) for _ in range(0)]
    for first in range(len(key_ids)):
        node = transitions[0, key_ids[first]] if can_start[first] else 0
        last = first
        length = 1
        while node:
            groups = node_groups[node] & allowed_groups[states[last]]
            if groups:
                for value in (np.int64(first), np.int64(last), groups, np.int64(length)):
                    values.append(value)
            last += 1
            while last < len(key_ids) and key_ids[last] == SKIPPED_KEY and not is_barrier[last]:
                last += 1
            if last == len(key_ids) or is_barrier[last]:
                break
            node = transitions[node, key_ids[last]]
            length += 1
    return np.array(values).reshape(-1, 4)


@njit(cache=True, nogil=True)
def _select_disjoint(first: NDArray, last: NDArray, order: NDArray) -> NDArray:
    """Select each match, in `order`, that overlaps no selected one. `first` is sorted."""
    is_selected = np.zeros(len(first), np.bool_)
    is_occupied = np.zeros(first[-1] + 1 if len(first) else 0, np.bool_)  # Only starts can overlap.
    for match in order:
        tokens = range(first[match], min(last[match] + 1, len(is_occupied)))
        is_selected[match] = True
        for token in tokens:
            is_selected[match] &= not is_occupied[token]
        if is_selected[match]:
            for token in tokens:
                is_occupied[token] = True
    return is_selected
