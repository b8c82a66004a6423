import matplotlib.dates
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import leastwise as lw
from leastwise.report.rows import sampling
from leastwise.report.rows.reading import read_rows


@pytest.fixture(scope="module")
def reference(table):
    return smf.ols("y ~ x + z + g", pd.DataFrame(table)).fit()


def drawn(model, kind, line=0, **given):
    return model.plot(kind, **given).axes[0].lines[line].get_data()


def remarks(figure):
    return " ".join(text.get_text() for text in figure.axes[0].texts).replace("\n", " ")


def test_fit_residuals_and_qq(ols, table, reference):
    assert_allclose(drawn(ols, "fit"), [reference.fittedvalues, table["y"]])
    assert_allclose(drawn(ols, "residuals"), [reference.fittedvalues, reference.resid], atol=1e-10)
    quantiles = stats.norm.ppf((np.arange(150) + 0.5) / 150)
    assert_allclose(drawn(ols, "qq"), [quantiles, np.sort(reference.resid)], atol=1e-10)


def test_influence_is_the_hat_matrix_and_cooks_distance(ols, reference):
    influence, ax = reference.get_influence(), ols.plot("influence").axes[0]
    assert_allclose(ax.lines[0].get_data(), [influence.hat_matrix_diag, influence.resid_studentized_internal])
    cook = influence.cooks_distance[0]
    assert ax.get_legend().texts[0].get_text() == f"row {cook.argmax() + 1}: {cook.max():.2g}"


def test_one_predictor_gives_its_curve_in_the_targets_own_units(table):
    model = lw.fit(table, "log(y) ~ poly(x, 2)", "ols")
    assert_allclose(drawn(model, "fit"), [table["x"], table["y"]])
    x, curve = drawn(model, "fit", 1)
    assert_allclose(curve, np.exp(np.polyval(np.polyfit(table["x"], np.log(table["y"]), 2), x)))
    given = drawn(model, "residuals", data={"x": table["x"]}, y=table["y"])
    assert_allclose(given[0] + given[1], np.log(table["y"]))


def test_a_vector_target_is_remembered_but_needed_with_new_rows(table):
    X = np.column_stack([table["x"], table["z"]])
    model = lw.fit(X, table["y"], "ols")
    assert_allclose(drawn(model, "fit")[1], table["y"])
    assert_allclose(drawn(model, "fit", data=X[:9], y=table["y"][:9])[1], table["y"][:9])
    with pytest.raises(lw.LeastwiseError, match="as y="):
        model.plot(data=X)
    with pytest.raises(lw.LeastwiseError, match="Pass data= too"):
        model.plot(y=table["y"])


@pytest.mark.parametrize("kind", ["fit", "residuals", "qq", "influence"])
def test_a_loaded_model_asks_for_data(loaded, ols, table, kind):
    with pytest.raises(lw.LeastwiseError, match="data="):
        loaded.plot(kind)
    assert_allclose(drawn(loaded, kind, data=table), drawn(ols, kind))


def test_rows_that_were_not_fitted_are_counted(table):
    model = lw.fit(table, "y ~ x + z", "ols", weights=np.arange(150) >= 7, test=0.2)
    unfitted = f"{143 - model.metrics['rows']} set aside to test and 7 of weight 0"
    assert remarks(model.plot()) == f"150 rows, with {unfitted}"
    assert model.curve("x")["rows"].sum() == model.metrics["rows"]


@pytest.mark.parametrize("formula", ["y ~ d", "y ~ t + fourier(t, 7, 2)"])
def test_cycles_too_fast_to_see_become_a_band_round_their_mean(formula):
    t = np.arange(5479)
    y = 0.01 * t + 10 * np.sin(2 * np.pi * t / 7) + np.random.default_rng(0).normal(size=len(t))
    ax = lw.fit({"d": np.datetime64("1970-01-01") + t, "t": t, "y": y}, formula, "ols", cv=None).plot().axes[0]
    x, mean = ax.lines[1].get_data()
    assert_allclose(mean[20:-20], 0.01 * x[20:-20], atol=0.6)
    x, edge = ax.collections[0].get_paths()[0].vertices.T
    assert_allclose(np.abs(edge - 0.01 * x), 10, atol=1.5)


def test_dates_are_labelled_whatever_the_epoch_and_time_zone(monkeypatch):
    monkeypatch.setattr(matplotlib.dates, "_epoch", "2000-01-01T00:00:00")
    hours = np.arange(240)
    times = np.datetime64("2021-03-01T00", "s") + 3600 * hours
    model = lw.fit({"d": times, "y": hours + np.sin(hours)}, "y ~ d", "ols", cv=None)
    with matplotlib.rc_context({"timezone": "Asia/Tokyo"}):
        for kind in ("fit", "effects"):
            ax = model.plot(kind).axes[0]
            first = ax.lines[1].get_xdata()[0]
            assert first == matplotlib.dates.date2num(times[0]) and first in ax.get_xticks()
            assert ax.xaxis.get_major_formatter().format_data_short(first) == "2021-03-01 00:00:00"


def test_a_long_table_is_sampled_whatever_its_batches_and_keeps_its_extremes(monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 2_000)
    random = np.random.default_rng(1)
    a, b, noise = random.normal(size=(3, 30_000))
    a[20_000], noise[777], g = 30.0, -40.0, random.choice(["u", "v", "w"], 30_000)
    frame = pl.DataFrame({"a": a, "b": b, "g": g, "y": a + b + (g == "u") + noise})
    for part, rows in enumerate(frame.iter_slices(7_000)):
        rows.write_parquet(tmp_path / f"{part}.parquet")
    model = lw.fit(frame, "y", "ols", cv=None)
    whole, split = (read_rows(model, data, None).sample for data in (None, str(tmp_path / "*.parquet")))
    assert whole.positions.tolist() == split.positions.tolist()
    assert len(whole.positions) <= 2_300 and {777, 20_000} <= set(whole.positions)
    codes, labels, _ = split.frame.codes("g")
    assert np.array(labels)[codes].tolist() == g[split.positions].tolist()

    residuals, (quantiles, ordered) = frame["y"].to_numpy() - model.predict(frame), drawn(model, "qq")
    assert_allclose(ordered[:50], np.sort(residuals)[:50])
    assert_allclose(quantiles[:50], stats.norm.ppf((np.arange(50) + 0.5) / 30_000))
    assert_allclose(ordered[1:], quantiles[1:], atol=0.35)
    design, figure = lw.design(frame, "y ~ .")[0], model.plot("influence")
    hat = design[20_000] @ np.linalg.solve(design.T @ design, design[20_000])
    assert figure.axes[0].lines[1].get_xdata().max() == pytest.approx(hat, rel=0.1)
    assert "2,000 of 30,000 rows" in remarks(figure)
