"""Find where a table starts and ends among its rows, and name its columns."""

import re
from collections.abc import Sequence
from itertools import takewhile
from statistics import median_low
from typing import NamedTuple

from leastwise.errors import DataError
from leastwise.tables.formats.first_row import heads_values, role_of
from leastwise.tables.formats.lines import Row, usual_width
from leastwise.tables.kinds.numerals import is_gap, is_number
from leastwise.tables.names import ArrayNames, distinct_names, limit_columns, similar_names
from leastwise.tables.options import Table, option, quoted

_TOTAL = re.compile(r"((grand|overall) )?(totals?|totale|totaal|sum|summe|gesamt|gesamtsumme)\s*:?", re.IGNORECASE)


class HeaderPlace(NamedTuple):
    place: int | None
    """The row that names the columns, if any does."""
    start: int
    """The first row that may be data."""
    notes: tuple[str, ...] = ()


def _like_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row has numbers, and no word above a number."""
    return any(map(is_number, row.cells)) and not heads_values(row, below)


def lacks_row_names(header: Row, body: Sequence[Row]) -> bool:
    """Whether each row starts with a name that has no heading, as R writes it: quoted, or a row's number."""
    if not body or not all(len(row.cells) == header.reach + 1 for row in body):
        return False
    if len({row.cells[0] for row in body}) < len(body) or not any(row.cells[-1] for row in body):
        return False
    if all(row.text.startswith('"') and '"' not in row.cells[0] for row in body):
        return header.reach > 1 or header.text.startswith('"')
    first = int(body[0].cells[0] != "0")
    numbered = all("\t" in row.text and row.cells[0] == str(number) for number, row in enumerate(body, first))
    return numbered and header.reach > 1 and not _like_data(header, [Row(row.cells[1:]) for row in body[:5]])


def top_row(rows: Sequence[Row]) -> int:
    """The place of the header, or else of the first full row, below any titles, comments and blank rows."""
    places = [place for place, row in enumerate(rows) if row.reach and not row.rule]
    filled = [rows[place] for place in places]
    width, _ = usual_width(filled)
    reach = median_low([row.reach for row in filled if len(row.cells) == width] or [1])
    for index, row in enumerate(filled):
        below = filled[index + 1 : index + 4]
        if not row.comment and row.reach == width - 1 and lacks_row_names(row, filled[index + 1 :]):
            return places[index]
        numbered = row.cells[0] == "#" and row.reach == width > 1
        if not numbered and (row.comment or not reach <= row.reach <= width):
            continue
        set_apart = len(below) > 1 and places[index + 1] > places[index] + 1
        if set_apart and not any(map(is_number, below[0].cells)) and below[0].reach >= reach:
            pairs = zip(below[0].cells, below[1].cells, strict=False)
            if any(not is_gap(above) and is_number(cell) for above, cell in pairs):
                continue
        # If the first full row is data, then what looked like a title was the header.
        if index and _like_data(row, below) and role_of(row, filled[index + 1 :]) != "names":
            for earlier in range(index - 1, -1, -1):
                above = filled[earlier]
                fits = above.reach == row.reach if above.comment else above.reach > 1
                if fits and not _like_data(above, [row]):
                    return places[earlier]
        return places[index]
    return places[0] if places else 0


def _first_of_data(rows: Sequence[Row], place: int) -> int:
    """Where a table with no header starts. Its first rows may end in gaps, and so have been taken for titles."""
    if rows[place].comment:
        uncommented = (later for later in range(place, len(rows)) if rows[later].reach and not rows[later].comment)
        place = next(uncommented, place)
    body = [row for row in rows[place:] if row.reach]
    for earlier in range(place - 1, -1, -1):
        row = rows[earlier]
        if not row.reach:
            continue
        if row.comment or row.rule or heads_values(row, body):
            break
        if len(row.cells) != len(body[0].cells) and not _like_data(row, body):
            break
        place = earlier
    return place


def _below(rows: Sequence[Row], place: int) -> list[Row]:
    return [row for row in rows[place + 1 :] if row.reach and not row.rule]


def _named(rows: Sequence[Row], place: int, *notes: str) -> HeaderPlace:
    """The header at `place`, with any rule drawn under it."""
    under = takewhile(lambda row: row.rule or not row.reach, rows[place + 1 :])
    rules = [later for later, row in enumerate(under, place + 1) if row.rule]
    return HeaderPlace(place, max(rules, default=place) + 1, notes)


def find_header(rows: Sequence[Row], options: Table, label: str, first_line: int = 1) -> HeaderPlace:
    """Which of a table's first rows names its columns. It is an error if they do not show whether one does."""
    place = top_row(rows)
    row, body = rows[place], _below(rows, place)
    if options.header is False:
        short = body and row.reach < len(body[0].cells) and heads_values(row, body)
        return HeaderPlace(None, _first_of_data(rows, rows.index(body[0], place + 1) if short else place))
    if row.comment or lacks_row_names(row, body):
        return _named(rows, place)
    role = role_of(row, body, options.na)
    if role != "names":
        place = _first_of_data(rows, place)
        row = rows[place]
        if any(map(is_number, row.cells)) and role_of(row, _below(rows, place), options.na) == "names":
            role = "unclear"
    if options.header:
        return _named(rows, place)
    if role == "unclear":
        line = first_line + sum(row.text.count("\n") or 1 for row in rows[:place])
        cells = ", ".join(map(quoted, row.cells[:4]))
        if row.reach > 4:
            cells += ", ..."
        raise DataError(
            f"Line {line} of {label} ({cells}) may name the columns or be a row of data. "
            f"If it is data, use {option('header', False)}; if it holds names, {option('header', True)}."
        )
    if role == "data":
        note = f"{label} has no header, so its columns are called x0, x1 and so on."
        advice = f"If its first row holds names, use {option('header', True)}."
        return HeaderPlace(None, place, (f"{note} {advice}",))
    if all(is_number(cell) for cell in row.cells if cell):
        note = f"The first row of {label} holds numbers, and is taken as the column names."
        return _named(rows, place, f"{note} If it is data, use {option('header', False)}.")
    return _named(rows, place)


def column_names(header: Row | None, body: Sequence[Row], label: str) -> tuple[list[str], list[str]]:
    """Names and notes. Unnamed, empty columns at the end are no part of the table."""
    first = header or body[0]
    width = max([first.reach, *(row.reach for row in body if row.reach <= len(first.cells))])
    limit_columns(width, label)
    if header is None:
        return list(ArrayNames(width)), []
    cells = header.cells[:width]
    if header.text.startswith("# ") and cells[0] != "#":
        cells[0] = cells[0][1:].strip()
    if width == header.reach and lacks_row_names(header, body):
        cells.insert(0, "")
    return distinct_names(cells, label)


def total_label(cells: Sequence[str], names: Sequence[str], categorical: Sequence[str]) -> int | None:
    """The place of the word "Total", in a row that has only numbers besides. A `categorical` column may hold it."""
    words = [place for place, cell in enumerate(cells) if not is_gap(cell) and not is_number(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(cells[words[0]]) or similar_names(names[words[0]], categorical):
        return None
    return words[0]


def totals_error(where: str, name: str, cell: str) -> DataError:
    return DataError(
        f"In {where}, column {quoted(name)}: {quoted(cell)} marks a row of totals, which is not data. "
        f"Delete that row, or if it is data, use {option('categorical', name)}."
    )
