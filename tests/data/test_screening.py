"""Leaks and gap marks are properties of the data, so every family and method warns of them alike."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw

LEAK, MARKS = "The target is reproduced", "Some values look like marks for gaps"


def fitted(*arguments, **options):
    """The model, and its warnings about the data."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = lw.fit(*arguments, **options)
    found = [str(each.message) for each in caught if str(each.message).startswith((LEAK, MARKS))]
    assert set(found) <= set(model.account.warnings)
    return model, found


def houses(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"area": rng.uniform(40, 200, rows), "age": rng.normal(size=rows)})
    table["town"] = rng.choice(list("abc"), rows)
    return table.assign(y=table.area * np.exp(3 + 0.2 * table.age + 0.3 * rng.normal(size=rows)))


def noise(table):
    return np.random.default_rng(9).normal(size=len(table))


LEAKS = {
    "rounded": (lambda t: (1.19 * t.y).round(2), "z"),
    "log": (lambda t: np.log(t.y), "z"),
    "rounded log": (lambda t: np.log(t.y).round(2), "z"),
    "cube": (lambda t: (t.y - 2000) ** 3, "z"),
    "falling": (lambda t: 1 / t.y, "z"),
    "added noise": (lambda t: t.y + 0.01 * t.y.std() * noise(t), "z"),
    "relative noise": (lambda t: t.y * (1 + 0.01 * noise(t)), "z"),
    "copy with gaps": (lambda t: t.y.where(noise(t) > 0), "z"),
    "rank": (lambda t: t.y.rank() + 0.5, "z"),
    "ratio": (lambda t: t.y / t.area, "area, z"),
    "rounded ratio": (lambda t: (t.y / t.area).round(1), "area, z"),
    "difference": (lambda t: t.y - 5 * t.area, "area, z"),
    "difference by town": (lambda t: t.y - 500 * (t.town == "b"), "z, town"),
}
ROUTES = [
    ("y", "auto", {}),
    ("y ~ .", "auto", {"cv": None}),
    ("log(y) ~ .", "lasso", {}),
    ("y ~ .", "pcr", {}),
    ("y", "discover", {}),
    ("y ~ .", "mle", {"family": "gamma"}),
    ("y", "auto", {"family": "poisson"}),
    ("y ~ . - town + C(town)", "ols", {"cv": "loo"}),
]


@pytest.mark.parametrize("kind", LEAKS)
@pytest.mark.parametrize("rows", [100, 6000])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_column_made_from_the_target_is_named(kind, rows, is_sorted):
    make, names = LEAKS[kind]
    table = houses(rows).sort_values("y") if is_sorted else houses(rows)
    _, (warning,) = fitted(table.assign(z=make(table)), "y ~ .")
    assert f" by {names}. " in warning


@pytest.mark.parametrize("target", [lambda y: y, lambda y: (y / 1000).round(), lambda y: y > 2500])
@pytest.mark.parametrize("rows", [200, 20_000])
def test_a_row_counter_in_a_table_sorted_by_its_target_is_named(target, rows):
    table = houses(rows).sort_values("y")
    _, (warning,) = fitted(table.assign(X=np.arange(rows), y=target(table.y)), "y ~ .", "ridge")
    assert " by X. " in warning


def test_a_label_for_the_target_is_named():
    table = houses().assign(y=lambda t: np.where(t.y > 2500, "yes", "no"))
    _, (warning,) = fitted(table.assign(status=np.where(table.y == "yes", "closed", table.town)), "y")
    assert " by status. " in warning


@settings(max_examples=6)
@given(st.sampled_from(list(LEAKS)), st.integers(0, 1000))
def test_every_route_gives_the_same_warnings(kind, seed):
    table = houses(300, seed)
    table = table.assign(z=LEAKS[kind][0](table), age=table.age.mask(table.index < 15, -999))
    for target, method, options in ROUTES:
        if method == "ols" or options.get("cv", 10) is None:
            options = options | {"missing": "fill"}
        _, (marks, leak) = fitted(table, target, method, **options)
        assert "-999 in age (15 rows)" in marks and f" by {LEAKS[kind][1]}. " in leak


@pytest.mark.parametrize("levels", [900, 1100])
def test_a_leak_is_found_beside_a_category_that_is_absorbed(levels):
    table = houses(6000).assign(copy=lambda t: 2 * t.y, g=[f"g{row % levels}" for row in range(6000)])
    for formula in ("y ~ .", "y ~ . - g | g"):
        _, (warning,) = fitted(table, formula, "ols")
        assert " by copy. " in warning


def test_scans_and_comparisons_warn_too():
    table = houses().assign(z=lambda t: np.log(t.y), age=lambda t: t.age.mask(t.index < 9, -999))
    for run in (lambda: lw.fit(lw.scan(table, "y ~ .")), lambda: lw.compare(table, "y ~ .", ["ols", "lasso"]).best):
        with pytest.warns(lw.LeastwiseWarning) as caught:
            model = run()
        assert [str(each.message).startswith(start) for each, start in zip(caught, (MARKS, LEAK), strict=True)] == [
            1,
            1,
        ]
        assert sum(note.startswith((MARKS, LEAK)) for note in model.notes) == len(model.account.warnings) == 2


@pytest.mark.parametrize("seed", range(10))
def test_series_that_merely_grow_together_are_no_leak(seed):
    rng = np.random.default_rng(seed)
    growth = 0.01 + 0.002 * rng.normal(size=(200, 1)) + 0.002 * rng.normal(size=(200, 4))
    table = pd.DataFrame(np.exp(growth.cumsum(axis=0)), columns=["y", "a", "b", "c"]).assign(quarter=range(200))
    assert fitted(table, "y ~ .")[1] == fitted(table.sample(frac=1, random_state=0), "y ~ .")[1] == []


def test_one_giant_row_or_a_close_relation_is_no_leak():
    table = houses().assign(z=lambda t: t.y * (1 + 0.1 * noise(t)))
    table.loc[0, ["y", "z"]] = 1e9
    assert fitted(table, "y ~ .")[1] == []


def marked(mark, rows=2000, dtype=float):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows)
    return pd.DataFrame({"x": np.where(np.arange(rows) >= 0.95 * rows, mark, x).astype(dtype), "y": 3 * x + noise(x)})


@pytest.mark.parametrize("mark", [-999, -99, -200, -1000, -9999.0, -999.9, 99, 999.99, 99999, -1500])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_bare_target_reads_marks_as_gaps(mark, dtype, tmp_path):
    table = marked(mark, dtype=dtype)
    model, (warning,) = fitted(table, "y")
    assert f"{mark:g} in x (100 rows)" in warning and "read as gaps" in warning
    expected = lw.fit(table.assign(x=table.x.mask(table.index >= 1900)), "y")
    model.save(tmp_path / "model.json")
    for each in (model, lw.load(tmp_path / "model.json")):
        np.testing.assert_allclose(each.predict(table), expected.predict(table.mask(table == table.x[1999])))
        assert each.predict({"x": float(mark)}) == pytest.approx(table.y[1900:].mean(), abs=0.5)


def test_marks_past_the_first_rows_of_a_file_are_found_with_two_kinds_and_weights(tmp_path):
    table = marked(-999, 40_000)
    table.loc[39_990:, "x"] = 9999
    table.to_csv(tmp_path / "table.csv", index=False)
    model, (warning,) = fitted(tmp_path / "table.csv", "y", "lasso", weights=np.ones(40_000))
    assert "-999 in x (1,990 rows), 9999 in x (10 rows)" in warning and model.coef[0] == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("family", ["auto", "gamma"])
def test_a_marked_target_is_left_out(family):
    table = houses().assign(y=lambda t: (t.y / 1000).mask(t.index % 6 == 0, -200))
    model, (warning,) = fitted(table, "y", family=family)
    assert "-200 in y (100 rows)" in warning and model.metrics["rows"] == 500


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ s(x)", "y ~ poly(x, 2)", "y ~ ."])
def test_a_formula_is_fitted_as_written_with_a_warning(formula):
    model, (warning,) = fitted(marked(-999), formula)
    assert "fitted as numbers" in warning and "na=['-999']" in warning and not model.predictor.function.types["x"].na
    assert fitted(lw.Table(marked(-999), na=-999), formula)[1] == []


@pytest.mark.parametrize(
    "values",
    [
        [92, 95, 99],
        [-1, 1],
        [1, 2, 3, 4, 99],
        [1, 2, 3, 4, 5, 9],
        range(-9, 10),
        range(100),
        [-1, 0, 1, 2, 3, 4, 5],
        [0, 1, 2, 3, 4, 500],
        [0, 1, 2, 3, 4, -137],
        [0, 1, 2, 3, 4, 98],
        [0, 0.5, 1, 2, 3, 9],
        [1.99, 2.49, 2.99, 3.49, 3.99, 4.49, 9.99],
    ],
)
def test_ordinary_values_are_no_marks(values):
    x = np.resize(values, 600)
    assert fitted({"x": x, "y": noise(x)}, "y")[1] == []


def test_neighbouring_codes_are_marks_together():
    table = marked(-999)
    table.loc[:9, "x"] = -998
    assert "-999 in x (100 rows), -998 in x (10 rows)" in fitted(table, "y")[1][0]


def test_a_mark_must_repeat():
    table = marked(5.0)
    table.loc[3, "x"] = -999
    assert fitted(table, "y")[1] == []


@pytest.mark.parametrize(
    ("terms", "method", "family"),
    [
        ("area + age + town", "ridge", "gamma"),
        ("area + age + town", "mle", "negbin"),
        ("s(area) + age + town", "auto", "gaussian"),
        ("area + age | town", "ols", "gaussian"),
    ],
)
def test_every_route_gives_the_same_notes_on_the_data(terms, method, family):
    table = houses()
    table["copy"] = 2 * table.y
    table.loc[:4, "y"] = np.nan
    table.loc[10:40, "age"] = -999
    table.loc[50:60, "copy"] = np.nan
    plain, warned = fitted(table, "y ~ copy + area + age + town", "ridge", missing="drop")
    other, found = fitted(table, f"y ~ copy + {terms}", method, family=family, missing="drop")
    assert found == warned
    assert len(plain.notes) > len(warned) > 0
    assert set(plain.notes) <= set(other.notes)
