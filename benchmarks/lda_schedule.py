"""Compare `lda`'s default schedule with 500 plain sweeps, on real text large enough to start on a sample.

python benchmarks/lda_schedule.py
"""

import numpy as np
import polars as pl
from common import DATA_DIRECTORY, measure_cpu_time
from printing import print_table

from clinical_topics import LDA, Corpus, Tokenizer
from clinical_topics.threads import limit_threads
from clinical_topics.topics.gibbs.lda_sampler import plan_sample_sizes
from clinical_topics.topics.measures import completion_perplexity

CORPORA = ("ohsumed", "tcga_reports", "mtsamples", "openi")
SETTINGS = {"topics": 48, "vocabulary": 9000, "tokenizer": Tokenizer(plain_words=True)}

if __name__ == "__main__":
    corpus = Corpus(pl.concat(pl.read_parquet(DATA_DIRECTORY / n / f"{n}.parquet")["text"] for n in CORPORA))
    is_training = np.random.default_rng(0).random(len(corpus)) < 0.9
    training = corpus[is_training]
    rows = []
    with limit_threads(1):
        counts = LDA(sweeps=1, **SETTINGS).fit(training).count_words(training)
        print(f"{counts.sum():,.0f} tokens, in samples of {plan_sample_sizes(counts, SETTINGS['topics'])}")
        for sweep_count in None, 500:
            model, seconds = measure_cpu_time(LDA(sweeps=sweep_count, **SETTINGS).fit, training)
            perplexity = completion_perplexity(model, corpus[~is_training])
            rows.append([sweep_count or "Default", f"{perplexity:.1f}", f"{seconds:.1f}"])
    print_table(["Sweeps", "Perplexity", "CPU s"], rows)
