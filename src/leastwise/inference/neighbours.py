"""Whether neighbouring rows have alike errors, as rows of one person, place or period do. It reads the first rows."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.data.hashing import cell_hashes
from leastwise.designs.evaluator import Evaluator
from leastwise.designs.linear import Linear, Stack
from leastwise.designs.selector import Selector
from leastwise.designs.spec import Spec
from leastwise.errors import DataError
from leastwise.formula import columns_of
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables import Batch, ColumnType

NEIGHBOURS = "Neighbouring rows have alike errors"
MOST_ROWS, LEAST_ROWS = 4_000, 30
MOST_COLUMNS = 100
ALIKE, SURE = 0.25, 4.0
"""The correlation between one row's residual and the next one's, and its number of standard errors."""
SORTED = 0.2
"""Values are sorted if their steps one way are fewer than this share of those the other way."""
GROUPED = 0.15
"""The correlation between a column's changing and the size of the residuals' step."""


def neighbours_warning(dataset: Dataset, spec: Spec, function: Linear | Stack) -> str | None:
    if not dataset.has_rows or dataset.partition.scheme not in ("random", "loo") or dataset.rows_fitted < LEAST_ROWS:
        return None
    passes, selector = dataset.rows("Checking the folds")
    source = passes.source
    names = islice((name for name in source.names if name not in columns_of(spec.outcome)), MOST_COLUMNS)
    residuals, rows = passes.on_head(partial(_residuals, spec, function, selector, dataset.encoder.evaluator))
    products = residuals[1:] * residuals[:-1]
    if not products.sum() > max(ALIKE * residuals @ residuals, SURE * np.linalg.norm(products)):
        return None
    group, time = passes.on_head(
        partial(_likely_columns, {name: source.types[name] for name in names}, residuals, rows)
    )
    cause = f", most likely through {group or time}" if group or time else ""
    by_group, by_time = (repr(column) if column else "column" for column in (group or time, time))
    return (
        f"{NEIGHBOURS}{cause}, so random folds may understate the error for new groups or later times. "
        f"To measure that, use cv=lw.ByGroup({by_group}) or cv=lw.ByTime({by_time}): --by-group or --by-time."
    )


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return bool(fewer < SORTED * more)


def _residuals(
    spec: Spec, function: Linear | Stack, selector: Selector, evaluator: Evaluator, head: Batch
) -> tuple[Floats, Ints]:
    """Centred, with their rows. A run of equal rows counts once, and rows that are sorted by the target give none."""
    batch = head.slice(0, MOST_ROWS)
    cells = selector.select(batch).cells
    fitted = FittedRows(batch, cells, selector.fitted(cells), np.ones(batch.rows), selector, evaluator)
    target = fitted.evaluate(spec.outcome)
    residuals = spec.family.observed(target) - spec.family.mean(fitted.eta(function, spec))
    if residuals.ndim > 1:  # of classes, as any fixed mixture
        residuals = residuals @ np.cos(np.arange(residuals.shape[1]))
    rows = np.flatnonzero(fitted.used & np.isfinite(residuals))
    rows = rows[np.diff(residuals[rows], prepend=np.nan) != 0]
    if len(rows) < LEAST_ROWS or _is_sorted(target[rows]) or np.ptp(residuals[rows]) < 1e-6 * np.ptp(target[rows]):
        return np.empty(0), rows
    scaled = residuals[rows] / np.abs(residuals[rows]).max()
    return scaled - scaled.mean(), rows


def _likely_columns(
    types: Mapping[str, ColumnType], residuals: Floats, rows: Ints, head: Batch
) -> tuple[str | None, str | None]:
    """The one at whose changes the residuals jump, and one that the rows are sorted by, with dates first.

    Beside a date, a column whose values come and go, as the weather's do, is not taken for a group.
    """
    jumps = np.abs(np.diff(residuals))
    groups = {}
    times = {}
    for name, type in types.items():
        with suppress(DataError):  # a column that the model does not use may be unreadable
            cells = cell_hashes(head, types, name)[rows]
            changes = np.diff(cells) != 0
            if 0 < changes.mean() < 0.9 and (score := np.corrcoef(changes, jumps)[0, 1]) > GROUPED:
                groups[name] = changes.sum() < 2 * len(np.unique(cells)), score
            if type.kind != "category" and changes.mean() > 0.01 and _is_sorted(head.numbers(name)[rows]):
                times[name] = type.kind == "date", name not in groups, changes.mean()
    group = max(groups, key=groups.__getitem__, default=None)
    time = max(times, key=times.__getitem__, default=None)
    if group and time and times[time][0] and not groups[group][0]:
        return None, time
    return group, time
