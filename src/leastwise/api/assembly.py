"""Put a model together from a finished selection."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.api.call import without_folders
from leastwise.api.job import Job, Statement
from leastwise.api.model import Model
from leastwise.api.notes import data_notes, validation_words
from leastwise.api.smooth_account import smooth_account
from leastwise.data.dataset import Dataset
from leastwise.designs.evaluator import Evaluator
from leastwise.designs.linear import Linear
from leastwise.designs.selector import Selector
from leastwise.errors import ConvergenceWarning, OptionError, warn
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.method import Curve
from leastwise.formula import as_typed, columns_of
from leastwise.formula.terms import FUNCTIONS, Call, walk
from leastwise.inference.diagnosis import leak_warning, rank_notes, validation_notes
from leastwise.inference.effects import term_effects
from leastwise.inference.ols import infer, needs_rows
from leastwise.results.prediction import Predictor
from leastwise.results.record import Account, Candidate, Choice, Function, Trail
from leastwise.runtime.arrays import Floats
from leastwise.selection.search import Selection
from leastwise.selection.smooth import SmoothSelection
from leastwise.solvers.problem import Gram
from leastwise.tables.names import ArrayNames, ArrayTypes
from leastwise.tables.source import Source

LAZY_COLUMNS = 64
"""Up to this size, the account is worked out when first asked for. Above it, that would keep large moments alive."""
TRAIL_TERMS = 40
LACKED_DIGITS = (
    "Columns are nearly dependent or the fit is nearly exact, and the last digits would need the rows, "
    "which a scan does not hold. Fit on the data itself to get them."
)


def build_model(selection: Selection | SmoothSelection, statement: Statement, call: str, job: Job | None) -> Model:
    """A model of a scan has no `job`."""
    if isinstance(selection, SmoothSelection):
        return _smooth_model(selection, statement, call, job)
    fitter, estimate, method = selection.fitter, selection.estimate, selection.method
    source, evaluator = job.source if job else None, fitter.dataset.encoder.evaluator
    function = _function(estimate.function(), statement, evaluator, source)
    setting = method.setting(selection.curve.grid, selection.place)
    choice = Choice(method.name, *setting, estimate.coef[:, 0], float(estimate.intercept[0]))
    notes = _warn(selection, statement) + _reading_notes(statement, source)
    test_loss = fitter.test_loss(estimate) if fitter.dataset.partition.has_test else None
    test_rmse = _test_rmse(test_loss, job, Predictor(function, evaluator.functions))

    account = partial(_account, selection, statement.formula, call, notes, test_rmse, _weights_column(job))
    is_small = isinstance(estimate.fold.problem, Gram) and fitter.dataset.encoder.size <= LAZY_COLUMNS
    lazy = is_small and not needs_rows(method)
    return Model(
        function, choice, account if lazy else account(), evaluator.functions, source, _selector(fitter.dataset)
    )


def _smooth_model(selection: SmoothSelection, statement: Statement, call: str, job: Job | None) -> Model:
    fitter, spec, source = selection.fitter, selection.spec, job.source if job else None
    evaluator, (linear, reported) = fitter.dataset.encoder.evaluator, fitter.function(selection.validated.estimate)
    by_position = source is not None and isinstance(source.names, ArrayNames)  # so columns found idle must stay
    function = _function(linear, statement if by_position else replace(statement, spec=spec), evaluator, source)
    choice = Choice("smooth", None, None, None, reported[1:], float(reported[0]))
    formula, notes, tried = statement.formula, _reading_notes(statement, source), []
    if (plain := selection.plain) is not None:
        terms = [as_typed(term, evaluator.types) for term in spec.smooths]
        formula = f"{as_typed(spec.targets[0], evaluator.types)} ~ {' + '.join(terms) or 1}"
        tried = [candidate for curve in plain.curves for candidate in _candidates(curve)]
        if statement.uses_dot and (leak := leak_warning(plain.fitter, plain.estimate)):
            warn(leak)
            notes.insert(0, leak)
    test_loss = fitter.test_loss(linear) if fitter.dataset.partition.has_test else None
    test_rmse = _test_rmse(test_loss, job, Predictor(function, evaluator.functions))
    account = smooth_account(selection, formula, call, notes, tried, test_rmse)
    account.weights = _weights_column(job)
    return Model(function, choice, account, evaluator.functions, source, _selector(fitter.dataset))


def _weights_column(job: Job | None) -> str | None:
    return job.weights if job and isinstance(job.options.weights, str) else None


def _selector(dataset: Dataset) -> Selector | None:
    return dataset.rows("")[1] if dataset.has_rows else None


def _reading_notes(statement: Statement, source: Source | None) -> list[str]:
    return [*(without_folders(source.notes, source.paths) if source else ()), *statement.notes]


def _function(linear: Linear, statement: Statement, evaluator: Evaluator, source: Source | None) -> Function:
    spec = statement.spec
    if spec.gaps != "fill":
        linear.plain.gap = np.full(len(linear.plain.gap), np.nan)
    (target,), inputs = spec.targets, spec.inputs()
    if source is not None and not isinstance(inputs, ArrayNames):  # an array is matched in the table's order
        places = {name: place for place, name in enumerate(source.names)}
        inputs = sorted(inputs, key=places.__getitem__)
    types = evaluator.types
    input_types = ArrayTypes(len(inputs)) if isinstance(inputs, ArrayNames) else {name: types[name] for name in inputs}
    target_types = {} if statement.vector_target else {name: types[name] for name in columns_of(target)}
    nodes = walk((target, *spec.factors)) if evaluator.functions else ()
    called = {node.function for node in nodes if isinstance(node, Call)}
    own_functions = sorted(called.difference(FUNCTIONS))
    return Function(target, target_types, input_types, own_functions, spec.gaps, evaluator.bases, linear)


def _warn(selection: Selection, statement: Statement) -> list[str]:
    """Issue the fit's warnings, and give them to be kept as notes."""
    fitter, estimate = selection.fitter, selection.estimate
    unconverged = [warning for warning in (*selection.curve.warnings, estimate.path.warning) if warning][:1]
    for warning in unconverged:
        warn(warning, ConvergenceWarning)
    cautions = [leak] if statement.uses_dot and (leak := leak_warning(fitter, estimate)) else []
    if fitter.dataset.lacked_digits:
        cautions.append(LACKED_DIGITS)
    for caution in cautions:
        warn(caution)
    return cautions + unconverged


def _test_rmse(loss_on_fraction: float | None, job: Job | None, predictor: Predictor) -> float | None:
    if loss_on_fraction is not None:
        return math.sqrt(loss_on_fraction)
    if job is None or job.options.test is None:
        return None
    test, weights = job.options.test, _weights_column(job)
    if predictor.function.target_types:
        return predictor.score(test, fitted_scale=True, weights=weights)["rmse"]
    if not (isinstance(test, tuple) and len(test) == 2):
        raise OptionError("With a separate target vector, other test data is a pair: test=(X_test, y_test).")
    return predictor.score(*test)["rmse"]


def _account(
    selection: Selection, formula: str, call: str, notes: list[str], test_rmse: float | None, weights: str | None
) -> Account:
    fitter, curve, estimate, method = selection.fitter, selection.curve, selection.estimate, selection.method
    fold, train, held_out = estimate.fold, float(estimate.loss[0]), float(curve.mean_loss()[selection.place])
    baseline = fitter.baseline if len(fitter.weights) else float(fold.transform.variance[-1])
    figures = fitter.family.metrics(train, fold.problem.spread, held_out, baseline) | {"test_rmse": test_rmse}
    with fitter.dataset.quiet_blas():
        found, further = infer(fitter.dataset, estimate, method, fitter.settings)
        effects = term_effects(estimate)
        notes = [*notes, *data_notes(fold.columns), *rank_notes(estimate)]
        notes += validation_notes(
            fitter.dataset, fitter.spec, fitter.baseline, math.sqrt(train), figures["cv_rmse"] or test_rmse
        )
        notes += method.notes(curve, fold, fitter.baseline)

    inference, reason = (None, found) if isinstance(found, str) else (found, None)
    if inference is not None and not inference.testable:
        notes.append("The fit is exact to rounding, so t statistics, p-values, AIC and BIC are undefined.")
    elif reason and not fold.problem.spread:
        notes.append("The target is constant, so R², standard errors and tests are undefined.")
    elif reason and method.unpenalised:
        notes.append(reason)
    return Account(
        formula=formula,
        call=call,
        validation=validation_words(fitter.dataset.partition, len(fitter.weights)),
        has_intercept=fitter.spec.intercept,
        terms=fold.columns.names,
        metrics={"rows": fold.rows, **figures, **further},
        notes=notes,
        path=[candidate for each in selection.curves for candidate in _candidates(each)],
        effects=effects,
        trail=_trail(curve, estimate),
        trace=estimate.path.trace,
        inference=inference,
        why_no_inference=reason,
        term_effects=effects,
        weights=weights,
        ridge=_ridge(selection),
    )


def _ridge(selection: Selection) -> Floats | None:
    fold, grid = selection.estimate.fold, selection.curve.grid
    if grid.l1_ratio is None or not (strength := grid.values[selection.place] * (1 - grid.l1_ratio)):
        return None
    shares, diagonal = np.zeros(fold.columns.count), fold.problem.diagonal
    np.divide(strength * fold.penalty(grid.penalty).factor, diagonal, out=shares, where=diagonal > 0)
    return shares if fold.order is None else shares[np.argsort(fold.order)]


def _candidates(curve: Curve) -> Iterator[Candidate]:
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
