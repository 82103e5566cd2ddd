"""A labelled corpus drawn from a topic model. It needs no table library, so it runs on a bare GPU host."""

import numpy as np
from scipy import sparse

from clinical_topics.neural.sequences import Sequences
from clinical_topics.text import Corpus
from clinical_topics.text.embeddings import Passages
from clinical_topics.text.tokens import Tokens

PASSAGE_TOKENS = 64


class GeneratedCorpus(Corpus):
    """A corpus whose views are precomputed. An encoder's token ids are the word indices."""

    @classmethod
    def from_tokens(cls, tokens, word_vectors):
        positions = np.arange(len(tokens.ids)) - np.repeat(tokens.offsets[:-1], np.diff(tokens.offsets))
        is_first = positions % PASSAGE_TOKENS == 0
        counts = tokens.count_terms()
        corpus = cls.from_counts(counts.matrix, counts.terms)
        corpus.precomputed_views = {
            "tokens": tokens,
            "counts": counts,
            "passages": embed_passages(tokens, np.flatnonzero(is_first), word_vectors),
            "passage tokens": Sequences.from_offsets(
                np.where(is_first, ~tokens.ids, tokens.ids), tokens.offsets
            ),
        }
        return corpus

    def get_view(self, key, compute):
        return self._select_rows(self.precomputed_views[key[0]])


def generate_corpus(document_count, median_length, word_count, topic_count, label_count, dimensions):
    """Return a corpus and its labels. Label k becomes more likely with the proportion of topic k."""
    rng = np.random.default_rng(0)
    topics = rng.gamma(0.05, size=(topic_count, word_count)) / np.arange(10, word_count + 10)
    topics /= topics.sum(axis=1, keepdims=True)
    proportions = rng.dirichlet(np.full(topic_count, 2 / topic_count), document_count)
    lengths = np.ceil(rng.lognormal(np.log(median_length), 0.6, document_count)).astype(int)
    topic_sizes = rng.multinomial(lengths, proportions).ravel()
    token_topics = np.repeat(np.tile(np.arange(topic_count, dtype=np.int16), document_count), topic_sizes)
    word_ids = np.empty(len(token_topics), np.int32)
    word_ids[np.argsort(token_topics, kind="stable")] = np.concatenate(
        [
            rng.permutation(np.repeat(np.arange(word_count), rng.multinomial(size, topic)))
            for topic, size in zip(topics, np.bincount(token_topics, minlength=topic_count), strict=True)
        ]
    )
    labels = rng.random((document_count, label_count)) < 0.03 + 2 * np.sqrt(proportions[:, :label_count])
    words = [f"w{index:05}" for index in range(word_count)]
    tokens = Tokens(words, word_ids, np.cumsum([0, *lengths]))
    word_vectors = rng.standard_normal((word_count, dimensions), np.float32)
    return GeneratedCorpus.from_tokens(tokens, word_vectors), labels.astype(np.float32)


def embed_passages(tokens, passage_starts, word_vectors):
    """Represent each passage by the mean of its words' random vectors, in place of an encoder."""
    offsets = np.append(passage_starts, len(tokens.ids))
    sizes = np.diff(offsets)
    weights = np.repeat(1 / sizes, sizes).astype(np.float32)
    means = sparse.csr_array((weights, tokens.ids, offsets), shape=(len(sizes), len(word_vectors)))
    return Passages(means @ word_vectors, sizes, np.searchsorted(offsets, tokens.offsets))
