"""The Shapley values of one ordinary term in several variables. `shapley.py` has the formula.

Each of the term's columns is a product of one feature of each variable. A feature is 0 where its variable has a gap,
and one more column, the product of indicators that there is none, gives the term its value in a gap. With categories
the coefficients are a table, which is averaged over the levels of those that are not known.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, combinations, zip_longest

import numpy as np

from leastwise.designs.evaluator import Evaluator, lone_poly
from leastwise.designs.levels import term_levels
from leastwise.designs.linear import CodedPart
from leastwise.designs.polynomial import monomials, polynomial_columns
from leastwise.designs.spec import categories, numerics
from leastwise.effects.terms import Part
from leastwise.formula.factors import factor_width
from leastwise.formula.terms import Factor, Poly, Value
from leastwise.runtime.arrays import Floats, Ints, group_sums
from leastwise.tables.source import Batch

ZERO = np.zeros((1, 1))
_gauss = cache(np.polynomial.legendre.leggauss)


def lone_factors(factor: Factor) -> list[Factor]:
    """A polynomial has one for each of its expressions."""
    return [Poly((each,), factor.degree) for each in factor.expressions] if isinstance(factor, Poly) else [factor]


def _choices(factors: Sequence[Factor]) -> Iterator[tuple[Factor, Ints]]:
    """Each lone factor, and which of its columns is in each of the term's: from 1, or 0 for none, as in the last."""
    widths = list(map(factor_width, factors))
    for factor, chosen in zip(factors, np.indices(widths).reshape(len(widths), math.prod(widths)), strict=True):
        for place, lone in enumerate(lone_factors(factor)):
            own = np.arange(factor_width(factor)) + 1
            if isinstance(factor, Poly):
                own = np.array([dict(each).get(place, 0) for each in monomials(len(factor.expressions), factor.degree)])
            yield lone, np.append(own[chosen], 0)


class _Variable:
    """One variable's part in the term."""

    def __init__(self, part: Part, place: int, place_of: Callable[[Factor], int]) -> None:
        self.place = place
        self.is_stable = lone_poly(part.term) is not None
        choices = [(factor, own) for factor, own in _choices(numerics(part.term)) if place_of(factor) == place]
        self.numbers = [factor for factor, _ in choices]
        chosen = np.array([np.zeros(part.coef.shape[-1] + 1, np.intp), *(own for _, own in choices)])
        distinct, self.features = np.unique(chosen, axis=1, return_inverse=True)
        self.chosen = distinct[1:]
        """For each number factor, its column in each feature. The first feature is the indicator."""
        at = [at for at, factor in enumerate(categories(part.term)) if place_of(factor) == place]
        self.categories = tuple(categories(part.term)[each] for each in at)
        self.levels: dict[tuple[str | None, ...], int] = {}
        seen = part.levels if at and isinstance(part, CodedPart) else []
        self.codes = np.array(
            [self.levels.setdefault(tuple(key[each] for each in at), len(self.levels)) for key in seen]
        )
        """For each of the term's levels, this variable's. One more stands for any other."""
        self.shape = len(self.levels) + 1, distinct.shape[1]

    def read(self, batch: Batch, evaluator: Evaluator) -> tuple[Floats, Ints]:
        """Its features, and each row's level."""
        features = np.ones((self.shape[1], batch.rows))
        for factor, chosen in zip(self.numbers, self.chosen, strict=True):
            if isinstance(factor, Poly):
                values = evaluator.columns((Value(*factor.expressions),), batch, None, str)[0]
                axes = evaluator.axes(factor) if self.is_stable and evaluator.bases.axes else None
                columns = polynomial_columns(list(values), axes, factor.degree)
            else:
                columns = evaluator.columns((factor,), batch, None, str)[0]
            known = ~np.isnan(columns[0])
            features *= np.vstack([known, np.where(known, columns, 0.0)])[chosen]
        if not self.categories:
            return features, np.zeros(batch.rows, np.intp)
        codes, keys, _ = term_levels(self.categories, batch, evaluator)
        return features, np.array([self.levels.get(key, len(self.levels)) for key in keys])[codes]


class Interaction:
    def __init__(self, part: Part, place_of: Callable[[Factor], int]) -> None:
        self.part = part
        places = dict.fromkeys(place_of(lone) for factor in part.term for lone in lone_factors(factor))
        self.variables = [_Variable(part, place, place_of) for place in places]
        self.coded = [variable for variable in self.variables if variable.categories]
        self.size = sum(math.prod(variable.shape) for variable in self.variables)
        self.cost = (part.coef.shape[-1] + 1) * len(self.variables) * 2 ** len(self.coded)

    def sums(self, batch: Batch, evaluator: Evaluator, weights: Floats) -> Floats:
        """Of each feature, by level."""
        sums = []
        for variable in self.variables:
            features, codes = variable.read(batch, evaluator)
            sums.append(np.array([group_sums(codes, each, variable.shape[0]) for each in features * weights]).T.ravel())
        return np.concatenate(sums)

    def set_means(self, means: Floats) -> float:
        part = self.part
        tables = np.split(means, np.cumsum([math.prod(variable.shape) for variable in self.variables]))
        self.means = {
            v: table.reshape(v.shape)[:, v.features] for v, table in zip(self.variables, tables, strict=False)
        }
        gap = float(np.nan_to_num(part.gap))
        self.tables: dict[tuple[_Variable, ...], tuple[Ints, Floats]] = {}
        """For each set of known categories: their joint levels, and the coefficients at each and at any other."""
        if isinstance(part, CodedPart):
            self.common = np.append(part.coef[-1], -gap)
            excess = np.pad(part.coef[:-1] - part.coef[-1], [(0, 0), (0, 1)])
            for known in (subset for size in range(len(self.coded) + 1) for subset in combinations(self.coded, size)):
                coef = math.prod((self.means[v][v.codes] for v in self.coded if v not in known), start=excess)
                joint, places = np.unique(_joint(known, [v.codes for v in known], len(coef)), return_inverse=True)
                self.tables[known] = joint, np.array([group_sums(places, each, len(joint) + 1) for each in coef.T])
        else:
            self.common = np.append(part.coef, -part.shift @ part.coef - gap)
        overall = {variable: means.sum(axis=0) for variable, means in self.means.items()}
        expected = gap + math.prod(overall.values(), start=self.common).sum()
        if self.tables:
            numbers = (mean for variable, mean in overall.items() if not variable.categories)
            expected += math.prod(numbers, start=self.tables[()][1][:, 0]).sum()
        return float(expected)

    def add(self, batch: Batch, evaluator: Evaluator, out: Floats) -> None:
        read = {variable: variable.read(batch, evaluator) for variable in self.variables}
        means = {variable: own.sum(axis=0)[:, None] for variable, own in self.means.items()}
        is_whole = [read[v][0][0].all() and abs(means[v][-1] - 1) < 1e-12 for v in self.variables]
        # A variable with no gaps plays no part in a column that has only its indicator.
        involved = np.array([(v.features > 0) | (not whole) for v, whole in zip(self.variables, is_whole, strict=True)])
        patterns, which = np.unique(involved, axis=1, return_inverse=True)
        for place, pattern in enumerate(patterns.T):
            at = np.flatnonzero(which == place)
            ends = {
                v: (read[v][0][v.features[at]], means[v][at])
                for v, used in zip(self.variables, pattern, strict=True)
                if used
            }
            if ends:
                _share(self.common[at, None], ends, out)
        for known, (joint, table) in self.tables.items():
            sought = _joint(known, [read[variable][1] for variable in known], batch.rows)
            found = np.searchsorted(joint, sought).clip(max=len(joint) - 1)
            ends = {v: (read[v][0][v.features], means[v]) for v in self.variables}
            for variable in self.coded:  # the table holds the means
                ends[variable] = (ends[variable][0], ZERO) if variable in known else (ZERO, ZERO + 1)
            _share(table[:, np.where(joint[found] == sought, found, -1)], ends, out)


def _joint(variables: Sequence[_Variable], codes: Sequence[Ints], count: int) -> Ints:
    joint = np.zeros(count, np.int64)
    for variable, own in zip(variables, codes, strict=True):
        joint = joint * variable.shape[0] + own
    return joint


def _share(coef: Floats, ends: dict[_Variable, tuple[Floats, Floats]], out: Floats) -> None:
    """Share out a sum of products, given each variable's factors if known and if not. Gauss's rule is exact."""
    nodes, weights = _gauss((len(ends) + 1) // 2)
    steps = [known - unknown for known, unknown in ends.values()]
    for t, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        mixed = [t * step + unknown for step, (_, unknown) in zip(steps, ends.values(), strict=True)]
        earlier = accumulate(mixed[:-1], np.multiply, initial=weight * coef)
        later = [*accumulate(mixed[:0:-1], np.multiply)][::-1]
        for variable, step, before, after in zip_longest(ends, steps, earlier, later):
            out[variable.place] += np.einsum("ij,ij->j", before if after is None else before * after, step)
