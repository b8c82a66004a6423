"""What the first screen claims."""

import re

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.inference.verdict import is_steady


def said(model):
    return " ".join(str(model).split())


def claims_a_gain(model):
    return bool(re.search(r"% less than", said(model)))


def test_the_best_of_many_tries_on_noise_claims_nothing():
    models = [
        lw.fit(rng.normal(size=(40, 120)), rng.normal(size=40), "lasso")
        for rng in map(np.random.default_rng, range(30))
    ]
    lucky = [model for model in models if model.metrics["cv_rmse"] < 0.95 * model.metrics["baseline_rmse"]]
    assert lucky
    assert not any(map(claims_a_gain, models))
    assert all("once chance is allowed for" in said(model) and "may be chance" in said(model) for model in lucky)


@pytest.mark.parametrize("cv", [2, 10, "loo"])
@pytest.mark.parametrize(("rows", "slope"), [(15, 3), (100, 0.7), (5000, 0.15)])
def test_a_real_gain_is_claimed(rows, slope, cv):
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    assert claims_a_gain(lw.fit({"x": x, "y": slope * x + noise}, "y ~ x", "ridge", cv=cv))


def test_a_gain_must_stand_clear_of_the_noise_between_folds():
    baselines = np.ones(10)
    assert not is_steady(np.resize([0.5, 1.4], 10), baselines)
    assert is_steady(np.resize([0.9, 0.95], 10), baselines)
    assert is_steady(np.r_[100, np.full(9, 0.1)], np.r_[1000, baselines[1:]])  # one wild fold


@pytest.mark.parametrize(("terms", "rows"), [("x", 200), ("s(x)", 200), ("s(x)", 40_000)])
def test_a_transformed_target_leads_with_its_own_units(terms, rows):
    rng = np.random.default_rng(0)
    x, folds = rng.normal(size=rows), np.arange(rows) % 2
    table = pl.DataFrame({"x": x, "y": np.exp(5 + x / 2 + rng.normal(0, 0.3, rows))})
    formula, method = f"log(y) ~ {terms}", "ols" if terms == "x" else "smooth"
    model = lw.fit(table, formula, method, cv=folds, test=table[:50])
    errors, guesses = [], []
    for train, test in ((table.filter(folds != fold), table.filter(folds == fold)) for fold in range(2)):
        errors += lw.fit(train, formula, method, cv=None).residuals(test).tolist()
        guesses += (test["y"] - train["y"].mean()).to_list()
    metrics = model.metrics
    assert metrics["own_cv_rmse"] == pytest.approx(
        np.sqrt(np.mean(np.square(errors))), rel=1e-9 if rows < 999 else 1e-2
    )
    assert metrics["own_baseline_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(guesses))))
    assert metrics["own_train_rmse"] == pytest.approx(model.score(table)["rmse"])
    assert metrics["own_test_rmse"] == pytest.approx(model.score(table[:50])["rmse"])
    assert f"error in y (RMSE), 2-fold validation held out {metrics['own_cv_rmse']:.4g} " in re.sub(
        ", repeating.*?each", "", said(model)
    )


def test_serious_warnings_stand_beside_the_headline(tmp_path):
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 20))
    wild = lw.fit({"x": x, "y": z}, "y ~ poly(x, 9)", "ols")
    with pytest.warns(lw.LeastwiseWarning):
        leaked = lw.fit({"x": x, "z": z, "y": x + z}, "y ~ .")
    for model, words in ((wild, "% worse than"), (wild, "overfits"), (leaked, "reproduced exactly")):
        model.save(tmp_path / "m.json")
        assert words in " ".join(str(lw.load(tmp_path / "m.json")).split("RMSE is")[0].split())
        assert words in model._repr_html_().split("<table")[0]
    assert not claims_a_gain(leaked)


def test_the_choice_is_explained_and_simplest_means_fewer_columns():
    assert "OLS was kept because" in str(lw.fit(lw.penguins(), "body_mass_g ~ flipper_length_mm"))
    assert "simplest" not in str(lw.fit(lw.penguins(), "body_mass_g ~ .", "ridge"))
    assert "simplest" in str(lw.fit(lw.penguins(), "body_mass_g ~ .", "lasso"))


@pytest.mark.parametrize("method", [lw.Lasso, lw.Ridge])
def test_the_one_standard_error_rule(method):
    model = lw.fit(lw.penguins(), "body_mass_g ~ .", method("1se"))
    best = model.path.sort("cv_mse").row(0, named=True)
    assert (
        model.alpha
        == model.path.filter(pl.col("cv_mse") <= best["cv_mse"] + best["cv_se"])["alpha"].max()
        > best["alpha"]
    )
    np.testing.assert_allclose(
        model.coef, lw.fit(lw.penguins(), "body_mass_g ~ .", method(model.alpha)).coef, atol=1e-5
    )
    assert "alpha='1se'" in model.account.call
    with pytest.raises(lw.LeastwiseError, match="cv=None"):
        lw.fit(lw.penguins(), "body_mass_g ~ .", method("1se"), cv=None)
