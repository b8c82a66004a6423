"""Plots with a point for each row: the fit, residuals, their normality and influence."""

import numpy as np
from matplotlib.axes import Axes

from leastwise.designs.expressions import in_own_units
from leastwise.report.palette import AMBER, MUTED, ORANGE
from leastwise.report.plots.leverage import leverage, leverage_parts
from leastwise.report.plots.parts import level_columns
from leastwise.report.plots.rows import PlottedRows
from leastwise.report.plots.style import GUIDE, date_scale, dots, label, legend
from leastwise.report.wording import fitted_target, own_target
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats

NAMED_ROWS = 3


def _cloud(ax: Axes, rows: PlottedRows, x: Floats, y: Floats) -> None:
    """Extreme rows have their own colour, since they are far more common in the sample than in the table."""
    extreme = rows.sample.extreme
    dots(ax, x[~extreme], y[~extreme])
    if extreme.any():
        dots(ax, x[extreme], y[extreme], AMBER).set_markersize(2.8)
        ax.annotate("amber: the extremes", (0.99, 0.02), xycoords="axes fraction", ha="right", size=8, color=MUTED)


def lone_predictor(model: FittedModel) -> str | None:
    """The model's only column, if it is one that a curve can run along."""
    types = model.predictor.function.types
    name = next(iter(types)) if len(types) == 1 else None
    return name if name and types[name].kind in ("number", "date") and name not in level_columns(model) else None


def draw_fit(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    function, target = model.predictor.function, own_target(model)
    actual, predicted = (in_own_units(function.target, v) for v in (rows.predicted + rows.residuals, rows.predicted))
    if (name := lone_predictor(model)) is None or np.isnan(x := rows.sample.frame.clock(name)).all():
        _cloud(ax, rows, predicted, actual)
        ax.axline((middle := np.median(predicted), middle), slope=1.0, **GUIDE)
        label(ax, "Actual against predicted", f"Predicted {target}", f"Actual {target}", rows.caption)
        return
    _cloud(ax, rows, x, actual)
    grid = np.linspace(np.nanmin(x), np.nanmax(x), 400)
    if function.types[name].kind == "date":
        grid = np.unique(x[~np.isnan(x)])
        date_scale(ax.xaxis)
    frame = rows.sample.frame.tried_at(len(grid), {name: grid}, {})
    values = function.linear.apply(frame, model.predictor.evaluator, str, np.zeros(len(grid), dtype=bool))
    ax.plot(grid, curve := in_own_units(function.target, values), color=ORANGE, linewidth=2)
    low, high, reach = actual.min(), actual.max(), 0.25 * np.ptp(actual)
    if reach and ((curve < low - reach) | (curve > high + reach)).any():  # a wild curve must not flatten the data
        ax.set_ylim(low - reach, high + reach)
    label(ax, "The fitted curve", name, target, rows.caption)


def draw_residuals(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    _cloud(ax, rows, rows.predicted, rows.residuals)
    ax.axhline(0, **GUIDE)
    if (count := min(len(rows.predicted) // 25, 20)) > 2 and np.ptp(rows.predicted):
        bands, weights = np.array_split(np.argsort(rows.predicted, kind="stable"), count), rows.sample.weights
        x, y = (
            [np.average(v[band], weights=weights[band]) for band in bands] for v in (rows.predicted, rows.residuals)
        )
        legend(ax, [(ax.plot(x, y, color=ORANGE, linewidth=2)[0], "local mean")], loc="upper left")
    label(ax, "Residuals", f"Predicted {fitted_target(model)}", "Actual − predicted", rows.caption)


def draw_qq(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    from scipy.special import ndtri

    order = np.argsort(rows.residuals, kind="stable")
    weights, residuals = rows.sample.weights[order], rows.residuals[order]
    shares = (np.cumsum(weights) - weights / 2) / weights.sum()
    dots(ax, ndtri(shares), residuals).set(alpha=0.7, markersize=3.5)
    low, high = np.interp([0.25, 0.75], shares, residuals)
    slope = (high - low) / (2 * ndtri(0.75))
    ax.axline((0, (low + high) / 2), slope=slope, **GUIDE)
    y = f"Residual in {fitted_target(model)}"
    label(ax, "Residuals against a normal curve", "Normal quantile", y, rows.caption)


def draw_influence(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    sample, parts = rows.sample, leverage_parts(model, rows.parts)
    hat, rank = leverage(model, parts, sample.frame, sample.weights)
    variance = sample.weights @ rows.residuals**2 / max(sample.total - rank, 1)
    free = np.where(hat < 1 - 1e-8, 1 - hat, np.inf)  # a row that is fitted exactly has no residual to scale
    scaled = rows.residuals / np.sqrt((variance or 1.0) * free)
    cook = scaled**2 * hat / (max(rank, 1) * free)
    _cloud(ax, rows, hat, scaled)
    ax.axhline(0, **GUIDE)
    ax.margins(0.06, 0.1)
    named = []
    for place, marker in zip(np.argsort(-cook, kind="stable")[:NAMED_ROWS], "osD", strict=False):
        if cook[place] > 0:
            (ring,) = ax.plot(hat[place], scaled[place], marker, ms=7, mfc="none", mec=ORANGE, mew=1.3)
            named.append((ring, f"row {sample.positions[place] + 1:,}: {cook[place]:.2g}"))
    if named:
        legend(ax, named, "Cook's distance")
    leading = "" if len(parts) == len(model.account.term_effects) else f" on the {len(parts):,} leading terms"
    x = f"{'Estimated leverage' if sample.partial else 'Leverage'}{leading}"
    label(ax, "Influential rows", x, "Standardised residual", rows.caption)
