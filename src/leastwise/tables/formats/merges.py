"""Merged cells of a sheet: in the data, and as headings over groups of columns."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import Ints
from leastwise.tables.formats.first_row import heads_values, role_of
from leastwise.tables.formats.lines import Row
from leastwise.tables.kinds.numerals import is_number


class Merge(NamedTuple):
    """A merged range. Only its first cell holds the value."""

    rows: range
    columns: range


def spread(cells: np.ndarray, merges: Sequence[Merge], used: Ints) -> None:
    """Give each cell of a merged range its value. A banner across the whole table belongs to no column."""
    for rows, columns in merges:
        if len(used) == 1 or not (used[0] in columns and used[-1] in columns):
            cells[rows.start : rows.stop, columns.start : columns.stop] = cells[rows.start, columns.start]


def _names_groups(rows: Sequence[Row], groups: Sequence[Merge]) -> bool:
    """Whether the first of these rows names the columns of the groups. Words above words may well be data."""
    if not rows or not groups:
        return False
    first, *body = [Row([row.cells[place] for group in groups for place in group.columns]) for row in rows]
    if not all(first.cells):
        return False
    return heads_values(rows[0], rows[1:]) or (any(map(is_number, first.cells)) and role_of(first, body) == "names")


def header_rows(place: int, rows: Sequence[Row], merges: Sequence[Merge]) -> range:
    """The rows of names around the one at `place`: several, where a merged heading stands over a group of columns."""
    merges = [merge for merge in merges if merge.rows[-1] < len(rows) and rows[merge.rows[0]].cells[merge.columns[0]]]
    first = min([place, *(merge.rows[0] for merge in merges if place in merge.rows)])
    last = max([place, *(merge.rows[-1] for merge in merges if place in merge.rows)])
    groups = [merge for merge in merges if len(merge.columns) > 1]
    if _names_groups(rows[last + 1 :], [group for group in groups if group.rows[-1] == last]):
        last += 1
    if sum(group.rows[-1] == first - 1 for group in groups) > 1:  # one alone is a title
        first -= 1
    return range(first, last + 1)


def stacked_names(rows: Sequence[Sequence[str]]) -> list[str]:
    """Each column's lowest name, with those above it in front if another column has the same."""
    stacks = [list(dict.fromkeys(filter(None, column))) or [""] for column in zip(*rows, strict=True)]
    uses = Counter(stack[-1] for stack in stacks)
    return [" ".join(stack) if uses[stack[-1]] > 1 else stack[-1] for stack in stacks]
