"""What Calamine does not report of an OpenDocument sheet: merged ranges, and long or negative durations."""

import datetime as dt
import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_DURATION = re.compile(r"(-?)P(?:([0-9]{1,6})D)?T([0-9]{1,8})H([0-9]{1,2})M([0-9]{1,2}(?:\.[0-9]+)?)S")


def read_duration(text: str) -> dt.timedelta | str:
    """The duration that is stored as `-PT30H00M00S`, or else the text."""
    if not (found := _DURATION.fullmatch(text)):
        return text
    days, hours, minutes, seconds = map(float, found.groups("0")[1:])
    duration = dt.timedelta(days, hours=hours, minutes=minutes, seconds=seconds)
    return -duration if found[1] else duration


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def merged_ranges(data: bytes, sheet: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """The first and last (row, column) of each range, counted from 0."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        content = archive.read("content.xml")
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    top = 0
    for row in next(table for table in tables if table.get(f"{_TABLE}name") == sheet).iter(f"{_TABLE}table-row"):
        left = 0
        for cell in row:
            height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
            if height * width > 1 and len(cell):
                for first in range(top, top + _count(row, "rows-repeated")):
                    yield (first, left), (first + height - 1, left + width - 1)
            left += _count(cell, "columns-repeated")
        top += _count(row, "rows-repeated")
