import mpmath
import numpy as np
import pytest
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from solver_problems import FORMS, Case, table

from leastwise.errors import LimitError
from leastwise.solvers.direct import compression
from leastwise.solvers.projection.components import pcr_path, principal_components
from leastwise.solvers.projection.pls import pls_path


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["plain", "wide", "spectra", "one_hot"])
def test_components_and_pcr_match_the_svd(kind, form):
    case = Case(*table(kind))
    left, singular, right = np.linalg.svd(case.a, full_matrices=False)
    rank = np.count_nonzero(singular > 1e-10)
    variances, vectors = principal_components(case.form(form), None)
    np.testing.assert_allclose(variances, singular[:rank] ** 2, rtol=1e-6)
    np.testing.assert_allclose(np.abs(np.sum(vectors * right[:rank].T, axis=0)), 1, atol=1e-6)
    np.testing.assert_allclose(principal_components(case.form("gram"), 3)[1], vectors[:, :3], atol=1e-9)

    sums = np.cumsum(right[:rank].T * (case.b @ left[:, :rank] / singular[:rank]), axis=1)
    coef = case.coef(pcr_path(case.form(form), np.array([0, 1, 4, rank, rank + 5])))
    assert not coef[:, 0].any()
    case.assert_same_fit(coef[:, 1:], sums[:, [0, 3, -1, -1]])


def test_small_variances_survive_beside_huge_ones():
    case = Case(*table("scales"))
    gram = case.form("gram")
    with mpmath.workdps(80):
        exact = sorted(map(float, mpmath.eigsy(mpmath.matrix(gram.matrix), eigvals_only=True)), reverse=True)
    np.testing.assert_allclose(principal_components(gram, None)[0], exact, rtol=1e-10)
    norms = np.linalg.norm(case.a, axis=0)
    least_squares = np.linalg.lstsq(case.a / norms, case.b)[0] / norms
    np.testing.assert_allclose(pcr_path(gram, np.array([12])).coef[:, 0], least_squares, rtol=1e-8)


def test_lanczos_matches_the_direct_decomposition(monkeypatch):
    monkeypatch.setattr(compression, "SMALL", 0)
    x = sparse.random_array((150, 200), density=0.05, rng=0).toarray()
    case, counts = Case(x, x.sum(axis=1)), np.arange(1, 9)
    expected = case.coef(pcr_path(case.form("gram"), counts))
    np.testing.assert_allclose(case.coef(pcr_path(case.form("sparse"), counts)), expected, atol=1e-10)
    with pytest.raises(LimitError, match="components"):
        principal_components(case.form("sparse"), None)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["correlated", "wide", "spectra", "one_hot"])
def test_pls_matches_scikit_learn(kind, form):
    case, counts = Case(*table(kind)), np.array([1, 2, 7, 15])
    # Each row and its negative: the same moments with mean 0, so that scikit-learn's centring does nothing.
    x, y = np.vstack([case.a, -case.a]), np.append(case.b, -case.b)
    expected = np.column_stack([PLSRegression(count, scale=False).fit(x, y).coef_[0] for count in counts])
    case.assert_same_fit(case.coef(pls_path(case.form(form), counts)), expected, 1e-7)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["plain", "square", "wide", "spectra", "one_hot"])
def test_pls_past_the_rank_is_least_squares(kind, form):
    case = Case(*table(kind))
    coef = case.coef(pls_path(case.form(form), np.array([case.columns, 1000])))
    np.testing.assert_array_equal(coef[:, 0], coef[:, 1])
    case.assert_same_fit(coef[:, :1], np.linalg.lstsq(case.a, case.b, rcond=1e-11)[0][:, None])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("solver", [pcr_path, pls_path])
@pytest.mark.parametrize("constant", ["x", "y"])
def test_nothing_to_fit(form, solver, constant):
    x, y, _ = table("plain")
    case = Case(x * (constant != "x"), y * (constant != "y"))
    assert not case.coef(solver(case.form(form), np.array([1, 2]))).any()
