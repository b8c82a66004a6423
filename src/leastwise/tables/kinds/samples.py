"""Rows of a column, and what is concluded from them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.tables.kinds.columns import Column, Unusable
from leastwise.tables.kinds.convert import Reading, labels_of
from leastwise.tables.options import quoted
from leastwise.tables.source import ColumnType


class Sample(NamedTuple):
    """Some rows of a column, and the decimal mark that the rest of their file shows ("" if none)."""

    column: Column
    decimal: str


class Verdict(NamedTuple):
    type: ColumnType
    settled: bool = True
    """False if later rows could decide what these could not."""
    note: str = ""
    """Continues the sentence "Column 'x' ..."."""
    problem: str = ""
    """Continues it too, as an error if the column is used."""
    readings: Mapping[str, Reading] = {}
    """How each file is read, by its label. Any other file is judged by its own first rows."""


def count_cells(samples: Sequence[Sample], na: Sequence[str] = ()) -> Counter[str]:
    """How often each text occurs."""
    counts: Counter[str] = Counter()
    for column, _ in samples:
        if not isinstance(column, Unusable):
            codes, labels, *_ = labels_of(column)
            counts.update(
                dict(zip(labels, np.bincount(codes + 1, minlength=len(labels) + 1)[1:].tolist(), strict=True))
            )
    for mark in na:
        del counts[mark]
    return counts


def few(strays: int, others: int) -> bool:
    """Whether so few cells are slips, rather than a sign of another kind of column."""
    return strays <= others and strays <= max(1, 0.05 * (strays + others))


def verdict_notes(verdicts: Mapping[str, Verdict]) -> list[str]:
    return [f"Column {quoted(name)} {verdict.note}" for name, verdict in list(verdicts.items()) if verdict.note]
