"""Learn boilerplate and candidate terms from the training rows of a `TermView`."""

from collections.abc import Callable, Collection, Iterator
from decimal import ROUND_CEILING, Context
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.annotation import ASSERTION_MASK, ASSERTIONS
from clinical_topics.text.languages import load_language_rules
from clinical_topics.text.ranges import compute_offsets, expand_ranges
from clinical_topics.text.terms.notation import (
    ASSERTION_PREFIXES,
    WHOLE,
    Quantity,
    Threshold,
    format_threshold,
)
from clinical_topics.text.terms.numbers import load_word_lists
from clinical_topics.text.terms.phrases import learn_phrases
from clinical_topics.text.terms.view import CONCEPT, TermView
from clinical_topics.text.tokens import MIN_COMMON_GROUPS, MIN_GROUPS, count_groups_per_key

# Boilerplate is a sentence of at least this many tokens that this fraction of the groups has verbatim.
_MIN_TEMPLATE_LENGTH = 5
_MIN_TEMPLATE_FRACTION = 0.8
# A rarer sentence may be a dictation macro that states a finding, so it also needs an administrative word.
_MIN_DISCLAIMER_LENGTH = 10
_MIN_DISCLAIMER_FRACTION = 0.02
_QUANTILES = (0.5, 0.25, 0.75, 0.1, 0.9)  # In order of priority.
_MAX_CATEGORIES = 5
_MIN_CATEGORY_FRACTION = 0.8


def find_boilerplate(view: TermView, groups: NDArray[np.intp], language: str) -> NDArray[np.uint64]:
    """Return the sorted hashes of the template sentences, each of which at least 11 `groups` share."""
    sentences, offsets = expand_ranges(view.document_offsets, view.rows)
    lengths = np.diff(view.token_offsets)[sentences]
    is_candidate = (view.sentence_hashes[sentences] != 0) & (lengths >= _MIN_TEMPLATE_LENGTH)
    sentence_counts = np.diff(offsets)
    is_candidate &= np.repeat(sentence_counts > 1, sentence_counts)  # A whole document is never boilerplate.
    hashes, keys = np.unique(view.sentence_hashes[sentences[is_candidate]], return_inverse=True)
    group_counts = count_groups_per_key(keys, np.repeat(groups, sentence_counts)[is_candidate], len(hashes))
    group_fractions = group_counts / len(np.unique(groups))
    is_disclaimer = np.zeros(len(hashes), np.bool_)
    is_administrative = _find_administrative_sentences(view, language)[sentences]
    is_disclaimer[keys] = (is_administrative & (lengths >= _MIN_DISCLAIMER_LENGTH))[is_candidate]
    min_fractions = np.where(is_disclaimer, _MIN_DISCLAIMER_FRACTION, _MIN_TEMPLATE_FRACTION)
    return hashes[(group_fractions >= min_fractions) & (group_counts >= MIN_COMMON_GROUPS)]


def _find_administrative_sentences(view: TermView, language: str) -> NDArray[np.bool_]:
    """Mark each sentence of `view` that has one of the `administrative_words` of `language`."""
    words = _load_administrative_words(language)
    tokens = np.flatnonzero(np.array([form in words for form in view.forms], np.bool_)[view.ids])
    return np.diff(np.searchsorted(tokens, view.token_offsets)) > 0


@cache
def _load_administrative_words(language: str) -> frozenset[str]:
    return frozenset(load_language_rules(language).get("administrative_words", "").split())


def propose_terms(
    view: TermView, groups: NDArray[np.intp], boilerplate: NDArray[np.uint64], disabled: Collection[str]
) -> list[str]:
    """Return the asserted words, phrases and thresholds that may be frequent enough for a vocabulary."""
    sentences, offsets = view.select_sentences(boilerplate)
    sentence_groups = np.repeat(groups, np.diff(offsets))
    # A bin needs 11 groups, or a tenth of the groups of a small corpus.
    min_groups = int(np.clip(len(np.unique(groups)) // 10, MIN_GROUPS, MIN_COMMON_GROUPS))
    thresholds = (
        [] if "values" in disabled else list(_learn_thresholds(view, sentences, sentence_groups, min_groups))
    )
    binned_names = {name for (name, unit, part), _, _ in thresholds if not unit and part == WHOLE}
    phrases = learn_phrases(view, sentences, sentence_groups, binned_names, "phrases" not in disabled)
    return [*_list_words(view, sentences), *phrases, *map(format_threshold, thresholds)]


def _list_words(view: TermView, sentences: NDArray) -> list[str]:
    is_selected = np.zeros(len(view.sentence_hashes), np.bool_)
    is_selected[sentences] = True
    keys = view.ids * len(ASSERTIONS) + (view.flags & ASSERTION_MASK)
    keys = keys[np.repeat(is_selected, np.diff(view.token_offsets))]
    counts = np.bincount(keys, minlength=len(view.forms) * len(ASSERTIONS)).reshape(-1, len(ASSERTIONS))
    form_ids, assertions = np.nonzero((counts >= MIN_GROUPS) & (view.form_roles <= CONCEPT)[:, None])
    forms = list(view.forms)
    return [
        ASSERTION_PREFIXES[assertion] + forms[index]
        for index, assertion in zip(form_ids.tolist(), assertions.tolist(), strict=True)
    ]


def _learn_thresholds(
    view: TermView, sentences: NDArray, groups: NDArray, min_groups: int
) -> Iterator[Threshold]:
    """Yield thresholds that point away from each quantity's median, so an extreme value satisfies several."""
    rows, offsets = expand_ranges(view.value_offsets, sentences)
    groups = np.repeat(groups, np.diff(offsets))
    quantity_ids = view.quantity_ids[rows]
    group_counts = count_groups_per_key(quantity_ids, groups, len(view.quantities))
    order = np.argsort(quantity_ids, kind="stable")
    bounds = compute_offsets(np.bincount(quantity_ids, minlength=len(view.quantities)))
    quantities = list(view.quantities)
    for index in np.flatnonzero(group_counts >= 2 * min_groups).tolist():
        members = order[bounds[index] : bounds[index + 1]]
        values = view.values[rows[members]]
        if _is_categorical(quantities[index], values, view.is_qualifier_value[rows[members]]):
            continue
        edges = _select_edges(values, groups[members], min_groups, _round_edge)
        if not edges:  # Of the values 36.5 and 39.5, 36 is below both.
            edges = _select_edges(values, groups[members], min_groups, _round_edge_up)
        for edge in edges:
            if edge >= edges[0]:
                yield Threshold(quantities[index], True, edge)
            if edge <= edges[0]:
                yield Threshold(quantities[index], False, edge)


def _is_categorical(quantity: Quantity, values: NDArray, is_qualifier: NDArray) -> bool:
    """Return whether a few small integers directly follow the name, as in "trisomy 21"."""
    if quantity.unit or quantity.part != WHOLE:
        return False
    frequencies = np.sort(np.unique_counts(values[is_qualifier]).counts)
    fraction = frequencies[-_MAX_CATEGORIES:].sum() / len(values)
    return quantity.name in load_word_lists()["categories"] or bool(fraction >= _MIN_CATEGORY_FRACTION)


def _round_edge(value: float) -> float:
    return round(float(f"{value:.2g}"), 4)


def _round_edge_up(value: float) -> float:
    return _round_edge(float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(f"{value:.6g}")))


def _select_edges(
    values: NDArray, groups: NDArray, min_groups: int, round_edge: Callable[[float], float]
) -> list[float]:
    """Return quantiles, rounded to two significant digits, between which each bin has `min_groups` groups."""
    order = np.argsort(values)
    values, groups = values[order], groups[order]
    quantiles = values[(np.array(_QUANTILES) * (len(values) - 1)).astype(np.int64)]
    max_edge = values[max(np.searchsorted(values, values[-1]) - 1, 0)]  # No value is above the maximum.
    edges: list[float] = []
    for edge in dict.fromkeys(map(round_edge, quantiles.clip(max=max_edge))):
        bounds = np.searchsorted(values, np.array(sorted([*edges, edge]), np.float32), "right").tolist()
        bins = (groups[start:stop] for start, stop in pairwise([0, *bounds, len(values)]))
        if all(_has_distinct_values(members, min_groups) for members in bins):
            edges.append(edge)
    return edges


def _has_distinct_values(values: NDArray, min_count: int) -> bool:
    """Return whether `values` has `min_count` distinct ones. A short prefix nearly always decides it."""
    return any(len(set(part.tolist())) >= min_count for part in (values[: 4 * min_count], values))
