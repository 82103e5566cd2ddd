"""Classify concept mentions as present, absent, possible or family."""

import numpy as np
import polars as pl

from clinical_topics.errors import InputError
from clinical_topics.text.annotation import ASSERTIONS
from clinical_topics.text.annotation.functions import check_text_language
from clinical_topics.text.annotation.masks import Indices
from clinical_topics.text.concepts.words import Words
from clinical_topics.text.languages import validate_language

RULES_VERSION = 2


def validate_rules(language: str, rules_version: int) -> None:
    """Raise an InputError unless rules exist for `language` and `rules_version`."""
    validate_language(language)
    if rules_version != 2 and (rules_version, language) != (1, "en"):
        raise InputError(f"rules_version must be 2, or 1 with language='en'. Got {rules_version!r}.")


def check_rules_apply(texts: pl.Series, language: str, rules_version: int) -> None:
    """Raise an InputError if `texts` are not in `language`. Version 1 accepts any text."""
    if rules_version > 1:
        check_text_language(texts, language)


def classify_assertions(
    words: Words, first: Indices, last: Indices, language: str, rules_version: int
) -> pl.Series:
    """Return the assertion of each mention, given its `first` and `last` token. Mentions must be sorted."""
    from clinical_topics.text.annotation.annotator import iter_annotated_blocks
    from clinical_topics.text.concepts.assertion_version_1 import classify_mentions

    if rules_version == 1:
        assertion_ids = classify_mentions(words, first, last)
    else:
        mentions = np.column_stack([words.row[first], words.start[first], words.end[last]])
        blocks = iter_annotated_blocks(words.texts, language, mentions)
        assertion_ids = np.concatenate([block.classify_mentions() for block, _ in blocks])
    return pl.Series("assertion", ASSERTIONS).gather(assertion_ids)
