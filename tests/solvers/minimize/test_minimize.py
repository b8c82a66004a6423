import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from leastwise import minimize
from leastwise.errors import ConvergenceWarning, DivergenceError, OptionError
from leastwise.solvers.descent import loop

pytestmark = pytest.mark.filterwarnings("error")

LEFT, _, RIGHT = np.sort(np.roots([4, 0, -4, 0.3]))


def wells(w):
    return (w**2 - 1) ** 2 + 0.3 * w


def bowl(w):
    return w[0] ** 2 + 3 * (w[1] - 1) ** 2


def bowl_gradient(w):
    return np.array([2 * w[0], 6 * (w[1] - 1)])


@pytest.mark.parametrize("step", [0.01, 0.1, 0.33])
@pytest.mark.parametrize("tol", [1e-3, 1e-9])
def test_a_fixed_step_is_the_textbook_loop(step, tol):
    points = [np.array([2.0, -1.0])]
    while len(points) < 2 or abs(bowl(points[-1]) - bowl(points[-2])) >= tol:
        points.append(points[-1] - step * bowl_gradient(points[-1]))
    result = minimize(bowl, [2, -1], bowl_gradient, step=step, tol=tol)
    np.testing.assert_array_equal(result.points, points)
    np.testing.assert_array_equal(result.values, [bowl(point) for point in points])
    assert (result.steps, result.converged, result.value) == (len(points) - 1, True, bowl(points[-1]))


@pytest.mark.parametrize("gradient", [None, rosen_der])
@pytest.mark.parametrize("start", [[-1.2, 1], [0, 0], [1, 1], [30, -20], [0.5] * 10])
def test_rosenbrock(start, gradient):
    result = minimize(rosen, start, gradient)
    assert result.converged
    np.testing.assert_allclose(result.w, 1, atol=1e-5)
    assert (np.diff(result.values) <= 0).all()


@pytest.mark.parametrize("seed", range(12))
def test_quadratics_of_any_scale(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 8)
    root = np.linalg.qr(rng.normal(size=(size, size)))[0] * 10 ** rng.uniform(-1, 1, size)
    best, unit = rng.normal(size=size) * 10.0 ** rng.integers(0, 5), 10.0 ** rng.integers(-30, 30)
    result = minimize(lambda w: unit * (1 + np.sum(((w - best) @ root) ** 2)), size=size, seed=seed)
    assert result.converged
    np.testing.assert_allclose(result.w, best, atol=1e-5 * max(1, np.abs(best).max()))


@pytest.mark.parametrize(
    ("f", "start", "best"),
    [
        (lambda w: w**4, 3, 0),
        (lambda w: w * w - 2 * w + 1, 1, 1),
        (lambda w: 1e9 + (w - 2) ** 2, 0, 2),
        (lambda w: w - math.log(w), 50, 1),
        (lambda w: w - np.log(w), 1e-7, 1),
        (lambda w: math.cosh(w - 3), 300, 3),
        (lambda w: 5, 2, 2),
        (lambda w: np.sum((w - np.eye(2)) ** 2), np.zeros((2, 2)), np.eye(2)),
    ],
)
def test_awkward_functions(f, start, best):
    result = minimize(f, start)
    assert result.converged
    assert result.w == pytest.approx(best, abs=1e-3)
    assert result.points.shape == (result.steps + 1, *np.shape(start))


@pytest.mark.parametrize("step", [None, 0.01])
def test_a_ring_of_minima_is_no_saddle(step):
    assert minimize(lambda w: (w @ w - 1) ** 2, [0.3, 0.2], step=step).converged


@pytest.mark.parametrize("start", [0.1, 0.5, 1, 2, 3, 10, 100])
def test_a_double_well(start):
    assert minimize(wells, start).w == pytest.approx(RIGHT)
    assert minimize(wells, -start).w == pytest.approx(LEFT)
    result = minimize(wells, start, restarts=5, seed=round(10 * start))
    assert [minimum.w for minimum in result.minima] == pytest.approx([LEFT, RIGHT])
    assert isinstance(result.w, float)
    assert result.w == result.minima[0].w
    assert repr(result).count("local minimum") == 2


def test_restarts_escape_a_maximum_and_report_runs_that_diverge():
    assert abs(minimize(lambda w: (w**2 - 1) ** 2, 0, restarts=2).w) == pytest.approx(1)
    with pytest.warns(ConvergenceWarning, match="runs diverged"):
        assert minimize(lambda w: w**3 - 3 * w, 2, restarts=6).w == pytest.approx(1)


def test_random_starts_are_seeded():
    first, again, other = (minimize(bowl, size=2, seed=seed).points[0] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()


@pytest.mark.parametrize(("step", "max_steps"), [(0.34, 10_000), (0.4, 8), (50, 10_000), (1e200, 10_000)])
def test_divergence_gives_the_stable_step_and_the_path(step, max_steps):
    with pytest.raises(DivergenceError, match=r"largest stable step is 0\.3333") as caught:
        minimize(bowl, [2, -1], step=step, max_steps=max_steps)
    result = caught.value.result
    assert not result.converged
    assert result.points[1] == pytest.approx([2, -1] - step * bowl_gradient([2, -1]))


@pytest.mark.parametrize(("f", "step"), [(lambda w: w, None), (lambda w: -(w**2), None), (lambda w: -(w**2), 0.1)])
def test_no_minimum(f, step):
    with pytest.raises(DivergenceError, match="without bound"):
        minimize(f, 1, step=step)


@pytest.mark.parametrize(
    ("f", "start", "settings", "words"),
    [
        (lambda w: w**2, 1, {"step": 1, "max_steps": 100}, "oscillating.*smaller step"),
        (lambda w: w**2, 0.1, {"step": 1, "tol": 0.1, "max_steps": 100}, "oscillating"),
        (wells, 1.1, {"step": 0.3, "max_steps": 500}, "oscillating.*smaller step"),
        (lambda w: w**2, 1, {"step": 1e-4, "max_steps": 100}, "crawling.*larger step"),
        (lambda w: w**2, 1, {"step": 1e-9, "tol": 1e-6}, "crawling.*larger step"),
        (lambda w: w**2, 1, {"step": 1e-30}, "crawling.*larger step"),
        (rosen, [-1.2, 1], {"max_steps": 3}, "raise max_steps"),
        (wells, np.sort(np.roots([4, 0, -4, 0.3]))[1], {"step": 0.1}, "saddle point or a maximum"),
        (lambda w: w[0] ** 2 - w[1] ** 2, [1, 0], {}, "saddle"),
        (lambda w: w[0] ** 2 - w[1] ** 2 + w[1] ** 4, [100, 0], {"step": 0.1}, "saddle"),
        (lambda w: w[0] * w[1], [0, 0], {}, "saddle"),
        (lambda w: w[1:] @ w[1:] - w[0] ** 2, np.arange(60), {}, "saddle"),
        (lambda w: w**3, 0, {"step": 0.1}, "saddle"),
        (lambda w: w**3, 1, {"step": 0.1, "tol": 1e-8}, "saddle"),
        (lambda w: -(w**4), 0, {}, "maximum"),
    ],
)
def test_failures_are_never_called_convergence(f, start, settings, words):
    with pytest.warns(ConvergenceWarning, match=words):
        result = minimize(f, start, **settings)
    assert not result.converged
    assert not result.minima


def test_a_long_path_is_thinned(monkeypatch):
    monkeypatch.setattr(loop, "MAX_KEPT_NUMBERS", 100)
    result = minimize(bowl, [2, 1], bowl_gradient, step=0.005)
    assert 25 <= len(result.points) <= 52 < result.steps == result.kept[-1]
    np.testing.assert_allclose(result.points[:, 0], 2 * 0.99**result.kept)


def test_a_function_cannot_disturb_the_path_or_the_start():
    def meddler(w):
        w -= 1
        return w @ w

    start = np.zeros(2)
    assert minimize(meddler, start).w == pytest.approx([1, 1])
    assert not start.any()


@pytest.mark.parametrize(
    ("arguments", "settings", "words"),
    [
        ((lambda w: np.nan, 1), {}, "NaN at the start"),
        ((lambda w: np.sqrt(w), 1), {"step": 5}, "NaN at w = -1.5"),
        ((lambda w: w**2 if w > 1 else np.nan, 3), {}, "NaN"),
        ((lambda w: w**2 if w > 1 else np.nan, 3, lambda w: 2 * w), {}, "NaN"),
        ((lambda w: w**2, [1, 2]), {}, "one number"),
        ((lambda w: None, 1), {}, "one real number"),
        ((lambda w: 1j, 1), {}, "one real number"),
        ((bowl, [1, 2], lambda w: w[:1]), {}, r"shape \(1,\)"),
        ((bowl, [1, 2], lambda w: w * np.nan), {}, "gradient returned NaN"),
        ((bowl, [1, 2], lambda w: bowl_gradient(w) * [1, 0.5]), {}, "variable 1 it gives 3, .* give 6"),
        ((bowl, [1, 2]), {"step": 0}, "step must be a positive"),
        ((bowl, [1, 2]), {"restarts": -1}, "restarts"),
        ((bowl, [1, 2]), {"size": 3}, "size is 3"),
        ((bowl, [1, np.inf]), {}, "infinity"),
        ((bowl, "ab"), {}, "start must be"),
        ((bowl,), {}, "size="),
        (("w**2", 1), {}, "must be functions"),
    ],
)
def test_bad_input(arguments, settings, words):
    with pytest.raises(OptionError, match=words):
        minimize(*arguments, **settings)


def test_the_compiler_is_not_imported():
    modules = "leastwise.solvers.minimize.minimize, leastwise.solvers.minimize.convexity"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'numba' not in sys.modules"], check=True)
