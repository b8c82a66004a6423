"""The errors of compared formulas, on a scale that one wild formula cannot flatten."""

import math
import re
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.report.links import outcome
from leastwise.report.losses import RMSE, loss_of, scored_winner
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
    found = [{method_label(entry.method) for entry in comparison.entries[place::count]} for place in range(count)]
    names = [own.pop() if len(own) == 1 else "auto" for own in found]
    return [f"{name} ({place + 1})" if names.count(name) > 1 else name for place, name in enumerate(names)]


def plot_comparison(comparison: Standings, ax: Axes | None) -> Figure:
    entries = comparison.entries
    count = math.gcd(*(len(list(run)) for _, run in groupby(entry.formula for entry in entries)))
    formulas, (best_formula, best_method) = [e.formula for e in entries[::count]], divmod(comparison.winner, count)
    loss = loss_of(comparison.best)
    train, held = np.array([loss.of_entry(entry) for entry in entries]).T.reshape(2, -1, count)
    ceiling = 3 * max(np.nanmax(train), held[best_formula, best_method]) or 1.0
    wild, error = ~(held <= ceiling), loss.of(comparison.target if loss is RMSE else outcome(comparison.best))
    error = error[0].upper() + error[1:]
    shown, remarks = np.where(wild, ceiling, held), [comparison.best.account.validation or ""]

    if sweep := _sweep(formulas):
        ax, places, order = style.axes(ax), sweep[0], np.argsort(sweep[0])
        style.whole_ticks(ax.xaxis)
        titles = f"k in {sweep[1]}", error
    else:
        order = np.sort(np.argsort(shown.min(axis=1), kind="stable")[:MOST_FORMULAS])
        remarks += [f"best {len(order)} of {len(formulas):,}"] * (len(order) < len(formulas))
        ax = style.axes(ax, (7.6, 1.9 + (0.2 + 0.08 * count) * len(order)))
        places, titles = np.searchsorted(order, np.arange(len(formulas))).astype(float), (error, "")
        style.name_rows(ax, [formulas[place] for place in order], 40)
    space = ax

    def draw(at: Any, errors: Any, **looks: Any) -> Any:
        return space.plot(*((at, errors) if sweep else (errors, at)), **{"ls": "", "ms": 4.5, **looks})[0]

    named, offsets = [], (np.arange(count) - (count - 1) / 2) * (0.0 if sweep else 0.6 / count)
    for method, name in enumerate(_method_names(comparison, count)):
        at, colour, off = places[order] + offsets[method], SERIES[method % len(SERIES)], wild[order, method]
        learnt = {"ls": "--", "lw": 1.1} if sweep else {"marker": "|", "ms": 7, "mew": 1.4}
        draw(at, train[order, method], color=colour, **learnt)
        marks = {"marker": "osD"[method % 3], "markevery": list(~off), "ls": "-" if sweep else ""}
        named.append((draw(at, shown[order, method], color=colour, lw=1.6, **marks), name))
        draw(at[off], shown[order, method][off], color=colour, marker="^" if sweep else ">", ms=6.5)
    best = places[best_formula] + offsets[best_method], shown[best_formula, best_method]
    named.append((draw([], [], color=MUTED, **learnt), "on training rows"))
    if scored_winner(comparison) is not None:
        named.append((draw(*best, marker="o", ms=11, mfc="none", mec=INK), "best"))
    if wild.any():
        unscored = loss is not RMSE and bool(np.isnan(held).any())
        named.append(
            (draw([], [], color=MUTED, marker="^" if sweep else ">"), "off the scale" + ", or none" * unscored)
        )
    if 0 < 5 * (low := min(np.nanmin(train), shown.min())) < shown.max() < 1e6 * low:
        style.log_scale(ax, "y" if sweep else "x", low, shown.max())
    style.legend(ax, named, loc=(1.02, 0.0))
    style.label(ax, "Held-out error", *titles, "; ".join(remarks))
    return style.figure_of(ax)
