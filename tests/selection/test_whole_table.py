"""A smooth model is chosen on a sample. What only the other rows show must still reach it."""

import numpy as np
import pytest
from curved import rmse
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw


def wavy(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows)
    return rng, x, 2 * np.sin(2 * x)


def effect_of(model, pair):
    return np.diff(model.predict({"x": [0.0, 0.0], "f": pair})).item()


def rare(kind, marked, rng):
    """A column that sets the marked rows apart, and its values for a usual row and a marked one."""
    if kind == "flag":
        return marked * 1.0, [0.0, 1.0]
    if kind == "level":
        return np.where(marked, "rare", rng.choice(["a", "b", "c"], len(marked))), ["a", "rare"]
    return np.where(marked, np.nan, rng.normal(size=len(marked))), [0.0, np.nan]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("formula", ["y", "y ~ s(x) + s(f)"])
@pytest.mark.parametrize("kind", ["flag", "level", "gap"])
def test_twenty_rows_in_400_000_keep_their_effect(kind, formula, seed):
    rng, x, curve = wavy(400_000, seed)
    marked = rng.permutation(len(x)) < 20
    f, pair = rare(kind, marked, rng)
    model = lw.fit({"x": x, "f": f, "y": curve + 50 * marked + rng.normal(size=len(x))}, formula)
    assert model.method == "smooth" and effect_of(model, pair) == pytest.approx(50, abs=1)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_rare_flag_keeps_its_effect_under_a_link(family):
    rng, x, curve = wavy(200_000, 0)
    f = 1.0 * (rng.permutation(len(x)) < 12)
    eta = curve / 2 - 3 + 5 * f
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, 1 / (1 + np.exp(-eta / (1 + f))))
    table = {"x": x, "f": f, "y": y}
    smooth, plain = (lw.fit(table, text, family=family) for text in ("y ~ s(x) + s(f)", "y ~ s(x) + f"))
    marked = {"x": 0.0, "f": 1.0}
    assert plain.predict(table)[f > 0].sum() == pytest.approx(y[f > 0].sum(), rel=0.03)  # the likelihood's equation
    assert smooth.predict(marked) == pytest.approx(plain.predict(marked), rel=0.05)


def test_a_flag_that_is_only_in_the_held_out_rows_is_fitted():
    rng, x, curve = wavy(6000, 0)
    for start in range(10):  # one of each run of ten rows is in each fold
        f = 1.0 * (np.arange(6000) == start)
        model = lw.fit({"x": x, "f": f, "y": curve + 50 * f + rng.normal(size=6000)}, "y ~ s(x) + s(f)")
        assert effect_of(model, [0.0, 1.0]) == pytest.approx(50, abs=4)


@settings(max_examples=12)
@given(
    st.sampled_from([400, 6000, 45_000, 300_000]),
    st.sampled_from(["flag", "level", "gap"]),
    st.sampled_from([15, 200, 10**6]),
    st.integers(0, 1000),
)
def test_an_effect_that_the_plain_model_finds_is_not_lost(rows, kind, marked_rows, seed):
    rng, x, curve = wavy(rows, seed)
    marked = rng.permutation(rows) < min(marked_rows, rows // 3)
    f, pair = rare(kind, marked, rng)
    size = 20 / np.sqrt(marked.sum())  # about ten standard errors of the plain model's estimate
    table = {"x": x, "f": f, "y": curve + size * marked + rng.normal(size=rows)}
    assert effect_of(lw.fit(table, "y ~ .", "ols", missing="fill"), pair) > 0.6 * size
    assert effect_of(lw.fit(table, "y"), pair) == pytest.approx(size, rel=0.25)


@pytest.mark.parametrize("spread", [0.0, 0.3, 1.0])
def test_many_levels_are_shrunk_as_all_their_rows_call_for(spread):
    rng, x, curve = wavy(300_000, 1)
    effects, g = spread * rng.normal(size=30_000), rng.integers(0, 30_000, len(x))
    table = {"x": x, "g": g, "y": curve + effects[g] + rng.normal(size=len(x))}
    model = lw.fit(table, "y ~ s(x) + s(C(g))")
    counts = np.bincount(g)
    shrunk = np.bincount(g, table["y"] - curve) * spread**2 / (1 + counts * spread**2)
    assert rmse(model.predict(table), curve + shrunk[g]) < 0.03


@pytest.mark.parametrize(("rows", "sigma"), [(300_000, 1.0), (300_000, 1.5), (2000, 1.0), (2000, 2.0)])
def test_a_line_runs_to_the_end_of_a_long_tail(rows, sigma):
    rng, x, curve = wavy(rows, 2)
    z = rng.lognormal(0, sigma, rows)
    model = lw.fit({"x": x, "z": z, "y": curve + 3 * z + rng.normal(size=rows)}, "y", "discover")
    far = np.sort(z)[[-rows // 100, -5, -1]]
    np.testing.assert_allclose(model.predict({"x": 0 * far, "z": far}), 3 * far, rtol=0.03)


@pytest.mark.parametrize("rows", [300, 5000, 100_000])
def test_a_straight_line_stays_in_its_band_to_both_ends(rows):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=rows)
    curve = lw.fit({"x": x, "y": 2 * x + rng.normal(size=rows)}, "y ~ s(x)").curve("x")
    misses = np.abs(curve["effect"].to_numpy() - 2 * (curve["value"].to_numpy() - x.mean()))
    assert (misses <= (curve["high"] - curve["low"]).to_numpy() + 0.01).all()


@pytest.mark.parametrize("outlier", [8.0, 30.0, 1e6, -1e3])
def test_one_far_outlier_cannot_tilt_a_line(outlier):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = 2 * x + rng.normal(size=2000)
    model = lw.fit({"x": np.append(x, outlier), "y": np.append(y, 0.0)}, "y ~ s(x)")
    values = np.linspace(-2.5, 2.5, 11)
    np.testing.assert_allclose(model.predict({"x": values}), 2 * values, atol=0.2)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@given(st.floats(0.5, 3), st.floats(0, 6), st.floats(-2, 2))
def test_past_an_end_a_curve_never_turns_back(frequency, phase, slope):
    rng, x, _ = wavy(3000, 0)
    model = lw.fit({"x": x, "y": np.sin(frequency * x + phase) + slope * x + 0.05 * rng.normal(size=3000)}, "y ~ s(x)")
    for end, outward in ((x.min(), -1), (x.max(), 1)):
        inside, at_end, *beyond = model.predict({"x": end + outward * np.array([-0.01, 0, 0.5, 2, 9])})
        assert (np.diff([at_end, *beyond]) * (at_end - inside) >= -1e-15).all()


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("formula", "family"), [("y ~ x", "gamma"), ("log(y) ~ x", "gaussian")])
def test_effects_that_multiply_stay_in_bounds_past_the_data(formula, family, seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=60)
    y = rng.gamma(5, (x**0.8 if seed % 2 else np.exp(0.4 * x)) / 5)
    model = lw.fit({"x": x, "y": y}, formula, "discover", family=family)
    at_end, *beyond = model.predict({"x": x.max() * np.array([1, 1.5, 2, 10])})
    assert max(beyond) <= 2.0001 * at_end and max(beyond) < 4 * y.max()


@pytest.mark.parametrize("formula", ["y", "y ~ s(x, f)"])
@pytest.mark.parametrize("seed", range(2))
def test_a_rare_code_between_others_and_a_rare_slope_are_found(formula, seed):
    rng, x, curve = wavy(400_000, seed)
    marked = rng.permutation(len(x)) < 20
    noise = rng.normal(size=len(x))
    codes = np.where(marked, 3, rng.choice([1, 2, 4, 5], len(x)))
    assert effect_of(lw.fit({"x": x, "f": codes, "y": curve + 50 * marked + noise}, formula), [2, 3]) == pytest.approx(
        50, abs=2
    )
    table = {"x": x, "f": marked, "y": curve + 30 * marked * x + noise}
    assert rmse(lw.fit(table, formula).predict(table)[marked], (table["y"] - noise)[marked]) < 3


@pytest.mark.parametrize("formula", ["y", "y ~ s(x)"])
@pytest.mark.parametrize(("sigma", "cap"), [(1.5, 50), (1.0, 12), (1.5, 100)])
def test_a_curve_that_levels_off_in_a_long_tail_is_followed(formula, sigma, cap):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, sigma, 300_000)
    model = lw.fit({"x": x, "y": np.minimum(x, cap) + rng.normal(size=len(x))}, formula)
    assert model.metrics["cv_rmse"] < 1.06 and model.predict({"x": x.max()}) == pytest.approx(cap, rel=0.15)


def test_a_remote_row_does_not_bend_the_end_of_a_small_table():
    ends = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 10, 60)
        table = {"x": np.append(x, 1000), "y": np.append(3 * x + rng.normal(size=60), 0)}
        ends += [lw.fit(table, "y ~ s(x)", cv=None).predict({"x": x.max()}) - 3 * x.max()]
    assert abs(np.mean(ends)) < 0.4
