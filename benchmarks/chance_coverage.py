"""Fit TF-IDF on labels that the notes hardly predict, and print the coverage of the AUC's intervals.

    python benchmarks/chance_coverage.py [DATASETS_PER_CELL]

Each label of a dataset counts as one study. Two models read independent notes of the same patients.
"""

import sys
from itertools import product

import numpy as np
import polars as pl
from interval_coverage import CELL_FORMATS, summarise_studies
from printing import print_table

from clinical_topics import TFIDF, TextClassifier
from clinical_topics.metrics import MACRO
from clinical_topics.model_selection import GroupSampler
from clinical_topics.study.classification.resamples import Resamples, SplitPredictions
from clinical_topics.study.classification.scores import score_models
from clinical_topics.text import Corpus

PATIENT_COUNT = 200
LABELS = tuple(map(str, range(25)))
SEED_COUNTS = (10, 30)
WORDS = np.array(["zq" + "".join(letters) for letters in product("bcdfghk", repeat=3)])
NOTE_LENGTH = 30
# The weight of each model's notes in a label, and the rows per patient.
CELLS = {
    "Random labels": (0, 1),
    "Random labels, every note copied": (0, 2),
    "Weak signal": (1, 1),
}


def fit_studies(signal: float, copy_count: int, seed: int) -> list[SplitPredictions]:
    """Generate one dataset, and return each split's test scores."""
    rng = np.random.default_rng(seed)
    word_indices = rng.integers(len(WORDS), size=(2, PATIENT_COUNT, NOTE_LENGTH))
    word_effects = rng.normal(size=(2, len(WORDS), len(LABELS))) / np.sqrt(NOTE_LENGTH)
    risks = sum(
        effects[indices].sum(axis=1) for effects, indices in zip(word_effects, word_indices, strict=True)
    )
    risks = signal * risks + rng.normal(size=(PATIENT_COUNT, len(LABELS)))
    y = np.tile(risks > np.quantile(risks, 0.6, axis=0), (copy_count, 1)).astype(np.float32)
    corpora = {
        model: Corpus([" ".join(words) for words in WORDS[indices]] * copy_count)
        for model, indices in zip(("first", "second"), word_indices, strict=True)
    }
    sampler = GroupSampler.from_corpus(corpora["first"], y)
    splits = []
    for split in map(sampler.draw_split, range(max(SEED_COUNTS))):
        scores = {}
        for model, corpus in corpora.items():
            validation = corpus[split.validation], y[split.validation]
            classifier = TextClassifier(TFIDF()).fit(
                corpus[split.train], y[split.train], validation=validation
            )
            scores[model] = classifier.scores(corpus[split.test])
        splits.append(SplitPredictions(y[split.test], split.test, scores))
    return splits


def measure_cell(name: str, dataset_count: int) -> list[list[object]]:
    """Return a table row per seed count. With a signal, the true AUC is the mean over all studies."""
    signal, copy_count = CELLS[name]
    first_seed = list(CELLS).index(name) * dataset_count
    datasets = [fit_studies(signal, copy_count, first_seed + index) for index in range(dataset_count)]
    is_study = pl.col("label") != MACRO
    rows = []
    for seed_count in SEED_COUNTS:
        batches = [
            score_models(Resamples.from_predictions(splits[:seed_count], LABELS, 1 / 8, "nadeau-bengio"))
            for splits in datasets
        ]
        mean_auc = np.mean([batch.auc.filter(is_study)["auc"] for batch in batches])
        cell = summarise_studies(batches, is_study, float(mean_auc) if signal else 0.5)
        rows.append(
            [
                name,
                seed_count,
                f"{mean_auc:.3f}",
                *(cell_format.format(**cell) for cell_format in CELL_FORMATS.values()),
            ]
        )
    return rows


if __name__ == "__main__":
    datasets_per_cell = int(sys.argv[1]) if sys.argv[1:] else 20
    print_table(
        ["Data", "Seeds", "Mean AUC", *CELL_FORMATS],
        [row for name in CELLS for row in measure_cell(name, datasets_per_cell)],
    )
