"""python -m benchmarks: see README.md."""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

from benchmarks.nist import print_digits
from benchmarks.settings import Settings, Unavailable
from benchmarks.sweep import sweep
from benchmarks.table import guarded, print_table
from benchmarks.workloads import WORKLOADS

SUITES = {
    "all": "Every workload above.",
    "sweep": "Every feature through every interface. Further words keep the cases whose names hold them all.",
    "nist": "Correct digits on NIST's certified regressions. Needs --data.",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time leastwise beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads, or one of: " + ", ".join(SUITES))
    parser.add_argument("--list", action="store_true", help="describe the workloads")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the number of rows by this")
    parser.add_argument("--repeats", type=int, help="timed runs of each side (default 5, or 3 in the sweep)")
    parser.add_argument("--ours-only", action="store_true", help="skip the peers, and so the accuracy checks")
    parser.add_argument("--all-peers", action="store_true", help="also run the peers that are known to be slower")
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder that holds the real tables and nist/")
    return parser


def main() -> bool:
    """Whether every answer was right. A missed target is shown, and is not a failure."""
    parser = _parser()
    given = parser.parse_intermixed_args()
    if given.list or not given.names:
        for name, text in ({name: workload.about for name, workload in WORKLOADS.items()} | SUITES).items():
            print(f"{name:23}{text}")
        return True
    first, *rest = given.names
    repeats = given.repeats or (3 if first == "sweep" else 5)
    settings = Settings(given.scale, repeats, given.ours_only, given.all_peers, given.data)
    warnings.filterwarnings("ignore", module="sklearn|celer|glum|statsmodels")
    if first == "sweep":
        if not (rows := sweep(rest, settings)):
            parser.error("no case of the sweep matches; they are named like lasso/pandas/large")
        return print_table(rows)
    if given.names == ["nist"]:
        try:
            return print_digits(settings)
        except Unavailable as reason:
            print(f"nist skipped: {reason}")
            return True
    names = list(WORKLOADS) if given.names == ["all"] else given.names
    if unknown := [name for name in names if name not in WORKLOADS]:
        parser.error(f"no workload is named {', '.join(unknown)}; see --list")
    return print_table(row for name in names for row in guarded(name, partial(WORKLOADS[name].run, name, settings)))


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
