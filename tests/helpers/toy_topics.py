"""A fixed tree of 200 topics, and notes generated from it. Only leaf N has the words leafNa to leafNc."""

import numpy as np
import polars as pl

from clinical_topics import Corpus
from clinical_topics.data import Dataset, Labels, Source
from clinical_topics.topics import TopicModel

LEVEL_SIZES = (8, 32, 160)
LEAF_COUNT = LEVEL_SIZES[-1]
MARKUP = "</script><img src=x onerror=document.title=1>"
LABELS = ("first branch", MARKUP, "=1+1 $x^2$", "rare")
PARENTS = np.r_[np.full(8, -1), np.arange(32) // 4, 8 + np.arange(LEAF_COUNT) // 5]
WORDS = [f"leaf{leaf}{letter}" for leaf in range(LEAF_COUNT) for letter in "abc"]


class ToyTree(TopicModel):
    """Ignores its training texts. Every topic's most probable word is the name "zebedee"."""

    name = "toy"

    def __init__(self):
        super().__init__(vocabulary=(*WORDS, "zebedee"))

    def _fit(self, training, validation):
        leaf_topics = np.kron(np.eye(LEAF_COUNT), [0.5, 0.3, 0.2])
        topics = np.vstack([leaf_topics.reshape(size, -1, len(WORDS)).mean(axis=1) for size in LEVEL_SIZES])
        components = np.c_[topics + 1e-9, np.ones(len(PARENTS))] / 2
        return {"components": components, "levels": np.repeat([0, 1, 2], LEVEL_SIZES), "parents": PARENTS}

    def infer_proportions(self, counts):
        smoothed = counts.toarray()[:, :-1] + 1e-6
        proportions = smoothed / smoothed.sum(axis=1, keepdims=True)
        return np.hstack([proportions.reshape(len(smoothed), size, -1).sum(axis=2) for size in LEVEL_SIZES])


def make_toy_notes(**source_fields):
    """Make two notes per patient, each of one leaf. Ten patients' name Zebedee, and the last has no word."""
    rows = np.arange(12 * 2 * LEAF_COUNT)
    leaves = rows // 2 % LEAF_COUNT
    texts = [f"Seen today {MARKUP} leaf{leaf}a, leaf{leaf}b and Leaf{leaf}c." for leaf in leaves]
    texts[:20] = [f"{text} Zebedee" for text in texts[:20]]
    labels = np.c_[leaves < 20, leaves == 77, rows % 2, rows < 20].astype(np.float32)
    return Dataset(
        ids=pl.Series([*(f"note{row}" for row in rows), "empty"]),
        texts=pl.Series([*texts, "nothing"]),
        source=Source("toy.csv", **source_fields),
        groups=pl.Series([*(rows // 2), -1]),
        labels=Labels("multi-label", LABELS, np.vstack([labels, np.ones(len(LABELS), np.float32)])),
    )


def generate_tree_corpus(row_count=900, seed=0):
    """Generate texts from 3 roots, 6 branches and 12 leaves of 10 words each: one path and a sibling leaf."""
    rng = np.random.default_rng(seed)
    texts = []
    for leaf in rng.integers(12, size=row_count):
        nodes = [f"root{leaf // 4}", f"branch{leaf // 2}", f"leaf{leaf}", f"leaf{leaf ^ 1}"]
        token_nodes = rng.choice(nodes, 60, p=[0.2, 0.25, 0.5, 0.05])
        texts.append(" ".join(f"{node}w{rng.integers(10)}" for node in token_nodes))
    return Corpus(texts)
