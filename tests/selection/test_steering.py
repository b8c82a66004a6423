"""Blends, effects that multiply, the floor, the cap on terms and monotone curves, judged on fresh rows."""

import re
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from databases import DIALECTS, Database
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression
from scipy.special import expit

import leastwise as lw
from leastwise.cli import run
from leastwise.errors import OptionError

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.errors.LeastwiseWarning")


def table_of(truth, rows=3000, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    columns = dict(zip("abcde", rng.normal(size=(5, rows)), strict=True))
    return pl.DataFrame(columns).with_columns(y=truth(**columns) + noise * rng.normal(size=rows))


def ridge(a, b, c, d, e):
    return 2 * np.sin(1.5 * (a - 0.6 * b + 0.8 * c + 0.5 * d))


def additive(a, b, c, d, e):
    return np.sin(2 * a) + abs(b) + c - 0.5 * d


def rmse(model, table):
    return model.score(table)["rmse"]


def terms_of(model):
    """With those that a pair or a triple brings."""
    terms = [term[2:-1].split(", ") for term in re.split(r" \+ (?=s\()", model.formula.partition(" ~ ")[2])]
    return {frozenset(part) for term in terms for size in (1, 2, 3) for part in combinations(term, size)}


@pytest.fixture(scope="module")
def blended():
    return lw.fit(table_of(ridge), "y")


def test_a_blend_finds_the_true_weights_and_its_error_is_honest(blended):
    fresh = table_of(ridge, 10_000, 1)
    assert rmse(blended, fresh) < 0.34 < 0.45 < rmse(lw.fit(table_of(ridge), "y", lw.Discover(blends=False)), fresh)
    assert blended.metrics["cv_rmse"] == pytest.approx(rmse(blended, fresh), rel=0.08)
    weights = re.search(r"s\(I\(a \+ ([\d.]+)\*c - ([\d.]+)\*b \+ ([\d.]+)\*d", blended.formula).groups()
    assert_allclose(list(map(float, weights)), [0.8, 0.6, 0.5], atol=0.03)
    assert all(len(weight.replace(".", "").lstrip("0")) <= 3 for weight in weights)


def test_a_blend_is_ordinary_text_and_is_put_in_words(blended, tmp_path):
    fresh = table_of(ridge, 500, 1)
    assert rmse(lw.fit(table_of(ridge), blended.formula), fresh) == pytest.approx(rmse(blended, fresh), rel=0.05)
    blended.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(fresh), blended.predict(fresh))
    assert_allclose(loaded.explain(fresh)["total"], blended.predict(fresh))
    assert "It rises with a, c, d, and falls with b." in " ".join(str(loaded).split())
    loaded.report(tmp_path / "report.html")
    assert "blend(a + c ...) is a + " in (tmp_path / "report.html").read_text()


def test_a_ratio_is_found():
    def table(seed):
        rng = np.random.default_rng(seed)
        size = rng.lognormal(0, 1.2, 3000)
        share = rng.uniform(0.5, 1.5, 3000)
        return {"debt": size * share, "income": size, "y": np.sin(8 * share) + rng.normal(0, 0.2, 3000)}

    model = lw.fit(table(0), "y")
    assert re.search(r"I\(debt ?/ ?income\)", model.formula) and rmse(model, table(1)) < 0.22
    assert "the ratio of debt to income" in " ".join(str(model).split())


def test_an_additive_truth_gets_no_blend():
    formulas = [lw.fit(table_of(additive, 400, seed), "y", "discover", cv=None).formula for seed in range(20)]
    assert sum("I(" in formula for formula in formulas) <= 1


def amounts(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6, rows))
    mean = 50 * np.exp(0.4 * np.sin(2 * X).sum(axis=0))
    return pl.DataFrame(dict(zip("abcdef", X, strict=True))).with_columns(
        y=mean + np.sqrt(mean) * rng.uniform(-1, 1, rows)
    )


def test_effects_that_multiply_are_found_and_judged_by_rmse(tmp_path):
    table, fresh = amounts(1000, 0), amounts(10_000, 1)
    model = lw.fit(table, "y")
    stated = lw.fit(table, "y", family="gaussian")
    assert (model.family, stated.family) == ("poisson", "gaussian")
    assert rmse(model, fresh) < 0.9 * rmse(stated, fresh)
    assert model.metrics["cv_rmse"] == pytest.approx(rmse(model, fresh), rel=0.2)
    assert model.metrics["train_rmse"] == pytest.approx(rmse(model, table))
    assert model.metrics["plain_rmse"] == pytest.approx(stated.metrics["plain_rmse"])
    assert "(RMSE)" in str(model) and any("ratio" in note for note in model.notes)
    assert model.check(fresh).ok
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert str(loaded) == str(model) and loaded.family == "poisson"
    loaded.report(tmp_path / "report.html", data=table)
    assert 'with <code>family="poisson"</code>' in (tmp_path / "report.html").read_text()
    assert lw.compare(table, ["y", "y ~ ."]).best.family == "poisson"


def test_a_search_with_no_interactions_still_finds_that_effects_multiply():
    assert lw.fit(amounts(500, 0), "y", lw.Discover(order=1)).family == "poisson"


def hinge(rows, seed):
    table = table_of(lambda a, b, c, d, e: a + b + c + d + e, rows, seed, noise=3.0)
    return table.with_columns(pl.col("y").clip(0))


@pytest.mark.parametrize("method", ["auto", lw.Discover(order=1)])
def test_predictions_of_a_target_that_is_never_negative_stop_at_zero(method):
    table, fresh = hinge(300, 0), hinge(2000, 1)
    model = lw.fit(table, "y", method)
    totals = model.explain(fresh)["total"].to_numpy()
    assert model.family == "gaussian" and totals.min() < 0
    assert_allclose(model.predict(fresh), np.maximum(totals, 0))
    assert model.predict(fresh.row(int(totals.argmin()), named=True)) == 0
    assert model.metrics["train_rmse"] == pytest.approx(rmse(model, table))
    for unfloored in (lw.fit(table, "y ~ ."), lw.fit(table, "y", family="gaussian"), lw.fit(table, "y", "ridge")):
        assert unfloored.predict(fresh).min() < 0


@pytest.mark.parametrize("target", ["log(y)", "I(y > 60)"])
def test_a_transformed_target_is_bare_too(target):
    table = amounts(800, 0).with_columns(pl.col("y") * np.exp(2 * np.sin(3 * amounts(800, 0)["a"].to_numpy())))
    model = lw.fit(table, target)
    assert model.formula.startswith(f"{target} ~ s(")
    assert model.formula == lw.fit(table, f"{target} ~ .", "discover").formula


def busy(a, b, c, d, e):
    return 3 * np.sin(2 * a) + 2 * b * c + abs(d) + 0.7 * a * e + 0.5 * c * d


@pytest.mark.parametrize("most", [1, 4, 6])
def test_the_cap_keeps_the_terms_that_matter_most(most):
    model = lw.fit(table_of(busy), "y", lw.Discover(max_terms=most, blends=False))
    terms = terms_of(model)
    assert len(terms) <= most and frozenset("a") in terms and (frozenset("bc") in terms) == (most > 1)
    assert model.metrics["cv_rmse"] == pytest.approx(rmse(model, table_of(busy, 10_000, 1)), rel=0.08)


def test_the_cap_holds_for_classes_many_levels_and_sampled_tables():
    rng = np.random.default_rng(0)
    table = table_of(busy, 40_000).with_columns(g="g" + pl.Series(rng.integers(0, 700, 40_000)).cast(pl.String))
    assert len(terms_of(lw.fit(table, "y", lw.Discover(max_terms=2)))) == 2
    classes = table[:1500].drop("g").with_columns(pl.col("y").qcut(3, labels=["low", "mid", "top"]))
    assert len(terms_of(lw.fit(classes, "y", lw.Discover(max_terms=4)))) <= 4


def test_the_penguins_years_do_not_depend_on_their_islands():
    assert frozenset(["year", "island"]) not in terms_of(lw.fit(lw.penguins(), "body_mass_g", "discover"))


def contrary(rows, seed, family):
    """The truth goes the wrong way in places, and by different amounts for each level and each z."""
    rng = np.random.default_rng(seed)
    x, z, g = rng.lognormal(0, 0.6, rows), rng.normal(size=rows), rng.choice(["p", "q", "r"], rows)
    store_id = rng.integers(0, 30, rows)
    eta = np.log(x) * (0.6 + 0.8 * z + (g == "q")) + 0.5 * np.sin(4 * x) - store_id / 30 + 0.3 * np.sin(store_id)
    y = {
        "gaussian": eta + rng.normal(0, 0.3, rows),
        "binomial": rng.random(rows) < expit(2 * eta),
        "poisson": rng.poisson(np.exp(eta / 2 + 1)),
    }[family]
    z[rng.random(rows) < 0.05] = np.nan
    t = np.datetime64("2020-01-01") + rng.integers(0, 300, rows)
    return pl.DataFrame({"x": x, "z": z, "g": g, "store_id": store_id, "t": t, "y": y}, nan_to_null=True)


def pairs_of_rows(seed):
    """Anywhere, with x raised in one copy and store_id lowered in another."""
    rng = np.random.default_rng(seed)
    rows = contrary(3000, seed, "gaussian").drop("y")
    rows = rows.with_columns(
        pl.col("x", "z") * rng.choice([1, 1, 5], 3000),
        pl.col("store_id") * rng.uniform(-0.5, 2, 3000),
        pl.col("t") + pl.duration(days=100),
        g=rng.choice(["p", "q", "r", "new"], 3000),
    )
    steps = 10 ** rng.uniform(-3, 1.5, 3000)
    return rows, rows.with_columns(pl.col("x") + steps), rows.with_columns(pl.col("store_id") - steps)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize(
    ("target", "kind"), [("y", lw.Discover), ("y ~ s(log(x), z, g) + s(x, store_id) + s(t, store_id)", lw.Smooth)]
)
def test_no_pair_of_rows_moves_the_wrong_way(family, target, kind):
    table = contrary(1200, 0, family)
    model = lw.fit(table, target, kind(increasing=["X"], decreasing="store_id"), family=family, cv=3)
    free = lw.fit(
        table, target.replace("y", "y ~ .") if kind is lw.Discover else target, kind(), family=family, cv=None
    )
    rows, *higher = pairs_of_rows(1)
    for moved in higher:
        changes = model.predict(moved) - model.predict(rows)
        assert changes.min() > -1e-12 and changes.max() > 0.01
        assert (free.predict(moved) - free.predict(rows)).min() < -0.01


@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql_keeps_the_direction_the_blends_and_the_floor(dialect, blended):
    steered = lw.fit(contrary(1200, 0, "gaussian"), "y", lw.Discover(increasing=["x"]), cv=None)
    rows, higher, _ = pairs_of_rows(1)
    floored = lw.fit(hinge(300, 0), "y")
    for model, table in [(steered, rows), (steered, higher), (blended, hinge(50, 1)), (floored, hinge(500, 1))]:
        assert_allclose(Database(dialect).predict(model, table), model.predict(table), rtol=1e-9, atol=1e-12)


def test_a_constrained_curve_is_near_the_best_monotone_one():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 6, 4000))
    y = x + 2 * np.sin(2 * x) + rng.normal(0, 0.3, 4000)
    model = lw.fit({"x": x, "y": y}, "y ~ s(x)", lw.Smooth(increasing=["x"]))
    assert np.std(model.predict({"x": x}) - isotonic_regression(y).x) < 0.06
    assert model.metrics["train_rmse"] == pytest.approx(rmse(model, {"x": x, "y": y}), rel=1e-4)


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("g", {"increasing": ["x"]}, "Several classes"),
        ("y", {"increasing": ["g"]}, "not a number"),
        ("y", {"increasing": ["t"]}, "not a number"),
        ("y", {"increasing": ["xx"]}, "Did you mean 'x'"),
        ("y", {"increasing": ["x"], "decreasing": ["X"]}, "both"),
        ("y", {"increasing": [3]}, "list of columns"),
        ("y ~ z", {"increasing": ["x"]}, r"as s\(x\)"),
        ("y ~ x + I(x*z)", {"increasing": ["x"]}, "no other way"),
        ("y", {"max_terms": 0}, "at least 1"),
        ("y", {"blends": "no"}, "True or False"),
    ],
)
def test_refusals(target, settings, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(contrary(200, 0, "gaussian"), target, lw.Discover(**settings))


def test_a_column_outside_s_cannot_be_constrained():
    with pytest.raises(OptionError, match="no other way"):
        lw.fit(contrary(200, 0, "gaussian"), "y ~ x + s(x, z)", lw.Smooth(increasing=["x"]))


def test_the_flags_imply_a_search(tmp_path):
    table = contrary(600, 0, "gaussian")
    table.write_parquet(tmp_path / "t.parquet")
    flags = ["--max-terms", "3", "--no-blends", "--increasing", "x", "--decreasing", "store_id"]
    assert run(["fit", str(tmp_path / "t.parquet"), "y", *flags, "--save", str(tmp_path / "m.json")]) == 0
    model = lw.fit(table, "y", lw.Discover(max_terms=3, blends=False, increasing=["x"], decreasing=["store_id"]))
    assert_allclose(lw.load(tmp_path / "m.json").predict(table), model.predict(table))
