"""Find the numbers that measure something, and reject dates, times and identifiers."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources
from math import nan

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.annotation import (
    ASSERTION_MASK,
    ASSERTIONS,
    IS_ATTACHED,
    IS_CUE,
    IS_UPPER_CASE,
    NUMBER,
    SYMBOL,
    WORD,
    AnnotatedTokens,
)
from clinical_topics.text.terms.context import Cursor, FormTable, Mask
from clinical_topics.text.terms.notation import DENOMINATOR, NUMERATOR, WHOLE, Quantity

MAX_QUALIFIER = 30
_MAX_AGE = 89  # HIPAA's Safe Harbor treats a higher age as an identifier.
_MIN_YEAR = 1900
_MAX_YEAR = 2100
_MAX_CONNECTORS = 3
_DECIMAL_PATTERN = re.compile(r"(?:0|[1-9][0-9]{0,3})(?:[.,][0-9]+)?|\.[0-9]+")  # No ids: 0123, 12345.
_THOUSANDS_PATTERN = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")


@cache
def load_word_lists() -> dict[str, list[str]]:
    return tomllib.loads(resources.files(__package__).joinpath("words.toml").read_text("utf-8"))


@dataclass(frozen=True, repr=False)
class Measurements:
    """Token `positions[i]` gives the value `values[i]` of `quantities[quantity_ids[i]]`.

    `token_ranges[i]` has the first and the last token of the value with its name and unit.
    """

    quantities: list[Quantity]
    positions: NDArray[np.int64]
    quantity_ids: NDArray[np.int32]
    values: NDArray[np.float32]
    is_qualifier: Mask  # Whether the number could be a qualifier of its name instead: "stage 3".
    token_ranges: NDArray[np.int64]


def find_measurements(
    tokens: AnnotatedTokens, forms: FormTable, is_content: Mask, language: str
) -> tuple[Measurements, NDArray[np.int64]]:
    """Return the measurements in token order, and the positions of the integers that may be qualifiers."""
    words = load_word_lists()
    form_values = _parse_forms(forms, language)
    number = Cursor.from_forms(tokens, forms, ~np.isnan(form_values[:, 0]))
    values, denominators = form_values[number.ids].T
    end, is_continuation = _merge_compounds(number, values, denominators)
    name, is_negative = _find_names(number)
    values[is_negative] *= -1
    following = end.shift(1)
    unit = following.shift(following.is_in("-") & following.has_flag(IS_ATTACHED))  # 65-year-old
    has_unit = unit.is_in(words["units"])
    is_ratio = ~np.isnan(denominators)
    is_year = (values >= _MIN_YEAR) & (values <= _MAX_YEAR) & ~has_unit
    is_date = (
        is_year | (denominators >= _MIN_YEAR) | is_ratio & number.shift(-1).is_in(words["date_prepositions"])
    )
    is_valid = ~(is_continuation | is_date | _is_identifier(number, name, unit))
    is_age = name.is_in(words["age_words"]) | unit.is_in(words["age_words"])
    is_age |= unit.is_in("fm") & unit.has_flag(IS_UPPER_CASE) & ~name.is_in(words["temperature_names"])
    values[is_age] = values[is_age].clip(max=_MAX_AGE)

    is_small_integer = number.is_kind(NUMBER) & (values == np.rint(values)) & (values <= MAX_QUALIFIER)
    is_qualifier = (
        is_valid & is_small_integer & ~(is_ratio | has_unit | is_negative) & (forms.lengths[number.ids] < 3)
    )
    assertions = number.flags & ASSERTION_MASK
    is_stated = (assertions == 0) | is_ratio & (assertions == ASSERTIONS.index("absent"))  # No tumor (0/12).
    is_stated |= _is_separate_item(number, name) & (assertions != ASSERTIONS.index("family"))
    is_valid &= is_stated
    is_noun = is_content & ~forms.mark_forms([*words["units"], *words["number_words"]])
    is_letter = name.is_kind(WORD) & name.has_flag(IS_UPPER_CASE) & (forms.lengths[name.ids] == 1)  # K 4.5
    has_name = is_valid & (is_noun[name.ids] | is_letter) & ~name.has_flag(IS_CUE)
    is_next_name = unit.shift(1 + unit.shift(1).is_in(":=-")).is_kind(NUMBER)  # HR 80 RR 12
    has_noun = is_valid & (has_unit | is_noun[unit.ids] & ~is_next_name & ~name.is_in(words["categories"]))
    modifier = name.shift(-1)
    has_modifier = name.is_in(words["generic_names"]) & is_noun[modifier.ids] & modifier.is_kind(WORD)

    empty = np.full(len(values), forms.ids[""])
    name_keys = [np.where(has_modifier, modifier.ids, empty), name.ids, np.where(has_unit, unit.ids, empty)]
    rows = []
    keys = []
    parts = []
    for is_selected, columns in (
        (has_name, name_keys),
        (has_noun & ~(has_name & unit.is_in("%")), [empty, empty, unit.ids]),
    ):
        for part, has_part in (WHOLE, ~is_ratio), (NUMERATOR, is_ratio), (DENOMINATOR, is_ratio):
            rows.append(np.flatnonzero(is_selected & has_part))
            keys.append(np.column_stack([column[rows[-1]] for column in columns]))
            parts.append(np.full(len(rows[-1]), part))
    row = np.concatenate(rows)
    part_column = np.concatenate(parts)
    quantities, quantity_ids = _encode_quantities(forms, np.concatenate(keys), part_column)
    row_values = np.where(part_column == DENOMINATOR, denominators[row], values[row])
    follows_name = is_qualifier & (number.positions - name.positions <= 1 + number.shift(-1).is_in("-:"))
    order = np.argsort(row, kind="stable")
    row = row[order]
    first = np.where(has_name, name.positions - has_modifier, number.positions)
    ranges = np.column_stack([first, np.where(has_noun, unit.positions, end.positions)])
    measurements = Measurements(
        quantities,
        number.positions[row],
        quantity_ids[order],
        row_values[order],
        follows_name[row],
        ranges[row],
    )
    return measurements, number.positions[is_qualifier]


def _parse_forms(forms: FormTable, language: str) -> NDArray[np.float32]:
    """Return each form's value and denominator. Both are NaN unless it is a plain number or a fraction."""

    def parse_number(text: str) -> float:
        if language == "en" and _THOUSANDS_PATTERN.fullmatch(text):
            return float(text.replace(",", ""))
        return float(text.replace(",", ".")) if _DECIMAL_PATTERN.fullmatch(text) else nan

    values = np.full((len(forms.strings), 2), nan, np.float32)
    for index in np.flatnonzero(forms.kinds == NUMBER).tolist():
        parts = [parse_number(part) for part in forms.strings[index].split("/")]
        if len(parts) <= 2 and nan not in parts:
            values[index, : len(parts)] = parts
    for value, word in enumerate(load_word_lists()["number_words"] if language == "en" else ()):
        if word in forms.ids:
            values[forms.ids[word], 0] = value
    return values


def _merge_compounds(number: Cursor, values: NDArray, denominators: NDArray) -> tuple[Cursor, Mask]:
    """Store "3 of 12" as a ratio and "2 x 4 cm" as its maximum, in the first number's entries.

    Return each compound's last token, and a mask of the numbers that continue a compound.
    """
    words = load_word_lists()
    gaps = np.diff(number.positions, append=-1)
    following = number.shift(1)
    before_next = number.shift(gaps - 1)
    is_dimension = (gaps == 2) | (gaps == 3) & following.is_in(words["units"])
    is_dimension &= before_next.is_in(words["multiplication_signs"])
    is_fraction = ((gaps == 2) | (gaps == 3) & following.is_in(["out"])) & before_next.is_in(["of", "/"])
    has_next = (is_dimension | is_fraction) & (number.positions + gaps < number.stops)
    fractions = np.flatnonzero(is_fraction & has_next)
    denominators[fractions] = values[fractions + 1]
    is_continuation = np.roll(has_next, 1)
    firsts = np.flatnonzero(~is_continuation)
    lasts = np.flatnonzero(~has_next)
    values[firsts] = np.where(is_dimension[firsts], np.maximum.reduceat(values, firsts), values[firsts])
    lengths = np.zeros_like(gaps)
    lengths[firsts] = number.positions[lasts] - number.positions[firsts]
    return number.shift(lengths), is_continuation


def _find_names(number: Cursor) -> tuple[Cursor, Mask]:
    """Return the token before each number and its connectors, and a mask of the numbers with a minus sign."""
    name = number.shift(-1)
    is_negative = name.is_in("-") & number.has_flag(IS_ATTACHED) & ~name.has_flag(IS_ATTACHED)
    is_negative &= name.positions > name.starts  # Otherwise it is a bullet.
    for _ in range(_MAX_CONNECTORS):
        name = name.shift(-name.is_in(load_word_lists()["connectors"]).astype(np.int64))
    return name, is_negative


def _is_separate_item(number: Cursor, name: Cursor) -> Mask:
    """Mark the numbers that directly follow a comma and their name, as in "no distress, HR 140"."""
    is_adjacent = number.positions - name.positions <= 1 + number.shift(-1).is_in(":=")
    has_modifier = name.is_in(load_word_lists()["generic_names"])
    follows_comma = name.shift(-1).is_in(",") | has_modifier & name.shift(-2).is_in(",")
    return is_adjacent & follows_comma & ~name.is_kind(SYMBOL)


def _is_identifier(number: Cursor, name: Cursor, unit: Cursor) -> Mask:
    """Mark the parts of dates, phone numbers, codes and addresses."""
    words = load_word_lists()
    previous = number.shift(-1)
    is_split = (
        previous.is_kind(NUMBER) & ~number.has_flag(IS_ATTACHED) & (number.forms.lengths[number.ids] > 2)
    )
    is_split |= previous.is_in("-") & number.has_flag(IS_ATTACHED) & number.shift(-2).is_kind(NUMBER)
    is_split |= unit.is_kind(NUMBER) & (unit.has_flag(IS_ATTACHED) | (number.forms.lengths[unit.ids] > 2))
    is_split |= previous.is_in("(") & unit.is_in(")") & unit.shift(1).is_kind(NUMBER)
    is_labeled = name.is_in([*words["identifier_names"], *words["months"]])
    is_labeled |= name.is_in(["no", "number"]) & name.shift(-1).is_in(
        [*words["identifier_names"], "record", "unit"]
    )
    is_labeled |= unit.is_in([*words["identifier_suffixes"], *words["months"]])
    return is_split | is_labeled | unit.is_in(["of", "de", "."]) & unit.shift(1).is_in(words["months"])


def _encode_quantities(
    forms: FormTable, keys: NDArray, parts: NDArray
) -> tuple[list[Quantity], NDArray[np.int32]]:
    """Return the distinct quantities of `keys` (modifier, name and unit ids), and each row's index."""
    codes = parts.astype(np.int64)
    for column in keys.T:
        _, firsts, codes = np.unique(
            codes * len(forms.strings) + column, return_index=True, return_inverse=True
        )
    strings = forms.strings
    quantities = [
        Quantity(f"{strings[modifier]} {strings[name]}".lstrip(), strings[unit], part)
        for (modifier, name, unit), part in zip(keys[firsts].tolist(), parts[firsts].tolist(), strict=True)
    ]
    return quantities, codes.astype(np.int32)
