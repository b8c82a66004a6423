"""A curve in plain words."""

import math
from functools import partial
from typing import Any

import numpy as np

from leastwise.effects.records import EffectCurve, ValueAxis
from leastwise.report.effects.values import bulk, labels
from leastwise.report.scales import EffectScale
from leastwise.runtime.arrays import Bools, Floats

TURN = 0.15
"""A curve turns where it goes back by this share of its whole height."""
LEVEL = 0.1
"""An outer third of the range is level if the curve stays within this share of its height there."""
MOST_PEAKS = 3
REVERSED = -0.4
"""A correlation."""
WAVY = "goes up and down"


def curve_words(curve: EffectCurve, scale: EffectScale) -> str:
    """Such as "rises, then levels off near 40"."""
    axis = curve.along
    own = np.zeros(len(axis)) if curve.own is None else curve.own[0]
    effect = curve.effect[0] - own
    if own.any() and spread(curve, own) > spread(curve, effect):
        return f"{np.count_nonzero(own):,} values have effects of their own"
    common = bulk(curve)
    if axis.continuous:
        words = _number(axis, effect, common)
    else:
        names, values = labels(axis.only(np.flatnonzero(common))), effect[common]
        high, low = names[values.argmax()], names[values.argmin()]
        words = (
            scale.contrast(np.ptp(values), high, low) if len(names) == 2 else f"highest for {high}, lowest for {low}"
        )
    if curve.reach is not None and (abs(effect) < curve.reach[0]).all():
        words = "no clear pattern" if words.startswith(WAVY) else f"{words} (uncertain)"
    return f"{words}; some values stand out" if own.any() else words


def spread(curve: EffectCurve, values: Floats) -> float:
    """The standard deviation, over the rows, of something with a value at each of a curve's."""
    shares = curve.rows[0] / (curve.rows[0].sum() or 1.0)
    return math.sqrt(shares @ np.square(values - shares @ values))


def is_reversed(curve: EffectCurve) -> bool:
    """Whether the target's own means go against the effect, as they can when other variables move with this one."""
    if curve.observed is None or not (known := np.isfinite(curve.observed[0]) & (curve.rows[0] > 0)).any():
        return False
    (own, both), (_, raw) = np.cov(
        curve.effect[0, known], curve.observed[0, known], aweights=curve.rows[0, known], bias=True
    )
    return bool(both < REVERSED * math.sqrt(own * raw))


def map_words(curve: EffectCurve) -> str:
    """Where two variables together are highest and lowest, among the fuller half of the cells."""
    assert curve.across is not None
    effect = np.where(curve.rows >= np.median(curve.rows[curve.rows > 0]), curve.effect, np.nan)
    axes = curve.across, curve.along

    def where(cell: Any) -> str:
        places = zip(axes, np.unravel_index(cell, effect.shape), strict=True)
        return ", ".join(f"{axis.name} {_name(axis, place)}" for axis, place in places)

    return f"highest near {where(np.nanargmax(effect))}; lowest near {where(np.nanargmin(effect))}"


def _number(axis: ValueAxis, effect: Floats, common: Bools) -> str:
    known = np.flatnonzero(~axis.gaps)
    gap = effect[axis.gaps & common].sum()
    height = np.ptp(effect[known][common[known]]) if len(known) else 0.0
    words = []
    if height > 1e-9 * abs(effect).max():
        words.append(_curve(axis.only(known), effect[known], common[known]))
    if abs(gap) > height / 2:
        words.append(f"{'higher' if gap > 0 else 'lower'} where it is missing")
    return "; ".join(words) or "level, except at its extremes"


def _name(axis: ValueAxis, place: Any) -> str:
    """The value at a place. A number is rounded to about a hundredth of the range, or finer where values crowd."""
    if axis.kind == "date" or axis.names:
        return labels(axis)[place]
    value = float(axis.positions[place])
    if value % 1 or abs(value) >= 1e4:
        nearby = np.ptp(axis.positions[max(place - 2, 0) : place + 3])
        span = min(np.ptp(axis.positions), 30 * nearby)
        value = round(value, 2 - math.ceil(math.log10(span))) + 0.0
    return f"{value:,.12g}" if abs(value) >= 1e4 else f"{value:.12g}"


def _curve(axis: ValueAxis, effect: Floats, is_central: Bools) -> str:
    """The shape is that of the central rows. The highest and lowest points are those of the whole curve."""
    central = axis.only(places := np.flatnonzero(is_central))
    x, y = central.positions, effect[places]
    name = partial(_name, central)
    highest, lowest = _name(axis, effect.argmax()), _name(axis, effect.argmin())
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


def _one_way(axis: ValueAxis, y: Floats, verb: str) -> str:
    """Where a curve with no turn moves, and where it is level. `y` is the curve, turned over if need be to rise."""
    x = axis.positions
    climbed = (y - y.min()) / np.ptp(y)
    along = (x - x[0]) / np.ptp(x)
    start = np.argmax(climbed > LEVEL) - 1
    stop = np.flatnonzero(climbed < 1 - LEVEL)[-1] + 1
    late = start > 0 and along[start] >= 1 / 3
    early = stop < len(x) and along[stop] <= 2 / 3
    if late and early:
        return f"{verb} between {_name(axis, start)} and {_name(axis, stop)}, and is level outside"
    if late:
        return f"level until about {_name(axis, start)}, then {verb}"
    return f"{verb}, then levels off near {_name(axis, stop)}" if early else verb
