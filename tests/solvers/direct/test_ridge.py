import mpmath
import numpy as np
import pytest
from scipy import sparse
from solver_problems import FORMS, KINDS, Case, table

from leastwise.solvers.direct import compression
from leastwise.solvers.direct.compression import compress
from leastwise.solvers.direct.minimum_norm import minimum_norm
from leastwise.solvers.direct.ridge import ridge_path, ridge_spectrum
from leastwise.solvers.direct.root import root_of_rows
from leastwise.solvers.direct.singular import singular_ridge


def by_qr(case, alphas, factor):
    """Least squares on the rows with the penalty's rows below them, which never squares the condition number."""
    coef, live = np.zeros((case.columns, len(alphas))), case.inverse_scale > 0
    for index, alpha in enumerate(alphas):
        stacked = np.vstack([case.a, np.diag(np.sqrt(alpha * factor))])[:, live]
        norms = np.linalg.norm(stacked, axis=0)
        coef[live, index] = np.linalg.lstsq(stacked / norms, np.append(case.b, 0 * factor))[0] / norms
    return coef


def uneven(columns):
    return np.where(np.arange(columns) < 2, 0.0, np.linspace(0.5, 3, columns))


def sparse_case(rows, columns, decades=0, standardize=True):
    rng = np.random.default_rng(0)
    x = sparse.random_array((rows, columns), density=0.1, rng=rng).toarray()
    y = x[:, ::3].sum(axis=1) + 0.1 * rng.standard_normal(rows)
    return Case(x * np.logspace(0, decades, columns), y, standardize)


@pytest.fixture
def iterative(monkeypatch):
    monkeypatch.setattr(compression, "SMALL", 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("factors", [np.ones, uneven])
def test_paths_and_spectra_match_qr(kind, factors):
    case = Case(*table(kind))
    factor, alphas = factors(case.columns), np.geomspace(1e3, 1e-5, 8)
    expected = by_qr(case, alphas, factor)
    for form in FORMS:
        problem = case.form(form)
        for chosen in (slice(-1, None), slice(None), slice(2, 4)):  # by Cholesky, by reduction, from the cache
            path = ridge_path(problem, alphas[chosen], factor)
            assert path.doubtful is None
            case.assert_same_fit(case.coef(path), expected[:, chosen], 1e-7)
        values, directions, projection = ridge_spectrum(problem, factor)
        assert np.isinf(values).sum() == (factor == 0).sum()
        coef = directions @ (projection / (1 + alphas / values[:, None]))
        case.assert_same_fit(coef, expected)
        if kind != "powers":
            whitened = case.a @ directions
            np.testing.assert_allclose(whitened.T @ whitened, np.eye(len(values)), atol=1e-6)


def test_every_coefficient_of_badly_scaled_columns_has_its_digits():
    case = Case(*table("scales"))
    alphas = np.geomspace(1e22, 1e-22, 12)
    coef = case.coef(ridge_path(case.form("gram"), alphas, np.ones(12)))
    with mpmath.workdps(80):
        a, b = mpmath.matrix(case.a), mpmath.matrix(case.b)
        gram, cross = a.T * a, a.T * b
        exact = [[float(v) for v in mpmath.lu_solve(gram + float(alpha) * mpmath.eye(12), cross)] for alpha in alphas]
    np.testing.assert_allclose(coef.T, exact, rtol=1e-6)


@pytest.mark.parametrize("shape", [(30, 12), (15, 24)])
@pytest.mark.parametrize("factors", [np.ones, uneven])
def test_singular_values_keep_the_digits_of_badly_scaled_columns(shape, factors):
    rng, columns = np.random.default_rng(0), shape[1]
    x = rng.standard_normal(shape) * rng.permutation(np.logspace(-10, 10, columns))
    case, factor = Case(x, rng.standard_normal(len(x)), standardize=False), factors(columns)
    alphas = np.geomspace(1e22, 1e-8, 6)
    coef = case.coef(singular_ridge(root_of_rows(case.form("mixed")), alphas, factor))
    with mpmath.workdps(80):
        a, b, ridge = mpmath.matrix(case.a), mpmath.matrix(case.b), mpmath.diag(factor)
        gram, cross = a.T * a, a.T * b
        exact = np.array([[float(v) for v in mpmath.lu_solve(gram + float(alpha) * ridge, cross)] for alpha in alphas])
    case.assert_same_fit(coef, exact.T, 1e-9)


@pytest.mark.parametrize("form", FORMS)
def test_huge_columns_do_not_drown_the_rest_of_a_wide_table(form):
    x, y, _ = table("wide")
    x[:, [5, 200]] *= [1e9, 1e6]
    case, alphas = Case(x, y, standardize=False), np.array([10, 0.1])
    path = ridge_path(case.form(form), alphas, np.ones(260))
    case.assert_same_fit(case.coef(path), by_qr(case, alphas, np.ones(260)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("free", [slice(25, 33), slice(None)])
def test_unpenalised_columns_may_be_dependent(form, free):
    case = Case(*table("one_hot"))
    factor, alphas = np.ones(case.columns), np.geomspace(1, 1e-3, 8)
    factor[free] = 0
    case.assert_same_fit(case.coef(ridge_path(case.form(form), alphas, factor)), by_qr(case, alphas, factor))


def test_hopeless_alphas_are_finite_and_marked():
    case = Case(*table("powers"))
    alphas = np.geomspace(1, 1e-20, 11)
    path = ridge_path(case.form("gram"), alphas, np.ones(25))
    assert np.isfinite(path.coef).all()
    assert path.doubtful[-4:].all() and not path.doubtful[:4].any()
    case.assert_same_fit(path.coef[:, ~path.doubtful], by_qr(case, alphas[~path.doubtful], np.ones(25)))


@pytest.mark.parametrize("form", FORMS)
def test_constant_columns_give_an_empty_path(form):
    problem = Case(np.ones((10, 3)), np.arange(10.0)).form(form)
    assert ridge_path(problem, np.geomspace(1, 0.1, 9), np.ones(3)).coef.shape == (0, 9)
    assert ridge_spectrum(problem, np.ones(3))[1].shape == (3, 0)


@pytest.mark.parametrize(("rows", "columns", "decades"), [(300, 100, 0), (100, 200, 0), (300, 100, 6)])
@pytest.mark.parametrize("factors", [np.ones, uneven])
@pytest.mark.usefixtures("iterative")
def test_conjugate_gradients_match_qr(rows, columns, decades, factors):
    case = sparse_case(rows, columns, decades, standardize=not decades)
    problem, factor, alphas = case.form("sparse"), factors(columns), np.geomspace(1e3, 1e-4, 12)
    assert compress(problem, factor) is None
    case.assert_same_fit(case.coef(ridge_path(problem, alphas, factor)), by_qr(case, alphas, factor), 1e-7)


@pytest.mark.usefixtures("iterative")
def test_conjugate_gradients_say_when_they_stop_short(monkeypatch):
    monkeypatch.setattr("leastwise.solvers.direct.iterative.ITERATIONS", 3)
    assert "stopped" in minimum_norm(sparse_case(300, 100).form("sparse")).warning


@pytest.mark.parametrize("form", FORMS[1:])
@pytest.mark.parametrize("kind", ["plain", "wide", "spectra", "one_hot"])
def test_minimum_norm_matches_the_pseudoinverse(kind, form):
    case = Case(*table(kind))
    expected = np.linalg.lstsq(case.a, case.b, rcond=1e-11)[0]
    coef = case.coef(minimum_norm(case.form(form)))[:, 0]
    np.testing.assert_allclose(coef, expected, atol=1e-9 * np.abs(expected).max())


def test_minimum_norm_says_when_directions_are_lost():
    assert minimum_norm(Case(*table("powers")).form("dense")).doubtful.all()


def test_minimum_norm_recovers_badly_scaled_sparse_columns():
    i, j = np.ogrid[1:41, 1:7]
    x, truth = 10.0 ** (j - 1) * np.maximum(0, np.sin(i * j)), 10.0 ** (1 - j[0])
    case = Case(x, x @ truth, standardize=False)
    np.testing.assert_allclose(case.coef(minimum_norm(case.form("sparse")))[:, 0], truth, rtol=1e-10)


@pytest.mark.parametrize(("rows", "columns", "decades"), [(300, 100, 0), (100, 200, 1), (300, 100, 6)])
@pytest.mark.usefixtures("iterative")
def test_iterative_minimum_norm(rows, columns, decades):
    case = sparse_case(rows, columns, decades, standardize=False)
    expected = np.linalg.lstsq(case.a, case.b, rcond=1e-11)[0][:, None]
    case.assert_same_fit(case.coef(minimum_norm(case.form("sparse"))), expected, 1e-8)
