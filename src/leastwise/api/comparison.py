"""Compare formulas and methods on the same rows and folds."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.api.assembly import build_model
from leastwise.api.call import as_python, spell_call
from leastwise.api.families import with_family
from leastwise.api.model import Model
from leastwise.api.options import Options
from leastwise.api.pipeline import read
from leastwise.api.request import ModelStatement, Request, without_absorbed
from leastwise.designs.expressions import untransformed
from leastwise.designs.spec import gap_policy
from leastwise.errors import OptionError
from leastwise.families import Family
from leastwise.fitters.method import pooled, standard_error
from leastwise.formula import spell
from leastwise.results.comparison import Entry, Standings
from leastwise.routes.choice import fit_route, with_family_settled
from leastwise.routes.result import Result
from leastwise.selection.methods import Discover, read_method

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Comparison(Standings):
    """What `lw.compare` returns."""

    best: Model

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        from leastwise.report.plots.comparison import plot_comparison

        return plot_comparison(self, ax)

    def __repr__(self) -> str:
        from leastwise.report.summary import summarise_comparison

        return summarise_comparison(self)

    def _repr_html_(self) -> str:
        from leastwise.report.notebook import comparison_html

        return comparison_html(self)


def compare(data: Any, formulas: str | Sequence[str], methods: Any = "auto", **keywords: Any) -> Comparison:
    """Validate every formula with every method, from one pass. It takes the keyword arguments of `fit`."""
    if "method" in keywords and methods == "auto":
        methods = keywords.pop("method")
    known = [field.name for field in fields(Options)]
    for name in (name for name in keywords if name not in known):
        raise OptionError(f"compare has no argument {name!r}. It takes methods, {', '.join(known)}.")
    options = Options(**keywords)
    formulas = [formulas] if isinstance(formulas, str) else list(formulas)
    stated = [read_method(method) for method in (methods if isinstance(methods, list | tuple) else [methods])]
    if not formulas or not stated or options.cv is None:
        raise OptionError("compare needs at least one formula, one method, and a cv to compare them by.")
    request = Request(data, options)
    gaps = gap_policy(options.missing)
    chosen = [request.resolved(method) for method in stated]
    targets = [request.target(formula) for formula in formulas]

    request.searches = any(target.bare for target in targets) or any(isinstance(each, Discover) for each in chosen)

    def state() -> list[ModelStatement]:
        return with_family(
            request,
            _of_one_target([without_absorbed(request.statement(target, gaps), "compare") for target in targets]),
            chosen,
        )

    dataset, statements = read(request, state, keeps=True, screens=True)

    if not dataset.splits and not (dataset.partition.scheme == "loo" and dataset.storage.counts[0] > 1):
        raise OptionError("Every row is in one fold, so nothing can be compared. Use more rows or other folds.")
    contenders = [(statement, method) for statement in statements for method in chosen]
    entries: list[Entry] = []
    winner = 0

    def best_in(family: Family) -> Result:
        """All are fitted in one family, so that their deviances can be compared. Only the best result is kept."""
        nonlocal winner
        entries.clear()
        for statement, method in contenders:
            spec = statement.spec.in_family(family)
            result = fit_route(dataset, spec, method, options.settings, statement.bare, as_given=True)
            entries.append(_entry(result, statement))
            if len(entries) == 1 or entries[-1].loss < np.nan_to_num(entries[winner].loss, nan=np.inf):
                winner = len(entries) - 1
                best = result
        return best

    result = with_family_settled(statements[0].spec.family, best_in)
    statement = contenders[winner][0]
    arguments = [as_python(data, "data"), repr(formulas), as_python([method or "auto" for method in stated], "methods")]
    call = spell_call("compare", arguments, options) + ".best"
    model = build_model(result, statement, call, options.settings.standardize, request)
    return Comparison(entries, winner, model, spell(untransformed(statement.spec.outcome)))


def _of_one_target(statements: list[ModelStatement]) -> list[ModelStatement]:
    targets = dict.fromkeys(spell(untransformed(statement.spec.outcome)) for statement in statements)
    if len(targets) > 1:
        raise OptionError(f"The formulas predict different things ({', '.join(targets)}). Give them one target.")
    return statements


def _entry(result: Result, statement: ModelStatement) -> Entry:
    """Errors are in the target's own units, so that formulas which transform it can be compared with the others."""
    if result.spec.outcome != untransformed(result.spec.outcome):
        train, sums, weights, _ = result.errors_in_own_units()
        held_out = pooled(sums, weights)[0]
        error = standard_error(sums, weights)[0]
        return Entry(statement.formula, result.method, float(train), float(held_out), float(error))
    losses = result.losses()
    deviances, squares = np.column_stack([losses.training, losses.validated]).tolist()
    shown = deviances if "deviance" in result.spec.family.metrics else (None, None)
    return Entry(statement.formula, result.method, squares[0], squares[1], losses.standard_error, *shown)
