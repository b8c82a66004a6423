"""Each row's reasons, against Shapley values found by brute force from predictions."""

import json
import math
import warnings
from itertools import combinations, product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.cli import run
from leastwise.errors import LimitError

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
SAVED = Path(__file__).parents[1] / "results" / "saved"


def table_of(rows, seed=0, gaps=False):
    """Each column has few values, so that every combination of them can be predicted."""
    rng = np.random.default_rng(seed)
    x, z = rng.choice([0.5, 1, 2, 3, 5, 8], rows), rng.choice([-2, -1, 0.5, 1, 4], rows)
    g, h = rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1]), rng.choice(list("uv"), rows)
    h[g == "c"] = "u"
    days = rng.choice([0, 1, 33, 70, 300, 401, 402], rows)
    y = np.sin(x) * z + (g == "a") * x + 2 * (h == "u") * (g == "b") + days % 7 / 3 + rng.normal(0, 0.3, rows)
    columns = {"x": x, "z": z, "g": g, "h": h, "t": np.datetime64("2021-01-04") + days, "y": y}
    if gaps:
        x[::7], z[::11] = np.nan, np.nan
    columns |= {"n": rng.poisson(np.exp(y / 8)), "yes": y + rng.normal(0, 2, rows) > 2, "w": rng.integers(1, 4, rows)}
    return pl.DataFrame(columns, nan_to_null=True)


def on_fitted_scale(model, table):
    predicted = model.predict(table)
    if model.family == "binomial":
        return np.log(predicted / (1 - predicted))
    return np.log(predicted) if model.family == "poisson" else predicted


def brute_force(predict, training, row, players, weights=None):
    """The base, and each player's value. A player is a list of columns that are drawn together."""
    training = training.with_columns(share=pl.lit(1.0) if weights is None else pl.col(weights))
    draws = [
        training.group_by(own).agg(pl.col("share").sum().alias(f"share{place}")) for place, own in enumerate(players)
    ]

    def expected(known):
        grid = row.select(name for place in known for name in players[place]).with_columns(share=1.0)
        grid = grid if known else pl.DataFrame({"share": [1.0]})
        for place in set(range(len(players))) - set(known):
            grid = grid.join(draws[place], how="cross").with_columns(pl.col("share") * pl.col(f"share{place}"))
        return np.average(predict(grid), weights=grid["share"])

    count = len(players)
    worth = {known: expected(known) for size in range(count + 1) for known in combinations(range(count), size)}
    values = np.zeros(count)
    for place, known in product(range(count), worth):
        if place not in known:
            gain = worth[tuple(sorted([*known, place]))] - worth[known]
            values[place] += gain / (count * math.comb(count - 1, len(known)))
    return worth[()], values


def assert_is_shapley(model, table, rows, weights=None):
    found = model.explain(rows)
    names = found.columns[1:-1]
    players = [name.replace(" and ", ", ").split(", ") for name in names]
    assert sorted(name for own in players for name in own) == sorted(model.function.types)
    assert_allclose(found["total"], on_fitted_scale(model, rows), atol=1e-12)
    assert_allclose(found.drop("total").sum_horizontal(), found["total"], atol=1e-9)
    for place in range(rows.height):
        base, values = brute_force(lambda grid: on_fitted_scale(model, grid), table, rows[place], players, weights)
        assert_allclose(found.row(place)[:-1], [base, *values], atol=1e-9, rtol=0)
    assert found.select(names).to_numpy().std() > 0.01


def some_rows(table):
    """With gaps if the table has them, a new level, and a new value."""
    changed = table[1].with_columns(g=pl.lit("new"), x=pl.lit(2.5))
    return pl.concat([table[[0, 7, 12]], changed, table[2].with_columns(g=pl.lit("c"), h=pl.lit("v"))])


@pytest.mark.parametrize(
    "terms",
    [
        "x + z + g",
        "x * z * g",
        "x + x^2 + log(x):z + x:log(x)",
        "poly(x, z, 3) + g",
        "poly(x, z, 2):h",
        "g:h + g:h:x + z",
        "g * spline(x, 3) + fourier(z, 7, 1):spline(x, 2)",
        "t + weekday(t):g + t:z",
        "C(x):x:h + z",
        "s(x, z) + s(x, g) + h:z",
        "s(x, z, g)",
        "s(t, weekday(t), x) + s(log(x), z) + s(weekday(t), month(t))",
    ],
)
@pytest.mark.parametrize(("gaps", "weights"), [(False, None), (True, "w")])
def test_values_match_brute_force(terms, gaps, weights):
    table = table_of(300, gaps=gaps)
    model = lw.fit(table, f"y ~ {terms}", "smooth" if "s(" in terms else lw.Ridge(0.01), weights=weights, cv=None)
    assert_is_shapley(model, table, some_rows(table), weights)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("y ~ x * z | g + h", {}),
        ("y ~ x + z | g:w", {}),
        ("yes ~ x * z + g", {"method": "mle"}),
        ("yes ~ x * g + z", {}),
        ("n ~ z * h + offset(log(x))", {"family": "poisson"}),
        ("n ~ s(z, g) + offset(log(x))", {"family": "poisson"}),
        ("y ~ x + z + g + h + t", {"method": "discover"}),
        ("yes ~ x + z + g", {"method": "discover"}),
        ("y ~ x:z + g - 1", {"method": "ols"}),
        ("y ~ x + z + g", {"method": "pls"}),
    ],
)
def test_every_kind_of_model(target, options, tmp_path):
    table = table_of(500)
    model = lw.fit(table, target, **options)
    assert_is_shapley(model, table, table[:3])
    model.save(tmp_path / "m.json")
    assert lw.load(tmp_path / "m.json").explain(table).equals(model.explain(table))


@given(st.integers(0, 10_000), st.lists(st.sets(st.sampled_from("xzgh"), min_size=1), min_size=1, max_size=3))
def test_any_interactions(seed, terms):
    table = table_of(60, seed, gaps=seed % 2)
    formula = "y ~ x + " + " + ".join(":".join(sorted(term)) for term in terms)
    assert_is_shapley(lw.fit(table, formula, lw.Ridge(0.1), cv=None), table, table[[0, 1]])


def test_arithmetic_is_a_variable_of_its_own():
    table = table_of(300).with_columns(ratio=pl.col("x") / pl.col("z"))
    for terms in ("{} * g + z", "s({}, g) + s(z)"):
        method = "smooth" if "s(" in terms else "ols"
        written, given = (lw.fit(table, f"y ~ {terms.format(own)}", method, cv=None) for own in ("I(x/z)", "ratio"))
        found = written.explain(table)
        assert found.columns == ["base", "z", "g", "I(x/z)", "total"]
        assert_allclose(found, given.explain(table).select("base", "z", "g", "ratio", "total"), atol=1e-6)


def test_repeated_values_are_in_their_variable():
    rng = np.random.default_rng(0)
    code, z = rng.integers(0, 100, 2000) * 1.5, rng.choice([0.0, 1, 2], 2000)
    table = pl.DataFrame({"x": code, "z": z, "y": rng.normal(0, 2, 150)[code.astype(int)] + z + rng.normal(size=2000)})
    model = lw.fit(table, "y ~ s(x) + s(z)")
    assert "own_effect" in model.curve("x").columns
    assert_is_shapley(model, table, table[:2])


def test_variables_that_cancel_are_drawn_together():
    rng = np.random.default_rng(0)
    a, z = rng.integers(0, 20, 400), rng.choice([-1.0, 0, 2], 400)
    b = a + rng.integers(-1, 2, 400)
    table = pl.DataFrame({"a": a, "b": b, "z": z, "y": (a - b) * (3 + z) + z + rng.normal(0, 0.1, 400)})
    model = lw.fit(table, "y ~ (a + b) * z", "ols")
    assert model.explain(table).columns[1] in ("a and b", "b and a")
    assert_is_shapley(model, table, table[:3])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_base_of_a_large_additive_model_is_its_mean(family, monkeypatch):
    monkeypatch.setattr("leastwise.data.kept.MOST_ROWS", 1000)
    table = table_of(6000, gaps=True)
    model = lw.fit(table, "n ~ poly(x, 2) + z + g + t", "ridge", weights="w", family=family)
    means = table["w"].to_numpy() @ model.explain(table).to_numpy() / table["w"].sum()
    assert_allclose(means[1:-1], 0, atol=1e-10)


def test_top_gives_those_that_move_it_most():
    table = table_of(200)
    model = lw.fit(table, "y ~ x + z + g + h", "ols")
    every = model.explain(table).drop("base", "total")
    for top in (3, -2):
        found = model.explain(table, top=top)
        assert found.columns == [f"{kind}_{rank + 1}" for rank in range(abs(top)) for kind in ("reason", "amount")]
        for row, reasons in zip(every.rows(named=True), found.rows(), strict=True):
            wanted = sorted(((name, size) for name, size in row.items() if size * top > 0), key=lambda p: -abs(p[1]))
            assert reasons == (*(cell for pair in wanted for cell in pair), *[None] * 6)[: 2 * abs(top)]
    for top in (0, 1.5, "3", True):
        with pytest.raises(lw.LeastwiseError, match="number of reasons"):
            model.explain(table, top=top)


def test_odd_tables(monkeypatch):
    table = table_of(200, gaps=True).rename({"z": "base", "h": "total"})
    model = lw.fit(table, "y ~ x * base + total", "ols")
    found = model.explain(table)
    assert found.columns == ["base", "x", "base_", "total_", "total"]
    assert (found["x"].is_nan().to_numpy() == np.isnan(model.predict(table))).all() and found["x"].is_nan().any()
    assert model.explain(table, top=1).row(0) == (None, None)
    assert model.explain(table[:0]).schema == found.schema
    assert model.explain(table.row(1, named=True)).equals(found[1])
    monkeypatch.setattr("leastwise.results.explanation.PIECE_NUMBERS", 1)
    assert model.explain(pl.concat([table] * 3)).equals(pl.concat([found] * 3))


def test_arrays_sparse_or_not():
    from scipy import sparse

    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.2)
    for data in (X, sparse.csr_array(X)):
        model = lw.fit(data, X[:, :3].sum(axis=1) + rng.normal(size=200), "ridge")
        assert_allclose(model.explain(data).drop("base", "total"), (X - X.mean(axis=0)) * model.coef, atol=1e-10)
        assert model.check(data).ok


def test_models_that_lack_the_averages_say_so(monkeypatch):
    table = table_of(200)
    old = lw.load(SAVED / "v2" / "smooth-surfaces.model.json")
    scanned, additive = (lw.fit(lw.scan(table, f"y ~ x {sign} g"), "ols") for sign in "*+")
    for call in (old.explain, old.check, scanned.explain, additive.check):
        with pytest.raises(lw.LeastwiseError, match="Fit it again on the table"):
            call(table)
    assert_is_shapley(additive, table, table[:2])
    monkeypatch.setattr("leastwise.results.effects.MOST_COLUMNS", 1)
    with pytest.raises(LimitError, match="smaller formula"):
        lw.fit(table, "y ~ x + g").explain(table)


def test_the_command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    table = table_of(200).rename({"z": "prediction", "h": "=h"})
    table.write_csv("t.csv")
    model = lw.fit("t.csv", "y ~ x * prediction + `=h`", "ols")
    model.save("m.json")
    assert run(["predict", "m.json", "--explain", "t.csv", "--keep", "x", "-o", "all.parquet"]) == 0
    written = pl.read_parquet("all.parquet")
    assert written.columns == ["x_kept", "prediction", "base", "x", "prediction_", "=h", "total"]
    assert_allclose(written[:, 2:], model.explain(table))
    capfd.readouterr()
    assert run(["predict", "m.json", "t.csv", "--json", "--explain", "-2"]) == 0
    assert [row["reason_2"] for row in json.loads(capfd.readouterr().out)] == model.explain(table, -2)[
        "reason_2"
    ].to_list()
    assert run(["predict", "m.json", "t.csv", "--explain", "1"]) == 0
    assert ",'=h," in capfd.readouterr().out
    assert run(["predict", "m.json", "t.csv", "--explain=many"]) == 2


def test_the_waterfall_steps_from_the_base_to_the_prediction():
    table = table_of(300)
    model = lw.fit(table, "yes ~ x * z + g", "mle")
    ax = model.plot("row", data=table.row(0, named=True)).axes[0]
    reasons = model.explain(table[0]).row(0, named=True)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert f"g = {table['g'][0]}" in names and (names[0], names[-1]) == ("base", "prediction")
    at = reasons["base"]
    for name, bar in zip(names[1:], ax.patches, strict=False):
        assert (bar.get_x(), bar.get_width()) == pytest.approx((at, reasons[name.partition(" = ")[0]]))
        at += bar.get_width()
    assert at == pytest.approx(reasons["total"])
    assert f"{model.predict(table[0])[0]:.4g}" in [text.get_text() for text in ax.texts]
    with pytest.raises(lw.LeastwiseError, match="has 300 rows"):
        model.plot("row", data=table)


def test_the_base_of_california_is_near_its_mean(public_data):
    with warnings.catch_warnings(action="ignore"):
        model = lw.fit(path := public_data / "standard" / "california.parquet", "log_value")
    found = model.explain(path)
    assert {"latitude and longitude", "longitude and latitude"} & set(found.columns)
    assert abs(found["base"][0] - found["total"].mean()) < 0.1 * found["total"].std()
