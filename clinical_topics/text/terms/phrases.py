"""Learn qualified names ("hepatitis b") and collocations ("heart failure") from training sentences."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.annotation import ASSERTION_MASK, ASSERTIONS
from clinical_topics.text.ranges import expand_ranges
from clinical_topics.text.terms.context import Mask
from clinical_topics.text.terms.notation import ASSERTION_PREFIXES, Phrase, join_forms, parse_term
from clinical_topics.text.terms.numbers import load_word_lists
from clinical_topics.text.terms.view import (
    CONTENT,
    HYPHENATED,
    LINK_SHIFT,
    QUALIFIER,
    SLASHED,
    STOP_WORD,
    UNLINKED,
    TermView,
)
from clinical_topics.text.tokens import MIN_COMMON_GROUPS, MIN_GROUPS, count_groups_per_key

_MIN_NPMI = 0.5
_MAX_LENGTH = 3
_MIN_DISTINCT_WORDS = 10  # With fewer, nearly every adjacent pair has a high NPMI.
_MAX_SAMPLE_TOKENS = 4_000_000


@dataclass(frozen=True, repr=False)
class _NGrams:
    """The distinct n-grams of one length. Occurrence i of n-gram `keys[i]` is at token `starts[i]`."""

    starts: NDArray[np.int64]
    keys: NDArray[np.int64]
    form_ids: NDArray[np.int32]  # A row per n-gram.
    npmi: NDArray[np.float64]  # The lowest over the n-gram's splits into two parts.

    def count_labels(self, labels: NDArray, label_count: int) -> NDArray[np.int64]:
        """Count each n-gram's (rows) occurrences by their value of `labels` (columns)."""
        counts = np.bincount(self.keys * label_count + labels, minlength=len(self.npmi) * label_count)
        return counts.reshape(-1, label_count)


def learn_phrases(
    view: TermView,
    sentences: NDArray,
    groups: NDArray,
    binned_names: Collection[str],
    learns_collocations: bool,
) -> Iterator[str]:
    """Yield the phrases of `sentences`, except those with a number after one of `binned_names`."""
    step = 1 + np.diff(view.token_offsets)[sentences].sum() // _MAX_SAMPLE_TOKENS
    is_sampled = np.unique(groups, return_inverse=True)[1] % step == 0
    tokens, offsets = expand_ranges(view.token_offsets, sentences[is_sampled])
    groups = np.repeat(groups[is_sampled], np.diff(offsets))
    flags = view.flags[tokens]
    links = np.append(flags >> LINK_SHIFT, np.uint8(UNLINKED))
    forms = list(view.forms)
    categories = load_word_lists()["categories"]
    ids = view.ids[tokens]
    is_frequent = np.bincount(ids, minlength=len(forms)) >= MIN_GROUPS
    learns_collocations &= np.sum(is_frequent & (view.form_roles == CONTENT)).item() >= _MIN_DISTINCT_WORDS
    for ngrams in _find_ngrams(view, ids, links):
        roles = view.form_roles[ngrams.form_ids]
        group_counts = count_groups_per_key(ngrams.keys, groups[ngrams.starts], len(roles))
        is_cohesive = ngrams.npmi >= _MIN_NPMI
        is_phrase = is_cohesive & (group_counts >= MIN_COMMON_GROUPS) & learns_collocations
        is_phrase &= (roles[:, 0] == CONTENT) & (roles[:, -1] == CONTENT)
        is_phrase &= (np.diff(ngrams.form_ids) != 0).all(axis=1)  # A repeated word is not a phrase.
        modal_links = np.full(len(roles), UNLINKED)
        if roles.shape[1] == 2:
            modal_links = ngrams.count_labels(links[ngrams.starts + 1], SLASHED + 1).argmax(axis=1)
            is_phrase |= _is_qualified_name(roles, modal_links, is_cohesive) & (group_counts >= MIN_GROUPS)
        assertion_counts = ngrams.count_labels(flags[ngrams.starts] & ASSERTION_MASK, len(ASSERTIONS))
        for key, assertion in np.argwhere(is_phrase[:, None] & (assertion_counts >= MIN_GROUPS)).tolist():
            words = [forms[form_id] for form_id in ngrams.form_ids[key].tolist()]
            separator = {HYPHENATED: "-", SLASHED: "/"}.get(modal_links[key], " ")
            phrase = join_forms(words, " " if words[0] in categories else separator)
            is_value = any(name in binned_names and word.isdigit() for name, word in pairwise(words))
            term = ASSERTION_PREFIXES[assertion] + phrase
            # A term that parses differently would take another's counts: "- tumor" those of "tumor".
            if not is_value and parse_term(term) == Phrase(assertion, tuple(words)):
                yield term


def _is_qualified_name(roles: NDArray, links: NDArray, is_cohesive: Mask) -> Mask:
    """Mark the pairs such as "stage 3", "5-FU", "T cell" and "s/p"."""
    has_suffix = (roles == [CONTENT, QUALIFIER]).all(axis=1)
    has_prefix = (roles == [QUALIFIER, CONTENT]).all(axis=1) & (is_cohesive | (links == HYPHENATED))
    return has_suffix | has_prefix | (links == SLASHED)


def _find_ngrams(view: TermView, ids: NDArray, links: NDArray) -> Iterator[_NGrams]:
    """Yield the linked n-grams of each length from 2 that occur at least `MIN_GROUPS` times in `ids`."""
    form_counts = np.bincount(ids, minlength=len(view.forms))
    is_allowed = view.form_roles != STOP_WORD
    connectors = view.forms.keys() & load_word_lists()["phrase_connectors"]
    is_allowed[[view.forms[word] for word in connectors]] = True
    # counts[n][i] is the frequency of the n-gram that starts at token i, or 0 if it cannot be in a phrase.
    counts = {1: (form_counts * (is_allowed & (form_counts >= MIN_GROUPS)))[ids]}
    starts = np.flatnonzero(counts[1])
    keys = ids[starts].astype(np.int64)
    for length in range(2, _MAX_LENGTH + 1):
        is_extended = (links[starts + length - 1] != UNLINKED) & (
            counts[length - 1].take(starts + 1, mode="clip") > 0
        )
        starts = starts[is_extended]
        codes = keys[is_extended] * len(view.forms) + ids[starts + length - 1]
        _, keys, frequencies = np.unique(codes, return_inverse=True, return_counts=True)
        is_frequent = frequencies >= MIN_GROUPS
        starts = starts[is_frequent[keys]]
        keys = (np.cumsum(is_frequent) - 1)[keys[is_frequent[keys]]]
        frequencies = frequencies[is_frequent]
        counts[length] = np.zeros(len(ids), np.int64)
        counts[length][starts] = frequencies[keys]
        examples = np.empty(len(frequencies), np.int64)
        examples[keys] = starts
        products = [
            counts[size][examples] * counts[length - size][examples + size] for size in range(1, length)
        ]
        pmi = np.log(frequencies * len(ids) / np.max(products, axis=0))
        npmi = pmi / np.log((len(ids) + 1) / frequencies)
        yield _NGrams(starts, keys, ids[examples[:, None] + np.arange(length)], npmi)
