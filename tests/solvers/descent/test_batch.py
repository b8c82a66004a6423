import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet

from leastwise.errors import DivergenceError, OptionError
from leastwise.solvers.descent.batch import descend
from leastwise.solvers.descent.settings import GradientDescent


def solve(data, alphas=(0.0,), l1_ratio=0.0, raw=False, **settings):
    uncentred = {"means": data.means, "target_mean": data.target_mean} if raw else {}
    return descend(data.gram, np.array(alphas), l1_ratio, data.penalty, GradientDescent(**settings), **uncentred)


@pytest.fixture
def small(table):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3)) * [1, 2, 0.5] + [1, -1, 0.5]
    return table(X, X @ [1, -2, 3] + 4 + rng.normal(size=40))


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("seed", range(4))
def test_every_alpha_reaches_the_direct_solution(awkward, seed, l1_ratio):
    data, alphas = awkward(seed), [3.0, 0.1, 1e-3, 0.0]
    if seed % 2:
        data.penalty.factor[:2] = 0, 3
        data.penalty.low[[1, 2, 7]], data.penalty.high[3] = (0, 0.01, -1), 0
    path = solve(data, alphas, l1_ratio)
    assert path.warning is None
    assert path.trace is None
    for coef, alpha in zip(path.coef.T, alphas, strict=True):
        expected = data.solve(alpha, l1_ratio)
        assert expected.any()
        np.testing.assert_allclose(coef, expected, rtol=1e-5)


def test_agrees_with_scikit_learn_on_a_raw_table(table):
    data = table(*load_diabetes(return_X_y=True, scaled=False))
    path = solve(data, [2.0], 0.9)
    expected = ElasticNet(2.0, l1_ratio=0.9, tol=1e-13, max_iter=10**6).fit(data.X, data.y).coef_
    np.testing.assert_allclose(path.coef[:, 0], expected, rtol=1e-6)
    assert path.trace[-1] == pytest.approx(data.objective(expected, 2.0, 0.9), rel=1e-12)
    assert (np.diff(path.trace) < 1e-12 * path.trace[0]).all()


def test_the_row_form_gives_the_same_answer(awkward):
    data, alphas = awkward(0), np.array([0.1, 0.01])
    path = descend(data.rows(4), alphas, 0.5, data.penalty, GradientDescent())
    np.testing.assert_allclose(path.coef, solve(data, alphas, 0.5).coef, rtol=1e-6)


def test_offsets_and_powers(table):
    k = np.arange(10.0)
    assert solve(table(1.7e12 + 1000 * k[:, None], 5 + 2 * k)).coef[0, 0] == pytest.approx(0.002, rel=1e-12)
    powers = np.arange(1.0, 21)[:, None] ** [1, 2, 3]
    path = solve(table(powers, 1 + powers @ [1, -0.5, 0.02]), l1_ratio=1)
    np.testing.assert_allclose(path.coef[:, 0], [1, -0.5, 0.02], rtol=1e-6)


@pytest.mark.parametrize("momentum", [0, 0.6])
@pytest.mark.parametrize("raw", [False, True])
def test_a_given_step_is_the_textbook_iteration(small, raw, momentum):
    X, y = (np.column_stack([small.X, np.ones(40)]), small.y) if raw else (small.Z, small.centred)
    ridge = 0.3 * (np.arange(X.shape[1]) < 3)
    w, stride, losses = np.zeros(X.shape[1]), 0, []
    for _ in range(25):
        losses.append(np.mean((X @ w - y) ** 2) / 2 + ridge @ w**2 / 2)
        stride = momentum * stride - 0.05 * (X.T @ (X @ w - y) / 40 + ridge * w)
        w = w + stride
    path = solve(small, [0.3], raw=raw, step=0.05, momentum=momentum, max_steps=25)
    np.testing.assert_allclose(np.append(path.coef, path.intercept if raw else []), w, rtol=1e-12)
    np.testing.assert_allclose(path.trace[:-1], losses, rtol=1e-12)
    assert "25 steps" in path.warning


@pytest.mark.parametrize("settings", [{"step": 0.1}, {"step": 0.1, "momentum": 0}, {"step": 0.1, "momentum": 0.8}])
def test_the_iterated_intercept_converges(small, settings):
    path = solve(small, [0.5, 0.0], 0.5, raw=True, **settings)
    assert path.warning is None
    np.testing.assert_allclose(path.coef[:, 0], small.solve(0.5, 0.5), rtol=1e-7)
    np.testing.assert_allclose(path.intercept, small.target_mean - small.means @ path.coef, rtol=1e-7)


@pytest.mark.parametrize("momentum", [None, 0, 0.5])
def test_the_largest_stable_step_is_sharp(small, momentum):
    limit = 2 * (1 + (momentum or 0)) / np.linalg.eigvalsh(small.gram.matrix)[-1]
    assert solve(small, step=0.98 * limit, momentum=momentum).warning is None
    for step, max_steps in [(1.02 * limit, None), (1.2 * limit, 15), (1e200, None)]:
        with pytest.raises(DivergenceError, match=f"largest stable step is {limit:.4g}") as caught:
            solve(small, step=step, momentum=momentum, max_steps=max_steps)
        assert caught.value.max_step == pytest.approx(limit)


def test_slow_runs_say_which_way_to_change_the_step(small, table):
    limit = 2 / np.linalg.eigvalsh(small.gram.matrix)[-1]
    assert "smaller step" in solve(small, step=0.9999 * limit, momentum=0, max_steps=200).warning
    assert "larger step" in solve(small, step=1e-30, momentum=0, max_steps=200).warning
    assert "raise max_steps" in solve(small, max_steps=2).warning
    k = np.arange(10.0)
    offset = table(1.7e12 + 1000 * k[:, None], 5 + 2 * k)
    assert "crawling" in solve(offset, raw=True, step=3e-25, momentum=0, tol=1e-6, max_steps=200).warning


def test_nothing_to_fit(table):
    k = np.arange(5.0)
    for data in table(np.ones((5, 2)), k), table(k[:, None], np.zeros(5)), table(np.ones((5, 0)), k):
        path = solve(data)
        assert path.warning is None
        assert not path.coef.any()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("step", value) for value in (0, -1, np.nan, np.inf, "0.1", True)],
        *[("tol", -1), ("momentum", 1), ("momentum", -0.1), ("max_steps", 0), ("max_steps", np.inf)],
        *[("batch_size", 2.5), ("batch_size", 0)],
    ],
)
def test_bad_settings(name, value):
    with pytest.raises(OptionError, match=f"{name} must be"):
        GradientDescent(**{name: value})
