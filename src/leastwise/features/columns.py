"""A design's columns in the order the user sees them, and where each is among the raw columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from leastwise.errors import FormulaError
from leastwise.features.design import Design, Plain, categories, has_levels, numerics, plain_name
from leastwise.features.encoding import Encoding, GapOwner
from leastwise.features.evaluator import factor_names, lone_poly, width
from leastwise.features.levels import Level, ranks
from leastwise.features.polynomial import Form, change_of_basis
from leastwise.formula import spell, spell_term
from leastwise.formula.terms import Category, Column, Factor, Poly, Term
from leastwise.runtime.arrays import Bools, Ints
from leastwise.runtime.double import Double
from leastwise.tables import level_key

NUMBER, LEVEL, GAP = 0, 1, 2


@dataclass
class Span:
    """The columns of a term that is not plain, without its gap indicator."""

    term: Term
    index: int
    """Its place among `Columns.term_names`."""
    at: slice


@dataclass
class LevelSpan(Span):
    levels: list[Level]
    """Every level met in the pass, in order."""
    raw: Ints
    """For each level, its raw columns."""
    counters: Ints
    """For each level, the raw 0/1 column that sums to its weight."""
    kept: Ints
    """The levels that have columns: those seen in fitting, less any baseline."""


class Columns:
    """With `baselines`, categories are coded for OLS: a level is left out wherever earlier terms already span it."""

    def __init__(self, design: Design, encoding: Encoding, present: Bools, baselines: bool) -> None:
        self.design, self.encoding = design, encoding
        self._present = present
        self._parts: list[tuple[Ints, Ints, Ints, Ints]] = []
        self.spans: list[Span] = []
        self.count = self.term_count = 0
        earlier: list[tuple[set[Factor], set[Factor]]] = [(set(), set())] if design.intercept else []
        for term in design.terms:
            if isinstance(term, Plain):
                self._add_plain(term)
                continue
            if categories(term):
                self._add_coded(term, earlier if baselines else None)
            else:
                first = encoding.recipe.derived[encoding.recipe.shared(term)]
                self._add(Span(term, self.term_count, self._next(width(term))), first + np.arange(width(term)), first)
            earlier.append((set(numerics(term)), set(categories(term))))
        parts = self._parts or [(np.empty(0, np.int64),) * 4]
        joined: Sequence[Ints] = (
            parts[0] if len(parts) == 1 else [np.concatenate(part) for part in zip(*parts, strict=True)]
        )
        self.raw, self.gap, self.role, self.term = joined
        """For each column: its raw column, its term's raw gap indicator or -1, its role, and its term."""
        self.polys = [(span.at, poly) for span in self.spans if (poly := lone_poly(span.term))]
        self.level_spans = [span for span in self.spans if isinstance(span, LevelSpan)]
        self._changes: dict[tuple[Form, Form], list[tuple[slice, Double]]] = {}

    def changes(self, source: Form, result: Form) -> list[tuple[slice, Double]]:
        """For each polynomial term, its columns and the change of basis between two forms."""
        if source == result or not self.polys:
            return []
        if (source, result) not in self._changes:
            self._changes[source, result] = [(at, self._change(poly, source, result)) for at, poly in self.polys]
        return self._changes[source, result]

    def _change(self, poly: Poly, source: Form, result: Form) -> Double:
        change = change_of_basis(self.encoding.recipe.evaluator.axes(poly), poly.degree, source, result)
        if not self.design.intercept:  # every column is taken less its value at 0
            change[0] = 0.0
        return change

    @cached_property
    def term_names(self) -> list[str]:
        types = self.encoding.recipe.evaluator.types
        runs = (term.names if isinstance(term, Plain) else [spell_term(term, types)] for term in self.design.terms)
        return [name for run in runs for name in run]

    @cached_property
    def names(self) -> list[str]:
        names = [self.term_names[term] for term in self.term.tolist()]
        for span in self.spans:
            names[span.at] = self._span_names(span)
        for column in np.flatnonzero(self.role == GAP):
            names[column] += "[missing]"
        return names

    def _span_names(self, span: Span) -> Iterator[str]:
        factors = categories(span.term)
        labels = [self.encoding.labels(factor) for factor in factors]
        spelt = [spell(factor, self.encoding.recipe.evaluator.types) for factor in factors]
        numbers = {factor: factor_names(factor) for factor in numerics(span.term)}
        for level in [span.levels[kept] for kept in span.kept] if isinstance(span, LevelSpan) else [()]:
            parts = numbers | {
                factor: [f"{name}[{_gap_label(own) if key is None else own[key]}]"]
                for factor, name, own, key in zip(factors, spelt, labels, level, strict=True)
            }
            yield from map(":".join, product(*(parts[factor] for factor in span.term)))

    def _next(self, count: int) -> slice:
        return slice(self.count, self.count + count)

    def _append(self, raw: Ints, gap: Ints, role: Ints, term: Ints, terms: int) -> None:
        self._parts.append((raw, gap, role, term))
        self.count += len(raw)
        self.term_count += terms

    def _add_plain(self, plain: Plain) -> None:
        recipe, count = self.encoding.recipe, len(plain.names)
        if plain.names is recipe.plain:
            raw = np.arange(recipe.first_plain, recipe.first_plain + count)
        else:
            raw = np.array([recipe.plain_index[name] for name in plain.names])
        gap, role = np.full(count, -1), np.full(count, NUMBER)
        term = np.arange(self.term_count, self.term_count + count)
        if self.encoding.gaps:
            gap = np.array([self.encoding.gaps.get(column, -1) for column in raw.tolist()])
            flagged = np.flatnonzero((gap >= 0) & self._present[gap])
            raw, term = np.insert(raw, flagged + 1, gap[flagged]), np.insert(term, flagged + 1, term[flagged])
            gap, role = np.insert(gap, flagged + 1, -1), np.insert(role, flagged + 1, GAP)
        self._append(raw, gap, role, term, count)

    def _add(self, span: Span, raw: Ints, owner: GapOwner) -> None:
        self.spans.append(span)
        gap = self.encoding.gaps.get(owner, -1)
        role = NUMBER if numerics(span.term) else LEVEL
        self._append(raw, np.full(len(raw), gap), np.full(len(raw), role), np.full(len(raw), span.index), 1)
        if gap >= 0 and self._present[gap]:
            self._append(np.array([gap]), np.array([-1]), np.array([GAP]), np.array([span.index]), 0)

    def _add_coded(self, term: Term, earlier: list[tuple[set[Factor], set[Factor]]] | None) -> None:
        encoding, factors = self.encoding, categories(term)
        places = [ranks(factor, encoding.labels(factor), encoding.recipe.evaluator.types) for factor in factors]
        levels = sorted(encoding.levels[term], key=lambda level: list(map(dict.__getitem__, places, level)))
        firsts = np.array([encoding.levels[term][level] for level in levels], dtype=np.int64)
        raw = firsts[:, None] + np.arange(encoding.recipe.coded[term])
        counters = np.array([encoding.levels[factors][level] for level in levels], dtype=np.int64)
        kept = np.flatnonzero(self._present[counters]).tolist()
        baselines = [
            self._baseline(factor, {levels[index][place] for index in kept}, places[place])
            for place, factor in enumerate(factors)
        ]
        if earlier is not None:
            plain = set(self.design.plain) if numerics(term) else set()
            reduced = [place for place, factor in enumerate(factors) if _spanned(set(term) - {factor}, earlier, plain)]
            kept = [index for index in kept if all(levels[index][place] != baselines[place] for place in reduced)]
            if not reduced and _spanned(set(numerics(term)), earlier, plain):
                kept = kept[1:]
        at = self._next(len(kept) * raw.shape[1])
        span = LevelSpan(term, self.term_count, at, levels, raw, counters, np.array(kept, dtype=np.int64))
        self._add(span, raw[kept].ravel(), term)

    def _baseline(self, factor: Factor, seen: set[str | None], places: dict[str | None, int]) -> str | None:
        if not isinstance(factor, Category) or factor.baseline is None:
            return min(seen, key=places.__getitem__, default=None)
        key = factor.baseline
        if isinstance(factor.expression, Column):
            key = level_key(key, self.encoding.recipe.evaluator.types[factor.expression.name])
        if key not in seen:
            levels = ", ".join(sorted(self.encoding.labels(factor).values())[:12])
            raise FormulaError(
                f"The baseline {factor.baseline!r} is not a level of {spell(factor)}. Use one of {levels}."
            )
        return key


def _gap_label(labels: dict[str, str]) -> str:
    return "(missing)" if labels.get("missing") == "missing" else "missing"


def _spanned(factors: set[Factor], earlier: list[tuple[set[Factor], set[Factor]]], plain: set[str]) -> bool:
    """Whether the product of `factors` is in the span of the intercept, plain columns and earlier terms."""
    levels = set(filter(has_levels, factors))
    numbers = factors - levels
    if not levels and len(numbers) == 1 and plain_name(tuple(numbers)) in plain:
        return True
    return any(numbers == own_numbers and levels <= own_levels for own_numbers, own_levels in earlier)
