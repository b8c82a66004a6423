"""What selection asks of the data, whether it is held as moments or as rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from leastwise.features.columns import Columns
from leastwise.features.encoding import Encoding
from leastwise.runtime.arrays import Floats, Ints
from leastwise.selection.training import Statistics, Training, View


class Route(ABC):
    encoding: Encoding
    shift: Floats
    counts: Ints
    final: bool
    """No more digits can be had."""

    @abstractmethod
    def raw_sums(self, cells: Sequence[int]) -> Floats:
        """The weighted sum of each raw column."""

    @abstractmethod
    def target_sums(self, target: int) -> Floats:
        """Each cell's weight, and weighted sums of the shifted target and its square, as three rows."""

    @abstractmethod
    def train(self, columns: Columns, view: View, cells: Sequence[int], shared: Statistics | None = None) -> Training:
        """The problem for these cells. `shared` supplies the scales and fills instead."""

    @abstractmethod
    def squared_errors(self, index: Ints, weights: Floats, cells: Sequence[int]) -> tuple[Floats, Floats]:
        """For each column of `weights` on the raw columns `index`: the weighted sum of squares, and its rounding."""

    @abstractmethod
    def work(self) -> float:
        """Roughly the operations in solving one fold."""

    def layout(self, columns: Columns) -> tuple[Ints, Floats]:
        """The raw index and the shift of each model column, then of the target."""
        recipe, target = self.encoding.recipe, columns.design.target
        index = np.empty(columns.count + 1, dtype=np.int64)
        index[:-1], index[-1] = columns.raw, recipe.one if target is None else recipe.targets[target]
        shift = np.zeros(self.encoding.size)
        shift[: recipe.one] = self.shift
        return index, shift[index]
