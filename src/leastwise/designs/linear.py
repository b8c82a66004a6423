"""A linear function of a row, evaluated from coefficients and look-ups with no spec matrix.

With one set of coefficients, each row's terms are added one at a time in a fixed order, so its value is the same to
the last bit whatever other rows come with it. Coefficients with a further axis give several functions at once.
"""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np

from leastwise.designs.evaluator import Evaluator, LenientEvaluator, Locate, infinite_value
from leastwise.designs.levels import Level, Unseen, term_levels
from leastwise.designs.selector import not_finite
from leastwise.designs.smooth import SmoothPart
from leastwise.designs.spec import categories, numerics
from leastwise.formula.terms import Column, Expression, Term, Value
from leastwise.runtime.arrays import Bools, Ints
from leastwise.tables.source import Batch

LONG_BATCH = 4096
LARGE_BATCH = 1 << 18


class PlainPart(msgspec.Struct):
    names: Sequence[str]
    shift: np.ndarray
    coef: np.ndarray
    gap: np.ndarray
    """What each column adds where it is missing."""

    def part(self, place: int) -> "DerivedPart":
        """One column as a term like any other."""
        term = (Value(Column(self.names[place])),)
        return DerivedPart(term, self.shift[[place]], self.coef[[place]], self.gap[place, ...])


class DerivedPart(msgspec.Struct):
    term: Term
    shift: np.ndarray
    coef: np.ndarray
    gap: np.ndarray


class CodedPart(msgspec.Struct, dict=True):
    term: Term
    levels: list[Level]
    coef: np.ndarray
    """For each level and lastly for an unseen one, a coefficient for each column of the term's numbers."""
    gap: np.ndarray

    @cached_property
    def places(self) -> dict[Level, int]:
        return {level: place for place, level in enumerate(self.levels)}


class Linear(msgspec.Struct):
    base: np.ndarray
    plain: PlainPart
    derived: list[DerivedPart]
    coded: list[CodedPart]
    smooth: SmoothPart | None = None
    offset: Expression | None = None

    @property
    def with_offset(self) -> list[DerivedPart]:
        """The `derived` parts, and the offset as one more."""
        if self.offset is None:
            return self.derived
        return [*self.derived, DerivedPart((Value(self.offset),), np.zeros(1), np.ones(1), np.array(np.nan))]

    @classmethod
    def of(cls, parts: Sequence[DerivedPart | CodedPart], smooth: SmoothPart | None = None) -> "Linear":
        """The sum of some terms of one function."""
        derived = [part for part in parts if isinstance(part, DerivedPart)]
        coded = [part for part in parts if isinstance(part, CodedPart)]
        none = np.empty(0)
        base = np.zeros(parts[0].gap.shape if parts else ())
        return cls(base, PlainPart([], none, none, none), derived, coded, smooth)

    def apply(
        self,
        batch: Batch,
        evaluator: Evaluator,
        locate: Locate,
        used: Bools | None = None,
        unseen: Unseen | None = None,
    ) -> np.ndarray:
        """The values for every row. Rows outside `used` raise no error, and their values mean nothing."""
        with np.errstate(all="ignore"):
            out = self.of_plain(batch, used, locate)
            for part in self.with_offset:
                values, missing = evaluator.columns(part.term, batch, used, locate)
                values = values - part.shift[:, None]
                total = values.T @ part.coef if self.base.ndim else sum(map(np.multiply, values, part.coef))
                out += _or_gap(total, missing, part.gap)
            for coded in self.coded:
                out += _coded(coded, batch, evaluator, locate, used, unseen)
            if self.smooth is not None:
                out += self.smooth.at(self.smooth.values(batch, evaluator, locate, used, unseen))
        return out

    def apply_leniently(
        self,
        batch: Batch,
        evaluator: Evaluator,
        locate: Locate = str,
        used: Bools | None = None,
        unseen: Unseen | None = None,
    ) -> tuple[np.ndarray, LenientEvaluator]:
        """NaN where a term is undefined. The evaluator that it gives says where that was."""
        lenient = LenientEvaluator(evaluator, batch.rows)
        out = self.apply(batch, lenient, locate, used, unseen)
        out[lenient.undefined] = np.nan
        return out, lenient

    def of_plain(self, batch: Batch, used: Bools | None, locate: Locate) -> np.ndarray:
        """The base, and what the plain columns add to it."""
        part = self.plain
        if not len(part.names):
            return np.full((batch.rows, *self.base.shape), self.base)

        def refuse_infinite(values: Any, rows: Ints) -> None:
            at, columns, found = not_finite(values)
            at = rows[at]
            infinite = np.isinf(found) if used is None else np.isinf(found) & used[at]
            if infinite.any():
                entry = infinite.argmax()
                raise infinite_value(part.names[columns[entry]], locate(batch.start + int(at[entry])))

        matrix = batch.matrix(part.names)
        if matrix is not None and not isinstance(matrix, np.ndarray):
            refuse_infinite(matrix, np.arange(batch.rows))
            return self._sparse(matrix)
        if self.base.ndim:
            values = self._shifted(batch, matrix, slice(None))
            if np.isfinite((values @ np.ones(values.shape[1])).sum()):
                out = values @ part.coef
            else:
                refuse_infinite(values, np.arange(batch.rows))
                gaps = np.isnan(values)
                gappy = gaps.any(axis=1)
                out = np.where(gaps, 0.0, values) @ part.coef
                out[gappy] += gaps[gappy] @ part.gap
            out += self.base
            return out
        out = self._in_order(batch, matrix)
        if len(suspects := np.flatnonzero(~np.isfinite(out))):
            values = self._shifted(batch, matrix, suspects)
            refuse_infinite(values, suspects)
            terms = np.where(np.isnan(values), part.gap, values * part.coef)
            terms[:, 0] += self.base
            out[suspects] = np.add.accumulate(terms, axis=1)[:, -1]
        return out

    def _shifted(self, batch: Batch, matrix: np.ndarray | None, rows: Any) -> np.ndarray:
        if matrix is None:
            values = np.array([batch.numbers(name)[rows] for name in self.plain.names]).T
            return np.subtract(values, self.plain.shift, out=values)
        return matrix[rows] - self.plain.shift

    def _in_order(self, batch: Batch, matrix: np.ndarray | None) -> np.ndarray:
        part = self.plain
        out = np.full(batch.rows, self.base)
        if pieces := kernel_pieces(batch, part.names, matrix):
            from leastwise.runtime.strided import add_weighted_columns, describe

            add_weighted_columns(describe(pieces), part.shift, part.coef, out)
            return out
        for name, shift, coef in zip(part.names, part.shift, part.coef, strict=True):
            out += (batch.numbers(name) - shift) * coef
        return out

    def _sparse(self, matrix: Any) -> np.ndarray:
        part = self.plain
        base = self.base - part.shift @ part.coef
        missing = np.isnan(matrix.data)
        if not missing.any():
            return matrix @ part.coef + base
        filled = matrix.copy()
        filled.data[missing] = part.shift[matrix.indices[missing]]
        gaps = matrix.copy()
        gaps.data[:] = missing
        gaps.eliminate_zeros()
        return filled @ part.coef + gaps @ part.gap + base


class Stack(NamedTuple):
    """The predictors of several classes, as one function with a further axis."""

    linears: Sequence[Linear]

    @property
    def base(self) -> np.ndarray:
        return np.array([linear.base for linear in self.linears])

    def apply(self, *rows: Any) -> np.ndarray:
        return np.column_stack([linear.apply(*rows) for linear in self.linears])

    def apply_leniently(self, *rows: Any) -> tuple[np.ndarray, LenientEvaluator]:
        return Linear.apply_leniently(self, *rows)  # type: ignore[arg-type]


def all_terms(linears: Sequence[Linear]) -> Linear:
    """One function with the terms of several. It shows what they use, and its values mean nothing."""
    first = linears[0]
    plain = msgspec.structs.replace(first.plain, coef=np.abs([linear.plain.coef for linear in linears]).sum(axis=0))
    smooth = SmoothPart([], [])
    for part in filter(None, (linear.smooth for linear in linears)):
        for surface in part.surfaces:
            margins = [len(smooth.margins) + margin for margin in surface.margins]
            smooth.surfaces.append(msgspec.structs.replace(surface, margins=margins))
        smooth.margins += part.margins
    derived = [part for linear in linears for part in linear.derived]
    coded = [part for linear in linears for part in linear.coded]
    return Linear(first.base, plain, derived, coded, first.smooth and smooth)


def stacked(linears: Sequence[Linear]) -> Linear | Stack:
    return linears[0] if len(linears) == 1 else Stack(linears)


def kernel_pieces(batch: Batch, names: Sequence[str], matrix: np.ndarray | None) -> list[np.ndarray]:
    """These columns as matrices for a kernel, or none where NumPy is quicker: loading Numba takes half a second."""
    if matrix is not None:
        return [matrix]
    is_quicker = batch.rows >= LONG_BATCH and batch.rows * len(names) >= LARGE_BATCH and "numba" in sys.modules
    return [batch.numbers(name)[:, None] for name in names] if is_quicker else []


def _or_gap(values: Any, missing: Bools | None, gap: np.ndarray) -> np.ndarray:
    if missing is not None:
        values[missing] = gap
    return values


def _coded(
    part: CodedPart, batch: Batch, evaluator: Evaluator, locate: Locate, used: Bools | None, unseen: Unseen | None
) -> np.ndarray:
    levels = term_levels(categories(part.term), batch, evaluator)
    places = np.array([part.places.get(level, -1) for level in levels.keys], dtype=np.intp)
    levels.note_unseen(categories(part.term), places < 0, used, unseen)
    if not numerics(part.term):
        return part.coef[places, 0].take(levels.codes, axis=0)
    values, missing = evaluator.columns(part.term, batch, used, locate)
    rows = places[levels.codes]
    total = sum((part.coef[rows, column].T * value).T for column, value in enumerate(values))
    return _or_gap(total, missing, part.gap)
