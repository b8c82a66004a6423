"""Put a model together from a finished search."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.errors import ConvergenceWarning, OptionError, warn
from leastwise.features.columns import NUMBER
from leastwise.features.design import Design
from leastwise.features.selector import Policy
from leastwise.formula import columns_of
from leastwise.formula.terms import FUNCTIONS, Call, walk
from leastwise.model import notes
from leastwise.model.estimate import Estimate, estimate
from leastwise.model.inference import Undefined, check_defined, infer, is_exact, residual_dof
from leastwise.model.model import Model
from leastwise.model.prediction import Predictor
from leastwise.model.record import Account, Candidate, Choice, Effect, Function, Trail
from leastwise.runtime.arrays import EPS
from leastwise.runtime.threads import quiet_blas
from leastwise.selection.methods import OLS, PCR, Penalised, Projected
from leastwise.selection.search import Curve, Search
from leastwise.solvers.problem import Path
from leastwise.tables.names import ArrayNames, ArrayTypes
from leastwise.tables.source import ColumnType, Source

LAZY_COLUMNS = 64
"""Up to this size, the account is worked out when first asked for. Above it, that would keep large moments alive."""
TRAIL_TERMS = 40


@dataclass
class Context:
    """What a model should know of the call that made it."""

    formula: str
    call: str
    policy: Policy
    notes: Sequence[str]
    uses_dot: bool = False
    vector_target: bool = False
    source: Source | None = None
    test_error: Callable[[Predictor], float] | None = None


def build_model(search: Search, curves: list[Curve], chosen: tuple[Curve, int], context: Context) -> Model:
    with quiet_blas(search.study.route.work()):
        return _model(search, curves, chosen, context)


def _model(search: Search, curves: list[Curve], chosen: tuple[Curve, int], context: Context) -> Model:
    curve, place = chosen
    found, method = estimate(search, curve, place), curve.family.method
    evaluator = found.training.columns.encoding.recipe.evaluator
    function = _function(found, evaluator.types, context)
    choice = Choice(*_setting(curve, place), found.coef, found.intercept)
    doubts = [*curve.problems[:1], *([found.path.problem] if found.path.problem and not curve.problems else [])]
    for doubt in doubts:
        warn(doubt, ConvergenceWarning)
    cautions = [leak] if context.uses_dot and (leak := notes.leak_warning(search, found)) else []
    if search.study.lacked_digits:
        cautions.append(
            "Columns are nearly dependent or the fit is nearly exact, and the last digits would need the rows, "
            "which a scan does not hold. Fit on the data itself to get them."
        )
    for caution in cautions:
        warn(caution)
    test_rmse = _test_rmse(found, function, context)

    def account() -> Account:
        return _account(search, curves, chosen, found, context, test_rmse, cautions + doubts)

    needs_rows = isinstance(method, OLS) and (method.se != "classical" or method.cluster is not None)
    lazy = found.candidates.direct and found.training.columns.encoding.size <= LAZY_COLUMNS and not needs_rows
    return Model(function, choice, account if lazy else account(), evaluator.functions, context.source)


def _setting(curve: Curve, place: int) -> tuple[str, float | None, float | None, int | None]:
    family, value = curve.family, float(curve.family.values[place])
    alpha = value if isinstance(family.method, Penalised) else None
    return family.method.name, alpha, family.l1_ratio, int(value) if isinstance(family.method, Projected) else None


def _function(found: Estimate, types: Mapping[str, ColumnType], context: Context) -> Function:
    training = found.training
    design: Design = training.columns.design
    assert design.target is not None
    linear = training.predictor(found.stable, np.sum(training.intercept_drift(found.path)))
    if context.policy != "fill":
        linear.plain.gap = np.full(len(linear.plain.gap), np.nan)
    inputs = design.inputs()
    if context.source is not None and not isinstance(inputs, ArrayNames):  # an array is matched in the table's order
        places = {name: place for place, name in enumerate(context.source.names)}
        inputs = sorted(inputs, key=places.__getitem__)
    own_types = ArrayTypes(len(inputs)) if isinstance(inputs, ArrayNames) else {name: types[name] for name in inputs}
    target_types = {} if context.vector_target else {name: types[name] for name in columns_of(design.target)}
    evaluator = training.columns.encoding.recipe.evaluator
    nodes = walk((design.target, *design.products))
    used = sorted({node.function for node in nodes if isinstance(node, Call)} - set(FUNCTIONS))
    return Function(design.target, target_types, own_types, used, context.policy, evaluator.bases, linear)


def _test_rmse(found: Estimate, function: Function, context: Context) -> float | None:
    route, cell = found.candidates.route, found.candidates.study.partition.test_cell
    if context.test_error is not None:
        return context.test_error(Predictor(function, route.encoding.recipe.evaluator.functions))
    if cell is None:
        return None
    if not route.counts[cell]:
        raise OptionError("The test fraction holds no usable row. Raise it, or leave out test.")
    errors, _ = route.squared_errors(*found.training.residual_vectors(found.path), [cell])
    return math.sqrt(errors[0] / route.raw_sums([cell])[len(route.shift)])


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _account(
    search: Search,
    curves: list[Curve],
    chosen: tuple[Curve, int],
    found: Estimate,
    context: Context,
    test_rmse: float | None,
    cautions: list[str],
) -> Account:
    (curve, place), training = chosen, found.training
    columns, method, spread = training.columns, curve.family.method, training.problem.spread
    cv_rmse, train_rmse = _number(math.sqrt(curve.mse()[place])), math.sqrt(found.mse)
    metrics: dict[str, Any] = {
        "rows": training.statistics.rows,
        "r2": 1 - found.mse / spread if spread else None,
        "train_rmse": train_rmse,
        "cv_rmse": cv_rmse,
        "baseline_rmse": math.sqrt(search.baseline if len(search.weights) else training.statistics.variance[-1]),
        "test_rmse": test_rmse,
    }
    lines = [*cautions, *context.notes, *notes.data_notes(columns), *notes.rank_notes(found)]
    lines += notes.validation_notes(search, columns, train_rmse, cv_rmse if cv_rmse is not None else test_rmse)
    if isinstance(method, PCR):
        lines += notes.component_note(curve, search.baseline)
    if isinstance(method, OLS):
        metrics |= _likelihood(found)
    inference = reason = None
    try:
        check_defined(found, method)
        assert isinstance(method, OLS)
        inference, overall = infer(found, method)
        metrics |= {"f_statistic": overall.statistic, "f_p_value": overall.p_value}
        if not inference.testable:
            lines.append("The fit is exact to rounding, so t statistics, p-values, AIC and BIC are undefined.")
    except Undefined as undefined:
        reason = str(undefined)
        if isinstance(method, OLS) or not spread:
            lines.append(
                reason if spread else "The target is constant, so R², standard errors and tests are undefined."
            )
    metrics = {name: value if value is None or name == "rows" else float(value) for name, value in metrics.items()}
    path = [candidate for each in curves for candidate in _candidates(each)]
    validation = _validation(search)
    return Account(
        context.formula,
        context.call,
        validation,
        columns.design.intercept,
        columns.names,
        metrics,
        lines,
        path,
        _effects(found),
        _trail(curve),
        found.path.trace,
        inference,
        reason,
    )


def _likelihood(found: Estimate) -> dict[str, float | None]:
    """Figures that count OLS's degrees of freedom. AIC and BIC count the coefficients, and not the variance."""
    figures: dict[str, float | None] = dict.fromkeys(
        ("residual_sd", "adj_r2", "f_statistic", "f_p_value", "aic", "bic")
    )
    training = found.training
    rows, weight, spread = training.statistics.rows, training.statistics.weight, training.problem.spread
    intercept = training.columns.design.intercept
    dof = residual_dof(found) if found.solution else rows - int(np.count_nonzero(training.scale)) - intercept
    if dof > 0:
        figures["residual_sd"] = math.sqrt(found.mse * weight / dof)
        figures["adj_r2"] = 1 - found.mse / spread * (rows - intercept) / dof if spread else None
        if not is_exact(found):
            deviance = (
                rows * (math.log(2 * math.pi * found.mse * weight / rows) + 1) - training.columns.encoding.log_weights
            )
            figures |= {"aic": deviance + 2 * (rows - dof), "bic": deviance + math.log(rows) * (rows - dof)}
    return figures


def _candidates(curve: Curve) -> Iterator[Candidate]:
    figures = np.count_nonzero(curve.path.coef, axis=0).tolist(), curve.mse().tolist(), curve.standard_error().tolist()
    for place, (nonzero, mse, error) in enumerate(zip(*figures, strict=True)):
        yield Candidate(*_setting(curve, place), nonzero, _number(mse), _number(error))


def _validation(search: Search) -> str | None:
    partition, splits = search.study.partition, len(search.weights)
    if not splits:
        return None
    column = "".join(partition.columns)
    return {
        "loo": "leave-one-out validation",
        "groups": f"{splits}-fold validation by {column}",
        "time": f"validation on {notes.count(splits, 'later period')} of {column}",
    }.get(partition.scheme, f"{splits}-fold validation")


def _effects(found: Estimate) -> list[Effect]:
    training = found.training
    columns, statistics = training.columns, training.statistics
    own = training.spread_out(*training.unscaled(found.path))[:, 0]
    variances = np.bincount(columns.term, own**2 * statistics.variance[:-1], columns.term_count)
    slopes: list[float | None] = [None] * columns.term_count
    for place in np.flatnonzero(columns.role == NUMBER).tolist():
        slopes[columns.term[place]] = float(found.coef[place])
    for span in (span for span in columns.spans if span.at.stop - span.at.start > 1):
        coef = np.zeros(columns.count)
        np.divide(own[span.at], training.scale[span.at], out=coef[span.at], where=training.scale[span.at] > 0)
        mean = 0.0 if columns.design.intercept else statistics.level[span.at] @ own[span.at]
        together = training.for_solver(coef) @ training.problem.times(training.for_solver(coef)) - mean**2
        variances[span.index] += together - own[span.at] ** 2 @ statistics.variance[span.at]
        slopes[span.index] = None
    sizes = np.sqrt(np.maximum(variances, 0.0))
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > EPS * sizes.max(initial=0.0))].tolist()
    return [Effect(columns.term_names[term], float(sizes[term]), slopes[term]) for term in ranked]


def _trail(curve: Curve) -> Trail | None:
    if len(curve.family.values) < 2:
        return None
    whole, path = curve.whole, curve.path
    largest = np.argsort(-np.abs(path.coef).mean(axis=1), kind="stable")[:TRAIL_TERMS]
    support = whole.unscaled(Path(path.support[largest], path.coef[largest]))[0]
    return Trail(curve.family.values, [whole.columns.names[column] for column in support], path.coef[largest])
