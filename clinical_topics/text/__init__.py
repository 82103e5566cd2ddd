"""Corpora, tokenization and term counts. The subpackages link concepts and embed passages."""

from clinical_topics.text.corpus import Corpus, Texts, as_corpus
from clinical_topics.text.tokenizer import Tokenizer

__all__ = ["Corpus", "Texts", "Tokenizer", "as_corpus"]
