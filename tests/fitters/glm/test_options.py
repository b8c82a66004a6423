"""Each option of a fit, under a link."""

import warnings

import numpy as np
import pytest
import statsmodels.formula.api as smf
from families import FAMILIES, THEIRS, draw, mean_deviance, table_of
from numpy.testing import assert_allclose
from scipy import sparse

import leastwise as lw

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::leastwise.LeastwiseWarning", "ignore:The target is reproduced"
)

OFFSET = "y ~ a + b + g + offset(log(e))"


def refitted(name, table, formula, method, tests, trains=None, **options):
    """The pooled deviance of a fit for each mask of held-out rows."""
    predicted = np.full(len(table), np.nan)
    for test, train in zip(tests, trains or [~test for test in tests], strict=True):
        model = lw.fit(table[train], formula, method, family=FAMILIES[name], cv=None, **options)
        predicted[test] = model.predict(table[test])
    at = ~np.isnan(predicted)
    return mean_deviance(name, table.y[at], predicted[at], table.w[at] if "weights" in options else None)


@pytest.mark.parametrize("name", ["binomial", "tweedie"])
def test_groups_and_periods(name, route):
    table, method = table_of(name).eval("k = k % 4"), lw.Lasso(0.01)
    tests, options = [(table.k == k).to_numpy() for k in range(4)], {"family": FAMILIES[name], "weights": "w"}
    expected = refitted(name, table, OFFSET, method, tests, weights="w")
    for cv in (lw.ByGroup("k", 4), table.k.to_numpy()):
        assert lw.fit(table, OFFSET, method, cv=cv, **options).metrics["cv_deviance"] == pytest.approx(expected)
    table["k"], periods = np.arange(400), np.arange(400) // 100
    tests, trains = [periods == k for k in (1, 2, 3)], [periods < k for k in (1, 2, 3)]
    model = lw.fit(table, OFFSET, method, cv=lw.ByTime("k", 3), family=FAMILIES[name])
    expected = refitted(name, table, OFFSET, method, tests, trains)
    assert model.metrics["cv_deviance"] == pytest.approx(expected)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("method", ["mle", "discover"])
def test_test_rows_and_scores(name, method, tmp_path):
    table, other = table_of(name, 200), table_of(name, 100, seed=1)
    other.to_csv(tmp_path / "other.csv", index=False)
    for test in (other, tmp_path / "other.csv"):
        model = lw.fit(table, OFFSET, method, family=FAMILIES[name], cv=3, test=test, weights="w")
        expected = mean_deviance(name, other.y, model.predict(other), other.w)
        assert model.metrics["test_deviance"] == pytest.approx(expected)
    assert model.metrics["deviance"] == pytest.approx(mean_deviance(name, table.y, model.predict(table), table.w), 1e-5)
    assert model.score(other)["deviance"] == pytest.approx(mean_deviance(name, other.y, model.predict(other)))
    assert_allclose(model.residuals(other), other.y - model.predict(other))


@pytest.mark.parametrize("name", ["binomial", "tweedie"])
def test_a_share_of_test_rows_takes_no_part(name, route):
    table = table_of(name)
    model = lw.fit(table, OFFSET, lw.Ridge(0.01), family=FAMILIES[name], cv=3, test=0.25)
    metrics = model.metrics
    total = metrics["deviance"] * metrics["rows"] + metrics["test_deviance"] * (400 - metrics["rows"])
    assert total / 400 == pytest.approx(mean_deviance(name, table.y, model.predict(table)))


def test_arrays_are_tested_on_a_pair():
    table = table_of("binomial")
    x, y = table[["a", "b"]].to_numpy(), np.where(table.y == 1, "went", "stay")
    model = lw.fit(x[:300], y[:300], "mle", test=(x[300:], y[300:]), cv=3)
    assert model.metrics["test_deviance"] == pytest.approx(
        mean_deviance("binomial", table.y[300:], model.predict(x[300:]))
    )


@pytest.mark.parametrize("name", ["binomial", "poisson"])
def test_compare_agrees_with_fit(name):
    table, options = table_of(name), {"family": "auto" if name == "binomial" else name, "cv": 3}
    formulas, methods = ["y ~ a", "y ~ a + b + g"], ["mle", "ridge"]
    found = lw.compare(table, formulas, methods, **options).table["cv_deviance"]
    each = [lw.fit(table, formula, method, family=name, cv=3) for formula in formulas for method in methods]
    assert_allclose(sorted(found), sorted(model.metrics["cv_deviance"] for model in each), rtol=1e-6)


@pytest.mark.parametrize("method", ["mle", lw.Ridge(0.01), "discover"], ids=["mle", "ridge", "discover"])
def test_a_row_with_no_offset_is_left_out(method):
    table = table_of("poisson")
    table.loc[::9, "e"] = np.nan
    model, expected = (lw.fit(rows, OFFSET, method, family="poisson", cv=None) for rows in (table, table.dropna()))
    assert model.metrics["rows"] == expected.metrics["rows"]
    assert_allclose(model.predict(table.dropna()), expected.predict(table.dropna()), rtol=1e-3)
    assert np.isnan(model.predict(table)[::9]).all()


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    ("shape", "method"),
    [
        ("sparse", lw.Lasso(0.03)),
        ("sparse", lw.Ridge(0.5)),
        ("wide", lw.Ridge(0.5)),
        ("levels", lw.ElasticNet(0.01, 0.5)),
    ],
    ids=["sparse lasso", "sparse ridge", "wide ridge", "levels"],
)
def test_held_rows_validate_as_refits(name, shape, method):
    rng, folds = np.random.default_rng(0), np.arange(90) % 3
    x = rng.normal(size=(90, 600)) * (rng.random((90, 600)) < (0.1 if shape == "sparse" else 1))
    y, predicted = draw(name, x[:, 0] + 0.2, rng), np.empty(90)
    x = sparse.csr_array(x) if shape == "sparse" else x
    if shape == "levels":
        table = table_of(name, 2400).assign(k=[f"k{k}" for k in rng.permutation(2400) // 2])
        folds = (table.groupby("k").cumcount()).to_numpy()
        model = lw.fit(table, "y ~ a + k", method, family=FAMILIES[name], cv=folds)
        expected = refitted(name, table, "y ~ a + k", method, [folds == 0, folds == 1])
    else:
        model = lw.fit(x, y, method, family=FAMILIES[name], cv=folds)
        for fold in range(3):
            fitted = lw.fit(x[folds != fold], y[folds != fold], method, family=FAMILIES[name], cv=None)
            predicted[folds == fold] = fitted.predictor.function.predictions(
                x[folds == fold] @ fitted.coef + fitted.intercept
            )
        expected = mean_deviance(name, y, predicted)
    assert model.metrics["cv_deviance"] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "kind"), [("binomial", lw.Lasso), ("gamma", lw.Ridge)])
def test_one_standard_error_and_a_grid_that_ends_at_zero(name, kind, route, monkeypatch):
    table, options = table_of(name), {"family": FAMILIES[name], "cv": 3}
    path = (model := lw.fit(table, OFFSET, kind("1se"), **options)).path
    best = path.sort("cv_deviance").row(0, named=True)
    assert model.alpha == path.filter(path["cv_deviance"] <= best["cv_deviance"] + best["cv_se"])["alpha"].max()
    path = lw.fit(table, OFFSET, kind([0.1, 0.01, 0]), **options).path
    monkeypatch.undo()
    assert path["cv_deviance"][-1] == pytest.approx(lw.fit(table, OFFSET, "mle", **options).metrics["cv_deviance"])


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("1", "1"),
        ("0 + a + g", "0 + a + g"),
        ("0 + a + b", "0 + a + b"),
        ("poly(b, 3) + a:g", "b + I((b - 50)**2) + I((b - 50)**3) + a:g"),
        ("a + c + both + constant", "a + c"),
    ],
)
def test_formulas_match_statsmodels(name, ours, theirs):
    table = table_of(name).eval("both = a + c").assign(constant=3.0)
    expected = smf.glm(f"y ~ {theirs}", table, family=THEIRS[name], offset=np.log(table.e)).fit(tol=1e-13)
    for method in ("mle", lw.Ridge(0)):
        model = lw.fit(table, f"y ~ {ours} + offset(log(e))", method, family=FAMILIES[name], cv=3)
        assert_allclose(model.predict(table), expected.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("method", ["auto", "lasso", "discover"])
@pytest.mark.parametrize("terms", ["1", "constant"])
def test_next_to_no_terms(method, terms, route):
    table = table_of("poisson", 100).assign(constant=3.0)
    model = lw.fit(table, f"y ~ {terms} + offset(log(e))", method, family="poisson", cv=3)
    assert model.metrics["deviance"] == pytest.approx(mean_deviance("poisson", table.y, model.predict(table)))
    assert_allclose(model.predict(table), table.e * table.y.sum() / table.e.sum(), rtol=1e-4)


def test_a_penalised_path_ends_on_separable_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 3))
    x[:, 0] += 0.25 * np.sign(x[:, 0])
    model = lw.fit(x, x[:, 0] > 0, "ridge", family="binomial", cv=3)
    assert model.metrics["cv_auc"] == 1 and model.path["alpha"].min() > 1e-15


@pytest.mark.parametrize("name", ["binomial", "poisson"])
def test_separation_beside_a_curve_is_named(name):
    table = table_of(name).eval("y = y * (g != 'r')")
    with pytest.warns(lw.LeastwiseWarning, match=r"Separation: g\[r\] can"):
        model = lw.fit(table, "y ~ s(a) + g", family=name, cv=None)
    assert model.notes[0].startswith("Separation")


def test_a_curve_says_why_it_has_no_held_out_error():
    model = lw.fit(table_of("binomial").eval("y = y * (k == 3)"), "y ~ s(a)", cv=lw.ByGroup("k", 4))
    assert model.metrics["cv_deviance"] is None and any("is in one fold" in note for note in model.notes)


def test_folds_that_do_not_fit_in_memory_together(monkeypatch):
    table, method = table_of("poisson"), lw.Lasso(np.geomspace(0.3, 0.003, 30))
    expected = lw.fit(table, OFFSET, method, family="poisson", cv=4)
    monkeypatch.setattr("leastwise.fitters.glm.paths.HESSIAN_BYTES", 1)
    model = lw.fit(table, OFFSET, method, family="poisson", cv=4)
    assert_allclose(model.path["cv_deviance"], expected.path["cv_deviance"], rtol=1e-6)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(("shift", "method"), [(900, "mle"), (-900, "discover")])
def test_the_intercept_takes_up_any_shift_of_the_offset(name, shift, method):
    table, options = table_of(name, 200), {"family": FAMILIES[name], "cv": None}
    model = lw.fit(table, f"y ~ a + b + g + offset(log(e) + {shift})", method, **options)
    assert_allclose(model.predict(table), lw.fit(table, OFFSET, method, **options).predict(table), rtol=1e-3)


@pytest.mark.parametrize("name", FAMILIES)
def test_an_offset_whose_log_was_forgotten_still_reaches_the_optimum(name):
    table = table_of(name).eval("days = 180 * e")
    model = lw.fit(table, "y ~ a + offset(days)", "mle", family=FAMILIES[name], cv=None)
    family = model.predictor.function.family
    scores, _ = family.scores(table.y.to_numpy(), (model.intercept + model.coef[0] * table.a + table.days).to_numpy())
    assert max(abs(scores.sum()), abs(scores @ table.a)) < 1e-6 * np.abs(scores).sum()


def test_shares_of_trials():
    table = table_of("binomial").eval("w = 3 * w")
    table["y"] = np.random.default_rng(0).binomial(table.w, 1 / (1 + np.exp(-table.a))) / table.w
    model = lw.fit(table, "y ~ a + b", "mle", family="binomial", weights="w")
    expected = smf.glm("y ~ a + b", table, family=THEIRS["binomial"], var_weights=table.w).fit(tol=1e-13)
    assert_allclose(model.coefficients()["std_error"], expected.bse, rtol=1e-7)
    assert model.metrics["deviance"] * table.w.sum() == pytest.approx(expected.deviance)
    assert model.metrics["base_rate"] == pytest.approx(np.average(table.y, weights=table.w))
    assert model.positive is None and "log_loss" not in model.score(table) and "chance of y =" not in str(model)


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("scale", [1e-40, 1e40])
@pytest.mark.parametrize("method", ["mle", "lasso", "ridge", "discover"])
def test_the_units_of_targets_and_weights_change_nothing(name, scale, method):
    table, options = table_of(name, 200), {"family": FAMILIES[name], "cv": 2, "weights": "w"}
    expected = lw.fit(table, OFFSET, method, **options)
    model = lw.fit(table.assign(y=table.y * scale, w=table.w / scale), OFFSET, method, **options)
    assert_allclose(model.predict(table) / scale, expected.predict(table), rtol=1e-6)


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
def test_intervals_cover(name):
    table, other = table_of(name, 3000), table_of(name, 3000, seed=1)
    model = lw.fit(table, OFFSET, "mle", family=FAMILIES[name], cv=3)
    with warnings.catch_warnings(action="ignore"):  # one fresh row has twice the mean of any fitted one
        bounds = model.predict_interval(other, 0.9)
    low, high, y = bounds["low"].to_numpy(), bounds["high"].to_numpy(), other.y.to_numpy()
    inside, large = (low <= y) & (y <= high), high > np.median(high)
    has_whole_ends = (low % 1 == 0).all() and (high % 1 == 0).all()
    assert has_whole_ends == (y % 1 == 0).all()
    assert 0.9 <= inside.mean() < 0.96 if has_whole_ends else inside.mean() == pytest.approx(0.9, abs=0.02)
    assert (low >= 0).all() and inside[large].mean() > 0.82


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(("terms", "method"), [("s(a) + b + g", "auto"), ("a + b + g", "discover")])
def test_a_curve_is_found(name, terms, method):
    table, rng = table_of(name, 2000), np.random.default_rng(1)
    eta = np.sin(2 * table.a) + 0.5 * (table.g == "q") + np.log(table.e)
    table["y"] = draw(name, eta.to_numpy(), rng)
    model = lw.fit(table, f"y ~ {terms} + offset(log(e))", method, family=FAMILIES[name], cv=3)
    assert np.std(THEIRS[name].link(model.predict(table)) - eta) < 0.2
    assert model.effects()["term"][0] == "a"
    truth = mean_deviance(name, table.y, THEIRS[name].link.inverse(eta))
    assert model.metrics["cv_deviance"] == pytest.approx(truth, rel=0.04)


def test_a_curve_is_fitted_to_rows_beyond_the_sample():
    table = table_of("poisson", 40_000)
    table["y"] = draw(
        "poisson", (np.sin(2 * table.a) + table.b / 100 + np.log(table.e)).to_numpy(), np.random.default_rng(1)
    )
    model = lw.fit(table, "y ~ s(a) + b + offset(log(e))", family="poisson", cv=3)
    residuals = model.residuals(table)
    assert any("on a sample" in note for note in model.notes)
    assert abs(residuals.mean()) < 1e-3 and abs(residuals @ (table.b - 50)) / len(table) < 1e-2


def test_effects_are_on_the_scale_of_the_link():
    table = table_of("poisson")
    model = lw.fit(table, "y ~ a + b + offset(log(e))", "mle", family="poisson")
    effects = model.effects().filter(term="a")
    assert (effects["effect"][0], effects["slope"][0]) == pytest.approx(
        (model.coef[0] * table.a.std(ddof=0), model.coef[0])
    )
