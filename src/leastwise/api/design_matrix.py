"""The design matrix spelt out, for looking at. No fit builds one."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.api.options import Options
from leastwise.api.pipeline import plan
from leastwise.api.request import Request, Target, without_smooths
from leastwise.data.held import HeldRows, Holder, too_large
from leastwise.designs.columns import Columns
from leastwise.designs.evaluator import Bases, Evaluator
from leastwise.designs.expressions import Functions
from leastwise.designs.spec import Spec
from leastwise.runtime import memory
from leastwise.runtime.arrays import Floats


def design(data: Any, formula: str, *, functions: Functions | None = None) -> tuple[Floats, list[str]]:
    """A row for each row of `data`, and the columns' names, with `Intercept` first.

    Categories are coded as for OLS, polynomials are plain powers, and gaps are filled and marked as in a fit.
    """
    request = Request(data, Options(cv=None, functions=functions))
    spec, held = request.settled(
        partial(_hold, request, Target(formula) if isinstance(formula, str) else request.target(formula))
    )
    encoder = held.encoder
    rows = len(held.cells)
    lead = int(spec.intercept)
    if (needed := 16 * rows * encoder.size) > memory.budget():
        raise too_large(encoder, needed, memory.budget())
    columns = Columns(spec, encoder, np.ones(encoder.size, dtype=bool), baselines=True)
    matrix = np.ones((rows, lead + columns.count))
    matrix[:, lead:] = held.values(columns.raw).T
    for place, indicator in zip(columns.gappy, held.values(columns.gap[columns.gappy]), strict=True):
        gaps = indicator > 0
        column = matrix[:, lead + place]
        column[gaps] = column.sum() / max(np.count_nonzero(~gaps), 1)
    return matrix, ["Intercept"] * lead + columns.names


def _hold(request: Request, target: Target) -> tuple[Spec, HeldRows]:
    stated = without_smooths(request.statement(target, "fill", needs_target=False), "A design matrix")
    (statement,), encoder, selector, _ = plan(
        request, [replace(stated, spec=replace(stated.spec, targets=(), offset=None))]
    )
    placed = encoder.evaluator
    encoder.evaluator = Evaluator(placed.types, placed.functions, Bases(knots=placed.bases.knots))  # plain powers
    start = partial(Holder, encoder, selector, request.source.rows, np.zeros(encoder.one))
    return statement.spec, request.checking(encoder, selector, request.passes).gather(
        selector.columns, start, "Reading"
    )
