"""Fit one model."""

from dataclasses import replace
from typing import Any

from leastwise.api.assembly import build_model
from leastwise.api.call import as_python, spell_call
from leastwise.api.families import confirmed, with_family
from leastwise.api.job import Job
from leastwise.api.model import Model
from leastwise.api.options import FOLDS, INTERCEPT, SEED, Options
from leastwise.api.pipeline import choose, read
from leastwise.api.scan import Scan
from leastwise.data.storage import Need
from leastwise.designs.expressions import Functions
from leastwise.designs.spec import gap_policy
from leastwise.errors import OptionError
from leastwise.selection.methods import Discover, names_method, read_method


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
    target: a formula such as "log(y) ~ poly(x, 3) + g", a vector, or a column's name, which has features found.
    method: "auto", "ols", "ridge", "lasso", "elastic_net", "pcr", "pls", "mle", "smooth", "discover", or one with
        settings, such as `Lasso(0.1)`.
    family: "auto", "gaussian", "binomial", "poisson", "gamma" or `Tweedie(power)`. "auto" is binomial for yes and no.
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
        job, arguments = None, ["scan", *(f"method={spelt}" for spelt in spelt_method)]
        dataset, statement = data.dataset(options, chosen), data.statement(options)
    else:
        job, arguments = Job(data, options), [as_python(data, "data"), as_python(target, "y"), *spelt_method]
        chosen, wanted = job.with_cluster(chosen), job.target(target)
        for_inference = chosen is not None and chosen.unpenalised
        gaps, statement_of = gap_policy(missing, for_inference), job.statement
        need: Need = "gram" if for_inference else "either"
        dataset, statements = read(
            job,
            lambda: with_family(job, [statement_of(wanted, gaps)], [chosen]),
            need,
            keeps=isinstance(chosen, Discover) or None,
        )
        (statement,) = confirmed(job, dataset, statements, [chosen])
    selection, notes = choose(dataset, statement, chosen, options.settings)
    statement = replace(statement, notes=[*statement.notes, *notes]) if notes else statement
    return build_model(selection, statement, spell_call("fit", arguments, options), job)
