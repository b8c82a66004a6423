"""Find what stands between a text file's cells: a character, or the blanks that line its columns up."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from leastwise.errors import DataError
from leastwise.tables.formats.first_row import heads_values
from leastwise.tables.formats.headers import lacks_row_names, top_row
from leastwise.tables.formats.lines import Row, close_up, first_rows, usual_width
from leastwise.tables.kinds.dates import formats_of
from leastwise.tables.kinds.numerals import is_gap, is_number
from leastwise.tables.options import option, quoted

NO_SEPARATOR = "\x1f"


class SplitLines(NamedTuple):
    """The first rows, cut in one way."""

    separator: str
    spaces: int
    """For lined-up columns, the fewest spaces that part two cells; otherwise 0."""
    rows: list[Row]


class _Regularity:
    """How well a split makes a table."""

    def __init__(self, split: SplitLines) -> None:
        rows = [row for row in split.rows if row.reach and not row.rule] or [Row([""])]
        place = top_row(rows)
        self.top, *self.body = rows[place:]
        self.titled = not all(row.comment for row in rows[:place])
        self.row_names = lacks_row_names(self.top, self.body)
        self.width = width = self.top.reach + self.row_names
        self.fitting = sum(row.reach <= width <= len(row.cells) for row in self.body) if width > 1 else 0
        """The rows that suit a top row of several cells."""
        self.regular = self.fitting == len(self.body)

    @property
    def headed(self) -> bool:
        return self.row_names or heads_values(self.top, self.body)


def _only_numbers(rows: Sequence[Row]) -> bool:
    return all(is_gap(cell) or is_number(cell) for row in rows for cell in row.cells[:20])


def _by(text: str, separator: str) -> SplitLines:
    return SplitLines(separator, 0, first_rows(text, separator))


def _by_character(text: str, decimal: str | None) -> SplitLines:
    """The separator under which most rows are equally wide. A comma loses ties, as it may be a decimal mark."""
    best = _by(text, NO_SEPARATOR)
    most = 0
    lines = [row for row in best.rows if row.reach and not row.comment]
    if len(lines) > 1 and not re.search("[,;\t|]", lines[0].cells[0]) and _only_numbers(lines[1:]):
        return best
    if decimal == "," and _only_numbers(lines) and "\t" not in text:
        return best
    for separator in "\t;|,":
        if separator in text:
            split = _by(text, separator)
            width, count = usual_width(split.rows)
            if width > 1 and count > most and (separator != "\t" or max(row.reach for row in split.rows) > 1):
                best, most = split, count
    return best


def _by_blanks(text: str) -> SplitLines:
    """The most regular of three splits: at any run of blanks, at runs of two or more, or at every single space."""
    splits = []
    for spaces in (1, 2):
        closed = close_up(text.encode(), spaces).decode()
        splits.append(SplitLines("\t", spaces, first_rows(re.sub("(?m)^#\t", "# ", closed), "\t")))
    if "  " in text or " \n" in text or " \r" in text:
        splits.append(_by(text, " "))
    return max(splits, key=lambda split: _Regularity(split).fitting)


def _lines_up(blanks: _Regularity, plain: _Regularity, separator: str) -> bool:
    """Whether blanks make a better table than the `separator` does. Words with spaces between them are not enough."""
    if blanks.width < 2 or 2 * blanks.fitting < len(blanks.body):
        return False
    if not blanks.titled and _only_numbers([blanks.top, *blanks.body]):
        if separator == "\t" and not plain.regular:
            return blanks.regular
        return separator == NO_SEPARATOR or not _only_numbers([plain.top, *plain.body])
    if blanks.titled and any(map(is_number, blanks.top.cells)) and not _only_numbers(blanks.body):
        return False  # more likely a row with a space in a name, below a header that does not fit
    if separator == NO_SEPARATOR:
        if plain.body and _only_numbers(plain.body) and not _only_numbers(blanks.body):  # such as 5 %
            return False
        padded = re.search(r'\S  +\S|" "', plain.top.text) is not None
        return blanks.headed or padded or (not blanks.titled and any(map(is_number, blanks.top.cells)))
    if not blanks.regular or any(cell.endswith(separator) for cell in blanks.top.cells):
        return False
    if separator == "\t":
        unnamed = "" in plain.top.cells[1 : plain.top.reach] and not blanks.row_names
        joined = blanks.headed and _only_numbers(blanks.body) and not _only_numbers(plain.body)
        return unnamed or joined or not plain.regular or (plain.titled and not blanks.titled and not plain.headed)
    return blanks.headed and separator not in blanks.top.text


def split_sample(text: str, separator: str | None, decimal: str | None, label: str) -> SplitLines:
    """A file's first lines as rows. A `separator` that is given is used; a space stands for runs too."""
    if separator == " ":
        single = _Regularity(split := _by(text, " "))
        padded = "" in single.top.cells[: single.top.reach] or "\t" in single.top.text
        return split if single.regular and not padded and not single.top.comment else _by_blanks(text)
    if separator is not None:
        return _by(text, separator)
    split = _by_character(text, decimal)
    if " " not in text and "\t\t" not in text:
        return split
    plain = _Regularity(split)
    if split.separator in ",;|" and plain.headed:
        return split
    if split.separator == NO_SEPARATOR and all(formats_of(row.cells[0]) for row in plain.body or [plain.top]):
        return split
    blanks = _Regularity(lined_up := _by_blanks(text))
    if not _lines_up(blanks, plain, split.separator):
        return split
    if split.separator == NO_SEPARATOR and plain.body and _only_numbers(plain.body):
        raise DataError(
            f"In {label}, {quoted(plain.body[0].cells[0])} may be one number or several. For several columns use "
            f"{option('separator', ' ')}; for one, name a separator that the file does not hold, such as ';'."
        )
    return lined_up
