"""Hold a smooth model to rising or falling with some numbers, whatever values the other variables take.

Between two knots a number's effect is a straight line, whose rise is the main effect's plus each surface's. A surface
is straight between the other variables' knots too, so its least rise is at one of their slots. It is enough that the
main effect's rise and those least rises add up to at least 0. The nearest such coefficients, in the posterior's metric,
are found by cutting planes: each round adds the worst slots as linear constraints, and solves by least distance.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from leastwise.fitters.smooth.layout import Layout
from leastwise.runtime.arrays import Floats
from leastwise.solvers.variance_components import Posterior

MOST_ROUNDS = 40
TOLERANCE = 1e-4
"""Of a fall between two knots, on the layout's scale. `lift` makes up for what is left."""
MARGIN = 1e-10
"""Every stretch rises by this much, so that rounding cannot turn it."""


def least_rises(layout: Layout, variable: int, coef: Floats) -> Floats:
    """A row for each stretch between the knots: the weights on the columns' `coef` that give its least rise."""
    stretches = len(layout.bases[variable].knots) - 1
    weights = np.zeros((stretches, len(coef)))
    for term, places in layout.terms().items():
        if variable in term:
            others = [layout.features(places, side) for side in range(len(term))]
            rises = layout.directions[variable] * np.diff(others.pop(term.index(variable))[:, :-1]).T
            corners = reduce(
                lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), others, 1 + 0 * rises.T[:, :1]
            )
            weights[:, places] = rises * corners.T[(rises * coef[places] @ corners).argmin(axis=1)]
    return weights


def _constrained(layout: Layout) -> Iterator[int]:
    return (place for place, direction in layout.directions.items() if direction and len(layout.bases[place].knots) > 1)


def held_monotone(layout: Layout, fit: Posterior) -> Posterior:
    if not any(layout.directions.values()):
        return fit
    from scipy.optimize import nnls

    columns = slice(layout.fixed, layout.fixed + len(layout.columns))
    coef = fit.coef.copy()
    planes = np.empty((0, len(fit.active)))
    for _ in range(MOST_ROUNDS):
        rises = np.vstack(
            [np.empty((0, len(layout.columns)))]
            + [least_rises(layout, each, coef[columns]) for each in _constrained(layout)]
        )
        if not (is_broken := rises @ coef[columns] < -TOLERANCE).any():
            break
        new = np.zeros((is_broken.sum(), len(coef)))
        new[:, columns] = rises[is_broken]
        planes = np.vstack([planes, new[:, fit.active]])
        # Lawson and Hanson: the least |z| with normals @ z >= shortfalls, where the coefficients move by z @ root.
        normals = planes @ fit.root.T
        lengths = np.linalg.norm(normals, axis=1)
        shortfalls = -planes @ fit.coef[fit.active] / lengths
        unit = np.abs(shortfalls).max()
        system = np.vstack([normals.T / lengths, shortfalls / unit])
        last = np.arange(len(system)) == len(system) - 1
        multipliers = nnls(system, last, maxiter=50 * len(planes))[0]
        residuals = system @ multipliers - last
        coef[fit.active] = fit.coef[fit.active] - unit * residuals[:-1] / residuals[-1] @ fit.root
        planes = planes[multipliers > 0]
    return replace(fit, coef=coef)


def lift(layout: Layout, variable: int, coef: Floats) -> Floats:
    """By slot, what its main effect needs so that no fall is left. `coef` are the columns'."""
    basis = layout.bases[variable]
    if variable not in _constrained(layout):
        return np.zeros(basis.slots)
    heights = np.append(0.0, np.cumsum(np.maximum(MARGIN - least_rises(layout, variable, coef) @ coef, 0.0)))
    return layout.directions[variable] * np.append(heights - np.average(heights, weights=basis.shares[:-1]), 0.0)
