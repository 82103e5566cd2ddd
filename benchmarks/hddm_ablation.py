"""Measure what each part of HDDM adds to prediction, fit and coherence, on a corpus's development half.

python benchmarks/hddm_ablation.py CORPUS SPLIT_COUNT [MODEL ...]
"""

import sys
import time
from collections.abc import Iterator

import numpy as np
from development import make_splits, predict_from_features, read_development_half, score_logits
from printing import print_table
from topic_models import TomotopyLDA, compute_perplexity

from clinical_topics import HDDM, LDA
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.model_selection.splitter import Split
from clinical_topics.topics import TopicModel, measures

MODELS = {
    "hddm": HDDM(),
    "no-anchors": HDDM(anchors=False),
    "no-ladder": HDDM(ladder=False),
    "neither-224": HDDM((32, 64, 128), anchors=False, projection=False),
    "lda-256": LDA(256),
    "tomotopy-208": TomotopyLDA(208, sweeps=1000),
}
HEADER = ["Model", "AUC", "Average precision", "Perplexity", "NPMI", "C_V", "Top term", "Fit, CPU s"]
FORMATS = [".3f", ".3f", ".1f", ".3f", ".2f", ".2f", ".0f"]


def score_features(model: TopicModel, data: LabeledCorpus, split: Split) -> list[float]:
    logits = predict_from_features(np.cbrt(model.transform(data.corpus)), data.labels, split)
    return score_logits(data.labels[split.test], logits).tolist()


def measure_model(name: str, data: LabeledCorpus, split: Split) -> Iterator[tuple[str, list[float]]]:
    """Fit the model `name`, and yield its figures. "no-projection" reuses the fit of "hddm"."""
    start_time = time.process_time()
    model = MODELS[name].fit(data.corpus[split.train], validation=data.corpus[split.validation])
    cpu_seconds = time.process_time() - start_time
    quality = measures.topic_quality(model, data.corpus)[-1]
    top_term_probability = np.median(model.components_[-quality.topics :].max(axis=1))
    perplexity = compute_perplexity(model, data.corpus[split.test])
    figures = [perplexity, quality.npmi, quality.c_v, top_term_probability, cpu_seconds]
    yield name, score_features(model, data, split) + figures
    if name == "hddm":
        arrays = {key: array for key, array in model.arrays_.items() if key != "term_weights"}
        model.set_fitted_state(model.words_, arrays)
        yield "no-projection", score_features(model, data, split) + figures


def compare_models(corpus_name: str, split_count: int, model_names: list[str]) -> Iterator[list[str]]:
    data = read_development_half(corpus_name)
    HDDM(2, steps=1).fit(data.corpus)  # Tokenises, and loads the compiled code.
    for name in model_names:
        results = [dict(measure_model(name, data, split)) for split in make_splits(data, split_count)]
        for label in results[0]:
            means = np.mean([result[label] for result in results], axis=0)
            yield [label, *map(format, means, FORMATS, strict=True)]


if __name__ == "__main__":
    print_table(HEADER, compare_models(sys.argv[1], int(sys.argv[2]), sys.argv[3:] or list(MODELS)))
