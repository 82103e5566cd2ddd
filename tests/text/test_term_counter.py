from unittest.mock import Mock

from clinical_topics.text import Tokenizer, term_counter
from clinical_topics.text.term_counter import TermCounter


def test_get_term_weights_repeated_calls_scan_vocabulary_once(monkeypatch):
    is_negated = Mock(wraps=term_counter.is_negated)
    monkeypatch.setattr(term_counter, "is_negated", is_negated)
    terms = ["no zygoma", "zygoma"]
    assert TermCounter(Tokenizer(), terms).get_term_weights(0.5).tolist() == [0.5, 1]
    assert TermCounter(Tokenizer(), terms).get_term_weights(0.25).tolist() == [0.25, 1]
    assert TermCounter(Tokenizer(plain_words=True), terms).get_term_weights(0.5).tolist() == [1, 1]
    assert is_negated.call_count == len(terms)
