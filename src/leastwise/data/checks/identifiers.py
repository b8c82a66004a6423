"""Columns that `.` leaves out because they name rows rather than describe them."""

import re
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.data.checks.revision import Revised, TypeCheck, checked
from leastwise.data.draw import scramble
from leastwise.data.passes import Findings, Gatherer, Passes, Reduction
from leastwise.tables.source import HEAD_ROWS, Batch, ColumnType

ID_NAME = re.compile(
    r"(?i:|id|idx|index|order|row|row[ _.]?(names?|num|number|no)|no\.?|nr|#|obs|record|instant|serial|key|"
    r"unnamed: \d+|column_\d+|__index_level_\d+__|\.\.\.\d+|.*[ _.-](id|no\.?|index))|.*[a-z](Id|ID)"
)
NEAR_UNIQUE = 0.7
SKETCH = 1 << 15
FLOOD = 1000


def sorted_distinct(hashes: np.ndarray) -> np.ndarray:
    """`np.unique`, which is many times slower when it uses a hash table."""
    hashes = np.sort(hashes)
    return hashes[np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]]


def _sketch(hashes: np.ndarray) -> np.ndarray:
    return sorted_distinct(hashes)[:SKETCH].copy()


class Variety(NamedTuple):
    """A column's count, range and number of distinct values: exact up to `SKETCH` of them, then within about 1%."""

    hashes: np.ndarray
    """The least few hashes of its distinct values, in order."""
    filled: int
    low: float = 0
    high: float = 0
    whole: bool = True

    @classmethod
    def of(cls, batch: Batch, name: str, is_text: bool) -> "Variety":
        if is_text:
            codes, _, keys = batch.codes(name)
            if len(keys) > len(codes) // 100:  # among fewer, unused ones cannot move the count by over 1%
                keys = [keys[code] for code in np.flatnonzero(np.bincount(codes + 1)[1:]).tolist()]
            texts = [key.encode(errors="replace") for key in keys]
            hashes = np.array([zlib.crc32(text) << 32 | zlib.crc32(text[::-1]) for text in texts], np.uint64)
            return cls(_sketch(scramble(hashes)), int(np.count_nonzero(codes >= 0)))
        values = batch.numbers(name)
        values = values[np.isfinite(values)]
        hashes = _sketch(scramble(values.view(np.uint64)))
        whole = np.array_equal(values, np.floor(values))
        return cls(hashes, len(values), values.min(initial=np.inf), values.max(initial=-np.inf), whole)

    def merge(self, other: "Variety") -> "Variety":
        return Variety(
            _sketch(np.append(self.hashes, other.hashes)),
            self.filled + other.filled,
            min(self.low, other.low),
            max(self.high, other.high),
            self.whole and other.whole,
        )

    @property
    def distinct(self) -> float:
        return len(self.hashes) if len(self.hashes) < SKETCH else (SKETCH - 1) * 2.0**64 / float(self.hashes[-1])

    def near_unique(self) -> bool:
        return self.distinct > NEAR_UNIQUE * self.filled and (self.distinct >= 10 or self.distinct == self.filled >= 5)

    def counts_rows(self, stretch: float) -> bool:
        """Distinct whole numbers over a range at most `stretch` times their count, as in a sample of numbered rows."""
        unique = self.distinct >= (1 if len(self.hashes) < SKETCH else 0.97) * self.filled
        return self.whole and unique and self.filled >= 3 and self.high - self.low < stretch * self.filled


def _varieties(is_text: dict[str, bool], batch: Batch, wary: bool = False) -> Findings:
    """If `wary`, it stops at a flood of new text, before the pass that it is in gives each cell a column."""
    found = Findings()
    for name, text in is_text.items():
        found[name] = variety = Variety.of(batch, name, text)
        if wary and text and variety.distinct > max(FLOOD, 0.4 * variety.filled):
            raise Revised(name)
    return found


def _screen(is_text: dict[str, bool], head: Batch) -> tuple[dict[str, Variety], int]:
    """Each column's variety in the head, and the head's length. Text with few levels is not worth counting."""
    wanted = {name: text for name, text in is_text.items() if not text or len(head.codes(name).keys) >= 5}
    return _varieties(wanted, head), head.rows


def _reason(variety: Variety | None, is_text: bool) -> str | None:
    if variety is None:
        return None
    if is_text:
        return "nearly every row has its own text" if variety.near_unique() else None
    return "it numbers the rows" if variety.counts_rows(10) else None


class Identifiers:
    """Finds the identifiers of one table. What it takes from the head alone is a `Check` for the main pass to make."""

    def __init__(self) -> None:
        self.names: Sequence[str] = []
        self.doubts: set[str] = set()
        """Columns to count in a pass of their own."""
        self._counted: dict[tuple[str, ColumnType], Variety] = {}
        self._presumed: dict[str, tuple[ColumnType, str | None]] = {}
        """For each column that only the head has shown, its type and any reason for leaving it out."""

    def find(self, passes: Passes, names: Sequence[str], presume: bool = True) -> dict[str, str]:
        """The reason for leaving out each identifier among `names`."""
        types, self._presumed, self.names = passes.source.types, {}, []
        is_text = {
            name: kind == "category"
            for name in names
            if (kind := types[name].kind) == "category" or (kind == "number" and ID_NAME.fullmatch(name.strip()))
        }
        if not is_text:
            return {}
        found, rows = passes.on_head(list(is_text), partial(_screen, is_text))
        if rows >= HEAD_ROWS:
            keys = {name: (name, types[name]) for name, text in is_text.items() if text or found[name].whole}
            fresh = [name for name, key in keys.items() if key not in self._counted]
            self.doubts.update(name for name in fresh if not presume or _is_unsure(found.get(name), is_text[name]))
            if unsure := [name for name in fresh if name in self.doubts]:
                count = partial(_varieties, {name: is_text[name] for name in unsure})
                watchful = checked(passes, [TypeCheck(passes, unsure)]) if presume else passes
                counted = watchful.reduce(unsure, count, Findings.merge, "Counting levels") or Findings()
                self._counted |= {keys[name]: variety for name, variety in counted.items()}
            for name, key in keys.items():
                if key in self._counted:
                    found[name] = self._counted[key]
                else:
                    self._presumed[name] = key[1], _reason(found.get(name), is_text[name])
        return {name: reason for name, text in is_text.items() if (reason := _reason(found.get(name), text))}

    def watch(self, used: Sequence[str]) -> None:
        """Check the presumptions that matter: the columns that were left out, and those that are `used`."""
        self.names = [name for name, (_, reason) in self._presumed.items() if reason or name in used]

    def doubt_used_text(self) -> bool:
        """Have the text columns that the main pass was to check counted beforehand. Gives whether there are any."""
        text = {name for name in self.names if self._presumed[name][0].kind == "category"}
        self.doubts, self.names = self.doubts | text, []
        return bool(text)

    def starter(self) -> Callable[[], Gatherer]:
        is_text = {name: self._presumed[name][0].kind == "category" for name in self.names}
        return partial(Reduction, partial(_varieties, is_text, wary=True), Findings.merge)

    def overturned_by(self, found: Reduction) -> bool:
        overturned = False
        self.names = []
        for name, variety in found.total.items():
            type, reason = self._presumed.pop(name)
            self._counted[name, type] = variety
            overturned |= _reason(variety, type.kind == "category") != reason
        return overturned


def _is_unsure(head: Variety | None, is_text: bool) -> bool:
    """Whether the head is as likely to mislead as not. Many levels in few rows look like identifiers."""
    if head is None:
        return False
    return head.near_unique() if is_text else head.counts_rows(np.inf) and not head.counts_rows(1)


def find_identifiers(passes: Passes, names: Sequence[str]) -> dict[str, str]:
    """The reason for leaving out each identifier among `names`, from all the rows."""
    return Identifiers().find(passes, names, presume=False)
