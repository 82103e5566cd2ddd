"""Simulate studies with a known AUC, and print the coverage of their intervals and the false winner rate.

    python benchmarks/interval_coverage.py [STUDIES_PER_CELL]

`score_models` computes every interval and p-value. Each simulated study is passed to it as one label, so a
call scores a whole batch of studies, which have only their splits in common.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray
from printing import print_table
from scipy import stats

from clinical_topics.metrics import MACRO
from clinical_topics.metrics.statistics import ALPHA, Floats
from clinical_topics.study.classification.resamples import Resamples, SplitPredictions
from clinical_topics.study.classification.scores import Scores, score_models

AUCS = (0.7, 0.85, 0.95)
POSITIVE_COUNTS = (12, 25, 100)
AMPLE_POSITIVE_COUNT = 500
MIN_PATIENT_COUNT = 500
FOLD_COUNT = 10
BATCH_SIZE = 250
MODEL_CORRELATION = 0.5

Labels = NDArray[np.float32]
ScoreFunction = Callable[[Floats, Labels, Floats], Floats]


@dataclass(frozen=True)
class Design:
    """With one seed, every patient is in the fixed test set. With more, each seed tests a tenth."""

    seed_count: int
    stratified: bool = False

    @property
    def variance_method(self) -> str:
        return "bootstrap" if self.seed_count == 1 else "nadeau-bengio"

    def __str__(self) -> str:
        if self.seed_count == 1:
            return "Bootstrap"
        return f"{self.seed_count} seeds, stratified" if self.stratified else f"{self.seed_count} seeds"


DESIGNS = (Design(1), Design(2), Design(3), Design(5), Design(30), Design(5, True), Design(30, True))
MACRO_DESIGNS = (Design(1), Design(5), Design(30))
CELL_FORMATS = {
    "Coverage": "{coverage:.1%}",
    "False winners": "{false_winners:.1%}",
    "Mean width (needed width)": "{width:.3f} ({needed_width:.3f})",
    "No interval": "{no_interval:.1%}",
}


def compute_binormal_scores(noise: Floats, y: Labels, auc: Floats) -> Floats:
    """Shift the scores of all positives."""
    return noise + y * np.sqrt(2) * stats.norm.ppf(auc)


def compute_mixture_scores(noise: Floats, y: Labels, auc: Floats) -> Floats:
    """Rank a fraction of the positives first, and score the rest like negatives, as if never documented."""
    missed_fraction = 2 * (1 - auc)
    quantiles = stats.norm.cdf(noise)
    return np.where(y == 1, quantiles / missed_fraction, quantiles)


def draw_test_rows(design: Design, y: Labels, rng: np.random.Generator) -> list[NDArray[np.intp]]:
    """Draw each seed's test rows. Under stratification, every column of `y` has the same positives."""
    if design.seed_count == 1:
        return [np.arange(len(y))]
    test_rows = []
    for _ in range(design.seed_count):
        order = rng.permutation(len(y))
        if design.stratified:
            order = order[np.argsort(y[order, 0], kind="stable")]
        test_rows.append(order[rng.integers(FOLD_COUNT) :: FOLD_COUNT])
    return test_rows


def simulate_batch(
    design: Design,
    aucs: Floats,
    positive_counts: NDArray,
    compute_scores: ScoreFunction,
    rng: np.random.Generator,
) -> Scores:
    """Score two equally good, correlated models on independent labels, one per element of `aucs`."""
    patient_count = max(MIN_PATIENT_COUNT, 4 * positive_counts.max())
    y = (np.arange(patient_count)[:, None] < positive_counts).astype(np.float32)
    if not design.stratified:
        y = rng.permuted(y, axis=0)
    shared_noise = np.sqrt(MODEL_CORRELATION) * rng.normal(size=y.shape)
    scores = {}
    for model in ("first", "second"):
        noise = shared_noise + np.sqrt(1 - MODEL_CORRELATION) * rng.normal(size=y.shape)
        scores[model] = compute_scores(noise, y, aucs)
    splits = [
        SplitPredictions(y[rows], rows, {model: values[rows] for model, values in scores.items()})
        for rows in draw_test_rows(design, y, rng)
    ]
    labels = tuple(map(str, range(len(aucs))))
    resamples = Resamples.from_predictions(splits, labels, 1 / (FOLD_COUNT - 2), design.variance_method)
    return score_models(resamples, in_macro=np.ones(len(labels), bool))


def measure_cell(
    design: Design, auc: float, positive_count: int, compute_scores: ScoreFunction, study_count: int
) -> dict[str, float]:
    """Measure studies of one label."""
    rng = np.random.default_rng([design.seed_count, round(100 * auc), positive_count])
    batches = [
        simulate_batch(
            design, np.full(BATCH_SIZE, auc), np.full(BATCH_SIZE, positive_count), compute_scores, rng
        )
        for _ in range(-(-study_count // BATCH_SIZE))
    ]
    return summarise_studies(batches, pl.col("label") != MACRO, auc)


def measure_macro(design: Design, aucs: Floats, study_count: int) -> dict[str, float]:
    """Measure the macro-average of studies that have one label for each of POSITIVE_COUNTS."""
    rng = np.random.default_rng(design.seed_count)
    studies = [
        simulate_batch(design, aucs, np.array(POSITIVE_COUNTS), compute_mixture_scores, rng)
        for _ in range(study_count)
    ]
    return summarise_studies(studies, pl.col("label") == MACRO, aucs.mean())


def summarise_studies(batches: list[Scores], is_study: pl.Expr, auc: float) -> dict[str, float]:
    """Compute the rates among the studies that report an interval, or a p-value."""
    estimates = pl.concat(batch.auc for batch in batches).filter(is_study)
    intervals = estimates.drop_nulls("low")
    p_values = pl.concat(batch.comparisons for batch in batches).filter(is_study)["p"].drop_nulls().to_numpy()
    errors = np.abs(intervals["auc"].to_numpy() - auc)
    return {
        "coverage": np.mean((intervals["low"].to_numpy() <= auc) & (auc <= intervals["high"].to_numpy())),
        "width": np.mean((intervals["high"] - intervals["low"]).to_numpy()),
        "needed_width": 2 * np.quantile(errors, 1 - ALPHA),
        "false_winners": np.mean(p_values < ALPHA),
        "no_interval": 1 - intervals.height / estimates.height,
    }


def print_label_tables(compute_scores: ScoreFunction, study_count: int) -> None:
    rows = list(product((*POSITIVE_COUNTS, AMPLE_POSITIVE_COUNT), AUCS))
    cells = {
        (positive_count, auc, design): measure_cell(design, auc, positive_count, compute_scores, study_count)
        for (positive_count, auc), design in product(rows, DESIGNS)
    }
    for title, cell_format in CELL_FORMATS.items():
        print(f"\n{title}, {compute_scores.__name__}\n")
        print_table(
            ["Positives", "True AUC", *map(str, DESIGNS)],
            ([*row, *(cell_format.format(**cells[*row, design]) for design in DESIGNS)] for row in rows),
        )


def print_macro_table(study_count: int) -> None:
    rows = []
    for aucs, design in product((AUCS, AUCS[::-1]), MACRO_DESIGNS):
        cell = measure_macro(design, np.array(aucs), study_count)
        rows.append(
            [
                ", ".join(map(str, aucs)),
                design,
                *(cell_format.format(**cell) for cell_format in CELL_FORMATS.values()),
            ]
        )
    print("\nMacro-average\n")
    print_table(["True AUCs", "Design", *CELL_FORMATS], rows)


if __name__ == "__main__":
    studies_per_cell = int(sys.argv[1]) if sys.argv[1:] else 4000
    for score_function in (compute_binormal_scores, compute_mixture_scores):
        print_label_tables(score_function, studies_per_cell)
    print_macro_table(studies_per_cell // 8)
