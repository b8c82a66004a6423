"""Newey-West and two-way errors, covariances and tests, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.data import dataset


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(900, 3)).cumsum(axis=0) / 10, columns=list("abc"))
    table["y"] = table.a + table.b + np.convolve(random.normal(size=903), np.ones(4), "valid")
    table["g"], table["h"], table["w"] = np.arange(900) % 30, np.arange(900) // 45, random.uniform(1, 2, 900)
    return table.eval("yes = 1 * (y > y.median())")


@pytest.mark.parametrize("lags", [0, 3, 300])
@pytest.mark.parametrize("weights", [None, "w"])
def test_newey_west_across_slices(table, lags, weights, monkeypatch):
    monkeypatch.setattr(dataset, "SLICE_NUMBERS", 1)
    expected = smf.wls("y ~ a + b + c", table, weights=table.w if weights else 1.0).fit(
        cov_type="HAC", cov_kwds={"maxlags": lags}
    )
    model = lw.fit(table, "y ~ a + b + c", lw.OLS(se="HAC", lags=lags), weights=weights)
    assert_allclose(model.covariance.drop("term"), expected.cov_params(), rtol=1e-9)


def test_newey_west_and_tests_for_a_likelihood(table):
    fit = smf.glm("yes ~ a + b", table, family=sm.families.Binomial()).fit
    expected, model = (
        fit(cov_type="HAC", cov_kwds={"maxlags": 4}, tol=1e-13),
        lw.fit(table, "yes ~ a + b", lw.MLE(se="HAC", lags=4)),
    )
    assert_allclose(model.covariance.drop("term"), expected.cov_params(), rtol=1e-7)
    assert model.test("a = b, Intercept = 0")["p_value"] == pytest.approx(
        expected.wald_test("a = b, Intercept = 0", scalar=True).pvalue
    )


def test_two_ways_add_each_and_take_away_both(table):
    def raw(groups):
        keywords = {"groups": groups, "use_correction": False}
        return smf.ols("y ~ a + b", table).fit(cov_type="cluster", cov_kwds=keywords).cov_params()

    expected = (raw(table.g) + raw(table.h) - raw(table.g * 100 + table.h)) * 20 / 19 * 899 / 897
    assert_allclose(lw.fit(table, "y ~ a + b", lw.OLS(cluster=["g", "h"])).covariance.drop("term"), expected)


@pytest.mark.parametrize("restrictions", ["a = b", "2 * a - b = 1 + c", "a = b, c = 0", "a + b, Intercept = 0.5"])
def test_wald_tests(table, restrictions):
    expected = smf.ols("y ~ a + b + c", table).fit(cov_type="HC3", use_t=True)
    found, joint = lw.fit(table, "y ~ a + b + c", lw.OLS(se="HC3")).test(restrictions), expected.f_test(restrictions)
    assert_allclose([found["statistic"], found["p_value"]], [joint.fvalue, joint.pvalue], rtol=1e-9)
    if "," not in restrictions:
        assert found["std_error"] == pytest.approx(expected.t_test(restrictions).sd.item())


@pytest.mark.parametrize("restrictions", ["a * b = 0", "d = 0", "__import__('os')", "a = 1, a = 2", "", "1 = 1"])
def test_other_text_is_refused(table, restrictions):
    with pytest.raises(lw.LeastwiseError):
        lw.fit(table, "y ~ a + b + c", "ols").test(restrictions)
