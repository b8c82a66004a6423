"""A table with a known curved truth, for the tests of smooth and found models."""

import numpy as np
import pandas as pd

NOISE = 0.3


def truth(table):
    return np.sin(2 * table.x) + table.z * np.where(table.g == "b", 1.0, -0.5) + 0.7 * table.flag


def curved_table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({name: rng.uniform(-2, 2, rows) for name in ("x", "z", "idle")})
    table = table.assign(g=rng.choice(["a", "b", "c"], rows), flag=rng.random(rows) < 0.4)
    return table.assign(y=truth(table) + NOISE * rng.normal(size=rows))


def rmse(found, expected):
    return float(np.sqrt(np.mean(np.square(np.asarray(found) - np.asarray(expected)))))


def miss(model):
    """How far the model is from the truth on fresh rows."""
    fresh = curved_table(1000, seed=99)
    return rmse(model.predict(fresh), truth(fresh))
