"""A smooth model's terms in plain words, read from its curves. It needs no rows."""

import math
from functools import partial
from typing import Any

import numpy as np

from leastwise.designs.smooth import Margin
from leastwise.report.effects.shapes import main_effect
from leastwise.report.effects.sweeps import Sweep
from leastwise.report.scales import scale_of
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats

TURN = 0.15
"""A curve turns where it goes back by this share of its whole height."""
LEVEL = 0.1
"""An outer third of the range is level if the curve stays within this share of its height there."""
MOST_PEAKS = 3
WAVY = "goes up and down"


def curve_words(model: FittedModel, margin: Margin) -> str:
    """The shape of an `s` term of one variable, such as "rises, then levels off near 40"."""
    sweep, effect, reach = main_effect(model, margin)
    repeated = margin.repeated
    if repeated and repeated.effects.var() > np.cov(effect, aweights=sweep.weights, bias=True):
        return f"{len(repeated.values):,} values have effects of their own"
    if sweep.continuous or sweep.part in ("hour", "time", "year"):
        words = _number(sweep, effect)
    else:
        high, low = sweep.labels[effect.argmax()], sweep.labels[effect.argmin()]
        words = f"highest for {high}, lowest for {low}"
        if len(sweep) == 2:
            words = scale_of(model).contrast(np.ptp(effect), high, low)
    if (abs(effect) < reach).all():
        words = "no clear pattern" if words.startswith(WAVY) else f"{words} (uncertain)"
    return f"{words}; some values stand out" if repeated else words


def _number(sweep: Sweep, effect: Floats) -> str:
    known = np.flatnonzero(~sweep.gaps)
    gap = effect[sweep.gaps].sum()
    height = np.ptp(effect[sweep.central()])
    words = []
    if height > 1e-9 * abs(effect).max():
        words.append(_curve(sweep.only(known), effect[known]))
    if abs(gap) > height / 2:
        words.append(f"{'higher' if gap > 0 else 'lower'} where it is missing")
    return "; ".join(words) or "level, except at its extremes"


def _name(sweep: Sweep, place: Any) -> str:
    """The value at a place. A number is rounded to about a hundredth of the range."""
    if sweep.kind != "number":
        return sweep.labels[place]
    value = float(sweep.positions[place])
    if value % 1 or abs(value) >= 1e4:
        value = round(value, 2 - math.ceil(math.log10(np.ptp(sweep.positions)))) + 0.0
    return f"{value:,.12g}" if abs(value) >= 1e4 else f"{value:.12g}"


def _curve(sweep: Sweep, effect: Floats) -> str:
    """The shape is that of the central rows. The highest and lowest points are those of the whole curve."""
    central = sweep.only(places := np.flatnonzero(sweep.central()))
    x, y = central.positions, effect[places]
    name = partial(_name, central)
    highest, lowest = _name(sweep, effect.argmax()), _name(sweep, effect.argmin())
    peaks, troughs = _peaks(y), _peaks(-y)
    top, bottom = y.argmax(), y.argmin()
    if not peaks and not troughs:
        words = _one_way(central, y, "rises") if top > bottom else _one_way(central, -y, "falls")
        return f"{words}, except at its extremes" if _peaks(effect) or _peaks(-effect) else words
    if len(peaks) + len(troughs) == 1:
        return f"rises until {name(top)}, then falls" if peaks else f"falls until {name(bottom)}, then rises"
    if abs(trend := np.corrcoef(x, y)[0, 1]) > 0.8:
        return f"{'rises' if trend > 0 else 'falls'} overall, with ups and downs"
    if top not in peaks or len(peaks) > MOST_PEAKS:
        return f"{WAVY}; highest at {highest}, lowest at {lowest}"
    *earlier, last = map(name, peaks)
    return f"peaks at {', '.join(earlier)}{' and ' if earlier else ''}{last}, lowest at {lowest}"


def _peaks(y: Floats) -> list[int]:
    """The places from which the curve drops by a `TURN` on both sides before it gets any higher."""
    drop = TURN * np.ptp(y)
    found = []
    for place in range(1, len(y) - 1):
        before, after = y[:place][::-1], y[place + 1 :]
        sides = before[np.maximum.accumulate(before) < y[place]], after[np.maximum.accumulate(after) <= y[place]]
        if all(len(side) and y[place] - side.min() > drop for side in sides):
            found.append(place)
    return found


def _one_way(sweep: Sweep, y: Floats, verb: str) -> str:
    """Where a curve with no turn moves, and where it is level. `y` is the curve, turned over if need be to rise."""
    x = sweep.positions
    climbed = (y - y.min()) / np.ptp(y)
    along = (x - x[0]) / np.ptp(x)
    start = np.argmax(climbed > LEVEL) - 1
    stop = np.flatnonzero(climbed < 1 - LEVEL)[-1] + 1
    late = start > 0 and along[start] >= 1 / 3
    early = stop < len(x) and along[stop] <= 2 / 3
    if late and early:
        return f"{verb} between {_name(sweep, start)} and {_name(sweep, stop)}, and is level outside"
    if late:
        return f"level until about {_name(sweep, start)}, then {verb}"
    return f"{verb}, then levels off near {_name(sweep, stop)}" if early else verb
