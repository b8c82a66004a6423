"""One row's reasons, as steps from the base to its prediction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.designs.expressions import untransformed
from leastwise.errors import DataError, OptionError, count
from leastwise.families import BINOMIAL
from leastwise.report.effects.values import GAP, as_dates
from leastwise.report.names import told_apart
from leastwise.report.palette import BLUE, FAINT, INK, ORANGE
from leastwise.report.plots import style
from leastwise.report.scales import scale_of
from leastwise.report.wording import figure, joined, outcome, own_target
from leastwise.results.fitted import FittedModel
from leastwise.tables import spell_level
from leastwise.tables.source import Batch

MOST_STEPS = 9
EXAMPLE = 0.9
"""The report explains the row at this quantile of the predictions."""


def plot_row(model: FittedModel, data: Any, ax: Axes | None) -> Figure:
    if data is None:
        raise OptionError('"row" explains one row. Pass it as data=, such as a dict of single values.')
    batches = model.predictor.batches(model.predictor.open(data))
    rows = [batch for batch, _, _ in batches if batch.rows]
    if len(rows) != 1 or rows[0].rows != 1:
        found = count(sum(batch.rows for batch in rows), "row")
        raise OptionError(f'"row" explains one row, and data= has {found}. Pass just one, or use model.explain.')
    return draw_row(style.axes(ax), model, rows[0])


def example_row(model: FittedModel, data: Any) -> Batch | None:
    """One with a high prediction, among the kept rows or the first of `data`."""
    rows = model.measured.rows
    if data is None and rows is None:
        return None
    batch = rows.table if rows and data is None else model.predictor.open(data).head()
    fitted = model.function.whole.apply_leniently(batch, model.predictor.evaluator)[0]
    if model.function.classes:  # a fairly close call says most
        fitted = -np.ptp(np.sort(fitted, axis=1)[:, -2:], axis=1)
    order = np.argsort(fitted, kind="stable")[: np.count_nonzero(~np.isnan(fitted))]
    return batch.slice(place := int(order[int(EXAMPLE * len(order))]), place + 1) if len(order) else None


def _cell(model: FittedModel, row: Batch, name: str) -> str:
    kind = model.function.types[name].kind
    if kind == "category":
        codes, names, _ = row.codes(name)
        return GAP if codes[0] < 0 else names[codes[0]]
    value = row.clock(name)[0]
    if np.isnan(value):
        return GAP
    if kind == "date":
        return np.datetime_as_string(as_dates(row.clock(name)), "m" if value % 1 else "D")[0].replace("T", " ")
    if kind == "boolean":
        return spell_level(bool(value))
    return figure(value) if value % 1 or abs(value) >= 1e5 else f"{value:.0f}"


def draw_row(ax: Axes, model: FittedModel, row: Batch) -> Figure:
    function = model.function
    scores = np.atleast_1d(function.whole.apply_leniently(row, model.predictor.evaluator)[0][0])
    if np.isnan(scores).any():
        raise DataError("This row has no prediction, so there is nothing to explain. Check its gaps.")
    signs = dict(zip(np.argsort(-scores, kind="stable").tolist(), (1, -1), strict=False))  # against any runner-up
    base = total = 0.0
    amounts: dict[str, float] = {}
    sources: dict[str, list[str]] = {}
    for place, sign in signs.items():
        shapley = model.by_class[place].measured.shapley
        base += sign * shapley.base
        total += sign * scores[place]
        sources |= shapley.columns
        for name, value in zip(shapley.names, shapley.of(row)[:, 0], strict=True):
            amounts[name] = amounts.get(name, 0.0) + sign * value
    values = np.array(list(amounts.values()))
    order = np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values)]
    shown = order if len(order) <= MOST_STEPS + 1 else order[:MOST_STEPS]
    variables = [list(amounts)[place] for place in shown]
    columns = (own if len(own := sources[name]) <= 2 else [] for name in variables)
    cells = [", ".join(_cell(model, row, name) for name in own) for own in columns]
    names = [joined(" = ", *pair) for pair in zip(told_apart(variables, 24), told_apart(cells, 16), strict=True)]
    steps = values[shown]
    if len(shown) < len(order):
        names.append(count(len(order) - len(shown), "other"))
        steps = np.append(steps, values[order[len(shown) :]].sum())

    ends = base + np.cumsum(np.append(0.0, steps))
    places = np.arange(len(ends))
    ax.barh(places[1:], steps, 0.62, ends[:-1], color=np.where(steps < 0, ORANGE, BLUE))
    ax.vlines(ends, places, places + 1, color=FAINT, lw=0.8)
    ax.plot([base, total], [0, len(ends)], "o", color=INK, ms=5)
    ax.use_sticky_edges = False

    def predicted(fitted: float, digits: int = 4) -> str:
        to_own_units = BINOMIAL.mean if function.classes else function.predictions
        return figure(to_own_units(np.array([fitted])).item(), digits)

    style.column(ax, [predicted(base), *map(scale_of(model).slope, steps), predicted(total)])
    ax.locator_params("x", nbins=3)
    if function.family.link.multiplies or function.target != untransformed(function.target):
        ax.xaxis.set_major_formatter(lambda fitted, _: predicted(fitted, 2))
    style.name_rows(ax, ["base", *names, "prediction"], 44)
    target = outcome(model, own_target(model))
    steps_are = f"steps multiply {scale_of(model).multiplied}" if function.family.link.multiplies else ""
    x = target if model.positive is None else f"Chance of {target}"
    if function.classes:
        x = "Chance of {}, were it that or {}".format(*(function.classes[place] for place in signs))
        steps_are = "steps multiply the odds between the two likeliest classes"
    return style.finish(ax, "Why this prediction", x, "", steps_are)
