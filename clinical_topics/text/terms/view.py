"""The cached view that clinical terms are read from. Each document is processed independently."""

import re
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
from numba import njit
from numpy.typing import NDArray

from clinical_topics.text.annotation import (
    ASSERTION_MASK,
    IS_ATTACHED,
    IS_CUE,
    IS_HEADING,
    IS_UPPER_CASE,
    NUMBER,
    SPAN,
    WORD,
    AnnotatedTokens,
)
from clinical_topics.text.languages import load_stop_words
from clinical_topics.text.ranges import expand_ranges
from clinical_topics.text.terms.context import Cursor, FormTable, Mask
from clinical_topics.text.terms.notation import UNSPACED_CHARACTERS, Quantity
from clinical_topics.text.terms.numbers import find_measurements, load_word_lists

# A token's role. Only the first four are stored, and only CONTENT and CONCEPT are terms on their own.
CONTENT, CONCEPT, STOP_WORD, QUALIFIER, _BOUNDARY, _IGNORED, _SUFFIX, _HYPHEN, _SLASH = range(9)
# How a token is joined to the previous one. A phrase cannot cross UNLINKED.
UNLINKED, SPACED, HYPHENATED, SLASHED = range(4)
LINK_SHIFT = 2
_MAX_MARKER_LENGTH = 5
_POSSESSIVE_PATTERN = re.compile(r"'s$")
_STAGE_PATTERN = re.compile(r"[ycpr]{0,2}([tnm][0-4x])(?:[a-d][12]?|mi|i)??(?=[ycpr]{0,2}[tnm][0-4x]|$)")
_UNSPACED_PATTERN = re.compile(f"[{UNSPACED_CHARACTERS}]")


@dataclass(frozen=True, repr=False)
class TermSources:
    """Where a `TermView` comes from.

    `spans` has the characters of each of its tokens, followed by those of each of its values. `sentences`
    has the index in `tokens` of each of its sentences. Each sentence of `tokens` has one of `repeat_hashes`,
    which is equal for the sentences that count once.
    """

    tokens: AnnotatedTokens
    spans: NDArray[np.int32]
    sentences: NDArray[np.int64]
    repeat_hashes: NDArray[np.uint64]


@dataclass(frozen=True, repr=False)  # The default repr would reveal the texts.
class TermView:
    """The countable tokens and the measurements of each distinct sentence of the documents `rows`.

    Sentence s has the tokens `token_offsets[s]:token_offsets[s + 1]`, and likewise for `value_offsets`.
    Document d has the sentences `document_offsets[d]:document_offsets[d + 1]`.
    """

    forms: dict[str, int]
    form_roles: NDArray[np.uint8]
    ids: NDArray[np.int32]
    flags: NDArray[np.uint8]  # The assertion, and the link shifted by LINK_SHIFT.
    token_offsets: NDArray[np.int64]
    quantities: dict[Quantity, int]
    quantity_ids: NDArray[np.int32]
    values: NDArray[np.float32]
    is_qualifier_value: Mask
    value_offsets: NDArray[np.int64]
    sentence_hashes: NDArray[np.uint64]  # Equal across corpora. 0 if the sentence has a value or a qualifier.
    sentence_spans: NDArray[np.int32]
    document_offsets: NDArray[np.int64]
    rows: NDArray[np.intp]
    sections: frozenset[str]  # The names that occur in any document, read or not.
    sources: TermSources | None = None  # Only if the tokens had spans.

    def __getitem__(self, rows: NDArray[np.intp]) -> "TermView":
        return replace(self, rows=self.rows[rows])

    def select_sentences(
        self, boilerplate: NDArray[np.uint64]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the sentences of `rows` whose hash is not in `boilerplate`, and each document's offset."""
        sentences, offsets = expand_ranges(self.document_offsets, self.rows)
        if not len(boilerplate):
            return sentences, offsets
        retained = np.flatnonzero(~np.isin(self.sentence_hashes[sentences], boilerplate))
        return sentences[retained], np.searchsorted(retained, offsets)


def build_term_view(
    tokens: AnnotatedTokens,
    is_selected: Mask,
    language: str,
    disabled: Collection[str],
    lemmatize: Callable[[list[str]], list[str]] | None,
) -> TermView:
    """Build the view of the sentences that `is_selected` marks, without the steps in `disabled`."""
    forms = FormTable(tokens)
    form_roles = _assign_form_roles(forms, language)
    measurements, integers = find_measurements(tokens, forms, form_roles <= CONCEPT, language)
    strings = [
        _POSSESSIVE_PATTERN.sub("", form) if "'" in form and kind == WORD else form
        for form, kind in zip(forms.strings, forms.kinds.tolist(), strict=True)
    ]
    numerals = [str(value) for value in range(1, len(load_word_lists()["roman_numerals"]) + 1)]
    ordinals = load_word_lists()["ordinal_words"]
    strings = [*strings, *numerals, *ordinals]
    strings = lemmatize(strings) if lemmatize else strings

    ids = tokens.ids.copy()
    flags = tokens.flags.copy()
    roles = form_roles[tokens.ids]
    is_skipped = flags & (IS_HEADING if "assertions" in disabled else IS_HEADING | IS_CUE) > 0
    roles[is_skipped & (roles != CONCEPT)] = _IGNORED
    flags &= IS_ATTACHED | (0 if "assertions" in disabled else ASSERTION_MASK)
    if "qualifiers" in disabled:
        roles[roles == QUALIFIER] = _IGNORED
    else:
        roles[integers] = QUALIFIER
        _resolve_letters(tokens, forms, form_roles, roles)
        _resolve_symbols(tokens, forms, roles)
        _convert_roman_numerals(tokens, forms, ids, roles)
    _convert_ordinals(tokens, forms, ids, roles, len(strings) - len(ordinals))

    distinct_forms: dict[str, int] = {}
    new_ids = np.array([distinct_forms.setdefault(form, len(distinct_forms)) for form in strings], np.int32)
    staging_codes = {} if "qualifiers" in disabled else _split_staging_codes(distinct_forms)
    form_hashes = np.array([zlib.crc32(form.encode()) for form in distinct_forms], np.uint64)
    new_roles = np.zeros(len(distinct_forms), np.uint8)
    added_roles = [QUALIFIER] * len(numerals) + [CONTENT] * len(ordinals)
    np.maximum.at(new_roles, new_ids, np.append(form_roles, added_roles).clip(max=QUALIFIER))
    value_offsets = np.searchsorted(measurements.positions, tokens.sentence_offsets)
    ids = new_ids[ids]
    hashes, has_data = _hash_sentences(
        ids,
        flags,
        roles,
        form_hashes,
        tokens.sentence_offsets,
        measurements.values.view(np.uint32),
        value_offsets,
    )
    repeat_hashes = hashes * is_selected
    if "deduplication" not in disabled:
        is_selected = _drop_repeats(hashes, is_selected.copy(), tokens.document_offsets)
    sentences = np.flatnonzero(is_selected)
    ids, flags, token_offsets = _link_tokens(ids, flags, roles, tokens.sentence_offsets, sentences)
    ids, flags, token_offsets, insertions = _append_staging_codes(staging_codes, ids, flags, token_offsets)
    value_rows, value_offsets = expand_ranges(value_offsets, sentences)
    sources = None
    if (spans := tokens.token_spans) is not None:
        positions, _ = expand_ranges(tokens.sentence_offsets, sentences)
        positions = positions[roles[positions] <= QUALIFIER]
        positions = np.insert(positions, insertions[0], positions[insertions[1]])
        value_spans = spans[measurements.token_ranges[value_rows], [0, 1]]
        sources = TermSources(tokens, np.vstack([spans[positions], value_spans]), sentences, repeat_hashes)
    return TermView(
        forms=distinct_forms,
        form_roles=new_roles,
        ids=ids,
        flags=flags,
        token_offsets=token_offsets,
        quantities={quantity: index for index, quantity in enumerate(measurements.quantities)},
        quantity_ids=measurements.quantity_ids[value_rows],
        values=measurements.values[value_rows],
        is_qualifier_value=measurements.is_qualifier[value_rows],
        value_offsets=value_offsets,
        sentence_hashes=(hashes * ~has_data)[sentences],
        sentence_spans=tokens.sentence_spans[sentences],
        document_offsets=np.searchsorted(sentences, tokens.document_offsets),
        rows=np.arange(len(tokens)),
        sections=frozenset(tokens.sections[index] for index in np.unique(tokens.sentence_sections)),
        sources=sources,
    )


def _assign_form_roles(forms: FormTable, language: str) -> NDArray[np.uint8]:
    stop_words = load_stop_words(language)
    roles = np.full(len(forms.strings), _BOUNDARY, np.uint8)
    roles[forms.kinds == SPAN] = CONCEPT
    roles[forms.kinds == WORD] = CONTENT
    contractions = [form for form in forms.strings if "'" in form and form.partition("'")[0] in stop_words]
    roles[forms.mark_forms([*stop_words, *contractions])] = STOP_WORD
    characters = np.flatnonzero((forms.kinds == WORD) & (forms.lengths == 1)).tolist()
    roles[[index for index in characters if not _UNSPACED_PATTERN.match(forms.strings[index])]] = QUALIFIER
    return roles


def _resolve_letters(tokens: AnnotatedTokens, forms: FormTable, form_roles: NDArray, roles: NDArray) -> None:
    """Update `roles` so that only a letter that is part of a name is a qualifier: not "a", "I" or "x 3"."""
    letter = Cursor.from_forms(tokens, forms, form_roles == QUALIFIER)
    previous = letter.shift(-1)
    following = letter.shift(1)
    is_capital = letter.has_flag(IS_UPPER_CASE) & ~previous.has_flag(IS_UPPER_CASE) & ~letter.is_in("i")
    is_last = ~following.is_kind(WORD) & ~following.is_kind(NUMBER) & ~following.is_kind(SPAN)
    is_word = letter.is_in("aiyoà") & ~is_capital & ~is_last
    is_word |= letter.is_in("x") & following.is_kind(NUMBER)
    roles[letter.positions[is_word & ~previous.is_in("/-")]] = _IGNORED


def _resolve_symbols(tokens: AnnotatedTokens, forms: FormTable, roles: NDArray) -> None:
    """Update `roles` for the symbols in "B-cell", "s/p", "HER2+" and "stage: 3"."""
    symbol = Cursor.from_forms(tokens, forms, forms.mark_forms("+-/:"))
    previous = symbol.shift(-1)
    following = symbol.shift(1)
    is_attached = symbol.has_flag(IS_ATTACHED)
    is_inner = (
        is_attached & following.has_flag(IS_ATTACHED) & (following.is_kind(WORD) | following.is_kind(NUMBER))
    )
    roles[symbol.positions[is_inner & symbol.is_in("-")]] = _HYPHEN
    is_between_letters = (forms.lengths[previous.ids] == 1) & (forms.lengths[following.ids] == 1)
    roles[symbol.positions[is_inner & symbol.is_in("/") & is_between_letters & previous.is_kind(WORD)]] = (
        _SLASH
    )
    roles[symbol.positions[symbol.is_in(":") & following.is_kind(NUMBER)]] = _HYPHEN
    signs = np.flatnonzero(is_attached & ~is_inner & symbol.is_in("+-") & previous.is_kind(WORD))
    has_digit = np.array(
        [not forms.strings[index].isalpha() for index in previous.ids[signs].tolist()], np.bool_
    )
    is_marker = (has_digit | previous.has_flag(IS_UPPER_CASE)[signs]) & (
        forms.lengths[previous.ids[signs]] <= _MAX_MARKER_LENGTH
    )
    roles[symbol.positions[signs[is_marker | symbol.is_in("+")[signs]]]] = QUALIFIER


def _convert_roman_numerals(tokens: AnnotatedTokens, forms: FormTable, ids: NDArray, roles: NDArray) -> None:
    """Update `ids` and `roles` so that "type II" reads as "type 2". The numerals' ids follow `forms`."""
    words = load_word_lists()
    category = Cursor.from_forms(tokens, forms, forms.mark_forms(words["categories"]))
    has_separator = category.shift(1).is_in(":-")
    numeral = category.shift(1 + has_separator)
    for index, form in enumerate(words["roman_numerals"]):
        is_match = numeral.is_in([form])
        ids[numeral.positions[is_match]] = len(forms.strings) + index
        roles[numeral.positions[is_match]] = QUALIFIER
        roles[numeral.positions[is_match & has_separator] - 1] = _HYPHEN


def _convert_ordinals(
    tokens: AnnotatedTokens, forms: FormTable, ids: NDArray, roles: NDArray, first_word_id: int
) -> None:
    """Update `ids` and `roles` so that "1st" reads as "first", and its suffix is not the word "ST"."""
    words = load_word_lists()
    suffix = Cursor.from_forms(tokens, forms, forms.mark_forms(words["ordinal_suffixes"]))
    number = suffix.shift(-1)
    is_ordinal = suffix.has_flag(IS_ATTACHED) & number.is_kind(NUMBER) & (roles[suffix.positions] == CONTENT)
    roles[suffix.positions[is_ordinal]] = _IGNORED
    is_date = suffix.shift(1 + suffix.shift(1).is_in(["of"])).is_in(words["months"])
    is_date |= number.shift(-1 - number.shift(-1).is_in([".", "the"])).is_in(words["months"])
    for index in range(len(words["ordinal_words"])):
        is_match = is_ordinal & ~is_date & number.is_in([str(index + 1)])
        ids[number.positions[is_match]] = first_word_id + index
        roles[number.positions[is_match]] = CONTENT
        roles[suffix.positions[is_match]] = _SUFFIX


def _split_staging_codes(forms: dict[str, int]) -> dict[int, list[int]]:
    """Map the id of each TNM code, such as pt3an1, to those of its categories (t3, n1), added to `forms`."""
    codes = [
        form for form in forms if not form.isalpha() and len(form) > 2 and not _STAGE_PATTERN.sub("", form)
    ]
    return {
        forms[code]: [forms.setdefault(part, len(forms)) for part in _STAGE_PATTERN.findall(code)]
        for code in codes
    }


def _append_staging_codes(
    codes: dict[int, list[int]], ids: NDArray, flags: NDArray, offsets: NDArray
) -> tuple[NDArray[np.int32], NDArray[np.uint8], NDArray[np.int64], tuple[NDArray, NDArray]]:
    """Add the categories of each token in `codes` at the end of its sentence, with the token's assertion.

    The last result has the index at which each category was inserted, and the index of its code.
    """
    positions = np.flatnonzero(np.isin(ids, list(codes), kind="table")) if codes else np.empty(0, np.intp)
    parts = [codes[form_id] for form_id in ids[positions].tolist()]
    positions = np.repeat(positions, [len(part_ids) for part_ids in parts])
    ends = offsets[np.searchsorted(offsets, positions, "right")]
    new_ids = np.insert(ids, ends, [form_id for part_ids in parts for form_id in part_ids])
    new_flags = np.insert(flags, ends, flags[positions] & ASSERTION_MASK)
    return new_ids, new_flags, offsets + np.searchsorted(ends, offsets, "right"), (ends, positions)


@njit(cache=True)
def _hash_sentences(
    ids: NDArray,
    flags: NDArray,
    roles: NDArray,
    form_hashes: NDArray,
    token_offsets: NDArray,
    value_bits: NDArray,
    value_offsets: NDArray,
) -> tuple[NDArray[np.uint64], Mask]:
    """Hash each sentence's countable tokens and values, and mark those with a value or a qualifier."""
    hashes = np.zeros(len(token_offsets) - 1, np.uint64)
    has_data = value_offsets[1:] > value_offsets[:-1]
    for sentence in range(len(hashes)):
        state = np.uint64(1)
        for token in range(token_offsets[sentence], token_offsets[sentence + 1]):
            if roles[token] <= QUALIFIER:
                state = _mix_hash(
                    state, form_hashes[ids[token]] * np.uint64(4) + np.uint64(flags[token] & ASSERTION_MASK)
                )
                has_data[sentence] |= roles[token] == QUALIFIER
        for value in range(value_offsets[sentence], value_offsets[sentence + 1]):
            state = _mix_hash(state, np.uint64(value_bits[value]))
        hashes[sentence] = state
    return hashes, has_data


@njit(cache=True)
def _mix_hash(state: np.uint64, value: np.uint64) -> np.uint64:
    product = (state + value) * np.uint64(0x9E3779B97F4A7C15)
    return product ^ (product >> np.uint64(29))


@njit(cache=True)
def _drop_repeats(hashes: NDArray, is_selected: Mask, document_offsets: NDArray) -> Mask:
    """Deselect each sentence whose hash an earlier selected sentence of its document has."""
    for document in range(len(document_offsets) - 1):
        seen_hashes = {np.uint64(0)}
        for sentence in range(document_offsets[document], document_offsets[document + 1]):
            if hashes[sentence] in seen_hashes:
                is_selected[sentence] = False
            elif is_selected[sentence]:
                seen_hashes.add(hashes[sentence])
    return is_selected


@njit(cache=True)
def _link_tokens(
    ids: NDArray, flags: NDArray, roles: NDArray, offsets: NDArray, sentences: NDArray
) -> tuple[NDArray[np.int32], NDArray[np.uint8], NDArray[np.int64]]:
    """Return the ids, flags and sentence offsets of the countable tokens of `sentences`."""
    new_ids = np.empty(len(ids), np.int32)
    new_flags = np.empty(len(ids), np.uint8)
    new_offsets = np.zeros(len(sentences) + 1, np.int64)
    count = 0
    for index, sentence in enumerate(sentences):
        link = UNLINKED
        stop = offsets[sentence + 1]
        for token in range(offsets[sentence], stop):
            role = roles[token]
            if role > QUALIFIER:
                is_joiner = role >= _SUFFIX and link == SPACED
                link = SPACED + role - _SUFFIX if is_joiner else UNLINKED
                continue
            assertion = 0 if role == CONCEPT else flags[token] & ASSERTION_MASK
            if role == QUALIFIER and link != UNLINKED:
                assertion = new_flags[count - 1] & ASSERTION_MASK
                if link == SPACED and token + 1 < stop and roles[token + 1] >= _HYPHEN:
                    link = UNLINKED  # In "large B-cell", B belongs to the next word.
            if role == CONCEPT or (link != UNLINKED and assertion != new_flags[count - 1] & ASSERTION_MASK):
                link = UNLINKED
            new_ids[count] = ids[token]
            new_flags[count] = assertion | link << LINK_SHIFT
            count += 1
            link = UNLINKED if role == CONCEPT else SPACED
        new_offsets[index + 1] = count
    return new_ids[:count].copy(), new_flags[:count].copy(), new_offsets
