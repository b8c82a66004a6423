"""The compiled passes against NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from leastwise.families import BINOMIAL, Tweedie
from leastwise.fitters.glm import kernels
from leastwise.runtime.elementary import exp, log1p
from leastwise.runtime.strided import describe


@numba.njit
def exps_and_logs(x, z):
    return [(exp(x[i]), log1p(z[i])) for i in range(len(x))]


def test_exp_and_log1p():
    x, z = np.linspace(-700, 700, 4001), np.append(np.linspace(0, 1, 2001), np.logspace(-300, 0, 2000))
    exps, logs = np.array(exps_and_logs(x, z)).T
    assert (np.abs(exps / np.exp(x) - 1) < 4e-16 * (2 + np.abs(x))).all()  # as if x had been rounded
    assert_allclose(logs, np.log1p(z), rtol=1e-15)


@pytest.mark.parametrize("family", [BINOMIAL, *map(Tweedie, [1.0, 1.5, 2.0, 3.0])], ids=str)
def test_row_values(family):
    power, rng = family.parameter, np.random.default_rng(0)
    eta, target = np.linspace(-30, 30, 201), rng.choice([0.3, 1.0, 0.0 if power < 2 else 0.7], 201)
    scores, information = family.scores(target, eta)
    observed = information if power in (0, 3) else information + (power - 1) * scores
    expected = {
        kernels.LOSS: family.deviance(target, eta) / 2 + family.least_loss(target),
        kernels.SQUARES: (target - family.mean(eta)) ** 2,
        kernels.CURVATURE: observed,
        kernels.INFORMATION: information,
        kernels.ETA: eta,
    }
    for wanted, values in expected.items():
        found = np.empty((2, len(eta)))
        kernels.kernels_of(family.formulas, family.link).row_values(power, wanted, target, eta, *found)
        assert_allclose(found, [scores, values], rtol=1e-12, atol=2e-15)


@pytest.mark.parametrize("fits", [1, 5])
def test_scores_of_a_block(fits):
    rng, rows = np.random.default_rng(0), 700
    dense, shift, codes = rng.normal(size=(rows, 3)), rng.normal(size=3), rng.integers(4, 8, (1, rows), np.int32)
    loose = sparse.random_array((rows, 3), density=0.3, format="csr", rng=rng)
    raw = np.column_stack([dense - shift, np.ones(rows), np.arange(4, 8) == codes.T, loose.toarray()])
    entries = codes, np.empty((0, 0)), loose.indptr.astype(np.int64), loose.indices.astype(np.int32) + 8, loose.data
    cells, members = rng.integers(-1, 3, rows, np.int32), (rng.random((3, fits)) < 0.7) * 1.0
    target, weights, offsets, least = outcomes = rng.random((4, rows))
    coef, totals, gradient = rng.normal(size=(11, fits)) / 3, np.zeros((1, fits)), np.zeros((11, fits))
    given = describe([dense]), shift, entries, cells, outcomes, (0, rows), 1.0, coef, members
    kernels.kernels_of(Tweedie(1).formulas, Tweedie.link).add_scores(
        *given, np.array([kernels.LOSS]), totals, gradient, np.empty((0, 0))
    )
    eta, shares = coef.T @ raw.T + offsets, members[cells].T * weights * (cells >= 0)
    assert shares.any()
    assert_allclose(totals[0], (shares * (np.exp(eta) - target * eta - least)).sum(axis=1), rtol=1e-12)
    assert_allclose(gradient, raw.T @ (shares * (target - np.exp(eta))).T, rtol=1e-11)


def test_a_transformed_matrix():
    rng, out = np.random.default_rng(0), np.empty((4, 4))
    moments, change = np.cov(rng.normal(size=(6, 20))), sparse.random_array((6, 4), density=0.5, format="csc", rng=rng)
    kernels.transformed(moments, change.indptr.astype(np.int64), change.indices.astype(np.int64), change.data, out)
    assert_allclose(out, change.T @ moments @ change, atol=1e-15)
