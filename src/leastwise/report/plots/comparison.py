"""The errors of compared formulas, on a scale that one wild formula cannot flatten."""

import math
import re
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.report.losses import loss_of
from leastwise.report.palette import INK, MUTED, SERIES
from leastwise.report.plots import style
from leastwise.report.wording import method_label
from leastwise.results.comparison import Standings
from leastwise.runtime.arrays import Floats

MOST_FORMULAS = 30


def _sweep(formulas: list[str]) -> tuple[Floats, str] | None:
    """Where formulas differ only in one number, such as a degree: its values, and the formula with k in its place."""
    pieces = [re.split(r"(?<![\w.])(\d+)(?![\w.])", formula) for formula in formulas]
    if len(formulas) < 4 or len(set(map(len, pieces))) > 1:
        return None
    differing = [place for place, column in enumerate(zip(*pieces, strict=True)) if len(set(column)) > 1]
    if len(differing) != 1 or (place := differing[0]) % 2 == 0:
        return None
    pattern = "".join([*pieces[0][:place], "k", *pieces[0][place + 1 :]])
    return np.array([float(own[place]) for own in pieces]), pattern


def _method_names(comparison: Standings, count: int) -> list[str]:
    """For each of the `count` methods that every formula was tried with."""
    found = [{method_label(entry.method) for entry in comparison.entries[place::count]} for place in range(count)]
    names = [own.pop() if len(own) == 1 else "auto" for own in found]
    return [f"{name} ({place + 1})" if names.count(name) > 1 else name for place, name in enumerate(names)]


def plot_comparison(comparison: Standings, ax: Axes | None) -> Figure:
    entries = comparison.entries
    count = math.gcd(*(len(list(run)) for _, run in groupby(entry.formula for entry in entries)))
    formulas = [entry.formula for entry in entries[::count]]
    best_formula, best_method = best = divmod(comparison.winner, count)
    loss = loss_of(comparison.best)
    train, held = loss.shown(comparison.losses).T.reshape(2, -1, count)
    ceiling = 3 * max(np.nanmax(train), held[best]) or 1.0
    wild = ~(held <= ceiling)
    shown = np.where(wild, ceiling, held)
    error = loss.title(comparison.target)
    error = error[0].upper() + error[1:]

    if sweep := _sweep(formulas):
        places, pattern = sweep
        order = np.argsort(places)
        axes = style.axes(ax)
        style.whole_ticks(axes.xaxis)
        titles = f"k in {pattern}", error
    else:
        order = np.sort(np.argsort(shown.min(axis=1), kind="stable")[:MOST_FORMULAS])
        places = np.searchsorted(order, range(len(formulas))).astype(float)
        axes = style.axes(ax, (7.6, 1.9 + (0.2 + 0.08 * count) * len(order)))
        style.name_rows(axes, [formulas[place] for place in order], 40)
        titles = error, ""
    learnt = {"ls": "--", "lw": 1.1} if sweep else {"marker": "|", "ms": 7, "mew": 1.4}
    arrow = "^" if sweep else ">"
    offsets = (np.arange(count) - (count - 1) / 2) * (0.0 if sweep else 0.6 / count)

    def draw(at: Any, errors: Any, **looks: Any) -> Any:
        return axes.plot(*((at, errors) if sweep else (errors, at)), **{"ls": "", "ms": 4.5, **looks})[0]

    named = []
    for method, name in enumerate(_method_names(comparison, count)):
        at = places[order] + offsets[method]
        colour = SERIES[method % len(SERIES)]
        errors = shown[order, method]
        off = wild[order, method]
        draw(at, train[order, method], color=colour, **learnt)
        line = draw(at, errors, color=colour, lw=1.6, marker="osD"[method % 3], markevery=~off, ls="-" if sweep else "")
        named.append((line, name))
        draw(at[off], errors[off], color=colour, marker=arrow, ms=6.5)
    named.append((draw([], [], color=MUTED, **learnt), "on training rows"))
    if comparison.scored_winner is not None:
        ring = draw(places[best_formula] + offsets[best_method], shown[best], marker="o", ms=11, mfc="none", mec=INK)
        named.append((ring, "best"))
    if wild.any():
        named.append(
            (draw([], [], color=MUTED, marker=arrow), loss.off_scale if np.isnan(held).any() else "off the scale")
        )
    if 0 < 5 * (low := min(np.nanmin(train), shown.min())) < shown.max() < 1e6 * low:
        style.log_scale(axes.yaxis if sweep else axes.xaxis, low, shown.max())
    style.legend(axes, named, loc=(1.02, 0.0))
    some = f"best {len(order)} of {len(formulas):,}" if len(order) < len(formulas) else ""
    return style.finish(axes, "Held-out error", *titles, comparison.best.account.validation, some)
