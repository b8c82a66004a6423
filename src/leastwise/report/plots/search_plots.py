"""Plots of how a model was found: coefficients and held-out error along the settings, and the steps of descent."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import OptionError
from leastwise.report.candidates import best_of_each, one_standard_error, same_grid
from leastwise.report.losses import Loss, loss_of
from leastwise.report.palette import BLUE, FAINT, INK, MUTED, SERIES
from leastwise.report.plots import style
from leastwise.report.scales import scale_of
from leastwise.report.wording import figure, method_label, setting
from leastwise.results.fitted import FittedModel
from leastwise.results.record import Candidate
from leastwise.runtime.arrays import Floats

MOST_STEPS = 20_000
COLOURS = {"ridge": 1, "lasso": 2, "pcr": 1, "pls": 2}
"""Places in the palette, so that a method looks the same in every plot."""


def _setting_of(chosen: FittedModel | Candidate) -> float:
    return chosen.components or chosen.alpha or 0.0


def _setting_axis(ax: Axes, model: FittedModel, settings: Floats) -> str:
    """Scale x for these settings, and name it."""
    if model.components is not None:
        style.whole_ticks(ax.xaxis)
        return "Components"
    if settings.min() > 0:
        style.log_scale(ax.xaxis, settings.min(), settings.max())
    elif settings.max() > 0:
        style.signed_log_scale(ax.xaxis, settings[settings > 0].min(), settings.max())
    return "alpha (larger is simpler)"


def plot_path(model: FittedModel, ax: Axes | None) -> Figure:
    method = method_label(model.method)
    if (trail := model.account.trail) is None:
        raise OptionError(loss_of(model).why_no_path.format(method=method))
    ax = style.axes(ax)
    named = []
    for place, (term, values) in enumerate(zip(trail.terms, trail.coef, strict=True)):
        if place < len(SERIES):
            named.append((ax.plot(trail.settings, values, color=SERIES[place], linewidth=1.8, zorder=3)[0], term))
        else:
            ax.plot(trail.settings, values, color=FAINT, linewidth=0.7)
    ax.axvline(_setting_of(model), **style.GUIDE)
    if named:
        style.legend(ax, named)
    count = len(model.account.terms)
    some = f"{len(trail.terms)} largest of {count:,} columns" if len(trail.terms) < count else ""
    scale = scale_of(model).path_remark.format(eta=model.function.family.link.eta_name)
    x = _setting_axis(ax, model, trail.settings)
    y = "Coefficient, as penalised"
    peaks = abs(trail.coef).max(axis=1)
    if len(peaks) > len(SERIES) and 0 < 10 * np.median(peaks) < peaks.max():  # often a rare level's
        style.signed_log_scale(ax.yaxis, np.median(peaks), peaks.max())
        y += " (log)"
    return style.finish(ax, f"The {method} path", x, y, some, scale, "dashed: chosen")


def _errors(loss: Loss, candidates: list[Candidate]) -> Floats:
    """Three rows: their held-out errors as shown, and the same one standard error below and above."""
    mean, margin = np.array([(loss.held_out(each), each.cv_se or 0.0) for each in candidates], dtype=float).T
    return loss.shown(np.array([mean, np.maximum(mean - margin, 0.0), mean + margin]))


def plot_cv(model: FittedModel, ax: Axes | None) -> Figure:
    loss = loss_of(model)
    if not (bests := best_of_each(model)):
        raise OptionError(loss.why_no_cv)
    ax = style.axes(ax)
    title = f"Held-out {loss.title()}"
    baseline = loss.error("baseline")
    validation = model.account.validation
    if loss.plain is not None:  # the plain candidates in the path need not have been scored on the same rows
        errors = [loss.error("cv"), loss.plain, baseline]
        bars = ax.barh(range(3), errors, 0.45, color=[BLUE, MUTED, FAINT])
        ax.bar_label(bars, list(map(figure, errors)), padding=4, size=style.SMALL, color=INK)
        ax.margins(x=0.14)
        style.name_rows(ax, ["found terms", "best plain model", loss.baseline_name])
        return style.finish(ax, "Held-out error", title, "", "all on the same held-out rows")

    grids = [same_grid(model, best) for best in bests]
    settings = [_setting_of(each) for grid in grids if len(grid) > 1 for each in grid]
    least, low, high = _errors(loss, bests)
    if not settings:
        ax.barh(range(len(bests) + 1), [*least, baseline], 0.45, color=[BLUE] * len(bests) + [FAINT])
        ax.hlines(range(len(bests)), low, high, color=INK, linewidth=1.2)
        style.name_rows(ax, [*(method_label(best.method) for best in bests), loss.baseline_name])
        return style.finish(ax, "Held-out error", title, "", f"{validation}, ± one standard error")

    named = [pair for grid in grids for pair in _draw_grid(ax, loss, grid)]
    named.append((ax.axhline(baseline, **style.GUIDE), f"predicting {loss.baseline_name}"))
    if ax.get_ylim()[1] > (ceiling := 1.5 * max(baseline, least.min())) > 0:
        ax.set_ylim(max(least.min() - 0.15 * ceiling, 0.0), ceiling)
    style.legend(ax, named)
    band = "band: ± one standard error" if setting(model) else ""
    return style.finish(ax, "Held-out error", _setting_axis(ax, model, np.array(settings)), title, validation, band)


def _draw_grid(ax: Axes, loss: Loss, grid: list[Candidate]) -> Iterator[tuple[Any, str]]:
    """One method's held-out errors along its settings. It yields the legend's entries."""
    model = loss.model
    method = grid[0].method
    is_chosen = method == model.method
    width = 2.0 if is_chosen else 1.2
    errors, low, high = _errors(loss, grid)
    if len(grid) == 1:
        line = ax.axhline(errors[0], color=INK if is_chosen else MUTED, linewidth=width, linestyle=":")
        yield line, method_label(method) + (" (chosen)" if is_chosen else "")
        return
    x = list(map(_setting_of, grid))
    colour = SERIES[COLOURS.get(method, 0)]
    yield ax.plot(x, errors, color=colour, linewidth=width)[0], method_label(method)
    if is_chosen:
        ax.fill_between(x, low, high, color=colour, alpha=0.14, linewidth=0)
        dot = partial(ax.plot, marker="o", ls="", ms=5.5, mec=INK, zorder=4)
        yield dot(_setting_of(model), loss.error("cv"), mfc=INK)[0], "chosen"
        if simpler := one_standard_error(model):
            yield dot(_setting_of(simpler), loss.shown(simpler.loss), mfc="white")[0], "simplest within the band"


def draw_progress(ax: Axes, steps: np.ndarray, values: Floats, name: str, remark: str = "") -> Figure:
    """A value at each step of descent."""
    ax.plot(steps, values, color=BLUE, linewidth=1.8, marker="o" if len(values) < 40 else "", ms=3.5)
    finite = values[np.isfinite(values)]
    if 0 < 100 * finite.min() < finite.max():
        style.log_scale(ax.yaxis, finite.min(), finite.max())
    style.whole_ticks(ax.xaxis)
    if long := steps[-1] > 100:  # most of the fall comes in the first few steps
        style.signed_log_scale(ax.xaxis, 1.0, steps[-1])
        ax.set_xlim(left=0)
    return style.finish(ax, "Gradient descent", "Step (log scale)" if long else "Step", name, remark)


def plot_trace(model: FittedModel, ax: Axes | None) -> Figure:
    if (trace := model.trace) is None:
        raise OptionError(loss_of(model).why_no_trace)
    steps = np.arange(len(trace))
    if len(trace) > MOST_STEPS:  # evenly along the log scale
        steps = np.unique(np.geomspace(1, len(trace), MOST_STEPS).round().astype(np.int64)) - 1
    return draw_progress(style.axes(ax), steps, trace[steps], "Objective")
