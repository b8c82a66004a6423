"""Time one side of a comparison."""

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from benchmarks.settings import Settings

LEAST_SECONDS = 0.1
"""Very quick runs are repeated until they add up to this."""


class Reading(NamedTuple):
    """A run that keeps its own clock, such as another process, returns one of these."""

    seconds: float
    answer: Any
    peak_bytes: float = 0.0


@dataclass(frozen=True)
class Side:
    name: str
    prepare: Callable[[], Callable[[], Any]]
    """Does what is not timed, such as imports, and returns what is."""
    finish: Callable[[Any], Any] = lambda answer: answer
    """Puts the answer in the form that the check reads. Not timed."""
    optional: bool = False
    """Known to be slower than another peer, so run only under --all-peers."""


def _read(run: Callable[[], Any]) -> Reading:
    start = time.perf_counter()
    answer = run()
    seconds = time.perf_counter() - start
    return answer if isinstance(answer, Reading) else Reading(seconds, answer)


def measure(side: Side, settings: Settings, always_warm: bool = True) -> Reading:
    """The median after a warm-up. Unless `always_warm`, a slow first run is itself the reading."""
    run = side.prepare()
    gc.collect()
    time.sleep(settings.pause)
    readings = [_read(run)]
    if always_warm or readings[0].seconds <= settings.slow:
        readings = [_read(run)]
    last, spent = readings[0], readings[0].seconds
    while readings[0].seconds <= settings.slow and (len(readings) < settings.repeats or spent < LEAST_SECONDS):
        last = _read(run)
        readings.append(last._replace(answer=None))
        spent += last.seconds
    seconds = statistics.median(reading.seconds for reading in readings)
    return Reading(seconds, side.finish(last.answer), max(reading.peak_bytes for reading in readings))
