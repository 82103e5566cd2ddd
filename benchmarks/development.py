"""Score models on the development half of each labelled corpus, on which the defaults are chosen.

    python benchmarks/development.py hddm,lda tcga_reports,openi

The half is cut into 5 folds of 20% for testing. Each split validates on 10% and trains on the other 70%.
"""

import sys
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from common import DATA_DIRECTORY
from numpy.typing import NDArray
from printing import print_table

from clinical_topics import Corpus, TextClassifier
from clinical_topics.classifiers import Classifier
from clinical_topics.data import read_dataset
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.estimators.registry import get_featurizer_class
from clinical_topics.heads.linear import LinearHead
from clinical_topics.metrics.auc import compute_auc_and_auprc
from clinical_topics.model_selection.splitter import Split

CORPUS_NAMES = ("tcga_reports", "openi", "ohsumed", "mtsamples")
FOLD_COUNT = 5
_READ_OPTIONS: dict[str, dict[str, Any]] = {
    "tcga_reports": {"group": "patient_id", "labels": ["T1", "T2", "T3", "T4", "N0", "N1", "N2", "N3", "M1"]}
}
_MIN_POSITIVE_COUNT = 20  # A label with fewer in the half is dropped.


@dataclass(frozen=True)
class Score:
    """Macro AUC, macro average precision and CPU seconds, each a mean over the splits."""

    auc: float
    average_precision: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.auc:.3f} ({self.average_precision:.3f})"


@cache
def read_development_half(name: str) -> LabeledCorpus:
    """Read the rows of the corpus `name` whose patient id, or else document id, has an even CRC-32."""
    dataset = read_dataset(DATA_DIRECTORY / name / f"{name}.parquet", **_READ_OPTIONS.get(name, {}))
    ids = dataset.ids if dataset.groups is None else dataset.groups
    dataset = dataset[[zlib.crc32(str(identifier).encode()) % 2 == 0 for identifier in ids]]
    assert dataset.labels is not None
    columns = np.flatnonzero(np.nansum(dataset.labels.values, axis=0) >= _MIN_POSITIVE_COUNT)
    label_names = tuple(dataset.labels.names[column] for column in columns)
    return LabeledCorpus(Corpus(dataset.texts), dataset.labels.values[:, columns], label_names)


def make_splits(data: LabeledCorpus, split_count: int = FOLD_COUNT) -> list[Split]:
    """Split by a hash of the text, so copies share a set. These corpora have one text per patient."""
    tenths = data.corpus.text_hashes % (2 * FOLD_COUNT)
    offsets = ((tenths + 2 * fold) % (2 * FOLD_COUNT) for fold in range(split_count))
    return [Split(*map(np.flatnonzero, (offset > 2, offset == 2, offset < 2))) for offset in offsets]


def score_logits(labels: NDArray, logits: NDArray) -> NDArray[np.float64]:
    """Return the macro AUC and the macro average precision."""
    metrics = compute_auc_and_auprc(labels, logits, np.ones((len(labels), 1), np.uint8))
    return np.nanmean(metrics[:, 0], axis=1)


def score_splits(data: LabeledCorpus, splits: Iterable[Split], predict: Callable[[Split], NDArray]) -> Score:
    """Average the scores of `predict`, which returns the logits of a split's test rows."""
    results = []
    for split in splits:
        start_time = time.process_time()
        logits = predict(split)
        results.append([*score_logits(data.labels[split.test], logits), time.process_time() - start_time])
    return Score(*np.mean(results, axis=0).tolist())


def predict_from_features(features: Any, labels: NDArray, split: Split, head: Any = LinearHead) -> NDArray:
    """Fit `head` on `features`, which has a row for every text, and return the test rows' logits."""
    validation = features[split.validation], labels[split.validation]
    arrays = head.fit(features[split.train], labels[split.train], validation, 0)
    return head(arrays).compute_logits(features[split.test])


def score_classifier(classifier: Classifier, name: str, split_count: int = FOLD_COUNT) -> Score:
    """Fit and score `classifier` on each split of the development half of the corpus `name`."""
    data = read_development_half(name)

    def predict(split: Split) -> NDArray:
        validation = data.corpus[split.validation], data.labels[split.validation]
        classifier.fit(data.corpus[split.train], data.labels[split.train], validation=validation)
        return classifier.scores(data.corpus[split.test])

    return score_splits(data, make_splits(data, split_count), predict)


if __name__ == "__main__":
    corpus_names = sys.argv[2].split(",") if len(sys.argv) > 2 else list(CORPUS_NAMES)
    classifiers = (TextClassifier(get_featurizer_class(name)()) for name in sys.argv[1].split(","))
    rows = ([model.name, *(score_classifier(model, name) for name in corpus_names)] for model in classifiers)
    print_table(["Macro AUC (average precision)", *corpus_names], rows)
