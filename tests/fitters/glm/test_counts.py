"""Weights that count trials or cases, and targets with few events."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import leastwise as lw

SHARES = pd.DataFrame({"g": list("abcdef"), "y": [0.02, 0.05, 0.1, 0.2, 0.3, 0.5], "n": 10_000})


@pytest.mark.parametrize("formula", ["y ~ s(g)", "y ~ g", "y"])
def test_six_groups_of_many_trials_keep_their_shares(formula):
    model = lw.fit(SHARES, formula, family="binomial", weights="n")
    np.testing.assert_allclose(model.predict(SHARES), SHARES.y, atol=5e-4)
    assert model.metrics["cv_deviance"] is None and any("none can be held out" in note for note in model.notes)


def test_six_large_counts_keep_their_rates():
    table = SHARES.assign(k=(SHARES.y * SHARES.n).round())
    model = lw.fit(table, "k ~ s(g) + offset(log(n))", family="poisson")
    np.testing.assert_allclose(model.predict(table), table.k, rtol=0.03)


@settings(max_examples=10)
@given(st.sampled_from(["s(g)", "s(x)", "s(x) + s(g)"]), st.sampled_from([5, 40, 150]), st.integers(0, 1000))
def test_shares_with_trials_equal_the_expanded_rows(terms, most, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": np.tile(np.linspace(-2, 2, 8), 5), "g": np.repeat(list("abcde"), 8)})
    eta = ("x" in terms) * np.sin(2 * table.x) + ("g" in terms) * np.repeat(rng.normal(0, 0.7, 5), 8)
    table["n"] = rng.integers(2, most + 1, 40)
    table["k"] = rng.binomial(table.n, expit(eta))
    rows = table.loc[table.index.repeat(table.n)]
    rows = rows.assign(y=rows.groupby(level=0).cumcount() < rows.k)
    grouped = lw.fit(table, f"I(k / n) ~ {terms}", family="binomial", weights="n", cv=None)
    np.testing.assert_allclose(grouped.predict(table), lw.fit(rows, f"y ~ {terms}", cv=None).predict(table), atol=0.015)


def test_shares_that_vary_far_more_than_trials_would_are_still_smoothed():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 400)
    table = {"x": x, "n": np.full(400, 100_000), "y": expit(x + rng.normal(0, 0.5, 400))}
    found = lw.fit(table, "y ~ s(x)", family="binomial", weights="n").predict(table)
    assert np.std(found - expit(0.95 * x)) < 0.02


def frequencies(scale=1):
    """Of the Titanic's adults."""
    table = pd.MultiIndex.from_product([["No", "Yes"], ["Male", "Female"], ["1st", "2nd", "3rd", "Crew"]])
    table = table.to_frame(False, ["Survived", "Sex", "Class"])
    return table.assign(Freq=scale * np.array([118, 154, 387, 670, 4, 13, 89, 3, 57, 14, 75, 192, 140, 80, 76, 20]))


@pytest.mark.parametrize(
    "formula", ["Survived", "Survived ~ .", "Survived ~ Sex", "Survived ~ s(Class, Sex)", "Survived ~ Class * Sex"]
)
def test_a_frequency_table_gives_what_its_cases_do(formula, tmp_path):
    table = frequencies()
    table.to_csv(tmp_path / "table.csv", index=False)
    expanded = lw.fit(table.loc[table.index.repeat(table.Freq)].drop(columns="Freq"), formula)
    for data, weights in ((table, "Freq"), (tmp_path / "table.csv", "Freq"), (table.drop(columns="Freq"), table.Freq)):
        model = lw.fit(data, formula, weights=weights)
        np.testing.assert_allclose(model.predict(table), expanded.predict(table), atol=0.03)
        assert model.metrics["cv_auc"] == pytest.approx(expanded.metrics["cv_auc"], abs=0.03)
        assert model.metrics["rows"] == 2092 and any("count cases" in note for note in model.notes)


def test_a_frequency_table_of_millions_has_the_estimates_and_errors_of_its_counts():
    small, large = (lw.fit(frequencies(scale), "Survived ~ .", "mle", weights="Freq") for scale in (1, 10_000))
    np.testing.assert_allclose(large.coef, small.coef, rtol=1e-6)
    np.testing.assert_allclose(100 * large.coefficients()["std_error"], small.coefficients()["std_error"], rtol=1e-5)


def test_a_frequency_table_may_have_a_kind_of_case_in_several_rows():
    table = frequencies()
    expected = lw.fit(table, "Survived ~ Class", weights="Freq").predict(table)
    for rows in (table.drop(columns="Sex"), pd.concat([table] * 4).drop(columns="Sex"), pd.concat([table, table[4:5]])):
        np.testing.assert_allclose(lw.fit(rows, "Survived ~ Class", weights="Freq").predict(table), expected, atol=0.02)


def test_a_frequency_table_on_dask_is_refused():
    with pytest.raises(lw.LeastwiseError, match=r"count cases.*compute"):
        lw.fit(dd.from_pandas(frequencies(), 2), "Survived", weights="Freq")


def test_survey_weights_stay_relative():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": rng.choice(list("abcdefgh"), 300), "y": rng.random(300) < 0.4})
    weights = rng.integers(1, 5, 300)
    first, second = (lw.fit(table, "y ~ s(g)", weights=weights * scale) for scale in (0.5, 1000))
    np.testing.assert_allclose(first.predict(table), second.predict(table), rtol=1e-5)
    assert second.metrics["rows"] == 300


@pytest.mark.parametrize(("target", "method"), [("y", "auto"), ("y", "discover"), ("y ~ s(x)", "auto")])
def test_every_row_is_held_out_when_events_are_few(target, method):
    rng = np.random.default_rng(0)
    y = rng.permutation(20_000) < 21
    x = rng.normal(size=20_000) + 1.19 * y
    truth = (x[y, None] > x[~y]).mean()
    for seed in range(3):
        model = lw.fit({"x": x, "y": y}, target, method, seed=seed)
        assert model.account.held_out_rows == 20_000 and model.metrics["cv_auc"] == pytest.approx(truth, abs=0.05)
        assert "only 21 rows of the rarer class" in " ".join(str(model).split())


def test_a_small_but_sure_gain_is_called_that():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=100_000), rng.uniform(0.1, 1, 100_000)
    for slope, words in ((0.12, "a small but sure gain"), (0.0, "no better than")):
        table = {"x": x, "years": years, "y": rng.poisson(0.1 * years * np.exp(slope * x))}
        model = lw.fit(table, "y ~ x + offset(log(years))", family="poisson")
        assert model.metrics["cv_deviance"] > 0.995 * model.metrics["baseline_deviance"]
        assert words in " ".join(str(model).split())
