"""Columns that `.` leaves out because they name rows rather than describe them."""

import re
import zlib
from collections.abc import Sequence
from copy import copy
from functools import partial

import numpy as np

from leastwise.features.passes import Gatherer, Reader
from leastwise.features.survey import scramble
from leastwise.tables.source import HEAD_ROWS, Batch

ID_NAME = re.compile(
    r"(?i:|id|idx|index|order|row|row[ _.]?(names?|num|number|no)|no\.?|nr|#|obs|record|instant|serial|key|"
    r"unnamed: \d+|column_\d+|__index_level_\d+__|\.\.\.\d+|.*[ _.-](id|no\.?|index))|.*[a-z](Id|ID)"
)
NEAR_UNIQUE = 0.7
SKETCH = 1 << 15


class Variety:
    """A column's count, range and number of distinct values: exact up to `SKETCH` of them, then within about 1%."""

    def __init__(self, hashes: np.ndarray, count: int, low: float = 0, high: float = 0, whole: bool = True) -> None:
        self.hashes, self.count, self.low, self.high, self.whole = np.unique(hashes)[:SKETCH], count, low, high, whole

    @classmethod
    def of(cls, batch: Batch, name: str, is_text: bool) -> "Variety":
        if is_text:
            codes, _, keys = batch.codes(name)
            counts = np.bincount(codes + 1, minlength=len(keys) + 1)[1:]
            texts = [keys[code].encode(errors="replace") for code in np.flatnonzero(counts).tolist()]
            hashes = np.array([zlib.crc32(text) << 32 | zlib.crc32(text[::-1]) for text in texts], dtype=np.uint64)
            return cls(scramble(hashes), int(counts.sum()))
        values = batch.numbers(name)
        values = values[np.isfinite(values)]
        bounds = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(scramble(values.view(np.uint64)), len(values), *bounds, bool((values == np.floor(values)).all()))

    def merge(self, other: "Variety") -> "Variety":
        bounds = min(self.low, other.low), max(self.high, other.high)
        return Variety(
            np.append(self.hashes, other.hashes), self.count + other.count, *bounds, self.whole & other.whole
        )

    @property
    def distinct(self) -> float:
        return len(self.hashes) if len(self.hashes) < SKETCH else (SKETCH - 1) * 2.0**64 / float(self.hashes[-1])

    def near_unique(self) -> bool:
        return self.distinct > NEAR_UNIQUE * self.count and (self.distinct >= 10 or self.distinct == self.count >= 5)

    def counts_rows(self, stretch: float) -> bool:
        """Distinct whole numbers over a range at most `stretch` times their count, as in a sample of numbered rows."""
        unique = self.distinct >= (1 if len(self.hashes) < SKETCH else 0.97) * self.count
        return self.whole and unique and self.count >= 3 and self.high - self.low < stretch * self.count


class _Varieties(Gatherer):
    def __init__(self, is_text: dict[str, bool]) -> None:
        self.is_text = is_text
        self.found = dict.fromkeys(is_text, Variety(np.empty(0, np.uint64), 0, np.inf, -np.inf))

    def add(self, batch: Batch) -> None:
        for name, is_text in self.is_text.items():
            self.found[name] = self.found[name].merge(Variety.of(batch, name, is_text))

    def merge(self, later: "_Varieties") -> "_Varieties":
        merged = copy(self)
        merged.found = {name: found.merge(later.found[name]) for name, found in self.found.items()}
        return merged


def _screen(is_text: dict[str, bool], head: Batch) -> tuple[dict[str, Variety], int]:
    """The columns that look like identifiers in the first rows."""
    suspects = {}
    for name, text in is_text.items():
        if text and len(head.codes(name).keys) < 5:
            continue
        variety = Variety.of(head, name, text)
        if variety.near_unique() if text else variety.counts_rows(np.inf):
            suspects[name] = variety
    return suspects, head.rows


def find_identifiers(reader: Reader, names: Sequence[str]) -> dict[str, str]:
    """The reason for leaving out each identifier among `names`."""
    types = reader.source.types
    is_text = {
        name: kind == "category"
        for name in names
        if (kind := types[name].kind) == "category" or (kind == "number" and ID_NAME.fullmatch(name.strip()))
    }
    if not is_text:
        return {}
    if reader.source.distributed:
        from leastwise.tables.dask import on_head

        suspects, rows = on_head(reader.source, partial(_screen, is_text))
    else:
        suspects, rows = _screen(is_text, reader.source.head(list(is_text)))
    unsure = {name: is_text[name] for name, found in suspects.items() if is_text[name] or not found.counts_rows(1)}
    if unsure and rows >= HEAD_ROWS:
        suspects |= reader.gather(list(unsure), partial(_Varieties, unsure), "Counting levels").found
    return {
        name: "nearly every row has its own text" if is_text[name] else "it numbers the rows"
        for name, found in suspects.items()
        if (found.near_unique() if is_text[name] else found.counts_rows(10))
    }
