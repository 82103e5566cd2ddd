"""Annotate texts block by block: scan, find sentences and sections, and apply the assertion rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.annotation.assertion import find_cues, find_scopes, mark_asserting_cues
from clinical_topics.text.annotation.block import TokenBlock
from clinical_topics.text.annotation.masks import LINE, Indices, find_following, mark_ranges
from clinical_topics.text.annotation.rules import compile_rules
from clinical_topics.text.annotation.scanner import scan_texts
from clinical_topics.text.annotation.sections import find_sections
from clinical_topics.text.annotation.sentences import find_sentences
from clinical_topics.text.annotation.view import (
    IS_ATTACHED,
    IS_CUE,
    IS_HEADING,
    IS_LINE_START,
    NO_SECTION,
    SPAN,
    AnnotatedTokens,
)
from clinical_topics.text.preprocessing import iter_blocks
from clinical_topics.text.ranges import compute_offsets

if TYPE_CHECKING:
    import polars as pl

_BLOCK_BYTES = 2**20  # The per-token arrays of a block fit in the processor's cache.
_SECTIONS_BY_SYSTEM = ("review_of_systems", "physical_exam")


class AnnotatedBlock:
    """The annotations of a block of `texts` whose `mentions` are sorted rows of (row, start, end).

    Mention i has the tokens `first[i]` to `last[i]`. No sentence or cue starts within it.
    """

    def __init__(self, texts: "pl.Series", language: str, mentions: Indices) -> None:
        rules = compile_rules(language)
        self.tokens = scan_texts(texts.to_list(), splits_elisions=rules.splits_elisions)
        self.block = TokenBlock(self.tokens, rules)
        rows, starts, ends = mentions.T
        self.first = np.searchsorted(self.tokens.end, self.tokens.text_offsets[rows] + starts, "right")
        self.last = np.searchsorted(self.tokens.start, self.tokens.text_offsets[rows] + ends) - 1
        self.is_in_mention = mark_ranges(
            self.first + 1, np.maximum(self.first, self.last) + 1, len(self.block)
        )
        self.sentences = find_sentences(self.block, self.is_in_mention)
        cues = find_cues(self.block, self.sentences, self.is_in_mention)
        self.is_cue = mark_asserting_cues(self.block, cues)
        self.sections = find_sections(self.block, self.sentences, self.is_cue)
        self.scopes = find_scopes(self.block, self.sentences, self.sections, cues, self.is_in_mention)

    def classify_mentions(self) -> NDArray[np.uint8]:
        """Return each mention's index into `ASSERTIONS`."""
        forward = np.append(self.scopes.forward, np.uint8(0))[self.first]
        backward = np.append(self.scopes.backward, np.uint8(0))[self.last]
        return self.block.rules.engine.get_assertions(forward, backward)

    def build_view(self, mention_forms: list[str], with_spans: bool = False) -> AnnotatedTokens:
        """Return the view, with each mention as one token. Its `forms` and `sections` may repeat."""
        tokens = self.tokens
        starts = np.flatnonzero(self.sentences.is_start)
        offsets = np.append(starts, len(tokens))
        document_offsets = np.searchsorted(starts, tokens.token_offsets)
        text_starts = np.repeat(tokens.text_offsets[:-1], np.diff(document_offsets))
        spans = np.column_stack([tokens.start[starts], tokens.end[offsets[1:] - 1]]) - text_starts[:, None]
        view = AnnotatedTokens(
            tokens.forms,
            tokens.form_kinds,
            tokens.ids,
            self._compute_flags(),
            offsets,
            spans.astype(np.int32),
            np.searchsorted(self.sections.starts, starts, "right").astype(np.int32) - 1,
            self.sections.names,
            document_offsets,
            self._compute_token_spans() if with_spans else None,
        )
        return self._replace_mentions(view, mention_forms) if mention_forms else view

    def _compute_token_spans(self) -> NDArray[np.int32]:
        tokens = self.tokens
        text_starts = np.repeat(tokens.text_offsets[:-1], np.diff(tokens.token_offsets))
        return (np.column_stack([tokens.start, tokens.end]) - text_starts[:, None]).astype(np.int32)

    def _compute_flags(self) -> NDArray[np.uint8]:
        first, last, _ = np.hstack([self.sentences.headings, self._select_template_labels()])
        masks = {
            IS_ATTACHED: self.block.is_attached,
            IS_CUE: self.is_cue,
            IS_HEADING: mark_ranges(first, last + 1, len(self.tokens)),
            IS_LINE_START: self.tokens.gap >= LINE,
        }
        flags = self.block.rules.engine.get_assertions(*self.scopes) | self.tokens.case_flags
        for bit, mask in masks.items():
            flags |= mask * np.uint8(bit)
        return flags

    def _select_template_labels(self) -> Indices:
        """Return the columns of `sentences.systems`, except the labels that name the site of a finding.

        A label belongs to a template in a section that lists every system, or if its sentence has a cue.
        The label of "Breast: carcinoma" in a diagnosis does not.
        """
        systems = self.sentences.systems
        lists_systems = np.isin(self.sections.names, _SECTIONS_BY_SYSTEM)
        sections = np.searchsorted(self.sections.starts, systems.first, "right") - 1
        sentence_stops = find_following(self.sentences.is_start, systems.last)
        has_cue = find_following(self.is_cue, systems.first) < sentence_stops
        return np.array(systems)[:, lists_systems[sections] | has_cue]

    def _replace_mentions(self, view: AnnotatedTokens, forms: list[str]) -> AnnotatedTokens:
        first = np.maximum(self.first, np.append(0, self.last[:-1] + 1))  # Mentions can share the token 1/2.
        mentions = np.flatnonzero(first <= self.last)
        first = first[mentions]
        ids = view.ids.copy()
        ids[first] = len(view.forms) + mentions
        flags = view.flags.copy()
        flags[first] = flags[first] & (IS_ATTACHED | IS_LINE_START) | self.classify_mentions()[mentions]
        retained = np.flatnonzero(~mark_ranges(first + 1, self.last[mentions] + 1, len(ids)))
        if (spans := view.token_spans) is not None:
            spans[first, 1] = spans[self.last[mentions], 1]
        return replace(
            view,
            forms=[*view.forms, *forms],
            form_kinds=np.append(view.form_kinds, np.full(len(forms), SPAN, np.uint8)),
            ids=ids[retained],
            flags=flags[retained],
            sentence_offsets=np.searchsorted(retained, view.sentence_offsets),
            token_spans=None if spans is None else spans[retained],
        )


def iter_annotated_blocks(
    texts: "pl.Series", language: str, mentions: Indices
) -> Iterator[tuple[AnnotatedBlock, slice]]:
    """Yield each block of `texts` with the slice of `mentions` that it contains."""
    rows = np.ascontiguousarray(mentions[:, 0])
    for first_row, block in iter_blocks(texts, _BLOCK_BYTES):
        selected = slice(*np.searchsorted(rows, np.array([first_row, first_row + len(block)])))
        yield (
            AnnotatedBlock(block, language, mentions[selected] - np.array([first_row, 0, 0], np.int64)),
            selected,
        )


def annotate_blocks(
    texts: "pl.Series", language: str, spans: "pl.DataFrame | None", with_spans: bool
) -> AnnotatedTokens:
    """Annotate `texts` in blocks, and merge the blocks' tables of forms and sections."""
    mentions = np.empty((0, 3), np.int64)
    mention_forms: list[str] = []
    if spans is not None:
        mentions = spans.select("row", "start", "end").to_numpy().astype(np.int64)
        mention_forms = spans["form"].to_list()
    form_ids: dict[str, int] = {}
    section_ids = {NO_SECTION: 0}
    views: list[AnnotatedTokens] = []
    form_kinds = []
    for block, selected in iter_annotated_blocks(texts, language, mentions):
        view = block.build_view(mention_forms[selected], with_spans)
        new_form_ids = _assign_ids(view.forms, form_ids)
        form_kinds.append((new_form_ids, view.form_kinds))
        new_sections = _assign_ids(view.sections, section_ids)[view.sentence_sections]
        views.append(replace(view, forms=(), ids=new_form_ids.take(view.ids), sentence_sections=new_sections))
    kinds = np.empty(len(form_ids), np.uint8)
    for ids, block_kinds in form_kinds:
        kinds[ids] = block_kinds
    return AnnotatedTokens(
        list(form_ids),
        kinds,
        np.concatenate([view.ids for view in views]),
        np.concatenate([view.flags for view in views]),
        compute_offsets(np.concatenate([np.diff(view.sentence_offsets) for view in views])),
        np.concatenate([view.sentence_spans for view in views]),
        np.concatenate([view.sentence_sections for view in views]),
        list(section_ids),
        compute_offsets(np.concatenate([np.diff(view.document_offsets) for view in views])),
        np.concatenate([view.token_spans for view in views]) if with_spans else None,
    )


def _assign_ids(names: Sequence[str], ids: dict[str, int]) -> NDArray[np.int32]:
    """Return the id of each of `names`, adding new names to `ids`."""
    return np.array([ids.setdefault(name, len(ids)) for name in names], np.int32)
