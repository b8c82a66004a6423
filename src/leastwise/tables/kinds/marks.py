"""Which decimal mark some rows of a column use. `of_file` is the one that the rest of their file shows, or ""."""

from leastwise.tables.kinds.columns import GLANCE, BareNumbers, Column, Labels, Strings, labels_of
from leastwise.tables.kinds.numerals import marks_shown
from leastwise.tables.options import Table
from leastwise.tables.source import ColumnType


def decimal_mark(column: Column, of_file: str, options: Table, quick: bool = False) -> str:
    """The mark that the user gave, or else that the column shows, or else that its file shows.

    If `quick`, only the first few cells are looked at.
    """
    if options.decimal or not isinstance(column, Labels | Strings):
        return options.decimal or "."
    if of_file == "." and isinstance(column, BareNumbers):
        return "."
    cells = column.labels[:GLANCE] if isinstance(column, Labels) else column.first_cells
    has_comma = "," in "".join(cells)
    if of_file == "." and not has_comma:
        return "."
    marks = marks_shown(cells)
    if not marks and not quick and (has_comma or not of_file):
        marks = marks_shown(labels_of(column).labels)
    return marks[0] if marks else of_file


def remembered_mark(type: ColumnType, column: Column, of_file: str, options: Table, alone: bool) -> str:
    """For a model's column: where its cells leave the mark open, the one that it was fitted with.

    A column that is not `alone` in its file has other evidence, and if that disagrees the user is asked.
    """
    mark = decimal_mark(column, of_file, options)
    if options.decimal or type.decimal in ("", mark) or not isinstance(column, Labels | Strings):
        return mark
    if marks_shown(labels_of(column).labels):
        return mark
    return type.decimal if alone or not mark else ""
