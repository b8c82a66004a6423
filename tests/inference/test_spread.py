"""Intervals and quantiles that know which rows are hard, judged on fresh rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import leastwise as lw
from leastwise.errors import OptionError


def table_of(rows, seed, loud=10.0):
    """A labelled 15% of the rows are `loud` times as noisy."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    kind = np.where(rng.random(rows) < 0.15, "rough", "usual")
    noise = np.where(kind == "rough", loud, 1.0) * rng.normal(size=rows)
    return pl.DataFrame({"x": x, "z": z, "kind": kind, "y": 4 * np.sin(2 * x) + z + noise})


def covered(model, table, level=0.9):
    found = model.predict_interval(table, level)
    return ((found["low"] <= table["y"]) & (table["y"] <= found["high"])).to_numpy()


def has_spread(model):
    return any("less sure" in note for note in model.notes)


@pytest.fixture(scope="module")
def model():
    return lw.fit(table_of(6000, 0), "y")


FRESH = table_of(10_000, 1)


def test_each_kind_of_row_is_covered_and_the_note_names_the_hard_one(model):
    inside = covered(model, FRESH)
    is_rough = (FRESH["kind"] == "rough").to_numpy()
    assert_allclose([inside[is_rough].mean(), inside[~is_rough].mean()], 0.9, atol=0.05)
    assert any("less sure" in note and "kind is rough" in note for note in model.notes)


def test_quantiles_are_near_the_true_ones_and_give_the_interval(model):
    found = model.predict_quantile(FRESH, [0.1, 0.5, 0.9])
    assert found.columns == ["q0.1", "q0.5", "q0.9"]
    sd = np.where(FRESH["kind"] == "rough", 10.0, 1.0)
    mean = 4 * np.sin(2 * FRESH["x"].to_numpy()) + FRESH["z"].to_numpy()
    errors = (found.to_numpy() - mean[:, None]) / sd[:, None] - stats.norm.ppf([0.1, 0.5, 0.9])
    assert np.abs(errors.mean(axis=0)).max() < 0.35
    assert (np.diff(found.to_numpy()) > 0).all()
    assert_allclose(model.predict_interval(FRESH, 0.8).select("low", "high"), found.select("q0.1", "q0.9"))
    with pytest.raises(OptionError, match="between 0 and 1"):
        model.predict_quantile(FRESH, [10, 90])


def test_the_spread_is_saved(model, tmp_path):
    model.save(tmp_path / "model.json")
    assert_array_equal(lw.load(tmp_path / "model.json").predict_interval(FRESH), model.predict_interval(FRESH))


def test_even_noise_gets_no_spread():
    assert sum(has_spread(lw.fit(table_of(600, seed, loud=1.0), "y")) for seed in range(20)) <= 1


def test_coverage_counts_rows_and_weights_narrow_the_interval():
    def weighted(rows, seed):
        rng = np.random.default_rng(seed)
        x, w = rng.normal(size=rows), rng.lognormal(0, 2, rows)
        return pl.DataFrame({"x": x, "w": w, "y": 3 * np.sin(2 * x) + rng.normal(size=rows) / np.sqrt(w)})

    model = lw.fit(weighted(6000, 0), "y", weights="w")
    fresh = weighted(10_000, 1)
    inside = covered(model, fresh)
    is_light = (fresh["w"] < 0.2).to_numpy()
    assert_allclose([inside.mean(), inside[is_light].mean(), covered(model, fresh.drop("w")).mean()], 0.9, atol=0.04)


def test_counts_have_whole_ends_and_at_least_their_level():
    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000)
    table = pl.DataFrame({"x": x, "y": rng.poisson(np.exp(np.sin(x) - 2.5))})
    model = lw.fit(table[:6000], "y", family="poisson")
    assert (model.predict_interval(table[6000:], 0.9).select("low", "high").to_numpy() % 1 == 0).all()
    assert covered(model, table[6000:]).mean() >= 0.9


@pytest.mark.parametrize("target", ["y", "y ~ x"])
def test_amounts_that_are_mostly_zero_have_no_negative_end(target):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    table = pl.DataFrame({"x": x, "y": (rng.random(2000) < 0.1) * rng.gamma(2, np.exp(x / 3))})
    assert lw.fit(table, target).predict_interval(table, 0.9)["low"].min() == 0
