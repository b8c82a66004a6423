"""The one descent loop: follow a method's states, keep the path, and notice how it ends."""

import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Literal, NamedTuple

import numpy as np

from leastwise.runtime.arrays import Floats, Ints

MAX_KEPT = 2**17
"""Entries that a path keeps."""
MAX_KEPT_NUMBERS = 2**21
"""Coordinates that a path keeps, over all its points."""

_RUNAWAY = 1e6
"""A value this many times its own scale above the start is not coming back."""
_BOTTOMLESS = 1e100
_WINDOW = 10
"""The last steps, from which an unfinished run is diagnosed."""

Ending = Literal["converged", "diverging", "unbounded", "oscillating", "crawling", "stalled", "saddle"]


class State(NamedTuple):
    point: Floats
    """Never changed after it is yielded."""
    value: float
    settled: bool
    """Whether the method's stopping rule holds here."""


@dataclass
class Trajectory:
    ending: Ending
    point: Floats
    value: float
    kept: Ints
    """The step numbers of `values` and `points`: all of them, or evenly thinned on a long run, and always the last."""
    values: Floats
    points: Floats
    """A row for each of `kept`. It has no columns unless the points were asked for."""
    lowest: Floats
    """The point with the least value."""
    trace: Floats
    """The value at every step, never thinned, so that its place is its step."""
    ahead: "Trajectory | None" = None
    """Where a run of `minimize` that failed was heading, if that could be found."""

    @property
    def steps(self) -> int:
        return int(self.kept[-1])


def follow(states: Iterator[State], max_steps: int, keep_points: bool = False) -> Trajectory:
    """Take states, the first being the start, until one is settled, the values run away or the steps run out."""
    with np.errstate(all="ignore"):
        lowest = first = next(states)
        capacity = max(min(MAX_KEPT, MAX_KEPT_NUMBERS // (first.point.size if keep_points else 1)), 2)
        points: list[Floats | tuple[()]] = []
        stride = 1  # between the steps that are kept
        recent = []
        trace = array("d")
        scale = abs(first.value)
        ending: Ending | None = None
        for step, state in enumerate(chain([first], states)):
            trace.append(state.value)
            if step >= max_steps - _WINDOW:
                recent.append(state)
            if state.value < lowest.value:
                lowest = state
            scale = max(scale, abs(state.value - first.value) if step == 1 else first.value - lowest.value)
            if state.value < -_BOTTOMLESS * max(abs(first.value), 1.0):
                ending = "unbounded"
            elif not math.isfinite(state.value) or state.value - first.value > _RUNAWAY * scale:
                ending = "diverging"
            elif state.settled:
                ending = "converged"
            elif step >= max_steps:
                ending = _unfinished(recent, first.value)
            if len(points) > capacity:
                del points[1::2]
                stride *= 2
            if ending or step % stride == 0:
                points.append(state.point if keep_points else ())
            if ending:
                break
    assert ending is not None
    kept = np.append(np.arange(0, step, stride), step)
    values = np.array(trace)
    return Trajectory(ending, state.point, state.value, kept, values[kept], np.array(points), lowest.point, values)


def _unfinished(recent: list[State], start: float) -> Ending:
    """Why the steps ran out, judging by the last few."""
    values = np.array([state.value for state in recent])
    rises = np.diff(values)
    noise = 1e-12 * np.abs(values).max()
    if len(rises) > 1 and values[-1] > start and (rises > noise).all() and rises[-1] >= rises[0]:
        return "diverging"
    moves = [after.point - before.point for before, after in pairwise(recent)]
    jitter = np.sum((1e-14 * recent[-1].point) ** 2)
    reversals = sum(np.vdot(earlier, later) < -jitter for earlier, later in pairwise(moves))
    return "oscillating" if 2 * reversals >= len(moves) or 4 * (rises > noise).sum() >= len(moves) else "crawling"
