"""The entry points for annotation. They import Numba on first use."""

from typing import TYPE_CHECKING

from clinical_topics.text.annotation.language_check import check_language
from clinical_topics.text.annotation.view import AnnotatedTokens

if TYPE_CHECKING:
    import polars as pl

_SAMPLED_TEXT_COUNT = 100
_SAMPLED_CHARACTER_COUNT = 400


def annotate_texts(
    texts: "pl.Series", language: str = "en", spans: "pl.DataFrame | None" = None, *, with_spans: bool = False
) -> AnnotatedTokens:
    """Split `texts` into tokens, sentences and sections, and find each token's assertion.

    Each text is annotated independently of the others. Each of the sorted, disjoint `spans` (columns `row`,
    `start`, `end` and `form`) becomes one token of kind SPAN. `with_spans` fills `token_spans`.
    """
    from clinical_topics.text.annotation.annotator import annotate_blocks

    return annotate_blocks(texts.cast(str).fill_null(""), language, spans, with_spans)


def check_text_language(texts: "pl.Series", language: str) -> None:
    """Apply `check_language` to the beginnings of evenly spaced `texts`."""
    sample = texts.gather_every(len(texts) // _SAMPLED_TEXT_COUNT + 1).str.head(_SAMPLED_CHARACTER_COUNT)
    check_language(annotate_texts(sample, language), language)


def normalize_section_name(name: str, language: str = "en") -> str:
    """Return the name of the section whose heading is `name`: "past_medical_history" for "PMH:"."""
    from clinical_topics.text.annotation.rules import compile_rules

    return compile_rules(language).get_section_name(name)
