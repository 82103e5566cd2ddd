"""Derive the engine's boundaries, lists and conditions from sentences and sections."""

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.annotation.block import TokenBlock
from clinical_topics.text.annotation.engine import CLAUSE, ITEM, PHRASE, SECTION, SENTENCE, Scopes
from clinical_topics.text.annotation.masks import (
    LINE,
    Indices,
    Mask,
    find_following,
    find_preceding,
    get_next,
    get_previous,
    mark_indices,
    mark_ranges,
)
from clinical_topics.text.annotation.phrases import SKIPPED_KEY, Matches
from clinical_topics.text.annotation.rules import TokenClass
from clinical_topics.text.annotation.sections import Sections
from clinical_topics.text.annotation.sentences import Sentences

_MAX_LIST_ITEM_TOKENS = 4  # A longer stretch after a semicolon is a clause of its own.
_PLAIN_ITEM, _NUMBERED_ITEM = -1, -2  # List markers, besides the form ids of bullets.


def find_cues(block: TokenBlock, sentences: Sentences, is_in_mention: Mask) -> Matches:
    """Return the cues and terminators of `block`."""
    is_start = sentences.is_start
    is_punctuation = block.is_symbol & (sentences.key_ids != SKIPPED_KEY)
    is_field = block.is_word & block.get_next(block.has_class(TokenClass.COLON))
    is_field &= block.get_next(block.get_next(block.has_class(TokenClass.ANSWER)))
    is_phrase_start = is_start | is_field | is_punctuation & ~block.has_class(TokenClass.PLUS)
    is_content = block.is_joiner | block.is_word & ~block.has_class(
        TokenClass.STOP_WORD | TokenClass.CONNECTIVE
    )
    disjunctions = np.flatnonzero(block.has_class(TokenClass.DISJUNCTION))
    precedes_disjunction = mark_ranges(find_preceding(is_start, disjunctions), disjunctions, len(block))
    is_sign = block.has_class(TokenClass.HYPHEN | TokenClass.PLUS)
    is_bracketed_sign = block.has_class(TokenClass.CLOSING) & block.get_previous(is_sign)
    is_postfix = _find_postfix_signs(is_bracketed_sign, is_content, is_start)
    conditions = {
        "phrase_end": get_next(is_phrase_start, fill_value=True),
        "phrase_start": is_start | ~get_previous(is_content),
        "prefix_sign": _find_minus_signs(block, is_start) | is_bracketed_sign & ~is_postfix,
        "postfix_sign": is_postfix,
        "disjunction": precedes_disjunction,
        "no_disjunction": ~precedes_disjunction,
    }
    # A cue may include the punctuation that ends a sentence, as in "Fever? No."
    is_barrier = is_start & ~block.get_previous(block.has_class(TokenClass.PERIOD | TokenClass.QUESTION_MARK))
    is_barrier &= ~block.get_previous(block.has_class(TokenClass.COLON)) | sentences.is_bullet
    return block.rules.engine.find_cues(sentences.key_ids, is_barrier, is_in_mention, conditions)


def mark_asserting_cues(block: TokenBlock, cues: Matches) -> Mask:
    """Return the tokens of the cues that give other tokens an assertion."""
    rules = block.rules.engine.select_rules(
        lambda rule: rule.assertion and rule.scope != "cue" and not rule.skips_first_item
    )
    is_asserting = cues.groups & rules != 0
    return mark_ranges(cues.first[is_asserting], cues.last[is_asserting] + 1, len(block))


def find_scopes(
    block: TokenBlock, sentences: Sentences, sections: Sections, cues: Matches, is_in_mention: Mask
) -> Scopes:
    """Return the rules that apply to each token."""
    engine = block.rules.engine
    headings = sentences.headings
    has_rule = {
        rule.section: headings.groups >> block.rules.sections.index(rule.section) & 1 != 0
        for rule in engine.rules
        if rule.section
    }
    heading_ends = np.concatenate([headings.last[:0], *(headings.last[mask] for mask in has_rule.values())])
    is_forward = cues.groups & engine.select_rules(lambda rule: rule.assertion and not rule.backward) != 0
    is_forward &= cues.groups & engine.select_rules(lambda rule: rule.scope == "cue") == 0
    is_cue_end = mark_indices(cues.last[is_forward], len(block))
    is_open = is_cue_end | block.get_previous(is_cue_end | block.has_class(TokenClass.LIST_INTRODUCER))
    is_introducer = is_open & block.has_class(TokenClass.COLON) | mark_indices(heading_ends, len(block))

    levels = _find_boundary_levels(block, sentences, is_introducer)
    is_cue_edge = get_previous(is_cue_end) | mark_indices(cues.first[~is_forward], len(block))
    levels *= ~(is_cue_edge & (levels == PHRASE))
    closings = _find_closing_brackets(block, cues.last[is_forward])
    levels[closings] = levels[closings].clip(min=SENTENCE)
    levels[sections.starts] = SECTION
    levels *= ~is_in_mention
    heading_starts = {name: headings.first[mask] for name, mask in has_rule.items()}
    list_items = _find_list_items(block, sentences, sections, np.flatnonzero(is_introducer))
    scopes = engine.find_scopes(cues, levels, ~block.is_symbol, heading_starts, list_items)
    _extend_scopes_to_labels(scopes, sentences, mark_ranges(cues.first, cues.last + 1, len(block)))
    return scopes


def _extend_scopes_to_labels(scopes: Scopes, sentences: Sentences, is_cue: Mask) -> None:
    """Give the body-system label of "Cardiac: no murmur" the assertion of the cue that follows it."""
    first, last, _ = sentences.systems
    subjects = find_following(~is_cue, last)
    has_cue = (subjects > last + 1) & (subjects < find_following(sentences.is_start, last))
    is_label = mark_ranges(first[has_cue], last[has_cue], len(is_cue))
    scopes.forward[is_label] = np.repeat(scopes.forward[subjects[has_cue]], (last - first)[has_cue])


def _find_closing_brackets(block: TokenBlock, tokens: Indices) -> Indices:
    """Return the bracket that closes around each of `tokens`, for those within brackets."""
    is_opening = block.has_class(TokenClass.OPENING)
    is_closing = block.has_class(TokenClass.CLOSING)
    is_delimiter = is_opening | is_closing | block.is_paragraph_start
    is_enclosed = is_opening[find_preceding(is_delimiter, tokens)]
    ends = find_following(is_delimiter, tokens[is_enclosed])
    return ends[np.append(is_closing, False)[ends]]


def _find_postfix_signs(is_bracketed_sign: Mask, is_content: Mask, is_start: Mask) -> Mask:
    """Return the ends of "(-)" and "(+)" in the sentences whose first such sign follows a content word."""
    signs = np.flatnonzero(is_bracketed_sign)
    sentence_starts = find_preceding(is_start, signs)
    subjects = signs[np.searchsorted(signs, sentence_starts)] - len("(-)")
    is_postfix = (subjects >= sentence_starts) & is_content[subjects.clip(0)]
    return mark_indices(signs[is_postfix], len(is_start))


def _find_minus_signs(block: TokenBlock, is_start: Mask) -> Mask:
    """Return the hyphens of "-fever, +cough". Without a plus or a comma in the sentence, they are bullets."""
    is_prefix = ~block.is_attached & block.get_next(block.is_attached & block.is_word & ~block.is_letter)
    is_minus = is_prefix & block.has_class(TokenClass.HYPHEN)
    is_evidence = is_prefix & block.has_class(TokenClass.PLUS)
    is_evidence |= is_minus & ~is_start & block.get_previous(block.has_class(TokenClass.COMMA))
    candidates = np.flatnonzero(is_minus)
    signed_sentences = find_preceding(is_start, np.flatnonzero(is_evidence))
    return mark_indices(
        candidates[np.isin(find_preceding(is_start, candidates), signed_sentences)], len(block)
    )


def _find_boundary_levels(block: TokenBlock, sentences: Sentences, is_introducer: Mask) -> NDArray[np.uint8]:
    """Return the largest unit that starts at each token. None starts after a token that `is_introducer`."""
    is_start = sentences.is_start
    is_semicolon = block.has_class(TokenClass.SEMICOLON)
    clauses = np.flatnonzero(block.get_previous(is_semicolon))
    is_long = find_following(is_start | get_previous(is_semicolon), clauses) - clauses > _MAX_LIST_ITEM_TOKENS
    is_function = block.has_class(TokenClass.STOP_WORD) | block.is_symbol & (sentences.key_ids != SKIPPED_KEY)
    is_dash = block.has_class(TokenClass.BULLET) & ~block.is_attached & ~block.get_previous(block.is_number)
    starts_by_level = {
        PHRASE: is_function | get_previous(is_function),
        ITEM: block.has_class(TokenClass.COMMA | TokenClass.CONJUNCTION),
        CLAUSE: get_previous(is_semicolon) | is_dash & block.get_next(block.is_capitalized),
        SENTENCE: is_start | get_previous(block.has_class(TokenClass.COLON)),
        SECTION: block.is_paragraph_start,
    }
    starts_by_level[SENTENCE] |= mark_indices(clauses[is_long], len(block))
    levels = np.zeros(len(block), np.uint8)
    for level, mask in starts_by_level.items():
        np.maximum(levels, mask * np.uint8(level), out=levels)
    return levels * ~get_previous(is_introducer)


def _find_list_items(
    block: TokenBlock, sentences: Sentences, sections: Sections, introducers: Indices
) -> tuple[Indices, Indices]:
    """Return pairs of an introducer and the first token of an item of the list that follows it.

    A list is a run of sentences with one kind of bullet, or else of lines without final punctuation.
    """
    introducers = introducers[introducers + 1 < len(block)]
    is_line_start = block.tokens.gap >= LINE
    is_first_item = mark_indices(introducers + 1, len(block)) & (sentences.is_bullet | is_line_start)
    items = np.flatnonzero(sentences.is_start | is_first_item)
    bullet_markers = np.where(block.is_symbol[items], block.tokens.ids[items], _NUMBERED_ITEM)
    markers = np.where(sentences.is_bullet[items], bullet_markers, _PLAIN_ITEM)
    is_plain_line = (block.tokens.gap[items] == LINE) & ~block.has_class(TokenClass.PERIOD)[items - 1]
    is_plain_line &= ~sentences.is_label[items]
    has_same_marker = markers == np.roll(markers, 1)
    continues_list = has_same_marker & ((markers != _PLAIN_ITEM) | is_plain_line) & ~is_first_item[items]
    is_section_start = mark_indices(sections.starts, len(block))[items]
    first_items = find_preceding(~continues_list | is_section_start, np.arange(len(items)))
    # The siblings of "- Denies:" are not its items.
    is_sibling = has_same_marker & (markers != _PLAIN_ITEM)
    is_listed = (is_first_item[items] & ~is_sibling & ~is_section_start)[first_items]
    return items[first_items[is_listed]] - 1, items[is_listed]
