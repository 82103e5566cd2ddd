import numpy as np
import pytest

from clinical_topics import load
from clinical_topics.classifiers.thresholds import compute_default_thresholds, compute_operating_thresholds
from helpers.toy_explanations import fit_toy_predictor


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((123, 877, 500), 0.12),
        ((9_877, 123, 0), 0.988),
        ((0, 1_000, 0), 0.011),
        ((3, 997, 0), 0.011),
        ((997, 3, 0), 0.989),
        ((2, 8, 0), 0.5),
        ((0, 0, 5), 0.5),
    ],
)
def test_compute_default_thresholds_gives_prevalence_without_small_cells(counts, expected):
    assert compute_default_thresholds(np.repeat([1, 0, np.nan], counts)[:, None]).tolist() == [expected]


def test_review_thresholds_after_load_equal_training_prevalences(tmp_path):
    fit_toy_predictor().save(tmp_path / "predictor")
    assert load(tmp_path / "predictor").review_thresholds_.tolist() == [0.1, 0.3]


def test_operating_thresholds_equal_no_validation_probability_and_need_11_rows():
    y = np.column_stack([np.arange(100) < 19, np.arange(100) < 10]).astype(np.float32)
    probabilities = np.random.default_rng(0).random(y.shape)
    thresholds = compute_operating_thresholds(y, probabilities)
    assert np.isnan(thresholds).tolist() == [[False, True], [False, False]]
    second_lowest = np.sort(probabilities[:19, 0])[1]
    assert 1e-6 < abs(thresholds[0, 0] - second_lowest) < 0.002
