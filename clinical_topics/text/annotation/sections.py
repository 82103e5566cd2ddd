"""Divide texts into named sections."""

from typing import NamedTuple

import numpy as np

from clinical_topics.text.annotation.block import TokenBlock
from clinical_topics.text.annotation.masks import LINE, Indices, Mask, find_following, get_next, mark_indices
from clinical_topics.text.annotation.sentences import Sentences
from clinical_topics.text.annotation.view import NO_SECTION

_MAX_HEADING_TOKENS = 6


class Sections(NamedTuple):
    """The first token and the name of each section, in order. Every note starts a section."""

    starts: Indices
    names: list[str]


def find_sections(block: TokenBlock, sentences: Sentences, is_cue: Mask) -> Sections:
    """Return the sections of `block`. One whose heading is unknown is named after the heading's words."""
    tokens = block.tokens
    rules = block.rules
    text_starts = tokens.note_offsets[:-1][np.diff(tokens.note_offsets) > 0]
    names = dict.fromkeys(text_starts.tolist(), NO_SECTION)
    for start, groups in zip(
        sentences.headings.first.tolist(), sentences.headings.groups.tolist(), strict=True
    ):
        names[start] = rules.sections[groups.bit_length() - 1]

    known_starts = np.array(sorted(names), np.int64)
    has_subheadings = np.array(
        [names[start] in rules.sections_with_subheadings for start in known_starts], bool
    )
    system_sections = known_starts[np.searchsorted(known_starts, sentences.systems.first, "right") - 1]
    for start, section_start in zip(sentences.systems.first.tolist(), system_sections.tolist(), strict=True):
        if names[section_start] in rules.parent_sections:
            names[start] = rules.parent_sections[names[section_start]]

    starts, stops = _find_unknown_headings(block, sentences, is_cue)
    is_section = ~has_subheadings[np.searchsorted(known_starts, starts, "right") - 1]
    names_by_ids: dict[bytes, str] = {}
    for start, stop in zip(starts[is_section].tolist(), stops[is_section].tolist(), strict=True):
        ids = tokens.ids[start:stop]
        if (key := ids.tobytes()) not in names_by_ids:
            names_by_ids[key] = rules.get_section_name(
                " ".join(tokens.forms[index] for index in ids.tolist())
            )
        names[start] = names_by_ids[key]
    ordered_starts = sorted(names)
    return Sections(np.array(ordered_starts, np.int64), [names[start] for start in ordered_starts])


def _find_unknown_headings(block: TokenBlock, sentences: Sentences, is_cue: Mask) -> tuple[Indices, Indices]:
    """Return the token ranges that are formatted as headings. A cue, such as "Mother:", is none."""
    is_line_start = block.tokens.gap >= LINE
    is_known = mark_indices(np.append(sentences.headings.first, sentences.systems.first), len(block))
    starts = np.flatnonzero(
        sentences.is_start & block.is_capitalized & ~block.is_letter & ~is_known & ~is_cue
    )
    starts = starts[sentences.is_label[starts] | block.is_paragraph_start[starts]]
    is_label = sentences.is_label[starts]
    stops = find_following(sentences.is_start | mark_indices(sentences.label_colons, len(block)), starts)
    is_plain_word = (block.is_word | block.is_joiner) & ~is_cue
    window = np.minimum(starts + np.arange(_MAX_HEADING_TOKENS)[:, None], stops - 1)
    is_plain = (stops - starts <= _MAX_HEADING_TOKENS) & is_plain_word[window].all(axis=0)
    is_upper_case = (block.is_upper_case | block.is_joiner)[window].all(axis=0)
    ends_line = is_line_start[starts] & get_next(is_line_start, fill_value=True)[stops - 1 + is_label]
    starts_paragraph = block.is_paragraph_start[starts]
    # A line without a colon needs more evidence, as an upper-case list item looks the same.
    follows_heading = mark_indices(sentences.headings.last + 1, len(block))
    follows_heading &= ~mark_indices(block.tokens.note_offsets, len(block))
    is_title = is_upper_case & ends_line & starts_paragraph & ~follows_heading[starts]
    is_heading = is_plain & np.where(is_label, is_upper_case | ends_line | starts_paragraph, is_title)
    return starts[is_heading], stops[is_heading]
