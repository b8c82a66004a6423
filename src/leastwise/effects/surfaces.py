"""The Shapley values of `s` terms.

Given some variables, a product is expected to be that of their factors and the others' means. So each variable's value
is again a sum of products of the same features, which the kernel for predictions evaluates.
"""

import math
from itertools import product

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.smooth import SmoothPart
from leastwise.formula.terms import MAX_ORDER
from leastwise.runtime.arrays import Floats, Ints, group_sums
from leastwise.tables.source import Batch

WEIGHTS = np.array(
    [
        [1 / (count * math.comb(count - 1, known)) if known < count else 0.0 for known in range(MAX_ORDER + 1)]
        for count in range(MAX_ORDER + 1)
    ]
)
"""By the number of variables, the weight of a subset of so many of the others."""


def _distinct(rows: Ints) -> tuple[Ints, Ints]:
    """The distinct rows, and each row's place among them."""
    keys = np.ravel_multi_index(tuple(rows.T), tuple(rows.max(axis=0, initial=0) + 1))
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], places


class SmoothTerms:
    def __init__(self, smooth: SmoothPart, places: list[int]) -> None:
        """`places` has each margin's variable."""
        self.smooth = smooth
        self.places = places
        self.repeated = [(at, margin.repeated) for at, margin in enumerate(smooth.margins) if margin.repeated]
        self.features = smooth.whole.columns
        self.variables = np.append(-1, np.array(places, np.intp)[smooth.whole.owners])[self.features]
        self.same = self.variables[:, :, None] == self.variables[:, None, :]
        self.is_first = (self.same.argmax(axis=2) == np.arange(MAX_ORDER)) & (self.features > 0)
        """Marks one feature of each variable in each product."""
        factors = np.sort(self.features[:, None, :] * self.same, axis=2)
        self.factors, self.factor_places = _distinct(factors[self.is_first])
        self.size = len(self.factors) + len(self.repeated)
        self.cost = len(self.features) // 16 + 4 * len(places)

    def sums(self, batch: Batch, evaluator: Evaluator, weights: Floats) -> Floats:
        values = self.smooth.values(batch, evaluator, str, None)
        factors = self.smooth.whole._replace(columns=self.factors).matrix(values, weights).sum(axis=1)
        return np.append(factors, [repeated.at(values[at]) @ weights for at, repeated in self.repeated])

    def set_means(self, means: Floats) -> float:
        is_first = self.is_first
        coef = self.smooth.products[1]
        self.repeated_means = means[len(self.factors) :]
        own = np.ones(is_first.shape)
        own[is_first] = means[self.factor_places]
        entries = []
        amounts = []
        for known in map(np.array, product([False, True], repeat=MAX_ORDER)):
            products = np.sort(self.features * (self.same @ known), axis=1)
            rows, firsts = np.nonzero(is_first & (is_first >= known).all(axis=1, keepdims=True))
            weights = np.where(known[firsts], 1, -1) * WEIGHTS[is_first.sum(axis=1)[rows], known.sum() - known[firsts]]
            entries.append(np.column_stack([products[rows], self.variables[rows, firsts]]))
            amounts.append(weights * (coef * own[:, ~known].prod(axis=1))[rows])
        distinct, places = _distinct(np.vstack(entries))
        self.tensor = self.smooth.whole._replace(columns=distinct[:, :-1].copy())
        self.coef = group_sums(places, np.concatenate(amounts))
        self.targets = distinct[:, -1].copy()
        return float(coef @ own.prod(axis=1) + self.repeated_means.sum())

    def add(self, batch: Batch, evaluator: Evaluator, out: Floats) -> None:
        values = self.smooth.values(batch, evaluator, str, None)
        out += self.tensor.sums(values, self.coef, self.targets, len(out))
        for (at, repeated), mean in zip(self.repeated, self.repeated_means, strict=True):
            out[self.places[at]] += repeated.at(values[at]) - mean
