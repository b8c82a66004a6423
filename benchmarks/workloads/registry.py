"""Register a function as a workload. It gives the name, and its docstring the description."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from benchmarks.contest import Contest, race, rehearse
from benchmarks.settings import Settings
from benchmarks.table import Row

Run = Callable[[str, Settings], Iterable[Row]]
Build = Callable[[Settings], Contest]


class Workload(NamedTuple):
    about: str
    run: Run


WORKLOADS: dict[str, Workload] = {}


def _register(function: Any, run: Run) -> None:
    WORKLOADS[function.__name__.replace("_", "-")] = Workload(function.__doc__.splitlines()[0], run)


def workload(run: Run) -> Run:
    """For a function that makes its own rows."""
    _register(run, run)
    return run


def raced(faster: float = 0, at_most: float = 0) -> Callable[[Build], Build]:
    """For a function that builds one contest, with the target that `race` takes."""

    def register(build: Build) -> Build:
        def run(name: str, settings: Settings) -> list[Row]:
            rehearse(build, settings)
            return [race(name, build(settings), settings, faster, at_most)]

        _register(build, run)
        return build

    return register
