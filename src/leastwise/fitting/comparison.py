"""Compare formulas and methods on the same rows and folds."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leastwise.errors import OptionError
from leastwise.features.expressions import untransformed
from leastwise.fitting.call import as_python, spell_call
from leastwise.fitting.fit import automatic, context, with_cluster
from leastwise.fitting.options import Options
from leastwise.fitting.preparation import Job
from leastwise.formula import spell
from leastwise.model.assembly import build_model
from leastwise.model.estimate import estimate
from leastwise.model.model import Model
from leastwise.selection.methods import read_method
from leastwise.selection.search import Search, pooled, standard_error

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Entry(NamedTuple):
    formula: str
    method: str
    train_mse: float
    cv_mse: float
    cv_se: float


@dataclass(repr=False, eq=False)
class Comparison:
    entries: list[Entry]
    """In the order given, with errors in the target's own units."""
    winner: int
    best: Model
    target: str

    @property
    def table(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.entries, list(Entry._fields), orient="row").fill_nan(None)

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
    job = Job(data, options)
    chosen = [method and with_cluster(job, method) for method in stated]
    statements = [job.state(formula) for formula in formulas]
    targets = {untransformed(own.design.target): None for own in statements if own.design.target is not None}
    if len(targets) > 1:
        raise OptionError(
            f"The formulas predict different things ({', '.join(map(spell, targets))}). Give them one target."
        )
    policy: Any = "fill" if options.missing == "auto" else options.missing
    study = job.study(statements, policy)
    arguments = [as_python(data, "data"), repr(formulas), as_python([method or "auto" for method in stated], "methods")]
    call = spell_call("compare", arguments, options) + ".best"
    entries: list[Entry] = []
    best: Any = None
    for statement in statements:
        search = Search(study, statement.design, options.settings, options.progress)
        if not len(search.weights):
            raise OptionError("Every row is in one fold, so nothing can be compared. Use more rows or other folds.")
        for method in chosen:
            curves = search.curves([method] if method else automatic(search))
            curve, place = search.choose(curves)
            if statement.design.target in targets:
                train_mse, errors = estimate(search, curve, place).mse, curve.errors[:, [place]]
            else:
                train_mse, errors = search.errors_in_own_units(curve, place)
            figures = (float(figure(errors, search.weights)[0]) for figure in (pooled, standard_error))
            entries.append(Entry(statement.formula, curve.family.method.name, float(train_mse), *figures))
            if best is None or entries[-1].cv_mse < np.nan_to_num(entries[best[0]].cv_mse, nan=np.inf):
                best = (
                    len(entries) - 1,
                    search,
                    curves,
                    (curve, place),
                    context(job, statement, policy, call),
                )
    return Comparison(entries, best[0], build_model(*best[1:]), spell(next(iter(targets))))
