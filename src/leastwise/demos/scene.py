"""What a demo is made of: sliders, charts, and a frame of marks for each position of the sliders."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

FAR = 999.0
"""Values are cut off here, well outside every chart."""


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

    return Mark(kind, short(y), colour, size, name, None if x is None else short(x))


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


View = tuple[list[list[Mark]], str]
"""The marks that change in each chart, and a sentence about them."""


def _plain_source(function: Callable[..., Any]) -> str:
    """Without annotations, which would need imports of their own."""
    body = re.sub(r"  # type: .*", "", inspect.getsource(function).partition(":\n")[2])
    return f"def {function.__name__}({', '.join(inspect.signature(function).parameters)}):\n{body}"


@dataclass
class Demo:
    title: str
    text: str
    functions: Sequence[Callable[..., Any]]
    """Their source is what the page shows. The last takes the sliders' values."""
    sliders: Sequence[Slider]
    charts: Sequence[Chart]
    view: Callable[..., View]
    """Takes the sliders' values too."""

    @property
    def code(self) -> str:
        return "\n\n".join(["import numpy as np\n\nimport leastwise as lw\n", *map(_plain_source, self.functions), ""])

    def as_json(self) -> dict[str, Any]:
        entry, frames = self.functions[-1], []
        for values in product(*(slider.values for slider in self.sliders)):
            marks, verdict = self.view(*values)
            pairs = zip(inspect.signature(entry).parameters, values, strict=True)
            call = f"result = {entry.__name__}({', '.join(f'{name}={value!r}' for name, value in pairs)})"
            frames.append({"marks": marks, "verdict": verdict, "call": call})
        labels = [[value if isinstance(value, str) else f"{value:g}" for value in s.values] for s in self.sliders]
        return msgspec.to_builtins({"labels": labels, "charts": self.charts, "frames": frames})
