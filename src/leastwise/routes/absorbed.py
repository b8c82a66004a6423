"""OLS with categories after the bar, or with large ones that were absorbed on the way."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from leastwise.designs.columns import LEVEL
from leastwise.designs.linear import Linear
from leastwise.designs.spec import Spec
from leastwise.errors import count, listing
from leastwise.fitters.absorbed.fit import AbsorbedFit
from leastwise.fitters.fitter import Fitter
from leastwise.fitters.scoring import Losses, NullLosses, twice
from leastwise.formula import spell_term
from leastwise.inference.absorbed import AbsorbedInference
from leastwise.inference.diagnosis import unestimated
from leastwise.inference.estimability import null_vector, undetermined
from leastwise.inference.ols import inference_notes
from leastwise.inference.records import Effect, Inference
from leastwise.results.record import Absorbed, Candidate, Choice
from leastwise.routes.levels import with_levels_as_terms
from leastwise.routes.result import Details, Result, Status, finite
from leastwise.runtime.threads import serial_blas
from leastwise.selection.methods import OLS

NOT_CONVERGED = "The absorbed effects did not converge, so the estimates are not exact. Absorb fewer categories."


def absorbed_result(plain: Fitter, method: OLS, written: Spec | None) -> Result:
    """`plain` fits the other terms. If the categories were `written` as terms, their levels are reported as such."""
    dataset = plain.dataset
    spec = plain.spec
    fold = plain.whole(method)
    with serial_blas():
        fit = AbsorbedFit(dataset, spec, fold, method.clusters, prunes=written is None)
        inferring = AbsorbedInference(fit, method, written is not None)
        losses = _losses(fit)
        choice = Choice("ols", None, None, None, fit.estimate.coef[:, 0], float(fit.estimate.intercept[0]))
        details = _details(inferring, losses)
        if written is not None:
            choice, details = with_levels_as_terms(written, inferring, choice, details)
        return Result(
            dataset,
            spec,
            choice,
            fit.function(),
            Status(unconverged=None if fit.within.system.converged else NOT_CONVERGED),
            fit.splits,
            lambda: losses,
            fit.errors_in_own_units,
            lambda: details,
            undetermined=undetermined(_null_function(fit)),
            cells=fit.panel.cells if fit.panel.singletons or fit.panel.unplaced else None,
        )


def _null_function(fit: AbsorbedFit) -> Linear:
    within = fit.within
    vector = null_vector(within.fold, within.solution)
    absorbed = within.is_absorbed[:-1] & (fit.base.columns.role == LEVEL)
    vector[absorbed] = np.random.default_rng(1).uniform(1, 2, np.count_nonzero(absorbed))
    by_term = within.by_term(within.null - within.effects[:, :-1] @ vector)
    means = [shares @ own for own, shares in by_term]
    centred = [(own - mean, shares) for (own, shares), mean in zip(by_term, means, strict=True)]
    return fit.with_levels(fit.base.transform.function(vector, sum(means)), centred)


def _losses(fit: AbsorbedFit) -> Losses:
    baselines, weights = fit.baselines() if fit.splits else (np.empty(0), np.empty(0))
    null = NullLosses(twice(fit.within.spread), twice(baselines), weights, fit.within.spread)
    return Losses(twice(fit.estimate.loss[0]), twice(fit.validation[0]), null)


def _details(inferring: AbsorbedInference, losses: Losses) -> Details:
    fit = inferring.fit
    within = inferring.within
    types = fit.dataset.encoder.types
    inferred = inferring.infer()
    if isinstance(inferred.found, Inference):
        inferred.found.spread = _spread(fit, inferring, inferred.found)
    names = [spell_term(term, types if inferring.are_reported else None) for term in fit.spec.absorbed]
    gave_way = [place for place in fit.base.active.tolist() if within.is_absorbed[place]]
    sizes = [float(shares @ (own - shares @ own) ** 2) ** 0.5 for own, shares in fit.effects]
    nonzero = len(within.solution.kept) + inferring.level_dof - 1
    return Details(
        replace(fit.estimate, fold=fit.base),
        fit.base.columns.names,
        within.fold.rows,
        inferred,
        None if isinstance(inferred.found, Inference) and len(names) == 1 else lambda: fit.validation[2],
        [Candidate("ols", None, None, None, nonzero, finite(losses.validated[0]), finite(losses.standard_error))],
        [*_notes(fit, names, gave_way), *inference_notes(inferred.found, within.spread)],
        sorted([*gave_way, *unestimated(fit.estimate)]),
        [
            Effect(spell_term(term, types), size, None)
            for term, size in zip(fit.spec.absorbed, sizes, strict=True)
            if size
        ],
        list(_records(fit, names, inferring.sizes)),
        has_intercept=inferring.are_reported,
    )


def _records(fit: AbsorbedFit, names: list[str], sizes: list[int]) -> Iterator[Absorbed]:
    for name, size, term, levels, (_, shares) in zip(
        names, sizes, fit.panel.terms, fit.levels, fit.effects, strict=True
    ):
        yield Absorbed(name, size, term.labels(levels if size == len(levels) else list(compress(levels, shares))))


def _notes(fit: AbsorbedFit, names: list[str], gave_way: list[int]) -> Iterator[str]:
    if fit.panel.unplaced:
        yield f"Left out {count(fit.panel.unplaced, 'row')} with gaps in {listing(names)}."
    if fit.panel.singletons:
        yield f"Left out {count(fit.panel.singletons, 'row')} alone in a level (singletons), as they fit exactly."
    if gave_way:
        columns = listing([fit.base.columns.names[place] for place in gave_way], 20)
        which = f"it never varies within the levels of {names[0]}" if len(names) == 1 else f"{listing(names)} absorb it"
        yield f"No estimate, as {which}: {columns}."


def _spread(fit: AbsorbedFit, inferring: AbsorbedInference, inference: Inference) -> Linear:
    """With one category, a fitted mean also has the variance of its level's own. With more, that part is unknown."""
    if len(fit.spec.absorbed) > 1:
        return inference.spread
    within = fit.within
    root = inferring.root
    factor = (
        root * (inference.residual_variance / within.fold.weight) ** 0.5
        if inferring.robust is None
        else root @ inferring.robust.factor
    )
    function = fit.base.transform.function(np.pad(factor, ((0, 0), (0, 1))), 0.0)
    own = np.column_stack(
        [within.effects[:, :-1] @ -factor, np.sqrt(inference.residual_variance * within.system.inverse)]
    )
    return fit.with_levels(function, within.by_term(own))
