"""Put a model together from a finished selection."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from leastwise.api.call import without_folders
from leastwise.api.families import positive_class
from leastwise.api.job import Job, Statement
from leastwise.api.model import Model
from leastwise.api.notes import Particulars
from leastwise.api.plain_account import plain_account
from leastwise.api.smooth_account import smooth_account
from leastwise.data.dataset import Dataset
from leastwise.designs.encoder import Encoder
from leastwise.designs.expressions import untransformed
from leastwise.designs.linear import CodedPart, DerivedPart, Linear
from leastwise.designs.spec import Spec, categories, has_levels
from leastwise.errors import ConvergenceWarning, OptionError, warn
from leastwise.families import GAUSSIAN
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.glm.fitter import GLM
from leastwise.fitters.least_squares.fitter import LeastSquares
from leastwise.fitters.method import pooled
from leastwise.fitters.scoring import Errors, Metrics, score_functions
from leastwise.formula import columns_of
from leastwise.formula.terms import FUNCTIONS, Call, walk
from leastwise.inference.diagnosis import LEAK, leak_warning, perfect_classifiers
from leastwise.inference.errors import needs_rows
from leastwise.inference.estimability import null_vector, undetermined
from leastwise.inference.glm import separation_warning
from leastwise.inference.variables import VariableEffects
from leastwise.results.fitted import Explanation
from leastwise.results.prediction import Predictor
from leastwise.results.record import Choice, Function
from leastwise.runtime.arrays import Floats
from leastwise.selection.search import Selection
from leastwise.selection.smooth import SmoothSelection
from leastwise.solvers.problem import Gram
from leastwise.tables.names import ArrayNames, ArrayTypes
from leastwise.tables.source import Source

LAZY_COLUMNS = 64
"""Up to this size, the account is worked out when first asked for. Above it, that would keep large moments alive."""
NOT_CONVERGED = (
    "The fit did not converge, so its coefficients are not the optimum. A term outside s() may separate the target: "
    "move it inside, or remove it."
)
LACKED_DIGITS = (
    "Columns are nearly dependent or the fit is nearly exact, and the last digits would need the rows, "
    "which a scan does not hold. Fit on the data itself to get them."
)


def build_model(selection: Selection | SmoothSelection, statement: Statement, call: str, job: Job | None) -> Model:
    """A model of a scan has no `job`."""
    dataset, source = selection.fitter.dataset, job.source if job else None
    if isinstance(selection, Selection):
        estimate, method = selection.estimate, selection.method
        linear, setting = estimate.function(), method.setting(selection.curve.grid, selection.place)
        reported = np.append(estimate.intercept, estimate.coef)
        if estimate.information is not None:
            reported[estimate.information.unbounded] = np.nan
        choice = Choice(method.name, *setting, reported[1:], None if np.isnan(reported[0]) else float(reported[0]))
        is_small = isinstance(estimate.fold.problem, Gram) and dataset.encoder.size <= LAZY_COLUMNS
        lazy = is_small and not needs_rows(method) and statement.spec.family == GAUSSIAN
    else:
        (linear, reported), lazy = selection.fitter.function(selection.validated.estimate), False
        choice = Choice("smooth", None, None, None, reported[1:], float(reported[0]))
        if source is None or not isinstance(source.names, ArrayNames):  # by position, columns found idle must stay
            statement = replace(statement, spec=selection.spec)
    function = function_of(linear, statement, dataset, source)
    null = selection.null if isinstance(selection, SmoothSelection) else None
    null = selection.fitter.null if isinstance(selection.fitter, GLM) else null
    if job is not None and null is not None and null.blocks.is_binary:
        function.positive = positive_class(job, function.target)
    if isinstance(selection, Selection) and selection.by_name and selection.method.unpenalised:
        function.undetermined = _undetermined(selection.estimate)
    predictor = Predictor(function, dataset.encoder.evaluator.functions)
    explain = partial(_explain, selection, _particulars(selection, statement, call, job, predictor), function.linear)
    selector = dataset.rows("")[1] if dataset.has_rows else None
    return Model(predictor.function, choice, explain if lazy else explain(), predictor.functions, source, selector)


def _undetermined(estimate: Estimate) -> Linear | None:
    fold, solution = estimate.fold, estimate.solution
    if solution is None or not (
        solution.dependencies or any(len(categories(span.term)) > 1 for span in fold.columns.spans)
    ):
        return None
    return undetermined(fold.transform.function(null_vector(fold, solution), 0.0))


def _explain(selection: Selection | SmoothSelection, particulars: Particulars, linear: Linear) -> Explanation:
    dataset = selection.fitter.dataset
    with dataset.quiet_blas():
        if isinstance(selection, Selection):
            account, estimate = plain_account(selection, particulars), selection.estimate
        else:
            account, estimate = smooth_account(selection, particulars), selection.unpenalised()
        complete = dataset.kept is not None and dataset.kept.table.rows == account.metrics["rows"]
        return Explanation(
            account,
            VariableEffects(
                linear, account.term_effects, estimate, dataset.kept, complete, selection.fitter.spec.family == GAUSSIAN
            ),
        )


def function_of(linear: Linear, statement: Statement, dataset: Dataset, source: Source | None) -> Function:
    encoder = dataset.encoder
    spec, evaluator = statement.spec, encoder.evaluator
    if spec.gaps != "fill":
        linear.plain.gap = np.full(len(linear.plain.gap), np.nan)
    target, inputs, linear = spec.outcome, spec.inputs(), msgspec.structs.replace(linear, offset=spec.offset)
    if source is not None and not isinstance(inputs, ArrayNames):  # an array is matched in the table's order
        places = {name: place for place, name in enumerate(source.names)}
        inputs = sorted(inputs, key=places.__getitem__)
    types = evaluator.types
    input_types = ArrayTypes(len(inputs)) if isinstance(inputs, ArrayNames) else {name: types[name] for name in inputs}
    target_types = {} if statement.vector_target else {name: types[name] for name in columns_of(target)}
    nodes = walk((*spec.targets, *spec.factors)) if evaluator.functions else ()
    called = {node.function for node in nodes if isinstance(node, Call)}
    own_functions = sorted(called.difference(FUNCTIONS))
    given = target, target_types, input_types, own_functions, spec.gaps, evaluator.bases, linear
    function = Function(*given, _ranges(linear, inputs, encoder), spec.family.name, spec.family.parameters)
    function.gap_shares = _gap_shares(linear, inputs, dataset)
    function.target_range = encoder.target_ranges.get(untransformed(target)) if dataset.has_rows else None
    return function


def _gap_shares(linear: Linear, inputs: Sequence[str], dataset: Dataset) -> Floats:
    """How often each input was missing, or was in a term that was."""
    encoder = dataset.encoder
    rows = dataset.storage.counts.sum() + encoder.left_out["gaps"]
    shares = np.full(len(inputs), encoder.left_out["gaps in the array"] / rows)
    found = [(name, count / rows) for name, count in encoder.gap_counts()]
    for margin in linear.smooth.margins if linear.smooth else ():
        found += [(name, margin.shares[-1]) for name in columns_of(margin.variable)]
    places = {name: place for place, name in enumerate(inputs)} if found else {}
    for name, share in found:
        if name in places:
            shares[places[name]] = max(shares[places[name]], share)
    return shares


def _ranges(linear: Linear, inputs: Sequence[str], encoder: Encoder) -> Floats | None:
    """For the inputs that are read as numbers and have an effect."""
    if isinstance(inputs, ArrayNames) and inputs == linear.plain.names == encoder.plain and not linear.derived:
        return np.where(linear.plain.coef != 0, encoder.ranges[:, : len(inputs)], np.nan)
    parts: list[DerivedPart | CodedPart] = [*linear.derived, *linear.coded]
    factors = [factor for part in parts if part.coef.any() for factor in part.term]
    factors += [margin.variable for margin in (linear.smooth.margins if linear.smooth else ())]
    used = {name for factor in factors if not has_levels(factor) for name in columns_of(factor)}
    used.update(compress(linear.plain.names, linear.plain.coef))
    return np.array([encoder.range_of(name) if name in used else (np.nan, np.nan) for name in inputs]).reshape(-1, 2).T


def _warn(selection: Selection | SmoothSelection, statement: Statement) -> list[str]:
    """Issue the warnings that put the whole fit in doubt, and give them."""
    plain = selection if isinstance(selection, Selection) else selection.plain
    warnings = []
    is_unsuspected = statement.uses_dot and not any(warning.startswith(LEAK) for warning in statement.warnings)
    if plain and is_unsuspected and (names := perfect_classifiers(plain.estimate)):
        warnings.append(leak_warning(names))
    if isinstance(selection, Selection) and selection.estimate.separated:
        warnings.append(separation_warning(selection.estimate, selection.curve.grid.only([selection.place])))
    for warning in warnings:
        warn(warning)
    if isinstance(selection, Selection):
        missed = next(filter(None, (*selection.curve.warnings, selection.estimate.path.warning)), None)
    else:
        missed = None if selection.fitter.converged else NOT_CONVERGED
    if missed:
        warn(missed, ConvergenceWarning)
    return [*warnings, missed] if missed else warnings


def _particulars(
    selection: Selection | SmoothSelection, statement: Statement, call: str, job: Job | None, predictor: Predictor
) -> Particulars:
    fitter, target, warnings = selection.fitter, predictor.function.target, _warn(selection, statement)
    own_units = selection.errors_in_own_units if fitter.dataset.has_rows and target != untransformed(target) else None
    test_loss = None
    if isinstance(selection, Selection) and isinstance(fitter, LeastSquares) and fitter.dataset.partition.has_test:
        test_loss = fitter.test_loss(selection.estimate)
    return particulars_of(fitter.dataset, fitter.spec, statement, call, job, predictor, warnings, own_units, test_loss)


def particulars_of(
    dataset: Dataset,
    spec: Spec,
    statement: Statement,
    call: str,
    job: Job | None,
    predictor: Predictor,
    warnings: list[str],
    own_units: Callable[[], Errors] | None,
    test_loss: float | None = None,
) -> Particulars:
    """This much is settled at once, since it warns or reads rows. `test_loss` may be known from the moments."""
    weights = job.weights if job and isinstance(job.options.weights, str) else statement.weights
    source = job and job.source
    notes = [*(without_folders(source.notes, source.paths) if source else ()), *statement.notes]
    for warning in statement.warnings:
        warn(warning)
    if dataset.lacked_digits:
        warn(LACKED_DIGITS)
        notes.insert(0, LACKED_DIGITS)
    test = partial(_test_metrics, dataset, spec, job and job.options.test, weights, predictor)
    metrics: Metrics = test(own_units=False) if test_loss is None else {"test_rmse": math.sqrt(test_loss)}
    if own_units is not None:
        errors = own_units()
        squares = {"train": errors.train, "cv": pooled(errors.losses, errors.weights)[0], "baseline": errors.baseline}
        metrics |= {f"own_{name}_rmse": math.sqrt(mse) if math.isfinite(mse) else None for name, mse in squares.items()}
        metrics["own_test_rmse"] = test(own_units=True)["test_rmse"]
    return Particulars(statement.formula, call, notes, [*statement.warnings, *warnings], weights, metrics)


def _test_metrics(
    dataset: Dataset, spec: Spec, test: Any, weights: str | None, predictor: Predictor, own_units: bool
) -> Metrics:
    function, found = predictor.function, dict[str, float | None]()
    if (cell := dataset.partition.test_cell) is not None:
        tests = [(msgspec.structs.replace(function.linear, offset=None), [cell])]
        (squares,), (deviance,), (weight,), _, ranking = score_functions(dataset, spec, tests, own_units, True)
        found = {"rmse": math.sqrt(squares / weight), "deviance": float(deviance / weight), "auc": ranking.auc()}
    elif test is not None and function.target_types:
        found = predictor.score(test, fitted_scale=not own_units and function.family == GAUSSIAN, weights=weights)
    elif test is not None:
        if not (isinstance(test, tuple) and len(test) == 2):
            raise OptionError("With a separate target vector, other test data is a pair: test=(X_test, y_test).")
        found = predictor.score(*test)
    return {f"test_{name}": found.get(name) for name in function.family.metrics}
