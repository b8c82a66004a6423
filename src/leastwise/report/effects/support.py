"""Where each level's rows lie along another variable, so that its line is drawn only there."""

import numpy as np

from leastwise.designs.levels import calendar_numbers
from leastwise.designs.smooth import variable_values
from leastwise.formula.terms import DatePart
from leastwise.report.effects.parts import margins_by_name, variable_factors
from leastwise.report.effects.sweeps import Sweep
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.excerpt import Excerpt


def positions_by_line(model: FittedModel, frame: Excerpt, along: Sweep, across: Sweep) -> list[Floats] | None:
    """For each value of `across`, its rows' positions along the axis. None if the lines are only percentiles."""
    lines = _places(model, frame, across)
    if across.continuous and (lines < 0).any():
        return None
    positions = _numbers(model, frame, along) if along.continuous else _places(model, frame, along).astype(np.float64)
    return [positions[lines == line] for line in range(len(across))]


def _numbers(model: FittedModel, frame: Excerpt, sweep: Sweep) -> Floats:
    factor = variable_factors(model).get(sweep.name)
    if factor is None:
        return frame.clock(sweep.name) if sweep.counted else frame.numbers(sweep.name)
    if isinstance(factor, DatePart):
        return calendar_numbers(factor, frame)
    margin, unused = margins_by_name(model)[sweep.name][0], np.zeros(frame.rows, dtype=bool)
    return variable_values(margin.variable, margin.places, frame, model.predictor.evaluator, str, unused)


def _places(model: FittedModel, frame: Excerpt, sweep: Sweep) -> Ints:
    """Each row's place among the sweep's values, or -1."""
    keys: list[str | float | None]
    if sweep.codes is not None:
        codes, _, own = frame.codes(sweep.name)
        keys = [*own, None]
    else:
        numbers, codes = np.unique(_numbers(model, frame, sweep), return_inverse=True)
        keys = [None if np.isnan(number) else number for number in numbers.tolist()]
    places = {key: place for place, key in enumerate(sweep.keys)}
    return np.array([places.get(key, -1) for key in keys])[codes]
