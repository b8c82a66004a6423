"""How well a model's chances or rates hold up: calibration, ROC and lift."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import DataError, count
from leastwise.families import BINOMIAL
from leastwise.fitters.ranking import Ranking
from leastwise.report.palette import BLUE
from leastwise.report.plots.style import GUIDE, finish, legend, percent_ticks
from leastwise.report.rows.reading import PlottedRows
from leastwise.report.wording import offset_columns, outcome
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats, group_sums

GROUPS = 10
MOST_POINTS = 2_000
TOP = 0.2


def _which_rows(rows: PlottedRows) -> tuple[str, ...]:
    """Remarks on the rows that were graded."""
    if rows.given:
        which = "given rows, held out only if they are new"
    else:
        which = "held-out test rows" if rows.is_held_out else "fitted rows, not held out"
    return f"{rows.graded.rows:,} {which}", "weighted" if rows.graded.weighted else "", rows.unweighted


def _per_exposure(model: FittedModel, rows: PlottedRows) -> str:
    return rows.graded.scale.per_exposure if offset_columns(model) else ""


def _ranked(rows: PlottedRows) -> Floats:
    if not rows.graded.can_rank():
        raise DataError("These rows all have the same outcome, so there is nothing to rank. Pass others as data=.")
    return rows.graded.totals()


def _running_share(values: Floats) -> Floats:
    return np.append(0.0, np.cumsum(values) / values.sum())


def _draw_against_chance(ax: Axes, x: Floats, y: Floats, name: str) -> None:
    turns = np.diff(np.floor((x + y) * MOST_POINTS / 2)) > 0
    kept = np.append(True, turns) | np.append(turns, True) if len(x) > MOST_POINTS else slice(None)
    (line,) = ax.plot(x[kept], y[kept], color=BLUE, linewidth=2)
    legend(ax, [(line, name), (ax.plot([0, 1], [0, 1], **GUIDE)[0], "guessing")], loc="lower right")
    percent_ticks(ax)


def draw_calibration(ax: Axes, model: FittedModel, rows: PlottedRows) -> Figure:
    """Actual against predicted means in groups of about equal size. Rows with one prediction stay together."""
    if not rows.graded.rows:
        raise DataError("Every row has a weight of 0, so there is nothing to draw. Check the weights.")
    eta, outcomes, sizes = rows.graded.totals()[:, ::-1]
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    most = np.clip(rows.graded.rows // 10, 2, GROUPS)
    groups = np.unique((middles * most).astype(int).clip(max=most - 1), return_inverse=True)[1]
    expected = (BINOMIAL if model.function.classes else model.function.family).mean(eta) * sizes
    x, y = (group_sums(groups, each) / group_sums(groups, sizes) for each in (expected, outcomes))
    (line,) = ax.plot(x, y, "o-", color=BLUE, linewidth=1.4, ms=5)
    ends = [np.min([x, y]), np.max([x, y])]
    named = [(line, f"{count(len(x), 'group')} of rows"), (ax.plot(ends, ends, **GUIDE)[0], "perfect")]
    legend(ax, named, loc="upper left")
    rows.graded.scale.mark_means(ax)
    what = outcome(model) + _per_exposure(model, rows)
    titles = f"Predicted {what}", f"Actual {what}"
    if model.positive is not None:
        titles = f"Predicted chance of {what}", "How often it happened"
    if model.function.classes:
        titles = "Chance of the likeliest class", "How often that was right"
    return finish(ax, "Calibration", *titles, *_which_rows(rows))


def draw_roc(ax: Axes, model: FittedModel, rows: PlottedRows) -> Figure:
    eta, outcomes, sizes = _ranked(rows)
    others = sizes - outcomes
    auc = Ranking([np.array([eta, outcomes, others])]).auc()
    _draw_against_chance(ax, _running_share(others), _running_share(outcomes), f"AUC {auc:.3f}")
    return finish(ax, "ROC curve", "Other rows flagged by mistake", f"{outcome(model)} found", *_which_rows(rows))


def draw_lift(ax: Axes, model: FittedModel, rows: PlottedRows) -> Figure:
    y, x = map(_running_share, _ranked(rows)[1:])
    found = np.interp(TOP, x, y)
    _draw_against_chance(ax, x, y, f"top {TOP:.0%} has {found:.0%}: lift {found / TOP:.1f}")
    along = "Exposure, highest predicted rate first" if _per_exposure(model, rows) else "Rows, highest prediction first"
    return finish(ax, "Lift", along, f"Share of all {outcome(model)}", *_which_rows(rows))
