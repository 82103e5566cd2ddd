import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from clinical_topics.metrics.auc import compute_auc
from clinical_topics.study.classification.resamples import SplitPredictions
from clinical_topics.study.classification.scores import score_models
from helpers.simulated_results import make_resamples


def simulate_splits(split_count, row_count=200, **strengths):
    rng = np.random.default_rng(0)
    label_sets = (rng.random((split_count, row_count, 3)) < 0.4).astype(np.float32)
    return [
        SplitPredictions(
            y,
            np.arange(row_count),
            {name: shift * y + rng.normal(size=y.shape) for name, shift in strengths.items()},
        )
        for y in label_sets
    ]


def score_splits(splits, reference_models=()):
    return score_models(make_resamples(splits), reference_models)


def test_score_models_label_missing_from_a_seed_is_averaged_over_the_others():
    splits = simulate_splits(4, a=1, b=1)
    splits[1].y[:, 2] = 0
    scores = score_splits(splits)
    assert scores.macro_labels == ("0", "1", "2")
    assert scores.per_seed.filter(seed=1, model="a")["auc"].is_null().to_list() == [False, False, True, True]
    assert scores.auc.filter(model="a")["seeds"].to_list() == [4, 4, 3, 4]
    aucs = [compute_auc(split.y, split.scores["a"]) for split in splits]
    expected = np.nanmean(aucs, axis=0).mean()
    assert scores.auc.filter(model="a", label="macro")["auc"].item() == pytest.approx(expected)


def test_score_models_complete_macro_difference_has_the_nadeau_bengio_interval():
    splits = simulate_splits(6, a=1, b=1.2)
    aucs = np.array([[roc_auc_score(split.y, split.scores[model]) for split in splits] for model in "ab"])
    differences = aucs[0] - aucs[1]
    half_width = stats.t.ppf(0.975, 5) * differences.std(ddof=1) * (1 / 6 + 1 / 8) ** 0.5
    actual = score_splits(splits).comparisons.filter(label="macro")["low", "high"].row(0)
    np.testing.assert_allclose(actual, differences.mean() + np.array([-half_width, half_width]))


@pytest.mark.parametrize("split_count", [1, 10])
def test_winner_must_beat_every_other_model(split_count):
    def find_winner(**strengths):
        return score_splits(simulate_splits(split_count, **strengths)).winner()

    assert find_winner(weak=0.3, strong=2, medium=1) == "strong"
    assert find_winner(weak=0.3, strong=2, equal=2) is None
    assert find_winner(only=2) is None


def test_comparisons_labels_and_macro_are_separate_holm_families():
    table = score_splits(simulate_splits(5, a=1, b=1.2, c=2)).comparisons.sort("p")
    for is_in_family, family_size in ((pl.col("label") != "macro", 9), (pl.col("label") == "macro", 3)):
        smallest = table.filter(is_in_family).row(0, named=True)
        assert smallest["p_holm"] == pytest.approx(family_size * smallest["p"])


def test_score_models_single_split_interval_matches_delong():
    (split,) = simulate_splits(1, row_count=600, a=1)
    split.scores["copy"] = split.scores["a"]
    scores = score_splits([split])
    y = split.y[:, 0]
    label_scores = split.scores["a"][:, 0]
    is_concordant = label_scores[y == 1, None] > label_scores[y == 0]
    delong_error = (
        sum(is_concordant.mean(axis).var(ddof=1) / is_concordant.shape[1 - axis] for axis in (0, 1)) ** 0.5
    )
    row = scores.auc.row(0, named=True)
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * delong_error, rel=0.06)
    assert scores.comparisons.select("low", "high", "p_holm").unique().rows() == [(0, 0, 1)]


def test_score_models_single_positive_has_no_interval_or_winner():
    (split,) = simulate_splits(1, a=1, b=1)
    split.y[:, 0] = np.arange(200) == 0
    split.scores["a"][0, 0] = 9
    split.scores["b"][0, 0] = -9
    scores = score_splits([split])
    assert scores.auc.filter(label="0").select("auc", "low").rows() == [(1, None), (0, None)]
    assert scores.winner("0") is None


def test_score_models_reference_model_does_not_affect_other_models():
    splits = simulate_splits(10, weak=0.3, better=1, reference=2)
    scores = score_splits(splits, reference_models=["reference"])
    assert scores.winner() == scores.get_best_model() == "better"
    assert set(scores.reference_comparisons["better"]) == set(scores.reference_auc["model"]) == {"reference"}
    for split in splits:
        del split.scores["reference"]
    assert scores.comparisons.equals(score_splits(splits).comparisons)
    assert scores.auc.equals(score_splits(splits).auc)
