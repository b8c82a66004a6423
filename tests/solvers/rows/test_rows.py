import numpy as np
import pytest
from scipy import sparse
from solver_problems import Case, table

from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.store import RowStore

LAYOUTS = {
    "c": lambda x: RowStore(x, None),
    "fortran": lambda x: RowStore(np.asfortranarray(x), None),
    "float32": lambda x: RowStore(x.astype(np.float32), None),
    "strided": lambda x: RowStore(np.repeat(x, 2, axis=1)[:, ::2], None),
    "csc": lambda x: RowStore(None, sparse.csc_matrix(x)),
    "mixed": lambda x: RowStore(x[:, :7].copy(), sparse.csr_array(x[:, 7:].astype(np.float32))),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("intercept", [True, False])
def test_products_match_the_explicit_matrix(layout, intercept):
    x, y, _ = table("wide")
    x[:, 20:] *= x[:, 20:] > 1.5
    x[:, 10] += 100
    x = x.astype(np.float32).astype(float)
    case, rng = Case(x, y, intercept=intercept), np.random.default_rng(0)
    rows = RowProblem(LAYOUTS[layout](x), case.weights, case.y, case.centre, case.inverse_scale)
    gram, coef = case.form("gram"), rng.standard_normal((260, 3))
    close = {"rtol": 1e-10, "atol": 1e-9}
    np.testing.assert_allclose(rows.cross, gram.cross, **close)
    np.testing.assert_allclose(rows.diagonal, gram.diagonal, **close)
    np.testing.assert_allclose(rows.spread, gram.spread, **close)
    np.testing.assert_allclose(rows.times(coef), gram.times(coef), **close)
    np.testing.assert_allclose(rows.times(coef[:, 0]), gram.times(coef[:, 0]), **close)

    support = np.arange(0, 260, 2)

    block = rows.block(support)
    explicit = case.a[rows.used][:, block.columns]
    np.testing.assert_allclose(block.gram(), explicit.T @ explicit, **close)
    np.testing.assert_allclose(block.kernel(), explicit @ explicit.T, **close)

    residuals = rng.standard_normal((3, len(rows.used)))
    estimates = np.empty((8, 260))
    error = rows.estimate(residuals, estimates)
    gap = np.abs(estimates[:3] - residuals @ case.a[rows.used])
    assert (gap <= np.outer(np.linalg.norm(residuals, axis=1), error) + 1e-11).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_column_moments_survive_offsets_outliers_and_constants(layout):
    rng = np.random.default_rng(0)
    weights = rng.random(5000) * (np.arange(5000) > 0)
    weights /= weights.sum()
    x = rng.standard_normal((5000, 4)) + np.array([0, 1e6, 0, 0])
    x[1:, 2] = 0.1
    x[np.argmax(weights), 3] = 1e9
    x = np.tile(x.astype(np.float32).astype(float), 3)
    means, variances = LAYOUTS[layout](x).column_moments(weights)
    expected = weights @ x
    np.testing.assert_allclose(means, expected, rtol=1e-10)
    np.testing.assert_allclose(variances, weights @ (x - expected) ** 2, rtol=1e-12, atol=1e-25)
    assert not variances[2::4].any()


def test_repeated_sparse_entries_are_summed_in_a_copy():
    matrix = sparse.csc_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(2, 1))
    assert RowStore(None, matrix).column_moments(np.array([0.5, 0.5])) == ([3.5], [2.25])
    assert matrix.data.tolist() == [1, 2, 4]
