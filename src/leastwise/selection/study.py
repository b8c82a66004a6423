"""One table's rows, read once and ready for any number of designs and methods."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from leastwise.errors import DataError
from leastwise.features.design import Design
from leastwise.features.evaluator import Bases, Evaluator
from leastwise.features.passes import Gatherer, Passes, slices
from leastwise.features.recipe import Recipe
from leastwise.features.selector import Selected, Selector
from leastwise.features.survey import highest_degrees, place_axes, survey
from leastwise.moments.choice import collect
from leastwise.moments.gather import refine
from leastwise.moments.held import Held
from leastwise.moments.moments import Moments
from leastwise.runtime.threads import in_parallel
from leastwise.selection.moment_route import MomentRoute
from leastwise.selection.partition import Partition
from leastwise.selection.route import Route
from leastwise.tables.source import Batch

Visit = Callable[[Batch, Selected], tuple]
SLICE_NUMBERS = 1 << 17
SLICES_AT_ONCE = 64


@dataclass
class Access:
    """The way back to the rows."""

    reader: Passes
    selector: Selector


class Study:
    """`access` is None for a scan, which has only its moments."""

    def __init__(self, data: Moments | Held, partition: Partition, access: Access | None) -> None:
        self.data, self.partition, self._access = data, partition, access
        self.fitted = partition.fitted(data.counts)
        self.splits = partition.splits(data.counts)
        self.lacked_digits = False
        self._refined: Route | None = None
        self.route: Route
        if isinstance(data, Held):
            from leastwise.selection.row_route import RowRoute

            self.route = RowRoute(data)
        else:
            self.route = MomentRoute(data, self.fitted, can_refine=True)

    def access(self, purpose: str) -> Access:
        if self._access is None:
            raise DataError(f"{purpose} needs the rows, and a scan holds only their moments. Fit on the data itself.")
        return self._access

    @property
    def refined(self) -> Route:
        """The route with all the digits that can be had."""
        if self.route.final or isinstance(self.data, Held):
            return self.route
        if self._refined is None:
            access, self.lacked_digits = self._access, self._access is None
            moments = self.data if access is None else refine(access.reader, self.data, access.selector)
            self._refined = MomentRoute(moments, self.fitted, can_refine=False)
        return self._refined

    @property
    def streamed(self) -> bool:
        return self._access is not None and not self._access.reader.source.in_memory

    @property
    def has_rows(self) -> bool:
        return self._access is not None

    def repartitioned(self, partition: Partition, rebased: Design | None = None) -> "Study":
        """Read the rows again into other cells. A `rebased` design gets polynomial bases placed on its fitted rows."""
        access = self.access("Refitting")
        selector, held = replace(access.selector, assignment=partition), isinstance(self.data, Held)
        recipe = self.route.encoding.recipe
        if rebased is not None:
            degrees, old = highest_degrees([rebased]), recipe.evaluator
            axes = place_axes(survey(access.reader, list(degrees), selector, old), degrees, not rebased.intercept)
            recipe = Recipe([rebased], Evaluator(old.types, old.functions, Bases(axes, old.bases.knots)), recipe.sparse)
        data = collect(access.reader, recipe, selector, wants_gram=not held, wants_rows=held, must_merge=not held)
        return Study(data, partition, Access(access.reader, selector))

    def sum_over_rows(self, purpose: str, visit: Visit, width: int, extra: tuple[str, ...] = ()) -> tuple:
        """A further pass: add up what `visit` gives for each slice of rows. It works with `width` numbers a row."""
        access = self.access(purpose)
        selector, trust = access.selector, not self.route.encoding.left_out["gaps"]
        names = (
            [*selector.columns, *(name for name in extra if name not in selector.columns)]
            if extra
            else selector.columns
        )
        return access.reader.gather(names, partial(_RowSums, selector, trust, visit, width), purpose).total


class _RowSums(Gatherer):
    def __init__(self, selector: Selector, trust: bool, visit: Visit, width: int) -> None:
        self.selector, self.trust, self.visit, self.width = selector, trust, visit, width
        self.total: Any = None

    def add(self, batch: Batch) -> None:
        # Wide results make each slice's own sums costly, so slices grow with them.
        parts = slices(batch, max(SLICE_NUMBERS // self.width, min(2 * self.width, 2048), 256))
        step = SLICES_AT_ONCE if self.width < 512 else 8
        for first in range(0, len(parts), step):
            for result in in_parallel(
                self._visit, parts[first : first + step], batch.rows * self.width * (self.width + 50)
            ):
                self.total = _sum(self.total, result, operator.iadd)

    def _visit(self, batch: Batch) -> tuple | None:
        rows = self.selector.select(batch, self.trust)
        fitted = self.selector.fitted(rows.cells)
        return self.visit(batch, rows._replace(used=fitted)) if fitted.any() else None

    def merge(self, later: "_RowSums") -> "_RowSums":
        merged = _RowSums(self.selector, self.trust, self.visit, self.width)
        merged.total = _sum(self.total, later.total, operator.add)
        return merged


def _sum(first: tuple | None, second: tuple | None, add: Callable[[Any, Any], Any]) -> tuple | None:
    return (first or second) if first is None or second is None else tuple(map(add, first, second))
