"""Ablate nblr, hddm-guided and stack on the development halves, and measure hddm-guided's topics.

python benchmarks/guided.py [tcga_reports,openi,ohsumed]
python benchmarks/guided.py speed
"""

import sys
from collections.abc import Iterator

import numpy as np
from common import measure_cpu_time
from development import make_splits, predict_from_features, read_development_half, score_logits
from numpy.typing import NDArray
from printing import print_table
from scipy import sparse

from clinical_topics import LDA, NBLR, TFIDF, Corpus, GuidedHDDM, Stack, TextClassifier
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.heads.scaled_logistic import ScaledLogisticRegression
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.model_selection.splitter import Split
from clinical_topics.topics import measures

SPLIT_COUNTS = {"tcga_reports": 3, "openi": 3, "ohsumed": 1}
TOPIC_HEADER = [
    "Corpus",
    "Features",
    "NPMI: `lda`",
    "Label topics",
    "Subtopics",
    "Subtopics per label: median (range)",
    "Shuffled labels: label topics' AUC",
    "Subtopics' AUC, less that of unseen labels",
]


def predict_with_plain_ratios(model: NBLR, data: LabeledCorpus, split: Split) -> NDArray:
    """Wang and Manning's features: presence times the log-count ratio, in rows that are not normalized."""
    X = model.count_words(data.corpus).sign()
    y = data.labels[split.train]
    positive_counts, negative_counts = (1 + (y == value).T.astype(float) @ X[split.train] for value in (1, 0))
    ratios = np.log(positive_counts / negative_counts)
    ratios -= np.log(positive_counts.sum(axis=1) / negative_counts.sum(axis=1))[:, None]
    regression = ScaledLogisticRegression(ratios, Cs=np.logspace(-3, 1, 9).tolist())
    regression.fit(X[split.train], y, validation=(X[split.validation], data.labels[split.validation]))
    return regression.decision_function(X[split.test])


def predict_variants(data: LabeledCorpus, split: Split) -> Iterator[tuple[str, NDArray]]:
    """Yield each variant's name and its logits of the test rows."""
    training = data.corpus[split.train], data.labels[split.train]
    validation = data.corpus[split.validation], data.labels[split.validation]
    test = data.corpus[split.test]
    yield "`tfidf`", TextClassifier(TFIDF()).fit(*training, validation=validation).scores(test)
    nblr = NBLR().fit(*training, validation=validation)
    yield "`nblr`", nblr.scores(test)
    yield "`nblr` with the plain log-count ratio", predict_with_plain_ratios(nblr, data, split)

    guided = TextClassifier(GuidedHDDM()).fit(*training, validation=validation)
    yield "`hddm-guided`", guided.scores(test)
    model = guided.featurizer_
    features = np.cbrt(model.transform(data.corpus.as_new_patients()))
    features[split.train] = np.cbrt(model.transform(training[0]))
    yield "`hddm-guided`: each label's topic, with no head", features[split.test, : data.labels.shape[1]]
    yield "`hddm-guided`: one penalty for all topics", predict_from_features(features, data.labels, split)
    subtopics = features[:, model.levels_ > 0]
    yield "`hddm-guided`: subtopics alone", predict_from_features(subtopics, data.labels, split)

    stack = Stack(embeddings=False).fit(*training, validation=validation)
    yield "`stack`, without embeddings", stack.scores(test)
    member_logits = stack._compute_member_logits(test)
    for index, member in enumerate(stack.weights_):
        if member != "nblr":
            yield f"`stack`: {member} alone", member_logits[:, :, index]


def score_variants(name: str) -> dict[str, str]:
    data = read_development_half(name)
    scores: dict[str, list[NDArray]] = {}
    for split in make_splits(data, SPLIT_COUNTS[name]):
        for variant, logits in predict_variants(data, split):
            scores.setdefault(variant, []).append(score_logits(data.labels[split.test], logits))
    return {variant: "{:.3f} ({:.3f})".format(*np.mean(rows, axis=0)) for variant, rows in scores.items()}


def compute_training_auc(features: NDArray, labels: NDArray) -> float:
    """Return the macro AUC of a regression on its own training rows, at a fixed C."""
    scaled = (features - features.mean(axis=0)) / features.std(axis=0).clip(1e-6)
    head = ScaledLogisticRegression(np.ones((labels.shape[1], scaled.shape[1])), [0.01])
    head.fit(scaled, labels, validation=(scaled, labels))
    return compute_auc(labels, head.decision_function(scaled)).mean()


def measure_topics(name: str) -> list[str]:
    data = read_development_half(name)
    label_count = data.labels.shape[1]
    model = GuidedHDDM().fit(data.corpus, data.labels)
    levels = [
        level
        for topic_model in (LDA().fit(data.corpus), model)
        for level in measures.topic_quality(topic_model, data.corpus, pool=0)
    ]
    child_counts = np.bincount(model.parents_[model.levels_ == 1], minlength=label_count)[:label_count]

    rng = np.random.default_rng(0)
    shuffled_labels = rng.permutation(data.labels)
    features = np.cbrt(model.fit_transform(data.corpus, shuffled_labels))
    subtopics = features[:, model.levels_ > 0]
    unseen_aucs = [compute_training_auc(subtopics, rng.permutation(data.labels)) for _ in range(5)]
    return [
        f"`{name}`",
        str(features.shape[1]),
        *(f"{level.npmi:.3f}" for level in levels),
        f"{np.median(child_counts):g} ({child_counts.min()} to {child_counts.max()})",
        f"{compute_auc(shuffled_labels, features[:, :label_count]).mean():.3f}",
        f"{compute_training_auc(subtopics, shuffled_labels) - np.mean(unseen_aucs):+.3f}",
    ]


def measure_speed() -> Iterator[list[str]]:
    """Fit on 40,000 documents that each join 12 abstracts, with the union of their labels and 20% omitted."""
    data = read_development_half("ohsumed")
    featurizer = TFIDF().fit(data.corpus)
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(40_000), 12)
    joins = sparse.csr_array(
        (np.ones(len(rows), "f"), (rows, rng.integers(len(data.corpus), size=len(rows))))
    )
    counts = joins @ featurizer.count_words(data.corpus)
    corpus = Corpus.from_counts(counts, [f"term{column}" for column in range(counts.shape[1])])
    labels = (joins @ data.labels > 0) & (rng.random((40_000, data.labels.shape[1])) < 0.8)
    for model in (NBLR(), TextClassifier(TFIDF())):
        _, cpu_seconds = measure_cpu_time(model.fit, corpus, labels)
        yield [f"`{model.name}`", str(labels.shape[1]), f"{counts.nnz / 40_000:.0f}", f"{cpu_seconds:.0f}"]


def print_ablation(corpus_names: list[str]) -> None:
    columns = [score_variants(name) for name in corpus_names]
    rows = ([variant, *(column[variant] for column in columns)] for variant in columns[0])
    print_table(["Macro AUC (average precision)", *(f"`{name}`" for name in corpus_names)], rows)
    print()
    print_table(TOPIC_HEADER, map(measure_topics, corpus_names))


if __name__ == "__main__":
    if sys.argv[1:] == ["speed"]:
        print_table(["Model", "Labels", "Terms per document", "CPU seconds"], measure_speed())
    else:
        print_ablation(sys.argv[1].split(",") if len(sys.argv) > 1 else list(SPLIT_COUNTS))
