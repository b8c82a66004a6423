"""Polynomial bases in Newton's form, and exact changes between them.

    N_0 = 1,    N_(k+1)(x) = N_k(x) * (x - node_k) * gain_k

Plain powers have every node at 0, and standardised powers have every node at the mean. The stable basis takes its
nodes from the data. Each of its values is a plain product, so it is accurate at any degree, and Leja's choice of nodes
makes the columns those of a pivoted LU factorisation, so they are far from dependent however x is spread.
"""

from collections import Counter
from functools import lru_cache
from itertools import combinations_with_replacement, product
from typing import Any, Literal

import msgspec
import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Double, like

Form = Literal["stable", "standard", "raw"]
Monomial = tuple[tuple[int, int], ...]
"""(variable, power) pairs, with powers above 0."""

LOW_DEGREE = 4


class Axis(msgspec.Struct, frozen=True):
    """Where one variable's polynomials sit."""

    nodes: tuple[float, ...]
    gains: tuple[float, ...]
    mean: tuple[float, float]
    """A sum of two parts, since one number would blur a mean that is far from 0."""
    sd: float


def place_axis(values: Floats, mean: tuple[float, float], sd: float, degree: int, through_zero: bool) -> Axis:
    """Choose nodes among the distinct sorted `values`. Once they run out, higher columns are exactly zero."""
    nodes: list[float] = []
    gains: list[float] = []
    current = np.ones(len(values))
    for power in range(degree):
        live = np.flatnonzero(current)
        if through_zero and not power:
            node = 0.0
        elif not len(live):
            node = sum(mean)
        elif degree <= LOW_DEGREE or not power:  # the node that leaves the smallest next column
            node = values[live[np.abs(values[live] - np.average(values, weights=current**2)).argmin()]]
        else:
            node = values[np.abs(current).argmax()]
        current = current * (values - node)
        gain = 2.0 ** -int(np.frexp(np.abs(current).max(initial=0.0))[1])
        current *= gain
        nodes.append(float(node))
        gains.append(gain)
    return Axis(tuple(nodes), tuple(gains), mean, sd or 1.0)


@lru_cache(maxsize=64)
def monomials(variables: int, degree: int) -> list[Monomial]:
    """By rising degree, so that a lower degree's are a prefix."""
    return [
        tuple(Counter(chosen).items())
        for total in range(1, degree + 1)
        for chosen in combinations_with_replacement(range(variables), total)
    ]


def polynomial_columns(values: list[Any], axes: tuple[Axis, ...] | None, degree: int) -> Any:
    """One row for each monomial, in the stable basis, or in plain powers with no axes."""
    terms = monomials(len(values), degree)
    out: Any = like(values[0], np.empty((len(terms), len(values[0]))))
    place = {term: row for row, term in enumerate(terms)}
    for row, term in enumerate(terms):
        variable, power = term[-1]
        if len(term) > 1:
            left, right = out[place[term[:-1]]], out[place[term[-1:]]]
        else:
            right = values[variable]
            if axes:
                right = (right - axes[variable].nodes[power - 1]) * axes[variable].gains[power - 1]
            left = out[place[((variable, power - 1),)]] if power > 1 else 1.0
        out[row] = left * right
    return out


def _recurrences(axes: tuple[Axis, ...], form: Form, degree: int) -> tuple[Double, Floats]:
    """Nodes and gains, with a row for each axis."""
    if form == "stable":
        return Double([axis.nodes[:degree] for axis in axes]), np.array([axis.gains[:degree] for axis in axes])
    ones = np.ones((len(axes), degree))
    if form == "raw":
        return Double(0 * ones), ones
    high, low, sd = np.array([(*axis.mean, axis.sd) for axis in axes]).T[:, :, None]
    return Double(high * ones) + low, ones / sd


def _changes_by_axis(axes: tuple[Axis, ...], degree: int, source: Form, result: Form) -> Double:
    """For each axis, column e holds the coefficients in the `result` form of the `source` polynomial of degree e."""
    nodes, gains = _recurrences(axes, source, degree)
    new_nodes, new_gains = _recurrences(axes, result, degree)
    change = Double(np.zeros((len(axes), degree + 1, degree + 1)))
    steps = new_nodes[:, None] - nodes[:, :, None]
    change[:, 0, 0] = 1.0
    for power in range(degree):  # x N_k = node_k N_k + N_(k+1) / gain_k
        previous = change[:, :-1, power] * gains[:, [power]]
        change[:, :-1, power + 1] = previous * steps[:, power]
        change[:, 1:, power + 1] += previous / new_gains
    return change


@lru_cache(maxsize=64)
def _pattern(variables: int, degree: int) -> tuple[Ints, Ints, Ints]:
    """The non-zeros of a change of basis: rows, columns, and (variable, new power, old power) for their factors."""
    terms = monomials(variables, degree)
    place = {term: row for row, term in enumerate([(), *terms])}
    padding = [(0, 0, 0)] * min(variables, degree)
    rows = []
    columns = []
    factors = []
    for column, term in enumerate(terms):
        for powers in product(*(range(power + 1) for _, power in term)):
            parts = [(variable, new, old) for (variable, old), new in zip(term, powers, strict=True)]
            rows.append(place[tuple((variable, new) for variable, new, _ in parts if new)])
            columns.append(column)
            factors.append(parts + padding[len(parts) :])
    return np.array(rows), np.array(columns), np.array(factors)


def change_of_basis(axes: tuple[Axis, ...], degree: int, source: Form, result: Form) -> Double:
    """The matrix that turns coefficients in the `source` form into a constant (row 0) and `result` coefficients."""
    single = _changes_by_axis(axes, degree, source, result)
    rows, columns, factors = _pattern(len(axes), degree)
    entries = Double(np.ones(len(rows)))
    for factor in factors.transpose(1, 2, 0):
        entries = entries * single[tuple(factor)]
    size = len(monomials(len(axes), degree))
    change = Double(np.zeros((size + 1, size)))
    change[rows, columns] = entries
    return change
