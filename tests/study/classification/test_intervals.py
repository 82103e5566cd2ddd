import numpy as np
import pytest
from scipy import stats

from clinical_topics.study.classification.resamples import SplitPredictions
from clinical_topics.study.classification.scores import score_models
from helpers.simulated_results import make_resamples


def score_splits(y, scores, test_sets):
    """Return each label's row of the AUC table."""
    splits = [SplitPredictions(y[rows], rows, {"model": scores[rows]}) for rows in test_sets]
    return score_models(make_resamples(splits)).auc[:-1]


def simulate_studies(auc, positive_count, seed_count, patient_count=300, study_count=500):
    """Simulate binormal scores, with each label as an independent study."""
    rng = np.random.default_rng(0)
    y = np.tile(np.arange(patient_count)[:, None] < positive_count, study_count)
    y = rng.permuted(y, axis=0).astype(np.float32)
    scores = rng.normal(size=y.shape) + y * np.sqrt(2) * stats.norm.ppf(auc)
    test_sets = [rng.permutation(patient_count)[: patient_count // 10] for _ in range(seed_count)]
    return score_splits(y, scores, test_sets if seed_count > 1 else [np.arange(patient_count)])


@pytest.mark.parametrize("seed_count", [1, 3, 30])
@pytest.mark.parametrize("positive_count", [12, 25])
def test_auc_interval_few_events_covers_the_true_auc(positive_count, seed_count):
    table = simulate_studies(0.95, positive_count, seed_count).drop_nulls("low")
    assert ((table["low"] <= 0.95) & (table["high"] >= 0.95)).mean() >= 0.93


@pytest.mark.parametrize(("seed_count", "max_ratio"), [(1, 1.1), (30, 1.2)])
def test_auc_interval_ample_events_has_about_the_required_width(seed_count, max_ratio):
    table = simulate_studies(0.85, 500, seed_count, patient_count=1500, study_count=300)
    required_width = 2 * 1.96 * table["auc"].std()
    assert required_width * 0.9 < (table["high"] - table["low"]).mean() < required_width * max_ratio


def test_auc_interval_two_seeds_that_agree_has_the_width_of_its_sample_size():
    rng = np.random.default_rng(0)
    y = np.tile(np.arange(100) < 9, 2)[:, None].astype(np.float32)
    scores = np.tile(rng.normal(size=100), 2)[:, None] + 1.7 * y
    row = score_splits(y, scores, [np.arange(100), np.arange(100, 200)]).row(0, named=True)
    assert row["low"] < row["auc"] - 0.1 and row["high"] > row["auc"] + 0.03


def test_auc_interval_perfect_ranking_is_not_certain():
    y = (np.arange(200) < 12)[:, None].astype(np.float32)
    row = score_splits(y, y.astype(float), [np.arange(200)]).row(0, named=True)
    assert row["auc"] == row["high"] == 1
    assert 0.8 < row["low"] < 0.92


def test_class_sizes_repeated_rows_and_patients_count_once():
    y = np.float32([[1], [1], [1], [1], [0], [0]])
    split = SplitPredictions(y, np.array([0, 0, 1, 1, 2, 3]), {})
    sizes = make_resamples([split, split, split]).class_sizes
    np.testing.assert_allclose([sizes.positives, sizes.negatives], 2)


def test_auc_interval_small_classes_of_one_band_give_the_same_limit():
    y = (np.arange(2000)[:, None] < np.arange(6, 11)).astype(np.float32)
    assert score_splits(y, y.astype(float), [np.arange(2000)])["low"].round(3).n_unique() == 1


def test_auc_interval_model_fitted_to_random_labels_covers_chance():
    """The model is a nearest-mean classifier, and each label is an independent study."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 300))
    y = rng.permuted(np.tile(np.arange(200)[:, None] < 100, 2000), axis=0).astype(np.float32)
    splits = []
    for _ in range(30):
        test, _, train = np.split(rng.permutation(200), [20, 40])
        scores = features[test] @ features[train].T @ (y[train] - y[train].mean(axis=0))
        splits.append(SplitPredictions(y[test], test, {"model": scores}))
    table = score_models(make_resamples(splits)).auc[:-1]
    assert 0.94 <= ((table["low"] <= 0.5) & (table["high"] >= 0.5)).mean() <= 0.975
