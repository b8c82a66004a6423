"""Turn the `cv` and `test` arguments into a partition of the rows."""

import heapq
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from leastwise.data.draw import Draw
from leastwise.data.partition import Partition, Split, listed_cells, random_folds, random_share
from leastwise.data.passes import Passes
from leastwise.data.survey import survey
from leastwise.designs.expressions import Calculator
from leastwise.designs.levels import distinct
from leastwise.designs.selector import Selector
from leastwise.designs.spec import union
from leastwise.errors import DataError, LimitError, OptionError
from leastwise.formula.terms import Column
from leastwise.runtime.arrays import Ints
from leastwise.tables import Batch, open_table
from leastwise.tables.batches import Joined
from leastwise.tables.kinds.columns import relabel

MAX_FOLDS = 2_000


def fold_count(folds: Any, name: str, least: int = 2) -> int:
    if isinstance(folds, bool) or not isinstance(folds, Integral) or int(folds) < least:
        raise OptionError(f"{name} needs a whole number of at least {least} folds; got {folds!r}. Use None for none.")
    return int(folds)


@dataclass(frozen=True)
class ByGroup:
    """Folds that keep together all rows with the same value of `column`."""

    column: Any
    folds: int = 10

    def __post_init__(self) -> None:
        fold_count(self.folds, "ByGroup")


@dataclass(frozen=True)
class ByTime:
    """Cut the rows into `folds + 1` periods by `column`, and predict each period from those before it.

    With a `horizon`, in days for a date, each predicted period is that long and the last ends with the data.
    """

    column: Any
    folds: int = 5
    horizon: float | None = None

    def __post_init__(self) -> None:
        fold_count(self.folds, "ByTime", 1)
        horizon = self.horizon
        if horizon is not None and (
            isinstance(horizon, bool) or not (isinstance(horizon, Real) and 0 < horizon < np.inf)
        ):
            raise OptionError(f"horizon must be a number above 0, in days for a date; got {horizon!r}.")


@dataclass(frozen=True)
class Splits:
    """Explicit (training rows, test rows) pairs, as scikit-learn's splitters give."""

    pairs: Sequence[tuple[Any, Any]]
    rows: int


def partition_rows(
    cv: Any, share: float | None, seed: int, passes: Passes, selector: Selector, rows_before: int = 0
) -> Partition:
    """The partition for a `cv` argument and a test `share`. A `ByGroup` or `ByTime` must name a column by now.

    Random folds and test rows are drawn as if the table followed `rows_before` others.
    """
    if isinstance(cv, ByGroup):
        return _by_group(cv, share, seed, passes, selector)
    if isinstance(cv, ByTime):
        return _by_time(cv, share, passes, selector)
    if cv is None:
        partition = Partition("none")
    elif isinstance(cv, str):
        if cv.lower() != "loo":
            raise OptionError(
                f'cv={cv!r} is not known. Use a number of folds, "loo", ByGroup(column) or ByTime(column).'
            )
        partition = Partition("loo")
    elif isinstance(cv, Splits):
        partition = _from_splits(cv)
    elif not hasattr(cv, "__len__"):
        most = MAX_FOLDS + 1 if rows_before or not passes.source.rows else max(passes.source.rows, 10)
        folds = _within_limit(min(fold_count(cv, "cv"), most))
        partition = Partition("random", folds, partial(random_folds, folds, seed, rows_before))
    else:
        partition = _from_labels(cv)
    if share is not None:
        partition.has_test = True
        partition.test_rule = partial(random_share, share, seed, rows_before)
    return partition


def _within_limit(folds: int) -> int:
    if folds > MAX_FOLDS:
        raise LimitError(f'cv asks for over {MAX_FOLDS:,} folds, which is the limit. Use fewer, ByGroup, or "loo".')
    return folds


def _from_labels(labels: Any) -> Partition:
    if np.ndim(labels) != 1:
        raise OptionError("cv must be a number of folds, or a vector with one fold label for each row.")
    whole = isinstance(labels, np.ndarray) and labels.dtype.kind in "iu" and len(labels)
    if whole and labels.min() >= 0 and labels.max() < MAX_FOLDS:
        codes = labels.astype(np.int32)
        names = [str(code) for code in range(int(labels.max()) + 1)]
    else:
        codes, _, keys = Joined(list(open_table({"cv": labels}).batches(["cv"])), 0).codes("cv")
        if (codes < 0).any():
            raise DataError("cv has a gap among its fold labels. Give every row a label.")
        codes, names, *_ = relabel(codes, keys)
    used, codes = distinct(codes, len(names))
    names = [names[code] for code in used]
    folds = _within_limit(max(len(names), 1))
    return Partition("labels", folds, partial(listed_cells, codes.astype(np.int32)), labels=names, rows=len(codes))


def _from_splits(splits: Splits) -> Partition:
    """A partition with a cell for each set of rows that play the same part in every split."""
    cells = np.zeros(splits.rows, dtype=np.int64)
    sides = [np.asarray(side) for pair in splits.pairs for side in pair]
    for side in sides:
        member = np.zeros(splits.rows, dtype=bool)
        member[side] = True
        cells = 2 * cells + member
        cells = (np.cumsum(np.bincount(cells) > 0) - 1)[cells]
    members = [tuple(np.flatnonzero(np.bincount(cells[side])).tolist()) for side in sides]
    given = [Split(*members[place : place + 2]) for place in range(0, len(members), 2)]
    return Partition("given", int(cells.max()) + 1, partial(listed_cells, cells.astype(np.int32)), given=given)


def _group_cells(column: str, cell_of: dict[str | None, int], batch: Batch) -> Ints:
    codes, _, keys = batch.codes(column)
    return np.array([cell_of.get(key, 0) for key in [*keys, None]], dtype=np.int32)[codes]


def _by_group(cv: ByGroup, share: float | None, seed: int, passes: Passes, selector: Selector) -> Partition:
    """Folds of whole groups, about equal in rows.

    The test set takes groups in a seeded order. The rest go, largest first, to the fold with the fewest rows.
    """

    def count(batch: Batch) -> Counter[str | None]:
        codes, _, keys = batch.codes(cv.column)
        counts = np.bincount(codes[selector.select(batch).cells >= 0] + 1)
        sizes: Counter[str | None] = Counter()
        for key, size in zip([None, *keys], counts.tolist(), strict=False):
            sizes[key] += size
        return +sizes

    sizes = passes.reduce(union([selector.columns, [cv.column]]), count, operator.add, "Grouping") or Counter()
    groups = sorted(sizes, key=lambda key: (key is None, key))
    groups = [groups[place] for place in Draw.seeded(seed, 0).tickets(np.arange(len(groups))).argsort()]
    tested = 0
    if share is not None and groups:
        tested = 1 + int(np.abs(np.cumsum([sizes[key] for key in groups]) - share * sizes.total()).argmin())
    if sizes and len(groups) - tested < 2:
        raise DataError(
            f"ByGroup needs at least 2 groups to fit on, and {cv.column!r} leaves {len(groups) - tested}. "
            "Group by another column, or use a number of folds."
        )
    folds = _within_limit(max(min(cv.folds, len(groups) - tested), 1))
    cell_of = dict.fromkeys(groups[:tested], folds)
    loads = [(0, fold) for fold in range(folds)]
    for key in sorted(groups[tested:], key=sizes.__getitem__, reverse=True):
        load, cell_of[key] = loads[0]
        heapq.heapreplace(loads, (load + sizes[key], cell_of[key]))
    rule = partial(_group_cells, cv.column, cell_of)
    return Partition("groups", folds, rule, share is not None, columns=[cv.column], groups=len(groups) - tested)


def _time_cells(column: str, cuts: np.ndarray, batch: Batch) -> Ints:
    times = batch.numbers(column)
    return np.where(np.isfinite(times), np.searchsorted(cuts, times), -1).astype(np.int32)


def _by_time(cv: ByTime, share: float | None, passes: Passes, selector: Selector) -> Partition:
    """Consecutive periods, of about equal weight unless there is a horizon. Rows of one moment stay together."""
    types = {cv.column: passes.source.types[cv.column]}
    if types[cv.column].kind == "category":
        raise DataError(
            f"ByTime needs dates or numbers, and {cv.column!r} is text. If it holds dates, give date_format."
        )
    column = Column(cv.column)
    times = survey(passes, [column], selector, Calculator(types, {}))[column]
    cuts = np.empty(0)
    if times.weight:
        cuts = np.unique(times.quantiles(np.linspace(0, 1 - (share or 0), _within_limit(cv.folds) + 2)[1:]))
        if cv.horizon is not None:
            cuts = cuts[-1] - cv.horizon * np.arange(cv.folds, -1, -1)
            cuts = cuts[cuts >= times.low]
            if len(cuts) < 2:
                raise DataError(f"A horizon of {cv.horizon:g} leaves no earlier rows of {cv.column!r}. Shorten it.")
        if share is None or cuts[-1] == times.high:
            cuts = cuts[cuts < times.high]
    folds = len(cuts) + (share is None)
    if folds < 2:
        raise DataError(
            f"{cv.column!r} has too few distinct times for ByTime. Use another column or a number of folds."
        )
    rule = partial(_time_cells, cv.column, cuts)
    return Partition("time", folds, rule, share is not None, columns=[cv.column], horizon=cv.horizon)
