"""A model's terms, and which of a table's columns they read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, filterfalse, groupby
from typing import Literal, cast

from leastwise.families import GAUSSIAN, Family
from leastwise.formula import columns_of
from leastwise.formula.terms import (
    Category,
    Column,
    DatePart,
    Expansion,
    Expression,
    Factor,
    Operation,
    SmoothTerm,
    Term,
    Value,
)
from leastwise.tables.source import ColumnType


@dataclass
class Plain:
    """A run of number columns used as they are, each a term of its own. One object serves a whole wide array."""

    names: Sequence[str]


GapPolicy = Literal["fill", "drop_numbers", "drop", "error"]
"""What happens to a row with a gap. "drop_numbers" keeps a gap in a category as a level."""


def gap_policy(missing: str, for_inference: bool = False) -> GapPolicy:
    """From the user's `missing`. Filled numbers would make standard errors too confident."""
    if missing == "auto":
        return "drop_numbers" if for_inference else "fill"
    return cast(GapPolicy, missing)


@dataclass
class Spec:
    """What is to be fitted."""

    targets: tuple[Expression, ...]
    terms: list[Plain | Term]
    intercept: bool
    gaps: GapPolicy
    smooths: tuple[SmoothTerm, ...] = ()
    """They have no raw columns, and are not among `terms`."""
    offset: Expression | None = None
    """It is added to the linear predictor. Each of `targets` is then the outcome less it, as squared loss needs."""
    family: Family = GAUSSIAN
    absorbed: tuple[Term, ...] = ()
    """Categories that have no raw columns, and are not among `terms`."""
    floor: bool = False
    """Predictions stop at 0. Before a fit, it says that a search may arrange that if the target is never negative."""

    @classmethod
    def of(cls, expansion: Expansion, intercept: bool, gaps: GapPolicy) -> "Spec":
        terms: list[Plain | Term] = []
        smooths = tuple(term[0] for term in expansion.terms if isinstance(term[0], SmoothTerm))
        others = (term for term in expansion.terms if not isinstance(term[0], SmoothTerm))
        for plain, run in groupby(others, lambda term: plain_name(term) is not None):
            members = list(run)
            terms += [Plain([plain_name(term) or "" for term in members])] if plain else members
        target = expansion.target
        offset = expansion.offset
        targets = () if target is None else (Operation("-", target, offset) if offset else target,)
        return cls(
            targets, terms, intercept and expansion.intercept, gaps, smooths, offset, absorbed=expansion.absorbed
        )

    @property
    def outcome(self) -> Expression:
        """The first target as the user wrote it."""
        return cast(Operation, self.targets[0]).left if self.offset else self.targets[0]

    @property
    def plain(self) -> Sequence[str]:
        return union([term.names for term in self.terms if isinstance(term, Plain)])

    @property
    def products(self) -> list[Term]:
        return [term for term in self.terms if not isinstance(term, Plain)]

    @property
    def factors(self) -> list[Factor]:
        """Of every term that is not plain, with the variables of `s` terms."""
        factors = [factor for term in self.products for factor in term]
        return factors + [variable for smooth in self.smooths for variable in smooth.variables]

    def in_family(self, family: Family) -> "Spec":
        return self if family is self.family else replace(self, family=family)

    def inputs(self) -> Sequence[str]:
        """The columns that prediction needs."""
        return union([self.plain, columns_of([self.factors, self.absorbed, self.offset])])


def plain_name(term: Term) -> str | None:
    match term:
        case (Value(Column(name)),):
            return name
    return None


def union(lists: Iterable[Sequence[str]]) -> Sequence[str]:
    """The names in first-seen order. A lone list is returned itself, so an array's lazy names stay lazy."""
    filled = list(filter(len, lists))
    if filled and all(names is filled[0] for names in filled[1:]):
        return filled[0]
    return list(dict.fromkeys(chain.from_iterable(filled)))


def has_levels(factor: Factor) -> bool:
    return isinstance(factor, Category) or (isinstance(factor, DatePart) and factor.part != "trend")


def categories(term: Term) -> Term:
    return tuple(filter(has_levels, term))


def numerics(term: Term) -> Term:
    return tuple(filterfalse(has_levels, term))


def number_inputs(factors: Sequence[Factor | Expression], types: Mapping[str, ColumnType]) -> list[str]:
    """The columns whose gaps make these factors missing. A gap in a category is a level instead."""
    return [name for name in columns_of(factors) if types[name].kind != "category"]
