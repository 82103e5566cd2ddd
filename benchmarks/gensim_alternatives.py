"""Compare the default word vectors, binary reader and online LDA with gensim's. Requires gensim.

    python benchmarks/gensim_alternatives.py

Times are CPU seconds on one thread, with compiled code already loaded.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import get_text_settings, measure_cpu_time, read_corpus
from gensim.models import KeyedVectors, Word2Vec
from printing import print_table
from threadpoolctl import threadpool_limits

from clinical_topics import LDA, Tokenizer
from clinical_topics.text import skip_gram
from clinical_topics.text.word_vectors import read_word_vectors
from clinical_topics.topics.measures import completion_perplexity

DIMENSIONS = 100


def format_row(title: str, seconds: float, gensim_seconds: float) -> list[str]:
    return [title, f"{seconds:.1f}", f"{gensim_seconds:.1f}", f"{gensim_seconds / seconds:.1f}"]


def measure_skip_gram(corpus_name: str) -> list[str]:
    tokens = read_corpus(corpus_name)[0].get_tokens(Tokenizer())
    documents = np.split(tokens.ids, tokens.offsets[1:-1])
    skip_gram.train_word_vectors(documents[:2], len(tokens.terms), DIMENSIONS, 0)
    _, seconds = measure_cpu_time(skip_gram.train_word_vectors, documents, len(tokens.terms), DIMENSIONS, 0)
    sentences = [[tokens.terms[index] for index in document] for document in documents]
    word2vec = Word2Vec(
        vector_size=DIMENSIONS, sg=1, window=8, negative=3, sample=1e-4, min_count=1, workers=1
    )
    word2vec.build_vocab(sentences)
    epochs = skip_gram.count_epochs(len(tokens.ids))
    _, gensim_seconds = measure_cpu_time(
        lambda: word2vec.train(sentences, total_examples=len(sentences), epochs=epochs)
    )
    return format_row(f"Skip-gram vectors, {corpus_name}", seconds, gensim_seconds)


def measure_binary_reader() -> list[str]:
    words = [f"word{index}" for index in range(400_000)]
    table = KeyedVectors(300)
    table.add_vectors(words, np.random.default_rng(0).standard_normal((len(words), 300), np.float32))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "vectors.bin")
        table.save_word2vec_format(str(path), binary=True)
        _, seconds = measure_cpu_time(read_word_vectors, path, words[::20])
        _, gensim_seconds = measure_cpu_time(lambda: KeyedVectors.load_word2vec_format(path, binary=True))
    return format_row("20,000 words from a binary file of 400,000", seconds, gensim_seconds)


def measure_online_lda() -> Iterator[list[str]]:
    for corpus_name in ("openi", "tcga_reports", "mtsamples"):
        corpus, is_training, vocabulary = read_corpus(corpus_name)
        corpus.prepare_terms(get_text_settings(vocabulary)["tokenizer"])
        models = [
            LDA(64, method="online", backend=name, **get_text_settings(vocabulary))
            for name in ("scikit-learn", "gensim")
        ]
        seconds = [measure_cpu_time(model.fit, corpus[is_training])[1] for model in models]
        perplexities = [f"{completion_perplexity(model, corpus[~is_training]):.0f}" for model in models]
        yield format_row(corpus_name, *seconds) + perplexities


if __name__ == "__main__":
    with threadpool_limits(1):
        rows = [*map(measure_skip_gram, ("openi", "tcga_reports", "ohsumed")), measure_binary_reader()]
        print_table(["Task", "Ours, s", "gensim, s", "Ratio"], rows)
        header = ["Corpus", "scikit-learn, s", "gensim, s", "Ratio", "Perplexity", "gensim's"]
        print_table(header, measure_online_lda())
