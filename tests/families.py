"""Tables for each family, and independent answers for them."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import leastwise as lw

FAMILIES = {"binomial": "binomial", "poisson": "poisson", "gamma": "gamma", "tweedie": lw.Tweedie(1.5)}
LOG = sm.families.links.Log()
THEIRS = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, 1.5),
}


def draw(name, eta, rng):
    if name == "binomial":
        return (rng.random(len(eta)) < 1 / (1 + np.exp(-eta))) * 1.0
    if name == "gamma":
        return rng.gamma(2, np.exp(eta) / 2)
    counts = rng.poisson(np.exp(eta))
    return counts * 1.0 if name == "poisson" else rng.gamma(2 * counts, 0.5)


def table_of(name, rows=400, seed=0):
    """`y` has the offset log(e)."""
    rng = np.random.default_rng(seed)
    a, b, g, e = (
        rng.normal(size=rows),
        rng.normal(50, 10, rows),
        rng.choice(list("pqr"), rows),
        rng.uniform(0.5, 2, rows),
    )
    eta = 0.6 * a - 0.02 * (b - 50) + 0.5 * (g == "q") + np.log(e)
    table = {"a": a, "b": b, "c": a + rng.normal(size=rows), "g": g, "e": e, "y": draw(name, eta, rng)}
    return pd.DataFrame(table | {"w": rng.integers(1, 4, rows), "k": rng.integers(0, 25, rows)})


def mean_deviance(name, y, predicted, weights=None):
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    return THEIRS[name].deviance(np.asarray(y), predicted, var_weights=weights) / weights.sum()
