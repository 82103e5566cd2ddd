"""The string form of a term. A vocabulary of such strings defines all that `matching` counts."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# Indexed like `annotation.ASSERTIONS`.
ASSERTION_PREFIXES = ("", "no ", "possible ", "family history of ")
UNSPACED_CHARACTERS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: one token each.
_THAI_MARKS = "\u0e31\u0e34-\u0e3a\u0e47-\u0e4e"  # Part of the preceding character's token.
_FORM_PATTERN = re.compile(
    rf"[{UNSPACED_CHARACTERS}][{_THAI_MARKS}]*|[^\s/+\-{UNSPACED_CHARACTERS}]+|(?<=\w)[+-](?!\w)"
)
_REDUNDANT_SPACE_PATTERN = re.compile(
    rf" (?=[+-](?: |$))|(?<=[{UNSPACED_CHARACTERS}]) (?=[{UNSPACED_CHARACTERS}])"
)
_WORD_PATTERN = re.compile(
    rf"[{UNSPACED_CHARACTERS}]|[^\W\d_{UNSPACED_CHARACTERS}][^\W_{UNSPACED_CHARACTERS}]*"
)
_THRESHOLD_PATTERN = re.compile(r"(?:(.+) )?(>|<=) (x/)?(-?\d+(?:\.\d+)?)(/x)?(?: (.+)|(%))?")
WHOLE, NUMERATOR, DENOMINATOR = range(3)


class Phrase(NamedTuple):
    """Consecutive `forms` that share an `assertion`. A single word is a phrase of length 1."""

    assertion: int
    forms: tuple[str, ...]


class Quantity(NamedTuple):
    """The `name` before a number, the `unit` or noun after it, and its `part` of a ratio."""

    name: str
    unit: str
    part: int


class Threshold(NamedTuple):
    """The values of `quantity` that are above `edge` if `is_above`, and otherwise at most `edge`."""

    quantity: Quantity
    is_above: bool
    edge: float


def parse_term(term: str) -> Phrase | Threshold:
    """Parse a term such as "no pleural effusion", "her2+", "lactate > 4" or "C0032285:absent"."""
    if term.isascii() and term.isalnum():
        return Phrase(0, (term,))
    if match := _THRESHOLD_PATTERN.fullmatch(term):
        name, operator, before, edge, after, unit, percent = match.groups("")
        part = DENOMINATOR if before else NUMERATOR if after else WHOLE
        return Threshold(Quantity(name, unit or percent, part), operator == ">", float(edge))
    if is_concept(term):
        return Phrase(0, (term,))
    assertion = max(index for index, prefix in enumerate(ASSERTION_PREFIXES) if term.startswith(prefix))
    return Phrase(assertion, tuple(_FORM_PATTERN.findall(term.removeprefix(ASSERTION_PREFIXES[assertion]))))


def is_negated(term: str) -> bool:
    """Return whether `term` is a negated phrase or concept."""
    return term.startswith(ASSERTION_PREFIXES[1]) or term.endswith(":absent")


def is_concept(form: str) -> bool:
    """Return whether `form` is a concept, `CUI:assertion`."""
    return ":" in form


def join_forms(forms: Sequence[str], separator: str = " ") -> str:
    return _REDUNDANT_SPACE_PATTERN.sub("", separator.join(forms))


def format_threshold(threshold: Threshold) -> str:
    name, unit, part = threshold.quantity
    number = f"{threshold.edge:f}".rstrip("0").rstrip(".")
    operand = {WHOLE: number, NUMERATOR: f"{number}/x", DENOMINATOR: f"x/{number}"}[part]
    operator = ">" if threshold.is_above else "<="
    return f"{name} {operator} {operand}{unit if unit == '%' else ' ' + unit}".strip()


def list_components(term: str) -> list[str]:
    """Return the concepts and plain words within `term`, without its assertion prefix."""
    parsed = parse_term(term)
    forms = parsed.forms if isinstance(parsed, Phrase) else parsed.quantity[:2]
    return [word for form in forms for word in (form, *([] if is_concept(form) else split_words(form)))]


def replace_concepts(term: str, labels: Mapping[str, str]) -> str:
    """Replace each concept in `term` by its entry of `labels`."""
    parsed = parse_term(term)
    if isinstance(parsed, Phrase):
        return labels.get(term, term)
    name, unit, part = parsed.quantity
    return format_threshold(
        parsed._replace(quantity=Quantity(labels.get(name, name), labels.get(unit, unit), part))
    )


def split_words(text: str) -> list[str]:
    return _WORD_PATTERN.findall(text)
