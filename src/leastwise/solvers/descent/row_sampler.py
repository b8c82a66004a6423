"""The rows of a problem, arranged for whole passes and for random draws."""

import numpy as np

from leastwise.runtime.arrays import Floats, Ints, reciprocal
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.descent.curvature import Curvature, measure
from leastwise.solvers.descent.row_kernels import accumulate, survey
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.store import RowStore, compressed, spans

_PARTS = 8
"""A long pass is cut into this many parts however many threads there are, so that they change no sum."""
_LONG = 2**21
_SAMPLE = 3000


class RowSampler:
    """A `Problem` whose product with G reads each row once.

    A row is drawn in proportion to its weight times its squared length, with the columns at unit variance. Every draw
    then adds the same curvature, so one step size is safe for outliers, rare levels and uneven weights alike.
    """

    def __init__(self, rows: RowProblem) -> None:
        store = rows.store
        self.spread = rows.spread
        self.diagonal = rows.diagonal
        self.scale = rows.inverse_scale
        self.table = (*_by_row(store), np.array(rows.centre, np.float64))
        self.rows: Ints = rows.used.view(np.uintp)
        self.weights = rows.root**2
        self.row_entries = max(store.entries / store.rows, 1.0)
        self.work = self.row_entries * len(self.rows)
        self.parts = spans(len(self.rows), -(-len(self.rows) // (_PARTS if self.work > _LONG else 1)))
        self.unit = reciprocal(np.sqrt(self.diagonal))
        """What scales each column of Z to unit variance."""
        self.lengths = np.empty(len(self.rows))
        targets = rows.root * rows.target
        precision = (self.scale * self.unit) ** 2

        def survey_part(part: slice) -> Floats:
            out = np.zeros(store.columns)
            survey(*self.table, self.rows[part], targets[part], precision, self.lengths[part], out)
            return out

        self.cross = self.scale * sum(in_parallel(survey_part, self.parts, self.work))
        # Rounding can take a sparse row's length below 0.
        shares = np.multiply(self.weights, np.abs(self.lengths, out=self.lengths), out=targets)
        self.cumulative = np.cumsum(shares, out=shares)
        self.trace = float(self.cumulative[-1])

    def times(self, coef: Floats) -> Floats:
        """G @ coef, for a vector."""
        products = in_parallel(lambda part: self._sum(self.rows[part], self.weights[part], coef), self.parts, self.work)
        return np.sum(products, axis=0)

    def draw(self, count: int, random: np.random.Generator) -> tuple[Ints, Floats]:
        """Rows in random order, one from each of `count` equal strata, and weights with which each estimates G."""
        marks = (np.arange(count) + random.random(count)) * (self.trace / count)
        chosen = np.searchsorted(self.cumulative, marks.clip(self.trace * 1e-300, self.trace))
        random.shuffle(chosen)
        return self.rows[chosen], self.trace / self.lengths[chosen]

    def curvature(self, scale: Floats, random: np.random.Generator) -> Curvature:
        """Of G with its rows and columns multiplied by `scale`, from a sample if the rows are many."""
        rows = self.rows
        weights = self.weights
        count = max(_SAMPLE, round(10 * self.trace))
        if len(rows) > 2 * count:
            rows, weights = self.draw(count, random)
            weights /= count
        return measure(lambda vector: scale * self._sum(rows, weights, scale * vector), scale)

    def _sum(self, rows: Ints, weights: Floats, coef: Floats) -> Floats:
        out = np.empty(len(coef))
        accumulate(*self.table, rows, weights, 0, len(rows), self.scale * coef, out)
        return self.scale * out


def _by_row(store: RowStore) -> tuple[np.ndarray, tuple[Ints, Ints, Floats]]:
    """Both parts in row order, in few enough types that the kernels compile once for each width of float."""
    single = store.dense.dtype == np.float32
    dense = np.ascontiguousarray(store.dense, np.float32 if single else np.float64).view()
    starts: Ints
    columns: Ints
    if store.sparse is None:
        starts = np.zeros(store.rows + 1, np.uintp)
        columns = np.zeros(0, np.uint32)
        values = np.zeros(0)
    else:
        starts, columns, values = compressed(store.sparse.tocsr())
        columns = (columns + store.dense_columns).astype(np.uint32)
    dense.flags.writeable = values.flags.writeable = False
    return dense, (starts, columns, values)
