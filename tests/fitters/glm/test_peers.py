"""GLMs against statsmodels, glum, the definitions of robust errors, and refits."""

import numpy as np
import pytest
import scipy.sparse
import statsmodels.formula.api as smf
from families import FAMILIES, THEIRS, draw, mean_deviance, table_of
from glum import GeneralizedLinearRegressor, TweedieDistribution
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import leastwise as lw

each_family = pytest.mark.parametrize("name", FAMILIES)
FORMULA = "y ~ g + a + b + offset(log(e))"


def statsmodels_fit(name, table, weights=None, terms="g + a + b"):
    model = smf.glm(f"y ~ {terms}", table, family=THEIRS[name], offset=np.log(table["e"]), var_weights=weights)
    return model.fit(tol=1e-14, tol_criterion="params", atol=1e-13, use_t=name in ("gamma", "tweedie"))


@each_family
@pytest.mark.parametrize("weighted", [False, True])
def test_mle_matches_statsmodels(name, weighted):
    table = table_of(name)
    theirs = statsmodels_fit(name, table, table["w"] if weighted else None)
    model = lw.fit(table, FORMULA, "mle", family=FAMILIES[name], weights="w" if weighted else None)
    found = model.coefficients()
    expected = [theirs.params, theirs.bse, theirs.pvalues, *theirs.conf_int().T.to_numpy(), np.exp(theirs.params)]
    assert_allclose(
        found.select("estimate", "std_error", "p_value", "conf_low", "conf_high", "ratio").to_numpy().T,
        expected,
        rtol=1e-7,
    )
    assert_allclose(model.predict(table), theirs.fittedvalues, rtol=1e-8)
    wald = theirs.wald_test("g[T.q] = 0, g[T.r] = 0", scalar=True)
    assert_allclose(model.joint_tests().row(0)[2:], [wald.statistic, wald.pvalue], rtol=1e-6)
    if name in ("binomial", "poisson") and not weighted:
        assert_allclose([model.metrics["aic"], model.metrics["bic"]], [theirs.aic, theirs.bic_llf])


@each_family
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "cluster"])
def test_robust_errors_follow_their_definitions(name, kind):
    table = table_of(name, 150)
    theirs = statsmodels_fit(name, table, table["w"])
    X, mu, family = theirs.model.exog, theirs.mu, THEIRS[name]
    working = table["w"].to_numpy() * family.weights(mu)
    bread = np.linalg.inv(X.T * working @ X)
    hat, (n, k) = working * np.einsum("ij,jk,ik->i", X, bread, X), X.shape
    scores = X * (working * (table["y"].to_numpy() - mu) * family.link.deriv(mu))[:, None]
    if kind == "cluster":
        scores = np.array([scores[table["k"] == each].sum(axis=0) for each in set(table["k"])])
        scores *= (len(scores) / (len(scores) - 1) * (n - 1) / (n - k)) ** 0.5
    else:
        scores *= np.reshape(
            {"HC0": 1, "HC1": (n / (n - k)) ** 0.5, "HC2": (1 - hat) ** -0.5, "HC3": 1 / (1 - hat)}[kind], (-1, 1)
        )
    method = lw.MLE(cluster="k") if kind == "cluster" else lw.MLE(kind)
    found = lw.fit(table, FORMULA, method, family=FAMILIES[name], weights="w").coefficients()
    assert_allclose(found["std_error"], np.linalg.norm(scores @ bread, axis=0), rtol=1e-7)


@each_family
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("intercept", [True, False])
def test_penalised_fits_match_glum(name, l1_ratio, intercept, route):
    table, factors = table_of(name), np.array([0.0, 1, 2])
    X, family = table[["a", "b", "c"]].to_numpy(), TweedieDistribution(1.5) if name == "tweedie" else name
    low, high = np.array([-np.inf, -0.01, -np.inf]), np.array([0.5, np.inf, np.inf])
    theirs = GeneralizedLinearRegressor(
        family=family, alpha=0.03, l1_ratio=l1_ratio, P1=factors, P2=factors, fit_intercept=intercept,
        lower_bounds=low, upper_bounds=high, gradient_tol=1e-11, solver="irls-cd", max_iter=500,
    ).fit(X, table["y"], sample_weight=table["w"], offset=np.log(table["e"]))  # fmt: skip
    method = lw.ElasticNet(0.03, l1_ratio, penalty_factor=factors, bounds=(low, high))
    options = {"family": FAMILIES[name], "weights": "w", "standardize": False, "intercept": intercept, "cv": None}
    model = lw.fit(table, "y ~ a + b + c + offset(log(e))", method, **options)
    assert_allclose([model.intercept, *model.coef], [theirs.intercept_, *theirs.coef_], atol=2e-7)


METHODS = ["ridge", "lasso", lw.ElasticNet(l1_ratio=0.5), "ridge"]


@pytest.mark.parametrize(
    ("name", "method", "route"),
    [(name, method, "moments") for name in FAMILIES for method in ["mle", *METHODS[:3]]]
    + [(name, method, "rows") for name, method in zip(FAMILIES, METHODS, strict=True)],
    ids=lambda value: getattr(value, "name", None),
    indirect=["route"],
)
def test_validation_equals_refits(name, method, route):
    table, folds = table_of(name, 240), np.arange(240) % 3
    table.loc[::11, "c"] = np.nan
    table.loc[[0, 3], "g"] = "rare"
    table.loc[[0, 3], "y"] = [1.0, 0.5 if name == "gamma" else 0.0]
    formula, options = (
        "y ~ g + a * b + c + offset(log(e))",
        {"family": FAMILIES[name], "weights": "w", "missing": "fill"},
    )
    model = lw.fit(table, formula, method, cv=folds, **options)
    chosen = model.path["cv_deviance"].arg_min()
    for place in {0, model.path.height // 2, model.path.height - 1, chosen}:
        row, predicted = model.path.row(place, named=True), np.empty(240)
        fixed = "mle" if method == "mle" else lw.ElasticNet(row["alpha"], row["l1_ratio"])
        for fold in range(3):
            with pytest.warns(lw.LeastwiseWarning, match="never saw") if fold == 0 else np.errstate():
                predicted[folds == fold] = lw.fit(table[folds != fold], formula, fixed, cv=None, **options).predict(
                    table[folds == fold]
                )
        assert row["cv_deviance"] == pytest.approx(mean_deviance(name, table["y"], predicted, table["w"]), rel=1e-6)
        assert row["cv_mse"] == pytest.approx(np.average((table["y"] - predicted) ** 2, weights=table["w"]), rel=1e-5)
        if place == chosen and name == "binomial":
            assert model.metrics["cv_auc"] == pytest.approx(
                roc_auc_score(table["y"], predicted, sample_weight=table["w"])
            )


def kkt_violation(name, X, y, model):
    """Of the raw objective, relative to alpha."""
    mu, family = model.predict(X), THEIRS[name]
    scores = (y - mu) / (family.variance(mu) * family.link.deriv(mu)) / len(y)
    gradient = X.T @ scores - model.alpha * (1 - model.l1_ratio) * model.coef
    l1 = model.alpha * model.l1_ratio
    violations = np.where(model.coef == 0, np.abs(gradient) - l1, np.abs(gradient - l1 * np.sign(model.coef)))
    return max(violations.max(), abs(scores.sum())) / model.alpha


@given(
    st.sampled_from(list(FAMILIES)),
    st.sampled_from([(200, 8), (60, 40), (40, 400), (150, 3000)]),
    st.sampled_from([0.0, 0.2, 1.0]),
    st.sampled_from([0.1, 0.003]),
    st.integers(0, 1000),
)
def test_success_means_optimal(name, shape, l1_ratio, alpha, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
    if shape[1] > 1000:
        X = scipy.sparse.csr_array(X * (rng.random(shape) < 0.02))
    y = draw(name, X @ np.r_[0.7, -0.7, 0.3, np.zeros(shape[1] - 3)], rng)
    model = lw.fit(X, y, lw.ElasticNet(alpha, l1_ratio), family=FAMILIES[name], standardize=False, cv=None)
    assert kkt_violation(name, X, y, model) < 1e-6


@each_family
def test_integer_weights_repeat_rows_and_a_shift_changes_nothing(name, route):
    table, method = table_of(name, 120), lw.Lasso(0.01)
    table.loc[:9, "w"] = 0
    formula = "y ~ g + poly(a, 2) + b + offset(log(e))"
    weighted = lw.fit(table, formula, method, family=FAMILIES[name], weights="w", cv=None)
    repeated = table.loc[table.index.repeat(table["w"])].assign(b=lambda rows: rows["b"] + 1e6)
    other = lw.fit(repeated, formula, method, family=FAMILIES[name], cv=None)
    assert_allclose(other.predict(table.assign(b=table["b"] + 1e6)), weighted.predict(table), rtol=1e-7)


@pytest.mark.parametrize("method", ["ols", "ridge", "smooth"])
def test_a_gaussian_offset_is_subtracted_from_the_target(method, tmp_path):
    table, terms = table_of("gamma"), "s(a) + g" if method == "smooth" else "a + g"
    model, moved = (
        lw.fit(table, formula, method) for formula in (f"y ~ {terms} + offset(2 * e)", f"I(y - 2 * e) ~ {terms}")
    )
    assert model.metrics == pytest.approx(moved.metrics)
    assert_allclose(model.predict(table), moved.predict(table) + 2 * table["e"])
    assert dict(model.effects().select("term", "slope").rows())["e"] == pytest.approx(2)
    logged = lw.fit(table, f"log(y) ~ {terms} + offset(log(e))", method)
    assert logged.metrics["own_train_rmse"] == pytest.approx(logged.score(table)["rmse"])
    if method != "smooth":
        lw.scan(table, "y ~ a + g + offset(2 * e)").save(tmp_path / "s.scan")
        assert_allclose(lw.fit(lw.load(tmp_path / "s.scan"), method).predict(table), model.predict(table))
