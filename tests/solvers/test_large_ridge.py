"""The two ways in which a large ridge path avoids factorising its whole matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from leastwise.solvers.direct import diagonal_block
from leastwise.solvers.direct.minimum_norm import _by_elimination, minimum_norm
from leastwise.solvers.direct.ridge import ridge_path
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.store import RowStore

ALPHAS = np.geomspace(10, 1e-5, 8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("first_level", [0, 1])
def test_eliminating_a_category(intercept, weighted, first_level, monkeypatch):
    monkeypatch.setattr(diagonal_block, "LEAST_LEVELS", 10)
    random, rows = np.random.default_rng(0), 800
    small, large = (
        np.eye(4)[random.integers(4, size=rows), first_level:],
        np.eye(80)[np.arange(rows) % 80, first_level:],
    )
    dense, y = random.normal(size=(rows, 3)) + 2, random.normal(size=rows)
    weights = (random.uniform(1, 2, rows) if weighted else np.ones(rows)) * (np.arange(rows) % 7 > 0)
    weights /= weights.sum()
    X = np.hstack([dense, small, large])
    centre, y = intercept * weights @ X, y - intercept * weights @ y
    scale, factor = random.uniform(1, 2, (2, X.shape[1])) if weighted else np.ones((2, X.shape[1]))
    factor[0] = 0.0
    problem = RowProblem(RowStore(dense, sparse.csc_array(X[:, 3:])), weights, y, centre, scale)
    assert len(diagonal_block.large_category(problem, factor > 0)) == 80 - first_level
    A, target = (X - centre) * scale * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    expected = [np.linalg.solve(A.T @ A + np.diag(alpha * factor), A.T @ target) for alpha in ALPHAS]
    assert_allclose(ridge_path(problem, ALPHAS, factor).coef.T, expected, rtol=1e-7, atol=1e-10)
    assert_allclose(minimum_norm(problem).coef[:, 0], np.linalg.lstsq(A, target, rcond=1e-10)[0], atol=1e-10)


@pytest.mark.parametrize("wobble", [0.0, 1e-9, 1e-2])
@pytest.mark.parametrize("seed", range(4))
def test_least_squares_with_columns_that_the_levels_determine(seed, wobble, monkeypatch):
    monkeypatch.setattr(diagonal_block, "LEAST_LEVELS", 10)
    random, rows = np.random.default_rng(seed), 600
    codes = random.integers(80, size=rows)
    by_level = random.normal(size=80)[codes] + wobble * random.normal(size=rows)
    dense = np.column_stack([random.normal(size=rows), by_level])
    X, y = np.hstack([dense, np.eye(5)[codes % 5], np.eye(80)[codes]]), random.normal(size=rows)
    store, weights = RowStore(dense, sparse.csc_array(X[:, 2:])), np.full(rows, 1 / rows)
    problem = RowProblem(store, weights, y - y.mean(), X.mean(axis=0), np.ones(87))
    found = _by_elimination(problem)
    assert (found is None) == (wobble == 1e-9)
    if found is not None:
        assert_allclose(found, np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-12)[0], atol=1e-9)
