"""How the prediction moves as one or two variables change. The plots and `Model.curve` both take their numbers here.

Other variables stand at their averages in `s` terms, and at typical values in any other term.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.designs.levels import calendar_numbers
from leastwise.designs.smooth import Margin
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
    margin_values,
    margins_by_name,
    margins_of,
    parts_using,
    total,
    variable_factors,
    variables,
)
from leastwise.report.effects.sweeps import Sweep, from_margin, from_rows
from leastwise.report.rows.reading import PlottedRows
from leastwise.report.rows.sampling import tried_at
from leastwise.report.rows.tally import number_keys
from leastwise.report.wording import unbounded_columns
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
    own: Floats
    """The part of `values` that belongs to a repeated value alone, and not to its neighbours."""

    def only(self, places: np.ndarray) -> "EffectShape":
        values, reach, own = (each[:, places] for each in (self.values, self.reach, self.own))
        return self._replace(along=self.along.only(places), values=values, reach=reach, own=own)


def needs_rows(model: FittedModel, panel: Panel) -> bool:
    """A model records the range of a variable only if an `s` term uses it."""
    return not {*panel.varied, *variables(*panel.parts)} <= margins_by_name(model).keys()


def shape(model: FittedModel, rows: PlottedRows | None, panel: Panel, as_asked: bool = False) -> EffectShape:
    """Laid out for a picture, or else `as_asked`: along the first variable, at every level of the second."""
    sweeps = _sweeps(model, rows, panel, as_asked or len(panel.varied) == 1)
    varied = [sweeps.pop(name) for name in panel.varied]
    held = [sweep.typical(1) for sweep in sweeps.values()]
    if as_asked:
        along, *rest = varied
        rest = [each.typical(MOST_LINES) if each.continuous else each for each in rest]
    else:
        along, *rest = _for_picture(model, varied)
    grid = _crossed([*rest, along, *held])
    frame = _frame(rows, grid)
    values, reach, own = _smooth_terms(
        model, {each.name: each for each in grid if each.name in panel.varied}, frame, as_asked
    )
    if panel.parts:
        parts = _own_calendars(panel.parts)
        if rows is not None and needs_rows(model, panel):
            usual = _average(model, panel.parts, rows.sample.frame, rows.sample.weights)
            reach = _least_squares_reach(model, rows, panel, frame)
        else:  # the variables' shares stand in for the rows
            whole = _crossed(varied + held)
            weights = np.prod([each.weights for each in whole[: len(varied)]], axis=0)
            usual = _average(model, parts, _frame(None, whole), weights)
            reach = np.nan
        values = values + total(parts, frame, model.predictor.evaluator) - usual
    values = values.reshape(-1, len(along))
    return EffectShape(
        along, rest[0] if rest else None, values, np.resize(reach, values.shape), bool(held), own.reshape(values.shape)
    )


def _for_picture(model: FittedModel, varied: list[Sweep]) -> list[Sweep]:
    """The variable with more values comes first, to run along the axis. The other keeps a few values, for lines.

    In a smooth model, two with many ordered values keep them all, for a heat map.
    """
    along, *rest = sorted(varied, key=lambda each: (len(each) <= MOST_LINES, not each.continuous, -len(each)))
    if model.method != "smooth" or any(each.kind == "levels" for each in varied):
        rest = [each.typical(MOST_LINES) for each in rest]
    return [along, *rest]


def main_effect(model: FittedModel, margin: Margin) -> tuple[Sweep, Floats, Floats]:
    """One `s` term of one variable, straight from the record: its values, their effects and its band's reach."""
    sweep = from_margin(margin, model.function)
    return sweep, *_read(margin, _margin_values(model, margin, sweep, _frame(None, [sweep])))


def _sweeps(model: FittedModel, rows: PlottedRows | None, panel: Panel, repeated: bool) -> dict[str, Sweep]:
    """For each variable that the panel varies, or that its terms use."""
    margins = margins_by_name(model)
    coded = level_columns(model)
    factors = variable_factors(model)
    in_parts = variables(*panel.parts)
    sweeps = {}
    for name in dict.fromkeys(panel.varied + in_parts):
        if name in margins:
            sweeps[name] = from_margin(
                margins[name], model.function, name in in_parts, name in coded, repeated and name == panel.varied[0]
            )
        else:
            assert rows is not None
            variable = factor if isinstance(factor := factors.get(name), DatePart) else name
            sweeps[name] = from_rows(variable, model.function, rows.sample, rows.tally)
    return sweeps


def _crossed(sweeps: Sequence[Sweep]) -> list[Sweep]:
    """Every combination of their values, with the last changing fastest."""
    places = np.meshgrid(*(np.arange(len(sweep)) for sweep in sweeps), indexing="ij", copy=False)
    return [sweep.only(own.ravel()) for sweep, own in zip(sweeps, places, strict=True)]


def _frame(rows: PlottedRows | None, grid: Sequence[Sweep]) -> Excerpt:
    """A made-up table with a column for each sweep."""
    columns = {each.name: each.as_column() for each in grid}
    levels = {each.name: each.codes for each in grid if each.codes is not None}
    if rows is None:
        return Excerpt(len(grid[0]), columns, levels)
    on_clock = {each.name: columns[each.name] for each in grid if each.counted}
    frame = tried_at(rows.sample.frame, len(grid[0]), on_clock, levels)
    frame.values = columns | frame.values
    return frame


def _own_calendars(parts: Sequence[Part]) -> list[Part]:
    """The terms with each part of the calendar read from a column of its own, so that it can vary alone."""

    def own(factor: Any) -> Any:
        return DatePart(spell(factor), factor.part) if is_calendar(factor) else factor

    return [replace(part, term=tuple(map(own, part.term))) for part in parts]


def _average(model: FittedModel, parts: Sequence[Part], frame: Excerpt, weights: Floats) -> Floats:
    """Of the terms' total, over the rows where it is defined."""
    summed = np.zeros(())
    weight = 0.0
    for batch in slices(frame, SPREAD_ROWS):
        values = total(parts, batch, model.predictor.evaluator)
        defined = np.isfinite(values.reshape(batch.rows, -1)).all(axis=1)
        own = weights[batch.start : batch.start + batch.rows][defined]
        summed = summed + own @ values[defined]
        weight += own.sum()
    return summed / (weight or 1.0)


def _least_squares_reach(model: FittedModel, rows: PlottedRows, panel: Panel, frame: Excerpt) -> Floats | float:
    """The curve is a contrast of coefficients, so the same contrast of the spread's functions gives its variance."""
    inference = model.account.inference
    terms = {part.term for part in panel.parts}
    is_absorbed = any(part.term in terms for part in model.absorbed_parts)  # their covariances are not kept
    if inference is None or is_absorbed or set(panel.varied) & set(unbounded_columns(model)):
        return np.nan
    parts = [part for part in parts_using(inference.spread, panel.varied) if part.term in terms]
    usual = _average(model, parts, rows.sample.frame, rows.sample.weights)
    parts = _own_calendars(parts)
    contrasts = (total(parts, batch, model.predictor.evaluator) - usual for batch in slices(frame, SPREAD_ROWS))
    return quantile(0.975, inference.dof) * np.concatenate([np.linalg.norm(each, axis=1) for each in contrasts])


def _smooth_terms(
    model: FittedModel, varied: dict[str, Sweep], frame: Excerpt, as_asked: bool
) -> tuple[Floats, Floats | float, Floats]:
    """Their sum, its band's reach, and repeated values' part of it. A model keeps a band only for a main effect."""
    smooth = model.function.linear.smooth
    places = [place for place, margin in enumerate(margins_of(model)) if margin_name(margin) in varied]
    if smooth is None or not places:
        return np.zeros(frame.rows), np.nan, np.zeros(frame.rows)
    own = smooth.only(places)
    at = np.array([_margin_values(model, margin, varied[margin_name(margin)], frame) for margin in own.margins])
    reach: Floats | float = np.nan
    if len(places) == len(varied) == 1:
        reach = _read(own.margins[0], at[0])[1]
        if as_asked and (repeated := own.margins[0].repeated):
            reach = np.hypot(reach, NORMAL_95 * repeated.error_at(at[0]))
    return own.at(at), reach, own.of_repeated(at)


def _margin_values(model: FittedModel, margin: Margin, sweep: Sweep, frame: Excerpt) -> Floats:
    """A variable that no column gives, such as `I(a/b)`, is swept directly."""
    return sweep.numbers if margin_column(margin) is None else margin_values(model, margin, frame)


def _read(margin: Margin, at: Floats) -> tuple[Floats, Floats]:
    """Its main effect at these values, and its band's reach. A gap has the last slot."""
    knots = margin.knots if len(margin.knots) else np.arange(len(margin.effect) - 1)
    effect, error = (
        np.where(np.isnan(at), table[-1], np.interp(at, knots, table[:-1])) for table in (margin.effect, margin.error)
    )
    return effect, NORMAL_95 * error


def positions_by_line(model: FittedModel, frame: Excerpt, along: Sweep, across: Sweep) -> list[Floats] | None:
    """For each value of `across`, where its rows lie along the axis. None if the lines are only percentiles."""
    lines = _row_places(model, frame, across)
    if across.continuous and (lines < 0).any():
        return None
    positions = (_row_numbers if along.continuous else _row_places)(model, frame, along)
    return [positions[lines == line].astype(float) for line in range(len(across))]


def _row_numbers(model: FittedModel, frame: Excerpt, sweep: Sweep) -> Floats:
    """Each row's value of the sweep's variable."""
    factor = variable_factors(model).get(sweep.name)
    if factor is None:
        return frame.clock(sweep.name) if sweep.counted else frame.numbers(sweep.name)
    if isinstance(factor, DatePart):
        return calendar_numbers(factor, frame)
    return margin_values(model, margins_by_name(model)[sweep.name], frame)


def _row_places(model: FittedModel, frame: Excerpt, sweep: Sweep) -> np.ndarray:
    """Each row's place among the sweep's values, or -1."""
    codes: np.ndarray
    if sweep.codes is None:
        numbers, codes = np.unique(_row_numbers(model, frame, sweep), return_inverse=True)
        keys = number_keys(numbers)
    else:
        codes, _, levels = frame.codes(sweep.name)
        keys = [*levels, None]
    places = {key: place for place, key in enumerate(sweep.keys)}
    return np.array([places.get(key, -1) for key in keys])[codes]
