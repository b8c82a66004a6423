"""Prediction intervals from held-out residuals."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.api import account


def fan(rows, seed):
    """Its noise is skewed, and grows with the mean."""
    rng = np.random.default_rng(seed)
    x, g = rng.uniform(1, 10, rows), rng.choice(list("abc"), rows)
    y = (3 * x + 2 * (g == "a")) * rng.gamma(8, 1 / 8, rows)
    return pl.DataFrame({"x": x, "g": g, "z": rng.normal(size=rows), "t": np.arange(rows), "y": y})


FRESH = fan(6000, 1)


@pytest.mark.parametrize(
    ("target", "method", "options"),
    [
        ("y ~ x + g + z", "auto", {}),
        ("y ~ x + g + z", "pls", {}),
        ("y ~ x + g + z", "ridge", {"cv": "loo"}),
        ("y ~ x + g + z", "lasso", {"cv": lw.ByTime("t"), "test": 0.1}),
        ("log(y) ~ log(x) + g", "lasso", {}),
        ("y ~ s(x) + s(g)", "smooth", {}),
    ],
)
@pytest.mark.parametrize("rows", [1500, 9000])
def test_they_cover_fresh_rows_of_every_size(target, method, options, rows):
    found = lw.fit(fan(rows, 0), target, method, **options).predict_interval(FRESH, 0.9)
    covered = ((found["low"] <= FRESH["y"]) & (FRESH["y"] <= found["high"])).to_numpy()
    thirds = np.array_split(np.argsort(found["prediction"].to_numpy()), 3)
    assert covered.mean() == pytest.approx(0.9, abs=0.025)
    assert_allclose([covered[third].mean() for third in thirds], 0.9, atol=0.04)


@pytest.mark.parametrize("kept_weights", [0, 1 << 19])
@pytest.mark.parametrize(("method", "cv"), [(lw.Ridge([0.1, 1]), 4), (lw.Lasso(0.1), "loo"), (lw.Ridge(0.1), "loo")])
def test_the_residuals_are_those_of_refits(route, monkeypatch, kept_weights, method, cv):
    seen = []
    monkeypatch.setattr(account, "error_quantiles", lambda held_out, family: seen.append(held_out))
    monkeypatch.setattr("leastwise.fitters.least_squares.folds.KEPT_WEIGHTS", kept_weights)
    table = fan(40, 2).with_columns(z=pl.when(pl.col("t") % 7 > 0).then("z"), w=pl.col("t") % 3)
    folds = cv if cv == "loo" else np.arange(40) % cv
    model = lw.fit(table, "y ~ x + g + z", method, cv=folds, weights="w")
    error, (held_out,) = model.metrics["cv_rmse"], seen
    assert len(held_out.target) == model.metrics["rows"]
    weights = [table["w"][int(np.abs(table["y"].to_numpy() - value).argmin())] for value in held_out.target]
    assert np.average((held_out.target - held_out.predicted) ** 2, weights=weights) == pytest.approx(error**2)
    for fold in range(4 if cv == 4 else 0):
        refit = lw.fit(table.filter(folds != fold), "y ~ x + g + z", lw.Ridge(model.alpha), cv=None, weights="w")
        tested = table.filter((folds == fold) & (table["w"].to_numpy() > 0))
        places = [np.abs(held_out.target - value).argmin() for value in tested["y"]]
        assert_allclose(held_out.predicted[places], refit.predict(tested))


def test_few_rows_still_cover_on_average():
    coverage = []
    for seed in range(40):
        found = lw.fit(fan(30, seed), "y ~ x", lw.Ridge(0.01)).predict_interval(FRESH[:500], 0.9)
        coverage.append(((found["low"] <= FRESH["y"][:500]) & (FRESH["y"][:500] <= found["high"])).mean())
    assert np.mean(coverage) == pytest.approx(0.9, abs=0.04)


def test_they_nest_and_survive_saving(tmp_path):
    model = lw.fit(fan(300, 0), "y ~ x + g", "lasso")
    widths = [
        np.ptp(model.predict_interval(FRESH[:5], level).to_numpy(), axis=1) for level in (0.1, 0.9, 0.999, 0.9999)
    ]
    assert (np.diff(widths, axis=0) > 0).all()
    model.save(tmp_path / "m.json")
    assert lw.load(tmp_path / "m.json").predict_interval(FRESH).equals(model.predict_interval(FRESH))


def test_batches_do_not_change_them(tmp_path):
    table = fan(9000, 0)
    paths = [tmp_path / f"{place}.parquet" for place in range(4)]
    for place, path in enumerate(paths):
        table[place * 2250 : (place + 1) * 2250].write_parquet(path)
    whole, split = (lw.fit(data, "y ~ x * g", lw.Ridge(0.01)) for data in (table, paths))
    assert_allclose(split.predict_interval(FRESH).to_numpy(), whole.predict_interval(FRESH).to_numpy(), rtol=1e-8)
    assert_allclose(split.effects()["effect"], whole.effects()["effect"], rtol=1e-8)


def test_ols_by_name_keeps_its_formula_and_an_unvalidated_model_says_why_it_has_none():
    table = fan(200, 0)
    by_name, unvalidated = (lw.fit(table, "y ~ x", *method, cv=cv) for method, cv in ((["ols"], 10), ([], None)))
    assert_allclose(by_name.predict_interval(FRESH).to_numpy(), unvalidated.predict_interval(FRESH).to_numpy())
    with pytest.raises(lw.LeastwiseError, match="no cv"):
        lw.fit(table, "y ~ x", lw.Ridge(1), cv=None).predict_interval(FRESH)
