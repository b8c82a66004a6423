"""The elastic net with a large category eliminated, against the objective and its optimality conditions."""

import numpy as np
import pytest
from scipy import sparse

from leastwise.solvers.direct import diagonal_block
from leastwise.solvers.elastic_net import eliminated
from leastwise.solvers.elastic_net.path import elastic_net_path, hold_idle, top_alpha
from leastwise.solvers.problem import Gram, Penalty
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.store import RowStore


def drawn(seed):
    """Uneven levels, some unseen; a category that they nest in; and a number that is constant within each."""
    random, rows, count = np.random.default_rng(seed), 400, 90
    codes = (count * random.random(rows) ** random.uniform(1, 3)).astype(int)
    dense = np.column_stack([random.normal(size=(rows, 3)) + 2, random.normal(size=count)[codes]])
    dense[:, 1] += dense[:, 0] * 10 ** random.uniform(-1, 3)
    slopes = random.normal(size=(rows, 1)) if seed % 5 == 0 else 1.0
    X = np.hstack([dense, np.eye(3)[codes % 3], np.eye(count)[codes] * slopes])
    y = dense[:, 0] + random.standard_t(2, count)[codes] + random.normal(size=rows)
    weights = random.uniform(1, 1 + 3 * (seed % 2), rows) * (np.arange(rows) % 7 > 0)
    weights /= weights.sum()
    intercept, size = seed % 4 > 0, X.shape[1]
    centre, y, scale = intercept * weights @ X, y - intercept * weights @ y, np.append(1 / dense.std(0), [1] * 93)
    penalty = Penalty(np.ones(size), np.full(size, -np.inf), np.full(size, np.inf))
    if seed % 3 == 0:
        penalty.factor[:] = random.uniform(0.5, 2, size)
        penalty.factor[[2, 20]], penalty.high[[0, 21]], penalty.low[[1, 22]] = 0.0, 0.1, 0.0
    A, target = (X - centre) * scale * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    rows = RowProblem(RowStore(dense, sparse.csc_array(X[:, 4:])), weights, y, centre, scale)
    return rows, Gram(A.T @ A, A.T @ target, target @ target), hold_idle(rows, penalty)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.02])
@pytest.mark.parametrize("seed", range(20))
def test_it_reaches_the_minimum(seed, l1_ratio, monkeypatch):
    monkeypatch.setattr(diagonal_block, "LEAST_LEVELS", 10)
    rows, gram, penalty = drawn(seed)
    alphas = top_alpha(gram, penalty) / l1_ratio * np.geomspace(1, 1e-6, 4 if seed % 2 else 25)
    size = len(gram.cross)
    found = eliminated.eliminated_path(rows, alphas, l1_ratio, penalty, np.zeros(size)).dense(size)
    expected = elastic_net_path(gram, alphas, l1_ratio, penalty).dense(size)
    ours, theirs = (gram.loss(coef) + penalty.value(coef, alphas, l1_ratio) for coef in (found, expected))
    np.testing.assert_allclose(ours, theirs, rtol=1e-11)
    assert np.count_nonzero(found[:, -1]) > 40
    assert ((penalty.low <= found.T) & (penalty.high >= found.T)).all()
    slopes = gram.cross - found.T @ gram.matrix - np.outer(alphas * (1 - l1_ratio), penalty.factor) * found.T
    free = (found.T != 0) & (penalty.low < found.T) & (penalty.high > found.T)
    wanted = np.outer(alphas * l1_ratio, penalty.factor) * np.sign(found.T)
    np.testing.assert_allclose(slopes[free], wanted[free], rtol=1e-6, atol=1e-12)


def test_a_stalled_path_is_solved_on_the_rows(monkeypatch):
    monkeypatch.setattr(diagonal_block, "LEAST_LEVELS", 10)
    monkeypatch.setattr(eliminated, "STEPS", 1)
    rows, gram, penalty = drawn(1)
    alphas, size = np.geomspace(0.1, 1e-3, 5), len(gram.cross)
    assert eliminated.eliminated_path(rows, alphas, 0.5, penalty, np.zeros(size)) is None
    found, expected = (elastic_net_path(problem, alphas, 0.5, penalty).dense(size) for problem in (rows, gram))
    np.testing.assert_allclose(found, expected, atol=1e-6)
