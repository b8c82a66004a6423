"""Dense and sparse matrices of numbers, used where they lie."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.errors import DataError, listing
from leastwise.runtime.arrays import Floats
from leastwise.tables.kinds.columns import Values
from leastwise.tables.kinds.convert import Reading, to_codes
from leastwise.tables.names import ArrayTypes, is_whole_array, named_as_array
from leastwise.tables.source import HEAD_ROWS, Batch, Codes, ColumnType, Mapper, Source, Types
from leastwise.tables.sources.frames import PART_CELLS

if TYPE_CHECKING:
    from leastwise.tables.formats.paths import File

CONVERTED_CELLS = 1 << 22
"""The size of a batch that has to be converted to float64."""


def canonical(matrix: Any) -> Any:
    """A sparse matrix as float64 CSR with sorted, distinct indices. It is copied only if it is not that already."""
    from scipy import sparse

    if matrix.dtype.kind not in "fiub":
        raise DataError(f"The matrix holds {matrix.dtype} values. A regression needs real numbers.")
    if matrix.ndim == 1:
        matrix = matrix.reshape((-1, 1))
    if matrix.dtype != np.float64:  # before duplicates are summed, which could overflow; astype() sorts in place
        matrix = matrix.copy().astype(np.float64)
    result = sparse.csr_array(matrix)
    if not result.has_canonical_format:
        result = result.copy()
        result.sum_duplicates()
    return result


class ArrayBatch(Batch):
    def __init__(self, source: "ArraySource", values: Any, start: int) -> None:
        self.source = source
        self.values = values
        self.start = start
        self.rows = values.shape[0]

    def _column(self, name: str) -> np.ndarray:
        place = self.source.place(name)
        return self.values[:, [place]].toarray()[:, 0] if self.source.sparse else self.values[:, place]

    def numbers(self, name: str) -> Floats:
        return np.asarray(self._column(name), np.float64)

    def codes(self, name: str) -> Codes:
        return to_codes(Values(self._column(name)), Reading(self.source.types[name]))

    def slice(self, first: int, stop: int) -> "ArrayBatch":
        whole = first == 0 and stop >= self.rows
        return self if whole else ArrayBatch(self.source, self.values[first:stop], self.start + first)

    def matrix(self, names: Sequence[str]) -> Any:
        values = self.values if self.source.ready else self.values.astype(np.float64)
        if names is self.source.names or self.source.names == names:
            return values
        places = [self.source.place(name) for name in names]
        if places and places == list(range(places[0], places[-1] + 1)):
            return values[:, places[0] : places[-1] + 1]
        if self.source.sparse:
            return canonical(values[:, places])
        return None


class ArraySource(Source):
    """Columns are `x0`, `x1`, ..., or by position the names in `types`."""

    label = "the array"
    in_memory = True
    file: "File | None" = None
    """The file that the values are mapped from."""
    rows: int

    def __init__(self, values: Any, types: Types = None, start: int = 0) -> None:
        self.values = values
        self.start = start
        self.rows, width = values.shape
        self.sparse = not isinstance(values, np.ndarray)
        self.ready = values.dtype in (np.float64, np.float32)
        self.types = ArrayTypes(width)
        self.names = self.types.names
        self.place: Callable[[str], int] = self.names.index
        if types:
            self._impose(types, width)

    def _impose(self, types: Mapping[str, ColumnType], width: int) -> None:
        if is_whole_array(types, width):
            self.types = {**self.types, **types}
            return
        as_array = named_as_array(types)
        if len(types) != width:
            needed = "" if as_array else f" ({listing(list(types), 8)})"
            otherwise = "" if as_array else ", or give a table with names"
            raise DataError(
                f"The array has {width:,} columns, but the model needs {len(types):,}{needed}. "
                f"Give them in that order, one row for each case{otherwise}."
            )
        self.types = types
        if not as_array:
            self.names = list(types)
            self.place = {name: place for place, name in enumerate(types)}.__getitem__

    def _check_unchanged(self) -> None:
        if self.file is not None:
            self.file.check_unchanged()

    def _runs(self, step: int) -> Iterator[ArrayBatch]:
        self._check_unchanged()
        whole = ArrayBatch(self, self.values, self.start)
        for first in range(0, self.rows, max(1, step)):
            yield whole.slice(first, first + max(1, step))
        self._check_unchanged()

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return self._runs(self.rows if self.ready else CONVERTED_CELLS // max(1, len(self.names)))

    def head(self) -> Batch:
        return ArrayBatch(self, self.values, self.start).slice(0, HEAD_ROWS)

    def parts(self, mapper: Mapper = map) -> list[Source]:
        runs = self._runs(self.rows * PART_CELLS // max(1, self.values.size))  # a sparse matrix's size is its entries
        return [ArraySource(run.values, self.types, run.start) for run in runs]

    def retyped(self, types: Mapping[str, ColumnType]) -> Source:
        source = ArraySource(self.values, types, self.start)
        source.file = self.file
        source.paths = self.paths
        return source
