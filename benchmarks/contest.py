"""Run leastwise beside its peers, check every answer, and sum up in one row."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.checks import Check
from benchmarks.settings import Settings, Unavailable
from benchmarks.table import Row, duration, megabytes
from benchmarks.timing import Reading, Side, measure


@dataclass(frozen=True)
class Contest:
    ours: Side
    peers: Sequence[Side]
    check: Callable[[Any, Any], Sequence[Check]]
    """Takes our answer and one peer's."""
    internal: bool = False
    """The peer is leastwise itself, so it runs under --ours-only too."""

    def entrants(self, settings: Settings) -> list[Side]:
        if settings.ours_only and not self.internal:
            return []
        return [peer for peer in self.peers if settings.all_peers or not peer.optional]


def rehearse(build: Callable[[Settings], Contest], settings: Settings) -> None:
    """Run the peers on a tiny copy of the workload, which is all the warm-up that a slow one gets."""
    if not settings.ours_only:
        for peer in build(replace(settings, scale=0)).entrants(settings):
            with suppress(Unavailable):
                peer.prepare()()


def race(name: str, contest: Contest, settings: Settings, faster: float = 0, at_most: float = 0) -> Row:
    """The target is to be `faster` times as fast as the fastest peer, or to take `at_most` times its time."""
    return judge(name, contest, measure(contest.ours, settings), settings, faster, at_most)


def judge(name: str, contest: Contest, ours: Reading, settings: Settings, faster: float, at_most: float = 0) -> Row:
    """As `race`, when our side has been measured already."""
    row = Row(name, _spent(ours), target=f"≤ {at_most:g}x" if at_most else f"≥ {faster:g}x", accuracy="not checked")
    readings: dict[str, Reading] = {}
    absent = []
    for peer in contest.entrants(settings):
        try:
            readings[peer.name] = measure(peer, settings, always_warm=contest.internal)
        except Unavailable as reason:
            absent.append(f"{peer.name} is missing: {reason}")
    ranked = sorted(readings, key=lambda peer: readings[peer].seconds)
    timings = [f"{peer} {_spent(readings[peer])}" for peer in ranked]
    row.notes = "; ".join(timings[1:] + absent)
    if ranked:
        speedup = readings[ranked[0]].seconds / ours.seconds
        row.against, row.ratio = timings[0], 1 / speedup if at_most else speedup
        row.met = row.ratio <= at_most if at_most else row.ratio >= faster
        checks = {peer: contest.check(ours.answer, readings[peer].answer) for peer in ranked}
        failures = [f"{check} against {peer}" for peer in ranked for check in checks[peer] if not check.passed]
        row.failed, row.accuracy = bool(failures), ", ".join(failures or map(str, checks[ranked[0]]))
    return row


def _spent(reading: Reading) -> str:
    return duration(reading.seconds) + (f", {megabytes(reading.peak_bytes)}" if reading.peak_bytes else "")
