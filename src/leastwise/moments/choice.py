"""Moments or rows: the one place where the route is picked."""

from dataclasses import dataclass

from leastwise.errors import LimitError
from leastwise.features.encoding import Encoding
from leastwise.features.passes import Passes
from leastwise.features.recipe import Recipe
from leastwise.features.selector import Selector
from leastwise.moments.gather import TooWide, gather_moments
from leastwise.moments.held import Held, Holder, too_large
from leastwise.moments.moments import Moments
from leastwise.runtime import memory

ALWAYS_MOMENTS = 300
MOST_SPARSE_COLUMNS = 2_500
MOST_MOMENT_BYTES = 4 << 30
WORKING_COPIES = 8


@dataclass
class Shape:
    rows: int | None
    dense: int
    cells: int
    wants_gram: bool
    """Inference needs the whole matrix, so sparsity alone is no reason to give it up."""
    must_merge: bool
    """Rows on a cluster, or in a scan, cannot be held."""

    def moment_bytes(self, size: int) -> int:
        return 8 * (self.cells + WORKING_COPIES) * size**2

    def suits_moments(self, size: int) -> bool:
        """Moments cost size^2 a cell, and about size^3 a fold to solve. Rows cost their non-zeros at every step."""
        if size > ALWAYS_MOMENTS and not self.must_merge:
            wide = self.rows is not None and size > self.rows + 2
            sparse = size - self.dense > MOST_SPARSE_COLUMNS and not self.wants_gram
            if wide or sparse or self.moment_bytes(size) > MOST_MOMENT_BYTES:
                return False
        return self.moment_bytes(size) <= memory.budget()


def collect(
    reader: Passes, recipe: Recipe, selector: Selector, *, wants_gram: bool, wants_rows: bool, must_merge: bool
) -> Moments | Held:
    rows = reader.source.expected_rows()
    shape = Shape(rows, recipe.one, selector.assignment.cells, wants_gram, must_merge or reader.remote)
    if wants_rows and shape.must_merge:
        raise LimitError("Minibatch descent needs the rows in this process. Leave out batch_size, or the cluster.")
    encoding = Encoding(recipe)
    if not wants_rows and shape.suits_moments(encoding.size):
        try:
            return gather_moments(reader, recipe, selector, shape.suits_moments)
        except TooWide as stop:
            (encoding,) = stop.args
    if shape.must_merge:
        raise too_large(encoding, shape.moment_bytes(encoding.size), memory.budget())
    return reader.gather(selector.columns, lambda: Holder(recipe, selector, rows), "Reading")
