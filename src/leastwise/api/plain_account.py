"""What describes a model that was chosen along a grid."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.api.notes import Particulars, data_notes, validation_words
from leastwise.families import GAUSSIAN
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.glm.fitter import GLM
from leastwise.fitters.method import Curve, pooled
from leastwise.inference.diagnosis import overfit_warnings, rank_notes, unestimated, validation_notes
from leastwise.inference.effects import cancelling_variables, term_effects, twin_notes
from leastwise.inference.glm import dispersion_notes
from leastwise.inference.intervals import error_quantiles
from leastwise.inference.ols import infer
from leastwise.inference.records import Inference
from leastwise.inference.verdict import is_steady
from leastwise.results.record import Account, Candidate, Trail
from leastwise.runtime.arrays import Floats
from leastwise.selection.search import Selection

TRAIL_TERMS = 40


def plain_account(selection: Selection, particulars: Particulars) -> Account:
    fitter, curve, estimate, method = selection.fitter, selection.curve, selection.estimate, selection.method
    dataset, fold = fitter.dataset, estimate.fold
    figures = fitter.metrics(estimate, curve, selection.place) | particulars.metrics
    overfit, (found, further, remarks) = overfit_warnings(figures), infer(fitter, estimate, method)
    notes = [*particulars.warnings, *particulars.notes, *data_notes(fold.columns), *rank_notes(estimate)]
    notes += twin_notes(estimate) if curve.grid.l1_ratio == 1 else ()
    notes += [*overfit, *validation_notes(dataset, fitter.spec), *method.notes(curve, fold, fitter.baseline)]

    notes += [*_family_notes(selection), *remarks]

    inference, reason = (None, found) if isinstance(found, str) else (found, None)
    notes += inference_notes(found, fold.problem.spread, method.unpenalised)
    notes += dispersion_notes(fitter.spec, inference.kind, further) if inference else ()
    by_formula = inference is not None and selection.by_name and fitter.spec.family == GAUSSIAN
    is_validated = figures["cv_rmse"] is not None or fitter.spec.family == GAUSSIAN
    validation = validation_words(dataset.partition, len(fitter.weights) * is_validated)
    if validation and isinstance(fitter, GLM):
        validation += fitter.null.scarce_events(fitter.splits)
    return Account(
        formula=particulars.formula,
        call=particulars.call,
        validation=validation,
        has_intercept=fitter.spec.intercept,
        terms=fold.columns.names,
        metrics={"rows": fold.rows, **figures, **further},
        notes=notes,
        path=[candidate for each in selection.curves for candidate in candidates(each)],
        term_effects=(effects := term_effects(estimate)),
        trail=_trail(curve, estimate),
        trace=estimate.path.trace,
        inference=inference,
        why_no_inference=reason,
        warnings=[*particulars.warnings, *overfit],
        steady_gain=is_steady(curve.losses[:, selection.place], fitter.baseline_losses),
        held_out_rows=dataset.tested_rows(fitter.splits),
        cancelling=cancelling_variables(estimate, effects),
        error_quantiles=None if by_formula else error_quantiles(selection.held_out()),
        unestimated=list(unestimated(estimate)),
        weights=particulars.weights,
        standardized=fitter.settings.standardize,
        ridge=_ridge(selection),
    )


def inference_notes(found: Inference | str, spread: float, unpenalised: bool) -> list[str]:
    if not isinstance(found, str):
        return (
            []
            if found.testable
            else ["The fit is exact to rounding, so t statistics, p-values, AIC and BIC are undefined."]
        )
    if not spread:
        return ["The target is constant, so R², standard errors and tests are undefined."]
    return [found] if unpenalised else []


def _family_notes(selection: Selection) -> Iterator[str]:
    fitter = selection.fitter
    if fitter.unvalidated:
        yield f"{fitter.unvalidated} So there is no held-out error."
    elif fitter.splits and not np.isfinite(selection.curve.mean_loss()[selection.place]):
        yield "Under separation, in all the rows or in a fold, there is no held-out error. A penalised method has one."
    elif selection.skipped:
        yield f"The unpenalised fit was skipped: {selection.skipped}."


def _ridge(selection: Selection) -> Floats | None:
    fold, grid = selection.estimate.fold, selection.curve.grid
    if grid.l1_ratio is None or not (strength := grid.values[selection.place] * (1 - grid.l1_ratio)):
        return None
    shares, diagonal = np.zeros(fold.columns.count), fold.problem.diagonal
    np.divide(strength * fold.penalty(grid.penalty).factor, diagonal, out=shares, where=diagonal > 0)
    return shares if fold.order is None else shares[np.argsort(fold.order)]


def candidates(curve: Curve) -> Iterator[Candidate]:
    method, nonzero = curve.grid.method, np.count_nonzero(curve.path.coef, axis=0).tolist()
    losses, squares = (
        curve.mean_loss().tolist(),
        None if curve.squares is None else pooled(curve.squares, curve.weights),
    )
    for place, (loss, error) in enumerate(zip(losses, curve.standard_error().tolist(), strict=True)):
        figures = (loss, error, math.nan) if squares is None else (float(squares[place]), error, loss)
        mse, se, deviance = (figure if math.isfinite(figure) else None for figure in figures)
        yield Candidate(method.name, *method.setting(curve.grid, place), nonzero[place], mse, se, deviance)


def _trail(curve: Curve, estimate: Estimate) -> Trail | None:
    if len(curve.grid.values) < 2:
        return None
    largest = np.argsort(-np.abs(curve.path.coef).mean(axis=1), kind="stable")[:TRAIL_TERMS]
    names = [estimate.fold.columns.names[column] for column in estimate.fold.support(curve.path)[largest]]
    return Trail(curve.grid.values, names, curve.path.coef[largest])
