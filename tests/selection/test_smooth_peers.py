"""Smooth models against other people's: statsmodels' mixed model, and R's mgcv."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import leastwise as lw

GRID = np.linspace(-1.8, 1.8, 9)
FAMILIES = {"gaussian": "gaussian", "binomial": "binomial", "poisson": "poisson", "gamma": "gamma"}
FAMILIES |= {"tweedie": lw.Tweedie(1.5), "trials": "binomial"}

# mgcv 1.8.41: predict(gam(y ~ s(x, k = 20), family, weights = n, method = "REML"), se.fit = TRUE) on GRID, for
# curved(name). The links are the logit or the log, and the Tweedie power is 1.5.
MGCV = {
    "gaussian": (
        [-0.223, -0.874, -1.231, -0.923, 0.017, 0.898, 1.191, 0.73, 0.082],
        [0.07, 0.066, 0.065, 0.065, 0.067, 0.067, 0.066, 0.066, 0.065],
    ),
    "binomial": (
        [-0.028, -0.763, -1.239, -0.942, 0.013, 0.847, 1.126, 0.884, 0.174],
        [0.135, 0.129, 0.136, 0.13, 0.125, 0.132, 0.134, 0.132, 0.128],
    ),
    "poisson": (
        [-0.148, -0.932, -1.395, -0.942, 0.016, 0.947, 1.224, 0.76, 0.125],
        [0.077, 0.097, 0.112, 0.096, 0.069, 0.049, 0.042, 0.052, 0.064],
    ),
    "gamma": (
        [-0.234, -0.816, -1.253, -0.859, 0.057, 0.924, 1.254, 0.764, 0.106],
        [0.053, 0.051, 0.05, 0.051, 0.052, 0.052, 0.051, 0.052, 0.05],
    ),
    "tweedie": (
        [-0.056, -0.903, -1.281, -1.029, -0.08, 0.978, 1.196, 0.804, 0.01],
        [0.075, 0.083, 0.088, 0.084, 0.073, 0.06, 0.056, 0.061, 0.069],
    ),
    "trials": (
        [-0.167, -0.823, -1.116, -0.683, 0.022, 0.904, 1.13, 0.886, 0.148],
        [0.055, 0.098, 0.104, 0.083, 0.054, 0.046, 0.079, 0.074, 0.049],
    ),
}


def curved(name):
    rng = np.random.RandomState(0)  # its stream is frozen
    rows = 40 if name == "trials" else 2000
    x, n = rng.uniform(-2, 2, rows), rng.randint(50, 500, rows) if name == "trials" else np.ones(rows, int)
    eta = np.sin(2 * x) + 0.3 * x
    draws = {
        "gaussian": lambda: eta + rng.normal(size=rows),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "gamma": lambda: rng.gamma(2, np.exp(eta) / 2),
        "tweedie": lambda: rng.gamma(rng.poisson(2 * np.exp(eta / 2)), np.exp(eta / 2) / 2),
    }
    return pd.DataFrame({"x": x, "n": n, "y": draws.get(name, lambda: rng.binomial(n, expit(eta)) / n)()})


@pytest.mark.parametrize("name", FAMILIES)
def test_a_curve_and_its_band_agree_with_mgcv(name):
    model = lw.fit(curved(name), "y ~ s(x)", family=FAMILIES[name], weights="n", cv=None)
    expected, errors = np.array(MGCV[name])
    eta = model.predictor.function.family.link.eta(model.predict({"x": GRID}))
    differences = (eta - expected) / errors
    assert np.abs(differences).max() < 1.5 and np.sqrt(np.mean(differences**2)) < 0.8
    curve = model.curve("x")
    widths = np.interp(GRID, curve["value"], curve["high"] - curve["low"])
    assert 0.8 < np.mean(widths / (3.92 * errors)) < 1.5  # our prior also allows rough curves


@pytest.mark.parametrize(("levels", "rows", "spread"), [(12, 150, 1.0), (80, 600, 0.7), (400, 2500, 1.5)])
def test_shrunk_levels_agree_with_a_mixed_model(levels, rows, spread):
    rng = np.random.default_rng(levels)
    g = (levels * rng.random(rows) ** 2).astype(int)
    table = pd.DataFrame({"g": [f"g{level}" for level in g], "x": rng.normal(size=rows) + g / levels})
    table["y"] = 2 * table.x + spread * rng.normal(size=levels)[g] + rng.normal(size=rows)
    mixed = smf.mixedlm("y ~ x", table, groups="g").fit(reml=True)
    model = lw.fit(table, "y ~ x + s(g)")
    assert model.coef[0] == pytest.approx(mixed.fe_params["x"], abs=0.1 * mixed.bse_fe["x"])
    assert np.std(model.predict(table) - mixed.fittedvalues) < 0.05
