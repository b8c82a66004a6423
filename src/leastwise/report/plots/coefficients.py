"""A plot of the leading coefficients."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.effects.terms import margins_of
from leastwise.errors import OptionError
from leastwise.report.effects.levels import leading_coefficients
from leastwise.report.palette import BLUE, FAINT
from leastwise.report.plots import style
from leastwise.report.scales import scale_of
from leastwise.report.wording import joined
from leastwise.results.fitted import FittedModel

MOST_COEFFICIENTS = 20


def plot_coefficients(model: FittedModel, ax: Axes | None) -> Figure:
    account = model.account
    is_smooth = bool(margins_of(model.function.linear))
    if not account.terms and is_smooth:
        raise OptionError('This model has only s terms, which have shapes and no coefficients. Plot "effects".')
    if not account.terms:
        raise OptionError("This model is only an intercept, so it has no coefficients to draw. Add a term.")
    table = leading_coefficients(model, MOST_COEFFICIENTS, is_ranked=True)
    estimates = table["estimate"].to_numpy()
    y = np.arange(len(table))
    ax = style.axes(ax, (6.8, 1.5 + 0.24 * max(len(table), 4)))
    ax.axvline(0, **style.GUIDE)
    remarks = [
        f"{len(table)} leading of {model.coef.size:,} columns" if len(table) < model.coef.size else "",
        "s terms are not shown" if is_smooth else "",
    ]
    if account.inference is None:
        ax.hlines(y, 0, estimates, color=FAINT, linewidth=1.2)
    else:
        ax.hlines(y, table["conf_low"].to_numpy(), table["conf_high"].to_numpy(), color=BLUE, linewidth=1.6)
        remarks.append("95% intervals")
    ax.plot(estimates, y, "o", color=BLUE, ms=5)
    scale = scale_of(model)
    cells = [scale.no_estimate if np.isnan(each) else scale.coefficient(each) for each in estimates]
    if "against" in table:
        cells = [joined(" vs ", *pair) for pair in zip(cells, style.texts(table["against"].to_list(), 15), strict=True)]
    style.column(ax, cells)
    scale.mark_effects(ax.xaxis)
    sizes = abs(estimates[abs(estimates) > 0])
    if len(sizes) and sizes.max() > scale.dwarfing * np.median(sizes):
        style.signed_log_scale(ax.xaxis, float(np.quantile(sizes, 0.25)), sizes.max())
        remarks.append("signed log scale")
    style.name_rows(ax, table["term"].to_list(), 38)
    return style.finish(ax, "Coefficients", scale.title + scale.per_unit, "", joined(", ", *remarks))
