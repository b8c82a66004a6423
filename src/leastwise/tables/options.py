"""The settings for a table that is ambiguous without them."""

import codecs
import shlex
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.errors import OptionError
from leastwise.tables.kinds.levels import spell_level


@dataclass(eq=False)
class Table:
    """A file, several files or a frame, with instructions for reading it.

    Args:
        path: a path, a glob or a list of paths; or a frame or dict of columns.
        separator: the character between cells, or "tab". A space also stands for runs of them.
        decimal: the decimal mark, "." or ",".
        encoding: the text encoding, if it is not UTF-8.
        na: values that mark a gap in any column, such as "unknown" or -999.
        categorical: columns to read as categories, whatever they hold.
        date_format: how dates are written, such as "%d/%m/%Y".
        first_year: the earliest year that a two-digit year may stand for.
        sheet: a workbook's sheet, by name or by number from 1.
        header: whether a file's first row holds the columns' names. Without one, they are x0, x1 and so on.
    """

    path: Any
    _: KW_ONLY
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    na: Any = ()
    categorical: Any = ()
    date_format: str | None = None
    first_year: int | None = None
    sheet: str | int | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        self.na = tuple(spell_level(value).strip() for value in _several(self.na))
        self.categorical = tuple(str(name) for name in _several(self.categorical))
        if self.separator in ("tab", "\\t"):
            self.separator = "\t"
        if self.separator is not None and not (
            isinstance(self.separator, str) and len(self.separator.encode()) == 1 and self.separator not in '"\r\n'
        ):
            raise OptionError(
                f"The separator must be one plain character such as ';', or 'tab': not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.date_format is not None and "%" not in str(self.date_format):
            raise OptionError(
                f"{self.date_format!r} is not a date format. Write it as in {option('date_format', DMY)}."
            )
        if self.first_year is not None and self.first_year not in range(1000, 9900):
            raise OptionError(f"first_year must be a year of four digits, such as 1930; got {self.first_year!r}.")
        if self.header is not None and not isinstance(self.header, bool):
            raise OptionError(f"header must be True or False, not {self.header!r}. Titles above it need no option.")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
                self.encoding = codecs.lookup(self.encoding).name
            except (LookupError, TypeError, ValueError):
                example = option("encoding", "cp1252")
                raise OptionError(f"{self.encoding!r} is not a text encoding. Name one as in {example}.") from None


DMY = "%d/%m/%Y"


def _several(values: Any) -> Iterable[Any]:
    if values is None:
        return ()
    return values if isinstance(values, Iterable) and not isinstance(values, str) else (values,)


def option(name: str, value: str | int) -> str:
    """How to set an option, in Python and on the command line, for a message."""
    if isinstance(value, bool):
        return f"Table(..., {name}={value}) or --{name if value else 'no-' + name}"
    python = [value] if name in ("na", "categorical") else value
    flag = shlex.quote(str(value)) if str(value).isprintable() else repr(value)
    return f"Table(..., {name}={python!r}) or --{name.replace('_', '-')} {flag}"


def quoted(cell: str) -> str:
    """A cell or name as a message shows it: short, and with control characters escaped."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")
