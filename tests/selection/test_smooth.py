"""Formulas with s terms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from curved import NOISE, curved_table, miss, rmse, truth
from numpy.testing import assert_allclose

import leastwise as lw

TABLE, FORMULA = curved_table(), "y ~ s(x) + s(z, g) + s(flag)"
WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, len(TABLE))


@pytest.fixture(scope="module")
def model():
    return lw.fit(TABLE, FORMULA)


def test_it_recovers_curves_and_surfaces(model):
    assert (model.method, model.formula) == ("smooth", FORMULA)
    assert miss(model) < 0.15
    assert model.metrics["cv_rmse"] == pytest.approx(NOISE, rel=0.15)
    assert model.metrics["train_rmse"] == pytest.approx(rmse(model.predict(TABLE), TABLE.y))
    assert "plain_rmse" not in model.metrics


def test_validation_does_not_change_the_model(model):
    unvalidated = lw.fit(TABLE, FORMULA, lw.Smooth(), cv=None)
    assert unvalidated.metrics["cv_rmse"] is None
    assert_allclose(unvalidated.predict(TABLE), model.predict(TABLE), atol=1e-4)


def test_the_error_is_that_of_fitting_each_fold_apart():
    folds, held_out = np.arange(len(TABLE)) % 3, np.empty(len(TABLE))
    for fold in range(3):
        held_out[folds == fold] = lw.fit(TABLE[folds != fold], FORMULA, cv=None).predict(TABLE[folds == fold])
    assert lw.fit(TABLE, FORMULA, cv=folds).metrics["cv_rmse"] == pytest.approx(rmse(held_out, TABLE.y), rel=1e-4)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_units_of_weights_target_and_columns_do_not_matter(scale):
    expected = lw.fit(TABLE, FORMULA + " + idle", weights=WEIGHTS, cv=3)
    scaled = TABLE.assign(y=TABLE.y * scale, x=(TABLE.x + 1000) / scale, idle=TABLE.idle * scale)
    found = lw.fit(scaled, FORMULA + " + idle", weights=WEIGHTS * scale, cv=3)
    assert_allclose(found.predict(scaled) / scale, expected.predict(TABLE), atol=1e-3)
    assert found.metrics["cv_rmse"] / scale == pytest.approx(expected.metrics["cv_rmse"], rel=1e-3)


def test_rows_without_weight_take_no_part():
    spoilt = pd.concat([TABLE, TABLE[:50].assign(y=1e6, x=50.0, g="other")], ignore_index=True)
    found = lw.fit(spoilt, FORMULA, weights=np.append(WEIGHTS, np.zeros(50)), cv=None)
    assert_allclose(found.predict(TABLE), lw.fit(TABLE, FORMULA, weights=WEIGHTS, cv=None).predict(TABLE), atol=1e-4)


def test_precise_rows_count_for_more():
    noisy = np.arange(len(TABLE)) % 2 == 0
    table = TABLE.assign(y=TABLE.y + noisy * np.random.default_rng(2).normal(0, 6, len(TABLE)))
    assert miss(lw.fit(table, FORMULA, weights=np.where(noisy, 1 / 400, 1), cv=None)) < 0.2


def test_a_gap_is_a_value_of_its_own():
    no_x, no_g = TABLE.index % 5 == 0, TABLE.index % 7 == 0
    table = TABLE.assign(
        x=TABLE.x.mask(no_x), g=TABLE.g.mask(no_g), y=TABLE.x.mask(no_x, 5) - 3 * no_g + (TABLE.g.mask(no_g) == "a")
    )
    assert rmse(lw.fit(table, "y ~ s(x) + s(g)").predict(table), table.y) < 0.02
    dropping = lw.fit(table, "y ~ s(x) + s(g)", missing="drop")
    assert dropping.metrics["rows"] == np.count_nonzero(~no_x & ~no_g)
    assert (np.isnan(dropping.predict(table)) == (no_x | no_g)).all()
    with pytest.raises(lw.LeastwiseError, match="'x'"):
        lw.fit(table, "y ~ s(x)", missing="error")


def test_an_unseen_level_gets_the_average_effect(model):
    by_level = [share * model.predict(TABLE.assign(g=level)) for level, share in TABLE.g.value_counts(True).items()]
    with pytest.warns(lw.LeastwiseWarning, match="g: new"):
        assert_allclose(model.predict(TABLE.assign(g="new")), sum(by_level), atol=1e-8)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    "table", [TABLE.assign(x=np.nan), TABLE.assign(g=None), TABLE.assign(flag=None)], ids=["x", "g", "flag"]
)
def test_a_gap_that_fitting_never_saw_is_predicted(model, table):
    assert rmse(model.predict(table), TABLE.y) < 1.5


def test_a_transformed_target_is_predicted_in_its_own_units(model):
    logged = lw.fit(TABLE.assign(y=np.exp(TABLE.y)), FORMULA.replace("y", "log(y)"))
    assert_allclose(np.log(logged.predict(TABLE)), model.predict(TABLE), atol=1e-4)
    assert logged.metrics["cv_rmse"] == pytest.approx(model.metrics["cv_rmse"], rel=1e-4)


def test_other_terms_are_not_penalised():
    model = lw.fit(TABLE, "y ~ s(x) + z*g + flag + poly(idle, 2)")
    rest = TABLE.assign(y=TABLE.y - model.predict(TABLE))
    assert_allclose(lw.fit(rest, "y ~ z*g + flag + poly(idle, 2)", "ols").coef, 0, atol=1e-7)
    assert model.coef[model.terms.index("flag")] == pytest.approx(0.7, abs=0.1)


@pytest.mark.parametrize("terms", ["z*g + flag", "1"])
def test_with_no_s_terms_it_is_least_squares(terms):
    smooth, ols = (lw.fit(TABLE, f"y ~ {terms}", method, cv=5) for method in ("smooth", "ols"))
    assert_allclose([smooth.intercept, *smooth.coef], [ols.intercept, *ols.coef], atol=1e-8)
    assert smooth.metrics["cv_rmse"] == pytest.approx(ols.metrics["cv_rmse"])


@pytest.mark.parametrize("terms", ["x + s(x) + s(z, g) + g + flag", "s(x) + s(z, g) + s(g, z) + flag + I(2 * flag)"])
def test_terms_may_overlap(terms):
    assert miss(lw.fit(TABLE, f"y ~ {terms}")) < 0.15


def test_a_line_goes_on_for_one_more_range_and_is_then_flat():
    x = np.linspace(0, 10, 300)
    model = lw.fit({"x": x, "y": 2 * x + np.random.default_rng(0).normal(0, 0.1, 300)}, "y ~ s(x)")
    assert_allclose(model.predict({"x": [-1e9, -10, -5, 15, 20, 1e9]}), [-20, -20, -10, 30, 40, 40], atol=0.2)


def test_the_parts_of_a_date():
    times = pd.Series(pd.date_range("2021-01-01", periods=1500, freq="17h"))
    y = np.sin(times.dt.hour / 3) + (times.dt.day_of_week > 4) + np.cos(times.dt.month) + (times.dt.year == 2022)
    table = pd.DataFrame({"t": times, "y": y})
    for pattern in ("{}(t)", "s({}(t))"):
        terms = " + ".join(map(pattern.format, ("hour", "weekday", "month", "year")))
        assert rmse(lw.fit(table, f"y ~ {terms}", "smooth", cv=None).predict(table), y) < 0.01


@pytest.mark.parametrize("cv", [lw.ByTime("t"), lw.ByGroup("site"), 3])
def test_schemes_and_a_test_fraction(cv):
    model = lw.fit(TABLE.assign(t=TABLE.index, site=TABLE.index % 20), FORMULA, cv=cv, test=0.25)
    assert model.metrics["rows"] < 340
    assert [model.metrics["cv_rmse"], model.metrics["test_rmse"]] == pytest.approx([0.37, 0.33], abs=0.09)


def test_other_test_data(model):
    fresh = curved_table(seed=5)
    assert lw.fit(TABLE, FORMULA, test=fresh).metrics["test_rmse"] == pytest.approx(model.score(fresh)["rmse"])


@pytest.mark.parametrize("method", ["smooth", "discover"])
@pytest.mark.parametrize("rows", [1, 2, 3, 5, 12])
def test_tiny_tables(method, rows):
    model = lw.fit(TABLE[:rows], FORMULA, method)
    assert np.isfinite(model.predict(TABLE[:rows])).all()
    assert model.formula.startswith("y ~") and "smooth" in str(model).lower()


@pytest.mark.parametrize("method", ["smooth", "discover"])
def test_a_constant_target(method):
    model = lw.fit(TABLE.assign(y=0.1), FORMULA, method)
    assert_allclose(model.predict(TABLE), 0.1)
    assert model.metrics["r2"] is None and "smooth" in str(model).lower()


@pytest.mark.parametrize("value", [3.0, 1e300, "same", True, np.nan])
def test_a_constant_column_adds_nothing(model, value):
    table = TABLE.assign(c=value)
    found = lw.fit(table, FORMULA + " + s(c) + s(c, x) + s(c, z, g)")
    assert rmse(found.predict(table), model.predict(TABLE)) < 0.02


def test_a_category_with_thousands_of_levels_is_shrunk():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=3000), rng.integers(3000, size=9000)
    table = pd.DataFrame({"g": [f"L{code}" for code in codes], "x": rng.normal(size=9000)})
    table["y"] = effects[codes] + table.x + rng.normal(size=9000)
    model, groups = lw.fit(table, "y ~ s(g) + x"), (table.y - table.x).groupby(table.g)
    best = groups.transform("sum") / (groups.transform("size") + 1) + table.x  # for the true variances
    assert rmse(model.predict(table), best) < 0.15
    assert model.metrics["train_rmse"] == pytest.approx(rmse(model.predict(table), table.y))


def test_saving_and_pickling_keep_every_digit(model, tmp_path):
    model.save(tmp_path / "m.json")
    for copy in (lw.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert copy.predict(TABLE).tolist() == model.predict(TABLE).tolist()
        assert (str(copy), copy.metrics) == (str(model), model.metrics)
        assert copy.curve("z", by="g").equals(model.curve("z", by="g"))


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("formula", [FORMULA, "y ~ s(x, z, g) + idle + flag", "y ~ s(abs(x), C(flag)) + g"])
@pytest.mark.parametrize("missing", ["fill", "drop"])
def test_one_row_is_predicted_as_in_a_batch(formula, missing):
    model, rows = lw.fit(TABLE, formula, cv=None, missing=missing), TABLE[:8].to_dict("records")
    rows += [rows[0] | change for change in ({"x": None}, {"x": np.nan}, {"x": 99}, {"g": "new"}, {"g": " B"})]
    rows += [rows[0] | change for change in ({"g": None}, {"flag": None})]
    np.testing.assert_array_equal([model.predict(row)[0] for row in rows], model.predict(pd.DataFrame(rows)))


def test_an_infinite_value_is_refused(model):
    for table in (TABLE.assign(x=np.inf), TABLE.iloc[0].to_dict() | {"x": np.inf}):
        with pytest.raises(lw.LeastwiseError, match="infinite"):
            model.predict(table)
    with pytest.raises(lw.LeastwiseError, match="infinite"):
        lw.fit(TABLE.assign(x=TABLE.x.mask(TABLE.index == 7, np.inf)), FORMULA)


def test_own_functions_inside_s(tmp_path):
    functions = {"double": lambda x: 2 * x}
    lw.fit(TABLE, "y ~ s(double(x)) + z*g + flag", functions=functions).save(tmp_path / "m.json")
    assert rmse(lw.load(tmp_path / "m.json", functions=functions).predict(TABLE), truth(TABLE)) < 0.1


@pytest.mark.parametrize(
    "call",
    [
        *(lambda method=method: lw.fit(TABLE, FORMULA, method) for method in ("ols", "ridge", "lasso", "pls")),
        lambda: lw.compare(TABLE, FORMULA, "ridge"),
        lambda: lw.scan(TABLE, FORMULA),
        lambda: lw.design(TABLE, FORMULA),
        lambda: lw.fit(TABLE, FORMULA, cv="loo"),
        lambda: lw.fit(TABLE, FORMULA, intercept=False),
        lambda: lw.fit(TABLE, FORMULA, solver=lw.GradientDescent()),
    ],
)
def test_what_cannot_take_s_names_spline(call):
    with pytest.raises(lw.LeastwiseError, match="spline"):
        call()


@pytest.mark.parametrize("method", ["smooth", "discover"])
def test_a_scan_lacks_the_rows(method):
    with pytest.raises(lw.LeastwiseError, match="needs the rows"):
        lw.fit(lw.scan(TABLE, "y"), method)


def test_there_are_no_tests(model):
    with pytest.raises(lw.LeastwiseError, match="spline"):
        model.joint_tests()
