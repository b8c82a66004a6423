"""Time: the calendar, the level that carries forward, horizons and the naive forecast."""

import datetime

import numpy as np
import polars as pl
import pytest
from dependent import sales
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.cli import run
from leastwise.errors import DataError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

DAY = datetime.timedelta(days=1)


def rmse(errors):
    return np.sqrt(np.mean(np.square(np.asarray(errors, float))))


def naive_errors(table, end, days, season):
    """Row by row. A `season` of 1 repeats the last value."""
    values = {(shop, date): y for date, shop, y in table.filter(pl.col("date") <= end).iter_rows()}
    errors = []
    for date, shop, y in table.filter(pl.col("date").is_between(end + DAY, end + days * DAY)).iter_rows():
        while date > end:
            date -= season * DAY
        errors.append(y - values[shop, date])
    return errors


@pytest.mark.parametrize("cv", [10, lw.ByTime("date")])
def test_forecasts_beat_the_naive_one(cv):
    ratios = []
    for seed in range(4):
        table = sales(seed)
        end = table["date"].max() - 28 * DAY
        model = lw.fit(table.filter(pl.col("date") <= end), "y", cv=cv)
        ratios.append(model.score(table.filter(pl.col("date") > end))["rmse"] / rmse(naive_errors(table, end, 28, 7)))
        assert any("each shop" in note and "series" in note for note in model.notes)
    assert np.mean(ratios) < 0.82


@pytest.mark.parametrize(("formula", "method"), [("y", "auto"), ("y ~ .", "ols")])
def test_a_horizon_and_the_naive_forecast(formula, method):
    table = sales(0, days=500)
    model = lw.fit(table, formula, method, cv=lw.ByTime("date", 3, horizon=14))
    ends = [table["date"].max() - fold * 14 * DAY for fold in (3, 2, 1)]
    naive = min(rmse([naive_errors(table, end, 14, season) for end in ends]) for season in (1, 7, 364))
    assert model.metrics["naive_rmse"] == pytest.approx(naive)
    assert model.account.held_out_rows == 3 * 14 * 6
    assert "a naive forecast" in str(model) and "guessing" not in str(model) and "each of 14 days" in str(model)
    errors = []
    for end in ends:
        earlier = lw.fit(table.filter(pl.col("date") <= end), formula, method, cv=lw.ByTime("date", 1, horizon=14))
        errors += list(earlier.residuals(table.filter(pl.col("date").is_between(end + DAY, end + 14 * DAY))))
    assert model.metrics["cv_rmse"] == pytest.approx(rmse(errors), rel=0.01)


def test_the_naive_forecast_of_a_logged_target_and_of_a_count():
    table = sales(0, days=200).with_columns(pl.col("y").round())
    cv = lw.ByTime("date", 2, horizon=7)
    plain = lw.fit(table, "y ~ .", cv=cv).metrics["naive_rmse"]
    assert lw.fit(table, "log(y) ~ .", cv=cv).metrics["own_naive_rmse"] == pytest.approx(plain)
    counts = lw.fit(table, "y ~ .", family="poisson", cv=cv)
    assert counts.metrics["naive_rmse"] == pytest.approx(plain) and "a naive forecast" in str(counts)


def test_past_a_limit_the_naive_forecast_is_skipped_with_a_note(monkeypatch):
    monkeypatch.setattr("leastwise.inference.naive.MOST_ROWS", 100)
    model = lw.fit(sales(0, days=50), "y ~ .", cv=lw.ByTime("date"))
    assert model.metrics["naive_rmse"] is None and any("no naive forecast" in note for note in model.notes)


def test_the_command_takes_a_horizon(tmp_path, capsys):
    sales(0, days=100).write_csv(path := tmp_path / "sales.csv")
    assert run(["fit", str(path), "y ~ .", "--by-time", "date", "--horizon", "7", "--cv", "3"]) == 0
    assert "3 later periods of date, each of 7 days" in capsys.readouterr().out
    assert run(["fit", str(path), "y", "--horizon", "7"]) != 0
    assert "--by-time" in capsys.readouterr().err


def test_bad_horizons():
    for horizon in (0, -1, "7", np.inf, True):
        with pytest.raises(OptionError, match="horizon"):
            lw.ByTime("date", horizon=horizon)
    with pytest.raises(DataError, match="Shorten"):
        lw.fit(sales(0, days=20), "y", cv=lw.ByTime("date", horizon=20))


@pytest.mark.parametrize("slope", [0.0, 0.5])
def test_a_slope_is_kept_only_where_it_helps(slope):
    table = sales(1, stores=1, drift=0.0, slope=slope).drop("shop")
    last = table["date"].max()
    model = lw.fit(table, "y ~ s(date) + s(dayofyear(date)) + s(weekday(date))")
    soon, later = model.predict({"date": [last + 7 * DAY, last + 371 * DAY]})
    assert (later - soon) / 364 == pytest.approx(slope, abs=0.03)


def test_a_step_shortly_before_the_end_is_carried_on():
    days = np.arange(600)
    y = 20.0 * (days >= 585) + np.random.default_rng(0).normal(size=600)
    model = lw.fit({"t": np.datetime64("2020-01-01") + days, "y": y}, "y ~ s(t)")
    assert_allclose(model.predict({"t": np.datetime64("2020-01-01") + np.array([601, 900])}), 20, atol=1.5)
    assert model.curve("t")["value"].max() == datetime.date(2020, 1, 1) + 599 * DAY


def test_a_formula_carries_only_the_series_that_it_names():
    table = sales(0, drift=2.0)
    shops = [f"s{each}" for each in range(6)]
    end = table["date"].max()
    model = lw.fit(table, "y ~ s(date) + s(shop)")
    before, after = (model.predict({"date": [date] * 6, "shop": shops}) for date in (end, end + 9 * DAY))
    assert np.ptp(after - before) < 1e-9


def test_parts_of_a_date_wrap_round_and_hours_have_minutes():
    random = np.random.default_rng(0)
    minutes = random.integers(0, 3 * 365 * 1440, 4000)
    minutes = minutes[(minutes % 1440 > 120) & (minutes % 1440 < 1320)]
    times = np.datetime64("2021-01-01T00:00") + minutes

    def truth(minutes):
        return 5 * np.sin(2 * np.pi * minutes / 1440) + 3 * np.sin(2 * np.pi * minutes / 1440 / 365)

    table = {"t": times.astype("datetime64[ms]"), "y": truth(minutes) + random.normal(0, 0.3, len(times))}
    model = lw.fit(table, "y ~ s(hour(t)) + s(dayofyear(t))")
    asked = np.array([-1, 0, 60, 660, 690, 719]) + 365 * 1440
    predicted = model.predict({"t": (np.datetime64("2021-01-01T00:00") + asked).astype("datetime64[ms]")})
    assert_allclose(predicted, truth(asked), atol=0.25)


@pytest.mark.parametrize(("days", "is_offered"), [(300, False), (400, True)])
def test_the_day_of_the_year_needs_a_year(days, is_offered):
    assert ("dayofyear(date)" in lw.fit(sales(0, days=days, drift=0.0), "y").formula) == is_offered


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("day", np.arange(300)),
        ("year", 1700 + np.arange(300)),
        ("when", [int(f"{datetime.date(2020, 1, 1) + day * DAY:%Y%m%d}") for day in range(300)]),
        ("seen", 1_600_000_000 + 3600 * np.arange(300)),
    ],
)
def test_whole_numbers_that_count_time_get_the_note_of_a_date(name, times):
    walk = pl.DataFrame({name: times, "y": np.random.default_rng(0).normal(size=300).cumsum()})
    for rows in (walk, walk.sample(fraction=1, shuffle=True, seed=0)):
        assert any("past and future" in note and f"ByTime({name!r})" in note for note in lw.fit(rows, "y").notes)


def standard(public_data, name):
    if not (path := public_data / "standard" / f"{name}.parquet").exists():
        pytest.skip(f"needs the {name} table")
    return pl.read_parquet(path)


def test_a_chain_of_stores_before_christmas(public_data):
    table = standard(public_data, "walmart").select(date=pl.col("Date").dt.date(), shop="Store", y="Weekly_Sales")
    end = datetime.date(2011, 12, 2)
    model = lw.fit(table.filter(pl.col("date") <= end), "y", cv=lw.ByTime("date"))
    later = table.filter(pl.col("date").is_between(end + DAY, end + 28 * DAY))
    assert model.score(later)["rmse"] < rmse(naive_errors(table, end, 28, 364))
    assert np.ptp(model.curve("date")["effect"].to_numpy()) < 200_000


def test_the_search_finds_the_shape_of_demand_for_electricity(public_data):
    model = lw.fit(standard(public_data, "vic_electricity")[::6], "Demand", cv=lw.ByTime("Time"))
    assert model.method == "smooth" and model.metrics["cv_rmse"] < 209
