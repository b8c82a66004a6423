"""What Calamine does not report of an Excel workbook: the numbers behind its dates, and uncalculated formulas."""

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

_FORMULA_CELL = re.compile(
    rb'<c r="(?P<column>[A-Z]+)(?P<line>[0-9]+)"(?P<attributes>[^>]*)>\s*<f(?:[^>]*/>|[^>]*>[^<]*</f>)'
    rb"\s*(?:<v>(?P<value>[^<]*))?"
)


def without_styles(data: bytes) -> bytes:
    """The same workbook with no number formats, so that each date and time is read as its stored number."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(copy, "w") as new:
        for name in old.namelist():
            if not name.lower().endswith(("styles.xml", "styles.bin")):
                new.writestr(name, old.read(name))
    return copy.getvalue()


def uncalculated(data: bytes, sheet: str) -> list[tuple[int, int]]:
    """The (row, column), from 0, of each formula that was saved without its result.

    Libraries that write workbooks leave the results out, or write 0 for all and ask for a calculation on opening.
    """
    if not data.startswith(b"PK"):
        return []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return []
        book = archive.read("xl/workbook.xml")
        cells = _sheet_xml(archive, book, sheet)
    formulas = list(_FORMULA_CELL.finditer(cells)) if b"</f>" in cells else []
    if not (b"fullCalcOnLoad" in book and all(cell["value"] == b"0" for cell in formulas)):
        formulas = [cell for cell in formulas if not cell["value"] and b't="str"' not in cell["attributes"]]
    return [(int(cell["line"]) - 1, _column_number(cell["column"]) - 1) for cell in formulas]


def _sheet_xml(archive: zipfile.ZipFile, book: bytes, sheet: str) -> bytes:
    entry = next(each for each in ElementTree.fromstring(book).iterfind(".//{*}sheet") if each.get("name") == sheet)
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    part = posixpath.join("xl", next(link.attrib["Target"] for link in links if link.get("Id") == key)).lstrip("/")
    return archive.read(part) if part in archive.namelist() else b""


def _column_number(letters: bytes) -> int:
    return sum(26**place * (letter - ord("@")) for place, letter in enumerate(reversed(letters)))
