"""How the prediction moves as one or two variables change. The plots and `Model.curve` both take their numbers here.

Other variables stand at their averages in `s` terms, and at typical values in any other term.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from leastwise.designs.smooth import Margin, variable_values
from leastwise.formula import spell
from leastwise.formula.terms import DatePart
from leastwise.inference.tests import quantile
from leastwise.report.effects.parts import (
    Panel,
    Part,
    is_calendar,
    level_columns,
    margin_column,
    margin_name,
    margins_by_name,
    parts_using,
    total,
    variable_factors,
    variables,
)
from leastwise.report.effects.sweeps import Sweep, from_margin, from_rows
from leastwise.report.links import unbounded_columns
from leastwise.report.rows.reading import PlottedRows
from leastwise.report.rows.sampling import tried_at
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats
from leastwise.tables.excerpt import Excerpt
from leastwise.tables.source import slices

MOST_LINES = 7
NORMAL_95 = 1.959963984540054
SPREAD_ROWS = 1_000
"""At a time, since the spread of a row has a number for each coefficient."""


class EffectShape(NamedTuple):
    along: Sweep
    across: Sweep | None
    values: Floats
    """A row for each value of `across`: the change from the average row's prediction, on the fitted scale."""
    reach: Floats
    """Of the 95% band, on each side of `values`. NaN where there is none."""
    holds_others: bool

    def only(self, places: np.ndarray) -> "EffectShape":
        return self._replace(along=self.along.only(places), values=self.values[:, places], reach=self.reach[:, places])


def needs_rows(model: FittedModel, panel: Panel) -> bool:
    """A model records the range of a variable only if an `s` term uses it."""
    return not set(_names(panel)) <= set(margins_by_name(model))


def shape(model: FittedModel, rows: PlottedRows | None, panel: Panel) -> EffectShape:
    """Laid out for a picture: the variable with more values runs along it.

    The other keeps a few values, for lines. In a smooth model, two with many ordered values keep them for a heat map.
    """
    sweeps = _sweeps(model, rows, panel)
    varied = (sweeps[name] for name in panel.varied)
    along, *rest = sorted(varied, key=lambda each: (len(each) <= MOST_LINES, not each.continuous, -len(each)))
    across = rest[0] if rest else None
    if across is not None and (model.method != "smooth" or "levels" in (along.kind, across.kind)):
        across = across.typical(MOST_LINES)
    return _evaluate(model, rows, panel, sweeps, along, across)


def shape_as_asked(model: FittedModel, rows: PlottedRows | None, panel: Panel) -> EffectShape:
    """Along the first variable, at every level of the second or at a few values of a number."""
    sweeps = _sweeps(model, rows, panel)
    along, *rest = (sweeps[name] for name in panel.varied)
    across = rest[0] if rest else None
    if across is not None and across.continuous:
        across = across.typical(MOST_LINES)
    return _evaluate(model, rows, panel, sweeps, along, across)


def main_effect(model: FittedModel, margin: Margin) -> EffectShape:
    """One `s` term of one variable, straight from the record."""
    sweep = from_margin(margin, model.predictor.function)
    at = _margin_values(model, margin, sweep, _frame(None, [sweep]))
    effect, error = (_read(margin, table, at)[None] for table in (margin.effect, margin.error))
    return EffectShape(sweep, None, effect, NORMAL_95 * error, False)


def _names(panel: Panel) -> list[str]:
    return list(dict.fromkeys([*panel.varied, *(name for part in panel.parts for name in variables(part))]))


def _sweeps(model: FittedModel, rows: PlottedRows | None, panel: Panel) -> dict[str, Sweep]:
    function, margins, coded = model.predictor.function, margins_by_name(model), level_columns(model)
    factors = variable_factors(model)
    in_parts, sweeps = {name for part in panel.parts for name in variables(part)}, {}
    for name in _names(panel):
        if name in margins:
            sweeps[name] = from_margin(margins[name][0], function, name in in_parts, name in coded)
        else:
            assert rows is not None
            variable = factor if isinstance(factor := factors.get(name), DatePart) else name
            sweeps[name] = from_rows(variable, function, rows.sample, rows.tally)
    return sweeps


def _evaluate(
    model: FittedModel,
    rows: PlottedRows | None,
    panel: Panel,
    sweeps: dict[str, Sweep],
    along: Sweep,
    across: Sweep | None,
) -> EffectShape:
    held = [sweep.typical(1) for name, sweep in sweeps.items() if name not in panel.varied]
    grid = _crossed([along, *held] if across is None else [across, along, *held])
    frame = _frame(rows, grid)
    values, reach = _smooth_terms(model, {each.name: each for each in grid if each.name in panel.varied}, frame)
    if panel.parts:
        evaluator, parts = model.predictor.evaluator, [_own_calendar(part) for part in panel.parts]
        if rows is not None and needs_rows(model, panel):
            usual = _average(model, panel.parts, rows.sample.frame, rows.sample.weights)
            reach = _least_squares_reach(model, rows, panel, frame)
        else:  # the variables' shares stand in for the rows
            whole = _crossed([*(sweeps[name] for name in panel.varied), *held])
            weights = np.prod([each.weights for each in whole[: len(panel.varied)]], axis=0)
            usual, reach = _average(model, parts, _frame(None, whole), weights), np.full(frame.rows, np.nan)
        values = values + total(parts, frame, evaluator) - usual
    return EffectShape(along, across, values.reshape(-1, len(along)), reach.reshape(-1, len(along)), bool(held))


def _crossed(sweeps: Sequence[Sweep]) -> list[Sweep]:
    """Every combination of their values, with the last changing fastest."""
    places = np.meshgrid(*(np.arange(len(sweep)) for sweep in sweeps), indexing="ij", copy=False)
    return [sweep.only(own.ravel()) for sweep, own in zip(sweeps, places, strict=True)]


def _frame(rows: PlottedRows | None, grid: Sequence[Sweep]) -> Excerpt:
    columns = {each.name: column for each in grid if (column := each.as_column()) is not None}
    levels = {each.name: each.codes for each in grid if each.codes is not None}
    on_clock = {each.name: columns[each.name] for each in grid if each.counted and each.name in columns}
    frame = Excerpt(len(grid[0]), {}, levels)
    if rows is not None:
        frame = tried_at(rows.sample.frame, frame.rows, on_clock, levels)
    frame.values = columns | frame.values
    return frame


def _own_calendar(part: Part) -> Part:
    """The term with each part of the calendar read from a column of its own, so that it can vary alone."""
    term = tuple(DatePart(spell(f), f.part) if isinstance(f, DatePart) and is_calendar(f) else f for f in part.term)
    return msgspec.structs.replace(part, term=term)


def _average(model: FittedModel, parts: Sequence[Part], frame: Excerpt, weights: Floats) -> Floats:
    """Of the terms' total, over the rows where it is defined."""
    summed, weight = np.zeros(()), 0.0
    for batch in slices(frame, SPREAD_ROWS):
        values = total(parts, batch, model.predictor.evaluator)
        defined = np.isfinite(values.reshape(batch.rows, -1)).all(axis=1)
        own = weights[batch.start : batch.start + batch.rows][defined]
        summed, weight = summed + own @ values[defined], weight + own.sum()
    return summed / (weight or 1.0)


def _least_squares_reach(model: FittedModel, rows: PlottedRows, panel: Panel, frame: Excerpt) -> Floats:
    """The curve is a contrast of coefficients, so the same contrast of the spread's functions gives its variance."""
    if (inference := model.account.inference) is None or set(panel.varied) & set(unbounded_columns(model)):
        return np.full(frame.rows, np.nan)
    terms = {part.term for part in panel.parts}
    if any(part.term in terms for part in model.absorbed_parts):
        return np.full(frame.rows, np.nan)  # the covariances of absorbed effects are not kept
    parts = [part for part in parts_using(inference.spread, panel.varied) if part.term in terms]
    usual = _average(model, parts, rows.sample.frame, rows.sample.weights)
    parts = [_own_calendar(part) for part in parts]
    contrasts = (total(parts, batch, model.predictor.evaluator) - usual for batch in slices(frame, SPREAD_ROWS))
    return quantile(0.975, inference.dof) * np.concatenate([np.linalg.norm(each, axis=1) for each in contrasts])


def _smooth_terms(model: FittedModel, varied: dict[str, Sweep], frame: Excerpt) -> tuple[Floats, Floats]:
    """Their sum, and its band's reach. A model keeps the uncertainty of each main effect, but not of their sums."""
    smooth, unknown = model.predictor.function.linear.smooth, np.full(frame.rows, np.nan)
    places = [place for place, margin in enumerate(smooth.margins if smooth else ()) if margin_name(margin) in varied]
    if smooth is None or not places:
        return np.zeros(frame.rows), unknown
    own = smooth.only(places)
    at = np.array([_margin_values(model, margin, varied[margin_name(margin)], frame) for margin in own.margins])
    if len(places) > 1 or len(varied) > 1:
        return own.at(at), unknown
    (margin,) = own.margins
    return _read(margin, margin.effect, at[0]), NORMAL_95 * _read(margin, margin.error, at[0])


def _margin_values(model: FittedModel, margin: Margin, sweep: Sweep, frame: Excerpt) -> Floats:
    if margin_column(margin) is None and sweep.numbers is not None:
        return sweep.numbers
    unused = np.zeros(frame.rows, dtype=bool)
    return variable_values(margin.variable, margin.places, frame, model.predictor.evaluator, str, unused)


def _read(margin: Margin, table: Floats, at: Floats) -> Floats:
    """A table over the margin's slots, at these values."""
    knots = margin.knots if len(margin.knots) else np.arange(len(table) - 1)
    return np.where(np.isnan(at), table[-1], np.interp(at, knots, table[:-1]))
