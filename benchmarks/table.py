"""Results, and the Markdown table that shows them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from traceback import print_exc

from benchmarks.settings import Unavailable

HEADINGS = ("Workload", "leastwise", "Against", "Ratio", "Target", "Met", "Accuracy", "Notes")


@dataclass
class Row:
    workload: str
    ours: str = ""
    against: str = ""
    ratio: float | None = None
    target: str = ""
    met: bool | None = None
    accuracy: str = ""
    notes: str = ""
    failed: bool = False
    """A wrong answer or an error, as opposed to a missed target."""

    def cells(self) -> list[str]:
        ratio = "" if self.ratio is None else f"{figure(self.ratio)}x"
        met = {None: "", True: "yes", False: "**no**"}[self.met and not self.failed]
        accuracy = f"**FAILED** {self.accuracy}" if self.failed else self.accuracy
        return [self.workload, self.ours, self.against, ratio, self.target, met, accuracy, self.notes]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if abs(seconds) >= 1 else ("ms", 1e-3) if abs(seconds) >= 1e-3 else ("µs", 1e-6)
    return f"{figure(seconds / size)} {unit}"


def megabytes(size: float) -> str:
    return f"{figure(size / 1e6)} MB"


def capped(workload: str, value: float, most: float, show: Callable[[float], str], notes: str = "") -> Row:
    """A figure with a fixed limit."""
    return Row(workload, show(value), target=f"≤ {show(most)}", met=value <= most, notes=notes)


def relative(workload: str, value: float, base: float, name: str, most: float, show: Callable[[float], str]) -> Row:
    """A figure that may be at most `most` times another."""
    return Row(workload, show(value), f"{name} {show(base)}", value / base, f"≤ {most:g}x", value <= most * base)


def guarded(workload: str, rows: Callable[[], Iterable[Row]]) -> Iterator[Row]:
    """The rows, or one that says why there are none, so that a long run outlives one broken workload."""
    try:
        yield from rows()
    except Unavailable as reason:
        yield Row(workload, notes=f"skipped: {reason}")
    except Exception as error:
        print_exc()
        last_line = str(error).strip().rpartition("\n")[2]
        yield Row(workload, notes=f"{type(error).__name__}: {last_line[:200]}", failed=True)


def line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def print_headings(headings: Sequence[str]) -> None:
    print(line(headings), "|" + "---|" * len(headings), sep="\n", flush=True)


def print_table(rows: Iterable[Row]) -> bool:
    """Print each row as it arrives, and say whether none failed."""
    print_headings(HEADINGS)
    sound = True
    for row in rows:
        print(line(row.cells()), flush=True)
        sound &= not row.failed
    return sound
