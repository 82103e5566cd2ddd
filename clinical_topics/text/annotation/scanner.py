"""Split texts into words, numbers, symbols and placeholders, with character offsets."""

import re
import sys
import unicodedata
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from clinical_topics.text.annotation.masks import (
    LINE,
    NO_SPACE,
    PARAGRAPH,
    SPACE,
    Indices,
    find_preceding,
    mark_ranges,
)
from clinical_topics.text.annotation.view import (
    IS_CAPITALIZED,
    IS_UPPER_CASE,
    NUMBER,
    PLACEHOLDER,
    PLACEHOLDER_FORM,
    SYMBOL,
    WORD,
)
from clinical_topics.text.preprocessing import NOTE_BOUNDARY
from clinical_topics.text.ranges import compute_offsets

# Character classes. Those from _UPPER on continue a word. _UNSPACED is a letter of a script without spaces.
_UNKNOWN, _BLANK, _NEWLINE, _PAGE_BREAK, _SYMBOL, _UNSPACED, _UPPER, _LOWER, _DIGIT, _MARK = range(10)
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_REPLACEMENTS = {"\u2019": "'", "\u2212": "-", "\u3002": ".", "\u3001": ",", "\u00b4": "'"}
_PERIOD, _COMMA, _SLASH, _COLON, _APOSTROPHE, _LETTER_X, _CARRIAGE_RETURN, _LINE_FEED = b".,/:'x\r\n"
# Filled on demand: each code point's class, and the code point that replaces it in a form.
_CLASSES = np.zeros(sys.maxunicode + 1, np.uint8)
_FOLDED = np.zeros(sys.maxunicode + 1, np.uint32)

_FIELD_WORDS = "name|date|age|time|id|mrn|dob|phone|address|location|hospital|doctor|person|redacted|insert"
_FIELD = rf"(?i:(?:[a-z]+[ _-]){{0,3}}(?:{_FIELD_WORDS})(?:[ _-][a-z]+){{0,3}}[ _-]?\d*|[a-z]+(?:_\w+))"
_PLACEHOLDER_INITIALS = "[{<@_*"
_PLACEHOLDER_PATTERN = re.compile(  # NUL separates texts.
    rf"\[\*\*[^\[\]\0]*\*\*\]|__+|\*{{3,}}|\{{\{{[^{{}}\0]{{1,60}}\}}\}}|@[A-Z][A-Z0-9_]+@"
    rf"|\[{_FIELD}\]|<{_FIELD}>|\{{{_FIELD}\}}"
)
_PLACEHOLDER_WORD_PATTERN = re.compile(r"\n(?:x{3,}|y{4,}|z{3,}|xyz|abcd?|(?:mmdd|ddmm)y+|)(?=\n)")
_DATE_FIELD_FORMS = ("mm", "dd", "/", "-")


@dataclass(frozen=True, repr=False)
class ScannedTokens:
    """The tokens of a block of texts. Token i has the form `forms[ids[i]]`, and forms may repeat.

    `start` and `end` are character offsets in the joined texts, where text d starts at `text_offsets[d]`.
    Text d has the tokens `token_offsets[d]:token_offsets[d + 1]`. `note_offsets` likewise divides the tokens
    into notes, which are annotated independently. A text without NOTE_BOUNDARY is one note.
    """

    forms: list[str]
    form_kinds: NDArray[np.uint8]
    ids: NDArray[np.int32]
    start: Indices
    end: Indices
    gap: NDArray[np.uint8]
    case_flags: NDArray[np.uint8]
    text_offsets: Indices
    token_offsets: Indices
    note_offsets: Indices

    def __len__(self) -> int:
        return len(self.ids)


def scan_texts(texts: list[str], *, splits_elisions: bool = False) -> ScannedTokens:
    """Tokenize `texts`. With `splits_elisions`, a word ends at its apostrophe, as in French."""
    joined = "\0".join([*texts, "\0"])  # The padding lets the kernel read past the last token.
    notes = joined.split(NOTE_BOUNDARY)
    note_starts = compute_offsets(np.fromiter(map(len, notes), np.int64, len(notes)) + len(NOTE_BOUNDARY))[
        1:-1
    ]
    joined = ("\0" * len(NOTE_BOUNDARY)).join(notes)
    characters = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
    _classify_characters(np.append(np.arange(128), characters[characters > 127]))
    text_offsets = compute_offsets(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    placeholders = _find_placeholders(joined)
    start, end, gap, case_flags, kinds = _find_tokens(
        characters, _CLASSES, _FOLDED, placeholders, splits_elisions
    )
    ids, first_tokens, form_characters = _assign_form_ids(characters, _FOLDED, start, end, kinds)
    form_text = unicodedata.normalize("NFKC", form_characters.tobytes().decode("utf-32-le")).lower()
    forms = _PLACEHOLDER_WORD_PATTERN.sub(f"\n{PLACEHOLDER_FORM}", f"\n{form_text}").split("\n")[1:-1]
    form_kinds = kinds[first_tokens]
    _reclassify_symbols(forms, form_kinds)
    form_kinds[np.array(forms, object) == PLACEHOLDER_FORM] = PLACEHOLDER
    token_offsets = np.searchsorted(start, text_offsets)
    note_offsets = np.sort(np.append(token_offsets, np.searchsorted(start, note_starts)))
    gap[note_offsets[note_offsets < len(gap)]] = PARAGRAPH
    if "yyyy" in form_text:
        _extend_date_placeholders(form_text.split("\n"), ids, gap)
    return ScannedTokens(
        forms, form_kinds, ids, start, end, gap, case_flags, text_offsets, token_offsets, note_offsets
    )


def _find_placeholders(text: str) -> Indices:
    """Return the sorted spans of placeholders, and an empty one at the end of `text`."""
    spans = [(len(text), len(text))]
    for initial in _PLACEHOLDER_INITIALS:
        end = 0
        while (start := text.find(initial, end)) >= 0:  # Much faster than a search with the pattern.
            end = start + 1
            if match := _PLACEHOLDER_PATTERN.match(text, start):
                end = match.end()
                spans.append((start, end))
    return np.array(sorted(spans), np.int64)


def _reclassify_symbols(forms: list[str], form_kinds: NDArray) -> None:
    """Update `form_kinds` for the symbols that normalize to a word or a number, as U+339D does to "cm".

    Equal forms are merged, so their kind must not depend on which text had the form first.
    """
    for index in np.flatnonzero(form_kinds == SYMBOL).tolist():
        if forms[index].isalnum():
            form_kinds[index] = NUMBER if forms[index][0].isdigit() else WORD


def _extend_date_placeholders(forms: list[str], ids: NDArray, gap: NDArray) -> None:
    """Give the "MM/DD/" before "YYYY" the id of that placeholder, in `ids`."""
    is_date_field = np.array([form in _DATE_FIELD_FORMS for form in forms])[ids]
    years = np.flatnonzero((np.array(forms, object) == "yyyy")[ids] & (gap == NO_SPACE))
    is_run_start = (gap != NO_SPACE) | ~np.roll(is_date_field, 1)
    years = years[years - find_preceding(is_run_start, years) == len(_DATE_FIELD_FORMS)]
    if len(years):
        ids[mark_ranges(years - len(_DATE_FIELD_FORMS), years, len(ids))] = ids[years[0]]


def _classify_characters(code_points: NDArray) -> None:
    """Fill `_CLASSES` and `_FOLDED` at `code_points`."""
    for code_point in np.unique(code_points[_CLASSES[code_points] == _UNKNOWN]).tolist():
        character = chr(code_point)
        folded = unicodedata.normalize("NFKC", _REPLACEMENTS.get(character, character)).lower()
        if unicodedata.category(character) == "Pd":
            folded = "-"
        _FOLDED[code_point] = ord(folded if len(folded) == 1 else character)
        _CLASSES[code_point] = _get_character_class(character)


def _get_character_class(character: str) -> int:
    category = unicodedata.category(character)
    if character in "\f\u2029":
        return _PAGE_BREAK
    if character in "\n\r\v\x85\u2028":
        return _NEWLINE
    if character.isspace() or category in ("Cc", "Cf"):
        return _BLANK
    if category[0] == "L" and unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS):
        return _UNSPACED
    if category[0] == "L":
        return _UPPER if character.isupper() else _LOWER
    if character.isdigit():
        return _DIGIT
    return _MARK if category[0] == "M" else _SYMBOL


@njit(cache=True, nogil=True)
def _find_tokens(
    characters: NDArray, classes: NDArray, folded: NDArray, placeholders: NDArray, splits_elisions: bool
) -> tuple[NDArray, NDArray, NDArray, NDArray, NDArray]:
    """Return each token's start, end, gap, case flags and kind."""
    size = len(characters) - 2
    starts = np.empty(len(characters), np.int64)
    ends = np.empty(len(characters), np.int64)
    gaps = np.empty(len(characters), np.uint8)
    case_flags = np.empty(len(characters), np.uint8)
    kinds = np.empty(len(characters), np.uint8)
    token_count = placeholder_index = index = 0
    gap = PARAGRAPH
    while index < size:
        start = index
        first_class = classes[characters[start]]
        index += 1
        if first_class <= _PAGE_BREAK:
            if first_class == _BLANK:
                gap = max(gap, SPACE)
            elif characters[start] != _CARRIAGE_RETURN or characters[index] != _LINE_FEED:
                gap = PARAGRAPH if gap >= LINE or first_class == _PAGE_BREAK else LINE
            continue

        kind = SYMBOL
        flags = 0
        first = folded[characters[start]]
        precedes_digit = classes[characters[index]] == _DIGIT
        while placeholders[placeholder_index, 0] < start:
            placeholder_index += 1
        if start == placeholders[placeholder_index, 0]:
            kind = PLACEHOLDER
            index = placeholders[placeholder_index, 1]
        elif first_class == _DIGIT or (first == _PERIOD and precedes_digit and gap != NO_SPACE):
            kind = NUMBER
            while classes[characters[index]] == _DIGIT or (
                classes[characters[index + 1]] == _DIGIT
                and folded[characters[index]] in (_PERIOD, _COMMA, _SLASH, _COLON)
            ):
                index += 1
        elif first_class == _UNSPACED or (first == _LETTER_X and precedes_digit):  # The x of 2x3.
            kind = WORD
            while classes[characters[index]] == _MARK:
                index += 1
        elif first_class in (_UPPER, _LOWER):
            kind = WORD
            has_lower_case = first_class == _LOWER
            while True:
                current_class = classes[characters[index]]
                if current_class < _UPPER:
                    current = folded[characters[index]]
                    next_class = classes[characters[index + 1]]
                    if current == _APOSTROPHE and next_class in (_UPPER, _LOWER):
                        if splits_elisions:
                            index += 1
                            break
                    elif not (current == _PERIOD and next_class == classes[characters[index - 1]] == _DIGIT):
                        break
                has_lower_case |= current_class == _LOWER
                index += 1
            if first_class == _UPPER:
                flags = IS_CAPITALIZED if has_lower_case else IS_CAPITALIZED | IS_UPPER_CASE
        starts[token_count] = start
        ends[token_count] = index
        gaps[token_count] = gap
        case_flags[token_count] = flags
        kinds[token_count] = kind
        token_count += 1
        gap = NO_SPACE
    tokens = slice(token_count)
    return starts[tokens], ends[tokens], gaps[tokens], case_flags[tokens], kinds[tokens]


@njit(cache=True, nogil=True)
def _assign_form_ids(
    characters: NDArray, folded: NDArray, starts: NDArray, ends: NDArray, kinds: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Return each token's form id, each form's first token, and the forms, each followed by a line feed.

    A placeholder has the empty form. The hash table uses linear probing, and grows to stay a quarter full.
    """
    ids = np.empty(len(starts), np.int32)
    first_tokens = np.empty(len(starts), np.int64)
    hashes = np.empty(len(starts), np.int64)
    form_offsets = np.empty(len(starts) + 1, np.int64)
    form_characters = np.empty(len(characters) + len(starts), np.uint32)
    table = np.zeros(2**12, np.int32)  # Form id + 1.
    form_offsets[0] = form_count = 0
    for token in range(len(starts)):
        offset = form_offsets[form_count]
        length = 0 if kinds[token] == PLACEHOLDER else ends[token] - starts[token]
        source = characters[starts[token] :]
        form = form_characters[offset:]  # After the known forms, where it stays if it is new.
        form_hash = 0
        for index in range(length):
            character = folded[source[index]]
            form[index] = character
            form_hash = (form_hash + character) * 0x2545F4914F6CDD1D
        form[length] = _LINE_FEED
        slot = (form_hash >> 32) & (len(table) - 1)
        while table[slot]:
            known_form = form_characters[form_offsets[table[slot] - 1] :]
            difference = 0
            for index in range(length + 1):
                difference |= known_form[index] ^ form[index]
            if not difference:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot]:
            ids[token] = table[slot] - 1
            continue
        ids[token] = form_count
        first_tokens[form_count] = token
        hashes[form_count] = form_hash
        form_count += 1
        table[slot] = form_count
        form_offsets[form_count] = offset + length + 1
        if 4 * form_count > len(table):
            table = np.zeros(4 * len(table), np.int32)
            for form_id in range(form_count):
                slot = (hashes[form_id] >> 32) & (len(table) - 1)
                while table[slot]:
                    slot = (slot + 1) & (len(table) - 1)
                table[slot] = form_id + 1
    return ids, first_tokens[:form_count], form_characters[: form_offsets[form_count]]
