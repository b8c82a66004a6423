import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from leastwise.errors import DivergenceError
from leastwise.solvers.descent.minibatch import descend_rows
from leastwise.solvers.descent.settings import GradientDescent


def solve(data, alphas=(0.0,), l1_ratio=0.0, rows=None, seed=0, **settings):
    settings = GradientDescent(**{"batch_size": 32, **settings})
    return descend_rows(rows or data.rows(), np.array(alphas), l1_ratio, data.penalty, settings, seed)


def assert_close_to_best(data, path, alphas=(0.0,), l1_ratio=0.0, tol=1e-4):
    assert path.warning is None
    for coef, alpha in zip(path.coef.T, alphas, strict=True):
        best = data.objective(data.solve(alpha, l1_ratio), alpha, l1_ratio)
        assert data.objective(coef, alpha, l1_ratio) == pytest.approx(best, rel=tol)


@pytest.mark.parametrize("form", [{}, {"order": "F"}, {"dtype": np.float32}, {"split": 0}, {"split": 5}])
@pytest.mark.parametrize(("seed", "l1_ratio", "batch_size"), [(0, 0, 1), (1, 0.5, 32), (2, 1, 1000)])
def test_reaches_the_minimum_in_any_storage(awkward, form, seed, l1_ratio, batch_size):
    data, alphas = awkward(seed), [0.1, 0.0]
    path = solve(data, alphas, l1_ratio, data.rows(**form), batch_size=batch_size)
    assert_close_to_best(data, path, alphas, l1_ratio)
    assert not path.coef[7].any()


def test_a_path_with_factors_and_bounds(awkward):
    data, alphas = awkward(3), np.geomspace(3, 1e-3, 15)
    data.penalty.factor[:2] = 0, 3
    data.penalty.low[[1, 2]], data.penalty.high[3] = (0, 0.01), 0
    path = solve(data, alphas, 1.0, tol=1e-12)
    assert_close_to_best(data, path, alphas, 1.0, tol=1e-11)
    expected = np.column_stack([data.solve(alpha, 1.0) for alpha in alphas])
    np.testing.assert_allclose(path.coef, expected, rtol=1e-3)


def test_a_signal_hidden_between_two_near_copies(table):
    rng = np.random.default_rng(0)
    X, hidden = rng.normal(size=(20_000, 10)), rng.normal(size=20_000)
    X[:, 1] = X[:, 0] + 0.01 * hidden
    data = table(X, X.sum(axis=1) + 0.05 * hidden + rng.normal(size=20_000))
    assert_close_to_best(data, solve(data))


def test_more_sparse_columns_than_rows(table):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 400)) * (rng.random((150, 400)) < 0.02)
    data = table(X, X[:, :20].sum(axis=1) + 0.1 * rng.normal(size=150))
    assert_close_to_best(data, solve(data, [0.01], rows=data.rows(0), batch_size=1), [0.01])


def test_offsets_and_exact_fits(table):
    k = np.arange(10.0)
    path = solve(table(1.7e12 + 1000 * k[:, None], 5 + 2 * k), batch_size=2)
    assert path.warning is None
    assert path.coef[0, 0] == pytest.approx(0.002, rel=1e-8)
    for data in table(np.ones((10, 2)), k), table(np.ones((10, 0)), k), table(k[:, None], np.zeros(10)):
        assert not solve(data).coef.any()


def test_the_seed_decides_the_answer_and_threads_do_not(table):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80_000, 40))
    data = table(X, X[:, 0] + rng.normal(size=80_000))
    rows = data.rows()
    path = solve(data, rows=rows)
    with threadpool_limits(1):
        np.testing.assert_array_equal(solve(data, rows=rows).coef, path.coef)
    assert (solve(data, rows=rows, seed=1).coef != path.coef).any()
    assert path.trace[[0, -1]] == pytest.approx([data.objective(np.zeros(40)), data.objective(path.coef[:, 0])])


def test_given_settings_and_their_diagnosis(table):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 5)) * [1, 2, 3, 1, 1]
    data = table(X, X.sum(axis=1) + rng.normal(size=500))
    with pytest.raises(DivergenceError, match="largest stable step") as caught:
        solve(data, step=1.0)
    limit = caught.value.max_step
    assert limit == pytest.approx(2 / np.linalg.eigvalsh(data.gram.matrix)[-1], rel=0.1)
    for settings in {"step": limit / 2}, {"step": limit / 20, "momentum": 0.9}, {"momentum": 0.9}, {"momentum": 0}:
        assert_close_to_best(data, solve(data, **settings))
    assert "larger step" in solve(data, step=1e-8, max_steps=20).warning
