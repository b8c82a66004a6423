"""Which combinations of seen levels an unpenalised fit does not determine.

A null vector of the design is a function that is 0 on every fitted row. A prediction is determined where all of them
are 0, and so almost surely where one random combination is. A cell that no row has is undetermined too.
"""

import math
from collections.abc import Sequence

import numpy as np

from leastwise.designs.columns import LEVEL
from leastwise.designs.linear import CodedPart, Linear
from leastwise.designs.spec import categories, numerics
from leastwise.fitters.fold import Fold
from leastwise.runtime.arrays import Floats
from leastwise.solvers.direct.least_squares import Solution


def null_vector(fold: Fold, solution: Solution) -> Floats:
    """A random combination of the dependencies that involve only levels."""
    vector, is_level = np.zeros(fold.columns.count), fold.columns.role == LEVEL
    sd, random = np.sqrt(fold.transform.variance), np.random.default_rng(0)
    for place, weights in solution.dependencies.items():
        matter = np.abs(weights) * sd[solution.kept] > 1e-7 * sd[place]
        if is_level[place] and is_level[solution.kept[matter]].all():
            share = random.uniform(1, 2)
            vector[place] += share
            vector[solution.kept[matter]] -= share * weights[matter]
    return vector


def undetermined(null: Linear) -> Linear | None:
    """From a null function: one that is not 0 at an undetermined row, and is NaN if it has an unseen level."""
    parts = {part.term: _marked(part) for part in null.coded if not numerics(part.term)}
    for part in null.coded:
        factors = categories(part.term)
        seen = [
            sorted({level[place] for level in part.levels}, key=str)
            for place in range(len(factors) * (len(factors) > 1))
        ]
        if seen and len(part.levels) < math.prod(map(len, seen)):
            parts.setdefault(factors, _blank(factors, part.levels)).coef[-1] = math.pi
        for factor, keys in zip(factors, seen, strict=False):
            parts.setdefault((factor,), _blank((factor,), [(key,) for key in keys]))
    if not any((np.abs(part.coef) > 1e-6).any() for part in parts.values()):
        return None
    function = Linear.of(list(parts.values()))
    function.base = null.base
    return function


def _marked(part: CodedPart) -> CodedPart:
    return CodedPart(part.term, part.levels, np.append(part.coef[:-1], [[np.nan]], axis=0), np.zeros(()))


def _blank(term: tuple, levels: Sequence[tuple[str | None, ...]]) -> CodedPart:
    return _marked(CodedPart(term, list(levels), np.zeros((len(levels) + 1, 1)), np.zeros(())))
