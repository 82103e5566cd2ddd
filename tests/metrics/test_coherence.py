import numpy as np
import pytest

from clinical_topics import Corpus, Tokenizer
from clinical_topics.metrics.coherence import compute_c_v, compute_npmi, compute_pairwise_npmi
from helpers.tokens import decode_tokens


@pytest.mark.parametrize(("name", "compute_coherence"), [("c_v", compute_c_v), ("c_npmi", compute_npmi)])
@pytest.mark.parametrize("window", [2, 5, 110, None])
def test_coherence_matches_gensim(name, compute_coherence, window):
    gensim = pytest.importorskip("gensim")
    rng = np.random.default_rng(0)
    lengths = [0, 1, 5, 6, *rng.integers(200, size=40)]
    corpus = Corpus([" ".join(f"w{i % 60}" for i in rng.zipf(1.3, length)) for length in lengths])
    tokens = corpus.get_tokens(Tokenizer())
    top_terms = np.array([rng.choice(50, 8, replace=False) for _ in range(5)])
    texts = decode_tokens(tokens)
    reference = gensim.models.CoherenceModel(
        topics=[[tokens.terms[i] for i in row] for row in top_terms],
        texts=texts,
        dictionary=gensim.corpora.Dictionary(texts),
        coherence=name,
        window_size=window or 999,
        processes=1,
    )
    actual = compute_coherence(compute_pairwise_npmi(top_terms, tokens, window))
    np.testing.assert_allclose(actual, reference.get_coherence_per_topic())
