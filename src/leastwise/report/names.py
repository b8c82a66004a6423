"""Users' names, cut or wrapped to fit a picture, so that different names still look different."""

import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from unicodedata import east_asian_width

from leastwise.errors import inert, listing

CONTEXT = 4
"""Shared characters kept on each side of the part that differs."""
_COLUMN = r"(?:[\d.]+(?:e[+-]?\d+)?\*)?(`[^`]+`|[^\W\d][\w.]*)"
SUM = re.compile(rf"I\({_COLUMN} ([+-]) {_COLUMN}((?: [+-] {_COLUMN})*)\)")
"""A weighted sum of columns, as a formula spells it."""


def nickname(text: str) -> str:
    """With each sum of three or more columns called by its first two."""
    return SUM.sub(lambda sum: f"blend({sum[1]} {sum[2]} {sum[3]} ...)" if sum[4] else sum[0], text)


def blend_words(name: str) -> str:
    """How a variable that is a weighted sum, or a ratio, is made. Empty for any other."""
    if ratio := re.fullmatch(rf"I\({_COLUMN} ?/ ?{_COLUMN}\)", name):
        return f"{name} is the ratio of {ratio[1]} to {ratio[2]}."
    if not SUM.fullmatch(name):
        return ""
    parts = re.findall(rf"([+-]) {_COLUMN}", f"+ {name[2:-1]}")
    rising, falling = (listing([column for sign, column in parts if sign == each], 8) for each in "+-")
    spelt = "" if nickname(name) == name else f" is {name[2:-1]}. It"
    return f"{nickname(name)}{spelt} rises with {rising}{falling and ', and falls with '}{falling}."


def _without_middle(name: str, longest: int) -> str:
    """Cut in the middle, since similar names often differ at the end."""
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[1 - math.ceil(longest / 2) :]}"


def shortened(name: str, longest: int) -> str:
    """In a long `column[level]`, each piece keeps a share of the room."""
    pieces = re.split(r"([][])", inert(nickname(name)))
    attempts = ("".join(_without_middle(piece, room) for piece in pieces) for room in range(longest, 6, -1))
    return next((short for short in attempts if len(short) <= longest), _without_middle("".join(pieces), longest))


def told_apart(names: Sequence[str], longest: int) -> list[str]:
    """Shortened, and where that would make some alike, cut down to the part that differs."""
    alike: dict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys(map(inert, names)):
        alike[shortened(name, longest)].append(name)
    shown: dict[str, str] = {}
    for short, group in alike.items():
        shown |= zip(group, _differences(group, longest) if len(group) > 1 else [short], strict=True)
    return [shown[inert(name)] for name in names]


def _shared(names: list[str]) -> int:
    """How many characters they all begin with."""
    differing = (place for place, letters in enumerate(zip(*names, strict=False)) if len(set(letters)) > 1)
    return next(differing, min(map(len, names)))


def _differences(names: list[str], longest: int) -> list[str]:
    """The part of each that differs, after the start that they share. They are numbered if that is not enough."""
    start = _shared(names)
    end = _shared([name[start:][::-1] for name in names])
    start, end = max(start - CONTEXT, 0), max(end - CONTEXT, 0)
    middles = [name[start : len(name) - end] + ("…" if end else "") for name in names]
    head = _head(names[0][:start], max(longest - max(map(len, middles)), longest // 4))
    found = [head + _head(middle, longest - len(head)) for middle in middles]
    if len(set(found)) == len(found):
        return found
    return [f"{_head(name, longest - 3)} #{place + 1}" for place, name in enumerate(found)]


def _head(name: str, longest: int) -> str:
    return name if len(name) <= longest else f"{name[: longest - 1]}…"


def wrapped(words: str, width: int) -> list[str]:
    """Lines about as wide as `width` Latin letters. A long word breaks after an underscore if it can."""
    words = inert(words)
    wide = sum(east_asian_width(letter) in "WF" for letter in words)
    room = round(width / (1 + 0.7 * wide / max(len(words), 1)))
    wrapper = textwrap.TextWrapper(room)
    wrapper.wordsep_re = re.compile(r"( +|(?<=_))")
    return wrapper.wrap(words)
