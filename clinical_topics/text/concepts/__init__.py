"""Terminologies, concept linking and assertion detection."""

from clinical_topics.text.annotation import ASSERTIONS
from clinical_topics.text.concepts.linker import Linker
from clinical_topics.text.concepts.mentions import Mentions
from clinical_topics.text.concepts.spans import rewrite
from clinical_topics.text.concepts.terminology import Terminology

__all__ = ["ASSERTIONS", "Linker", "Mentions", "Terminology", "rewrite"]
