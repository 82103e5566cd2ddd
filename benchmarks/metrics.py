"""Time the AUC and ROC functions against scikit-learn on one thread, and compare their values.

python benchmarks/metrics.py
"""

import numpy as np
from common import measure_cpu_time
from printing import print_table
from sklearn import metrics

from clinical_topics.metrics.auc import compute_auc, compute_auc_and_auprc
from clinical_topics.metrics.statistics import resample_groups
from clinical_topics.study.classification.curves import compute_true_positive_rates

ROW_COUNT = 4000
REPEAT_COUNT = 2000

rng = np.random.default_rng(0)
y = (rng.random((ROW_COUNT, REPEAT_COUNT)) < 0.1).astype(np.float32)
scores = (rng.normal(size=y.shape) + y).round(2)  # Rounding creates ties.
weights = resample_groups(np.arange(ROW_COUNT), REPEAT_COUNT, seed=0)
columns = list(zip(y.T, scores.T, strict=True))
CASES = {  # Our function, then scikit-learn's.
    "AUC and AUPRC of 2,000 bootstrap samples": (
        lambda: compute_auc_and_auprc(y[:, :1], scores[:, :1], weights)[..., 0],
        lambda: [
            [metric(*columns[0], sample_weight=sample_weight) for sample_weight in weights.T]
            for metric in (metrics.roc_auc_score, metrics.average_precision_score)
        ],
    ),
    "2,000 AUCs": (
        lambda: compute_auc(y, scores),
        lambda: [metrics.roc_auc_score(*pair) for pair in columns],
    ),
    "2,000 ROC curves at 101 points": (
        lambda: [compute_true_positive_rates(*pair) for pair in columns],
        lambda: [np.interp(np.arange(101) / 100, *metrics.roc_curve(*pair)[:2]) for pair in columns],
    ),
}


def measure_case(name: str) -> list[str]:
    actual, seconds = measure_cpu_time(CASES[name][0])
    expected, library_seconds = measure_cpu_time(CASES[name][1])
    return [
        name,
        f"{seconds:.3f}",
        f"{library_seconds:.2f}",
        f"{np.abs(np.subtract(actual, expected)).max():.0e}",
    ]


if __name__ == "__main__":
    _, load_seconds = measure_cpu_time(compute_auc_and_auprc, y[:9, :1], scores[:9, :1], weights[:9])
    print(f"Loading the kernel: {load_seconds:.2f} s\n")
    print_table(
        ["Computation", "CPU seconds", "scikit-learn", "Largest difference"], map(measure_case, CASES)
    )
