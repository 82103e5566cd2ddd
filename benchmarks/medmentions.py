"""LDA, BERTopic and both RNets on MedMentions, with and without concept mapping, at 45 and 65 topics.

python benchmarks/medmentions.py SEEDS
"""

import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from common import DATA_DIRECTORY
from linking import read_medmentions
from printing import print_table
from sklearn.metrics import precision_recall_fscore_support, silhouette_score
from sklearn.preprocessing import MultiLabelBinarizer

from clinical_topics import TFIDF, Corpus
from clinical_topics.config import Config, TextConfig, make_featurizer
from clinical_topics.topics import TopicModel, measures

MODELS = ("lda", "lda-rnet", "bertopic", "bertopic-rnet")
CONCEPT_COUNT = 200


def write_terminology(path: Path) -> None:
    """Write MeSH and the open ontologies' terms that have a CUI. No alias comes from MedMentions."""
    aliases = pl.concat_list("name", "synonyms").alias("alias")
    diseases = pl.read_parquet(DATA_DIRECTORY / "vocab/ontology_terms.parquet")
    mesh = pl.read_parquet(DATA_DIRECTORY / "vocab/mesh_descriptors.parquet")
    tables = (
        diseases.select("name", aliases, concept=pl.col("cuis").list.first()),
        mesh.select("name", aliases, concept="mesh_id"),
    )
    pl.concat(tables).explode("alias").drop_nulls().write_parquet(path)


def build_concept_labels(dev: Any, test: Any) -> list[np.ndarray]:
    """Return a documents-by-concepts indicator matrix per split, for the most frequent dev concepts."""
    frequencies = dev.mentions.group_by("cui").agg(count=pl.col("row").n_unique())
    cuis = frequencies.sort("count", "cui", descending=True)["cui"].head(CONCEPT_COUNT).to_list()
    labels = []
    for documents, mentions in (dev, test):
        cuis_by_row = dict(mentions.filter(pl.col("cui").is_in(cuis)).group_by("row").agg("cui").iter_rows())
        rows = [cuis_by_row.get(row, []) for row in range(len(documents))]
        labels.append(MultiLabelBinarizer(classes=cuis).fit_transform(rows))
    return labels


def score_retrieval(dev_topics: np.ndarray, test_topics: np.ndarray, labels: list[np.ndarray]) -> list[float]:
    """Predict for a test document the concepts that are most frequent in its topic's dev documents."""
    dev_labels, test_labels = labels
    membership = np.eye(max(dev_topics.max(), test_topics.max()) + 1)[dev_topics]
    scores = (membership.T @ dev_labels + 10 * dev_labels.mean(axis=0))[test_topics]
    ranks = scores.argsort(axis=1, kind="stable").argsort(axis=1)
    predicted = ranks >= CONCEPT_COUNT - round(dev_labels.sum(axis=1).mean())
    precision, recall, f1, _ = precision_recall_fscore_support(test_labels, predicted, average="micro")
    return [precision, recall, f1, np.mean(predicted == test_labels)]


def assign_topics(model: TopicModel, corpus: Corpus) -> np.ndarray:
    return model.transform(corpus)[:, model.levels_ == model.levels_.max()].argmax(axis=1)


def generate_rows(seed_count: int, terminology: Path) -> Iterator[list[Any]]:
    splits = read_medmentions("dev"), read_medmentions("test")
    labels = build_concept_labels(*splits)
    corpus = Corpus(pl.concat(split.documents["text"] for split in splits))
    dev = corpus[: len(labels[0])]
    test = corpus[len(dev) :]
    tfidf = TFIDF().fit(dev).transform(test)
    config = Config(TextConfig(terminology=terminology))

    def measure_model(name: str, topic_count: int, seed: int) -> list[float]:
        model: Any = make_featurizer(name, config.with_settings(name, {"topics": topic_count}), seed).fit(dev)
        quality = measures.topic_quality(model, corpus, pool=0)[-1]
        topics = assign_topics(model, test)
        return [
            measures.completion_perplexity(model, test) if model.name == "lda" else np.nan,
            *(quality.c_v, quality.npmi, quality.diversity, silhouette_score(tfidf, topics, metric="cosine")),
            *score_retrieval(assign_topics(model, dev), topics, labels),
        ]

    baseline = score_retrieval(np.zeros(len(dev), int), np.zeros(len(test), int), labels)
    yield ["no topics", *[""] * 6, *(f"{value:.3f}" for value in baseline)]
    for topic_count, name in product((45, 65), map("".join, product(MODELS, ("", "+umls")))):
        runs = [measure_model(name, topic_count, seed) for seed in range(seed_count)]
        perplexity, *metrics = np.mean(runs, axis=0)
        perplexity_cell = "" if np.isnan(perplexity) else f"{perplexity:.0f}"
        yield [name, topic_count, perplexity_cell, *(f"{value:.3f}" for value in metrics)]


if __name__ == "__main__":
    header = ["Model", "Topics", "Perplexity", "C_V", "NPMI", "Diversity", "Silhouette"]
    with tempfile.TemporaryDirectory() as directory:
        write_terminology(path := Path(directory, "terms.parquet"))
        print_table([*header, "Precision", "Recall", "F", "Accuracy"], generate_rows(int(sys.argv[1]), path))
