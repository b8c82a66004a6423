"""The compiled passes against dense products: in exact integers for those that work in double-double."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from leastwise.data.moments.exact_kernels import RUN, accumulate_exactly
from leastwise.data.moments.kernels import accumulate, mirror, sort_by_cell
from leastwise.fitters.least_squares.residuals import CHUNK, _add_gradient
from leastwise.runtime.strided import describe

CELLS = 3
NO_RANGES = np.empty((CELLS, 2, 0))
UNIT = 2**200
"""Every value here is a whole multiple of 1 / UNIT."""
LAYOUTS = {
    "rows": lambda x: [x],
    "columns": lambda x: [np.asfortranarray(x)],
    "strided": lambda x: [np.repeat(np.repeat(x, 2, axis=0), 3, axis=1)[::2, ::3]],
    "reversed": lambda x: [x[::-1, ::-1].copy()[::-1, ::-1]],
    "float32": lambda x: [x.astype(np.float32)],
    "pieces": lambda x: [x[:, :1].astype(np.float32), x[:, 1:3], np.asfortranarray(x[:, 3:], np.float32)],
}

whole = np.vectorize(lambda value: int(Fraction(value) * UNIT), otypes=[object])


class Table:
    """A block as the kernels take it, and its `raw` columns written out: dense ones, 1, levels and entries."""

    def __init__(self, rows=70, width=5, layout="rows", weighted=True, coded=True, scattered=True, low=False):
        rng = np.random.default_rng(rows + width)
        x = (100 + rng.standard_normal((rows, width))) * 8.0 ** np.arange(width)
        x[rng.random(x.shape) < 0.05] = np.nan
        self.dense, self.shift = LAYOUTS[layout](x), 100 * 8.0 ** np.arange(width)  # subtracting it is exact
        self.cells = rng.integers(-1, CELLS, rows).astype(np.int32)
        self.weights = rng.uniform(0, 3, rows) * (rng.random(rows) < 0.9) if weighted else np.empty(0)
        self.raw = np.zeros((rows, width + 13))
        self.raw[:, :width], self.raw[:, width] = np.nan_to_num(np.hstack(self.dense) - self.shift), 1.0
        self.raw_low = np.zeros(self.raw.shape)
        self.raw_low[:, :width] = low * 2.0**-54 * rng.uniform(-1, 1, x.shape) * self.raw[:, :width]
        self.lows = [self.raw_low[:, :width]] if low else []

        # Columns are numbered as they are met, so those of different terms interleave.
        first, second, others = width + 1 + np.arange(12).reshape(4, 3).T[[2, 0, 1]]
        codes = np.array([rng.choice(first, rows), rng.choice(second, rows)][: 2 * coded], np.int32).reshape(-1, rows)
        values = rng.standard_normal((int(coded), rows))
        for code, value in zip(codes, [*values, 1.0], strict=False):
            self.raw[np.arange(rows), code] = value
        entries = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)
        if scattered:
            part = sparse.random_array((rows, 4), density=0.4, rng=rng, format="csr")
            self.raw[:, others[::-1]] = part.toarray()
            entries = part.indptr.astype(np.int64), others[::-1][part.indices].astype(np.int32), part.data
        self.sparse = (codes, values, *entries)

    def row_weights(self):
        return self.weights if len(self.weights) else np.ones(len(self.raw))

    def blank(self):
        return np.zeros((CELLS, self.raw.shape[1] + 2, self.raw.shape[1] + 2))  # with room for later levels

    def shares(self, chunk, groups):
        rows = len(self.raw)
        return [
            (*span, chunk, group, groups) for span in [(0, rows // 9), (rows // 9, rows)] for group in range(groups)
        ]

    def accumulate(self, trusted, share, gram):
        pieces = describe(self.dense)
        accumulate(pieces, self.shift, trusted, self.sparse, self.cells, self.weights, share, gram, NO_RANGES)

    def check_plain(self, chunk=32, groups=1):
        gram = self.blank()
        for share in self.shares(chunk, groups):
            self.accumulate(0, share, gram)
        mirror(gram, 0, CELLS)
        for cell in range(CELLS):
            expected = np.pad(self.raw.T * (self.row_weights() * (self.cells == cell)) @ self.raw, (0, 2))
            assert (np.abs(gram[cell] - expected) <= 1e-14 * bound(expected)).all()

    def check_exact(self, chunk=32, groups=1):
        high, low, pieces = self.blank(), self.blank(), (describe(self.dense), describe(self.lows))
        for share in self.shares(chunk, groups):
            accumulate_exactly(*pieces, self.shift, self.sparse, self.cells, self.weights, share, high, low)
        raw, weights = whole(self.raw) + whole(self.raw_low), whole(self.row_weights())
        for cell in range(CELLS):
            own = self.cells == cell
            expected = np.zeros(high[cell].shape, object)
            expected[:-2, :-2] = raw[own].T * weights[own] @ raw[own]
            error = ((whole(high[cell]) + whole(low[cell])) * UNIT**2 - expected) / UNIT**3
            assert (np.abs(np.tril(error)) <= 1e-29 * bound((expected / UNIT**3).astype(float))).all()

    def check_residuals(self):
        rng, weights = np.random.default_rng(0), self.row_weights()
        vector = rng.standard_normal((2, self.raw.shape[1])) * [[1], [2.0**-54]]
        sums = np.zeros(vector.shape)
        _add_gradient(describe(self.dense), describe(self.lows), self.shift, self.sparse, weights, vector, sums)
        raw = whole(self.raw) + whole(self.raw_low)
        expected = (whole(weights) * (raw @ whole(vector).sum(axis=0))) @ raw
        error = (whole(sums).sum(axis=0) * UNIT**3 - expected) / UNIT**4
        assert (np.abs(error) <= 1e-30 * (weights * (np.abs(self.raw) @ np.abs(vector[0]))) @ np.abs(self.raw)).all()


def bound(gram):
    """On each entry, by Cauchy-Schwarz."""
    return np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))


CHECKS = [Table.check_plain, Table.check_exact, Table.check_residuals]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_number_type(check, layout):
    check(Table(layout=layout))


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("scattered", [False, True])
def test_weights_levels_and_scattered_entries(check, weighted, coded, scattered):
    check(Table(weighted=weighted, coded=coded, scattered=scattered))


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8])
def test_widths_around_the_padding(check, width):
    check(Table(rows=30, width=width))


@pytest.mark.parametrize("check", CHECKS[1:])
@pytest.mark.parametrize("weighted", [False, True])
def test_low_parts(check, weighted):
    check(Table(weighted=weighted, low=True))


@pytest.mark.parametrize("check", CHECKS[:2])
@pytest.mark.parametrize(("chunk", "groups"), [(1, 1), (7, 2), (31, 3), (33, 2), (62, 1), (63, 1), (64, 3)])
def test_chunks_and_groups_of_cells(check, chunk, groups):
    check(Table(), chunk, groups)


@pytest.mark.parametrize("extra", [-1, 0, 1, 3])
def test_the_edges_of_runs(extra):
    table = Table(rows=2 * RUN, width=2, low=True)
    table.cells[:] = -1
    table.cells[-(RUN + extra) :] = 1
    table.check_exact(chunk=2 * RUN)
    Table(rows=CHUNK + extra, width=2, low=True).check_residuals()


def test_a_gap_in_a_trusted_column_shows_in_the_sums():
    table = Table()
    gram = table.blank()
    table.accumulate(5, (0, 70, 32, 0, 1), gram)
    assert np.isnan(gram).any()


@pytest.mark.parametrize(("group", "groups"), [(0, 1), (0, 2), (1, 2)])
def test_rows_are_sorted_stably_by_cell(group, groups):
    cells = np.random.default_rng(0).integers(-1, 5, 50).astype(np.int32)
    starts, places, order = np.empty(7, np.int64), np.empty(40, np.int64), np.empty(40, np.int64)
    sort_by_cell(cells, 10, group, groups, starts, places, order)
    kept = [row for cell in range(group, 5, groups) for row in range(10, 50) if cells[row] == cell]
    assert order[: starts[5]].tolist() == kept
    assert places.tolist() == [kept.index(row) if row in kept else -1 for row in range(10, 50)]


@pytest.mark.parametrize("size", [1, 16, 17, 35])
def test_mirroring_across_tiles(size):
    gram = np.random.default_rng(0).standard_normal((3, size, size))
    expected = gram.copy()
    expected[1] = np.tril(gram[1]) + np.tril(gram[1], -1).T
    mirror(gram, 1, 2)
    np.testing.assert_array_equal(gram, expected)
