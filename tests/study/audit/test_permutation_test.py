import numpy as np
import pytest

from clinical_topics.metrics.auc import compute_auc
from clinical_topics.study.audit.permutation_test import compute_null_standard_error


def test_compute_null_standard_error_equals_permutation_standard_deviation():
    rng = np.random.default_rng(0)
    y = (rng.random((80, 1)) + 0.3 * rng.random((80, 3)) > 0.9).astype(float)
    scores = (rng.random((80, 1)) + rng.random((80, 3))).round(1)
    permuted_aucs = [compute_auc(rng.permutation(y), scores).mean() for _ in range(1000)]
    assert compute_null_standard_error(y, scores) == pytest.approx(np.std(permuted_aucs), rel=0.07)
