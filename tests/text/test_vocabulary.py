import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from clinical_topics import TFIDF, Corpus, InputError, Tokenizer
from clinical_topics.text.vocabulary import select_vocabulary
from helpers.small_models import generate_topic_texts


def test_select_vocabulary_keeps_terms_of_three_groups_except_stop_words():
    texts = ["x, the back pain pain rare", *["x, the back pain rare"] * 2, "x, the back pain"]
    corpus = Corpus(texts, [1, 1, 2, 3])
    assert select_vocabulary(corpus, Tokenizer(), None) == ["back", "pain"]
    assert select_vocabulary(corpus, Tokenizer(), 1) == ["pain"]
    assert select_vocabulary(corpus, Tokenizer(exclude=["PAIN"]), None) == ["back"]


def test_select_vocabulary_above_max_size_raises_unless_limited(monkeypatch):
    monkeypatch.setattr("clinical_topics.text.vocabulary.MAX_VOCABULARY_SIZE", 2)
    corpus = Corpus(["cough cough fever rash"] * 3)
    with pytest.raises(InputError, match="There are 3 words"):
        select_vocabulary(corpus, Tokenizer(), None)
    assert select_vocabulary(corpus, Tokenizer(), 1) == ["cough"]


def test_tfidf_matches_scikit_learn():
    texts = generate_topic_texts()[0]
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(texts).toarray()
    np.testing.assert_allclose(TFIDF().fit_transform(texts).toarray(), expected, atol=1e-6)
