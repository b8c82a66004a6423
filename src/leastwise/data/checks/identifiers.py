"""Identifiers, which `.` leaves out because they name rows; and codes, which are whole numbers that name levels."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.checks.revision import Revised, TypeCheck, checked
from leastwise.data.checks.sketch import DistinctCount
from leastwise.data.hashing import text_hashes
from leastwise.data.passes import Findings, Passes, Reduction, Starter
from leastwise.tables import HEAD_ROWS, Batch, ColumnType, count_codes

ID_NAME = re.compile(
    r"(?i:|id|idx|index|order|row|row[ _.]?(names?|num|number|no)|no\.?|nr|#|obs|record|instant|serial|key|"
    r"unnamed: \d+|column_\d+|__index_level_\d+__|\.\.\.\d+|.*[ _.-](id|no\.?|index))|.*[a-z](Id|ID)"
)
CODE_NAME = re.compile(r"(.* )?(id|zip|(zip|post) ?code|store|subject)|.*#")
WORD_BREAK = re.compile(r"[^\w#]+|_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
NEAR_UNIQUE = 0.7
FLOOD = 1000


def in_words(name: str) -> str:
    """In lower case, with a space at each punctuation mark and change of case."""
    return " ".join(WORD_BREAK.sub(" ", name).lower().split())


class Variety(NamedTuple):
    """How many cells of a column are filled and how many differ; and for numbers, their range."""

    is_text: bool
    sketch: DistinctCount
    filled: int
    low: float = 0
    high: float = 0
    whole: bool = True

    @classmethod
    def of(cls, batch: Batch, name: str, type: ColumnType) -> "Variety":
        if type.kind == "category":
            codes, _, keys = batch.codes(name)
            if len(keys) > len(codes) // 100:  # among fewer, unused ones cannot move the count by over 1%
                keys = [keys[code] for code in np.flatnonzero(count_codes(codes)).tolist()]
            return cls(True, DistinctCount.of(text_hashes(keys)), int(np.count_nonzero(codes >= 0)))
        values = batch.numbers(name)
        values = values[np.isfinite(values)]
        whole = np.array_equal(values, np.floor(values))
        return cls(
            False, DistinctCount.of(values), len(values), values.min(initial=np.inf), values.max(initial=-np.inf), whole
        )

    def merge(self, other: "Variety") -> "Variety":
        return Variety(
            self.is_text,
            self.sketch.merge(other.sketch),
            self.filled + other.filled,
            min(self.low, other.low),
            max(self.high, other.high),
            self.whole and other.whole,
        )

    def _near_unique(self) -> bool:
        distinct = self.sketch.distinct
        return distinct > NEAR_UNIQUE * self.filled and (distinct >= 10 or distinct == self.filled >= 5)

    def _counts_rows(self, stretch: float) -> bool:
        """Distinct whole numbers over a range at most `stretch` times their count, as in a sample of numbered rows."""
        unique = self.sketch.distinct >= (1 if self.sketch.is_exact else 0.97) * self.filled
        return self.whole and unique and self.filled >= 3 and self.high - self.low < stretch * self.filled

    def reason(self) -> str | None:
        """Why the column is an identifier, if it is one."""
        if self.is_text:
            return "nearly every row has its own text" if self._near_unique() else None
        return "it numbers the rows" if self._counts_rows(10) else None

    def is_code(self) -> bool:
        """Whole numbers that repeat. Two values make the same model either way."""
        return not self.is_text and self.whole and 2 < self.sketch.distinct <= NEAR_UNIQUE * self.filled

    def verdict(self) -> tuple[str | None, bool]:
        return self.reason(), self.is_code()

    def may_mislead(self) -> bool:
        """Whether a head like this is as likely to be wrong as right. Many levels in few rows look like identifiers."""
        return self._near_unique() if self.is_text else self._counts_rows(np.inf) and not self._counts_rows(1)


def _is_id(name: str) -> bool:
    return bool(ID_NAME.fullmatch(name.strip()))


def is_label(name: str) -> bool:
    return bool(CODE_NAME.fullmatch(in_words(name)))


def _varieties(types: dict[str, ColumnType], batch: Batch, wary: bool = False) -> Findings:
    """If `wary`, it stops at a flood of new text, before the pass that it is in gives each cell a column."""
    found = Findings()
    for name, type in types.items():
        found[name] = variety = Variety.of(batch, name, type)
        if wary and variety.is_text and variety.sketch.distinct > max(FLOOD, 0.4 * variety.filled):
            raise Revised(name)
    return found


class Identifiers:
    """Finds the identifiers of one table. What it takes from the head alone is a `Check` for the main pass to make."""

    def __init__(self) -> None:
        self.names: Sequence[str] = []
        self.codes: list[str] = []
        """Of the last `find`."""
        self.doubts: set[str] = set()
        """Columns to count in a pass of their own."""
        self._types: dict[str, ColumnType] = {}
        """Of the columns that could be identifiers."""
        self._counted: dict[tuple[str, ColumnType], Variety] = {}
        self._presumed: dict[str, Variety] = {}
        """The columns of which only the head has been counted."""

    def find(self, passes: Passes, names: Sequence[str], presume: bool = True) -> dict[str, str]:
        """The reason for leaving out each identifier among `names`."""
        self.names = []
        self.codes = []
        self._presumed = {}
        self._types = types = {
            name: type
            for name in names
            if (type := passes.source.types[name]).kind == "category"
            or (type.kind == "number" and (_is_id(name) or is_label(name)))
        }
        if not types:
            return {}
        found, rows = passes.on_head(lambda head: (_varieties(types, head), head.rows))
        if rows >= HEAD_ROWS:
            uncounted = [name for name in types if found[name].whole and (name, types[name]) not in self._counted]
            self.doubts.update(name for name in uncounted if not presume or found[name].may_mislead())
            if unsure := {name: types[name] for name in uncounted if name in self.doubts}:
                watchful = checked(passes, [TypeCheck(passes, list(unsure))]) if presume else passes
                self._note(
                    watchful.reduce(list(unsure), partial(_varieties, unsure), Findings.merge, "Counting levels")
                )
            self._presumed = {name: found[name] for name in uncounted if name not in unsure}
            found = Findings({name: self._counted.get((name, type), found[name]) for name, type in types.items()})
        self.codes = [name for name, variety in found.items() if variety.is_code() and is_label(name)]
        return {name: why for name, own in found.items() if (own.is_text or _is_id(name)) and (why := own.reason())}

    def _note(self, counted: Any) -> None:
        """Remember what all the rows have shown of some columns."""
        self._counted |= {(name, self._types[name]): variety for name, variety in counted.items()}

    def watch(self, used: Sequence[str]) -> None:
        """Check the presumptions that matter: the columns that were left out, and those that are `used`."""
        self.names = [name for name, head in self._presumed.items() if head.reason() or name in used]

    def doubt_used_text(self) -> bool:
        """Have the text columns that the main pass was to check counted beforehand. Gives whether there are any."""
        text = {name for name in self.names if self._presumed[name].is_text}
        self.doubts |= text
        self.names = []
        return bool(text)

    def starter(self) -> Starter:
        types = {name: self._types[name] for name in self.names}
        return partial(Reduction, partial(_varieties, types, wary=True), Findings.merge)

    def overturned_by(self, found: Reduction) -> bool:
        self.names = []
        self._note(found.total)
        changed = [self._presumed.pop(name).verdict() != variety.verdict() for name, variety in found.total.items()]
        return any(changed)


def find_identifiers(passes: Passes, names: Sequence[str]) -> dict[str, str]:
    """The reason for leaving out each identifier among `names`, from all the rows."""
    return Identifiers().find(passes, names, presume=False)
