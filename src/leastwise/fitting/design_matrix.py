"""The design matrix spelt out, for looking at. No fit builds one."""

from functools import partial
from typing import Any

import numpy as np

from leastwise.features.columns import Columns
from leastwise.features.evaluator import Bases, Evaluator
from leastwise.features.expressions import Functions
from leastwise.features.recipe import Recipe
from leastwise.fitting.options import Options
from leastwise.fitting.preparation import Job, Statement
from leastwise.moments.held import Held, Holder, too_large
from leastwise.runtime import memory
from leastwise.runtime.arrays import Floats


def _hold(job: Job, statement: Statement) -> Held:
    statement.design.target = None
    placed, selector = job.prepare([statement], "fill")
    powers = Evaluator(placed.evaluator.types, job.options.functions or {}, Bases(knots=placed.evaluator.bases.knots))
    recipe = Recipe([statement.design], powers, placed.sparse)
    start = partial(Holder, recipe, selector, job.source.rows, False)
    return job.checking(recipe, selector).gather(selector.columns, start, "Reading")


def design(data: Any, formula: str, *, functions: Functions | None = None) -> tuple[Floats, list[str]]:
    """A row for each row of `data`, and the columns' names, with `Intercept` first.

    Categories are coded as for OLS, polynomials are plain powers, and gaps are filled and marked as in a fit.
    """
    job = Job(data, Options(cv=None, functions=functions))
    statement = job.state(formula, needs_target=False)
    held: Held = job.settled(partial(_hold, job, statement))
    recipe = held.encoding.recipe
    rows, lead = len(held.cells), int(statement.design.intercept)
    if (needed := 16 * rows * held.encoding.size) > memory.budget():
        raise too_large(held.encoding, needed, memory.budget())
    columns = Columns(statement.design, held.encoding, np.ones(held.encoding.size, dtype=bool), baselines=True)
    raw = np.hstack([held.dense, np.ones((rows, 1)), *([] if held.sparse is None else [held.sparse.toarray()])])
    matrix = raw.take(np.append([recipe.one] * lead, columns.raw).astype(int), axis=1)
    for place in np.flatnonzero(columns.gap >= 0):
        gaps, column = raw[:, columns.gap[place]] > 0, matrix[:, lead + place]
        column[gaps] = column.sum() / max(np.count_nonzero(~gaps), 1)
    return matrix, ["Intercept"] * lead + columns.names
