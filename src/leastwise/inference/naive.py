"""The best naive forecast of the rows that `ByTime` holds out: a series' last value, or its value whole periods ago."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.data.hashing import cell_hashes, row_hashes
from leastwise.data.partition import Split
from leastwise.designs.expressions import in_own_units, untransformed
from leastwise.designs.spec import Spec
from leastwise.errors import listing
from leastwise.fitters.scoring import Metrics
from leastwise.formula import columns_of
from leastwise.runtime.arrays import Floats, group_sums
from leastwise.tables import ColumnType

MOST_ROWS = 1_000_000
MOST_CANDIDATES, MOST_SERIES = 6, 1_000
"""The columns that are tried as naming the series, and the widest range of one that holds whole numbers."""
SEASONS = {7.0: "value a whole number of weeks before", 364.0: "value a whole number of 52-week years before"}
LAST = {0.0: "last value"}
SLACK = 1e-6
"""In days, for the rounding of times."""


class _TimedRows(NamedTuple):
    times: Floats
    target: Floats
    weights: Floats
    starts: Floats
    """For a held-out row, the last moment that its fold was fitted on. NaN for any other."""

    def forecasts(self, hashes: np.ndarray, seasons: Sequence[float]) -> Iterator[Floats]:
        """Of the held-out rows, for each season. Rows with equal `hashes` are one series.

        A series that does not go back a season gets its last value, and one with no past gets the mean.
        """
        moments, places = np.unique(self.times, return_inverse=True)
        series = np.unique(hashes, return_inverse=True)[1]
        keys, slots = np.unique(series * len(moments) + places, return_inverse=True)
        means = group_sums(slots, self.weights * self.target) / group_sums(slots, self.weights)
        tested = ~np.isnan(self.starts)
        starts = self.starts[tested]
        first_keys = series[tested] * len(moments)

        def latest(times: Floats, otherwise: Floats) -> Floats:
            found = np.searchsorted(keys, first_keys + np.searchsorted(moments, times, "right")) - 1
            return np.where((found >= 0) & (keys[found] >= first_keys), means[found], otherwise)

        totals, weights = (np.cumsum(group_sums(places, each)) for each in (self.weights * self.target, self.weights))
        last = latest(starts, (totals / weights)[np.searchsorted(moments, starts)])
        for season in seasons:
            if season:
                back = season * np.ceil((self.times[tested] - starts - SLACK) / season).clip(1)
                yield latest(np.minimum(self.times[tested] - back + SLACK, starts), last)
            else:
                yield last


def _read(spec: Spec, time: str, types: Mapping[str, ColumnType], rows: FittedRows) -> tuple[list[Any]]:
    columns = [rows.batch.numbers(time), rows.evaluate(spec.outcome), rows.evaluate(untransformed(spec.outcome))]
    columns += [rows.weights, rows.cells, *(cell_hashes(rows.batch, types, name) for name in types)]
    return ([[column[rows.used] for column in columns]],)


def _candidates(dataset: Dataset, spec: Spec) -> Iterator[str]:
    """The categories, and then the columns of a few whole numbers."""
    selector = dataset.selector
    skipped = [*columns_of(spec.targets), *dataset.partition.columns]
    yield from (name for name in (*selector.categories, *dataset.encoder.absorbed) if name not in skipped)
    for name in (*selector.numbers, *selector.plain[:100]):
        low, high = dataset.encoder.range_of(name)
        if (
            dataset.encoder.types[name].kind == "number"
            and name not in skipped
            and 1 < high - low < MOST_SERIES
            and not (low % 1 or high % 1)
        ):
            yield name


def naive_errors(dataset: Dataset, spec: Spec, splits: Sequence[Split]) -> tuple[Metrics, str | None]:
    """Its RMSE, and a note on what it is. There is none without `ByTime`, or for yes and no."""
    if dataset.partition.scheme != "time" or not dataset.has_rows or not splits or not spec.family.has_intervals:
        return {"naive_rmse": None}, None
    if dataset.rows_fitted > MOST_ROWS:
        return {"naive_rmse": None}, f"With over {MOST_ROWS:,} rows, no naive forecast was made to compare with."
    (time,) = dataset.partition.columns
    types = dataset.rows("A naive forecast")[0].source.types
    names = list(dict.fromkeys(_candidates(dataset, spec)))[:MOST_CANDIDATES]
    read = partial(_read, spec, time, {name: types[name] for name in names})
    (pieces,) = dataset.reduce(read, "Forecasting", 16, slice_rows=1 << 16)
    times, target, own, weights, cells, *columns = map(np.concatenate, zip(*pieces, strict=True))
    starts = np.full(len(times), np.nan)
    for split in splits:
        starts[np.isin(cells, split.test)] = times[np.isin(cells, split.train)].max()
    rows = _TimedRows(times, target, weights, starts)
    tested = ~np.isnan(starts)

    def rmse(truth: Floats, forecasts: Floats) -> float:
        return math.sqrt(np.average(np.square(truth[tested] - forecasts), weights=weights[tested]))

    seasons = LAST | SEASONS if types[time].kind == "date" else LAST
    hashes = dict(zip(names, columns, strict=True))
    together = tuple(name for name in names if name in dataset.selector.categories)
    tried = (
        (rmse(target, forecasts), series, words, forecasts)
        for series in dict.fromkeys([(), *zip(names), together, tuple(names)])
        for words, forecasts in zip(
            seasons.values(),
            rows.forecasts(row_hashes(len(times), map(hashes.__getitem__, series)), list(seasons)),
            strict=True,
        )
    )
    error, series, words, forecasts = min(tried, key=lambda each: each[0])
    metrics: Metrics = {"naive_rmse": error}
    if spec.outcome != untransformed(spec.outcome):
        metrics["own_naive_rmse"] = rmse(own, in_own_units(spec.outcome, forecasts))
    return metrics, f"The naive forecast is the {words}{f', for each {listing(series)}' if series else ''}."
