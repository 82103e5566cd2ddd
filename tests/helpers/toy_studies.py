"""Small generated datasets, and studies that run without the command line."""

import numpy as np
import polars as pl

from clinical_topics.config import Config
from clinical_topics.data import Dataset, Labels, Source
from clinical_topics.study import collect_results, open_folder, plan_study, run_study
from clinical_topics.study.classification.fit_job import fit_and_score
from clinical_topics.study.jobs import FitId

LABEL_WORDS = [["wheeze", "sputum", "cough"], ["troponin", "angina", "stent"], ["dialysis", "urea", "anuria"]]
FILLER_WORDS = [f"word{index}" for index in range(60)]
TINY_CONFIG = Config(models={"lda": {"topics": 8, "sweeps": 200}})


def make_toy_dataset(row_count=300, names=("lung", "heart", "kidney"), **source):
    """Return two notes per patient. A positive label raises the frequency of its `LABEL_WORDS`."""
    rng = np.random.default_rng(0)
    labels = (rng.random((row_count, len(names))) < 0.35).astype(np.float32)
    texts = []
    for row in labels:
        label_words = [
            rng.choice(LABEL_WORDS[column % 3], rng.poisson(0.5 + 3 * value))
            for column, value in enumerate(row)
        ]
        texts.append(" ".join(np.concatenate([rng.choice(FILLER_WORDS, 12), *label_words])))
    return Dataset(
        ids=pl.Series("doc_id", np.arange(row_count)),
        texts=pl.Series(texts),
        source=Source("toy.csv", **source),
        groups=pl.Series("patient_id", np.arange(row_count) // 2),
        labels=Labels("multi-label", tuple(names), labels),
    )


def run_toy_study(
    dataset, output_directory, models=("tfidf",), seeds=2, config=TINY_CONFIG, jobs=1, floors=False, **options
):
    """Return the results, and the (model, seed) pairs that were not cached."""
    study = plan_study(dataset, models, seeds, config, floors=floors, **options)
    updates = []
    with open_folder(output_directory, study) as directory:
        run_study(directory, jobs, updates.append)
        return collect_results(directory), [(fit_id.model, fit_id.seed) for fit_id in updates[0].pending]


def score_model(study, name, seed=0):
    """Fit the model `name` on one split of `study`, and return its outputs for the test set."""
    classifier = study.estimators[name].clone_with_seed(seed)
    return fit_and_score(FitId(name, seed), classifier, study.corpus, study.labels, study.splits[seed])
