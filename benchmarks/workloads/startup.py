"""The cost of compiling, on the first run after installation."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import leastwise as lw
from benchmarks.processes import leastwise
from benchmarks.settings import Settings, scratch
from benchmarks.table import Row, capped, duration
from benchmarks.workloads.registry import workload


def _compilation(name: str, path: Path, *given: str | Path) -> Row:
    with tempfile.TemporaryDirectory() as cache:
        first, second = (leastwise("fit", path, *given, NUMBA_CACHE_DIR=cache).seconds for _ in range(2))
    return capped(name, first - second, 15, duration, f"first run {duration(first)}, second {duration(second)}")


@workload
def first_run(name: str, settings: Settings) -> Iterator[Row]:
    """What an empty Numba cache adds to `leastwise fit`: on the penguins, and with --data on Ames."""
    leastwise("fit", lw.penguins(), "body_mass_g")  # compiles the bytecode, as installing does
    yield _compilation(f"{name}, penguins", lw.penguins(), "body_mass_g ~ .")
    yield _compilation(f"{name}, penguins with the search", lw.penguins(), "body_mass_g")
    report = "--report", scratch("report.html")
    yield _compilation(f"{name}, penguins' sex with the search and a report", lw.penguins(), "sex", *report)
    yield _compilation(f"{name}, Ames with the search and a report", settings.file("ames.csv"), "SalePrice", *report)
