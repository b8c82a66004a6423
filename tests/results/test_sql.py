"""The query gives what `predict` does, in real databases."""

import datetime
import json
import random
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from databases import DIALECTS, Database, quote, row_by_row
from dependent import sales
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.cli import run
from leastwise.errors import OptionError

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

SAVED = Path(__file__).parent / "saved"
NASTY = 'a"; drop table t; --'
LEVELS = ["O'Brien", "back\\slash\\", "100%s", "two\nlines", "Ängelholm", "Straße", "МОСКВА", "東京"]
RIDGE = lw.Ridge(0.01)


@pytest.fixture(scope="module", params=DIALECTS)
def database(request):
    opened = Database(request.param)
    yield opened
    opened.connection.close()


def table(rows, seed, gaps=0.04, reach=1.0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=rows) * reach, rng.uniform(0.5, 3, rows), rng.choice(["a", "b", "c"], rows)
    times = np.datetime64("1968-06-01", "us") + rng.integers(0, int(1e14 * reach), rows)
    frame = pl.DataFrame(
        {
            "x": x,
            "z": z,
            NASTY: rng.normal(size=rows),
            "k": rng.integers(1, 5, rows).astype(np.int32),
            "big": rng.integers(10**9, 2 * 10**9, rows).astype(np.int32),
            "flag": rng.random(rows) < 0.4,
            "g": g,
            "who": rng.choice(LEVELS, rows),
            "t": times,
            "day": times.astype("datetime64[D]")[::-1].copy(),
        }
    )
    frame = frame.with_columns(
        frame[name].scatter(np.flatnonzero(rng.random(rows) < gaps), None) for name in frame.columns
    )
    signal = np.sin(2 * x) + x * z * (g == "b") + (frame["who"] == "O'Brien").fill_null(False).to_numpy()
    return frame.with_columns(
        y=np.exp((signal + frame[NASTY].fill_null(0).to_numpy()) / 6 + rng.normal(size=rows) / 50)
    )


TRAIN = table(400, 0)
FRESH = table(60, 1, reach=2.0).with_columns(
    pl.when(pl.int_range(60) == 3).then(np.nan).otherwise("x").alias("x"),
    pl.col("g").replace("c", "unseen"),
    pl.col("k").replace(4, 9),
)


@cache
def fitted(formula, missing="fill"):
    return lw.fit(TRAIN, formula, "smooth" if " s(" in formula else RIDGE, missing=missing, cv=None)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ .",
        "y ~ x + z:k + flag - 1",
        "log(y) ~ I(k / big) + I(big * big) + I(1 / k) + I(-x - -2) + I(2^k) + I(z^x) + x^3 + I(x * (1 / 3))",
        "log1p(y) ~ log(z) + log1p(z) + log2(k) + log10(big) + exp(x) + sqrt(z) + abs(x) + sin(x) + cos(t) + tanh(x)",
        'log2(y) ~ I(x > 0.1) + I(k == 2) + I(who == "o\'brien") + I(g != "b"):x + I(day >= "1970-01-31") + I(t < day)',
        "log10(y) ~ poly(x, 7) + poly(z, k, big, 3) + poly(z, 2):g + poly(t, 2)",
        "sqrt(y) ~ spline(x, 5) + spline(z, 1) + spline(t, 3):g + fourier(day, 365.25, 2) + fourier(x, 2, 2):z",
        "y ~ g * who + C(k):C(flag):g + C(x > 0) + C(k / 4) + C(day) + g:x:z:k",
        "y ~ t + year(day) + weekday(day):x + month(day):g",
        "y ~ s(x) + s(log(z), g) + s(x, k, who) + s(hour(t), weekday(t)) + s(day) + s(flag) + big",
    ],
)
def test_every_kind_of_term(database, formula):
    database.check(fitted(formula), FRESH)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("I(y > 1) ~ x + g:k + offset(z / 3)", "binomial"),
        ("flag ~ s(x, g) + k", "binomial"),
        ("y ~ s(x) + g + offset(log(z))", "poisson"),
        ("y ~ poly(x, 2) + offset(log(z)) + offset(k / 10)", "gamma"),
        ("y ~ offset(log(z))", lw.Tweedie(1.5)),
        ("log(y) ~ x + offset(z)", "gaussian"),
    ],
    ids=str,
)
def test_links_and_offsets(database, formula, family):
    database.check(lw.fit(TRAIN, formula, "smooth" if " s(" in formula else RIDGE, family=family, cv=None), FRESH)


def test_a_found_model(database):
    model = found()
    assert model.predictor.function.linear.smooth.surfaces and NASTY in model.formula and "who" in model.formula
    database.check(model, FRESH)


@cache
def found():
    return lw.fit(TRAIN.select("x", "z", "g", "who", NASTY, "y"), "y", "discover", cv=None)


@pytest.mark.parametrize("seed", range(4))
def test_random_formulas(database, seed):
    rng = random.Random(seed)

    def number(depth):
        if not depth:
            return rng.choice(["x", "z", "k", "flag", f"`{NASTY}`"])
        shapes = ["({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "({} >= {})", "sin({})", "tanh({})"]
        return rng.choice(shapes).format(number(depth - 1), number(rng.randrange(depth)))

    def term():
        shape = rng.choice(["I({})", "poly({}, 2)", "fourier({}, 3, 1)", "spline(z + {}, 3)"])
        levels = rng.sample(["g", "who", "C(k)", "month(t)", "weekday(day)"], rng.randrange(3))
        return ":".join([shape.format(number(rng.randrange(1, 3))), *levels])

    formula = rng.choice(["y", "sqrt(y)"]) + " ~ " + " + ".join(term() for _ in range(3))
    database.check(fitted(formula, rng.choice(["fill", "drop"])), FRESH)


@pytest.mark.parametrize("missing", ["auto", "fill", "drop", "error"])
def test_gaps_under_each_policy(database, missing):
    rows = TRAIN.drop_nulls() if missing == "error" else TRAIN
    model = lw.fit(rows, "y ~ x + log(z) + g + C(k) + month(t) + flag:who", "ols", missing=missing)
    expected = row_by_row(model, FRESH) if missing == "error" else model.predict(FRESH)
    assert np.isnan(expected).any() == (missing != "fill")
    database.check(model, FRESH, expected)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ log(z) + sqrt(x + 9)",
        "y ~ I(x / z) + log1p(z)",
        "y ~ exp(x) + I(z^x) + I(z^-1.5)",
        "y ~ I(1 / (1 + exp(x))) + I(log(z) > 0) + tanh(1 / z) + sin(x / z)",
        "y ~ poly(x, 5):z + spline(z, 3) + fourier(x, 5, 1)",
        "log(y) ~ x + z",
        "log10(y) ~ x + z",
        "y ~ s(log(z)) + s(x)",
    ],
)
def test_an_undefined_row_is_null_and_spares_the_others(database, formula):
    x = [1, 1, 1, 0, -10, 2000, -2000, 1e6, -1e6, 1e-320, 1, np.inf, 1]
    z = [1, 0, -1, 0, 2, 2, 2, 3, 3, 2 if "/" in formula else 1e-310, -0.5, 1, -np.inf]
    if "poly" in formula:
        x[7] = 1e90
    model, rows = fitted(formula), pl.DataFrame({"x": x, "z": z}, strict=False)
    expected = row_by_row(model, rows)
    assert np.isnan(expected).any()
    database.check(model, rows, expected)


@pytest.mark.parametrize(
    ("levels", "spellings"),
    [
        (
            ["New York", "Oslo", "É"],
            [" new   YORK\t", "new\xa0york", "ＯＳＬＯ", "E\u0301", "é", "", " ", "-9", "Newyork"],
        ),
        (["Straße", "ΟΔΟΣ", "İzmir", "ｶﾞｽ"], ["STRASSE", "οδος", "İZMIR", "izmir", "ガス", "MISSING"]),
        (["1", "2.5", "-3", "0", "x1"], ["01", "+1.0", "2,50", "2,500", "-03.", "00", "1.0.0", "X1", "-09.0", "10"]),
        (["1", "01", "1.1", "1.10", "x"], ["1.0", "001", "01.0", "1.100"]),
        (["A", "a", "b"], [" A", "B", "Ａ"]),
    ],
    ids=["spaces", "letters", "numerals", "padded", "cased"],
)
def test_spellings_of_a_level(database, levels, spellings):
    known = [*levels, None]
    train = pl.DataFrame({"g": known * 4, "y": np.tile(np.arange(len(known)) ** 2.0, 4)})
    model = lw.fit(lw.Table(train, categorical=["g"], na=["-9", "missing"]), "y ~ g", RIDGE, cv=None)
    database.check(model, pl.DataFrame({"g": known + spellings}))


def test_columns_stored_as_other_types(database):
    train = TRAIN.with_columns(id=pl.col("k").cast(pl.Int64) + 2**60, x=pl.col("x").fill_null(-999))
    model = lw.fit(lw.Table(train, categorical=["k"], na=["-999"]), "y ~ x + k + flag + C(id) + day", RIDGE, cv=None)
    rows = train.head(40).with_columns(
        pl.col("x").cast(pl.Float32),
        pl.col("k").cast(pl.Float64).fill_null(np.nan),
        pl.col("flag").replace_strict({True: "Yes", False: "no"}),
        pl.col("day").cast(pl.String),
    )
    database.check(model, rows)


def test_a_cell_that_cannot_be_read_is_not_filled(database):
    rows = pl.DataFrame({"flag": ["y", "maybe", "y", "NA"], "day": ["1970-03-04", "1970-03-04", "03/04/1970", ""]})
    assert np.isnan(database.predict(fitted("y ~ flag + day"), rows)).tolist() == [False, True, True, False]


def test_sqlite_does_not_take_words_for_zero():
    rows, model = pl.DataFrame({"x": ["1.5", "", "NA", "$3"]}), fitted("y ~ x")
    Database("sqlite").check(model, rows, np.append(model.predict({"x": [1.5, np.nan, np.nan]}), np.nan))


@pytest.mark.parametrize("as_text", [False, True])
def test_times_with_zones(database, as_text):
    zone = "America/New_York" if as_text else "Asia/Tokyo"  # a stored instant has the connection's zone
    rows = TRAIN.with_columns(pl.col("t").dt.truncate("30m").dt.replace_time_zone("UTC").dt.convert_time_zone(zone))
    rows = rows.with_columns(pl.col("t").dt.to_string("%Y-%m-%dT%H:%M:%S%:z")) if as_text else rows
    edge = datetime.datetime.fromisoformat(str(rows["t"][0])).astimezone(datetime.UTC)
    model = lw.fit(rows, f'y ~ t + fourier(t, 1, 1) + I(t >= "{edge}") + I(t > "1970-01-01")', RIDGE, cv=None)
    database.check(model, rows.head(60))


@pytest.mark.parametrize("name", ["t", "step1", "step2", "order", 'it\'s a "table"'])
def test_names_never_collide(database, name):
    names = ["t", "v0", "v1", "step1", "prediction", NASTY, "two\nlines", "back\\slash %s ?", "größe"]
    values = np.random.default_rng(0).normal(size=(20, len(names)))
    rows = pl.DataFrame(np.vstack([values, values[:2]]), schema=names)
    model = lw.fit(rows.with_columns(y=values.sum() + pl.sum_horizontal(names)), "y ~ . + log(abs(v0))", RIDGE, cv=None)
    database.store(rows, name)
    schema = "pg_temp." if database.dialect == "postgres" else "temp."
    headings, found = database.run(model.to_sql(schema + quote(name) if name == "order" else name, database.dialect))
    assert headings == [*names, "prediction"]
    assert_allclose(found, np.column_stack([rows, model.predict(rows)]), rtol=1e-9)


@cache
def large(kind):
    rng = np.random.default_rng(0)
    if kind == "levels":
        rows = pl.DataFrame({"g": [f"level {n}" for n in range(2000)] * 2, "y": rng.normal(size=4000)})
        return lw.fit(rows, "y ~ g", RIDGE, cv=None), rows[::150]
    array = rng.normal(size=(12, 76 if kind == "products" else 2))
    rows = pl.DataFrame(array, schema=[f"x{n}" for n in range(array.shape[1])])
    formula = "y ~ poly(., 2)" if kind == "products" else "y ~ I(" + " + ".join(["x0", "x1"] * 30) + ")"
    return lw.fit(rows.with_columns(y=array[:, 0]), formula, RIDGE, cv=None), rows


@pytest.mark.parametrize("kind", ["levels", "products", "deep"])
def test_large_models_pass_the_limits_of_each_database(database, kind):
    database.check(*large(kind))


def test_a_large_query_for_postgres_names_the_setting_that_keeps_it_fast():
    with pytest.warns(lw.LeastwiseWarning, match="SET jit = off"):
        assert len(large("products")[0].to_sql("rows", "postgres")) > 100_000


def test_an_array_whose_values_outnumber_the_columns_of_sqlite():
    array = np.random.default_rng(0).normal(size=(4, 1010))
    model = lw.fit(array, array[:, 0], RIDGE, cv=None)
    Database("sqlite").check(model, pl.DataFrame(array, schema=[f"x{n}" for n in range(1010)]), model.predict(array))


def test_repeated_values(database):
    rng = np.random.default_rng(0)
    values = np.array([*rng.normal(size=30) * 10.0 ** rng.integers(-3, 5, 30), 0, 2**40, 2**40 + 1])
    which = rng.integers(33, size=600)
    model = lw.fit({"x": values[which], "y": rng.normal(0, 5, 33)[which] + rng.normal(size=600)}, "y ~ s(x)")
    assert "own_effect" in model.curve("x").columns
    near = [*values, *values * (1 + 1e-7), *values * (1 + 3e-5), *values + 2, None]
    database.check(model, pl.DataFrame({"x": near}, {"x": pl.Float64}))


def test_the_calendar_and_a_carried_level(database):
    rows = sales(0, days=450).with_columns(
        pl.col("date").cast(pl.Datetime) + pl.duration(minutes=pl.int_range(2700) * 37 % 1440)
    )
    rows = rows.with_columns(pl.col("y") + 9 * (pl.col("date").dt.hour() / 4).sin())
    model = lw.fit(rows, "y ~ s(date, shop) + s(dayofyear(date)) + s(hour(date), weekday(date))")
    assert model.function.linear.smooth.series is not None
    later = rows[::23].with_columns(pl.col("date") + pl.duration(days=pl.int_range(pl.len()) * 11))
    database.check(model, later.with_columns(later["date"].scatter(3, None)))


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("v*/**/*.model.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_models_saved_by_each_release(database, path):
    model = lw.load(path, functions={"hypot": np.hypot})
    if model.predictor.function.functions:
        with pytest.raises(OptionError, match="your own function 'hypot'"):
            model.to_sql("rows", database.dialect)
        return
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    if model.function.classes:
        pytest.skip("test_classes.py holds the chances of several classes to their SQL")
    if "array" in expected:
        rows = pl.DataFrame(np.array(expected["array"]), schema=list(model.predictor.function.types))
    else:
        rows = pl.read_csv(next(up / "rows.csv" for up in path.parents if (up / "rows.csv").exists()))
    if "born" in model.predictor.function.types:
        with pytest.raises(OptionError, match="'born' as DATE"):
            model.to_sql("rows", database.dialect)
        days = model.predictor.open(rows).head().numbers("born")
        rows = rows.with_columns(born=pl.Series(days).cast(pl.Int32).cast(pl.Date))
    database.check(model, rows, np.array(expected["predictions"], float), typed=True)


def test_the_command(tmp_path, capfd):
    model, path = fitted("y ~ x + who"), str(tmp_path / "m.json")
    model.save(path)
    assert run(["sql", path, "--table", 'shop."a.b"', "--dialect", "PostgreSQL", "--column", "guess"]) == 0
    query = capfd.readouterr().out
    assert query == model.to_sql('shop."a.b"', "postgres", column="guess") + "\n"
    assert query.endswith('AS "guess"\nFROM "shop"."a.b" AS t\n')


@pytest.mark.parametrize(
    ("name", "dialect", "message"),
    [("t", "mysql", "Choose duckdb"), ("t", None, "Choose duckdb"), ("a\0", "sqlite", "NUL")]
    + [(name, "duckdb", "not the name of a table") for name in ("", "a..b", "a.b.c.d", '"open', None)],
)
def test_bad_arguments(name, dialect, message):
    with pytest.raises(OptionError, match=message):
        fitted("y ~ x").to_sql(name, dialect)


def test_without_sqlglot():
    script = "import sys; sys.modules['sqlglot'] = None; from leastwise.cli import main; main()"
    arguments = ["sql", str(SAVED / "v1" / "ols-plain.model.json"), "--table", "t"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install 'leastwise[sql]'" in done.stderr


@pytest.mark.parametrize("formula", ["y ~ x | w + f", "y ~ x + w + f", "y ~ x | w:f"])
def test_an_undetermined_prediction_is_null(database, formula):
    rows = {"w": list("aabbccdd" * 2), "f": list("PQPQRSRS" * 2), "x": np.sin(np.arange(16)), "y": np.arange(16) % 5}
    new = pl.DataFrame({"w": ["a", "a", "new", "d"], "f": ["R", "P", "R", "S"], "x": 1.0})
    model = lw.fit(rows, formula, "ols")
    assert np.isnan(model.predict(new)).tolist() == [True, False, False, False]
    database.check(model, new)
