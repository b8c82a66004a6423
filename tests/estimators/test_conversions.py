"""The manual's conversions from other libraries' penalties."""

import numpy as np
import pytest
import statsmodels.api as sm

import leastwise as lw

GLMNET = {
    0.0: [-183.1730635, 0.02347022647, -5.326432285, 8.097230394, 1.357499017],
    0.4: [-183.6222466, 0, -2.849594831, 8.043920397, 1.350375456],
    1.0: [-184.2903493, 0, 0, 7.952988618, 1.338269931],
}
"""By `a`, the intercept and coefficients that glmnet 4.1-6 gives on the first four diabetes columns for
glmnet(X, y, alpha = a, lambda = 1.5, weights = 1 + (0:441) %% 3, penalty.factor = c(2, 3, 1, 0), thresh = 1e-22).
"""


@pytest.mark.parametrize("a", GLMNET)
def test_glmnet(a, diabetes):
    X, y = diabetes
    weights, factor = 1 + np.arange(len(y)) % 3, np.array([2, 3, 1, 0])
    mix = a + (1 - a) / np.sqrt(np.cov(y, aweights=weights, ddof=0))
    method = lw.ElasticNet(1.5 * mix, a / mix, penalty_factor=factor / factor.mean())
    model = lw.fit(X[:, :4], y, method, weights=weights, cv=None)
    np.testing.assert_allclose([model.intercept, *model.coef], GLMNET[a], rtol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_statsmodels(l1_ratio, diabetes):
    X, y = diabetes[0][:, :4] - diabetes[0][:, :4].mean(axis=0), diabetes[1]
    wanted = sm.OLS(y, sm.add_constant(X)).fit_regularized(alpha=np.array([0, *[0.3] * 4]), L1_wt=l1_ratio).params
    model = lw.fit(X, y, lw.ElasticNet(0.3, l1_ratio), standardize=False, cv=None)
    np.testing.assert_allclose([model.intercept, *model.coef], wanted, rtol=1e-7)
