"""What a column's cells show about its type, in a form that merges and does not depend on their order."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import compress
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.kinds import dates
from leastwise.tables.kinds.columns import (
    GLANCE,
    BareNumbers,
    Column,
    Labels,
    Strings,
    Unusable,
    Usable,
    Values,
    labels_of,
    spell_values,
)
from leastwise.tables.kinds.convert import Reading
from leastwise.tables.kinds.numerals import is_gap, marked_numbers, read_number
from leastwise.tables.kinds.shapes import CellShape, group_by_shape
from leastwise.tables.kinds.stored import Stored, any_stored, shown
from leastwise.tables.options import Table
from leastwise.tables.source import ColumnType, Kind

if TYPE_CHECKING:
    import polars as pl

EXAMPLES = 100
"""Distinct cells of one sort that are kept. No rule counts further."""
MOST_DAYS = 200_000
_TIME = re.compile(r"(?<=[0-9])(?:,? |T| at )[0-9]{1,2}[:.][0-9]{2}.*|(?<=[0-9])(?:T[0-9]| [0-9]{6}).*|:.*")
Example = TypeVar("Example", str, float)


def _least(examples: set[Example], more: Iterable[Example]) -> set[Example]:
    """The `EXAMPLES` smallest of both, which are the same in any order of rows."""
    return set(heapq.nsmallest(EXAMPLES, examples.union(more)))


class Examples(dict[str, set[str]]):
    """For each key, the `EXAMPLES` smallest cells that were shown."""

    def add(self, key: str, cells: Iterable[str]) -> None:
        self[key] = _least(self.get(key, set()), cells)

    def absorb(self, other: "Examples") -> None:
        for key, cells in other.items():
            self.add(key, cells)


class Days(dict[tuple[str, str], tuple[str, int]]):
    """Cells that may be dates. By file and day, one cell stands for all of them, with their count, to bound memory."""

    def add(self, file: str, cells: Iterable[str], counts: Iterable[int]) -> None:
        for cell, count in zip(cells, counts, strict=True):
            key = file, _TIME.sub("", cell)
            if len(self) >= MOST_DAYS and key not in self:
                key = file, ""
            least, before = self.get(key, (cell, 0))
            self[key] = min(least, cell), before + count

    def by_file(self) -> dict[str, Counter[str]]:
        files: dict[str, Counter[str]] = defaultdict(Counter)
        for (file, _), (cell, count) in sorted(self.items()):
            files[file][cell] += count
        return dict(files)

    def absorb(self, other: "Days") -> None:
        for file, cells in other.by_file().items():
            self.add(file, cells, cells.values())


class Tally:
    """The evidence on one column. Apart from `levels`, its size does not grow with the rows.

    The `expected` type says what is worth the cost: the levels of a category, and the distinct values of numbers only
    if `thorough`. `suffices` tells whether what was skipped could matter.
    """

    def __init__(
        self, options: Table, expected: ColumnType | None, thorough: bool = False, most_levels: float = np.inf
    ) -> None:
        self.options = options
        self.expected = expected
        self.thorough = thorough
        self.most_levels = most_levels if expected is None or expected.kind == "category" else 0
        self.skimmed = False
        """Some values were passed over without being told apart."""
        self.unlisted = False
        """Some cells are missing from `levels`."""
        self.unusable = False
        self.stored: set[Kind] = set()
        """The kinds of the cells that are not text."""
        self.orders: set[tuple[str, ...]] = set()
        """The levels of each declared category, or () if they have no order."""
        self.levels: set[str] = set()
        self.counts: Counter[str] = Counter()
        """Filled cells by their sort, with "stored date" and "given format" besides."""
        self.examples = Examples()
        """Cells that are neither numbers nor dates, by their sort."""
        self.values: set[float] = set()
        """Distinct numbers: all of them, or at least `EXAMPLES`."""
        self.units = Examples()
        self.all_codes = True
        self.dressed = False
        """Some numbers are written as only people write them."""
        self.currencies = Examples()
        """Cells, by their currency."""
        self.marks: dict[str, list[str]] = {}
        """For each file with text, the decimal marks that its cells prove."""
        self.doubtful: set[tuple[str, str]] = set()
        """Each file with numbers that fit both marks, and their point or comma."""
        self.days = Days()
        self.in_given_format = Days()
        self.readings: set[tuple[str, Reading]] = set()
        """How each file was being read when its cells were counted."""

    @property
    def mixed(self) -> bool:
        """Whether numbers that were only skimmed turn out to lie among other things."""
        return self.skimmed and bool(self.examples or self.levels or self.days)

    def suffices(self, type: ColumnType) -> bool:
        return not self.mixed and not (type.kind == "category" and self.unlisted)

    def add(self, column: Column, file: str, decimal: str) -> None:
        """Count some cells of a file. `decimal` is their likeliest mark, which changes the cost but not the result."""
        if isinstance(column, Unusable):
            self.unusable = True
            return
        if self.options.date_format:
            self._add_formatted(column, file, self.options.date_format)
        if isinstance(column, Values):
            self._add_stored(column)
            return
        self.marks.setdefault(file, [])
        kind = self.expected.kind if self.expected else None
        if isinstance(column, Strings) and (kind == "number" or (kind is None and not _starts_with_word(column))):
            self._add_numbers(column, file, decimal)
        elif isinstance(column, Strings) and self.expected and ":" in self.expected.date_format:
            self.unlisted = True
            self._add_cells(*_one_a_day(column.series, self.expected.date_format), file)
        else:
            labels = labels_of(column)
            self._add_levels(labels)
            if not labels.declared:
                self._add_cells(labels.labels, labels.counts, file)

    def _add_levels(self, column: Labels) -> None:
        if column.declared:
            self.orders.add(tuple(column.labels) if column.ordered else ())
        if len(self.levels) < self.most_levels or column.declared:
            self.levels.update(map(shown, column.labels))
        else:
            self.unlisted = True

    def _add_stored(self, column: Values) -> None:
        array = column.array
        if np.isnan(array).all():
            return
        self.stored.add(column.kind)
        if not self.thorough:
            self.skimmed = True
            return
        if self.most_levels:
            self._add_levels(labels_of(column))
        else:
            self.unlisted = True
        filled = array[array == array]
        if column.kind == "number":
            self._add_values(filled)
        elif column.kind == "date":
            self.counts["stored date"] += len(filled)
        else:
            self.counts["word"] += len(filled)
            self.examples.add("word", spell_values(np.unique(filled), column.kind))

    def _add_values(self, values: Floats) -> None:
        if self.options.na:
            values = values[~np.isin(values, marked_numbers(self.options.na, values.dtype))]
        self.counts["number"] += int(np.count_nonzero(values == values))
        if not self.thorough:
            self.skimmed = True
        elif len(self.values) < EXAMPLES:
            self.values.update(np.unique(values[values == values])[:EXAMPLES].tolist())

    def _add_numbers(self, column: Strings, file: str, decimal: str) -> None:
        """Count text that is mostly numbers. Bare ones are parsed in bulk, and the column keeps them for reading."""
        self.unlisted = True
        values, others = column.plain_numbers(decimal)
        self._add_values(values)
        for count in (2, GLANCE):  # the first cells usually prove the mark
            if decimal not in self.marks[file] and decimal in "".join(cells := column.first_cells[:count]):
                for shape in group_by_shape([cell.strip() for cell in cells]):
                    self._add_marks(shape, file)
        if len(others):
            rest = column.labels_at(others)
            self._add_cells(rest.labels, rest.counts, file)
        if decimal and decimal not in self.marks[file] and len(values) > GLANCE and (np.floor(values) < values).any():
            marked = column.series.filter(column.series.str.contains(decimal, literal=True))
            both = marked.str.contains(r"^\s*[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$")
            if both.any():
                self.doubtful.add((file, decimal))
            if not np.isnan(Strings(marked.filter(~both)).plain_numbers(decimal)[0]).all():
                self.marks[file].append(decimal)

    def _add_marks(self, shape: CellShape, file: str) -> None:
        if shape.mark and shape.mark not in self.marks[file]:
            self.marks[file].append(shape.mark)
        if shape.doubtful:
            self.doubtful.add((file, shape.doubtful))

    def _add_cells(self, cells: Sequence[str], counts: Ints, file: str) -> None:
        """Count distinct, trimmed cells, given how often each occurs."""
        for shape, places in group_by_shape(cells).items():
            places = [place for place in places if shown(cells[place]) not in self.options.na]
            if places and shape.sort != "gap":
                self._add_alike(shape, [cells[place] for place in places], counts[places], file)

    def _add_alike(self, shape: CellShape, cells: Sequence[str], counts: Ints, file: str) -> None:
        if shape.sort != "number" and any_stored(cells):
            written = [not isinstance(cell, Stored) for cell in cells]
            self.counts["stored date"] += int(counts.sum() - counts[written].sum())
            cells, counts = list(compress(cells, written)), counts[written]
        self.counts[shape.sort] += int(counts.sum())
        if shape.sort == "number":
            self._add_marks(shape, file)
            self.dressed |= shape.dressed
            if len(self.values) < EXAMPLES:
                self.values.update(read_number(cell, shape.mark or ".") or 0.0 for cell in cells[: 10 * EXAMPLES])
            if shape.unit:
                self.currencies.add(shape.unit, [min(cells)])
        elif shape.sort == "date":
            self.days.add(file, cells, counts.tolist())
        else:
            self.examples.add(shape.sort, cells)
            if shape.unit:
                self.units.add(shape.sort, [shape.unit])
            if shape.sort == "measure":
                self.all_codes &= shape.code

    def _add_formatted(self, column: Usable, file: str, format: str) -> None:
        """Count the cells that are in the user's `date_format`, which may look like anything."""
        if isinstance(column, Values) and not ("%Y%m" in format and _may_be_digits_of_dates(column)):
            return
        if isinstance(column, Strings):
            if np.isnan(dates.parse_exactly(column.series.str.strip_chars(), format)).all():
                return
            cells, counts = _one_a_day(column.series, format)
        else:
            labels = labels_of(column)
            cells, counts = labels.labels, labels.counts
        fits = np.isfinite(dates.parse_exactly(list(map(str, cells)), format))
        fits &= np.array([not (is_gap(cell) or cell in self.options.na) for cell in cells], bool)
        self.counts["given format"] += int(counts[fits].sum())
        self.in_given_format.add(file, compress(cells, fits), counts[fits].tolist())
        if isinstance(column, Values) and not self.thorough:
            self._add_values(column.array)

    def merge(self, later: "Tally") -> "Tally":
        full = 0 < self.most_levels <= len(self.levels)
        merged = deepcopy(self, {id(self.levels): self.levels if full else self.levels | later.levels})
        merged.skimmed |= later.skimmed
        merged.unlisted |= later.unlisted or full
        merged.unusable |= later.unusable
        merged.dressed |= later.dressed
        merged.all_codes &= later.all_codes
        merged.stored |= later.stored
        merged.orders |= later.orders
        merged.doubtful |= later.doubtful
        merged.readings |= later.readings
        merged.values = _least(self.values, later.values)
        merged.counts += later.counts
        merged.days.absorb(later.days)
        merged.in_given_format.absorb(later.in_given_format)
        merged.examples.absorb(later.examples)
        merged.units.absorb(later.units)
        merged.currencies.absorb(later.currencies)
        for file, marks in later.marks.items():
            merged.marks[file] = list(dict.fromkeys([*self.marks.get(file, ()), *marks]))
        return merged


def currencies_in(column: Usable, reading: Reading) -> dict[str, str]:
    """A cell in each currency of a number column. This is all that is tallied where a model gives the type."""
    if isinstance(column, Strings):
        _, others = column.plain_numbers(reading.decimal)
        cells = column.labels_at(others).labels if len(others) else []
    elif isinstance(column, Labels):
        cells = list(compress(column.labels, column.counts))
    else:
        return {}
    cells = [cell for cell in cells if cell not in reading.type.na]
    shapes = group_by_shape(cells).items()
    return {shape.unit: cells[places[0]] for shape, places in shapes if shape.sort == "number" and shape.unit}


def _starts_with_word(column: Strings) -> bool:
    if isinstance(column, BareNumbers):
        return False
    return not column.first_cells or (column.first_cells[0][:1].isalpha() and not is_gap(column.first_cells[0]))


def _may_be_digits_of_dates(column: Values) -> bool:
    return column.kind == "number" and bool(((column.array > 1e5) & (column.array == np.floor(column.array))).any())


def _one_a_day(series: "pl.Series", format: str) -> tuple[list[str], Ints]:
    """One of the cells that agree up to their time of day, and how many they are. This spares Python every second."""
    import polars as pl

    cell = pl.col("cell")
    hour_digits = 2 if re.search("[ T]%[HI]:", format) else 0
    colon = cell.str.find(":", literal=True).cast(pl.Int64)
    day = cell.str.head((colon - hour_digits).fill_null(1 << 20))
    found = series.to_frame("cell").drop_nulls().group_by(day=day).agg(cell.first(), pl.len()).sort("day")
    return [text.strip() for text in found["cell"].to_list()], found["len"].to_numpy().astype(np.int64)
