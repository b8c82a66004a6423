"""Plots with a point for each row: the fit, residuals, their normality and influence."""

import numpy as np
from matplotlib.axes import Axes

from leastwise.designs.expressions import in_own_units
from leastwise.errors import listing
from leastwise.report.effects.parts import level_columns
from leastwise.report.links import outcome
from leastwise.report.palette import AMBER, INK, ORANGE
from leastwise.report.plots.grade_plots import draw_calibration
from leastwise.report.plots.style import GUIDE, date_numbers, date_scale, dots, label, legend, log_scale
from leastwise.report.rows.influence import influence
from leastwise.report.rows.reading import PlottedRows
from leastwise.report.rows.sampling import tried_at
from leastwise.report.wording import fitted_target, has_link, own_target
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Bools, Floats

NAMED_ROWS = 3
MOST_TURNS = 100
"""A curve that turns more often would fill the picture."""
BINS = 2_000


def _cloud(ax: Axes, extreme: Bools, x: Floats, y: Floats) -> None:
    """Extreme rows have their own colour, since they are far more common in the sample than in the table."""
    dots(ax, x[~extreme], y[~extreme])
    if extreme.any():
        dots(ax, x[extreme], y[extreme], AMBER).set_markersize(2.8)


def lone_predictor(model: FittedModel) -> str | None:
    """The model's only column, if it is one that a curve can run along."""
    types = model.predictor.function.types
    name = next(iter(types)) if len(types) == 1 else None
    return name if name and types[name].kind in ("number", "date") and name not in level_columns(model) else None


def draw_fit(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    function, target = model.predictor.function, outcome(model) if has_link(model) else own_target(model)
    actual, predicted = in_own_units(function.target, rows.actual), function.predictions(rows.predicted)
    if (name := lone_predictor(model)) is None or np.isnan(x := rows.sample.frame.clock(name)).all():
        if model.positive is not None:  # two rows of points would show nothing
            draw_calibration(ax, model, rows)
            return
        _cloud(ax, rows.sample.extreme, predicted, actual)
        ax.axline((middle := np.median(predicted), middle), slope=1.0, **GUIDE)
        label(ax, "Actual against predicted", f"Predicted {target}", f"Actual {target}", rows.caption)
        return
    grid, is_date = np.unique(x[~np.isnan(x)]), function.types[name].kind == "date"
    if not is_date:  # even steps could skip over a cycle, so they only fill the gaps between rows
        even, step = np.linspace(grid[0], grid[-1], 400, retstep=True)
        grid = np.union1d(grid, even[np.diff(grid, prepend=grid[0])[np.searchsorted(grid, even)] > step])
    frame = tried_at(rows.sample.frame, len(grid), {name: grid}, {})
    values = function.linear.apply(frame, model.predictor.evaluator, str, np.zeros(len(grid), dtype=bool))
    if is_date:
        x, grid = date_numbers(x), date_numbers(grid)
        date_scale(ax.xaxis)
    _cloud(ax, rows.sample.extreme, x, actual)
    remark = _draw_curve(ax, grid, curve := function.predictions(values))
    low, high, reach = actual.min(), actual.max(), 0.25 * np.ptp(actual)
    if reach and ((curve < low - reach) | (curve > high + reach)).any():  # a wild curve must not flatten the data
        ax.set_ylim(low - reach, high + reach)
    target = target if model.positive is None else f"Chance of {target}"
    label(ax, "The fitted curve", name, target, rows.caption + remark)


def _turns(curve: Floats) -> int:
    steps = np.diff(curve)
    return int(np.count_nonzero(np.diff(np.sign(steps[np.abs(steps) > 1e-9 * np.ptp(curve)]))))


def _draw_curve(ax: Axes, x: Floats, curve: Floats) -> str:
    """One with cycles too fast to see becomes its local mean, over a band for its range. It gives a remark."""
    known = np.isfinite(curve)
    if not known.any() or _turns(curve[known]) <= MOST_TURNS:
        ax.plot(x, curve, color=ORANGE, linewidth=2)
        return ""
    from scipy.ndimage import gaussian_filter1d

    x, curve = x[known], curve[known]
    bins = ((x - x[0]) * ((BINS - 1) / np.ptp(x))).astype(np.int64)
    sums, (filled, first) = np.array([np.bincount(bins, curve), np.bincount(bins)]), np.unique(bins, return_index=True)
    for width in 2.0 ** np.arange(1, 8, 0.5):
        mean = np.divide(*gaussian_filter1d(sums, width)[:, filled])
        if _turns(mean) <= MOST_TURNS:
            break
    ax.plot(x[first], mean, color=ORANGE, linewidth=1.6)
    starts = np.unique(bins // max(int(4 * width), 10), return_index=True)[1]
    low, high = (ends.reduceat(curve, starts) for ends in (np.minimum, np.maximum))
    edges, low, high = np.append(x[starts], x[-1]), np.append(low, low[-1]), np.append(high, high[-1])
    ax.fill_between(edges, low, high, step="post", color=ORANGE, alpha=0.2, lw=0, zorder=1)
    return "; line: the curve's local mean; band: its faster cycles"


def draw_residuals(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    predicted = rows.family.mean(rows.predicted)
    _cloud(ax, rows.sample.extreme, predicted, rows.residuals)
    ax.axhline(0, **GUIDE)
    if (count := min(len(predicted) // 25, 20)) > 2 and np.ptp(predicted):
        bands, weights = np.array_split(np.argsort(predicted, kind="stable"), count), rows.sample.weights
        x, y = ([np.average(v[band], weights=weights[band]) for band in bands] for v in (predicted, rows.residuals))
        legend(ax, [(ax.plot(x, y, color=ORANGE, linewidth=2)[0], "local mean")], loc="upper left")
    if not has_link(model):
        label(ax, "Residuals", f"Predicted {fitted_target(model)}", "Actual − predicted", rows.caption)
        return
    if rows.family.link.name == "log" and 0 < 20 * predicted.min() < predicted.max():
        log_scale(ax, "x", predicted.min(), predicted.max())
    remark = f"{rows.caption}; each miss over its expected size"
    label(
        ax,
        "Residuals",
        f"Predicted {'chance of ' * (model.positive is not None)}{outcome(model)}",
        "Pearson residual",
        remark,
    )


def draw_qq(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    from scipy.special import ndtri

    residuals = rows.deviance_residuals if has_link(model) else rows.residuals
    order = np.argsort(residuals, kind="stable")
    weights, residuals = rows.sample.weights[order], residuals[order]
    shares = (np.cumsum(weights) - weights / 2) / weights.sum()
    dots(ax, ndtri(shares), residuals).set(alpha=0.7, markersize=3.5)
    low, high = np.interp([0.25, 0.75], shares, residuals)
    slope = (high - low) / (2 * ndtri(0.75))
    ax.axline((0, (low + high) / 2), slope=slope, **GUIDE)
    y = "Deviance residual" if has_link(model) else f"Residual in {fitted_target(model)}"
    caution = "; zeros bend it even for a good model" * (has_link(model) and many_zeros(rows))
    label(ax, "Residuals against a normal curve", "Normal quantile", y, rows.described("with", "") + caution)


def many_zeros(rows: PlottedRows) -> bool:
    return bool(np.average(rows.actual == 0, weights=rows.sample.weights) > 0.1)


def draw_influence(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    found, sample = influence(model, rows), rows.sample
    x, y, numbers = found.hat, found.standardised, sample.positions[found.places] + 1
    _cloud(ax, sample.extreme[found.places], x, y)
    ax.axhline(0, **GUIDE)
    ax.margins(0.06, 0.1)
    named = []
    for place, marker in zip(np.argsort(-found.cook, kind="stable")[:NAMED_ROWS], "osD", strict=False):
        if found.cook[place] > 0:
            (ring,) = ax.plot(x[place], y[place], marker, ms=7, mfc="none", mec=ORANGE, mew=1.3)
            named.append((ring, f"row {numbers[place]:,}: {found.cook[place]:.2g}"))
    if named:
        legend(ax, named, "Cook's distance")
    remarks = [rows.described("less")] + [f"unweighted, with no column {model.account.weights}"] * rows.lacks_weights
    if len(alone := np.flatnonzero(found.alone)):
        ax.plot(x[alone], y[alone], "x", ms=7, color=INK, mew=1.3)
        alone = alone[np.argsort(-rows.remoteness[found.places[alone]], kind="stable")]  # the oddest first
        listed = listing([f"row {number:,}" for number in numbers[alone]], 8)
        remarks.append(f"crosses set a coefficient alone: {listed}")
    axis = ("Estimated leverage" if sample.partial else "Leverage") + f" on {found.basis}" * bool(found.basis)
    label(ax, "Influential rows", axis, "Standardised residual", "; ".join(remarks))
