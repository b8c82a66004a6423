"""How a level is spelt, and which spellings are one level."""

import datetime
import heapq
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from leastwise.tables.source import ColumnType

# "1,000" is left alone, because its comma may group thousands.
_NUMERAL = re.compile(r"(?:\+|(-))?0*([0-9]+)(?:(?:\.|,(?![0-9]{3}$))([0-9]*?)0*)?")
_USUAL_WIDTH = {
    code: int(parts[1], 16)
    for code in range(0xFF01, 0xFFEF)
    if (parts := unicodedata.decomposition(chr(code)).split()) and parts[0] in ("<wide>", "<narrow>")
}
_FOLDED = ColumnType("category")
_EXACT = ColumnType("category", cased=True, padded=True)


def spell_level(value: Any) -> str:
    """The label of a scalar: 1 and 1.0 are "1", True is "true", and dates are in ISO form."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return str(int(value)) if abs(float(value)) < 2.0**63 and value == int(value) else str(value)
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime.datetime):
        if value.tzinfo is not None:
            value = value.astimezone(datetime.UTC).replace(tzinfo=None)
        return str(value.isoformat(" ")).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def tidy(text: str) -> str:
    """Text with accents composed, and spaces trimmed and single."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def level_key(label: str, type: ColumnType) -> str:
    """What identifies a level: spacing, accent encoding, width, letter case and padding zeros make no difference."""
    if label.isascii():  # the usual labels, at little cost
        if label.isidentifier():
            return label if type.cased else label.lower()
        if label.isdigit() and len(label) < 40:
            return label if type.padded else label.lstrip("0") or "0"
        if label[:1].isalpha():
            text = " ".join(label.split())
            return text if type.cased else text.lower()
    return _any_key(label, type.cased, type.padded, type.widths)


@lru_cache(maxsize=1 << 15)
def _any_key(label: str, cased: bool, padded: bool, widths: bool) -> str:
    text = tidy(label if widths else label.translate(_USUAL_WIDTH))
    if len(text) < 40 and (numeral := _NUMERAL.fullmatch(text)):
        sign, whole, fraction = numeral.groups("")
        if not padded:
            return f"{sign}{whole}.{fraction}".removesuffix(".")
        return text.removesuffix(".0")
    return text if cased else text.casefold()


def find_codes(labels: Iterable[str]) -> tuple[bool, bool]:
    """Whether letter case, and whether padding zeros, plainly tell these labels apart."""
    spellings = defaultdict(list)
    for label in labels:
        spellings[level_key(label, _FOLDED)].append(label)
    variants = {key: {level_key(label, _EXACT) for label in own} for key, own in spellings.items() if len(own) > 1}
    clashes = [key for key in variants if len(variants[key]) > 1]
    words = [key for key in clashes if not _NUMERAL.fullmatch(key)]

    def is_code(key: str) -> bool:
        # Typing gives lower, upper and title case, and one proper form such as McDonald. A code gives more: AaBb, AAbb.
        return sum(text not in (key, text.upper(), text.title(), text.capitalize()) for text in variants[key]) > 1

    are_short = (sum(map(str.isalpha, key)) <= 2 for key in spellings)
    return bool(words) and (all(are_short) or any(map(is_code, words))), len(words) < len(clashes)


def joint_order(orders: Collection[Sequence[str]]) -> tuple[str, ...]:
    """One order for levels that were declared in parts. Where the parts leave it open or conflict, they are sorted."""
    if len(orders) == 1:
        return tuple(*orders)
    sorter = TopologicalSorter[str]({label: () for order in orders for label in order})
    for earlier, later in {pair for order in orders for pair in pairwise(order)}:
        sorter.add(later, earlier)
    try:
        sorter.prepare()
    except CycleError:
        return tuple(sorted({label for order in orders for label in order}, key=_natural))
    ready: list[tuple[float, str]] = []
    joint = []
    while sorter.is_active():
        for label in sorter.get_ready():
            heapq.heappush(ready, _natural(label))
        joint.append(heapq.heappop(ready)[1])
        sorter.done(joint[-1])
    return tuple(joint)


def _natural(label: str) -> tuple[float, str]:
    return float(label) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", label) else np.inf, label
