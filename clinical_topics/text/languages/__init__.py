"""The supported languages. Each has stop words (CODE.txt), and headings and assertion cues (CODE.toml)."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any

from clinical_topics.errors import InputError

LANGUAGE_NAMES = {"en": "English", "es": "Spanish", "de": "German", "fr": "French"}
LANGUAGES = (*LANGUAGE_NAMES, "none")


def validate_language(language: str) -> None:
    """Raise an InputError unless `language` is in `LANGUAGES`."""
    if language not in LANGUAGES:
        choices = ", ".join(f"{code!r} ({name})" for code, name in LANGUAGE_NAMES.items())
        raise InputError(
            f"language must be one of {choices}, or 'none' for no stop words and no assertion cues. "
            f"Got {language!r}."
        )


@cache
def load_stop_words(language: str = "en") -> frozenset[str]:
    """Return function words. General-purpose lists also drop clinical words such as "back"."""
    return frozenset(_read_file(language, "txt").split())


def load_language_rules(language: str) -> dict[str, Any]:
    """Return the content of the rule file of `language`. The header of en.toml documents its fields."""
    return tomllib.loads(_read_file(language, "toml"))


def _read_file(language: str, suffix: str) -> str:
    validate_language(language)
    if language == "none":
        return ""
    return resources.files(__package__).joinpath(f"{language}.{suffix}").read_text("utf-8")
