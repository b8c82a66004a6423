"""Fit one model."""

from typing import Any

from leastwise.api.assembly import build_model
from leastwise.api.call import as_python, spell_call
from leastwise.api.families import asks_for_link, with_family
from leastwise.api.model import Model
from leastwise.api.options import FOLDS, INTERCEPT, SEED, Options
from leastwise.api.pipeline import read
from leastwise.api.request import ModelStatement, Request, Target
from leastwise.api.scan import Scan
from leastwise.data.dataset import Dataset
from leastwise.data.storage import Need
from leastwise.designs.expressions import Functions
from leastwise.designs.spec import gap_policy
from leastwise.errors import OptionError
from leastwise.families import Family
from leastwise.fitters.method import Method
from leastwise.routes.choice import fit_route, with_family_settled
from leastwise.routes.result import Result
from leastwise.selection.methods import OLS, Discover, names_method, read_method


def fit(
    data: Any,
    target: Any = None,
    method: Any = "auto",
    *,
    family: Any = "auto",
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
    """Fit a validated model.

    data: a path, glob or list of paths, a `Table`, a frame, a dict of columns, an array, a sparse matrix or a scan.
    target: a formula such as "log(y) ~ poly(x, 3) + g", a vector, a column's name, or "log(y)".
        A target alone also searches for curves and interactions, which "y ~ ." does not.
    method: "auto", "ols", "ridge", "lasso", "elastic_net", "pcr", "pls", "mle", "smooth", "discover", or one with
        settings, such as `Lasso(0.1)`.
    family: "auto", "gaussian", "binomial", "multinomial", "poisson", "negbin", "gamma" or `Tweedie(power)`.
        "auto" is binomial for yes and no, and multinomial for text with more levels.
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
    options = Options(
        weights, cv, seed, test, standardize, intercept, missing, solver, functions, client, progress, family
    )
    if isinstance(data, Scan) and target is not None and not data.predicts(target):
        if method != "auto" or not names_method(target):
            raise OptionError(f"This scan is of {data.formula!r}. Leave out the target, or scan the rows again.")
        method = target
    chosen = read_method(method)
    spelt_method = [as_python(chosen, "method")] if chosen else []
    if isinstance(data, Scan):
        call = spell_call("fit", ["scan", *(f"method={spelt}" for spelt in spelt_method)], options)
        return _model(data.dataset(options, chosen), data.statement(options), chosen, options, call, None)

    request = Request(data, options)
    arguments = [as_python(data, "data"), as_python(target, "y"), *spelt_method]
    chosen = request.resolved(chosen)
    wanted = request.target(target)
    if request.absorbs(wanted):
        chosen = _for_absorbing(request, chosen)
        if isinstance(request.cv, int) and request.cv == 10:  # the usual default, which is not this one's
            arguments.append("cv=10")
    dataset, statement = _read(request, wanted, chosen)
    return _model(dataset, statement, chosen, options, spell_call("fit", arguments, options), request)


def _model(
    dataset: Dataset,
    statement: ModelStatement,
    method: Method | None,
    options: Options,
    call: str,
    request: Request | None,
) -> Model:
    def fit_in(family: Family) -> Result:
        spec = statement.spec.in_family(family)
        return fit_route(dataset, spec, method, options.settings, statement.bare, statement.written)

    result = with_family_settled(statement.spec.family, fit_in)
    return build_model(result, statement, call, options.settings.standardize, request)


def _for_absorbing(request: Request, method: Method | None) -> OLS:
    """The OLS that fits absorbed categories. Such a fit is validated only if `cv` was given."""
    options = request.options
    request.cv = None if "cv" in options.defaulted else request.cv
    if not isinstance(method, OLS | None) or options.solver is not None or asks_for_link(options):
        raise OptionError(
            "Absorbed categories are fitted by OLS alone. Leave out the method, solver and family, "
            "or write the categories as terms, as in y ~ x + C(g)."
        )
    if isinstance(request.cv, str):
        raise OptionError('cv="loo" cannot be used with absorbed categories. Use a number of folds, or leave out cv.')
    return OLS() if method is None else OLS(method.se, method.cluster, method.lags)


def _read(request: Request, target: Target, method: Method | None) -> tuple[Dataset, ModelStatement]:
    options = request.options
    is_unpenalised = method is not None and method.unpenalised
    gaps = gap_policy(options.missing, is_unpenalised)
    may_absorb = (is_unpenalised or (method is None and request.cv is None)) and options.solver is None
    need: Need = "gram" if is_unpenalised else "either"
    request.may_absorb = may_absorb and not isinstance(request.cv, str)

    def state() -> list[ModelStatement]:
        (statement,) = with_family(request, [request.statement(target, gaps)], [method])
        if statement.spec.absorbed and statement.spec.smooths:
            raise OptionError("Absorbed categories need a number target and no s terms. Write them as terms instead.")
        return [statement]

    is_search = isinstance(method, Discover)
    request.searches = is_search or (target.bare and method is None)
    dataset, (statement,) = read(request, state, need, keeps=True, screens=True)
    return dataset, statement
