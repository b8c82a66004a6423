"""Absorbing gives what a column for each level gives."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.data import storage
from leastwise.solvers import absorb


def panel(seed=0, rows=600, workers=60, firms=12):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"worker": random.permutation(np.arange(rows) % workers), "year": random.integers(4, size=rows)}
    )
    table["firm"] = [f"f{firm}" for firm in random.integers(firms, size=rows)]
    table["kind"], table["w"] = random.choice(list("abc"), rows), random.uniform(0.5, 3, rows)
    table["x"], table["z"] = random.normal(size=rows) + table.worker / 20, random.uniform(1, 2, rows)
    table["y"] = table.x - np.log(table.z) + np.sin(table.worker) + table.year + random.normal(size=rows) * table.z
    return table


@pytest.mark.filterwarnings("ignore:.*(rank|singular)")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("terms", ["x + z", "x * kind + poly(z, 2)"])
@pytest.mark.parametrize("absorbed", ["worker", "worker + firm", "year + firm + worker", "worker + firm:year"])
def test_estimates_errors_and_predictions(absorbed, terms, weights, seed):
    table = panel(seed).eval("cell = firm + year.astype('str')", engine="python")
    dummies = " + ".join(f"C({name})" for name in absorbed.replace("firm:year", "cell").split(" + "))
    formula = f"y ~ {terms.replace('poly(z, 2)', 'z + I(z ** 2)')} + {dummies}"
    expected = smf.wls(formula, table, weights=table.w if weights else 1.0).fit()
    model = lw.fit(table, f"y ~ {terms} | {absorbed}", weights=weights)
    found = model.coefficients().filter(term="x").row(0, named=True)
    assert_allclose([found["estimate"], found["std_error"]], [expected.params.x, expected.bse.x], rtol=1e-9)
    assert_allclose(model.predict(table), expected.fittedvalues, atol=1e-9)
    assert model.metrics["r2"] == pytest.approx(expected.rsquared)
    left = smf.wls(f"y ~ {dummies}", table, weights=table.w if weights else 1.0).fit().ssr
    assert model.metrics["within_r2"] == pytest.approx(1 - expected.ssr / left)


def test_the_listed_effects_give_the_predictions():
    table = panel()
    model = lw.fit(table, "y ~ x | worker + firm")
    effects = {(term, level): effect for term, level, effect in model.absorbed().iter_rows()}
    names = model.absorbed()["term"].unique(maintain_order=True)
    added = [
        effects[names[0], str(worker)] + effects[names[1], firm] for worker, firm in table[["worker", "firm"]].values
    ]
    assert_allclose(model.intercept + model.coef[0] * table.x + added, model.predict(table))


def test_a_chain_of_firms_needs_the_factorisation(monkeypatch):
    monkeypatch.setattr(absorb, "PATIENCE", 3)
    table = panel(workers=100).eval("firm = worker // 2 + (year > 1)")
    expected = smf.ols("y ~ x + C(worker) + C(firm)", table).fit()
    assert lw.fit(table, "y ~ x | worker + firm").coef[0] == pytest.approx(expected.params.x, rel=1e-10)


def test_validation_equals_refitting():
    table, folds = panel(), np.arange(600) % 3
    errors = [
        smf.ols("y ~ x + C(worker)", table[folds != fold]).fit().predict(table[folds == fold]) - table.y[folds == fold]
        for fold in range(3)
    ]
    model = lw.fit(table, "y ~ x | worker", cv=folds)
    assert model.metrics["cv_rmse"] == pytest.approx(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def test_files_gaps_and_a_transformed_target(tmp_path):
    table = panel().eval("y = exp(y / 4)")
    table.loc[:5, "x"], table.loc[10:12, "firm"], table.loc[20, "y"] = np.nan, None, np.nan
    for place, part in enumerate((table[:250], table[250:])):
        part.to_csv(tmp_path / f"{place}.csv", index=False)
    expected = smf.ols("np.log(y) ~ x + C(worker) + firm", table.dropna()).fit()
    model = lw.fit(str(tmp_path / "*.csv"), "log(y) ~ x | worker + firm")
    assert model.metrics["rows"] == expected.nobs
    assert_allclose(model.predict(table.dropna()), np.exp(expected.fittedvalues))


METHODS = {
    "classical": "ols",
    "HC1": lw.OLS(se="HC1"),
    "HC3": lw.OLS(se="HC3"),
    "clusters": lw.OLS(cluster="firm"),
}


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_large_category_among_the_terms_is_reported_as_a_small_one_is(name, weights, monkeypatch):
    table, formula = panel(rows=1200, workers=120), "y ~ x + C(worker) + kind + z"
    expected = lw.fit(table, formula, METHODS[name], weights=weights)
    monkeypatch.setattr(storage, "MOST_LEVEL_COLUMNS", {"few levels": 50})
    model = lw.fit(table, formula, METHODS[name], weights=weights)
    assert model.account.absorbed and not expected.account.absorbed and model.terms == expected.terms
    assert_allclose(model.coefficients().drop("term"), expected.coefficients().drop("term"), rtol=1e-7, atol=1e-10)
    assert model.metrics["cv_rmse"] == pytest.approx(expected.metrics["cv_rmse"])
    assert model.test("x = z") == pytest.approx(expected.test("x = z"))
    if name == "classical":
        assert_allclose(model.predict_interval(table), expected.predict_interval(table), rtol=1e-7)


@pytest.mark.parametrize("formula", ["y ~ x + kind | worker", "y ~ x * z | worker + firm:year", "y ~ 1 | worker"])
def test_reports_effects_and_saving(formula, tmp_path):
    table = panel()
    model = lw.fit(table, formula)
    model.report(tmp_path / "r.html")
    model.save(tmp_path / "m.json")
    loaded = lw.load(tmp_path / "m.json")
    assert str(loaded) == str(model) and "worker" in (tmp_path / "r.html").read_text()
    assert loaded.absorbed().equals(model.absorbed())
    assert model.effects().filter(term="worker")["effect"][0] > 0.5
