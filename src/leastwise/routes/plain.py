"""A model whose setting was chosen along a grid: OLS, maximum likelihood, a penalty or a projection."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.designs.linear import Linear
from leastwise.designs.spec import categories
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.method import Grid
from leastwise.formula.terms import Outcome
from leastwise.inference.diagnosis import perfect_classifiers, unestimated
from leastwise.inference.effects import twin_notes
from leastwise.inference.errors import needs_rows
from leastwise.inference.estimability import null_vector, undetermined
from leastwise.inference.glm import dispersion_notes, separation_warning
from leastwise.inference.ols import infer, inference_notes
from leastwise.results.record import Choice, Trail
from leastwise.routes.result import Details, Result, Status, candidates
from leastwise.runtime.arrays import Floats
from leastwise.selection.search import Selection
from leastwise.solvers.problem import Gram

TRAIL_TERMS = 40
LIGHT_COLUMNS = 64


def plain_result(selection: Selection) -> Result:
    fitter = selection.fitter
    estimate = selection.estimate
    method = selection.method
    classes = [(_choice(selection, each), each.function()) for each in estimate.by_predictor]
    has_small_moments = isinstance(estimate.fold.problem, Gram) and fitter.dataset.encoder.size <= LIGHT_COLUMNS
    return Result(
        fitter.dataset,
        fitter.spec,
        *classes[-1],
        Status(
            separation_warning(estimate, _chosen(selection)) if estimate.separated else None,
            next(filter(None, (*selection.curve.warnings, estimate.path.warning)), None),
            perfect_classifiers(estimate),
        ),
        fitter.splits,
        partial(fitter.losses, estimate, selection.curve, selection.place),
        lambda: fitter.errors_in_own_units(_chosen(selection)),
        partial(_details, selection),
        fitter.events,
        fitter.has_classes,
        undetermined=_undetermined(estimate) if selection.by_name and method.unpenalised else None,
        test_loss=fitter.test_loss(estimate),
        is_light=has_small_moments and not needs_rows(method) and estimate.squares is None,
        is_tuned=len(selection.curves) > 1 or len(selection.curve.grid.values) > 1,
        classes=classes if estimate.classes else (),
    )


def _choice(selection: Selection, estimate: Estimate) -> Choice:
    method = selection.method
    reported = np.concatenate([estimate.intercept, estimate.coef], axis=None)
    if estimate.information is not None:
        reported[estimate.information.unbounded] = np.nan
    intercept = None if math.isnan(reported[0]) else float(reported[0])
    return Choice(method.name, *method.setting(selection.curve.grid, selection.place), reported[1:], intercept)


def _chosen(selection: Selection) -> Grid:
    return selection.curve.grid.only([selection.place])


def _undetermined(estimate: Estimate) -> Linear | None:
    fold = estimate.fold
    solution = estimate.solution
    has_cells = any(len(categories(span.term)) > 1 for span in fold.columns.spans)
    if solution is None or not (solution.dependencies or has_cells):
        return None
    return undetermined(fold.transform.function(null_vector(fold, solution), 0.0))


def _details(selection: Selection) -> Details:
    fitter = selection.fitter
    estimate = selection.estimate
    fold = estimate.fold
    by_predictor = infer(fitter, estimate, selection.method)
    inferred = by_predictor[-1]
    notes = list(_notes(selection))
    if selection.method.unpenalised or not fold.problem.spread:
        notes += inference_notes(inferred.found, fold.problem.spread)
    by_formula = False
    if not isinstance(inferred.found, str):
        notes += dispersion_notes(fitter.spec, inferred.found.kind, inferred.metrics)
        by_formula = selection.by_name and estimate.information is None
    details = Details(
        estimate,
        fold.columns.names,
        fold.rows,
        inferred,
        None if by_formula else partial(fitter.held_out, selection.curve, selection.place),
        list(candidates(selection.curves)),
        notes,
        list(unestimated(estimate)),
        has_intercept=fitter.spec.intercept,
        trail=_trail(selection),
        ridge=None if estimate.classes else _ridge(selection),
    )
    pairs = zip(estimate.classes, by_predictor, strict=False)
    return replace(details, classes=[replace(details, estimate=each, inferred=own) for each, own in pairs])


def _notes(selection: Selection) -> Iterator[str]:
    fitter = selection.fitter
    curve = selection.curve
    if curve.grid.l1_ratio == 1 and not selection.estimate.classes:
        yield from twin_notes(selection.estimate)
    yield from selection.method.notes(curve, selection.estimate.fold, fitter.baseline)
    if fitter.why_unusable:
        yield f"{fitter.why_unusable} So there is no held-out error."
    elif np.isnan(curve.losses[:, selection.place]).any():
        yield "Under separation, in all the rows or in a fold, there is no held-out error. A penalised method has one."
    elif selection.skipped:
        yield f"The unpenalised fit was skipped: {selection.skipped}."


def _ridge(selection: Selection) -> Floats | None:
    """What a quadratic penalty adds to each column's diagonal entry of the Gram matrix, as a share of that entry."""
    fold = selection.estimate.fold
    grid = selection.curve.grid
    if grid.l1_ratio is None or not (strength := grid.values[selection.place] * (1 - grid.l1_ratio)):
        return None
    diagonal = fold.problem.diagonal
    shares = np.zeros(fold.columns.count)
    np.divide(strength * fold.penalty(grid.penalty).factor, diagonal, out=shares, where=diagonal > 0)
    return shares if fold.order is None else shares[np.argsort(fold.order)]


def _trail(selection: Selection) -> Trail | None:
    curve = selection.curve
    if len(curve.grid.values) < 2:
        return None
    fold = selection.fitter.whole(selection.method) if selection.estimate.classes else selection.estimate.fold
    largest = np.argsort(-np.abs(curve.path.coef).mean(axis=1), kind="stable")[:TRAIL_TERMS]
    names = [fold.columns.names[column] for column in fold.support(curve.path)[largest]]
    if selection.estimate.classes and isinstance(outcome := selection.fitter.spec.outcome, Outcome):
        places = curve.path.support[largest] // fold.columns.count
        names = [f"{outcome.labels[place]}:{name}" for place, name in zip(places, names, strict=True)]
    return Trail(curve.grid.values, names, curve.path.coef[largest])
