"""What sort of cell a text is. Its shape decides, so a million numbers or dates need only a few looks."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from leastwise.tables.kinds.dates import formats_of
from leastwise.tables.kinds.numerals import currency, is_gap, is_number, is_plain, marks_shown

Sort = Literal["gap", "number", "date", "measure", "prefixed", "word"]

_DIGITS = r"[-+−]?[$€£¥]?[.,]?[0-9](?:[0-9.,]*[0-9])?+"
_MEASURE = re.compile(
    rf"([<>]=?|[~≈≤≥±*])?\s*{_DIGITS}((?: ?[^\s0-9]{{1,12}}(?: [^\s0-9]{{1,6}})?| [^\s0-9]{{1,6}}1)?)"
)
_PREFIXED = re.compile(rf"([^\s0-9]{{1,8}})(?: |(?=[0-9]+[.,][0-9])){_DIGITS}")
_CODE = re.compile(r"[0-9]+(?:[a-z]|st|nd|rd|th| ?(?:\+|plus|more|or more))", re.IGNORECASE)
_ONES = bytes.maketrans(b"23456789", b"11111111")
_INNER_ZERO = re.compile(rb"0(?<=[01]0)")


class CellShape(NamedTuple):
    sort: Sort
    """A measure is a number with a flag or unit, as `<5` or `12 kg`. `Rs 5` and `Room 5` are prefixed."""
    unit: str = ""
    """A number's currency, or what stands beside the digits of a measure or prefixed number."""
    mark: str = ""
    """The decimal mark that a number proves."""
    doubtful: str = ""
    """The point or comma of a number that fits both marks."""
    code: bool = False
    """A measure that may well name a level, as `1a`, `2nd` or `5+`."""
    dressed: bool = False
    """A number that is not plain, as `1,200`, `$5` or `12%`."""


_WORD = CellShape("word")


def group_by_shape(cells: Sequence[str]) -> Mapping[CellShape, Sequence[int]]:
    """The places of the trimmed cells of each shape, in order of appearance."""
    outlines = _outlines(cells)
    shapes = {outline: _shape_of(outline) for outline in set(outlines)}
    groups = defaultdict(list)
    for place, outline in enumerate(outlines):
        groups[shapes[outline]].append(place)
    return groups


def _outlines(cells: Sequence[str]) -> list[str]:
    """The cells with each digit as 1, except a leading 0, which shows that `0.125` has no thousands."""
    text = "\0".join(cells)
    if text.count("\0") >= len(cells):
        text = "\0".join(cell.replace("\0", "\1") for cell in cells)
    letters = _INNER_ZERO.sub(b"1", text.encode(errors="surrogatepass").translate(_ONES))
    return letters.decode(errors="surrogatepass").split("\0") if cells else []


def _shape_of(outline: str) -> CellShape:
    if len(outline) > 11 and outline.isascii() and "1" not in outline and "0" not in outline:
        return CellShape("gap") if is_gap(outline) else _WORD
    return _shape(outline[:401])


@lru_cache(maxsize=1 << 12)
def _shape(outline: str) -> CellShape:
    if is_gap(outline):
        return CellShape("gap")
    if is_number(outline):
        mark = "".join(marks_shown([outline]))
        doubtful = "" if mark else next((each for each in ",." if each in outline), "")
        return CellShape("number", currency(outline), mark, doubtful, dressed=not is_plain(outline))
    if formats_of(outline):
        return CellShape("date")
    if (measure := _MEASURE.fullmatch(outline)) and (unit := "".join(measure.groups("")).strip()):
        return CellShape("measure", unit, code=bool(_CODE.fullmatch(outline)))
    if prefixed := _PREFIXED.fullmatch(outline):
        return CellShape("prefixed", prefixed[1])
    return _WORD
