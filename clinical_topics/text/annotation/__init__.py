"""Tokens with their sentences, sections and assertions. The rules learn nothing from the data."""

from clinical_topics.text.annotation.functions import annotate_texts, normalize_section_name
from clinical_topics.text.annotation.language_check import check_language
from clinical_topics.text.annotation.view import (
    ASSERTION_MASK,
    ASSERTIONS,
    IS_ATTACHED,
    IS_CAPITALIZED,
    IS_CUE,
    IS_HEADING,
    IS_LINE_START,
    IS_UPPER_CASE,
    NUMBER,
    PLACEHOLDER,
    SPAN,
    SYMBOL,
    WORD,
    AnnotatedTokens,
)

__all__ = [
    "ASSERTIONS",
    "ASSERTION_MASK",
    "IS_ATTACHED",
    "IS_CAPITALIZED",
    "IS_CUE",
    "IS_HEADING",
    "IS_LINE_START",
    "IS_UPPER_CASE",
    "NUMBER",
    "PLACEHOLDER",
    "SPAN",
    "SYMBOL",
    "WORD",
    "AnnotatedTokens",
    "annotate_texts",
    "check_language",
    "normalize_section_name",
]
