"""How well a model's chances or rates hold up: calibration, ROC and lift."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from leastwise.errors import DataError
from leastwise.report.links import offset_columns, outcome
from leastwise.report.palette import BLUE
from leastwise.report.plots.style import GUIDE, label, legend
from leastwise.report.rows.reading import PlottedRows
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats, group_sums

GROUPS = 10
MOST_POINTS = 2_000
TOP = 0.2


def _which_rows(model: FittedModel, rows: PlottedRows) -> str:
    if rows.given:
        which = "given rows, held out only if they are new"
    else:
        which = "held-out test rows" if rows.test_rows else "fitted rows, not held out"
    unweighted = f"; unweighted, with no column {model.account.weights}" * rows.lacks_weights
    return f"{rows.graded.rows:,} {which}{'; weighted' * rows.graded.weighted}{unweighted}"


def _is_rate(model: FittedModel) -> bool:
    return model.family != "binomial" and bool(offset_columns(model))


def _in_percent(ax: Axes) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1.0))


def _totals(rows: PlottedRows) -> tuple[Floats, Floats, Floats]:
    if not rows.graded.rows:
        raise DataError("Every row has a weight of 0, so there is nothing to draw. Check the weights.")
    return rows.graded.totals()


def can_rank(model: FittedModel, rows: PlottedRows) -> bool:
    """Whether the rows have something to find and, for a yes/no target, something to pass over."""
    _, outcomes, sizes = rows.graded.totals()
    return bool(outcomes.any() and (model.family != "binomial" or (outcomes < sizes).any()))


def _ranked(model: FittedModel, rows: PlottedRows) -> tuple[Floats, Floats]:
    if not can_rank(model, rows):
        raise DataError("These rows all have the same outcome, so there is nothing to rank. Pass others as data=.")
    return rows.graded.totals()[1:]


def _running_share(values: Floats) -> Floats:
    return np.append(0.0, np.cumsum(values) / values.sum())


def _draw_against_chance(ax: Axes, x: Floats, y: Floats, name: str) -> None:
    steps = np.floor((x + y) * MOST_POINTS / 2)
    turns = np.diff(steps) > 0
    kept = np.append(True, turns) | np.append(turns, True) if len(x) > MOST_POINTS else slice(None)
    (line,) = ax.plot(x[kept], y[kept], color=BLUE, linewidth=2)
    legend(ax, [(line, name), (ax.plot([0, 1], [0, 1], **GUIDE)[0], "guessing")], loc="lower right")
    _in_percent(ax)


def draw_calibration(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    """Groups have about equal sizes, and rows with one prediction stay together."""
    means, outcomes, sizes = (each[::-1] for each in _totals(rows))
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    count = int(np.clip(rows.graded.rows // 10, 2, GROUPS))
    groups = np.unique((middles * count).astype(np.int64).clip(max=count - 1), return_inverse=True)[1]
    x, y = (group_sums(groups, each) / group_sums(groups, sizes) for each in (means * sizes, outcomes))
    (line,) = ax.plot(x, y, "o-", color=BLUE, linewidth=1.4, ms=5)
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    named = [(line, f"{len(x)} group{'s' * (len(x) > 1)} of rows"), (ax.plot(ends, ends, **GUIDE)[0], "perfect")]
    legend(ax, named, loc="upper left")
    if model.family == "binomial":
        _in_percent(ax)
    if model.positive is not None:
        titles = f"Predicted chance of {outcome(model)}", "How often it happened"
    else:
        what = outcome(model) + " per exposure" * _is_rate(model)
        titles = f"Predicted {what}", f"Actual {what}"
    label(ax, "Calibration", *titles, _which_rows(model, rows))


def draw_roc(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    outcomes, sizes = _ranked(model, rows)
    auc = rows.graded.ranking.auc()
    _draw_against_chance(ax, _running_share(sizes - outcomes), _running_share(outcomes), f"AUC {auc:.3f}")
    label(ax, "ROC curve", "Other rows flagged by mistake", f"{outcome(model)} found", _which_rows(model, rows))


def draw_lift(ax: Axes, model: FittedModel, rows: PlottedRows) -> None:
    y, x = map(_running_share, _ranked(model, rows))
    found = float(np.interp(TOP, x, y))
    _draw_against_chance(ax, x, y, f"top {TOP:.0%} has {found:.0%}: lift {found / TOP:.1f}")
    along = "Exposure, highest predicted rate first" if _is_rate(model) else "Rows, highest prediction first"
    label(ax, "Lift", along, f"Share of all {outcome(model)}", _which_rows(model, rows))
