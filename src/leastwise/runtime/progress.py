"""A progress bar that appears only once work has proved long, and by default only on a terminal."""

import sys
import threading
from typing import Any

PATIENCE = 1.0
"""Seconds of work before a bar appears."""


class Stage:
    """A context for one stage of work. `wanted` is the user's `progress` argument."""

    def __init__(self, wanted: bool | None, label: str, total: int | None, unit: str) -> None:
        self.shown = wanted if wanted is not None else sys.stderr is not None and sys.stderr.isatty()
        self.label = label
        self.total = total
        self.unit = unit
        self.done = 0
        self._bar: Any = None

    def __enter__(self) -> "Stage":
        if self.shown:
            self._timer = threading.Timer(PATIENCE, self._show)
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.shown:
            self._timer.cancel()
            self._timer.join()
            if self._bar is not None:
                self._bar.stop()

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        if self._bar is not None:
            total = self.total and max(self.total, self.done)
            self._bar.update(self._bar.task_ids[0], completed=self.done, total=total)

    def _show(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeRemainingColumn

        columns = (self.label, BarColumn(), "{task.completed:,} " + self.unit, TimeRemainingColumn(), "left")
        bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        bar.add_task("", total=self.total, completed=self.done)
        bar.start()
        self._bar = bar
