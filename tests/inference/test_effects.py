"""Effects and slopes against brute force on the fitted function."""

import re
import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import leastwise as lw


def table_of(rows, seed=0, gaps=False):
    rng = np.random.default_rng(seed)
    x, z = rng.lognormal(0, 0.5, rows), rng.normal(3, 1, rows)
    z += x
    g, flag = rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1]), rng.random(rows) < 0.3
    t = np.datetime64("2020-01-01T00") + rng.integers(0, 24 * 500, rows).astype("timedelta64[h]")
    y = (
        x * z
        + 2 * np.sin(z)
        + 3 * (g == "a") * x
        + flag * z
        + 0.01 * (t - t.min()).astype(float) / 24
        + rng.normal(size=rows)
    )
    if gaps:
        z[::9] = np.nan
    columns = {"x": x, "z": z, "g": g, "flag": flag, "t": t.astype("datetime64[us]"), "k": rng.integers(0, 4, rows)}
    return pl.DataFrame(columns | {"y": y, "w": rng.integers(0, 4, rows)})


def quietly(model, table):
    with warnings.catch_warnings(action="ignore"):
        return model.predict(table)


def brute_effect(model, table, name, weights=None, donors=None):
    rows = np.arange(table.height)
    donors, weights = rows if donors is None else donors, np.ones(len(rows)) if weights is None else weights
    swapped = table[rows.repeat(len(donors))].with_columns(table[name].gather(np.tile(donors, len(rows))))
    changes = quietly(model, swapped).reshape(len(rows), -1) - quietly(model, table)[:, None]
    return np.sqrt(weights @ changes**2 @ weights[donors] / weights.sum() / weights[donors].sum() / 2)


def brute_slope(model, table, name, weights=None):
    up, down = (quietly(model, table.with_columns(pl.col(name) + step)) for step in (1e-7, -1e-7))
    known = ~np.isnan(table[name].to_numpy())
    return np.average(((up - down) / 2e-7)[known], weights=None if weights is None else weights[known])


def effects(model):
    return {term: (effect, slope) for term, effect, slope in model.effects().iter_rows()}


@pytest.mark.parametrize(
    "terms",
    [
        "x * z",
        "x + x^2 + log(x) + g",
        "poly(x, z, 3)",
        "g * spline(x, 3) + z:flag",
        "I(x / z) + I(z > 4):g + x",
        "t + t:x + C(k):z",
        "fourier(z, 6.28, 2):g + x",
        "s(x, z) + s(x, g) + flag:z",
        "s(I(x / z)) + s(t, x) + s(hour(t))",
    ],
)
@pytest.mark.parametrize(("gaps", "weighted"), [(False, False), (True, True)])
def test_effects_and_slopes_match_brute_force(terms, gaps, weighted):
    table = table_of(150, gaps=gaps)
    method = "smooth" if terms.startswith("s(") else lw.Ridge(1e-3)
    model = lw.fit(table, f"y ~ {terms}", method, weights="w" if weighted else None, cv=None)
    weights, found = table["w"].to_numpy() if weighted else None, effects(model)
    assert set(found) == set(model.predictor.function.types)
    for name, (effect, slope) in found.items():
        assert effect == pytest.approx(brute_effect(model, table, name, weights), rel=1e-7, abs=1e-9), name
        if name in ("x", "z"):
            assert slope == pytest.approx(brute_slope(model, table, name, weights), rel=2e-3, abs=1e-6), name
        elif name in ("g", "k"):
            assert slope is None
    assert sorted(found.values(), key=lambda pair: -pair[0]) == list(found.values())


@pytest.mark.parametrize("target", ["y ~ x * z * g + t:flag", "y"])
def test_a_sample_serves_for_many_rows(target):
    table = table_of(9000).drop("w")
    model, some = lw.fit(table, target, cv=3), table.sample(1500, seed=0)
    for name, (effect, _) in list(effects(model).items())[:3]:
        assert effect == pytest.approx(brute_effect(model, some, name, donors=np.arange(0, 1500, 3)), rel=0.08)


def test_slopes_of_dates_and_flags():
    table = table_of(200)
    model = lw.fit(table, "y ~ t + flag * z", "ols")
    coef, found = dict(zip(model.terms, model.coef, strict=True)), effects(model)
    assert found["t"][1] == pytest.approx(coef["t[trend]"], rel=1e-6)
    assert found["flag"][1] == pytest.approx(coef["flag"] + coef["flag:z"] * table["z"].mean())
    assert "per day" in str(model)


@given(
    st.sampled_from(
        [
            ("x + x^2", "poly(x, 2)"),
            ("x * z", "z + I(x * z) + x"),
            ("poly(x, z, 2)", "x * z + x^2 + z^2"),
            ("g * x", "g + g:x"),
            ("x + z", "I(x + z) + I(x - z)"),
        ]
    ),
    st.sampled_from([0, 2000]),
    st.integers(0, 1000),
)
def test_neither_spelling_nor_a_shift_changes_an_effect(spellings, shift, seed):
    table = table_of(80, seed)
    first = effects(lw.fit(table, f"y ~ {spellings[0]}", "ols"))
    second = effects(lw.fit(table.with_columns(pl.col("x") + shift), f"y ~ {spellings[1]}", "ols"))
    assert set(first) == set(second)
    for name in first:
        assert_allclose(np.array(second[name], float), np.array(first[name], float), rtol=1e-5, atol=1e-5)


def test_every_input_has_a_row_and_all_survive_saving(tmp_path, route):
    table = table_of(200)
    model = lw.fit(table, "y ~ x * z + k + g + flag", lw.Lasso(1.0))
    assert effects(model)["k"] == (0, 0)
    assert sorted(effects(model)) == ["flag", "g", "k", "x", "z"]
    model.save(tmp_path / "m.json")
    assert lw.load(tmp_path / "m.json").effects().equals(model.effects())


def test_effects_do_not_follow_later_changes_to_the_table():
    table = {name: column.to_numpy().copy() for name, column in table_of(100).select("x", "z", "y").to_dict().items()}
    expected, model = lw.fit(table, "y ~ x * z").effects(), lw.fit(table, "y ~ x * z")
    table["x"][:] = 0
    assert model.effects().equals(expected)


def test_a_scan_has_none_only_for_variables_that_interact():
    table, formula = table_of(300), "y ~ x + x^2 + z * g + t"
    scanned, fitted = lw.fit(lw.scan(table, formula), "ols"), lw.fit(table, formula, "ols")
    assert effects(scanned)["z"] == effects(scanned)["g"] == (None, None)
    for name in ("x", "t"):
        assert_allclose(effects(scanned)[name], effects(fitted)[name], rtol=1e-6)
    assert "variables that interact have no effect figure" in " ".join(str(scanned).split())


def test_columns_that_cancel_are_ranked_as_one(route):
    rng = np.random.default_rng(0)
    a, other, change = rng.normal(size=(3, 300))
    table = {"a": a, "b": a + 0.02 * change, "other": other, "y": change + 2 * other + 0.1 * rng.normal(size=300)}
    text = " ".join(str(lw.fit(table, "y ~ .", lw.Ridge(1e-9))).split())
    assert "so they count as one" in text
    assert float(re.search(r"other \S+ #{16} .* (?:a and b|b and a) (\S+) #", text)[1]) == pytest.approx(1, abs=0.1)


def test_related_columns_that_add_up_are_ranked():
    rng = np.random.default_rng(0)
    a, change = rng.normal(size=(2, 300))
    table = {"a": a, "b": a + 0.1 * change, "y": 2 * a + 0.1 * change + 0.1 * rng.normal(size=300)}
    assert "count as one" not in str(lw.fit(table, "y ~ .", "ridge"))


def test_no_wavelength_of_a_spectrum_is_ranked():
    rng, waves = np.random.default_rng(0), np.linspace(0, 1, 100)
    amounts = rng.normal(size=(150, 12))
    spectra = amounts @ np.exp(-(((waves - np.linspace(0, 1, 12)[:, None]) / 0.25) ** 2))
    text = " ".join(str(lw.fit(spectra + 1e-4 * rng.normal(size=(150, 100)), amounts[:, 5], "ridge")).split())
    assert re.search(r"x\d+ and x\d+ and 98 more \S+ #{16}", text) and text.count("#") == 16


def test_the_lasso_names_identical_columns(route):
    table = table_of(200).with_columns(metres=pl.col("x"), feet=pl.col("x") * 3.28, less=1 - pl.col("x"))
    notes = lw.fit(table, "y ~ metres + z + feet + less + C(flag)", "lasso").notes
    assert [note.split(": ")[1] for note in notes if "identical" in note] == ["metres stands for feet, less."]


def test_interactions_on_real_tables(public_data):
    cars = lw.fit(public_data / "Auto.csv", "mpg ~ weight * year")
    assert effects(cars)["weight"][1] == pytest.approx(-0.0073, abs=1e-4)
    ames = lw.fit(public_data / "ames.csv", "SalePrice ~ `Gr Liv Area` + `Overall Qual` + `Yr Sold` * `Mo Sold`")
    assert list(effects(ames))[:2] == ["Overall Qual", "Gr Liv Area"]
    assert abs(effects(ames)["Mo Sold"][1]) < 500
