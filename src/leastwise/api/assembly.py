"""Put a model together from a result."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from leastwise.api.account import describe_fit
from leastwise.api.call import without_folders
from leastwise.api.classes import class_labels, positive_class
from leastwise.api.model import Model, model_of
from leastwise.api.request import ModelStatement, Request
from leastwise.data.dataset import Dataset
from leastwise.data.partition import listed_cells
from leastwise.designs.encoder import Encoder
from leastwise.designs.expressions import untransformed
from leastwise.designs.linear import CodedPart, DerivedPart, Linear, all_terms, stacked
from leastwise.designs.selector import Selector
from leastwise.designs.spec import Spec, has_levels
from leastwise.errors import ConvergenceWarning, OptionError, warn
from leastwise.fitters.method import pooled
from leastwise.fitters.scoring import Metrics, score_functions
from leastwise.formula import as_typed, columns_of
from leastwise.formula.terms import FUNCTIONS, Call, Outcome, walk
from leastwise.inference.diagnosis import LEAK, leak_warning
from leastwise.inference.naive import naive_errors
from leastwise.inference.neighbours import neighbours_warning
from leastwise.results.prediction import Predictor
from leastwise.results.record import Function
from leastwise.routes.result import Result, finite
from leastwise.runtime.arrays import Floats
from leastwise.tables.names import ArrayNames, ArrayTypes
from leastwise.tables.source import Source

LACKED_DIGITS = (
    "Columns are nearly dependent or the fit is nearly exact, and the last digits would need the rows, "
    "which a scan does not hold. Fit on the data itself to get them."
)


def build_model(
    result: Result, statement: ModelStatement, call: str, standardized: bool, request: Request | None
) -> Model:
    """Turn a route's result into the `Model` that users hold. A model of a scan has no `request`."""
    dataset = result.dataset
    source = request.source if request else None
    function = _function(result, statement, source)
    if request is not None and result.classes and isinstance(function.target, Outcome):
        function.classes = class_labels(request, function.target)
    elif request is not None and result.has_classes:
        function.positive = positive_class(request, function.target)
    predictor = Predictor(function, dataset.encoder.evaluator.functions)

    warnings = _issue_warnings(result, statement)
    notes = [*(without_folders(source.notes, source.paths) if source else ()), *statement.notes, *result.notes]
    weights = request.weights if request and isinstance(request.options.weights, str) else statement.weights
    metrics = _metrics_from_rows(result, predictor, request and request.options.test, weights)
    naive, which = naive_errors(dataset, result.spec, result.splits)
    metrics |= naive
    if which:
        notes.append(which)
    if dataset.lacked_digits:
        warn(LACKED_DIGITS)
        notes.insert(0, LACKED_DIGITS)
    formula = _found_formula(result) if result.was_discovered else statement.formula
    spreads = list(result.spreads(weights)) if result.spec.family.has_intervals else []
    result = replace(result, spreads=Result.spreads)  # lets go of their sample
    describe = partial(describe_fit, result, formula, call, warnings, notes, metrics, weights, standardized, spreads)
    description = describe if result.is_light else describe()
    model = model_of(function)(function, result.choice, description, predictor.functions, source, _selector(result))
    if request and (test := request.options.test) is not None and dataset.partition.test_cell is None:
        model.test_table = (test, None) if function.target_types else test
    return model


def _selector(result: Result) -> Selector | None:
    """Says which of the source's rows were fitted."""
    dataset = result.dataset
    if result.cells is None:
        return dataset.selector if dataset.has_rows else None
    assignment = replace(dataset.partition, rule=partial(listed_cells, result.cells), test_rule=None, columns=())
    return replace(dataset.selector, assignment=assignment)


def _found_formula(result: Result) -> str:
    spec = result.spec
    types = result.dataset.encoder.types
    terms = [as_typed(term, types) for term in spec.smooths]
    if spec.offset:
        terms.append(f"offset({as_typed(spec.offset, types)})")
    return f"{as_typed(spec.outcome, types)} ~ {' + '.join(terms) or 1}"


def _function(result: Result, statement: ModelStatement, source: Source | None) -> Function:
    """The fitted function, with all that it needs to read new rows."""
    dataset = result.dataset
    encoder = dataset.encoder
    evaluator = encoder.evaluator
    is_by_position = source is not None and isinstance(source.names, ArrayNames)  # then idle columns must stay
    spec = statement.spec.in_family(result.spec.family) if is_by_position else result.spec
    predictors = [msgspec.structs.replace(linear, offset=spec.offset) for linear in result.predictors]
    for linear in predictors if spec.gaps != "fill" else ():
        linear.plain.gap = np.full(len(linear.plain.gap), np.nan)
    linear = all_terms(predictors) if result.classes else predictors[0]
    target = spec.outcome
    inputs = spec.inputs()
    if source is not None and not isinstance(inputs, ArrayNames):  # an array is matched in the table's order
        places = {name: place for place, name in enumerate(source.names)}
        inputs = sorted(inputs, key=places.__getitem__)
    types = evaluator.types
    input_types = ArrayTypes(len(inputs)) if isinstance(inputs, ArrayNames) else {name: types[name] for name in inputs}
    target_types = {} if statement.vector_target else {name: types[name] for name in columns_of(target)}
    nodes = walk((*spec.targets, *spec.factors)) if evaluator.functions else ()
    called = {node.function for node in nodes if isinstance(node, Call)}
    return Function(
        target,
        target_types,
        input_types,
        sorted(called.difference(FUNCTIONS)),
        spec.gaps,
        evaluator.bases,
        predictors,
        _ranges(linear, inputs, encoder),
        spec.family.kind,
        spec.family.parameters,
        floor=result.spec.floor,
        undetermined=result.undetermined,
        gap_shares=_gap_shares(linear, inputs, dataset),
        target_range=encoder.target_ranges.get(untransformed(target))
        if dataset.has_rows and not result.classes
        else None,
    )


def _gap_shares(linear: Linear, inputs: Sequence[str], dataset: Dataset) -> Floats:
    """How often each input was missing, or was in a term that was."""
    encoder = dataset.encoder
    if not (encoder.filled or any(encoder.left_out.values()) or linear.smooth):
        return np.zeros(len(inputs))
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
    """The least and greatest value of each input. NaN for one that is not a number, or has no effect."""
    if isinstance(inputs, ArrayNames) and inputs == linear.plain.names == encoder.plain and not linear.derived:
        return np.where(linear.plain.coef != 0, encoder.ranges[:, : len(inputs)], np.nan)
    parts: list[DerivedPart | CodedPart] = [*linear.derived, *linear.coded]
    factors = [factor for part in parts if part.coef.any() for factor in part.term]
    factors += [margin.variable for margin in (linear.smooth.margins if linear.smooth else ())]
    used = {name for factor in factors if not has_levels(factor) for name in columns_of(factor)}
    used.update(compress(linear.plain.names, linear.plain.coef))
    return np.array([encoder.range_of(name) if name in used else (np.nan, np.nan) for name in inputs]).reshape(-1, 2).T


def _issue_warnings(result: Result, statement: ModelStatement) -> list[str]:
    """Warn of what is wrong with the data or puts the whole fit in doubt, and give back the messages."""
    status = result.status
    warnings = list(statement.warnings)
    if statement.uses_dot and status.perfect_terms and not any(warning.startswith(LEAK) for warning in warnings):
        warnings.append(leak_warning(status.perfect_terms))
    if status.separation:
        warnings.append(status.separation)
    if result.splits or result.dataset.partition.scheme == "loo":
        warnings += filter(None, [neighbours_warning(result.dataset, result.spec, stacked(result.predictors))])
    for warning in warnings:
        warn(warning)
    if status.unconverged:
        warn(status.unconverged, ConvergenceWarning)
        warnings.append(status.unconverged)
    return warnings


def _metrics_from_rows(result: Result, predictor: Predictor, test: Any, weights: str | None) -> Metrics:
    """The errors that need another pass: on any test rows, and in the own units of a transformed target."""
    dataset = result.dataset
    target = result.spec.outcome
    on_test = partial(_test_metrics, dataset, result.spec, test, weights, predictor)
    metrics: Metrics = on_test(False) if result.test_loss is None else {"test_rmse": math.sqrt(result.test_loss)}
    if dataset.has_rows and target != untransformed(target) and not (result.spec.absorbed and result.spec.offset):
        errors = result.errors_in_own_units()
        squares = {"train": errors.train, "cv": pooled(errors.losses, errors.weights)[0], "baseline": errors.baseline}
        metrics |= {f"own_{name}_rmse": finite(math.sqrt(mean)) for name, mean in squares.items()}
        metrics["own_test_rmse"] = on_test(True)["test_rmse"]
    return metrics


def _test_metrics(
    dataset: Dataset, spec: Spec, test: Any, weights: str | None, predictor: Predictor, own_units: bool
) -> Metrics:
    function = predictor.function
    found = dict[str, float | None]()
    if (cell := dataset.partition.test_cell) is not None:
        tests = [(stacked([msgspec.structs.replace(each, offset=None) for each in function.predictors]), [cell])]
        (squares,), (deviance,), (weight,), _, ranking, _ = score_functions(dataset, spec, tests, own_units, True)
        found = {"rmse": math.sqrt(squares / weight), "deviance": float(deviance / weight), "auc": ranking.auc()}
    elif test is not None and function.target_types:
        is_transformed = function.target != untransformed(function.target)
        found = predictor.score(test, fitted_scale=is_transformed and not own_units, weights=weights)
    elif test is not None:
        if not (isinstance(test, tuple) and len(test) == 2):
            raise OptionError("With a separate target vector, other test data is a pair: test=(X_test, y_test).")
        found = predictor.score(*test)
    return {f"test_{name}": found.get(name) for name in function.family.metrics}
