"""Published results on public tables."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw


def test_ames(public_data):
    model = lw.fit(public_data / "ames.csv", "SalePrice")
    assert model.metrics["cv_rmse"] < 32_000
    assert "Order" not in model.terms
    notes = " ".join(lw.fit(public_data / "ames.csv", "SalePrice", "ols").notes)
    assert "Gr Liv Area = 1st Flr SF + 2nd Flr SF + Low Qual Fin SF" in notes


def test_prostate(public_data):
    table = pd.read_csv(public_data / "prostate.csv")
    published = json.loads((public_data / "prostate_published.json").read_text())["table_3_2"]
    x = table.iloc[:, :8]
    found = lw.fit(((x - x.mean()) / x.std())[table.train == "T"], table.lpsa[table.train == "T"], "ols").coefficients()
    assert_allclose(found[["estimate", "std_error", "statistic"]], np.transpose(list(published.values())), atol=0.005)


def test_auto(public_data):
    model = lw.fit(public_data / "Auto.csv", "mpg ~ poly(horsepower, 2)", "ols")
    assert_allclose(model.coefficients()["estimate"], [56.9001, -0.4662, 0.0012], atol=5e-5)


def test_gasoline(public_data):
    table = pd.read_csv(public_data / "gasoline.csv")
    r2 = [lw.fit(table, "octane", lw.PCR(count), standardize=False).metrics["r2"] for count in range(1, 5)]
    assert_allclose(r2, [0.1899, 0.1962, 0.4650, 0.9769], atol=5e-5)
    x = table.iloc[:50, 1:] - table.iloc[:50, 1:].mean()
    score = x @ lw.fit(table[:50], "octane", lw.PLS(1), standardize=False).coef
    assert ((score @ x) ** 2).sum() / (score @ score) / (x**2).sum().sum() == pytest.approx(0.781708, abs=1e-6)


@pytest.mark.parametrize(("name", "target"), [("gasoline", "octane"), ("eyedata", "trim32")])
@pytest.mark.parametrize("method", ["ols", "ridge", "lasso", "elastic_net", lw.PCR(range(1, 20)), lw.PLS(range(1, 20))])
def test_both_routes_agree(public_data, monkeypatch, name, target, method):
    models = []
    for moments in (True, False):
        monkeypatch.setattr("leastwise.data.storage.Shape.suits_moments", lambda shape, size, moments=moments: moments)
        models.append(lw.fit(public_data / f"{name}.csv", target, method))
    assert_allclose(models[0].path["cv_mse"], models[1].path["cv_mse"], rtol=1e-6)
    assert_allclose(models[0].coef, models[1].coef, atol=1e-6 * np.abs(models[0].coef).max())
