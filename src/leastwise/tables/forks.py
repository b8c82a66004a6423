"""Polars' threads do not survive a fork, and a child that uses them waits for ever. Refuse instead."""

import glob
import os
import sys
from contextlib import suppress
from pathlib import Path

from leastwise.errors import LeastwiseError

_running = _lost = False


def _before_fork() -> None:
    global _running
    if "polars" not in sys.modules:
        return
    for name in glob.glob("/proc/self/task/*/comm"):
        with suppress(OSError):
            _running = _running or Path(name).read_text().startswith(("polars-0", "async-executor"))


def _in_child() -> None:
    global _lost
    _lost = _running


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def require_polars_threads() -> None:
    if _lost:
        raise LeastwiseError(
            "This process was forked from one that had already used Polars, so Polars cannot read tables in it. "
            "Start workers with multiprocessing.get_context('spawn'), or give them NumPy arrays."
        )
