"""A whole table's categories as integer codes. Numbers are numbered by value, with no text for their levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.designs.encoder import preferred_label
from leastwise.designs.expressions import Calculator
from leastwise.designs.levels import Level, distinct, factor_codes
from leastwise.formula.terms import Category, Column, Factor
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables import level_key, spell_level
from leastwise.tables.source import Batch


class InexactNumbers(Exception):
    """A column holds whole numbers too large for a float to tell apart. The argument is its factor."""


class FactorCoder:
    """Collects one factor, a batch at a time. With `by_text`, even numbers go by their labels."""

    def __init__(self, factor: Factor, calculator: Calculator, by_text: bool) -> None:
        self.factor = factor
        self.calculator = calculator
        self.number = None
        match factor:
            case Category(Column(name)) if calculator.types[name].kind == "number" and not by_text:
                self.number = name
        self._parts: list[np.ndarray] = []
        self._places: dict[str, int] = {}
        self._labels: dict[str, str] = {}
        self._values: Floats = np.empty(0)

    def add(self, batch: Batch) -> None:
        if self.number is not None:
            self._parts.append(batch.numbers(self.number))
            return
        codes, labels, keys = factor_codes(self.factor, batch, self.calculator)
        places = self._places
        known = self._labels
        self._parts.append(np.array([*(places.setdefault(key, len(places)) for key in keys), -1], np.int32)[codes])
        for key, label in zip(keys, labels, strict=True):
            if known.setdefault(key, label) != label:
                known[key] = preferred_label((known[key], label))

    def finish(self) -> tuple[Ints, int]:
        """Each row's code, and the number of levels. A gap has that number as its code."""
        values = self._parts[0] if len(self._parts) == 1 else np.concatenate(self._parts)
        self._parts = []
        if self.number is None:
            return np.where(values < 0, np.int32(len(self._places)), values), len(self._places)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if max(-low, high) >= 2**53:
            raise InexactNumbers(self.factor)
        if high - low < 4 * len(values) + 1000:
            moved = np.fmin(values - low, high - low + 1)
            if np.array_equal(whole := moved.astype(np.int32), moved) and low.is_integer():
                found, codes = distinct(whole, int(high - low) + 2)
                self._values = (found + low)[found <= high - low]
                return codes, len(self._values)
        numbers, codes = np.unique(values, return_inverse=True)
        self._values = numbers[~np.isnan(numbers)]
        return codes.astype(np.int32), len(self._values)

    def keys(self, codes: Ints) -> list[str | None]:
        """Of these levels. A gap's is None."""
        if self.number is None:
            keys: list[str | None] = [*self._places, None]
        elif (self._values % 1 == 0).all():
            keys = [*map(str, self._values.astype(np.int64).tolist()), None]
        else:
            type = self.calculator.types[self.number]
            keys = [*(level_key(spell_level(value), type) for value in self._values.tolist()), None]
        return np.array(keys, object)[codes].tolist()

    def label(self, key: str | None) -> str:
        return "(missing)" if key is None else self._labels.get(key, key)


@dataclass
class CodedTerm:
    """A category or a product of them, on the rows that are fitted."""

    codes: Ints
    """Those of the other rows mean nothing."""
    coders: Sequence[FactorCoder]
    parts: Ints
    """For each factor, its code at each level."""

    @classmethod
    def of(cls, coders: Sequence[FactorCoder], factors: Sequence[tuple[Ints, int]]) -> "CodedTerm":
        """A product has only the levels that occur."""
        (codes, count), *others = factors
        parts = np.arange(count + 1)[None]
        for own, count in others:
            found, codes = distinct(codes.astype(np.int64) * (count + 1) + own, parts.shape[1] * (count + 1))
            parts = np.vstack([parts[:, found // (count + 1)], found % (count + 1)])
        return cls(codes, coders, parts)

    @property
    def count(self) -> int:
        return self.parts.shape[1]

    def on(self, used: np.ndarray) -> "CodedTerm":
        """With only the levels of these rows."""
        occurs = np.zeros(self.count, dtype=bool)
        occurs[self.codes if used.all() else self.codes[used]] = True
        moves = np.maximum(np.cumsum(occurs, dtype=np.int32) - 1, 0)
        return CodedTerm(
            self.codes if occurs[:-1].all() and used.all() else moves[self.codes], self.coders, self.parts[:, occurs]
        )

    def levels(self) -> list[Level]:
        return list(
            zip(*(coder.keys(codes) for coder, codes in zip(self.coders, self.parts, strict=True)), strict=True)
        )

    def labels(self, levels: Sequence[Level]) -> list[str] | None:
        """None if the keys will do."""
        if len(self.coders) == 1 and self.coders[0].number is not None and levels[-1][0] is not None:
            return None
        return [":".join(map(FactorCoder.label, self.coders, level)) for level in levels]
