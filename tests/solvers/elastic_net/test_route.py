"""When rows are solved through their whole Gram matrix."""

import numpy as np
import pytest
from scipy import sparse

from leastwise.solvers.elastic_net import path
from leastwise.solvers.problem import Penalty
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.store import RowStore


@pytest.mark.parametrize(("rows", "by_gram"), [(60, True), (8, False)])
def test_only_if_it_is_not_much_larger_than_they_are(rows, by_gram, monkeypatch):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(rows, 120)), random.normal(size=rows)
    X[:, 110] += 100  # a sparse column that is held as a dense one, which changes the order
    store = RowStore(X[:, :100], sparse.csc_array(X[:, 100:]))
    problem = RowProblem(store, np.full(rows, 1 / rows), y - y.mean(), X.mean(axis=0), np.ones(120))
    given = np.array([0.1, 0.01]), 0.5, Penalty(np.ones(120), np.full(120, -np.inf), np.full(120, np.inf))
    screened = path.elastic_net_path(problem, *given).dense(120)
    monkeypatch.setattr(path, "FEW_COLUMNS", 1000)
    found = path.elastic_net_path(problem, *given).dense(120)
    assert ("gram" in problem.factorisations) == by_gram
    assert np.count_nonzero(found) > rows
    np.testing.assert_allclose(found, screened, atol=1e-7)
