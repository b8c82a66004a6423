"""Which route a model takes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

from leastwise.data.dataset import Dataset
from leastwise.designs.spec import Spec
from leastwise.errors import OptionError
from leastwise.families import GAUSSIAN, Family
from leastwise.fitters.fitter import Fitter
from leastwise.fitters.glm.fitter import GLM
from leastwise.fitters.least_squares.fitter import LeastSquares
from leastwise.fitters.method import Method, PathMethod, Settings
from leastwise.fitters.scoring import total_over_rows
from leastwise.inference.spread import learn_spreads
from leastwise.routes.never_negative import RATIOS, floored, is_never_negative, multiplying
from leastwise.routes.plain import plain_result
from leastwise.routes.result import Result
from leastwise.routes.smooth import smooth_result
from leastwise.selection.methods import METHODS, MLE, OLS, Discover, Smooth
from leastwise.selection.search import select
from leastwise.selection.smooth import (
    NewFitter,
    NothingFound,
    SmoothFit,
    beats_plain,
    discover,
    fit_stated,
    rivals,
    worth_searching,
)

MOST_ROUNDS, MOST_TUNED_ROUNDS = 30, 5
EXACT, TUNED = 1e-9, 2e-3
"""The relative change at which a family's parameter is settled: for one fit, and where settings are chosen too."""
UNSETTLED = "The family's own parameter did not settle, so it is not the optimum. Give its value, or use fewer terms."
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
    searches = isinstance(method, Discover) or (may_search and method is None and not spec.absorbed)
    if spec.floor:
        spec = replace(spec, floor=searches and is_never_negative(dataset, spec))
    fitter_for = partial(new_fitter, dataset, settings=settings)
    if spec.absorbed:
        from leastwise.routes.absorbed import absorbed_result

        return absorbed_result(fitter_for(spec), method if isinstance(method, OLS) else OLS(), written)
    if isinstance(method, PathMethod):
        return plain_result(select(fitter_for(spec), method))
    if isinstance(method, Smooth) or (method is None and spec.smooths):
        plain = fitter_for(replace(spec, smooths=()))
        return smooth_result(fit_stated(plain, spec, method or Smooth(), fitter_for, as_given), plain)
    if not searches:
        return plain_result(select(fitter_for(spec), None))
    return floored(_searched(spec, cast(Discover | None, method), fitter_for, as_given))


def _searched(spec: Spec, method: Discover | None, fitter_for: NewFitter, as_given: bool) -> Result:
    """With no `method`, found terms are kept only if they clearly beat the winner of the plain methods."""
    plain = fitter_for(replace(spec, smooths=()))
    contest = rivals(plain, as_given)

    def best_plain() -> Result:
        return plain_result(contest if contest.fitter is plain else select(plain, None))

    def search(spec: Spec, may_stop: bool = False) -> SmoothFit:
        return discover(contest, spec, method or Discover(), fitter_for, as_given, may_stop)

    if not method and not worth_searching(contest):
        return replace(best_plain(), spec=replace(spec, floor=False))
    try:
        found = search(spec, may_stop=not method)
        if (other := multiplying(found, search, spec)) and (method or beats_plain(other)):
            return replace(smooth_result(other, plain, contest), notes=[RATIOS])
        if method or beats_plain(found):
            return smooth_result(found, plain, contest)
        fitter = found.fitter
    except NothingFound as stop:
        (fitter,) = stop.args
    result = replace(best_plain(), notes=[NOTHING_FOUND])
    if not fitter.sample.rivals:
        return result
    return replace(
        result, spreads=lambda weights: learn_spreads(fitter, fitter.rival(), fitter.sample.rivals[0], weights)
    )


def with_family_settled(family: Family, fit: Callable[[Family], Result]) -> Result:
    """Fit the model and the family's own parameter in turn, until that stops moving. Most have none to estimate."""
    if not family.estimated_parameters:
        return fit(family)
    for rounds in range(1, MOST_ROUNDS + 1):
        result = fit(family)
        refitted = family.refitted(partial(total_over_rows, result.dataset, result.spec, result.function))
        if abs(refitted.parameter - family.parameter) <= (TUNED if result.is_tuned else EXACT) * abs(family.parameter):
            return result
        family = refitted
        if result.is_tuned and rounds == MOST_TUNED_ROUNDS:
            return result  # the chosen setting may go back and forth for ever
    result.status.unconverged = result.status.unconverged or UNSETTLED
    return result
