"""Copies of rows do no harm, and rows that repeat by chance are left alone."""

import numpy as np
import polars as pl
import pytest
from dependent import normal_table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

TABLE = normal_table(np.random.default_rng(0), 1000)
FRESH = normal_table(np.random.default_rng(1), 20_000)


def copy_notes(model):
    return [note for note in model.notes if "are copies" in note]


@pytest.fixture(scope="module")
def clean():
    return lw.fit(TABLE, "y")


@pytest.mark.parametrize("copied", [1000, 300])
def test_a_bare_target_counts_copies_once(clean, copied):
    model = lw.fit(pl.concat([TABLE, TABLE[:copied]]), "y")
    assert model.metrics == pytest.approx(clean.metrics)
    assert_allclose(model.predict(FRESH), clean.predict(FRESH), atol=1e-9)
    (note,) = copy_notes(model)
    assert note.startswith(f"{copied:,} rows") and "weights=" in note


@settings(max_examples=8)
@given(st.integers(0, 99), st.floats(0.03, 1), st.integers(1, 5))
def test_any_share_copied_and_shuffled(clean, seed, share, times):
    rows = pl.concat([TABLE, *[TABLE.sample(fraction=share, seed=seed)] * times])
    model = lw.fit(rows.sample(fraction=1, shuffle=True, seed=seed), "y")
    error = model.score(FRESH)["rmse"]
    assert model.metrics["rows"] == 1000
    assert error == pytest.approx(clean.score(FRESH)["rmse"], rel=0.03)
    assert model.metrics["cv_rmse"] == pytest.approx(error, rel=0.1)


def test_copied_noise_is_no_better_than_guessing():
    model = lw.fit(pl.concat([normal_table(np.random.default_rng(2), 400, 0)] * 5), "y")
    assert model.metrics["cv_rmse"] > 0.97 * model.metrics["baseline_rmse"] and "no better than" in str(model)


def test_an_oversampled_class_is_not_learnt():
    table = normal_table(np.random.default_rng(3), 600).with_columns(y=pl.int_range(600) < 30)
    model = lw.fit(pl.concat([table, *[table[:30]] * 18]), "y")
    assert model.metrics["cv_auc"] < 0.62 and model.metrics["rows"] == 600


@pytest.mark.parametrize("target", ["y", "I(y > 0)"])
def test_a_smooth_formula_fits_every_row_and_smooths_as_without_copies(target):
    formula = f"{target} ~ s(a) + s(b, c)"
    once, thrice = (lw.fit(pl.concat([TABLE] * times), formula) for times in (1, 3))
    assert thrice.metrics["rows"] == 3000 and "all fitted" in copy_notes(thrice)[0]
    assert thrice.metrics["cv_rmse"] == pytest.approx(once.metrics["cv_rmse"], rel=1e-3)
    assert_allclose(thrice.predict(FRESH), once.predict(FRESH), atol=1e-3)


@pytest.mark.parametrize("test", [None, 0.2])
def test_copies_in_a_wide_array_share_a_fold(test):
    random = np.random.default_rng(4)
    X, y = random.normal(size=(120, 300)), random.normal(size=120)
    once, twice = (lw.fit(np.tile(X, (k, 1)), np.tile(y, k), lw.Ridge(0.01), test=test) for k in (1, 2))
    assert (twice.metrics["cv_rmse"], twice.metrics["test_rmse"]) == pytest.approx(
        (once.metrics["cv_rmse"], once.metrics["test_rmse"])
    )


def test_leave_one_out_and_given_folds_warn_that_they_part_copies():
    rows = pl.concat([TABLE[:200]] * 2)
    for cv in ("loo", np.arange(400) % 7):
        with pytest.warns(lw.LeastwiseWarning, match="part rows from their copies"):
            lw.fit(rows, "y ~ .", "ridge", cv=cv)


@pytest.mark.parametrize("client", [None, "sync"])
def test_copies_far_apart_in_a_streamed_file(tmp_path, monkeypatch, client):
    monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
    monkeypatch.setattr("leastwise.tables.formats.text.BLOCK_BYTES", 1 << 18)
    table = FRESH[:12_000].select("a", g="level " + (pl.col("b") * 2).round().cast(pl.String), y=pl.col("y") > 0)
    pl.concat([table, table[::2], table[:5].with_columns(y=None)]).write_csv(tmp_path / "rows.csv")
    model = lw.fit(tmp_path / "rows.csv", "y", client=client)
    assert model.metrics["rows"] == 12_000 and copy_notes(model)[0].startswith("6,000 rows")


def test_equal_weights_say_that_rows_are_observations():
    rows = pl.concat([TABLE] * 2)
    assert lw.fit(rows, "y", "ridge", weights=np.ones(2000)).metrics["rows"] == 2000
    assert lw.fit(rows, "y", weights=np.tile(np.arange(1, 1001), 2)).metrics["rows"] == 1000


@pytest.mark.parametrize("kind", ["yes/no", "count", "rating"])
def test_rows_that_repeat_by_chance_are_not_copies(kind):
    random = np.random.default_rng(5)
    levels = random.integers(4, size=(4, 5000))
    eta = (levels - 1.5).T @ [1, -0.7, 0.5, 0.3] + random.normal(size=(4, 4))[levels[0], levels[1]]
    y = {
        "yes/no": random.random(5000) < 1 / (1 + np.exp(-eta)),
        "count": random.poisson(np.exp(eta / 2)),
        "rating": np.rint(eta + random.normal(size=5000)).clip(-2, 2),
    }[kind]
    model = lw.fit(
        {name: np.array(list("pqrs"))[own] for name, own in zip("abcd", levels, strict=True)} | {"y": y}, "y"
    )
    assert model.metrics["rows"] == 5000 and not copy_notes(model)


def test_the_titanics_passengers_are_not_copies():
    counts = [0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3]
    counts += [5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20]
    survived, age, sex, deck = np.unravel_index(np.arange(32).repeat(counts), (2, 2, 2, 4))
    table = pl.DataFrame({"class": np.array(["1st", "2nd", "3rd", "Crew"])[deck], "female": sex == 1})
    table = table.with_columns(adult=age == 1, survived=survived == 1)
    for rows in (table, table.sort("class", "female", "adult")):
        model = lw.fit(rows, "survived")
        assert model.metrics["rows"] == 2201 and not model.account.warnings and not copy_notes(model)
        assert model.metrics["cv_auc"] == pytest.approx(0.76, abs=0.02)


def test_adult_has_copies_only_when_it_is_appended_to_itself(public_data):
    if not (path := public_data / "standard" / "adult.parquet").exists():
        pytest.skip("needs the adult table")
    table = pl.read_parquet(path).drop("fnlwgt")[:6000]
    assert not copy_notes(lw.fit(table, "over_50k"))
    assert copy_notes(lw.fit(pl.concat([table] * 2), "over_50k"))
