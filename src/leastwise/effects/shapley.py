"""Exact Shapley values, when the variables are drawn independently from their training values.

The function is a sum of products, with a factor f_p for each variable p, whose mean is m_p. If only the variables in S
are known, a product is expected to be prod(f_p, p in S) prod(m_p, p not in S). So variable j's value is

    (f_j - m_j) * integral from 0 to 1 of prod(t f_p + (1 - t) m_p, p != j) dt

A column is one variable with all that is made from it alone. So is arithmetic on several, and a group that cancels.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from leastwise.designs.evaluator import Evaluator, LenientEvaluator
from leastwise.designs.linear import Linear, PlainPart
from leastwise.effects.interactions import Interaction, lone_factors
from leastwise.effects.surfaces import SmoothTerms
from leastwise.effects.terms import Part, margins_of
from leastwise.errors import listing
from leastwise.formula import columns_of, spell, spell_term
from leastwise.formula.terms import Factor, Value
from leastwise.runtime.arrays import Floats
from leastwise.tables.excerpt import number_block
from leastwise.tables.source import Batch, slices

SLICE_NUMBERS = 1 << 20


def variable_name(factor: Factor) -> str:
    """Of a factor with one expression."""
    first, *others = columns_of(factor) or [spell(factor)]
    return spell(Value(factor.expression)) if others else first  # type: ignore[union-attr]


def group_name(names: Sequence[str]) -> str:
    return listing(names, 4 if len(names) <= 4 else 2, " and ")


class _PlainColumns:
    """The plain columns. Like every piece, it has `values`, whose means it then needs in order to `add` its share."""

    def __init__(self, part: PlainPart, places: list[int]) -> None:
        self.part = part
        self.places = places
        self.size = self.cost = len(places)

    def values(self, batch: Batch, _evaluator: Evaluator) -> Iterator[Floats]:
        part = self.part
        for column, shift, coef, gap in zip(
            number_block(batch, part.names, slice(None)), part.shift, part.coef, part.gap, strict=True
        ):
            values = column - shift
            values *= coef
            np.copyto(values, gap, where=np.isnan(values))
            yield values

    def sums(self, batch: Batch, evaluator: Evaluator, weights: Floats) -> Floats:
        return np.array([values @ weights for values in self.values(batch, evaluator)])

    def set_means(self, means: Floats) -> float:
        """It gives its own expected value."""
        self.means = means
        return float(means.sum())

    def add(self, batch: Batch, evaluator: Evaluator, out: Floats) -> None:
        for place, values, mean in zip(self.places, self.values(batch, evaluator), self.means, strict=True):
            values -= mean
            out[place] += values


class _Lone(_PlainColumns):
    """A term of one variable."""

    def __init__(self, part: Part, place: int) -> None:
        self.function = Linear.of([part])
        self.places = [place]
        self.size = 1
        self.cost = 4 + part.coef.shape[-1]

    def values(self, batch: Batch, evaluator: Evaluator) -> Iterator[Floats]:
        yield self.function.apply(batch, evaluator, str)


class Shapley:
    """It is ready once it has been given its means."""

    def __init__(
        self, linear: Linear, evaluator: Evaluator, groups: Sequence[Sequence[str]], also: Sequence[str] = ()
    ) -> None:
        """The `also` columns count as variables, even if no term has them. They give the order too."""
        self.evaluator = evaluator
        self.means: list[Floats] | None = None
        self.constant = self.base = float(linear.base)
        parts: list[Part] = [*linear.with_offset, *linear.coded]
        factors = [lone for part in parts for factor in part.term for lone in lone_factors(factor)]
        factors += [margin.variable for margin in margins_of(linear)]
        columns = {name: [name] for name in linear.plain.names} | {variable_name(f): columns_of(f) for f in factors}
        in_arithmetic = {name for own in columns.values() for name in own} - columns.keys()
        columns = {name: [name] for name in also if name not in in_arithmetic} | columns
        grouped = {name: group_name(group) for group in groups for name in group}
        self.columns: dict[str, list[str]] = {}
        """Those that each variable is made of."""
        for name, own in columns.items():
            self.columns[grouped.get(name, name)] = own
        for group in groups:
            self.columns[group_name(group)] = list(dict.fromkeys(c for name in group for c in columns.get(name, ())))
        self.names = list(self.columns)
        places = {name: place for place, name in enumerate(self.names)}
        self.places = {name: places[grouped.get(name, name)] for name in columns}

        def place_of(factor: Factor) -> int:
            return self.places[variable_name(factor)]

        self.pieces: list[_PlainColumns | Interaction | SmoothTerms] = []
        self.terms: list[Sequence[str] | None] = []
        """For each piece, its terms if their own means are all that it needs."""
        self.pieces.append(_PlainColumns(linear.plain, [self.places[name] for name in linear.plain.names]))
        self.terms.append(linear.plain.names)
        for part in parts:
            first, *others = {place_of(lone) for factor in part.term for lone in lone_factors(factor)}
            self.pieces.append(Interaction(part, place_of) if others else _Lone(part, first))
            self.terms.append(None if others else [spell_term(part.term, evaluator.types)])
        if linear.smooth:
            self.pieces.append(SmoothTerms(linear.smooth, [place_of(m.variable) for m in linear.smooth.margins]))
            self.terms.append(None)

    @property
    def cost(self) -> int:
        """Roughly the numbers that a row takes."""
        return len(self.names) + sum(piece.cost for piece in self.pieces) + 1

    @property
    def slice_rows(self) -> int:
        return max(SLICE_NUMBERS // self.cost, 256)

    def is_served_by(self, exact: Mapping[str, float]) -> bool:
        """Whether these terms' means are all that it needs."""
        return all(terms is not None and exact.keys() >= set(terms) for terms in self.terms)

    def means_over(self, table: Batch, weights: Floats, exact: Mapping[str, float] = {}) -> list[Floats]:
        """`exact` has some terms' means over all the fitted rows."""
        means = []
        for piece, terms in zip(self.pieces, self.terms, strict=True):
            if terms is not None and exact.keys() >= set(terms):
                means.append(np.array([exact[term] for term in terms]))
            else:
                parts = slices(table, max(SLICE_NUMBERS // max(piece.size, piece.cost, 1), 256))
                sums = (piece.sums(part, self.evaluator, weights[part.start :][: part.rows]) for part in parts)
                means.append(sum(sums, np.zeros(piece.size)) / weights.sum())
        return means

    def set_means(self, means: list[Floats]) -> None:
        self.base = self.constant + sum(piece.set_means(own) for piece, own in zip(self.pieces, means, strict=True))
        self.means = means

    def add(self, batch: Batch, out: Floats) -> None:
        """Add each variable's values to its row of `out`. They mean nothing where the prediction is undefined."""
        with np.errstate(all="ignore"):
            for piece in self.pieces:
                piece.add(batch, LenientEvaluator(self.evaluator, batch.rows), out)

    def of(self, batch: Batch) -> Floats:
        out = np.zeros((len(self.names), batch.rows))
        for part in slices(batch, self.slice_rows):
            self.add(part, out[:, part.start - batch.start :][:, : part.rows])
        return out
