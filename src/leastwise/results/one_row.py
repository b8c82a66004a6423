"""Predict one row of plain Python values, without opening it as a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.formula.terms import Category, Column, Value
from leastwise.results.record import Function
from leastwise.results.surprises import Fences
from leastwise.tables import ColumnType, level_key, spell_level

Lookup = tuple[str, ColumnType, Mapping[str | None, float]]
"""A category's column, its type, and a number for each of its levels."""


class OneRow:
    """The same sum as for a batch, in the same order. It serves models of bare numbers and categories."""

    def __init__(self, function: Function, fences: Fences) -> None:
        linear = function.linear
        types = function.types
        self.base = float(linear.base)
        self.smooth = linear.smooth
        self.serves = bool(types) and not linear.with_offset and function.undetermined is None
        self.serves &= not any(type.na or type.kind == "date" for type in types.values())
        self.fences = dict(zip(fences.names, zip(fences.low.tolist(), fences.high.tolist(), strict=True), strict=True))
        plain = zip(linear.plain.names, linear.plain.shift.tolist(), linear.plain.coef.tolist(), strict=True)
        self.numbers = [(name, shift, coef, *self.fences[name]) for name, shift, coef in plain]
        self.effects: list[Lookup] = []
        for part in linear.coded:
            match part.term:
                case (Category(Column(name)),):
                    effects = zip(part.levels, part.coef[:, 0].tolist(), strict=False)
                    self.effects.append((name, types[name], {key: effect for (key,), effect in effects}))
                case _:
                    self.serves = False
        self.margins: list[Lookup] = []
        """A number has no levels."""
        for margin in linear.smooth.margins if linear.smooth else ():
            match margin.variable:
                case Category(Column(name)) | Value(Column(name)):
                    self.margins.append((name, types[name], margin.places))
                case _:
                    self.serves = False

    def predict(self, row: Mapping[str, Any]) -> float | None:
        """None sends anything unusual the long way."""
        if not self.serves:
            return None
        total = self.base
        for name, shift, coef, low, high in self.numbers:
            if not isinstance(value := row.get(name), (float, int)) or not low <= value <= high:
                return None
            total += (value - shift) * coef
        for name, type, effects in self.effects:
            if (effect := _look_up(row.get(name), type, effects)) is None:
                return None
            total += effect
        if self.smooth is not None:
            values = []
            for name, type, places in self.margins:
                value = _look_up(row.get(name), type, places) if places else row.get(name)
                low, high = (-np.inf, np.inf) if places else self.fences[name]
                if not isinstance(value, (float, int)) or not low < value < high:
                    return None
                values.append(value)
            total += self.smooth.at(np.array(values, np.float64).reshape(-1, 1)).item()
        return total if abs(total) < np.inf else None


def _look_up(label: object, type: ColumnType, numbers: Mapping[str | None, float]) -> float | None:
    return numbers.get(level_key(spell_level(label), type)) if isinstance(label, str | int) else None
