"""Plots of how a model was found: coefficients and held-out error along the settings, and the steps of descent."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import OptionError
from leastwise.report.links import link_name, offset_columns, outcome
from leastwise.report.losses import error_of, is_scored, loss_of
from leastwise.report.palette import BLUE, FAINT, INK, MUTED, SERIES
from leastwise.report.plots import style
from leastwise.report.wording import (
    best_of_each,
    figure,
    has_link,
    method_label,
    one_standard_error,
    plain_error,
    setting,
)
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
        style.log_scale(ax, "x", settings.min(), settings.max())
    elif settings.max() > 0:
        style.signed_log_scale(ax, "x", settings[settings > 0].min(), settings.max())
    return "alpha (larger is simpler)"


def plot_path(model: FittedModel, ax: Axes | None) -> Figure:
    if (trail := model.account.trail) is None and has_link(model):
        raise OptionError(
            'This fit has one setting, so it has no path. Fit "lasso", "ridge" or "elastic_net", and leave its '
            "setting to validation."
        )
    if trail is None:
        raise OptionError(
            f"This {method_label(model.method)} fit has one setting, so it has no path. "
            'Fit "lasso", "ridge", "elastic_net", "pcr" or "pls", and leave its setting to validation.'
        )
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
    shown = f"{len(trail.terms)} largest of {count:,} columns; " * (len(trail.terms) < count)
    shown += f"coefficients add to the {link_name(model)}; " * has_link(model)
    x, y = _setting_axis(ax, model, trail.settings), "Coefficient, as penalised"
    peaks = np.abs(trail.coef).max(axis=1)
    if len(peaks) > len(SERIES) and 0 < 10 * np.median(peaks) < peaks.max():  # often a rare level's
        style.signed_log_scale(ax, "y", float(np.median(peaks)), peaks.max())
        y += " (log)"
    style.label(ax, f"The {method_label(model.method)} path", x, y, f"{shown}dashed: chosen")
    return style.figure_of(ax)


def _errors(model: FittedModel, candidates: list[Candidate]) -> tuple[Floats, Floats, Floats]:
    """As shown, and the same at one standard error of the loss below and above."""
    losses = [(each.loss if is_scored(model, each) else None, each.cv_se or 0.0) for each in candidates]
    (loss, margin), shown = np.array(losses, dtype=float).T, loss_of(model).shown
    return shown(loss), shown(np.maximum(loss - margin, 0.0)), shown(loss + margin)


def _error_label(model: FittedModel) -> str:
    return f"Held-out {loss_of(model).of(outcome(model))}"


def _baseline_name(model: FittedModel) -> str:
    return "the offset" if offset_columns(model) else "the mean" if model.positive is None else "the base rate"


def plot_cv(model: FittedModel, ax: Axes | None) -> Figure:
    if not (bests := best_of_each(model)) and has_link(model):
        raise OptionError(
            "This model has no held-out errors, since it was not validated or has separation. "
            'Fit it with cv=10, and under separation with "ridge".'
        )
    if not bests:
        raise OptionError("This model was not validated, so it has no held-out errors. Fit it with cv=10.")
    if (plain := plain_error(model)) is not None:
        return _plot_search(model, plain, ax)
    families = [
        [c for c in model.account.path if (c.method, c.l1_ratio) == (best.method, best.l1_ratio)] for best in bests
    ]
    ax, error = style.axes(ax), _error_label(model)
    baseline, validation = error_of(model, "baseline"), model.account.validation
    if max(map(len, families)) == 1:
        middle, low, high = _errors(model, bests)
        ax.barh(range(len(bests) + 1), [*middle, baseline], 0.45, color=[*[BLUE] * len(bests), FAINT])
        ax.hlines(range(len(bests)), low, high, color=INK, linewidth=1.2)
        style.name_rows(ax, [*(method_label(best.method) for best in bests), _baseline_name(model)])
        style.label(ax, "Held-out error", error, "", f"{validation}, ± one standard error")
        return style.figure_of(ax)
    named: list[tuple[Any, str]] = []
    for best, family in zip(bests, families, strict=True):
        (middle, low, high), x = _errors(model, family), [_setting_of(each) for each in family]
        colour, own = SERIES[COLOURS.get(best.method, 0)], best.method == model.method
        if len(family) == 1:
            line = ax.axhline(middle[0], color=INK if own else MUTED, linewidth=2.0 if own else 1.2, linestyle=":")
        else:
            (line,) = ax.plot(x, middle, color=colour, linewidth=2.0 if own else 1.2)
        named.append((line, method_label(best.method) + " (chosen)" * (own and len(family) == 1)))
        if own and len(family) > 1:
            ax.fill_between(x, low, high, color=colour, alpha=0.14, linewidth=0)
            named += _mark_choices(ax, model)
    named.append((ax.axhline(baseline, **style.GUIDE), f"predicting {_baseline_name(model)}"))
    lowest = float(_errors(model, bests)[0].min())
    if ax.get_ylim()[1] > (ceiling := 1.5 * max(baseline, lowest)) > 0:
        ax.set_ylim(max(lowest - 0.15 * ceiling, 0.0), ceiling)
    style.legend(ax, named)
    settings = np.array([_setting_of(each) for family in families if len(family) > 1 for each in family])
    band = "; band: ± one standard error" * bool(setting(model))
    style.label(ax, "Held-out error", _setting_axis(ax, model, settings), error, f"{validation}{band}")
    return style.figure_of(ax)


def _plot_search(model: FittedModel, plain: float, ax: Axes | None) -> Figure:
    """Only errors on the same rows, which those of the plain candidates in the path need not be."""
    errors = [error_of(model, "cv"), plain, error_of(model, "baseline")]
    ax = style.axes(ax)
    bars = ax.barh(range(3), errors, 0.45, color=[BLUE, MUTED, FAINT])
    ax.bar_label(bars, [figure(error) for error in errors], padding=4, size=style.SMALL, color=INK)
    ax.margins(x=0.14)
    style.name_rows(ax, ["found terms", "best plain model", _baseline_name(model)])
    style.label(ax, "Held-out error", _error_label(model), "", "all on the same held-out rows")
    return style.figure_of(ax)


def _mark_choices(ax: Axes, model: FittedModel) -> list[tuple[Any, str]]:
    marks = [(_setting_of(model), error_of(model, "cv"), INK, "chosen")]
    if simpler := one_standard_error(model):
        marks.append((_setting_of(simpler), _errors(model, [simpler])[0][0], "white", "simplest within the band"))
    return [(ax.plot(x, y, "o", ms=5.5, mec=INK, mfc=face, zorder=4)[0], name) for x, y, face, name in marks]


def draw_progress(ax: Axes, steps: np.ndarray, values: Floats, name: str, remark: str = "") -> None:
    """A value at each step of descent."""
    ax.plot(steps, values, color=BLUE, linewidth=1.8, marker="o" if len(values) < 40 else "", ms=3.5)
    finite = values[np.isfinite(values)]
    if 0 < 100 * finite.min() < finite.max():
        style.log_scale(ax, "y", finite.min(), finite.max())
    style.whole_ticks(ax.xaxis)
    if long := steps[-1] > 100:  # most of the fall comes in the first few steps
        style.signed_log_scale(ax, "x", 1.0, steps[-1])
        ax.set_xlim(left=0)
    style.label(ax, "Gradient descent", "Step (log scale)" if long else "Step", name, remark)


def plot_trace(model: FittedModel, ax: Axes | None) -> Figure:
    if has_link(model):
        raise OptionError('Gradient descent fits only squared loss, so this model has no trace. Plot "cv".')
    if (trace := model.trace) is None:
        raise OptionError("This model was solved directly, so it has no trace. Fit with solver=lw.GradientDescent().")
    steps = np.arange(len(trace))
    if len(trace) > MOST_STEPS:  # evenly along the log scale
        steps = np.unique(np.geomspace(1, len(trace), MOST_STEPS).round().astype(np.int64)) - 1
    draw_progress(ax := style.axes(ax), steps, trace[steps], "Objective")
    return style.figure_of(ax)
