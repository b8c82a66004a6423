"""A spec's columns in the order the user sees them, and where each is among the raw columns."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from leastwise.designs.encoder import Encoder, GapOwner
from leastwise.designs.evaluator import factor_names, lone_poly, width
from leastwise.designs.levels import Level, ranks
from leastwise.designs.polynomial import Form, change_of_basis
from leastwise.designs.spec import Plain, Spec, categories, has_levels, numerics, plain_name
from leastwise.errors import FormulaError
from leastwise.formula import spell, spell_term
from leastwise.formula.terms import Category, Column, Factor, Term
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.double import Double, Reals, like
from leastwise.tables import ColumnType, level_key

NUMBER, LEVEL, GAP = 0, 1, 2


@dataclass
class TermSpan:
    """The columns of a term that is not plain, without its gap indicator."""

    term: Term
    index: int
    """Its place among `Columns.term_names`."""
    at: slice


@dataclass
class LevelSpan(TermSpan):
    levels: list[Level]
    """Every level met in the pass, in order."""
    raw: Ints
    """For each level, its raw columns."""
    counters: Ints
    """For each level, the raw 0/1 column that sums to its weight."""
    kept: Ints
    """The levels that have columns: those seen in fitting, less any baseline."""
    at_baseline: Bools
    """For each of those in an interaction, whether any of its categories is at its baseline."""


class Columns:
    """With `baselines`, categories are coded for OLS: a level is left out wherever earlier terms already span it."""

    def __init__(self, spec: Spec, encoder: Encoder, present: Bools, baselines: bool) -> None:
        self.spec = spec
        self.encoder = encoder
        self._present = present
        self._parts = [np.empty((4, 0), np.int64)]
        self.spans: list[TermSpan] = []
        self.count = self.term_count = 0
        earlier: list[set[Factor]] = [set()] if spec.intercept else []
        for term in spec.terms:
            if isinstance(term, Plain):
                self._add_plain(term)
                continue
            if categories(term):
                self._add_coded(term, earlier if baselines else None)
            else:
                first = encoder.derived[encoder.shared(term)]
                span = TermSpan(term, self.term_count, self._next(width(term)))
                self._add(span, first + np.arange(width(term)), first)
            earlier.append(set(term))
        self.raw, gap, self.role, self.term = np.hstack(self._parts)
        """For each column: its raw column, its role, and its term."""
        self.one = np.array([encoder.one])
        self.targets = np.array([encoder.targets[target] for target in spec.targets], dtype=np.int64)
        self.index = np.concatenate([self.raw, self.targets])
        """The raw column of each column, then of each target."""
        self.gap = np.append(gap, np.full(len(self.targets), -1))
        """For each of `index`, its term's raw gap indicator or -1."""
        self.is_number = np.append(self.role == NUMBER, np.zeros(len(self.targets), dtype=bool))
        """For each of `index`, whether it is a predictor in some unit."""
        self.gappy = (gap >= 0).nonzero()[0]
        self.polys = [(span.at, poly) for span in self.spans if (poly := lone_poly(span.term))]
        self.level_spans = [span for span in self.spans if isinstance(span, LevelSpan)]

    def changes(self, source: Form, result: Form) -> list[tuple[slice, Double]]:
        """For each polynomial term, its columns and the change of basis between two forms."""
        if source == result:
            return []
        changes = []
        for at, poly in self.polys:
            change = change_of_basis(self.encoder.evaluator.axes(poly), poly.degree, source, result)
            if not self.spec.intercept:  # every column is taken less its value at 0
                change[0] = 0.0
            changes.append((at, change))
        return changes

    def convert(self, coef: Reals, source: Form, result: Form) -> tuple[Reals, Reals]:
        """Columns of coefficients in another polynomial form: the constant that each then needs, and themselves."""
        changes = self.changes(source, result)
        constant = like(coef, np.zeros(coef.shape[1]))
        converted = coef.copy() if changes else coef
        for at, change in changes:
            both = like(coef, change) @ coef[at]
            constant = constant + both[0]
            converted[at] = both[1:]
        return constant, converted

    def in_polynomial(self, column: int) -> bool:
        return any(at.start <= column < at.stop for at, _ in self.polys)

    def shifts(self, dense_shifts: Floats) -> Floats:
        """For each of `index`. Sparse raw columns are never shifted."""
        shifts = np.zeros(self.encoder.size)
        shifts[: len(dense_shifts)] = dense_shifts
        return shifts[self.index]

    @cached_property
    def plain(self) -> Ints:
        """The columns that are a table's numbers as they stand."""
        is_plain = self.role == NUMBER
        for span in self.spans:
            is_plain[span.at] = False
        return np.flatnonzero(is_plain)

    @cached_property
    def term_names(self) -> list[str]:
        types = self.encoder.types
        runs = (term.names if isinstance(term, Plain) else [spell_term(term, types)] for term in self.spec.terms)
        return [name for run in runs for name in run]

    @cached_property
    def names(self) -> list[str]:
        names = [self.term_names[term] for term in self.term.tolist()]
        for span in self.spans:
            names[span.at] = self._span_names(span)
        for column in np.flatnonzero(self.role == GAP):
            names[column] += "[missing]"
        return names

    def _span_names(self, span: TermSpan) -> Iterator[str]:
        factors = categories(span.term)
        labels = [self.encoder.labels(factor) for factor in factors]
        spelt = [spell(factor, self.encoder.types) for factor in factors]
        numbers = {factor: factor_names(factor) for factor in numerics(span.term)}
        for level in [span.levels[kept] for kept in span.kept] if isinstance(span, LevelSpan) else [()]:
            parts = numbers | {
                factor: [f"{name}[{_gap_label(own) if key is None else own[key]}]"]
                for factor, name, own, key in zip(factors, spelt, labels, level, strict=True)
            }
            yield from map(":".join, product(*(parts[factor] for factor in span.term)))

    def _next(self, count: int) -> slice:
        return slice(self.count, self.count + count)

    def _append(self, raw: Ints, gap: Ints | int, role: Ints | int, term: Ints | int) -> None:
        zeros = np.zeros(len(raw), np.int64)  # to spread a lone number over the columns
        self._parts.append(np.array([raw, zeros + gap, zeros + role, zeros + term]))
        self.count += len(raw)

    def _add_plain(self, plain: Plain) -> None:
        encoder = self.encoder
        places = np.arange(len(plain.names))
        if plain.names is encoder.plain:
            raw = encoder.first_plain + places
        else:
            raw = np.array([encoder.plain_index[name] for name in plain.names])
        if encoder.gaps:
            gap = np.array([encoder.gaps.get(column, -1) for column in raw.tolist()])
            places = places.repeat(1 + ((gap >= 0) & self._present[gap]))
            is_gap = np.diff(places, prepend=-1) == 0  # a column that comes twice is followed by its indicator
            self._append(
                np.where(is_gap, gap[places], raw[places]),
                np.where(is_gap, -1, gap[places]),
                np.where(is_gap, GAP, NUMBER),
                self.term_count + places,
            )
        else:
            self._append(raw, -1, NUMBER, self.term_count + places)
        self.term_count += len(raw)

    def _add(self, span: TermSpan, raw: Ints, owner: GapOwner) -> None:
        self.spans.append(span)
        gap = self.encoder.gaps.get(owner, -1)
        self._append(raw, gap, NUMBER if numerics(span.term) else LEVEL, span.index)
        if gap >= 0 and self._present[gap]:
            self._append(np.array([gap]), -1, GAP, span.index)
        self.term_count += 1

    def _add_coded(self, term: Term, earlier: list[set[Factor]] | None) -> None:
        encoder = self.encoder
        factors = categories(term)
        labels = [encoder.labels(factor) for factor in factors]
        places = [ranks(factor, own, encoder.types) for factor, own in zip(factors, labels, strict=True)]
        levels = sorted(encoder.levels[term], key=lambda level: list(map(dict.__getitem__, places, level)))
        firsts = np.array([encoder.levels[term][level] for level in levels], dtype=np.int64)
        raw = firsts[:, None] + np.arange(encoder.coded[term])
        counters = np.array([encoder.levels[factors][level] for level in levels], dtype=np.int64)
        kept = np.flatnonzero(self._present[counters]).tolist()
        baselines = [
            baseline_key(factor, {levels[index][place] for index in kept}, places[place], labels[place], encoder.types)
            for place, factor in enumerate(factors)
        ]
        if earlier is not None:
            plain = set(self.spec.plain) if numerics(term) else set()
            reduced = [place for place, factor in enumerate(factors) if _spanned(set(term) - {factor}, earlier, plain)]
            kept = [index for index in kept if all(levels[index][place] != baselines[place] for place in reduced)]
            if not reduced and _spanned(set(numerics(term)), earlier, plain):
                kept = kept[1:]
        at = self._next(len(kept) * raw.shape[1])
        at_baseline = np.array(
            [any(map(operator.eq, levels[index], baselines)) for index in kept if len(term) > 1], bool
        )
        span = LevelSpan(term, self.term_count, at, levels, raw, counters, np.array(kept, dtype=np.int64), at_baseline)
        self._add(span, raw[kept].ravel(), term)


def baseline_key(
    factor: Factor,
    seen: set[str | None],
    places: Mapping[str | None, int],
    labels: Mapping[str, str],
    types: Mapping[str, ColumnType],
) -> str | None:
    """The level that was asked for, or else the first of those `seen`."""
    if not isinstance(factor, Category) or factor.baseline is None:
        return min(seen, key=places.__getitem__, default=None)
    key = factor.baseline
    if isinstance(factor.expression, Column):
        key = level_key(key, types[factor.expression.name])
    if key not in seen:
        levels = ", ".join(sorted(labels.values())[:12])
        raise FormulaError(f"The baseline {factor.baseline!r} is not a level of {spell(factor)}. Use one of {levels}.")
    return key


def _gap_label(labels: dict[str, str]) -> str:
    return "(missing)" if labels.get("missing") == "missing" else "missing"


def _spanned(factors: set[Factor], earlier: list[set[Factor]], plain: set[str]) -> bool:
    """Whether the product of `factors` is a plain column, or is an earlier term summed over some of its categories."""
    return plain_name(tuple(factors)) in plain or any(
        factors <= term and all(map(has_levels, term - factors)) for term in earlier
    )
