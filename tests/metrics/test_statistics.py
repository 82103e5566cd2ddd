import numpy as np
import polars as pl
from scipy import stats

from clinical_topics.metrics.auc import compute_auc
from clinical_topics.metrics.statistics import adjust_holm, summarise_resplits
from clinical_topics.model_selection import GroupSampler


def estimate_resplits(values, test_to_train_ratio):
    return summarise_resplits(values, test_to_train_ratio).estimate_columns()


def test_summarise_resplits_counts_only_defined_values():
    values = np.array(
        [[0.7, 0.6, np.nan], [0.8, np.nan, np.nan], [np.nan, np.nan, np.nan], [0.9, np.nan, np.nan]]
    )
    estimate = estimate_resplits(values, 1 / 8)
    half_width = 4.302653 * 0.1 * (1 / 3 + 1 / 8) ** 0.5
    np.testing.assert_allclose(estimate.value, [0.8, 0.6, np.nan])
    np.testing.assert_allclose(
        estimate.compute_interval(),
        [[0.8 - half_width, np.nan, np.nan], [0.8 + half_width, np.nan, np.nan]],
        1e-6,
    )


def test_compute_p_value_zero_variance_uses_sign_test():
    differences = np.array([[0.3 - 0.2, 0, 0.1], [0.2 - 0.1, 0, np.nan]])
    np.testing.assert_allclose(estimate_resplits(differences, 1 / 8).compute_p_value(), [0.5, 1, np.nan])
    assert estimate_resplits(np.full((30, 1), 0.1), 1 / 8).compute_p_value() == 0.5**29


def test_adjust_holm_steps_down_and_skips_nan():
    adjusted = adjust_holm(np.array([[0.01, 0.04, np.nan], [0.03, 0.005, 0.9]]))
    np.testing.assert_allclose(adjusted, [[0.04, 0.09, np.nan], [0.09, 0.025, 0.9]])


def simulate_auc_differences(rng, splits, strengths, row_count=300):
    """Return, per split, the difference in a nearest-mean classifier's AUC between two feature sets."""
    y = rng.random(row_count) < 0.5
    aucs = []
    for strength in strengths:
        x = rng.normal(size=(row_count, 5)) + strength * y[:, None]
        scores = [
            x[split.test] @ ((y[split.train] - y[split.train].mean()) @ x[split.train]) for split in splits
        ]
        aucs.append(compute_auc(np.transpose([y[split.test] for split in splits]), np.transpose(scores)))
    return aucs[0] - aucs[1]


def test_summarise_resplits_controls_type_i_error_and_detects_a_difference():
    rng = np.random.default_rng(0)
    sampler = GroupSampler(np.arange(300), pl.Series(map(str, range(300))))
    splits = [sampler.draw_split(seed) for seed in range(30)]
    equal = np.transpose([simulate_auc_differences(rng, splits, (0.4, 0.4)) for _ in range(300)])
    unequal = np.transpose([simulate_auc_differences(rng, splits, (0.8, 0.3)) for _ in range(20)])
    assert (stats.ttest_1samp(equal, 0).pvalue < 0.05).mean() > 0.25
    assert (estimate_resplits(equal, 1 / 8).compute_p_value() < 0.05).mean() < 0.07
    assert (estimate_resplits(unequal, 1 / 8).compute_p_value() < 0.05).mean() >= 0.9
