"""Each way of stepping on sparse rows gives what Newton's method on whole Hessians does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.fitters.glm import row_likelihoods

WAYS = {
    "EliminatedLikelihood": ("solvers.direct.diagonal_block.LEAST_LEVELS", 10),
    "SweptLikelihood": ("fitters.glm.over_rows.SWEEPS", 0),
    "RowLikelihood": ("fitters.glm.over_rows.SWEEPS", 1e9),
}
ALPHAS = [1e-2, 1e-3, 1e-4]


def table(family):
    random, rows = np.random.default_rng(3), 900
    codes, x, exposure = random.integers(60, size=rows), random.normal(size=rows), random.uniform(0.5, 2, rows)
    eta = 0.5 * x + random.normal(size=60)[codes] * 0.7
    y = random.poisson(exposure * np.exp(eta)) if family == "poisson" else random.random(rows) < 1 / (1 + np.exp(-eta))
    levels = {"g": [f"g{code}" for code in codes], "h": random.choice(list("abc"), rows)}
    return {"x": x, "z": x + random.normal(size=rows), **levels, "e": exposure, "y": y}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("method", [lw.Ridge(ALPHAS), lw.ElasticNet(ALPHAS, 0.9)], ids=["ridge", "elastic net"])
@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        ("binomial", "y ~ x + z + g + h", {"weights": "e"}),
        ("binomial", "y ~ x + g", {"intercept": False}),
        ("poisson", "y ~ h + g + x + offset(log(e))", {}),
    ],
    ids=["weighted", "no intercept", "offset"],
)
def test_rows_agree_with_moments(way, method, family, formula, options, monkeypatch):
    expected, used = lw.fit(table(family), formula, method, family=family, cv=3, **options), set()
    monkeypatch.setattr("leastwise.data.storage.Shape.suits_moments", lambda shape, size: False)
    monkeypatch.setattr(f"leastwise.{WAYS[way][0]}", WAYS[way][1])
    scores = row_likelihoods.RowLikelihood.scores
    monkeypatch.setattr(
        row_likelihoods.RowLikelihood, "scores", lambda *given: used.add(type(given[0]).__name__) or scores(*given)
    )
    found = lw.fit(table(family), formula, method, family=family, cv=3, **options)
    assert way in used
    assert np.count_nonzero(found.coef) > 30
    assert_allclose(found.coef, expected.coef, atol=1e-6)
    assert_allclose(found.path["cv_deviance"], expected.path["cv_deviance"], rtol=1e-5)
