"""Time the logistic head's solver on one thread, and print a table.

python benchmarks/heads.py dense|sparse [SOLVER ...]   against scikit-learn's solvers, on OHSUMED
python benchmarks/heads.py preconditioner [ROWS]       with and without the low-rank preconditioner
"""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from common import DATA_DIRECTORY, measure_cpu_time
from numpy.typing import NDArray
from printing import print_table
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from clinical_topics.data import read_dataset
from clinical_topics.heads import logistic_solver
from clinical_topics.heads.logistic import MultiLabelLogisticRegression, compute_default_cs
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.threads import limit_threads

type Subset = tuple[Any, NDArray]
OHSUMED_PATH = DATA_DIRECTORY / "ohsumed" / "ohsumed.parquet"
ABSTRACTS_PER_DOCUMENT = 4


def split_rows(row_count: int, rng: np.random.Generator) -> list[NDArray]:
    return np.split(rng.permutation(row_count), [row_count * 8 // 10, row_count * 9 // 10])


def build_subsets(layout: str) -> list[Subset]:
    """Return training, validation and test sets of TF-IDF, or of 224 correlated, skewed dense columns."""
    dataset = read_dataset(OHSUMED_PATH)
    rng = np.random.default_rng(0)
    subsets = split_rows(len(dataset), rng)
    tfidf = TfidfVectorizer(min_df=2, stop_words="english", sublinear_tf=True, dtype=np.float32)
    X = tfidf.fit(dataset.texts.gather(subsets[0])).transform(dataset.texts)
    if layout == "dense":
        scores = TruncatedSVD(128, n_iter=2, random_state=0).fit(X[subsets[0]]).transform(X)
        X = np.hstack([scores[:, :k] @ rng.normal(size=(k, k)) for k in (32, 64, 128)]).clip(0)
        X = StandardScaler().fit(X[subsets[0]]).transform(X).astype(np.float32)
    return [(X[rows], dataset.labels.values[rows]) for rows in subsets]


def build_large_subsets(row_count: int | str = 20_000) -> list[Subset]:
    """Return TF-IDF with `row_count` training documents, each of which joins abstracts of one subset."""
    dataset = read_dataset(OHSUMED_PATH)
    rng = np.random.default_rng(0)
    counts = sparse.csr_array(CountVectorizer(min_df=2, stop_words="english").fit_transform(dataset.texts))
    tfidf = TfidfTransformer(sublinear_tf=True).fit(counts)
    document_counts = np.array([8, 1, 1]) * int(row_count) // 8
    subsets = []
    for rows, document_count in zip(split_rows(len(dataset), rng), document_counts, strict=True):
        samples = rng.choice(rows, (ABSTRACTS_PER_DOCUMENT, document_count))
        X = tfidf.transform(sum(counts[sample] for sample in samples)).astype(np.float32)
        subsets.append((X, dataset.labels.values[samples].max(axis=0)))
    return subsets


def fit_head(training: Subset, validation: Subset) -> tuple[float, NDArray]:
    model = MultiLabelLogisticRegression().fit(*training, validation=validation)
    return model.C_, model.coef_


def fit_scikit_learn(solver: str, training: Subset, validation: Subset) -> tuple[float, NDArray]:
    """Search the same grid, warm-starting each label from its solution at the previous C."""
    X, y = training
    models = [LogisticRegression(solver=solver, max_iter=1000, warm_start=True) for _ in y.T]
    path = []
    for C in compute_default_cs(X):
        for model, column in zip(models, y.T, strict=True):
            model.set_params(alpha=1 / C).fit(X, column)
        path.append((C, np.vstack([model.coef_ for model in models])))
    return max(path, key=lambda solution: score_coefficients(solution[1], validation).mean())


def fit_to_convergence(C: float, training: Subset) -> NDArray:
    model = LogisticRegression(alpha=1 / C, solver="newton-cg", tol=1e-8)
    X = training[0].astype(np.float64)
    return np.vstack([model.fit(X, column).coef_ for column in training[1].T])


def score_coefficients(coef: NDArray, subset: Subset) -> NDArray:
    return compute_auc(subset[1], subset[0] @ coef.T)


def compare_solvers(subsets: list[Subset], solvers: list[str]) -> Iterator[list[str]]:
    training, validation, test = subsets
    reference_aucs = None
    methods = {"Our solver": fit_head} | {name: partial(fit_scikit_learn, name) for name in solvers}
    for name, method in methods.items():
        (C, coef), seconds = measure_cpu_time(method, training, validation)
        aucs = score_coefficients(coef, test)
        if reference_aucs is None:
            reference_aucs = score_coefficients(fit_to_convergence(C, training), test)
        largest_gap = abs(aucs - reference_aucs).max()
        yield [name, f"{seconds:.2f}", f"{C:.3g}", f"{aucs.mean():.4f}", f"{largest_gap:.4f}"]


def compare_preconditioners(subsets: list[Subset]) -> Iterator[list[str]]:
    training, validation, test = subsets
    for name, threshold in {"Low-rank": 0, "Diagonal": np.inf}.items():
        with patch.object(logistic_solver, "MIN_NONZERO_COUNT", threshold):
            (C, coef), seconds = measure_cpu_time(fit_head, training, validation)
        yield [name, f"{seconds:.2f}", f"{C:.3g}", f"{score_coefficients(coef, test).mean():.4f}"]


def main(mode: str, *arguments: str) -> None:
    subsets = build_large_subsets(*arguments) if mode == "preconditioner" else build_subsets(mode)
    X, y = subsets[0]
    print(f"{X.shape[0]:,} rows, {X.shape[1]:,} columns, {X.size:,} stored values, {y.shape[1]} labels\n")
    header = ["Method", "Seconds", "Chosen C", "Test macro AUC"]
    if mode == "preconditioner":
        print_table(header, compare_preconditioners(subsets))
    else:
        print_table([*header, "Largest gap"], compare_solvers(subsets, list(arguments or ["lbfgs"])))


if __name__ == "__main__":
    with limit_threads(1):
        main(*sys.argv[1:])
