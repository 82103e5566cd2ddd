"""Thresholds equal the standard library's quantiles, and meet their targets on new patients."""

import statistics

import numpy as np
import pytest

from clinical_topics.errors import InputError
from clinical_topics.metrics.thresholds import DEFAULT_TARGETS, OperatingTargets, select_thresholds
from helpers.simulated_results import simulate_probabilities


def test_select_thresholds_unknown_outcomes_equal_exclusive_quantiles_of_known_rows():
    y, p = simulate_probabilities()
    y[::7] = np.nan
    thresholds = select_thresholds(y[:, None], p[:, None], OperatingTargets(0.8, 0.95))
    expected = [statistics.quantiles(p[y == 1], n=20)[3], statistics.quantiles(p[y == 0], n=20)[18]]
    assert thresholds[:, 0] == pytest.approx(expected)


def test_select_thresholds_twenty_events_meet_targets_on_average():
    probabilities = np.random.default_rng(0).random((40, 4000))
    y = np.broadcast_to(np.arange(40)[:, None] % 2, probabilities.shape)
    sensitive, specific = select_thresholds(y, probabilities, DEFAULT_TARGETS)
    assert [1 - sensitive.mean(), specific.mean()] == pytest.approx([0.9, 0.9], abs=0.005)


def test_select_thresholds_tied_probabilities_meet_both_targets():
    y = np.repeat([[0], [1]], 20, axis=0)
    sensitive, specific = select_thresholds(y, np.full(y.shape, 0.3), DEFAULT_TARGETS)[:, 0]
    assert sensitive <= 0.3 < specific


@pytest.mark.parametrize(("row_count", "expected"), [(5, [True, False]), (0, [True, True])])
def test_select_thresholds_missing_class_gives_nan(row_count, expected):
    thresholds = select_thresholds(np.zeros((row_count, 1)), np.full((row_count, 1), 0.2), DEFAULT_TARGETS)
    assert np.isnan(thresholds[:, 0]).tolist() == expected


@pytest.mark.parametrize("value", [90, 0, 1, True, "0.9", np.nan])
def test_operating_targets_value_outside_unit_interval_is_refused(value):
    with pytest.raises(InputError, match="--target-specificity must be above 0 and below 1"):
        OperatingTargets(specificity=value)
