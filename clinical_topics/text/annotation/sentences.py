"""Find sentences, field labels ("Lungs:") and known headings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.annotation.block import TokenBlock
from clinical_topics.text.annotation.masks import (
    LINE,
    Indices,
    Mask,
    find_preceding,
    get_next,
    mark_indices,
)
from clinical_topics.text.annotation.phrases import SKIPPED_KEY, Matches
from clinical_topics.text.annotation.rules import TokenClass

_MIN_WRAP_WIDTH = 30  # In characters.
_MAX_WRAP_WIDTH = 160
_MAX_SHORT_LINE_LENGTH = 50
_MAX_LABEL_TOKENS = 8
_MAX_INLINE_LABEL_TOKENS = 4
_MAX_ACRONYM_LENGTH = 3
_CONTINUES = TokenClass.CONNECTIVE | TokenClass.COMMA


@dataclass(frozen=True, repr=False)
class Sentences:
    """The structure of a `TokenBlock`.

    `key_ids` skips the punctuation inside terms and sentences. A label runs from a token that `is_label`
    to one of `label_colons`. `headings` are section headings and `systems` body-system labels, and both
    include their closing punctuation.
    """

    is_start: Mask
    is_bullet: Mask
    key_ids: NDArray[np.int32]
    is_label: Mask
    label_colons: Indices
    headings: Matches
    systems: Matches


def find_sentences(block: TokenBlock, is_in_mention: Mask) -> Sentences:
    """Split `block` into sentences. No sentence starts at a token that `is_in_mention`."""
    is_inner_period = _find_inner_periods(block)
    key_ids = np.where(block.is_joiner | is_inner_period, np.int32(SKIPPED_KEY), block.key_ids)
    is_start = block.is_paragraph_start | _find_punctuation_breaks(block, is_inner_period)
    is_line_start = block.tokens.gap >= LINE
    label_starts, label_colons = _find_labels(block, is_start | is_line_start)
    is_label = mark_indices(label_starts, len(block))
    is_enumerator = _find_enumerators(block)
    is_bullet = is_enumerator | block.has_class(TokenClass.BULLET)
    is_start |= _find_hard_line_breaks(block, is_label, is_enumerator) | is_label & ~is_line_start
    is_start &= ~is_in_mention

    headings, systems = _find_headings(block, key_ids, is_start, is_in_mention)
    is_start |= mark_indices(headings.last + 1, len(block))
    follows_colon = block.get_previous(block.has_class(TokenClass.COLON))
    is_bullet &= is_start | follows_colon & ~block.is_number & ~block.is_attached
    is_start &= ~block.get_previous(block.get_previous(is_bullet & is_enumerator))
    is_start |= mark_indices(np.append(headings.first, systems.first), len(block))
    return Sentences(is_start & ~is_in_mention, is_bullet, key_ids, is_label, label_colons, headings, systems)


def _find_inner_periods(block: TokenBlock) -> Mask:
    """Return the periods that do not end a sentence."""
    is_period = block.has_class(TokenClass.PERIOD) & block.is_attached
    precedes_lower_case = block.get_next(block.is_lower_case)
    is_initial = block.is_letter & block.get_previous(block.has_class(_CONTINUES | TokenClass.NEGATOR))
    is_title = block.has_class(TokenClass.TITLE) & ~(block.is_upper_case & (block.lengths == 2))  # MR, MS
    is_title |= block.has_class(TokenClass.TITLE) & block.get_next(block.get_next(~block.is_title_case))
    is_abbreviation = block.is_letter | block.has_class(TokenClass.ABBREVIATION)
    precedes_continuation = block.get_next(~block.is_capitalized & ~block.has_class(TokenClass.BULLET))
    precedes_continuation &= ~block.get_next(_find_enumerators(block))
    precedes_continuation |= block.get_next(block.is_attached & block.is_letter)
    is_stray = block.get_previous(block.has_class(_CONTINUES) & ~block.is_letter)
    is_stray &= block.get_next(block.is_lower_case | block.is_upper_case | block.is_number)
    is_inner = block.get_previous(is_title | is_initial) | is_stray
    is_inner |= block.get_previous(is_abbreviation) & precedes_continuation

    # Some exports end every wrapped line with a period, also after "of" or a comma.
    offsets = block.tokens.note_offsets

    def count_periods(mask: Mask) -> Indices:
        return np.diff(np.searchsorted(np.flatnonzero(is_period & mask), offsets))

    uses_capitals = 2 * count_periods(block.get_next(block.is_capitalized)) > count_periods(
        precedes_lower_case
    )
    has_stray_periods = uses_capitals & (count_periods(is_stray & precedes_lower_case) >= 2)
    return is_period & (is_inner | precedes_lower_case & np.repeat(has_stray_periods, np.diff(offsets)))


def _find_punctuation_breaks(block: TokenBlock, is_inner_period: Mask) -> Mask:
    """Return the tokens that follow a sentence's final punctuation and any brackets that close after it."""
    is_question_end = block.has_class(TokenClass.QUESTION_MARK) & block.is_attached
    is_final = block.has_class(TokenClass.PERIOD | TokenClass.EXCLAMATION_MARK) & ~is_inner_period
    is_final |= is_question_end & block.get_previous(~block.is_symbol | block.has_class(TokenClass.CLOSING))
    is_trailing = block.is_attached & (is_final | block.has_class(TokenClass.CLOSING | TokenClass.COMMA))
    for _ in range(2):
        is_final |= is_trailing & block.get_previous(is_final)
    return block.get_previous(is_final) & ~is_trailing


def _find_enumerators(block: TokenBlock) -> Mask:
    """Return the tokens that could number a list item, such as the 2 of "2." or the B of "B)"."""
    is_suffix = block.has_class(TokenClass.PERIOD | TokenClass.CLOSING) & block.is_attached
    is_ordinal = block.is_number & (block.lengths <= 2) | block.is_letter
    is_dotted_term = block.is_letter & block.get_next(block.get_next(block.is_lower_case | block.is_attached))
    return is_ordinal & block.get_next(is_suffix) & ~is_dotted_term


def _find_labels(block: TokenBlock, is_start: Mask) -> tuple[Indices, Indices]:
    """Return the first token and the colon of each label.

    A label starts its sentence or line, or else with a capital, as in "no fever Lungs: clear".
    """
    is_colon = block.has_class(TokenClass.COLON)
    colons = np.flatnonzero(is_colon & block.get_previous(~is_colon))
    starts = find_preceding(is_start, colons)
    follows_label = np.append(-1, colons)[:-1] >= starts
    is_value = block.is_number | block.is_lower_case & ~block.has_class(TokenClass.STOP_WORD)
    is_value |= block.has_class(TokenClass.ANSWER) & block.get_previous(is_colon)
    is_capital = block.is_capitalized & ~block.is_attached & ~block.is_letter & block.get_previous(is_value)
    capitals = find_preceding(is_capital, colons)
    is_inline = (capitals > np.maximum(starts, np.append(-1, colons)[:-1])) & block.is_word[colons - 1]
    is_inline &= (colons - capitals <= _MAX_INLINE_LABEL_TOKENS) & (
        follows_label | block.is_title_case[capitals]
    )
    is_inline &= (
        ~block.has_class(TokenClass.ANSWER)[capitals - 1]
        | (colons - capitals == 1)
        | _is_answer(block, colons)
    )
    is_label = is_inline | ~follows_label & (colons - starts <= _MAX_LABEL_TOKENS) & (colons > starts)
    return np.where(is_inline, capitals, starts)[is_label], colons[is_label]


def _is_answer(block: TokenBlock, colons: Indices) -> Mask:
    return block.get_next(block.has_class(TokenClass.ANSWER))[colons]


def _find_hard_line_breaks(block: TokenBlock, is_label: Mask, is_enumerator: Mask) -> Mask:
    """Return the tokens that start a line that is not just the result of wrapping at a fixed width."""
    tokens = block.tokens
    lines = np.flatnonzero(tokens.gap >= LINE)
    line_lengths = tokens.end[np.append(lines, len(block))[1:] - 1] - tokens.start[lines]
    rows = np.searchsorted(tokens.note_offsets, lines, "right")
    widths = np.zeros(len(tokens.note_offsets), np.int64)
    np.maximum.at(widths, rows, line_lengths)
    short_lengths = np.where(widths < _MIN_WRAP_WIDTH, _MAX_SHORT_LINE_LENGTH, widths * 3 // 4)
    previous_lengths = np.roll(line_lengths, 1)
    would_fit = previous_lengths + block.lengths[lines] < short_lengths.clip(max=_MAX_SHORT_LINE_LENGTH)[rows]
    # Wrapping a text twice leaves short remainders in the middle of a sentence.
    follows_punctuation = block.has_class(TokenClass.PERIOD | TokenClass.COLON)[lines - 1]
    is_remainder = ~would_fit & (tokens.gap[lines] == LINE) & ~follows_punctuation
    would_fit &= ~np.roll(is_remainder, 1)
    follows_unwrapped_line = mark_indices(lines[would_fit | (previous_lengths > _MAX_WRAP_WIDTH)], len(block))

    is_colon = block.has_class(TokenClass.COLON)
    is_answer = block.get_previous(is_colon) & block.get_next(follows_unwrapped_line | block.is_title_case)
    is_open = block.has_class(_CONTINUES) & ~(block.is_letter & block.is_capitalized)
    is_open |= block.has_class(TokenClass.NEGATOR) & ~is_answer
    is_open |= block.has_class(TokenClass.PERIOD) & block.get_previous(block.has_class(TokenClass.TITLE))
    is_new = is_enumerator | is_label & follows_unwrapped_line
    follows_short_line = mark_indices(lines[previous_lengths < _MAX_SHORT_LINE_LENGTH], len(block))
    has_capital = block.is_title_case | block.is_upper_case & follows_short_line
    is_new |= (follows_unwrapped_line | has_capital) & ~block.get_previous(is_colon)
    is_forced = block.has_class(TokenClass.BULLET) | is_label & block.is_capitalized
    return (tokens.gap == LINE) & (is_forced | is_new & ~block.get_previous(is_open))


def _find_headings(
    block: TokenBlock, key_ids: NDArray[np.int32], is_start: Mask, is_in_mention: Mask
) -> tuple[Matches, Matches]:
    """Return the known section headings and the body-system labels."""
    is_dash = block.has_class(TokenClass.HYPHEN) & ~block.is_joiner & ~is_start
    precedes_separator = block.get_next(block.has_class(TokenClass.COLON) | is_dash)
    precedes_period = block.get_next(block.has_class(TokenClass.PERIOD))
    is_line_start = block.tokens.gap >= LINE
    ends_sentence = precedes_period | get_next(
        is_start | is_line_start & block.is_capitalized, fill_value=True
    )
    can_end = precedes_separator | ends_sentence | block.is_upper_case & block.get_next(block.is_title_case)
    can_start = (is_start | block.is_capitalized) & ~is_in_mention
    first, last, groups = block.rules.heading_trie.find_matches(
        key_ids, can_start, is_start, can_end.view(np.uint8), np.array([0, -1])
    )

    is_system = groups >> len(block.rules.sections) != 0
    is_long = block.tokens.end[last] - block.tokens.start[first] > _MAX_ACRONYM_LENGTH
    has_colon = block.get_next(block.has_class(TokenClass.COLON))[last]
    is_plausible = has_colon | block.is_capitalized[first] & np.where(
        is_system, precedes_separator[last], is_long
    )
    continues_phrase = block.get_previous(block.has_class(TokenClass.CONNECTIVE | TokenClass.NEGATOR))[first]
    is_run_on = has_colon & (last > first) & ~continues_phrase & ~block.is_attached[first]
    follows_label = has_colon & block.get_previous(block.has_class(TokenClass.COLON))[first]
    is_valid = is_plausible & (is_start[first] | is_run_on | follows_label)
    last = last + (precedes_separator | precedes_period)[last]
    is_heading = is_valid & ~is_system
    is_system &= is_valid
    return (
        Matches(first[is_heading], last[is_heading], groups[is_heading]),
        Matches(first[is_system], last[is_system], groups[is_system]),
    )
