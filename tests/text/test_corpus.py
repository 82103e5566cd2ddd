import numpy as np
import pandas as pd
import pytest

from clinical_topics import Corpus, InputError, Tokenizer


def test_corpus_subsets_tokenize_once(monkeypatch):
    calls = []
    count_terms = Tokenizer.count_terms
    monkeypatch.setattr(
        Tokenizer, "count_terms", lambda self, texts: calls.append(len(texts)) or count_terms(self, texts)
    )
    corpus = Corpus(["a b", "c", "d d"], ["x", "y", "x"])
    subset = corpus[[2, 0]][:1]
    assert subset.get_counts(Tokenizer()).matrix.toarray().tolist() == [[0, 0, 0, 2]]
    assert corpus[1:].get_counts(Tokenizer(exclude=["c"])).matrix.shape == (2, 4)
    assert (subset.texts.to_list(), subset.groups.tolist(), calls) == (["d d"], [0], [3])


def test_corpus_converts_missing_texts_and_rejects_invalid_values():
    assert Corpus(pd.Series(["a", None, np.nan, pd.NA], dtype=object)).texts.to_list() == ["a", "", "", ""]
    with pytest.raises(InputError, match="row 1 is of type int"):
        Corpus(["a", 3])
    with pytest.raises(InputError, match="no group"):
        Corpus(["a", "b"], [1, None])
    with pytest.raises(InputError, match="non-negative integers"):
        Corpus.from_counts([[0.5]], ["a"])


def test_repr_contains_no_text_ids_or_excluded_words():
    corpus = Corpus(["secret", "secret note", "other"], ["patient7", "patient7", "patient9"])
    assert repr(corpus) == "Corpus(text_count=3, group_count=2)"
    tokenizer = Tokenizer(exclude=["secret"])
    for value in (tokenizer, corpus.get_tokens(tokenizer), corpus.get_counts(tokenizer)):
        assert "secret" not in repr(value)


def test_with_cache_shares_views_and_leaves_original_unchanged(tmp_path):
    corpus = Corpus(["cough"])
    cached = corpus.with_cache(tmp_path)
    assert cached.cache == tmp_path
    assert corpus.cache is None
    assert cached.get_counts(Tokenizer()) is corpus.get_counts(Tokenizer())
