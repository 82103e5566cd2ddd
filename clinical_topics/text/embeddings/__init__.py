"""Passage embeddings, from a sentence-transformers model or from a file of precomputed vectors."""

from clinical_topics.text.embeddings.encoder import DEFAULT_ENCODER, Encoder, Precision, progress_callback
from clinical_topics.text.embeddings.passages import Passages

__all__ = ["DEFAULT_ENCODER", "Encoder", "Passages", "Precision", "progress_callback"]
