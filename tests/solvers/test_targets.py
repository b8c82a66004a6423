"""Several targets solved together give what each gives alone."""

import numpy as np
import pytest
from solver_problems import FORMS, Case, table

from leastwise.runtime.double import Double
from leastwise.solvers.direct import compression
from leastwise.solvers.direct.exact_least_squares import exact_least_squares
from leastwise.solvers.direct.least_squares import least_squares, minimum_norm, rounding_errors
from leastwise.solvers.direct.minimum_norm import minimum_norm as minimum_norm_on_rows
from leastwise.solvers.direct.ridge import ridge_path, ridge_spectrum
from leastwise.solvers.problem import Gram, Path
from leastwise.solvers.rows.problem import RowProblem


def three_targets(kind):
    x, y, standardize = table(kind)
    noise = np.random.default_rng(2).standard_normal(len(y))
    return [Case(x, target, standardize) for target in (y, 1e3 * noise, noise * y.std() - y)]


def together(cases, form):
    first = cases[0].form(form)
    if form == "gram":
        return Gram(first.matrix, np.array([c.a.T @ c.b for c in cases]), np.array([c.b @ c.b for c in cases]))
    return RowProblem(first.store, first.weights, np.array([c.y for c in cases]), first.centre, cases[0].inverse_scale)


def assert_each_alone(cases, path, alone):
    coefs = np.split(cases[0].coef(path), len(cases), axis=1)
    for case, coef in zip(cases, coefs, strict=True):
        assert coef.any()
        case.assert_same_fit(coef, case.coef(alone(case)), 1e-8)


@pytest.mark.parametrize("free", [0, 2])
@pytest.mark.parametrize("count", [2, 9])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["plain", "wide", "one_hot", "scales"])
def test_ridge(kind, form, count, free):
    cases, alphas = three_targets(kind), np.geomspace(10, 0.01, count)
    factor = np.linspace(0.5, 2, cases[0].columns)
    factor[:free] = 0
    problem = together(cases, form)
    for path in (
        ridge_path(problem, alphas, factor),
        Path.joined([ridge_path(one, alphas, factor) for one in problem.by_target()]),
        Path(np.arange(len(factor)), ridge_spectrum(problem, factor).ridge(alphas)),
    ):
        assert_each_alone(cases, path, lambda case: ridge_path(case.form(form), alphas, factor))


@pytest.mark.parametrize("small", [0, 2500])
def test_rows_by_either_route(small, monkeypatch):
    monkeypatch.setattr(compression, "SMALL", small)
    cases, alphas = three_targets("one_hot"), np.array([1.0, 0.1])
    problem, factor = together(cases, "sparse"), np.ones(cases[0].columns)
    assert (compression.compress(problem, factor) is None) == (small == 0)
    assert_each_alone(cases, minimum_norm_on_rows(problem), lambda case: minimum_norm_on_rows(case.form("sparse")))
    path = ridge_path(problem, alphas, factor)
    assert_each_alone(cases, path, lambda case: ridge_path(case.form("sparse"), alphas, factor))


def test_least_squares_and_its_errors():
    cases = three_targets("plain")
    problem, noise, active = together(cases, "gram"), np.full(12, 1e-16), np.arange(1, 12)
    solution = least_squares(problem, noise, active)
    errors, residual_errors = rounding_errors(solution, np.ones(11), problem.spreads)
    for index, one in enumerate(problem.by_target()):
        alone = least_squares(one, noise, active)
        expected = (alone.coef, alone.residual, *rounding_errors(alone, np.ones(11), one.spreads))
        for found, wanted in zip((solution.coef, solution.residual, errors, residual_errors), expected, strict=True):
            np.testing.assert_allclose(found[..., [index]], wanted, rtol=1e-10)
    assert least_squares(problem, noise, active[:0]).coef.shape == (0, 3)


def test_exact_least_squares_and_the_shortest_solution():
    rng = np.random.default_rng(0)
    x, y = rng.integers(-9, 9, (2, 30, 4)).astype(float)
    x[:, 2], y[:, 1] = x[:, 0] - x[:, 1], y[:, 0]
    both = np.hstack([x, y])
    solution, upper = exact_least_squares(Double(both.T @ both), np.full(8, 1e-13), np.arange(4), targets=4)
    coef, residual = np.linalg.lstsq(x[:, [0, 1, 3]], y, rcond=None)[:2]
    assert list(solution.dependencies) == [2]
    np.testing.assert_allclose(solution.coef.high, coef)
    np.testing.assert_allclose(solution.residual, residual)
    np.testing.assert_allclose(minimum_norm(upper[:, :4], upper[:, 4:]), np.linalg.pinv(x) @ y)


@pytest.mark.parametrize("form", ["gram", "mixed"])
def test_by_target_shares_only_what_the_target_does_not_affect(form):
    problem = together(three_targets("plain"), form)
    first, second, _ = problem.by_target()
    assert first.by_target() == [first]
    assert first.factorisations is problem.factorisations
    assert first.cache is not second.cache
    assert second.spread == problem.spreads[1]
    np.testing.assert_array_equal(second.cross, problem.crosses[1])


def test_paths_join_within_each_target():
    first = Path(np.array([0]), np.array([[1.0, 2, 4, 5]]), intercept=np.array([1.0, 2, 4, 5]))
    second = Path(np.array([2]), np.array([[3.0, 6]]), "short", np.array([False, True]), intercept=np.array([3.0, 6]))
    path = Path.joined([first, second], targets=2)
    assert path.dense(3).tolist() == [[1, 2, 0, 4, 5, 0], [0] * 6, [0, 0, 3, 0, 0, 6]]
    assert path.intercept.tolist() == [1, 2, 3, 4, 5, 6]
    assert path.take([0]).doubtful is None
    last = path.take([4, 5])
    assert (last.warning, last.doubtful.tolist(), last.intercept.tolist()) == ("short", [False, True], [5, 6])
    assert Path.joined([first]) is first
