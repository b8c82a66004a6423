"""What a demo is made of: sliders, charts, and a frame of marks for each position of the sliders."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from leastwise.report.palette import BLUE, FAINT, INK, MUTED

FAR = 999.0
"""Values are cut off here, well outside every chart."""
_THEMED = {INK: "var(--ink)", MUTED: "var(--muted)", FAINT: "var(--faint)", BLUE: "var(--accent)"}
"""Colours that follow the page's theme. The other hues show on light and dark alike."""


class Mark(msgspec.Struct, omit_defaults=True):
    kind: Literal["line", "dashes", "dots", "bars"]
    y: list[float]
    colour: str
    size: float
    name: str = ""
    x: list[float] | None = None
    """None spreads the values evenly across the chart."""


def mark(kind: Any, x: Any, y: Any, colour: str, name: str = "", size: float = 2.2) -> Mark:
    def short(values: Any) -> list[float]:
        return np.clip(np.atleast_1d(values), -FAR, FAR).round(3).tolist()

    return Mark(kind, short(y), _THEMED.get(colour, colour), size, name, None if x is None else short(x))


class Scale(msgspec.Struct):
    label: str
    low: float
    high: float
    ticks: list[tuple[float, str]]


def scale(label: str, low: float, high: float, ticks: Sequence[float], log: bool = False) -> Scale:
    """On a `log` scale, marks are given as their log10."""
    place: Any = np.log10 if log else float
    named = [(float(place(tick)), re.sub(r"e\+?(-?)0", r"e\1", f"{tick:.3g}").replace("-", "−")) for tick in ticks]
    return Scale(label, float(place(low)), float(place(high)), named)


class Chart(msgspec.Struct):
    x: Scale
    y: Scale
    marks: Sequence[Mark] = ()
    """Those that no slider changes."""


class Slider(NamedTuple):
    label: str
    values: Sequence[Any]
    first: Any


class View(NamedTuple):
    marks: list[list[Mark]]
    """Those that change, in each chart."""
    remark: str = ""
    """What the figures mean. It has none of its own, so the Python prints every number in a caption."""


def _plain_source(function: Callable[..., Any]) -> str:
    """Without annotations, which would need imports of their own."""
    body = re.sub(r"  # type: .*", "", inspect.getsource(function).partition(":\n")[2])
    return f"def {function.__name__}({', '.join(inspect.signature(function).parameters)}):\n{body}"


@dataclass
class Demo:
    title: str
    text: str
    helpers: Sequence[Callable[..., Any]]
    """What `run` calls. The page shows their source, and that of `run` and `describe`."""
    run: Callable[..., Any]
    """Takes the sliders' values. Its one result is both drawn and described."""
    describe: Callable[[Any], str]
    """The figures that open the caption."""
    sliders: Sequence[Slider]
    charts: Sequence[Chart]
    view: Callable[..., View]
    """Takes the result, and then the sliders' values."""

    @property
    def code(self) -> str:
        sources = "\n\n".join(map(_plain_source, [*self.helpers, self.run, self.describe]))
        return f"import numpy as np\n\nimport leastwise as lw\n\n\n{sources}\n\n"

    def _frame(self, values: tuple[Any, ...]) -> dict[str, Any]:
        result = self.run(*values)
        marks, remark = self.view(result, *values)
        pairs = zip(inspect.signature(self.run).parameters, values, strict=True)
        call = f"result = {self.run.__name__}({', '.join(f'{name}={value!r}' for name, value in pairs)})"
        return {"marks": marks, "verdict": f"{self.describe(result)} {remark}".rstrip(), "call": call}

    def as_json(self) -> dict[str, Any]:
        frames = [self._frame(values) for values in product(*(slider.values for slider in self.sliders))]
        labels = [[value if isinstance(value, str) else f"{value:g}" for value in s.values] for s in self.sliders]
        return msgspec.to_builtins({"labels": labels, "charts": self.charts, "frames": frames})
