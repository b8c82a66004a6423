"""Functions of one number that are a polynomial between each pair of knots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.designs.curves import spline_columns
from leastwise.results.sql.nodes import Sql, case, op, search
from leastwise.results.sql.steps import SqlSteps
from leastwise.runtime.arrays import Floats


class KnotPlace(NamedTuple):
    """Where a row stands among a variable's knots or levels."""

    slot: Sql
    """From 1. NULL where the variable is undefined."""
    share: Sql = None
    """Of the way to the next knot."""


def polynomial(steps: SqlSteps, piece: KnotPlace, coef: Sequence[Floats]) -> Sql:
    """sum(coef[power][slot] * share^power), by Horner's rule."""
    value = steps.dialect.pick(piece.slot, coef[-1])
    for lower in coef[-2::-1]:
        value = op("+", steps.dialect.pick(piece.slot, lower), op("*", piece.share, value))
    return value


def _locate(steps: SqlSteps, x: Sql, edges: Floats, starts: Floats, widths: Floats, gap: Sql = None) -> KnotPlace:
    """There is a slot on either side of each edge, and one more for a `gap`."""
    dialect = steps.dialect
    found = search(x, list(map(dialect.number, edges)), range(1, len(edges) + 2))
    slot = steps.let(case(*([] if gap is None else [(gap, len(edges) + 2)]), (dialect.is_finite(x), found)))
    return KnotPlace(slot, op("/", op("-", x, dialect.pick(slot, starts)), dialect.pick(slot, widths)))


def between_knots(steps: SqlSteps, x: Sql, gap: Sql, knots: Floats) -> KnotPlace:
    """For a smooth term, which is flat beyond its end knots."""
    slot, share = _locate(steps, x, knots[1:], knots, np.append(np.diff(knots), 1.0), gap)
    first, last = map(steps.dialect.number, knots[[0, -1]])
    return KnotPlace(slot, steps.let(case((op("and", op(">", x, first), op("<", x, last)), share), otherwise=0)))


def spline(steps: SqlSteps, x: Sql, knot_list: Sequence[float]) -> list[Sql]:
    """Each cubic is found from four values of `spline_columns`, and the straight line at either end from two."""
    knots = np.array(knot_list)
    span = knots[-1] - knots[0]
    starts = np.append(knots[0], knots)
    widths = np.array([-span, *np.diff(knots), span])
    coef = np.zeros((len(knots) - 1, 4, len(starts)))
    for slot, (start, width) in enumerate(zip(starts, widths, strict=True)):
        points = start + width * np.linspace(0, 1, 4 if 0 < slot < len(knots) else 2)
        powers = np.vander((points - start) / width, increasing=True)
        coef[:, : len(points), slot] = np.linalg.lstsq(powers, spline_columns(points, knot_list).T)[0].T
    slot, share = _locate(steps, x, knots, starts, widths)
    piece = KnotPlace(slot, steps.bounded(share))
    return [steps.bounded(polynomial(steps, piece, list(column))) for column in coef]
