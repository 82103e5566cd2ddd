"""A liability-threshold model of each admission's true and initially suspected conditions.

A condition is present when its normal liability is in the top `prevalence` quantile. Liabilities share
factors (organ systems, age, severity, vascular disease), which produces comorbidities. Early notes follow a
noisy copy of the liability, whose correlation with it, `clarity`, sets how well they predict the label.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from clinical_topics.synthetic.templates import CONDITIONS, SYSTEMS

_PRIMARY_SYSTEM_LOADING = 0.7
_WITHIN_PATIENT_CORRELATION = 0.8  # Between an admission's organ-system factors and its patient's.
_SUSPECTED_TO_PRESENT_RATIO = 1.15

_KEYS = list(CONDITIONS)
IS_CHRONIC = np.array([condition.chronic for condition in CONDITIONS.values()])
SYSTEM_MEMBERSHIP = np.array(
    [[condition.system == system for system in SYSTEMS] for condition in CONDITIONS.values()], dtype=float
)
_PREVALENCE = np.array([condition.prevalence for condition in CONDITIONS.values()])
_CLARITY = np.array([condition.clarity for condition in CONDITIONS.values()])
# A milder form uses the severe form's liability and the next quantile band, so they are mutually exclusive.
_LIABILITY_INDEX = np.array([_KEYS.index(CONDITIONS[key].milder_form_of or key) for key in _KEYS])
_BAND_START = np.where(np.arange(len(CONDITIONS)) == _LIABILITY_INDEX, 0, _PREVALENCE[_LIABILITY_INDEX])
_FACTORS = [*SYSTEMS, "vascular", "age", "severity"]
_LOADINGS = _PRIMARY_SYSTEM_LOADING * np.pad(SYSTEM_MEMBERSHIP, [(0, 0), (0, 3)]) + np.array(
    [[condition.risks.get(factor, 0) for factor in _FACTORS] for condition in CONDITIONS.values()]
)


@dataclass
class Illness:
    """One row per admission. All fields except `severity` have one column per condition."""

    severity: np.ndarray
    is_present: np.ndarray
    is_suspected: np.ndarray
    suspicion: np.ndarray  # A positive weight that peaks at the start of the condition's band.


def sample_correlated(scores: np.ndarray, correlation: float | np.ndarray, rng: Generator) -> np.ndarray:
    """Sample standard normal values that have the given `correlation` with `scores`."""
    return correlation * scores + np.sqrt(1 - correlation**2) * rng.standard_normal(scores.shape)


def sample_illness(patient: np.ndarray, age_scores: np.ndarray, rng: Generator) -> Illness:
    """Sample one illness per admission, given its `patient` index and the patients' standardized ages."""
    severity = rng.standard_normal(len(patient))
    patient_factors = rng.standard_normal((len(age_scores), len(SYSTEMS) + 1))
    system_factors = sample_correlated(patient_factors[patient], _WITHIN_PATIENT_CORRELATION, rng)
    patient_residuals = rng.standard_normal((len(age_scores), len(CONDITIONS)))
    residuals = sample_correlated(patient_residuals[patient], IS_CHRONIC.astype(float), rng)
    factor_effects = np.column_stack([system_factors, age_scores[patient], severity]) @ _LOADINGS.T
    liability = ((factor_effects + residuals) / np.sqrt(1 + (_LOADINGS**2).sum(axis=1)))[:, _LIABILITY_INDEX]
    early_quantiles = ndtr(-sample_correlated(liability, _CLARITY, rng))
    is_suspected = _is_in_band(early_quantiles / _SUSPECTED_TO_PRESENT_RATIO)
    suspicion = np.exp(-np.abs(early_quantiles - _BAND_START) / _PREVALENCE)
    return Illness(severity, _is_in_band(ndtr(-liability)), is_suspected, suspicion)


def _is_in_band(quantiles: np.ndarray) -> np.ndarray:
    return (quantiles >= _BAND_START) & (quantiles < _BAND_START + _PREVALENCE)
