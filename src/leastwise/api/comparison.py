"""Compare formulas and methods on the same rows and folds."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.api.assembly import build_model
from leastwise.api.call import as_python, spell_call
from leastwise.api.families import with_family
from leastwise.api.job import Job, Statement, without_absorbed
from leastwise.api.model import Model
from leastwise.api.options import Options
from leastwise.api.pipeline import choose, read
from leastwise.designs.expressions import untransformed
from leastwise.designs.spec import gap_policy
from leastwise.errors import OptionError
from leastwise.families import GAUSSIAN
from leastwise.fitters.method import pooled, standard_error
from leastwise.formula import spell
from leastwise.results.comparison import Entry, Standings
from leastwise.selection.methods import read_method
from leastwise.selection.search import Selection
from leastwise.selection.smooth import SmoothSelection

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
    job, gaps = Job(data, options), gap_policy(options.missing)
    chosen = [job.with_cluster(method) for method in stated]
    targets = [job.target(formula) for formula in formulas]

    def state() -> list[Statement]:
        return with_family(
            job,
            _of_one_target([without_absorbed(job.statement(target, gaps), "compare") for target in targets]),
            chosen,
        )

    dataset, statements = read(job, state, keeps=True, screens=True)

    if not dataset.splits and not (dataset.partition.scheme == "loo" and dataset.storage.counts[0] > 1):
        raise OptionError("Every row is in one fold, so nothing can be compared. Use more rows or other folds.")
    entries: list[Entry] = []
    best: tuple[int, Selection | SmoothSelection, Statement] | None = None
    for statement in statements:
        for method in chosen:
            selection, _ = choose(dataset, statement, method, options.settings, as_given=True)
            entries.append(_entry(selection, statement))
            if best is None or entries[-1].loss < np.nan_to_num(entries[best[0]].loss, nan=np.inf):
                best = len(entries) - 1, selection, statement
    assert best is not None
    winner, selection, statement = best
    arguments = [as_python(data, "data"), repr(formulas), as_python([method or "auto" for method in stated], "methods")]
    model = build_model(selection, statement, spell_call("compare", arguments, options) + ".best", job)
    return Comparison(entries, winner, model, spell(untransformed(statement.spec.outcome)))


def _of_one_target(statements: list[Statement]) -> list[Statement]:
    targets = dict.fromkeys(spell(untransformed(statement.spec.outcome)) for statement in statements)
    if len(targets) > 1:
        raise OptionError(f"The formulas predict different things ({', '.join(targets)}). Give them one target.")
    return statements


def _entry(selection: Selection | SmoothSelection, statement: Statement) -> Entry:
    """Errors are in the target's own units, so that formulas which transform it can be compared with the others."""
    target = statement.spec.outcome
    if statement.spec.family != GAUSSIAN:
        return _glm_entry(selection, statement)
    if isinstance(selection, SmoothSelection):
        name = "smooth" if selection.plain is None else "discover"
        train, losses, weights, _ = selection.errors_in_own_units()
    elif target == untransformed(target):
        name, weights = selection.method.name, selection.curve.weights
        train, losses = selection.estimate.loss[0], selection.curve.losses[:, [selection.place]]
    else:
        name, (train, losses, weights, _) = selection.method.name, selection.errors_in_own_units()
    held_out, error = pooled(losses, weights)[0], standard_error(losses, weights)[0]
    return Entry(statement.formula, name, float(train), float(held_out), float(error))


def _glm_entry(selection: Selection | SmoothSelection, statement: Statement) -> Entry:
    if isinstance(selection, SmoothSelection):
        name, metrics = "smooth" if selection.plain is None else "discover", selection.metrics()
        error = standard_error(*selection.losses()[1:])[0]
    else:
        name, error = selection.method.name, selection.curve.standard_error()[selection.place]
        metrics = selection.fitter.metrics(selection.estimate, selection.curve, selection.place)
    train, held_out, deviance, cv_deviance = (
        np.nan if (value := metrics[key]) is None else value
        for key in ("train_rmse", "cv_rmse", "deviance", "cv_deviance")
    )
    return Entry(statement.formula, name, train**2, held_out**2, float(error), deviance, cv_deviance)
