"""What prediction meets that fitting never did: new levels, values far out of range, and undefined terms."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from leastwise.designs.linear import kernel_pieces
from leastwise.designs.smooth import Unseen
from leastwise.errors import listing
from leastwise.formula.terms import Term
from leastwise.results.record import Function
from leastwise.tables.names import ArrayTypes
from leastwise.tables.source import Batch


class Fences:
    """A value is far out if it lies beyond the fitted range by more than the width of that range."""

    def __init__(self, function: Function) -> None:
        self.types = function.types
        self.names = function.types.names if isinstance(function.types, ArrayTypes) else list(function.types)
        self.ranges = (
            np.full((2, len(self.names)), np.nan) if function.ranges is None else function.ranges.reshape(2, -1)
        )
        with np.errstate(all="ignore"):
            width = self.ranges[1] - self.ranges[0]
            self.watched = np.flatnonzero((width > 0) & (width < np.inf))
            self.low, self.high = np.full(len(width), -np.inf), np.full(len(width), np.inf)
            self.low[self.watched] = (self.ranges[0] - width)[self.watched]
            self.high[self.watched] = (self.ranges[1] + width)[self.watched]
        self._watched_names = [self.names[place] for place in self.watched.tolist()]

    def far_values(self, batch: Batch) -> Counter[int]:
        """How many there are, by the column's place."""
        if not len(self.watched):
            return Counter()
        counts, matrix = np.zeros(len(self.names), np.int64), batch.matrix(self.names)
        watched = self.watched if matrix is None else np.arange(len(counts))
        if matrix is not None and not isinstance(matrix, np.ndarray):
            far = (matrix.data < self.low[matrix.indices]) | (matrix.data > self.high[matrix.indices])
            counts = np.bincount(matrix.indices[far], minlength=len(counts))
        elif pieces := kernel_pieces(batch, self._watched_names, matrix):
            from leastwise.runtime.strided import count_outside, describe

            count_outside(describe(pieces), batch.rows, self.low[watched], self.high[watched], counts)
            counts = np.bincount(watched, counts[: len(watched)], len(counts)).astype(np.int64)
        else:
            for place, name in zip(watched.tolist(), self._watched_names, strict=True):
                values, low, high = batch.numbers(name), self.low[place], self.high[place]
                if np.fmin.reduce(values, initial=low) < low or np.fmax.reduce(values, initial=high) > high:
                    counts[place] = np.count_nonzero((values < low) | (values > high))
        return Counter({place: int(counts[place]) for place in np.flatnonzero(counts).tolist()})

    def describe(self, place: int, count: int) -> str:
        name, ends = self.names[place], self.ranges[:, place]
        shown = [
            f"{end:,.6g}" if abs(end) < 1e6 else f"{end:,.0f}" if abs(end) < 1e15 else f"{end:.4g}" for end in ends
        ]
        if self.types[name].kind == "date":
            shown = np.datetime_as_string(np.floor(ends).astype("datetime64[D]")).tolist()
        return f"{name} in {_rows(count)} (fitted on {shown[0]} to {shown[1]})"


@dataclass
class Surprises:
    unseen: Unseen = field(default_factory=dict)
    far: Counter[int] = field(default_factory=Counter)
    undefined: int = 0
    examples: dict[Term, str] = field(default_factory=dict)
    """For each term, where it was first undefined."""
    undetermined: int = 0
    first_undetermined: str = ""

    def add(self, later: "Surprises") -> None:
        for term, labels in later.unseen.items():
            self.unseen.setdefault(term, set()).update(labels)
        self.far.update(later.far)
        self.undefined += later.undefined
        self.undetermined += later.undetermined
        self.first_undetermined = self.first_undetermined or later.first_undetermined
        self.examples |= {term: where for term, where in later.examples.items() if term not in self.examples}

    def warnings(self, fences: Fences) -> Iterator[str]:
        if self.unseen:
            parts = [f"{term}: {listing(sorted(labels))}" for term, labels in self.unseen.items()]
            yield f"Levels that fitting never saw get their column's average effect. {listing(parts, 8, '; ')}."
        if self.far:
            parts = [fences.describe(place, count) for place, count in self.far.most_common()]
            yield (
                f"Some values lie far outside the training range: {listing(parts, 8, '; ')}. "
                "Check them for typing mistakes or other units, since the model knows nothing of such values."
            )
        if self.undetermined:
            yield (
                f"The prediction is NaN for {_rows(self.undetermined)}, first at {self.first_undetermined}: the data "
                "do not determine that combination of levels, as no fitted rows have it or link them. "
                "A penalised method would guess."
            )
        if self.undefined:
            yield (
                f"The prediction is NaN for {_rows(self.undefined)}: {listing(list(self.examples.values()), 3, '; ')}. "
                "Correct such values, or change the term (a log needs values above 0; log1p allows 0)."
            )


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
