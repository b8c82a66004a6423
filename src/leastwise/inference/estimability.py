"""Which combinations of seen levels an unpenalised fit does not determine.

A null vector of the design is a function that is 0 on every fitted row. A prediction is determined where all of them
are 0, and so almost surely where one random combination is. A cell that no row has is undetermined too.
"""

import math

import numpy as np

from leastwise.designs.columns import LEVEL
from leastwise.designs.levels import Level
from leastwise.designs.linear import CodedPart, Linear
from leastwise.designs.spec import categories, numerics
from leastwise.fitters.fold import Fold
from leastwise.formula.terms import Term
from leastwise.runtime.arrays import Floats
from leastwise.solvers.direct.least_squares import Solution


def null_vector(fold: Fold, solution: Solution) -> Floats:
    """Coefficients that give 0 on every fitted row: a random mix of the linear dependencies among levels."""
    vector = np.zeros(fold.columns.count)
    is_level = fold.columns.role == LEVEL
    sd = np.sqrt(fold.transform.variance)
    random = np.random.default_rng(0)
    for place, weights in solution.dependencies.items():
        matter = np.abs(weights) * sd[solution.kept] > 1e-7 * sd[place]
        if is_level[place] and is_level[solution.kept[matter]].all():
            share = random.uniform(1, 2)
            vector[place] += share
            vector[solution.kept[matter]] -= share * weights[matter]
    return vector


def undetermined(null: Linear) -> Linear | None:
    """A function that is 0 where a prediction is estimable, NaN at an unseen level, and otherwise not 0.

    `null` has the coefficients of a null vector. None means that every combination of seen levels is estimable.
    """
    parts = {
        part.term: _look_up(part.term, part.levels, part.coef[:-1]) for part in null.coded if not numerics(part.term)
    }
    for part in null.coded:
        factors = categories(part.term)
        if len(factors) == 1:
            continue
        seen = [sorted(set(keys), key=str) for keys in zip(*part.levels, strict=True)]
        if len(part.levels) < math.prod(map(len, seen)):  # an empty cell gets a value that no other sum will cancel
            parts.setdefault(factors, _look_up(factors, part.levels)).coef[-1] = math.pi
        for factor, keys in zip(factors, seen, strict=False):
            parts.setdefault((factor,), _look_up((factor,), list(zip(keys))))
    if not any((np.abs(part.coef) > 1e-6).any() for part in parts.values()):
        return None
    function = Linear.of(list(parts.values()))
    function.base = null.base
    return function


def _look_up(term: Term, levels: list[Level], values: Floats | float = 0.0) -> CodedPart:
    """A term that has these values at these levels, and is NaN at any other."""
    coef = np.full((len(levels) + 1, 1), np.nan)
    coef[:-1] = values
    return CodedPart(term, levels, coef, np.zeros(()))
