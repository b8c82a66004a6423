"""Whole fits on columns whose Gram matrix has too few digits, against the SVD of the rows."""

import numpy as np
import pytest
import solver_problems
from scipy import sparse

import leastwise as lw
from leastwise.errors import ConvergenceWarning
from leastwise.solvers.direct import compression, root
from leastwise.solvers.direct.minimum_norm import minimum_norm
from leastwise.solvers.direct.ridge import ridge_path
from leastwise.solvers.elastic_net.path import elastic_net_path, top_alpha
from leastwise.solvers.projection.components import pcr_path

ALPHAS = [1e-4, 1e-8, 1e-14]
SPECTRA = {
    "falling": lambda rank: np.geomspace(1, 1e-10, rank),
    "stepped": lambda rank: np.where(np.arange(rank) < rank // 2, 1, 1e-9) * np.linspace(1, 0.5, rank),
}


def table(rows=60, columns=400, spectrum="falling", noise=0.1):
    rng, rank = np.random.default_rng(0), min(rows, columns)
    left, right = (np.linalg.qr(rng.standard_normal((size, rank)))[0] for size in (rows, columns))
    x = left * SPECTRA[spectrum](rank) @ right.T
    return x, x @ rng.standard_normal(columns) + noise * rng.standard_normal(rows)


def centred(x, y, weights=None):
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    return (x - weights @ x) * np.sqrt(weights)[:, None], (y - weights @ y) * np.sqrt(weights)


def ridge(x, y, alpha, weights=None, factor=None):
    a, b = centred(x, y, weights)
    penalty = np.diag(np.sqrt(alpha * (np.ones(x.shape[1]) if factor is None else factor)))
    return np.linalg.lstsq(np.vstack([a, penalty]), np.append(b, np.zeros(len(penalty))), rcond=1e-15)[0]


def assert_close(coef, expected, tolerance=1e-6):
    assert np.linalg.norm(coef - expected) <= tolerance * np.linalg.norm(expected)


def fit(x, y, method, cv=None, **options):
    return lw.fit(x, y, method, cv=cv, standardize=False, **options)


@pytest.fixture
def held(monkeypatch):
    """The rows are held whatever the table's shape."""
    monkeypatch.setattr("leastwise.data.storage.Shape.suits_moments", lambda shape, size: shape.must_merge)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("columns", [290, 400])
@pytest.mark.parametrize("alpha", ALPHAS)
def test_ridge_is_the_same_on_either_side_of_the_change_of_route(spectrum, columns, alpha):
    x, y = table(60, columns, spectrum)
    assert_close(fit(x, y, lw.Ridge(alpha)).coef, ridge(x, y, alpha))


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", [(40, 120), (45, 50), (120, 30)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("free", [0, 3])
@pytest.mark.usefixtures("held")
def test_ridge_with_weights_and_factors(spectrum, shape, form, free):
    x, y = table(*shape, spectrum)
    weights, factor = np.arange(len(y)) % 4.0, np.linspace(0.5, 3, shape[1]) * (np.arange(shape[1]) >= free)
    for alpha in ALPHAS:
        model = fit(form(x), y, lw.Ridge(alpha, penalty_factor=factor), weights=weights)
        assert_close(model.coef, ridge(x, y, alpha, weights, factor))


@pytest.mark.usefixtures("route")
def test_unpenalised_columns_that_are_almost_copies():
    x, y = table(40, 8)
    x = np.random.default_rng(1).standard_normal(x.shape)
    x[:, 1] = x[:, 0] + 1e-9 * x[:, 1]
    factor = 1.0 * (np.arange(8) > 1)
    assert_close(fit(x, y, lw.Ridge(0.1, penalty_factor=factor)).coef, ridge(x, y, 0.1, None, factor), 1e-5)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", [(24, 70), (40, 12)])
@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.usefixtures("route")
def test_held_out_errors_equal_refits(spectrum, shape, leave_one_out):
    x, y = table(*shape, spectrum)
    folds, alphas = np.arange(len(y)) % (len(y) if leave_one_out else 4), [1e-8, 1e-14, 1e-18]
    for alpha in alphas:
        errors = np.empty(len(y))
        for fold in np.unique(folds):
            train = folds != fold
            coef = ridge(x[train], y[train], alpha / train.mean() if leave_one_out else alpha)
            errors[~train] = y[~train] - y[train].mean() - (x[~train] - x[train].mean(axis=0)) @ coef
        model = fit(x, y, lw.Ridge(alpha), "loo" if leave_one_out else folds)
        assert model.metrics["cv_rmse"] == pytest.approx(np.mean(errors**2) ** 0.5, rel=1e-6)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", [(40, 120), (120, 30)])
@pytest.mark.parametrize("noise", [0.0, 0.1])
@pytest.mark.usefixtures("held")
def test_minimum_norm_least_squares(spectrum, shape, noise):
    x, y = table(*shape, spectrum, noise)
    sd = x.std(axis=0)
    expected = np.linalg.lstsq(*centred(x / sd, y), rcond=1e-14)[0] / sd
    assert_close(lw.fit(x, y, "ols", cv=None).coef, expected, 1e-4)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", [(40, 120), (120, 30)])
@pytest.mark.usefixtures("route")
def test_principal_components_regression(spectrum, shape):
    x, y = table(*shape, spectrum)
    a, b = centred(x, y)
    left, singular, right = np.linalg.svd(a, full_matrices=False)
    for count in (5, 14, 22, 28):
        expected = (b @ left / singular)[:count] @ right[:count]
        assert_close(fit(x, y, lw.PCR(count)).coef, expected, 1e-3)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("noise", [0.0, 0.1])
@pytest.mark.usefixtures("held")
def test_conjugate_gradients_hand_over_what_they_cannot_solve(monkeypatch, spectrum, noise):
    monkeypatch.setattr(compression, "Compression", lambda *_: None)
    x, y = table(60, 30, spectrum, noise)
    for alpha in ALPHAS:
        assert_close(fit(sparse.csr_array(x), y, lw.Ridge(alpha)).coef, ridge(x, y, alpha), 1e-5)
    assert_close(fit(sparse.csr_array(x), y, "ols").coef, ridge(x, y, 0.0), 1e-4)


@pytest.mark.parametrize("form", solver_problems.FORMS)
@pytest.mark.parametrize("kind", ["plain", "correlated", "wide", "one_hot"])
def test_ordinary_problems_are_not_solved_twice(kind, form):
    """Repeated rows, a category's levels and bounds make exact dependencies, which cost no digits."""
    x, y, standardize = solver_problems.table(kind)
    case = solver_problems.Case(np.vstack([x, x[:7]]), np.append(y, y[:7] + 1), standardize)
    problem, ones, steps = case.form(form), np.ones(case.columns), np.geomspace(1, 1e-5, 10)
    some_free = case.penalty(factor=np.arange(case.columns) < case.columns - 9)
    paths = [
        ridge_path(problem, steps, ones),
        ridge_path(problem, steps, some_free.factor),
        pcr_path(problem, np.arange(1, case.columns + 1)),
        elastic_net_path(problem, top_alpha(problem, some_free) * steps, 1.0, some_free),
        elastic_net_path(problem, np.zeros(1), 0.0, case.penalty(low=0)),
    ]
    if form != "gram":
        paths.append(minimum_norm(problem))
    assert [path.doubtful for path in paths] == [None] * len(paths)


@pytest.mark.parametrize("method", [lw.Ridge(1e-14), lw.Lasso(1e-14), lw.PCR(50), "ols"])
def test_a_table_too_large_to_decompose_warns(monkeypatch, method):
    monkeypatch.setattr(root, "COPIES", 1e15)
    with pytest.warns(ConvergenceWarning, match="nearly dependent"):
        fit(*table(), method)


@pytest.mark.parametrize("method", [lw.Ridge(1e-16), lw.Lasso(1e-14), lw.PCR(18)])
def test_a_scan_warns(method):
    with pytest.warns(lw.LeastwiseWarning, match="nearly dependent") as caught:
        lw.fit(lw.scan(*table(60, 20), cv=None), method=method, standardize=False)
    assert ConvergenceWarning in [warning.category for warning in caught]
