"""What describes a model that was chosen along a grid."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.api.notes import Particulars, data_notes, validation_words
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.method import Curve
from leastwise.inference.diagnosis import overfit_warnings, rank_notes, validation_notes
from leastwise.inference.effects import cancelling_variables, term_effects, twin_notes
from leastwise.inference.intervals import error_quantiles
from leastwise.inference.ols import infer
from leastwise.inference.verdict import is_steady
from leastwise.results.record import Account, Candidate, Trail
from leastwise.runtime.arrays import Floats
from leastwise.selection.search import Selection

TRAIL_TERMS = 40


def plain_account(selection: Selection, particulars: Particulars) -> Account:
    fitter, curve, estimate, method = selection.fitter, selection.curve, selection.estimate, selection.method
    dataset, fold = fitter.dataset, estimate.fold
    train, held_out = float(estimate.loss[0]), float(curve.mean_loss()[selection.place])
    baseline = fitter.baseline if len(fitter.weights) else float(fold.transform.variance[-1])
    figures = fitter.family.metrics(train, fold.problem.spread, held_out, baseline) | particulars.metrics
    overfit = overfit_warnings(math.sqrt(baseline), math.sqrt(train), figures["cv_rmse"] or figures["test_rmse"])
    found, further = infer(dataset, estimate, method, fitter.settings)
    notes = [*particulars.warnings, *particulars.notes, *data_notes(fold.columns), *rank_notes(estimate)]
    notes += twin_notes(estimate) if curve.grid.l1_ratio == 1 else ()
    notes += [*overfit, *validation_notes(dataset, fitter.spec), *method.notes(curve, fold, fitter.baseline)]

    inference, reason = (None, found) if isinstance(found, str) else (found, None)
    if inference is not None and not inference.testable:
        notes.append("The fit is exact to rounding, so t statistics, p-values, AIC and BIC are undefined.")
    elif reason and not fold.problem.spread:
        notes.append("The target is constant, so R², standard errors and tests are undefined.")
    elif reason and method.unpenalised:
        notes.append(reason)
    by_formula = inference is not None and selection.by_name
    return Account(
        formula=particulars.formula,
        call=particulars.call,
        validation=validation_words(dataset.partition, len(fitter.weights)),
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
        held_out_rows=dataset.tested_rows(dataset.splits),
        cancelling=cancelling_variables(estimate, effects),
        error_quantiles=None if by_formula else error_quantiles(selection.held_out()),
        weights=particulars.weights,
        standardized=fitter.settings.standardize,
        ridge=_ridge(selection),
    )


def _ridge(selection: Selection) -> Floats | None:
    fold, grid = selection.estimate.fold, selection.curve.grid
    if grid.l1_ratio is None or not (strength := grid.values[selection.place] * (1 - grid.l1_ratio)):
        return None
    shares, diagonal = np.zeros(fold.columns.count), fold.problem.diagonal
    np.divide(strength * fold.penalty(grid.penalty).factor, diagonal, out=shares, where=diagonal > 0)
    return shares if fold.order is None else shares[np.argsort(fold.order)]


def candidates(curve: Curve) -> Iterator[Candidate]:
    method, nonzero = curve.grid.method, np.count_nonzero(curve.path.coef, axis=0).tolist()
    for place, figures in enumerate(zip(curve.mean_loss().tolist(), curve.standard_error().tolist(), strict=True)):
        loss, error = (figure if math.isfinite(figure) else None for figure in figures)
        yield Candidate(method.name, *method.setting(curve.grid, place), nonzero[place], loss, error)


def _trail(curve: Curve, estimate: Estimate) -> Trail | None:
    if len(curve.grid.values) < 2:
        return None
    largest = np.argsort(-np.abs(curve.path.coef).mean(axis=1), kind="stable")[:TRAIL_TERMS]
    names = [estimate.fold.columns.names[column] for column in estimate.fold.support(curve.path)[largest]]
    return Trail(curve.grid.values, names, curve.path.coef[largest])
