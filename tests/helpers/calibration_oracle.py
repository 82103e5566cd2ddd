"""The reference implementation of the calibration slope and intercept."""

import numpy as np
from scipy import special
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM


def fit_calibration_models(y, p, **options):
    """Fit the statsmodels regressions for the calibration slope and the calibration intercept."""
    x = special.logit(p)
    ones = np.ones(len(y))
    models = GLM(y, np.c_[x, ones], Binomial()), GLM(y, ones, Binomial(), offset=x)
    return [model.fit(**options) for model in models]
