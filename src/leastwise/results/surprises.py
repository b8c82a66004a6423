"""What prediction meets that fitting never did: new levels and gaps, values far out of range, and undefined terms."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from leastwise.designs.encoder import widened
from leastwise.designs.levels import Unseen
from leastwise.designs.linear import kernel_pieces
from leastwise.errors import count, listing
from leastwise.formula import columns_of
from leastwise.formula.terms import Term
from leastwise.results.record import Function
from leastwise.runtime.arrays import Floats
from leastwise.tables.names import ArrayTypes
from leastwise.tables.source import Batch

RARE_GAPS = 0.02
"""With a smaller share of gaps, held-out errors say nothing of rows that have one."""


class Fences:
    """A value is far out if it lies beyond the fitted range by more than the width of that range."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.names = function.types.names if isinstance(function.types, ArrayTypes) else list(function.types)
        self.ranges = (
            np.full((2, len(self.names)), np.nan) if function.ranges is None else function.ranges.reshape(2, -1)
        )
        with np.errstate(all="ignore"):
            width = self.ranges[1] - self.ranges[0]
            has_width = (width > 0) & (width < np.inf)
            self.low = np.where(has_width, self.ranges[0] - width, -np.inf)
            self.high = np.where(has_width, self.ranges[1] + width, np.inf)
        self.watched = np.flatnonzero(has_width)
        if function.linear.offset is not None:
            self.watched = np.union1d(self.watched, list(map(self.names.index, columns_of(function.linear.offset))))
        self.gap_shares = np.ones(len(self.names)) if function.gap_shares is None else function.gap_shares
        """Unknown for a model from an earlier release, and then no gap is a surprise."""
        self.least, self.greatest = -np.inf, np.inf
        """For a prediction."""
        if function.target_range is not None and (spread := float(np.ptp(function.target_range))) > 0:
            self.least, self.greatest = (function.target_range + np.array([-spread, spread])).tolist()

    def suspects(self, batch: Batch) -> Iterator[tuple[int, Floats]]:
        """The place and values of each watched column that has a gap or a far value."""
        places = self.watched
        matrix = batch.matrix(self.names) if len(places) else None
        if matrix is not None and not isinstance(matrix, np.ndarray):
            inside = (matrix.data >= self.low[matrix.indices]) & (matrix.data <= self.high[matrix.indices])
            places = np.intersect1d(places, matrix.indices[~inside])
        elif pieces := kernel_pieces(batch, [self.names[place] for place in places] if matrix is None else (), matrix):
            from leastwise.runtime.strided import count_outside, describe

            read = places if matrix is None else np.arange(len(self.names))
            counts = np.zeros(len(read), np.int64)
            count_outside(describe(pieces), batch.rows, self.low[read], self.high[read], counts)
            places = np.intersect1d(places, read[counts > 0]) if counts.any() else places[:0]
        for place in places.tolist():
            values = batch.numbers(self.names[place])
            if not self.low[place] <= values.min(initial=np.inf) or not values.max(initial=-np.inf) <= self.high[place]:
                yield place, values

    def describe(self, place: int, rows: int) -> str:
        name = self.names[place]
        ends = self.ranges[:, place]
        shown = list(map(_shown, ends))
        if self.function.types[name].kind == "date":
            shown = np.datetime_as_string(np.floor(ends).astype("datetime64[D]")).tolist()
        return f"{name} in {count(rows, 'row')} (fitted on {shown[0]} to {shown[1]})"


@dataclass
class Surprises:
    unseen: Unseen = field(default_factory=dict)
    far: Counter[int] = field(default_factory=Counter)
    gaps: Counter[int] = field(default_factory=Counter)
    """Like `far`, by the column's place."""
    rows: int = 0
    wild: int = 0
    """Predictions far outside the targets' range."""
    undefined: int = 0
    examples: dict[Term, str] = field(default_factory=dict)
    """For each term, where it was first undefined."""
    undetermined: int = 0
    first_undetermined: str = ""

    def inspect(self, batch: Batch, fitted: Floats, fences: Fences) -> None:
        """Count what lies outside the fences in some rows, whose values on the fitted scale are given."""
        self.rows += batch.rows
        for place, values in fences.suspects(batch):
            self.far[place] += int(np.count_nonzero((values < fences.low[place]) | (values > fences.high[place])))
            self.gaps[place] += int(np.count_nonzero(np.isnan(values)))
        if fences.function.classes:
            return
        least, greatest = fences.function.predictions(widened(np.full(2, np.nan), fitted))
        if least < fences.least or greatest > fences.greatest:
            predictions = fences.function.predictions(fitted)
            self.wild += int(np.count_nonzero((predictions < fences.least) | (predictions > fences.greatest)))

    def add(self, later: "Surprises") -> None:
        for term, labels in later.unseen.items():
            self.unseen.setdefault(term, set()).update(labels)
        self.far += later.far
        self.gaps += later.gaps
        self.rows += later.rows
        self.wild += later.wild
        self.undefined += later.undefined
        self.undetermined += later.undetermined
        self.first_undetermined = self.first_undetermined or later.first_undetermined
        self.examples |= later.examples | self.examples  # the earlier example stays

    def warnings(self, fences: Fences) -> Iterator[str]:
        if self.unseen:
            parts = [f"{term}: {listing(sorted(labels))}" for term, labels in self.unseen.items()]
            yield f"Levels that fitting never saw get their column's average effect. {listing(parts, 8, '; ')}."
        if self.far:
            parts = [fences.describe(place, rows) for place, rows in self.far.most_common()]
            yield (
                f"Some values lie far outside the training range: {listing(parts, 8, '; ')}. "
                "Check them for typing mistakes or other units, since the model knows nothing of such values."
            )
        if self.wild and not self.far and (ends := fences.function.target_range) is not None:
            yield (
                f"The prediction for {count(self.wild, 'row')} lies far outside the targets that were fitted, which "
                f"ran from {_shown(ends[0])} to {_shown(ends[1])}. "
                "Check its inputs: the model knows nothing of such rows."
            )
        parts = [
            f"{fences.names[place]} in {gaps:,} of {count(self.rows, 'row')}"
            for place, gaps in self.gaps.most_common()
            if fences.gap_shares[place] == 0 or gaps > 5 + (0.1 + 2 * fences.gap_shares[place]) * self.rows
        ]
        if parts:  # gaps where there were none, or far more than there were
            yield (
                f"A column has gaps where fitting met few or none: {listing(parts, 8, '; ')}. Such a row's prediction "
                "lacks its effect, or is NaN where gaps are not filled. Check where the column comes from."
            )
        if self.undetermined:
            yield (
                f"The prediction is NaN for {count(self.undetermined, 'row')}, first at {self.first_undetermined}: "
                "the data do not determine that combination of levels, as no fitted rows have it or link them. "
                "A penalised method would guess."
            )
        if self.undefined:
            yield (
                f"The prediction is NaN for {count(self.undefined, 'row')}: "
                f"{listing(list(self.examples.values()), 3, '; ')}. "
                "Correct such values, or change the term (a log needs values above 0; log1p allows 0)."
            )


def _shown(value: float) -> str:
    if abs(value) < 1e6:
        return f"{value:,.6g}"
    return f"{value:,.0f}" if abs(value) < 1e15 else f"{value:.4g}"
