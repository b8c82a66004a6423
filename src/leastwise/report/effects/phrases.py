"""A smooth model's terms in plain words, read from its curves. It needs no rows."""

import math
from collections.abc import Callable

import numpy as np

from leastwise.designs.smooth import Margin
from leastwise.inference.records import Effect
from leastwise.report.effects.parts import margin_name, smooth_terms
from leastwise.report.effects.shapes import EffectShape, main_effect
from leastwise.report.effects.sweeps import Sweep
from leastwise.report.wording import figure, has_link, ratio_figure, slope_words
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats

TURN = 0.15
"""A curve turns where it goes back by this share of its whole height."""
LEVEL = 0.1
"""An outer third of the range is level if the curve stays within this share of its height there."""
MOST_PEAKS = 3
WAVY = "goes up and down"


def phrases(model: FittedModel, effects: list[Effect]) -> list[tuple[str, str]]:
    """For each effect, a subject and what is said of it. An interaction is a sentence, with no subject apart."""
    terms = smooth_terms(model)
    return [
        _phrase(model, terms[effect.term]) if effect.term in terms else (effect.term, slope_words(model, effect.slope))
        for effect in effects
    ]


def _phrase(model: FittedModel, margins: list[Margin]) -> tuple[str, str]:
    first, *others = map(margin_name, margins)
    if not others:
        return first, describe(main_effect(model, margins[0]), has_link(model))
    return "", f"the effect of {first} depends on {' and '.join(others)}{' together' * (len(others) > 1)}"


def describe(found: EffectShape, as_ratio: bool = False) -> str:
    sweep, effect, reach = found.along, found.values[0], found.reach[0]
    has_numbers = sweep.continuous or sweep.part in ("hour", "year")
    words = _number(sweep, effect) if has_numbers else _levels(sweep, effect, as_ratio)
    if not (np.abs(effect) < reach).all():
        return words
    return "no clear pattern" if words.startswith(WAVY) else f"{words} (uncertain)"


def _levels(sweep: Sweep, effect: Floats, as_ratio: bool) -> str:
    high, low = (sweep.labels[place] for place in (effect.argmax(), effect.argmin()))
    if len(sweep) == 2 and as_ratio:
        return f"{ratio_figure(float(np.ptp(effect)))} times as high for {high} as for {low}"
    if len(sweep) == 2:
        return f"{figure(float(np.ptp(effect)), 3)} higher for {high} than for {low}"
    return f"highest for {high}, lowest for {low}"


def _number(sweep: Sweep, effect: Floats) -> str:
    known, gap = np.flatnonzero(~sweep.gaps), float(effect[sweep.gaps].sum())
    height, words = float(np.ptp(effect[sweep.central()])), []
    if height > 1e-9 * np.abs(effect).max():
        words.append(_curve(sweep.only(known), effect[known]))
    if sweep.gaps.any() and abs(gap) > height / 2:
        words.append(f"{'higher' if gap > 0 else 'lower'} where it is missing")
    return "; ".join(words) or "level, except at its extremes"


def _namer(sweep: Sweep) -> Callable[[int], str]:
    """Names a place, with a number rounded to about a hundredth of the range."""
    if sweep.kind != "number":
        return sweep.labels.__getitem__
    digits = 2 - math.ceil(math.log10(np.ptp(sweep.positions)))

    def name(place: int) -> str:
        value = float(sweep.positions[place])
        value = value if value % 1 == 0 and abs(value) < 1e4 else round(value, digits) + 0.0
        return f"{value:{',' * (abs(value) >= 1e4)}.12g}"

    return name


def _curve(sweep: Sweep, effect: Floats) -> str:
    """The shape is that of the central rows. The highest and lowest points are those of the whole curve."""
    central = sweep.only(places := np.flatnonzero(sweep.central()))
    x, y, name = central.positions, effect[places], _namer(central)
    highest, lowest = map(_namer(sweep), (int(effect.argmax()), int(effect.argmin())))
    peaks, troughs = _peaks(y), _peaks(-y)
    top, bottom = int(y.argmax()), int(y.argmin())
    if not peaks and not troughs:
        words = _one_way(x, y if top > bottom else -y, "rises" if top > bottom else "falls", name)
        return f"{words}, except at its extremes" if _peaks(effect) or _peaks(-effect) else words
    if len(peaks) + len(troughs) == 1:
        return f"rises until {name(top)}, then falls" if peaks else f"falls until {name(bottom)}, then rises"
    if abs(trend := np.corrcoef(x, y)[0, 1]) > 0.8:
        return f"{'rises' if trend > 0 else 'falls'} overall, with ups and downs"
    if top not in peaks or len(peaks) > MOST_PEAKS:
        return f"{WAVY}; highest at {highest}, lowest at {lowest}"
    *earlier, last = map(name, peaks)
    return f"peaks at {', '.join(earlier)}{' and ' * bool(earlier)}{last}, lowest at {lowest}"


def _peaks(y: Floats) -> list[int]:
    """The places from which the curve drops by a `TURN` on both sides before it gets any higher."""
    drop, found = TURN * np.ptp(y), []
    for place in range(1, len(y) - 1):
        before, after = y[:place][::-1], y[place + 1 :]
        sides = before[np.maximum.accumulate(before) < y[place]], after[np.maximum.accumulate(after) <= y[place]]
        if all(len(side) and y[place] - side.min() > drop for side in sides):
            found.append(place)
    return found


def _one_way(x: Floats, y: Floats, verb: str, name: Callable[[int], str]) -> str:
    """`y` rises."""
    climbed, along = (y - y.min()) / np.ptp(y), (x - x[0]) / np.ptp(x)
    start, stop = int(np.argmax(climbed > LEVEL)) - 1, int(np.flatnonzero(climbed < 1 - LEVEL)[-1]) + 1
    late, early = start > 0 and along[start] >= 1 / 3, stop < len(x) and along[stop] <= 2 / 3
    if late and early:
        return f"{verb} between {name(start)} and {name(stop)}, and is level outside"
    if late:
        return f"level until about {name(start)}, then {verb}"
    return f"{verb}, then levels off near {name(stop)}" if early else verb
