"""How effects are shown under each link: as steps, as ratios of rates, or as odds ratios.

A new link needs an entry in `SCALES`, and a class of its own only if none of these suits it.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from leastwise.errors import inert
from leastwise.families.links import Identity, Log, Logit, Softmax
from leastwise.report.wording import figure, outcome, p_figure, paragraph, ratio_figure
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats

Columns = dict[str, tuple[str, Callable]]
"""For each heading of a table, the column of `model.coefficients()` under it and how a value is written."""


class EffectScale:
    """Effects that add to the prediction, in the target's units."""

    template = "steps.html"
    """Holds the sentences that explain them on a page."""
    page_columns: ClassVar[Columns] = {
        "Estimate": ("estimate", figure),
        "Std error": ("std_error", figure),
        "p": ("p_value", p_figure),
        "95% low": ("conf_low", figure),
        "95% high": ("conf_high", figure),
    }
    interval_headings: tuple[str, ...] = ("95% interval",)
    per_unit = " for one unit"
    no_estimate = "no estimate"
    path_remark = ""
    per_exposure = ""
    """Follows the target's name where rows are ranked by their rates."""
    dwarfing = 50.0
    """Units differ, so coefficients get a log axis once the largest is this many times their median."""
    wide_means = math.inf
    """Predictions get a log axis once the largest is this many times the smallest."""

    def __init__(self, model: FittedModel) -> None:
        self.link = model.function.family.link
        self.outcome = outcome(model)
        self.title = f"{self.link.effect_name} {self.outcome}"
        self.multiplied = f"{self.link.multiplies} {self.outcome}"

    def effect(self, size: float) -> str:
        return figure(size, 3)

    def slope(self, size: float) -> str:
        return f"+{figure(size)}" if size > 0 else figure(size)

    def coefficient(self, size: float) -> str:
        return figure(size).replace("-", "−")

    def change(self, slope: float) -> str:
        """What one more unit goes with."""
        return f"{figure(abs(slope))} {'more' if slope > 0 else 'less'} {self.outcome}"

    def contrast(self, size: float, high: str, low: str) -> str:
        """Between two levels."""
        return f"{figure(size, 3)} higher for {high} than for {low}"

    def meaning(self, subject: str) -> str:
        """What the size of the subject's effect says."""
        return f"how far {subject} typically moves {self.outcome}"

    def table_heading(self, heading: str) -> list[str]:
        """The lines above the terminal's table of coefficients."""
        return [inert(heading)]

    def interval_cells(self, estimate: float, low: float | None, high: float) -> list[str]:
        """Those under `interval_headings`."""
        return ["" if low is None else f"{figure(low)} to {figure(high)}"]

    def mark_effects(self, axis: Any) -> None:
        """Set the ticks of a plot's axis of effects."""

    def mark_means(self, ax: Any) -> None:
        """Set the ticks of a plot of actual against predicted means."""

    def graded(self, eta: Floats, offsets: Floats, target: Floats, weights: Floats) -> list[Floats]:
        """For calibration and lift, pieces of a `Ranking`: the rows' scores, weighted outcomes and sizes."""
        return []


class RatioScale(EffectScale):
    """Effects that add up on a log scale, and so multiply."""

    template = "ratios.html"
    page_columns: ClassVar[Columns] = {
        "Ratio": ("estimate", ratio_figure),
        "95% low": ("conf_low", ratio_figure),
        "95% high": ("conf_high", ratio_figure),
        "p": ("p_value", p_figure),
        "Estimate": ("estimate", figure),
    }
    interval_headings = ("ratio", "95% interval of ratio")
    per_unit = ", per unit"
    no_estimate = "no finite estimate"
    path_remark = "coefficients add to the {eta}"
    dwarfing = math.inf

    def effect(self, size: float) -> str:
        return f"×{ratio_figure(size)}"

    slope = coefficient = effect

    def change(self, slope: float) -> str:
        return f"{ratio_figure(slope)} times {self.multiplied}"

    def contrast(self, size: float, high: str, low: str) -> str:
        return f"{ratio_figure(size)} times as high for {high} as for {low}"

    def meaning(self, subject: str) -> str:
        return f"how much {subject} typically multiplies or divides {self.multiplied}"

    def table_heading(self, heading: str) -> list[str]:
        return paragraph(
            f"{heading}. Estimates are on the {self.link.eta_name} scale. A ratio multiplies {self.multiplied}."
        )

    def interval_cells(self, estimate: float, low: float | None, high: float) -> list[str]:
        return [ratio_figure(estimate), "" if low is None else f"{ratio_figure(low)} to {ratio_figure(high)}"]

    def mark_effects(self, axis: Any) -> None:
        from leastwise.report.plots.style import ratio_ticks

        ratio_ticks(axis)


class RateScale(RatioScale):
    """Ratios of counts or amounts. An offset is the log of an exposure."""

    per_exposure = " per exposure"
    wide_means = 20.0

    def graded(self, eta: Floats, offsets: Floats, target: Floats, weights: Floats) -> list[Floats]:
        rates = (eta - offsets).round(10)  # taking the offset off again leaves rounding, which must not split ties
        return [np.array([rates, weights * target, weights * np.exp(offsets)])]


class OddsScale(RatioScale):
    def mark_means(self, ax: Any) -> None:
        from leastwise.report.plots.style import percent_ticks

        percent_ticks(ax)

    def graded(self, eta: Floats, offsets: Floats, target: Floats, weights: Floats) -> list[Floats]:
        return [np.array([eta, weights * target, weights])]


SCALES = {Identity: EffectScale, Log: RateScale, Logit: OddsScale, Softmax: OddsScale}


def scale_of(model: FittedModel) -> EffectScale:
    return SCALES[type(model.function.family.link)](model)
