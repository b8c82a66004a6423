"""Small tables with known answers, where other tools go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("error")
E = {"x": [0, 0, 1, 1], "e": [10, 30, 5, 15], "y": [3, 5, 4, 8]}
WITH_OFFSET = "y ~ x + offset(log(e))"
HALVES = [0, 0, 0, 0, 1, 1, 1, 1]


def estimates(model):
    return [model.intercept, *model.coef]


def test_logistic_separation_is_named():
    table = {"x": [0, 0, 0, 0, 0, 1, 1, 1], "y": [0, 0, 0, 1, 1, 1, 1, 1]}
    with pytest.warns(lw.LeastwiseWarning, match="Separation: x can predict"):
        model = lw.fit(table, "y ~ x", "mle")
    intercept, slope = model.coefficients().rows(named=True)
    assert slope["estimate"] is slope["p_value"] is slope["std_error"] is model.metrics["cv_deviance"] is None
    assert_allclose([intercept["estimate"], intercept["std_error"]], [np.log(2 / 3), (5 * 0.24) ** -0.5], rtol=1e-7)
    assert_allclose(model.predict({"x": [0, 1]}), [0.4, 1], atol=1e-8)


def test_poisson_separation_names_both_columns(tmp_path):
    table = {"y": [0, 0, 1, 3, 4, 9], "a": [2, 4, 0, 1, 2, 3], "b": [1, 1, 0, 1, 2, 3]}
    with pytest.warns(lw.LeastwiseWarning, match="Separation: a, b can predict"):
        lw.fit(table, "y ~ a + b", "mle", family="poisson").save(tmp_path / "m.json")
    model = lw.load(tmp_path / "m.json")
    rest = lw.fit({name: values[2:] for name, values in table.items()}, "y ~ a", "mle", family="poisson", cv=None)
    assert np.isnan(model.coef).all()
    assert_allclose(model.predict(table), [0, 0, *rest.predict({"a": table["a"][2:]})], atol=1e-7)


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ({"x": range(8), "z": [1, 0, 0, 1, 1, 0, 0, 1], "y": HALVES}, "x, z"),
        ({"g": list("aaabbbccc"), "y": [0, 0, 0, 1, 0, 1, 0, 1, 0]}, "g[b], g[c]"),
        ({"g": list("aaabbbccc"), "y": [0, 1, 0, 1, 0, 1, 1, 1, 1]}, "g[c]"),
        ({"x": [-2, -1, 0, 0, 0, 1, 2], "y": [0, 0, 0, 1, 1, 1, 1]}, "x"),
    ],
)
def test_each_kind_of_separation(table, named):
    with pytest.warns(lw.LeastwiseWarning) as caught:
        lw.fit(table, "y ~ .", "mle", cv=None)
    assert f"Separation: {named} can" in str(caught[-1].message)


def test_a_narrow_overlap_is_not_separation():
    x = np.r_[np.linspace(-1, -0.01, 200), 1e-4, -1e-4, np.linspace(0.01, 1, 200)]
    y = np.arange(402) > 200
    model = lw.fit({"x": x, "y": y}, "y ~ x", "mle", cv=None)
    residuals = y - model.predict({"x": x})
    assert model.coef[0] > 100
    assert_allclose([residuals.sum(), residuals @ x], 0, atol=1e-10)


def test_auto_skips_the_unpenalised_fit_under_separation_and_a_free_term_warns(route):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=200), np.resize(list("abcd"), 200)
    table = {"x": x, "g": g, "rare": np.arange(200) % 40 == 3, "y": (x + rng.normal(size=200) > 0) | (g == "d")}
    model = lw.fit(table, "y ~ .")
    assert "mle" not in model.path["method"].to_list()
    assert any("unpenalised fit was skipped" in note for note in model.notes)
    with pytest.warns(lw.LeastwiseWarning, match="Separation: some of the unpenalised columns rare"):
        lw.fit(table, "y ~ x + rare", lw.Lasso(0.01, penalty_factor={"rare": 0}), family="binomial", cv=None)


@pytest.mark.parametrize(
    ("no", "yes", "positive"),
    [
        (False, True, True),
        (0, 1, 1),
        ("F", "T", True),
        ("no", "yes", "yes"),
        ("No", "Yes", "Yes"),
        ("bad", "good", "good"),
        ("Zero", "YES", "YES"),
    ],
)
def test_the_class_that_is_modelled(no, yes, positive):
    y = [no, no, no, yes, no, yes, yes, yes]
    for model in (
        lw.fit({"x": HALVES, "y": y}, "y ~ x", "mle", cv=None),
        lw.fit(np.array([HALVES]).T, y, "mle", cv=None),
    ):
        assert_allclose(estimates(model), [-1.098612, 2.197225], atol=1e-6)
        assert model.positive == positive and type(model.positive) is type(positive)
    assert model.score(np.array([HALVES]).T, y)["auc"] == 0.75


def test_positives_in_one_fold():
    table, folds = {"x": [1, 5, 2, 3, 4, 6], "y": [1, 1, 0, 0, 0, 0]}, [0, 0, 1, 1, 2, 2]
    for method in ("auto", "lasso"):
        with pytest.raises(lw.LeastwiseError, match="Every row of the rarer class of y is in one fold"):
            lw.fit(table, "y ~ x", method, family="binomial", cv=folds)
    model = lw.fit(table, "y ~ x", "mle", cv=folds)
    assert model.metrics["cv_deviance"] is None
    assert "in one fold" in model.notes[-1]


def test_offsets():
    model = lw.fit(E, WITH_OFFSET, "mle", family="poisson", cv=None)
    assert_allclose(model.predict(E), [2, 6, 3, 9])
    assert_allclose(
        [4 * model.metrics[name] for name in ("deviance", "baseline_deviance")], [1.026503, 6.960173], atol=1e-6
    )
    with pytest.raises(lw.LeastwiseError, match="no column 'e'"):
        model.predict({"x": [0]})
    validated = lw.fit(E, "y ~ . + offset(log(e))", "mle", family="poisson", cv=[0, 1, 0, 1])
    assert validated.terms == ["x"]
    assert validated.metrics["cv_deviance"] == pytest.approx(1.267950, abs=1e-6)


def test_weights():
    table = E | {"rate": np.divide(E["y"], E["e"])}
    model = lw.fit(table, "rate ~ x", "mle", family="poisson", weights="e", cv=[0, 1, 0, 1])
    assert model.metrics["cv_deviance"] == pytest.approx(0.084530, abs=1e-6)


def test_the_penalty(route):
    options = {"family": "poisson", "standardize": False, "cv": [0, 1, 0, 1]}
    assert lw.fit(E, WITH_OFFSET, lw.Lasso(0.1), **options).coef[0] == pytest.approx(1.015921, abs=1e-6)
    assert lw.fit(E, WITH_OFFSET, "lasso", **options).path["alpha"][0] == pytest.approx(4 / 3)


def test_a_wild_gamma_converges():
    model = lw.fit({"x": range(6), "y": [0.001, 40, 0.02, 900, 0.005, 3]}, "y ~ x", "mle", family="gamma")
    assert_allclose(estimates(model), [2.273802, 1.008475], atol=1e-6)


def test_a_tiny_alpha_is_reached(route):
    table = {"a": range(1, 9), "b": [1, 0, 0, 1, 1, 0, 0, 1], "y": HALVES}
    model = lw.fit(table, "y ~ a + b", lw.Lasso(1e-5), family="binomial", cv=None)
    assert_allclose(estimates(model), [-77.4377, 17.2084, 0], atol=1e-4)


def test_a_fit_that_stops_short_warns(monkeypatch):
    monkeypatch.setattr("leastwise.solvers.newton.MOST_STEPS", 1)
    with pytest.warns(lw.LeastwiseWarning, match="did not converge"):
        model = lw.fit({"x": range(6), "y": [0.001, 40, 0.02, 900, 0.005, 3]}, "y ~ x", "mle", family="gamma", cv=None)
    assert "WARNING" in str(model)


TABLE = {"x": range(6), "n": [0, 1, 2, 0, -1, 3], "flag": [0, 1, 0, 1, 1, 0], "ones": [1] * 6, "none": [0] * 6}
TABLE |= {"two": list("abaabb"), "three": list("abcabc"), "same": list("aaaaaa"), "e": [1, 2, 0, 1, 2, 3]}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("n ~ x", {"family": "poisson"}, "at least 0, and n is -1 at row 5"),
        ("flag ~ x", {"family": "gamma"}, "above 0, and flag is 0 at row 1"),
        ("n ~ x", {"family": "binomial"}, "from 0 to 1, and n is 2 at row 3"),
        ("ones ~ x", {}, "only one class"),
        ("same ~ x", {}, "only one class"),
        ("none ~ x", {"family": "poisson"}, "is 0 in every row"),
        ("three ~ x", {}, "A class needs 5 rows"),
        ("two ~ x", {"family": "poisson"}, "so it has classes"),
        ("two ~ x", {"method": "ols"}, 'Use "mle"'),
        ("two ~ x", {"method": "pls"}, "squared loss"),
        ("two ~ x", {"cv": "loo"}, "number of folds"),
        ("two ~ x", {"solver": lw.GradientDescent()}, "Leave out solver"),
        ("two ~ poly(x, 5) + n", {"method": "mle", "missing": "fill"}, "fewer columns than rows"),
        ("log1p(e) ~ x", {"family": "gamma"}, "link of its own"),
        ("flag ~ x + offset(ones)", {}, "Give family="),
        ("flag ~ x + offset(log(e))", {"family": "poisson"}, "^log.e. is undefined or overflows at row 3"),
        ("flag ~ x:offset(e)", {}, "added on its own"),
        ("flag ~ x - offset(e)", {}, "added on its own"),
        ("flag ~ x + offset(flag)", {}, "is in the target"),
        ("flag ~ x", {"family": "logistic"}, "Did you mean 'binomial'"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(TABLE, formula, **options)


@pytest.mark.parametrize(
    ("method", "options", "family"),
    [
        ("auto", {}, "binomial"),
        ("mle", {}, "binomial"),
        ("discover", {}, "binomial"),
        ("auto", {"cv": None}, "binomial"),
        ("auto", {"cv": "loo"}, "gaussian"),
        ("lasso", {}, "binomial"),
        ("ols", {}, "gaussian"),
        ("auto", {"family": "gaussian"}, "gaussian"),
    ],
)
def test_when_zeros_and_ones_are_binomial(method, options, family):
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    model = lw.fit({"x": x, "y": (x > 2 * noise) * 1.0}, "y ~ x", method, **options)
    assert model.family == family
    assert ("family=" in str(model)) == (family == "gaussian")


def test_the_order_of_rows_decides_neither_family_nor_class():
    x = np.random.default_rng(0).normal(size=12_000)
    late = np.arange(12_000) > 11_000
    assert lw.fit({"x": x, "y": (x > 0) + late * 1.0}, "y ~ x", "mle", cv=None).family == "gaussian"
    assert lw.fit({"x": x, "y": np.where(late, "a", "b")}, "y ~ x", "mle", cv=None).positive == "b"
    three = {"x": x, "y": np.where(late, "c", np.where(np.arange(12_000) % 2, "a", "b"))}
    assert lw.fit(three, "y ~ x", "mle", cv=None).classes == ["a", "b", "c"]
