"""`check` flags the changes that matter, and passes fresh rows of the training population."""

import json

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.cli import run

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def population(rows, seed, noise=1.0):
    """With a long tail, a rare flag, gaps, rare levels and a code."""
    rng = np.random.default_rng(seed)
    income, centred, age = rng.lognormal(0, 1, rows), rng.normal(size=rows), rng.uniform(20, 70, rows)
    town, store = rng.choice(list("abcdef"), rows, p=[0.5, 0.3, 0.1, 0.07, 0.025, 0.005]), rng.integers(0, 40, rows)
    flag = rng.random(rows) < 0.02
    y = income + centred * (1 + (town == "a")) + np.sin(age / 9) + 3 * flag + np.cos(store) + 2 * (town == "b")
    age[rng.random(rows) < 0.1] = np.nan
    columns = {"income": income, "centred": centred, "age": age, "town": town, "flag": flag, "store_id": store}
    columns |= {"day": np.datetime64("2022-01-01") + rng.integers(0, 300, rows), "y": y + noise * rng.normal(size=rows)}
    return pl.DataFrame(columns | {"yes": y - 2 > rng.logistic(size=rows)}, nan_to_null=True)


@pytest.fixture(scope="module", params=["y", "y ~ . + centred:town", "yes"])
def model(request, tmp_path_factory):
    other = "y" if request.param == "yes" else "yes"
    path = tmp_path_factory.mktemp("check") / "m.json"
    lw.fit(population(3000, 0).drop(other), request.param).save(path)
    return lw.load(path)


def flagged(check):
    assert check.ok == (not check.table["flagged"].any() and not check.error_flagged)
    return set(check.table.filter("flagged")["term"])


@pytest.mark.parametrize(("rows", "samples"), [(1, 20), (50, 100), (1000, 20), (500_000, 1)])
def test_fresh_rows_pass(model, rows, samples):
    passed = [model.check(population(rows, seed + 1)).ok for seed in range(samples)]
    assert np.mean(passed) >= 0.95


@pytest.mark.parametrize("rows", [50, 5000])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("income", pl.lit(None, pl.Float64)),
        ("age", pl.lit(None, pl.Float64)),
        ("town", pl.lit(None, pl.String)),
        ("income", pl.col("income") * 1000),
        ("age", pl.col("age") * 12),
        ("centred", pl.col("centred") * 100),
        ("town", pl.col("town") + "ville"),
    ],
)
def test_an_emptied_column_other_units_and_renamed_levels_are_flagged(model, rows, name, change):
    assert name in flagged(model.check(population(rows, 1).with_columns(change.alias(name)).drop("y", "yes")))


@pytest.mark.parametrize("rows", [50, 5000])
@pytest.mark.parametrize("name", ["income", "centred"])
def test_smaller_units_are_flagged_though_they_stay_in_range(model, name, rows):
    assert name in flagged(model.check(population(rows, 1).with_columns(pl.col(name) / 1000)))


def test_the_table_has_each_variables_shift_and_shares(model):
    new = population(4000, 1).with_columns(pl.col("centred") + 1, town=pl.Series(["new", "a", None, "b"] * 1000))
    table = model.check(new).table
    assert table.columns == ["term", "shift", "gaps", "unseen", "outside", "flagged"]
    training = population(3000, 0)
    for term, shift, gaps, unseen, outside, _ in table.rows():
        assert shift == pytest.approx(model.explain(new)[term].mean() - model.explain(training)[term].mean(), abs=1e-9)
        assert gaps == pytest.approx(new[term].null_count() / 4000) and unseen == 0.25 * (term == "town")
        if term == "centred":
            assert outside == pytest.approx((~new[term].is_between(training[term].min(), training[term].max())).mean())


def test_a_sure_but_small_shift_passes(model):
    assert model.check(population(200_000, 1).with_columns(pl.col("centred") + 0.05).drop("y", "yes")).ok


def test_later_dates_and_new_codes_are_reported_and_not_flagged():
    model = lw.fit(population(3000, 0).drop("yes").with_columns(y=pl.col("y") + pl.col("day").to_physical() / 100), "y")
    new = population(2000, 1).with_columns(pl.col("day") + pl.duration(days=400), pl.col("store_id") + 100)
    check = model.check(new.drop("y"))
    table = {row["term"]: row for row in check.table.rows(named=True)}
    assert check.ok and table["day"]["outside"] == 1 and table["store_id"]["unseen"] == 1 and table["day"]["shift"] > 1


@pytest.mark.parametrize("rows", [50, 5000])
@pytest.mark.parametrize(
    "target", ["y ~ . - yes + centred:town + C(store_id)", "sqrt(I(y + 20)) ~ . - yes + centred:town + C(store_id)"]
)
def test_a_doubled_error_is_flagged(target, rows):
    model = lw.fit(population(3000, 0), target)
    checks = [model.check(population(rows, seed + 1, noise=2.4)) for seed in range(10)]
    assert all(check.error_flagged and not check.ok for check in checks)
    assert checks[0].held_out_error == model.metrics["cv_rmse"] and "<- much larger" in str(checks[0])
    assert np.mean([check.error for check in checks]) == pytest.approx(2 * model.metrics["cv_rmse"], rel=0.15)


def test_new_people_are_judged_by_the_error_for_unseen_ones():
    def visits(first):
        rng = np.random.default_rng(first)
        x = rng.normal(size=900)
        person = np.arange(900) // 15
        return {"patient_id": first + person, "x": x, "y": x + rng.normal(0, 10, 60)[person] + rng.normal(0, 2, 900)}

    check = lw.fit(visits(0), "y").check(visits(100))
    assert check.ok and check.error > 3 * check.held_out_error


def test_rows_with_no_prediction_or_no_target():
    table = population(500, 0)
    model = lw.fit(table, "y ~ income + centred", "ols")
    check = model.check(table.with_columns(income=pl.lit(None, pl.Float64)))
    assert flagged(check) == {"income"} and check.error is None and check.table["shift"].null_count() == 2
    assert model.check(table.with_columns(y=pl.lit(None, pl.Float64))).error is None
    assert model.check(table).error == pytest.approx(model.metrics["train_rmse"])
    with pytest.raises(lw.LeastwiseError, match="no rows"):
        model.check(table[:0])


def test_the_command_exits_with_1_for_a_change_and_2_for_bad_input(model, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model.save("m.json")
    new = population(300, 1)
    new.write_csv("same.csv")
    new.with_columns(income=None).write_csv("emptied.csv")
    new.drop("income").write_csv("lacking.csv")
    assert run(["check", "m.json", "same.csv"]) == 0 and "Nothing has changed" in capfd.readouterr().out
    assert run(["check", "m.json", "emptied.csv"]) == 1 and "<- more gaps" in capfd.readouterr().out
    assert run(["check", "m.json", "emptied.csv", "--json"]) == 1
    printed = json.loads(capfd.readouterr().out)
    assert printed["ok"] is False and printed["table"] == model.check("emptied.csv").table.to_dicts()
    assert run(["check", "m.json", "lacking.csv"]) == 2


@pytest.mark.parametrize("seed", range(5))
def test_rounding_is_no_change(seed):
    """A third of the rows lie at the end of the range, and the fit is exact."""
    x = np.random.default_rng(seed).uniform(-0.5, 1, 300).clip(0.01)
    check = lw.fit(table := {"x": x, "y": 1.7 * x}, "y ~ x").check(table)
    assert check.ok and check.table["outside"].to_list() == [0]
