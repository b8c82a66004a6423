"""Which rows are hard to predict: an additive Gamma model of the residuals' sizes, beside the scale that bins give."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from leastwise.data.held_out import HeldOut
from leastwise.families import FAMILIES
from leastwise.fitters.smooth.estimate import SmoothEstimate
from leastwise.fitters.smooth.fitter import SmoothFitter
from leastwise.fitters.smooth.layout import Observations, add_up
from leastwise.fitters.smooth.workspace import Workspace
from leastwise.formula import columns_of
from leastwise.formula.terms import Call, Column, Value
from leastwise.inference.intervals import error_quantiles
from leastwise.inference.records import Spread
from leastwise.runtime.arrays import Floats
from leastwise.runtime.threads import serial_blas
from leastwise.selection.variables import strongest
from leastwise.tables import NUMBER

GAMMA = FAMILIES["gamma"]
LEAST_ROWS = 100
MOST_VARIABLES, MOST_LEVELS, MOST_COLUMNS = 20, 256, 1000
SMALLEST, LARGEST = 0.05, 12.0
"""A residual's size is held to these multiples of its scale."""
LEAST_GAIN, LEAST_EVIDENCE = 0.01, 24.0
"""After a charge for its degrees of freedom, a spread must take this share off the deviance, and these dispersions."""


def learn_spreads(fitter: SmoothFitter, held_out: Floats, fitted: Floats, weights: str | None) -> Iterator[Spread]:
    """From the sample's predictions on the fitted scale: one that reads the column of `weights`, then one without.

    Rows that were not held out lend their `fitted` residuals to its shape. The quantiles come from the others.
    """
    sample = fitter.sample
    family = fitter.spec.family
    is_held = ~np.isnan(held_out)
    predicted = family.mean(np.where(is_held, held_out, fitted) + sample.offsets)
    tested = HeldOut(sample.target[is_held], predicted[is_held])
    if len(tested.target) < LEAST_ROWS or (plain := error_quantiles(tested, family)) is None:
        return
    sizes = np.abs(sample.target - predicted) / plain.scale(predicted)
    if not is_held.all():
        sizes[~is_held] /= sizes[~is_held].mean() or 1.0
    rows = fitter.observations(sample)._replace(
        fixed=sample.fixed[:0],
        target=sizes.clip(SMALLEST, LARGEST),
        weights=np.ones(sample.rows),
        offsets=np.zeros(sample.rows),
        family=GAMMA,
        directions={},
    )
    used = np.zeros(sample.rows, dtype=bool)
    used[np.unique(sample.originals, return_index=True)[1]] = True
    options = [(rows, sample.variables, sample.levels)]
    if weights is not None and np.ptp(sample.weights):
        values = np.vstack([rows.values, np.log(sample.weights)])
        weighted = rows._replace(values=values, marginals=[*rows.marginals, None], periods=[*rows.periods, 0])
        variable = Value(Call("log", (Column(weights),)))
        options.insert(0, (weighted, [*sample.variables, variable], [*sample.levels, {}]))
    for own, variables, levels in options:
        with serial_blas():
            estimate = _estimate(own.take(used), list(map(len, levels)))
        if estimate is None:
            continue
        function = estimate.function(variables, levels, with_errors=False)
        logs = function.part.at(own.values[function.used])
        errors = error_quantiles(tested, family, np.exp(logs[is_held]))
        assert errors is not None
        names = columns_of([margin.variable for margin in function.part.margins])
        types = {name: NUMBER if name == weights else fitter.dataset.encoder.types[name] for name in names}
        yield Spread(types, function.part, (float(logs.min()), float(logs.max())), errors)


def _estimate(rows: Observations, levels: Sequence[int]) -> SmoothEstimate | None:
    """None unless it clearly beats one size for all."""
    idle = [place for place, count in enumerate(levels) if count > MOST_LEVELS]
    rows = strongest(rows.without(idle), MOST_VARIABLES)
    count = len(rows.target)
    rows = rows._replace(dates=range(len(levels)), start=np.full(count, math.log(rows.target.mean())))
    workspace = Workspace(rows, levels, [not each for each in levels], MOST_COLUMNS)
    response = workspace.response
    constant = GAMMA.deviance(rows.target, rows.first_guess()).mean()
    if constant - response.misfit < max(LEAST_GAIN * constant, LEAST_EVIDENCE * response.variance / count):
        return None
    layout = workspace.layout()
    return SmoothEstimate.of(layout, add_up(layout, layout.tensor(), rows.working(layout.fitted)), False, 1)


def spread_note(spread: Spread) -> str:
    """What makes a prediction less sure."""
    margins = sorted(spread.smooth.margins, key=lambda margin: -margin.shares @ margin.effect**2)
    sizes = [margin.shares @ margin.effect**2 for margin in margins]
    causes = []
    for margin in margins[: sum(size > sizes[0] / 10 for size in sizes[:3])]:
        name = " and ".join(columns_of(margin.variable))
        worst = int(np.argmax(margin.shares * np.maximum(margin.effect, 0.0) ** 2))
        if margin.levels:
            words = margin.labels[worst] or "missing"
        elif worst == len(margin.knots):
            words = "missing"
        else:
            ranks = np.cumsum(margin.shares) - margin.shares / 2
            excess = margin.shares * np.maximum(margin.effect, 0.0)
            low, middle, high = np.bincount(np.minimum(3 * ranks, 2).astype(np.intp), excess, 3)
            words = "middling" if middle > max(low, high) else "low" if low > high else "high"
            words = "low or high" if min(low, high) > max(middle, low / 2, high / 2) else words
        causes.append(f"{name} is {words}")
    return f"Predictions are less sure, and intervals wider, where {', or '.join(causes)}."
