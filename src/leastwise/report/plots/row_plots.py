"""Plots with a point for each row: the fit, residuals, their normality and influence."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.designs.expressions import in_own_units
from leastwise.errors import listing
from leastwise.report.effects.parts import level_columns, unused
from leastwise.report.losses import loss_of
from leastwise.report.palette import AMBER, INK, ORANGE
from leastwise.report.plots.grade_plots import draw_calibration
from leastwise.report.plots.style import GUIDE, date_numbers, date_scale, dots, finish, legend, log_scale
from leastwise.report.rows.influence import influence
from leastwise.report.rows.reading import PlottedRows
from leastwise.report.scales import scale_of
from leastwise.report.wording import outcome, own_target
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Bools, Floats
from leastwise.tables.excerpt import tried_at

NAMED_ROWS = 3
MOST_TURNS = 100
"""A curve that turns more often would fill the picture."""
BINS = 2_000


def _cloud(ax: Axes, extreme: Bools, x: Floats, y: Floats) -> None:
    """Extreme rows have their own colour, since they are far more common in the sample than in the table."""
    dots(ax, x[~extreme], y[~extreme])
    if extreme.any():
        dots(ax, x[extreme], y[extreme], AMBER).set_markersize(2.8)


def _lone_predictor(model: FittedModel) -> str | None:
    """The model's only column, if it is one that a curve can run along."""
    types = model.function.types
    name = next(iter(types)) if len(types) == 1 else None
    return name if name and types[name].kind in ("number", "date") and name not in level_columns(model) else None


def draw_fit(ax: Axes, model: FittedModel, rows: PlottedRows) -> Figure:
    """A curve through the rows if the model has one column, and otherwise actual against predicted."""
    function = model.function
    target = outcome(model, own_target(model))
    actual = in_own_units(function.target, rows.actual)
    if (name := _lone_predictor(model)) is None or np.isnan(x := rows.sample.frame.clock(name)).all():
        if model.positive is not None:  # two rows of points would show nothing
            return draw_calibration(ax, model, rows)
        predicted = function.predictions(rows.predicted)
        _cloud(ax, rows.sample.extreme, predicted, actual)
        ax.axline((middle := np.median(predicted), middle), slope=1.0, **GUIDE)
        return finish(ax, "Actual against predicted", f"Predicted {target}", f"Actual {target}", rows.caption())
    grid = np.unique(x[~np.isnan(x)])
    is_date = function.types[name].kind == "date"
    if not is_date:  # even steps could skip over a cycle, so they only fill the gaps between rows
        even, step = np.linspace(grid[0], grid[-1], 400, retstep=True)
        grid = np.union1d(grid, even[np.diff(grid, prepend=grid[0])[np.searchsorted(grid, even)] > step])
    frame = tried_at(rows.sample.frame, len(grid), {name: grid})
    values = function.linear.apply(frame, model.predictor.evaluator, str, unused(frame))
    if is_date:
        x, grid = date_numbers(x), date_numbers(grid)
        date_scale(ax.xaxis)
    _cloud(ax, rows.sample.extreme, x, actual)
    remark = _draw_curve(ax, grid, curve := function.predictions(values))
    reach = 0.25 * np.ptp(actual)
    low, high = actual.min() - reach, actual.max() + reach
    if reach and ((curve < low) | (curve > high)).any():  # a wild curve must not flatten the data
        ax.set_ylim(low, high)
    target = target if model.positive is None else f"Chance of {target}"
    return finish(ax, "The fitted curve", name, target, rows.caption(), remark)


def _turns(curve: Floats) -> int:
    steps = np.diff(curve)
    return int(np.count_nonzero(np.diff(np.sign(steps[abs(steps) > 1e-9 * np.ptp(curve)]))))


def _draw_curve(ax: Axes, x: Floats, curve: Floats) -> str:
    """A curve with cycles too fast to see is drawn as its local mean over a band, and a remark says so."""
    known = np.isfinite(curve)
    if not known.any() or _turns(curve[known]) <= MOST_TURNS:
        ax.plot(x, curve, color=ORANGE, linewidth=2)
        return ""
    from scipy.ndimage import gaussian_filter1d

    x, curve = x[known], curve[known]
    bins = ((x - x[0]) * ((BINS - 1) / np.ptp(x))).astype(np.int64)
    sums = np.array([np.bincount(bins, curve), np.bincount(bins)])
    filled, first = np.unique(bins, return_index=True)
    for width in 2.0 ** np.arange(1, 8, 0.5):
        mean = np.divide(*gaussian_filter1d(sums, width)[:, filled])
        if _turns(mean) <= MOST_TURNS:
            break
    ax.plot(x[first], mean, color=ORANGE, linewidth=1.6)
    starts = np.unique(bins // max(int(4 * width), 10), return_index=True)[1]
    low, high = (np.pad(ends.reduceat(curve, starts), (0, 1), "edge") for ends in (np.minimum, np.maximum))
    ax.fill_between(np.append(x[starts], x[-1]), low, high, step="post", color=ORANGE, alpha=0.2, lw=0, zorder=1)
    return "line: the curve's local mean; band: its faster cycles"


def draw_residuals(ax: Axes, model: FittedModel, rows: PlottedRows) -> Figure:
    predicted = model.function.family.mean(rows.predicted)
    _cloud(ax, rows.sample.extreme, predicted, rows.residuals)
    ax.axhline(0, **GUIDE)
    if (count := min(len(predicted) // 25, 20)) > 2 and np.ptp(predicted):
        bands = np.array_split(np.argsort(predicted, kind="stable"), count)
        weights = rows.sample.weights
        x, y = ([np.average(v[band], weights=weights[band]) for band in bands] for v in (predicted, rows.residuals))
        legend(ax, [(ax.plot(x, y, color=ORANGE, linewidth=2)[0], "local mean")], loc="upper left")
    if 0 < predicted.min() < predicted.max() / scale_of(model).wide_means:
        log_scale(ax.xaxis, predicted.min(), predicted.max())
    loss = loss_of(model)
    title = f"Predicted {outcome(model) if model.positive is None else loss.predicted}"
    return finish(ax, "Residuals", title, loss.residual_title, rows.caption(), loss.residual_remark)


def draw_qq(ax: Axes, model: FittedModel, rows: PlottedRows) -> Figure:
    from scipy.special import ndtri

    loss = loss_of(model)
    residuals = loss.normal_residuals(rows.actual, rows.predicted, rows.weights)
    order = np.argsort(residuals, kind="stable")
    weights, residuals = rows.sample.weights[order], residuals[order]
    shares = (np.cumsum(weights) - weights / 2) / weights.sum()
    dots(ax, ndtri(shares), residuals).set(alpha=0.7, markersize=3.5)
    low, high = np.interp([0.25, 0.75], shares, residuals)
    ax.axline((0, (low + high) / 2), slope=(high - low) / (2 * ndtri(0.75)), **GUIDE)
    y = loss.normal_title.format(target=outcome(model))
    caution = loss.zeros_remark if np.average(rows.actual == 0, weights=rows.sample.weights) > 0.1 else ""
    return finish(ax, "Residuals against a normal curve", "Normal quantile", y, rows.caption(colour=""), caution)


def draw_influence(ax: Axes, model: FittedModel, rows: PlottedRows) -> Figure:
    found = influence(model, rows)
    sample = rows.sample
    x, y = found.hat, found.standardised
    numbers = sample.positions[found.places] + 1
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
    remarks = [rows.caption("less"), rows.unweighted]
    if len(alone := np.flatnonzero(found.alone)):
        ax.plot(x[alone], y[alone], "x", ms=7, color=INK, mew=1.3)
        alone = alone[np.argsort(-rows.remoteness[found.places[alone]], kind="stable")]  # the oddest first
        listed = listing([f"row {number:,}" for number in numbers[alone]], 8)
        remarks.append(f"crosses set a coefficient alone: {listed}")
    title = "Estimated leverage" if sample.partial else "Leverage"
    if found.basis:
        title += f" on {found.basis}"
    return finish(ax, "Influential rows", title, "Standardised residual", *remarks)
