import numpy as np
import pytest

from leastwise.errors import OptionError
from leastwise.solvers.minimize.convexity import convexity


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1, 1e20, 1e300])
@pytest.mark.parametrize(
    ("A", "b", "eigenvalues", "best_step", "minimum"),
    [
        ([[2, 1], [1, 2]], [-6, -6], [1, 3], 1 / 4, [1, 1]),
        ([[2, 5], [-3, 2]], None, [1, 3], 1 / 4, [0, 0]),
        ([[1, 1], [1, 1]], [-4, -4], [0, 2], 1 / 4, [1, 1]),
        ([[1, 1], [1, 1]], [1, 0], [0, 2], 1 / 4, None),
        ([[1, 0], [0, -1]], None, [-1, 1], None, None),
        ([[1, 4], [0, 1]], None, [-1, 3], None, None),
        ([[0, 1], [-1, 0]], None, [0, 0], None, [0, 0]),
        (0, 1, [0], None, None),
        (2, -4, [2], 1 / 4, [1]),
    ],
)
def test_known_quadratics_at_any_scale(A, b, eigenvalues, best_step, minimum, scale):
    found = convexity(np.multiply(A, scale), None if b is None else np.multiply(b, scale))
    assert (found.convex, found.strict) == (eigenvalues[0] >= 0, eigenvalues[0] > 0)
    assert found.eigenvalues / scale == pytest.approx(eigenvalues)
    assert (found.best_step and found.best_step * scale) == pytest.approx(best_step)
    assert found.minimum is None if minimum is None else found.minimum == pytest.approx(minimum)


@pytest.mark.parametrize("seed", range(20))
def test_least_squares_of_any_rank(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(1, 9), 5))
    y = rng.normal(size=len(X))
    found = convexity(X.T @ X, -2 * X.T @ y)
    assert (found.convex, found.strict) == (True, len(X) >= 5)
    assert found.max_step == pytest.approx(1 / np.linalg.norm(X, 2) ** 2)
    np.testing.assert_allclose(found.minimum, np.linalg.lstsq(X, y)[0], rtol=1e-7)


def test_units_do_not_hide_strict_convexity():
    found = convexity(np.diag([1e20, 1e-3]), [0, -2])
    assert found.strict
    assert found.minimum == pytest.approx([0, 1000])


@pytest.mark.parametrize(
    ("A", "b", "words"),
    [([[1, 2]], None, "square"), ([[1], [1, 2]], None, "square"), (np.eye(2), [1], "2 rows"), (np.nan, None, "finite")],
)
def test_bad_input(A, b, words):
    with pytest.raises(OptionError, match=words):
        convexity(A, b)
