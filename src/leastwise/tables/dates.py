"""Dates written as text. The shape of a cell gives its format, up to the order of day and month."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from leastwise.errors import OptionError
from leastwise.runtime.arrays import Floats
from leastwise.tables.forks import require_polars_threads
from leastwise.tables.options import DMY, option

if TYPE_CHECKING:
    import polars as pl

MICROSECONDS_A_DAY = 86_400e6
_YEAR_1000 = -354_285

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_TIME = re.compile(r"(,? |T)00?:00(:00)?(\.0+)?( ?[AaPp][Mm])?( ?(?:Z|UTC|GMT))?( ?[+-]00(?::?00)?)?$")
_SHAPES = [
    (re.compile(pattern, re.IGNORECASE), formats)
    for pattern, *formats in (
        (r"0000([-/.])00?\1(?:00?)", "%Y{0}%m{0}%d"),
        (r"00?([-/.])00?\1(?:0000)", "%d{0}%m{0}%Y", "%m{0}%d{0}%Y"),
        (r"00?(/)00?/00", "%d/%m/%y", "%m/%d/%y"),
        (r"00([-.])00\1(?:00)", "%d{0}%m{0}%y", "%m{0}%d{0}%y"),
        (rf"00?(\.? |-|/|){_MONTH}([.,]? |-|/|)0000", "%d{0}%B{1}%Y"),
        (rf"00?([- ]){_MONTH}\1(?:00)", "%d{0}%B{0}%y"),
        (rf"{_MONTH}(\.? |-)00?(,? |-)0000", "%B{0}%d{1}%Y"),
        (rf"0000([- ]){_MONTH}\1(?:00?)", "%Y{0}%B{0}%d"),
        (rf"{_MONTH}([- ])0000", "%B{0}%Y"),
        (r"0000-00", "%Y-%m"),
    )
]


def formats_of(cell: str) -> tuple[str, ...]:
    """No format if the cell is not shaped like a date; two, the day-first one first, if its order is open."""
    return _formats(re.sub("[0-9]", "0", cell)) if 6 < len(cell) < 60 and not cell.isalpha() else ()


@lru_cache(maxsize=1024)
def _formats(shape: str) -> tuple[str, ...]:
    before = after = ""
    if time := _TIME.search(shape):
        lead, seconds, fraction, half, zone, offset = time.groups("")
        after = f"{lead}{'%I' if half else '%H'}:%M{seconds and ':%S'}{fraction and '%.f'}{half and half[:-2] + '%p'}"
        after += zone + (offset and " " * offset.startswith(" ") + "%#z")
        shape = shape[: time.start()]
    if weekday := re.match(rf"{_WEEKDAY}(,? )", shape, re.IGNORECASE):
        before, shape = "%A" + weekday[1], shape[weekday.end() :]
    for pattern, formats in _SHAPES:
        if match := pattern.fullmatch(shape):
            return tuple(before + format.format(*match.groups()) + after for format in formats)
    return ()


def day_first(format: str) -> bool | None:
    """The order of day and month, for a format that leads with them as numbers."""
    return True if re.match(r"%-?[de]\W+%-?m", format) else False if re.match(r"%-?m\W+%-?[de]", format) else None


def parse_exactly(cells: "Sequence[str] | pl.Series", format: str) -> Floats:
    """Days since 1970, and NaN for a cell that is not in this format."""
    import polars as pl

    require_polars_threads()
    try:
        times = pl.Series(cells, dtype=pl.String).str.to_datetime(format, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise OptionError(
            f"{format!r} is not a date format: {reason}. An example is {option('date_format', DMY)}."
        ) from None
    days = times.to_physical().to_numpy() / MICROSECONDS_A_DAY
    days[days < _YEAR_1000] = np.nan  # %Y would read a two-digit year as the first century
    return days


def read_dates(cells: "Sequence[str] | pl.Series", format: str) -> Floats:
    """Days since 1970, or NaN. Cells in another format than `format` are read too, if it leaves no doubt about them."""
    import polars as pl

    text = pl.Series(cells, dtype=pl.String)
    days = parse_exactly(text, format) if format else np.full(len(text), np.nan)
    left = np.flatnonzero(np.isnan(days) & text.is_not_null().to_numpy())
    groups = defaultdict(list)
    for place, cell in zip(left.tolist(), text.gather(left).to_list(), strict=True):
        groups[formats_of(cell)].append(place)
    order = day_first(format)
    for formats, places in groups.items():
        if len(formats) == 2 and order is not None:
            formats = (formats[0 if order else 1],)
        if formats:
            readings = [parse_exactly(text.gather(places), each) for each in formats]
            days[places] = np.where(readings[0] == readings[-1], readings[0], np.nan)
    return days


def choose_format(cells: Sequence[str], known: str = "") -> str:
    """The format of these cells, or "" if both orders of day and month suit them equally.

    A tie goes to the `known` format of earlier data only if the dates are written in the same way.
    """
    if known and not np.isnan(parse_exactly(cells, known)).any():
        return known
    shapes = [formats for formats in dict.fromkeys(map(formats_of, cells)) if formats]
    formats = max(shapes, key=len, default=(known,))
    if len(formats) == 1:
        return formats[0]
    first, second = (np.isfinite(read_dates(cells, format)).sum() for format in formats)
    if first != second:
        return formats[0] if first > second else formats[1]
    return next((format for format in formats if known and format[:5] == known[:5]), "")
