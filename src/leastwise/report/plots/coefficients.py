"""A plot of the leading coefficients."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import OptionError
from leastwise.report.effects.parts import leading_columns, margins_by_name
from leastwise.report.links import change_label
from leastwise.report.palette import BLUE, FAINT, INK
from leastwise.report.plots import style
from leastwise.report.plots.ratio_axis import ratio_scale
from leastwise.report.wording import effect_figure, figure, has_link
from leastwise.results.fitted import FittedModel

MOST_COEFFICIENTS = 20


def plot_coefficients(model: FittedModel, ax: Axes | None) -> Figure:
    account = model.account
    if not account.terms and margins_by_name(model):
        raise OptionError('This model has only s terms, which have shapes and no coefficients. Plot "effects".')
    if not account.terms:
        raise OptionError("This model is only an intercept, so it has no coefficients to draw. Add a term.")
    places = leading_columns(model, MOST_COEFFICIENTS)
    if len(places) < len(account.terms) and model.coef.any():
        places = places[model.coef[places] != 0]
    table = model.coefficients()[places + account.has_intercept]
    estimates, y = table["estimate"].to_numpy(), np.arange(len(places))
    ax = style.axes(ax, (6.8, 1.5 + 0.24 * max(len(places), 4)))
    ax.axvline(0, **style.GUIDE)
    remarks = [f"{len(places)} leading of {len(account.terms):,} columns"] * (len(places) < len(account.terms))
    remarks += ["s terms are not shown"] * bool(margins_by_name(model))
    if account.inference is None:
        ax.hlines(y, 0, estimates, color=FAINT, linewidth=1.2)
    else:
        ax.hlines(y, table["conf_low"].to_numpy(), table["conf_high"].to_numpy(), color=BLUE, linewidth=1.6)
        remarks.append("95% intervals")
    ax.plot(estimates, y, "o", color=BLUE, ms=5)
    for place, estimate in enumerate(estimates):
        value = effect_figure(model, estimate) if has_link(model) else figure(estimate).replace("-", "−")
        value = f"no {'finite ' * has_link(model)}estimate" if np.isnan(estimate) else value
        ax.annotate(
            value, (1, place), (6, 0), ax.get_yaxis_transform(), "offset points", size=8, color=INK, va="center"
        )
    sizes = np.abs(estimates[np.abs(estimates) > 0])
    if has_link(model):
        ratio_scale(ax.xaxis)
    elif len(sizes) and sizes.max() > 50 * np.median(sizes):  # units differ, so one column can dwarf the rest
        style.signed_log_scale(ax, "x", float(np.quantile(sizes, 0.25)), sizes.max())
        remarks.append("signed log scale")
    style.name_rows(ax, table["term"].to_list(), 38)
    unit = ", per unit" if has_link(model) else " for one unit"
    style.label(ax, "Coefficients", change_label(model) + unit, "", ", ".join(remarks))
    return style.figure_of(ax)
