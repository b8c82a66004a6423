"""What is concluded about a column from its cells."""

from collections.abc import Mapping
from typing import NamedTuple

from leastwise.tables.kinds.convert import Reading
from leastwise.tables.options import quoted
from leastwise.tables.source import ColumnType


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


def few(strays: int, others: int) -> bool:
    """Whether so few cells are slips, rather than a sign of another kind of column."""
    return strays <= others and strays <= max(1, 0.05 * (strays + others))


def verdict_notes(verdicts: Mapping[str, Verdict]) -> list[str]:
    return [f"Column {quoted(name)} {verdict.note}" for name, verdict in list(verdicts.items()) if verdict.note]
