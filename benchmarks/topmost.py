"""Compare ETM and SawETM with TopMost's, by the time to reach the same completion perplexity.

    pip install --no-deps --target DIRECTORY topmost==1.0.2
    PYTHONPATH=DIRECTORY python benchmarks/topmost.py etm sawetm [--corpus 20ng_bow] [--epochs 200]

Both libraries train on one thread and are timed in CPU seconds. TopMost is scored every 5 epochs, untimed,
and is credited with its best score, although it has no early stopping.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import Mock

import numpy as np
import torch
from common import get_text_settings, measure_cpu_time, read_corpus
from printing import print_table
from torch.utils.data import DataLoader

from clinical_topics import Corpus
from clinical_topics.estimators.registry import get_featurizer_class
from clinical_topics.topics.measures import completion_perplexity
from clinical_topics.topics.variational.word_space import compute_lsa_vectors

SIZES = {"etm": 64, "sawetm": [16, 32, 64]}
HEADER = ["Corpus", "Model", "Run", "Completion perplexity", "CPU s", "Share of TopMost's time to its best"]


class Score(NamedTuple):
    seconds: float
    perplexity: float


def build_topmost_network(name: str, counts: Any) -> tuple[Any, Any]:
    """Return TopMost's network and trainer class for the model `name`."""
    sys.path.append(sys.path.pop(0))  # This file has the package's name.
    sys.modules |= {"torchvision.datasets.utils": Mock(), "fastopic": Mock()}  # For downloads and FASTopic.
    import topmost

    if name == "sawetm":
        return topmost.SawETM(counts.shape[1], SIZES[name]), topmost.HierarchicalTrainer
    # Without pretrained word vectors it would keep random ones, so it gets those that `ETM` starts from.
    vectors = compute_lsa_vectors(counts, 200)
    network = topmost.ETM(counts.shape[1], num_topics=SIZES[name], pretrained_WE=vectors, train_WE=True)
    return network, topmost.BasicTrainer


def wrap_trainer(trainer: Any, vocabulary_model: Any) -> Any:
    """Expose the finest level of TopMost's model as `completion_perplexity` expects."""

    def select_finest(levels: Any) -> np.ndarray:
        return levels[-1] if levels.dtype == object else levels

    def infer_mixture(counts: Any) -> np.ndarray:
        theta = select_finest(trainer.test(torch.tensor(counts.toarray())))
        theta = np.nan_to_num(theta, nan=1)  # Its ETM divides an empty document by its length.
        return theta / theta.sum(axis=1, keepdims=True)

    attributes = {key: getattr(vocabulary_model, key) for key in ("term_counter_", "vocabulary_", "words_")}
    components = select_finest(trainer.get_beta()) + 1e-12
    return SimpleNamespace(mixture=infer_mixture, components_=components, **attributes)


def train_topmost(model: Any, training: Corpus, test: Corpus, epochs: int) -> dict[int, Score]:
    """Run TopMost's trainer for the counterpart of the fitted `model`, and return the scores by epoch."""
    counts = model.count_words(training)
    rows = torch.tensor(counts[np.diff(counts.indptr) > 0].toarray())
    network, trainer_class = build_topmost_network(model.name, counts)
    scores = {}
    epoch_seconds = []

    class TimedDataLoader(DataLoader):
        def __iter__(self) -> Iterator[Any]:
            start_time = time.process_time()
            yield from super().__iter__()
            epoch_seconds.append(time.process_time() - start_time)
            epoch = len(epoch_seconds)
            if epoch % 5 == 0 or epoch == epochs:
                scores[epoch] = Score(
                    sum(epoch_seconds), completion_perplexity(wrap_trainer(trainer, model), test)
                )
                print(model.name, f"epoch {epoch}: {scores[epoch]}", file=sys.stderr)

    batches = TimedDataLoader(rows, batch_size=200, shuffle=True)  # As in TopMost's data sets.
    dataset = SimpleNamespace(train_data=rows, train_dataloader=batches, vocab=model.words_)
    trainer = trainer_class(network, dataset, epochs=epochs)
    trainer.train()
    return scores


def compare_model(name: str, corpus_name: str, epochs: int) -> Iterator[list[Any]]:
    corpus, is_training, vocabulary = read_corpus(corpus_name)
    training = corpus[is_training]
    test = corpus[~is_training]

    def fit_model(**parameters: Any) -> tuple[Any, Score]:
        model = get_featurizer_class(name)(
            SIZES[name], **get_text_settings(vocabulary), device="cpu", **parameters
        )
        return model, Score(measure_cpu_time(model.fit, training)[1], completion_perplexity(model, test))

    warm_up_model, _ = fit_model(steps=2)  # Counts the words and loads the code, untimed.
    torch.manual_seed(0)
    scores = train_topmost(warm_up_model, training, test, epochs)
    best_epoch = min(scores, key=lambda epoch: scores[epoch].perplexity)
    runs = {
        f"TopMost, {epochs} epochs": scores[epochs],
        f"TopMost at its best, epoch {best_epoch}": scores[best_epoch],
        "Ours, `kl_weight=1`": fit_model(kl_weight=1)[1],
        "Ours, defaults": fit_model()[1],
    }
    for run, (seconds, perplexity) in runs.items():
        time_ratio = seconds / scores[best_epoch].seconds
        yield [
            f"`{corpus_name}`",
            f"`{name}`",
            run,
            f"{perplexity:.1f}",
            f"{seconds:.1f}",
            f"{time_ratio:.3f}",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=SIZES)
    parser.add_argument("--corpus", default="20ng_bow")
    parser.add_argument("--epochs", type=int, default=200, help="TopMost's default is 200")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Denormal probabilities would otherwise slow TopMost's dense products.
    tables = (compare_model(name, options.corpus, options.epochs) for name in options.models)
    print_table(HEADER, (row for table in tables for row in table))
