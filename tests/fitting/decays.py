"""One model with noisy data. Tests share its few shapes, and so its compiled kernels."""

import numpy as np
from scipy.optimize import curve_fit

TRUTH = (3.0, 0.7, 1.0)
TIMES = np.linspace(0, 5, 30)


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def noisy(t=TIMES, seed=0):
    return np.random.default_rng(seed).normal(decay(t, *TRUTH), 0.05)


def assert_as_curve_fit(fit, model, x, y, p0=TRUTH, rtol=1e-4, **keywords):
    tight = {"method": "trf", "jac": "3-point", "xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}
    values, cov = curve_fit(model, x, y, p0, **tight, **keywords)
    errors = np.sqrt(np.diag(cov))
    assert fit.success
    np.testing.assert_allclose((fit.x - values) / errors, 0, atol=10 * rtol)
    np.testing.assert_allclose(fit.stderr, errors, rtol=rtol)
    np.testing.assert_allclose((fit.cov - cov) / np.outer(errors, errors), 0, atol=2 * rtol)
