"""Columns that are products of up to three interpolated tables, each of one variable."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from leastwise.formula.terms import MAX_ORDER
from leastwise.runtime.arrays import Floats, Ints

Product = Sequence[tuple[int, int]]
"""(variable, feature) pairs."""


class Tensor(NamedTuple):
    """Flat arrays, as the kernels take them. Feature 0 is the constant 1, which pads a product of fewer than three."""

    knots: Floats
    knot_starts: Ints
    """For each variable, and one more. A category has no knots."""
    slots: Ints
    tables: Floats
    table_starts: Ints
    owners: Ints
    """The variable of each feature but the constant."""
    columns: Ints

    @classmethod
    def of(cls, knots: Sequence[Floats], tables: Sequence[Floats], columns: Sequence[Product]) -> "Tensor":
        """`tables` has a matrix of features by slots for each variable. Only the features in `columns` are kept."""
        numbers: dict[tuple[int, int], int] = {}
        products = np.zeros((len(columns), MAX_ORDER), np.int64)
        for product, column in zip(products, columns, strict=True):
            product[: len(column)] = [numbers.setdefault(feature, len(numbers) + 1) for feature in column]
        rows = [tables[variable][feature] for variable, feature in numbers]
        return cls(
            np.concatenate([np.empty(0), *knots]),
            np.cumsum([0, *map(len, knots)], dtype=np.int64),
            np.array([table.shape[1] for table in tables], np.int64),
            np.concatenate([*rows, np.zeros(1)]),  # the last slot's neighbour is read, with weight 0
            np.cumsum([0, *map(len, rows)], dtype=np.int64),
            np.array([variable for variable, _ in numbers], np.int64),
            products,
        )

    def matrix(self, values: Floats, scales: Floats, dtype: DTypeLike = np.float64) -> np.ndarray:
        """A row for each column, on the table's rows whose `values` are given, each of those times its scale."""
        count = len(self.columns)
        return self._added(values, scales, np.ones(count), np.arange(count), np.zeros((count, len(scales)), dtype))

    def times(self, values: Floats, coef: Floats) -> Floats:
        """The columns times `coef`. Each row's terms are added in a fixed order, whatever other rows there are."""
        return self.sums(values, coef, np.zeros(len(coef), np.int64), 1)[0]

    def sums(self, values: Floats, coef: Floats, targets: Ints, count: int) -> Floats:
        """`count` such sums, where `targets` says which one each column is in."""
        rows = values.shape[1]
        return self._added(values, np.ones(rows), coef, targets, np.zeros((count, rows)))

    def _added(self, values: Floats, scales: Floats, coef: Floats, targets: Ints, out: np.ndarray) -> np.ndarray:
        from leastwise.designs.tensor_kernels import add_columns

        add_columns(self, np.ascontiguousarray(values), np.ascontiguousarray(scales, np.float64), coef, targets, out)
        return out
