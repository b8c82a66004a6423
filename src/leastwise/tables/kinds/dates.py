"""Dates written as text. The shape of a cell gives its format, up to the order of day and month."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leastwise.errors import OptionError
from leastwise.runtime.arrays import Floats
from leastwise.tables.forks import require_polars_threads
from leastwise.tables.kinds import centuries, zones
from leastwise.tables.options import DMY, option

if TYPE_CHECKING:
    import polars as pl

MICROSECONDS_A_DAY = 86_400e6
_YEAR_1000 = -354_285
_ZEROS = str.maketrans("123456789", "0" * 9)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_DAY = r"00?(?:st|nd|rd|th)?"
_TIME = re.compile(
    r"(?:(,? |T|:| at )00?([:.])00(\2(?:00))?|((?<=0)T|(?<=^0{8}) (?=0{6}))((?:00){1,3}))"
    r"([.,]0+)?( ?[AaPp][Mm])?( ?(?:Z|UTC|GMT))?( ?[+-]00(?::?00)?)?$"
)
"""With colons or points, or as bare digits in ISO 8601's basic format."""
_UNUSUAL_WORDS = r"(?i)(sep)t([^a-z]|$)|(tue|wed|thu)(?:s|rs?)\b|([0-9])(?:st|nd|rd|th)\b"
"""Sept, Tues, Thurs and 5th. The groups hold what is kept."""
_SHAPES = [
    (re.compile(pattern, re.IGNORECASE), formats)
    for pattern, *formats in (
        (r"0000([-/.])00?\1(?:00?)", "%Y{0}%m{0}%d"),
        (r"00?([-/.])00?\1(?:0000)", "%d{0}%m{0}%Y", "%m{0}%d{0}%Y"),
        (r"00?(/)00?/00", "%d/%m/%y", "%m/%d/%y"),
        (r"00([-.])00\1(?:00)", "%d{0}%m{0}%y", "%m{0}%d{0}%y"),
        (rf"{_DAY}(\.? | of |-|/|){_MONTH}([.,]? |-|/|)0000", "%d{0}%B{1}%Y"),
        (rf"00?([- /]|){_MONTH}\1(?:00)", "%d{0}%B{0}%y"),
        (rf"{_MONTH}(\.? |-){_DAY}(,? |-)0000", "%B{0}%d{1}%Y"),
        (rf"0000([- /]|){_MONTH}\1(?:00?)", "%Y{0}%B{0}%d"),
        (rf"{_MONTH}(\.? |-|)0000", "%B{0}%Y"),
        (r"0000-00", "%Y-%m"),
        (r"0000(-?)W00\1(?:0)", "%G{0}W%V{0}%u"),
        (r"0000(-?)W00", "%G{0}W%V"),
    )
]
_BEFORE_A_TIME = {"00000000": "%Y%m%d", "0000-000": "%Y-%j", "0000000": "%Y%j"}
"""Alone, these are as likely to be numbers or codes."""


class Rules(NamedTuple):
    """What a format leaves unsaid. The defaults only test whether a cell is a date."""

    first_year: int | None = None
    """The earliest year that two digits stand for, or None for any that suits the cell."""
    zone_names: bool = False
    """`%Z` is honoured rather than skipped."""
    local: bool = False
    """Times are wanted on their own clock, rather than as instants."""


_LENIENT = Rules()


def formats_of(cell: str) -> tuple[str, ...]:
    """No format if the cell is not shaped like a date; two, the day-first one first, if its order is open."""
    return _formats(cell.translate(_ZEROS)) if 5 < len(cell) < 60 and not cell.isalpha() else ()


@lru_cache(maxsize=1024)
def _formats(shape: str) -> tuple[str, ...]:
    before = after = ""
    if time := _TIME.search(shape):
        lead, colon, seconds, basic_lead, digits, fraction, half, zone, offset = time.groups("")
        after = basic_lead + "%H%M%S"[: len(digits)] if digits else f"{lead}{'%I' if half else '%H'}{colon}%M"
        if seconds:
            after += f"{colon}%S"
        if fraction and not after.endswith("%S"):
            return ()
        if fraction:
            after += "%.f" if fraction.startswith(".") else ",%f"
        if half:
            after += f"{half[:-2]}%p"
        after += zone
        if offset:
            after += " %#z" if offset.startswith(" ") else "%#z"
        shape = shape[: time.start()]
        if shape in _BEFORE_A_TIME:
            return (_BEFORE_A_TIME[shape] + after,)
    if weekday := re.match(rf"{_WEEKDAY}(,? )", shape, re.IGNORECASE):
        before = "%A" + weekday[1]
        shape = shape[weekday.end() :]
    for pattern, formats in _SHAPES:
        if match := pattern.fullmatch(shape):
            return tuple(before + format.format(*match.groups()) + after for format in formats)
    return ()


def day_first(format: str) -> bool | None:
    """The order of day and month, for a format that leads with them as numbers."""
    if re.match(r"%-?[de]\W+%-?m", format):
        return True
    return False if re.match(r"%-?m\W+%-?[de]", format) else None


def _parse(text: "pl.Series", format: str, local: bool) -> Floats:
    import polars as pl

    used = zones.skipping_offset(format) if local else format
    if re.search("%[BbhC]", used) and not re.search("%-?[dejDFxcsv+UWV]", used):  # Polars would want a day
        has_month = re.search("%-?[Bbhm]", used)
        text, used = ("1 " + text, "%d " + used) if has_month else ("1 1 " + text, "%d %m " + used)
    if "%V" in used and not re.search("%[uwaA]", used):  # a week starts on Monday
        text = "1 " + text
        used = "%u " + used
    if "%H" in used and not re.search("%-?M", used):
        text = "0 " + text
        used = "%M " + used
    if "%S,%f" in used:
        text = text.str.replace(r"([0-9]{2}),([0-9]+[^,]*)$", "${1}.${2}")
        used = used.replace(",%f", "%.f")
    try:
        times = text.str.to_datetime(used, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise OptionError(
            f"{format!r} is not a date format: {reason}. An example is {option('date_format', DMY)}."
        ) from None
    days = times.to_physical().to_numpy() / MICROSECONDS_A_DAY
    days[days < _YEAR_1000] = np.nan  # %Y would read a two-digit year as the first century
    return days


def _parse_in_century(text: "pl.Series", format: str, rules: Rules) -> Floats:
    days = _parse(text, format, rules.local)
    if rules.first_year == centuries.USUAL_FIRST_YEAR or not centuries.is_short(format):
        return days
    if rules.first_year == centuries.OPEN:
        return np.full(len(days), np.nan)
    first, stop = (1900, 2100) if rules.first_year is None else (rules.first_year, rules.first_year + 100)
    low, high = (np.datetime64(str(year), "D").astype(np.int64) for year in (first, stop))
    again = np.flatnonzero(~((days >= low + 1) & (days < high - 1)))  # an offset moves a time by less than a day
    days[again] = np.nan
    for century in range(first // 100, (stop - 1) // 100 + 1):
        longer = f"{century} " + text.gather(again)
        found = clock = _parse(longer, "%C " + format, local=True)
        if zones.has_offset(format) and not rules.local:
            found = _parse(longer, "%C " + format, local=False)
        within = (clock >= low) & (clock < high)
        days[again[within]] = found[within]
    return days


def parse_exactly(cells: "Sequence[str] | pl.Series", format: str, rules: Rules = _LENIENT) -> Floats:
    """Days since 1970, and NaN for a cell that is not in this format."""
    import polars as pl

    require_polars_threads()
    text = pl.Series(cells, dtype=pl.String)
    if rules.zone_names and zones.names_zone(format):
        text, format = zones.with_offsets(text, format)
    days = _parse_in_century(text, format, rules)
    if re.search("%[AaBbh]", format) and len(left := np.flatnonzero(np.isnan(days))):
        usual = text.gather(left).str.replace_all(_UNUSUAL_WORDS, "${1}${2}${3}${4}")
        days[left] = _parse_in_century(usual, format, rules)
    return days


def read_dates(cells: "Sequence[str] | pl.Series", format: str, rules: Rules = _LENIENT) -> Floats:
    """Days since 1970, or NaN. Cells in another format than `format` are read too, if it leaves no doubt about them."""
    import polars as pl

    text = pl.Series(cells, dtype=pl.String)
    days = parse_exactly(text, format, rules) if format else np.full(len(text), np.nan)
    left = np.flatnonzero(np.isnan(days) & text.is_not_null().to_numpy())
    groups = defaultdict(list)
    for place, cell in zip(left.tolist(), text.gather(left).to_list(), strict=True):
        groups[formats_of(cell)].append(place)
    order = day_first(format)
    for formats, places in groups.items():
        if len(formats) == 2 and order is not None:
            formats = (formats[0 if order else 1],)
        if formats:
            readings = [parse_exactly(text.gather(places), each, rules) for each in formats]
            days[places] = np.where(readings[0] == readings[-1], readings[0], np.nan)
    return days


def read_either_way(cells: Sequence[str], format: str, rules: Rules = _LENIENT) -> Floats:
    """As `read_dates`, but if there is no format yet, in whichever order of day and month suits each cell."""
    if format:
        return read_dates(cells, format, rules)
    return np.fmin(read_dates(cells, DMY, rules), read_dates(cells, "%m/%d/%Y", rules))


def _years(days: Floats) -> set[int]:
    years = np.floor(days[np.isfinite(days)]).astype(np.int64).astype("datetime64[D]").astype("datetime64[Y]")
    return set((np.unique(years).astype(np.int64) + 1970).tolist())


def full_years(cells: Sequence[str], format: str) -> set[int]:
    """The years that these cells write in full."""
    return _years(read_either_way(cells, format, Rules(centuries.OPEN)))


def short_years(cells: Sequence[str], format: str) -> set[int]:
    """The two-digit years among these cells."""
    if not centuries.is_short(format):
        others = compress(cells, np.isnan(parse_exactly(cells, format))) if format else cells
        cells = [cell for cell in others if any(map(centuries.is_short, formats_of(cell)))]
    return {year % 100 for year in _years(read_either_way(cells, format))} if cells else set()


def choose_format(cells: Sequence[str], known: str = "") -> str:
    """The format of these cells, or "" if both orders of day and month suit them equally.

    A tie goes to the `known` format of earlier data only if the dates are written in the same way.
    """
    if known and not np.isnan(parse_exactly(cells, known)).any():
        return known
    shapes = Counter(filter(None, map(formats_of, cells)))
    formats = max(shapes, key=lambda formats: (len(formats), shapes[formats], formats), default=(known,))
    if len(formats) == 1:
        return formats[0]
    first, second = (np.isfinite(read_dates(cells, format)).sum() for format in formats)
    if first != second:
        return formats[0] if first > second else formats[1]
    return next((format for format in formats if known and format[:5] == known[:5]), "")
