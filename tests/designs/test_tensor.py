import numpy as np
import pytest
from numpy.testing import assert_allclose

from leastwise.designs.tensor import Tensor

KNOTS = [np.array([-1.0, -0.2, 0.0, 0.7, 1.5]), np.empty(0), np.array([0.5]), np.array([-1.0, 1.0])]
LEVELS = 4
COLUMNS = [[(0, 1)], [(1, 0)], [(2, 2)], [(0, 0), (1, 2)], [(0, 1), (3, 0)], [(0, 2), (1, 1), (3, 2)]]


def feature(knots, table, values):
    known = np.interp(values, knots, table[:-1]) if len(knots) else table[np.nan_to_num(values).astype(int)]
    return np.where(np.isnan(values), table[-1], known)


@pytest.mark.parametrize("rows", [0, 1, 128, 301])
def test_columns_are_products_of_interpolated_tables(rows):
    rng = np.random.default_rng(rows)
    tables = [rng.normal(size=(3, (len(knots) or LEVELS) + 1)) for knots in KNOTS]
    values = rng.normal(size=(len(KNOTS), rows)).round(1)  # some are on knots, and some beyond the ends
    values[1] = rng.integers(LEVELS, size=rows)
    values[rng.random(values.shape) < 0.1] = np.nan
    expected = np.array(
        [np.prod([feature(KNOTS[v], tables[v][f], values[v]) for v, f in column], axis=0) for column in COLUMNS]
    )
    tensor, scales, coef = Tensor.of(KNOTS, tables, COLUMNS), rng.random(rows), rng.normal(size=len(COLUMNS))
    assert_allclose(tensor.matrix(values, scales), expected * scales, atol=1e-13)
    assert_allclose(tensor.matrix(values, scales, np.float32), expected * scales, atol=1e-5)
    assert_allclose(tensor.times(values, coef), coef @ expected, atol=1e-13)


def test_no_columns_add_up_to_zero():
    assert Tensor.of([], [], []).times(np.empty((0, 3)), np.empty(0)).tolist() == [0, 0, 0]
