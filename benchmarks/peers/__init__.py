"""The other libraries: a module for each, imported only when it is to run."""

import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import import_module
from typing import Any

from benchmarks.problem import Problem
from benchmarks.processes import run_process
from benchmarks.settings import Unavailable, scratch
from benchmarks.timing import Side

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def find(path: str) -> Callable[..., Any]:
    """The function "module.name" of this package."""
    module, _, name = path.partition(".")
    try:
        return getattr(import_module(f"{__name__}.{module}"), name)
    except ModuleNotFoundError as error:
        raise Unavailable(f"{error.name} is not installed") from error


@cache
def _compile_bytecode(module: str) -> None:
    run_process(sys.executable, "-c", f"import polars, {module}")


@dataclass(frozen=True)
class Peer:
    name: str
    function: str
    options: dict[str, Any] = field(default_factory=dict)
    setup: str | None = None
    """A function of the same input that works out more options, off the clock."""
    optional: bool = False

    def on_all_cores(self) -> "Peer":
        return replace(self, name=f"{self.name}, {CORES} jobs", options=self.options | {"jobs": CORES})

    def _bound(self, given: Any) -> partial[Any]:
        return partial(find(self.function), **self.options, **(find(self.setup)(given) if self.setup else {}))

    def side(self, given: Any) -> Side:
        return Side(self.name, lambda: partial(self._bound(given), given), optional=self.optional)

    def process(self, given: Any) -> Side:
        """The same work as a whole process, which reads its rows from a file."""

        def prepare() -> Callable[[], Any]:
            function, job = self._bound(given), scratch("job.pickle")
            _compile_bytecode(function.func.__module__)
            light = replace(given, X=None, y=None, given=None) if isinstance(given, Problem) else given
            job.write_bytes(pickle.dumps(partial(function, light)))
            return partial(run_process, sys.executable, "-c", RUN_JOB, job)

        return Side(self.name, prepare, pickle.loads, self.optional)


RUN_JOB = "import pickle, sys; pickle.dump(pickle.load(open(sys.argv[1], 'rb'))(), sys.stdout.buffer)"
