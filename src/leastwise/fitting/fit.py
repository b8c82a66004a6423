"""Fit one model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from leastwise.errors import OptionError
from leastwise.features.expressions import Functions
from leastwise.features.selector import Policy
from leastwise.fitting.call import as_python, spell_call
from leastwise.fitting.options import FOLDS, INTERCEPT, SEED, Options
from leastwise.fitting.preparation import Job, Statement
from leastwise.fitting.scan import Scan
from leastwise.model.assembly import Context, build_model
from leastwise.model.model import Model
from leastwise.model.prediction import Predictor
from leastwise.selection.methods import AUTO, KINDS, OLS, Method, names_method, read_method
from leastwise.selection.search import Search


def fit(
    data: Any,
    target: Any = None,
    method: Any = "auto",
    *,
    weights: Any = None,
    cv: Any = FOLDS,
    seed: int = SEED,
    test: Any = None,
    standardize: bool = True,
    intercept: bool = INTERCEPT,
    missing: str = "auto",
    solver: Any = None,
    functions: Functions | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Model:
    """Fit a validated linear model.

    data: a path, glob or list of paths, a `Table`, a frame, a dict of columns, an array, a sparse matrix or a scan.
    target: a formula such as "log(y) ~ poly(x, 3) + g", a column's name (short for "name ~ ."), or a vector.
    method: "auto", "ols", "ridge", "lasso", "elastic_net", "pcr", "pls", or one with settings, such as `Lasso(0.1)`.
    weights: precision weights, as a column's name or a vector.
    cv: a number of folds, a vector of fold labels, "loo", `ByGroup`, `ByTime`, or None for no validation.
    test: a fraction of the rows, or other data, that takes no part in fitting or choosing.
    standardize: penalise coefficients on the scale where each number column has variance 1.
    missing: "auto", "fill", "drop" or "error".
    solver: None, or `GradientDescent(...)`.
    functions: your own functions for the formula, by name.
    client: a Dask client whose workers read the rows.
    progress: whether long work shows a bar. By default it does on a terminal.
    """
    options = Options(weights, cv, seed, test, standardize, intercept, missing, solver, functions, client, progress)
    if isinstance(data, Scan):
        return _fit_scan(data, target, method, options)
    chosen = read_method(method)
    job = Job(data, options)
    methods = [with_cluster(job, chosen)] if chosen else []
    statement = job.state(target)
    policy: Any = missing if missing != "auto" else "drop_numbers" if isinstance(chosen, OLS) else "fill"
    study = job.study([statement], policy, wants_gram=isinstance(chosen, OLS))
    search = Search(study, statement.design, options.settings, progress)
    curves = search.curves(methods or automatic(search))
    arguments = [as_python(data, "data"), as_python(target, "y"), *([as_python(chosen, "method")] if chosen else [])]
    call = spell_call("fit", arguments, options)
    return build_model(search, curves, search.choose(curves), context(job, statement, policy, call))


def with_cluster(job: Job, method: Method) -> Method:
    if isinstance(method, OLS) and method.cluster is not None:
        return replace(method, cluster=job.column(method.cluster, "cluster", "it defines the clusters"))
    return method


def automatic(search: Search) -> Sequence[Method]:
    """What "auto" tries. Without validation, or without terms, there is nothing to choose."""
    names: Sequence[str] = AUTO
    if not len(search.weights) or not search.design.terms:
        names = ["ols"]
    elif search.loo is not None and not search.loo.can_refit:
        names = ["ols", "ridge"]
    return [KINDS[name]() for name in names]


def context(job: Job, statement: Statement, policy: Policy, call: str) -> Context:
    options = job.options
    test_error = None if options.test is None or options.test_share else partial(_test_error, job)
    notes = job.notes(statement)
    return Context(
        statement.formula, call, policy, notes, statement.uses_dot, statement.vector_target, job.source, test_error
    )


def _test_error(job: Job, predictor: Predictor) -> float:
    test, weights = job.options.test, job.weights if isinstance(job.options.weights, str) else None
    if isinstance(test, tuple) and len(test) == 2 and not predictor.function.target_types:
        return predictor.score(*test)["rmse"]
    if not predictor.function.target_types:
        raise OptionError("With a separate target vector, other test data is a pair: test=(X_test, y_test).")
    return predictor.score(test, fitted_scale=True, weights=weights)["rmse"]


def _fit_scan(scan: Scan, target: Any, method: Any, options: Options) -> Model:
    if target is not None and not scan.predicts(target):
        if method != "auto" or not names_method(target):
            raise OptionError(f"This scan is of {scan.formula!r}. Leave out the target, or scan the rows again.")
        method = target
    chosen = read_method(method)
    search = Search(scan.study(options, chosen), scan.design_for(options), options.settings, options.progress)
    curves = search.curves([chosen] if chosen else automatic(search))
    call = spell_call("fit", ["scan", *([f"method={as_python(chosen, 'method')}"] if chosen else [])], options)
    found = Context(scan.formula, call, scan.policy, scan.notes, vector_target=scan.vector_target)
    return build_model(search, curves, search.choose(curves), found)
