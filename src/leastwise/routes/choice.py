"""Which route a model takes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.designs.linear import Linear
from leastwise.designs.spec import Spec
from leastwise.errors import OptionError
from leastwise.families import GAUSSIAN, Family
from leastwise.fitters.fitter import Fitter
from leastwise.fitters.glm.fitter import GLM
from leastwise.fitters.least_squares.fitter import LeastSquares
from leastwise.fitters.method import Method, PathMethod, Settings
from leastwise.formula.terms import MAX_ORDER
from leastwise.routes.plain import plain_result
from leastwise.routes.result import Result
from leastwise.routes.smooth import smooth_result
from leastwise.runtime.arrays import Floats
from leastwise.selection.methods import METHODS, MLE, OLS, Discover, Smooth
from leastwise.selection.search import select
from leastwise.selection.smooth import NothingFound, beats_plain, discover, fit_stated, worth_searching

MOST_ROUNDS, MOST_TUNED_ROUNDS = 30, 5
EXACT, TUNED = 1e-9, 2e-3
"""The relative change at which a family's parameter is settled: for one fit, and where settings are chosen too."""
NOTHING_FOUND = "Curves and interactions were searched for, and did not clearly beat the plain model."


def new_fitter(dataset: Dataset, spec: Spec, settings: Settings) -> Fitter:
    """The one place where a kind of fitter is picked."""
    return (LeastSquares if spec.family == GAUSSIAN else GLM)(dataset, spec, settings)


def fit_route(
    dataset: Dataset,
    spec: Spec,
    method: Method | None,
    settings: Settings,
    may_search: bool = False,
    written: Spec | None = None,
    as_given: bool = False,
) -> Result:
    """Fit one model. A `method` of None stands for "auto", which `may_search` for terms.

    `written` is the spec before its large categories were absorbed. `as_given` keeps the splits as they are.
    """
    if (test_cell := dataset.partition.test_cell) is not None and not dataset.storage.counts[test_cell]:
        raise OptionError("The test fraction holds no usable row. Raise it, or leave out test.")
    if isinstance(method, MLE):
        method = METHODS[spec.family.unpenalised](**vars(method))
    fitter_for = partial(new_fitter, dataset, settings=settings)
    if spec.absorbed:
        from leastwise.routes.absorbed import absorbed_result

        return absorbed_result(fitter_for(spec), method if isinstance(method, OLS) else OLS(), written)
    if isinstance(method, PathMethod):
        return plain_result(select(fitter_for(spec), method))
    plain = fitter_for(replace(spec, smooths=()) if spec.smooths else spec)
    if isinstance(method, Smooth) or (method is None and spec.smooths):
        return smooth_result(fit_stated(plain, spec, fitter_for, as_given), plain)
    rivals = select(plain, None)
    if isinstance(method, Discover):
        return smooth_result(discover(rivals, spec, method.order, fitter_for, as_given), plain, rivals)
    if not may_search or not worth_searching(rivals):
        return plain_result(rivals)
    with suppress(NothingFound):
        if beats_plain(found := discover(rivals, spec, MAX_ORDER, fitter_for, as_given, may_stop=True)):
            return smooth_result(found, plain, rivals)
    return replace(plain_result(rivals), notes=[NOTHING_FOUND])


def with_family_settled(family: Family, fit: Callable[[Family], Result]) -> Result:
    """Fit the model and the family's own parameter in turn, until that stops moving. Most have none to estimate."""
    if not family.estimated_parameters:
        return fit(family)
    for round in range(MOST_ROUNDS):
        result = fit(family)
        refitted = family.refitted(partial(_total, result))
        change = abs(refitted.parameter - family.parameter)
        if change <= (TUNED if result.is_tuned else EXACT) * abs(family.parameter):
            break
        if result.is_tuned and round + 1 == MOST_TUNED_ROUNDS:
            break
        family = refitted
    return result


def _total(result: Result, of_rows: Callable[[Floats, Floats], Floats]) -> Floats:
    task = partial(_weighted_sum, result.function, result.spec, of_rows)
    return result.dataset.reduce(task, "Fitting", 16, slice_rows=1 << 16)[0]


def _weighted_sum(function: Linear, spec: Spec, of_rows: Callable, rows: FittedRows) -> tuple[Floats]:
    eta = rows.apply(function) + rows.offsets(spec)
    return (np.asarray(of_rows(rows.evaluate(spec.outcome)[rows.used], eta[rows.used])) @ rows.weights[rows.used],)
