"""Spell out the right side of a formula: the algebra of `+ - : * ^` on sets of terms."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, combinations, product

from leastwise.errors import LimitError
from leastwise.formula.factors import column_factor, factor_width, is_offset, read_factor, whole_number
from leastwise.formula.limits import MAX_COLUMNS, MAX_DEGREE, MAX_REWORK
from leastwise.formula.overlap import Polynomials, without_overlap
from leastwise.formula.scope import Scope
from leastwise.formula.spelling import spell, spell_term
from leastwise.formula.terms import Category, Column, Expression, Factor, SmoothTerm, Term, Value
from leastwise.formula.tree import Syntax

Terms = dict[frozenset[Factor], Term]
"""An ordered set: from each term's factors to the term as first written."""

_INTERCEPT = frozenset[Factor]()
_SETS = (".", "sum", "product", "crossing")


def expand_terms(side: Syntax, scope: Scope, dot: Sequence[str]) -> tuple[tuple[Term, ...], bool]:
    """The distinct terms, main effects first, and whether there is an intercept."""
    algebra = _Algebra(scope, dot)
    terms = sorted(filter(None, algebra.sum(side, outermost=True).values()), key=len)
    if any(len(term) > 1 and isinstance(factor, SmoothTerm) for term in terms for factor in term):
        raise side.error("An s term cannot be part of a product. Put the variables inside it, as in s(x, z).")
    if algebra.may_overlap:
        terms = without_overlap(terms)
        algebra.check_idle_removals(Polynomials(terms))
        algebra.check_size(sum(math.prod(map(factor_width, term)) for term in terms), side)
    return tuple(terms), algebra.intercept


class _Algebra:
    def __init__(self, scope: Scope, dot: Sequence[str]) -> None:
        self.scope = scope
        self.dot = _as_set((column_factor(name, scope),) for name in dot)
        self.intercept = True
        self.may_overlap = False
        """Whether any factor is a basis or has a baseline."""
        self.baselines: dict[Expression, str] = {}
        self.idle_removals: list[tuple[Term, Syntax]] = []
        self.limit = MAX_COLUMNS + len(scope.types)
        self.budget = MAX_REWORK * self.limit

    def terms(self, node: Syntax) -> Terms:
        """The terms of any node. The result is never changed by its receiver."""
        inner = node.ungrouped()
        if inner.kind == ".":
            return self.dot
        if inner.kind == "sum":
            return self.sum(inner, outermost=False)
        if inner.kind in ("product", "crossing"):
            return self.interaction(inner)
        if inner.kind == "power" and inner.parts[0].ungrouped().kind in _SETS:
            return self.power(inner)
        if inner.kind == "number" and float(inner.value) == 1:
            return {_INTERCEPT: ()}
        if inner.kind == "number":
            raise node.error(
                "A number is not a term. Put arithmetic inside I(), as in I(2 * x), "
                f"or back-quote a column's name: `{inner.text}`."
            )
        if inner.kind == "sign" or node.kind == "comparison":
            raise node.error(f"This is arithmetic, which belongs inside I(): I({inner.text}).")
        factor = read_factor(inner, self.scope, self.number_columns)
        self.check_size(factor_width(factor), inner)
        self.may_overlap |= inner.kind == "call" and not isinstance(factor, Value)
        match factor:
            case Category(expression, str(baseline)) if self.baselines.setdefault(expression, baseline) != baseline:
                raise inner.error(f"{spell(factor)} already has another baseline. Give it only one.")
        return _as_set([(factor,)])

    def number_columns(self, node: Syntax) -> list[Expression]:
        terms = self.terms(node)
        self.spend(len(terms), node)
        if any(len(term) != 1 for term in terms):
            raise node.error("poly takes single columns. Write poly(., 2), or poly(. - a, 2) to leave one out.")
        values = (factor.expression for (factor,) in terms if isinstance(factor, Value))
        return [e for e in values if not isinstance(e, Column) or self.scope.types[e.name].kind == "number"]

    def sum(self, node: Syntax, outermost: bool) -> Terms:
        """Add and remove from left to right. Only the outermost sum, bracketed or not, can set the intercept."""
        total: Terms = {}
        parts = node.parts if node.kind == "sum" else (node,)
        for sign, part in zip(("+", *node.operators), parts, strict=False):
            adding = sign == "+"
            while part.kind == "sign":
                adding = adding == (part.value == "+")
                part = part.parts[0]
            inner = part.ungrouped()
            if outermost and inner.kind == "number" and float(inner.value) in (0, 1):
                self.intercept = adding == (float(inner.value) == 1)
                continue
            if outermost and adding and is_offset(inner, self.scope):
                continue
            nested = outermost and adding and inner.kind in ("sum", "sign")
            terms = self.sum(inner, outermost) if nested else self.terms(part)
            self.spend(len(terms), node)
            if adding:
                _add(total, terms)
                self.check_size(len(total), node)
            elif _INTERCEPT in terms:
                raise node.error(
                    f"The intercept cannot be removed here. Put '- 1' last; for arithmetic, write I({node.text})."
                )
            else:
                self.idle_removals += [(term, part) for key, term in terms.items() if total.pop(key, None) is None]
        return total

    def interaction(self, node: Syntax) -> Terms:
        """`a:b` is every product of a term of a with a term of b, and `a*b` is `a + b + a:b`."""
        if "/" in node.operators:
            raise node.error(f"'/' does not join terms. Write I({node.text}) to divide, or a + a:b to nest.")
        operands = map(self.terms, node.parts)
        total = dict(next(operands))
        alone = set(total.values()) if len(total) == 1 else set()
        for terms in operands:
            match list(terms.values()):
                case [(Value() as number,) as term] if term in alone:  # x:x would be x, which is not what was meant
                    message = f"A number does not interact with itself. For its square, write {spell(number)}^2."
                    raise node.error(message)
                case [term]:
                    alone.add(term)
            self.check_size(len(total) * len(terms), node)
            products = self.multiply(product(total.values(), terms.values()), node)
            if node.kind == "product":
                _add(_add(total, terms), products)
                self.check_size(len(total), node)
            else:
                total = products
        return total

    def power(self, node: Syntax) -> Terms:
        """`(a + b + c)^n` is every product of up to n different terms."""
        base, exponent = node.parts
        idle = len(self.idle_removals)
        terms = self.terms(base)
        subtracts = len(self.idle_removals) > idle and all(part.kind != "." for part in base.walk())
        if _INTERCEPT in terms or subtracts:
            raise node.error(f"This looks like arithmetic, which belongs inside I(): I({node.text}).")
        order = whole_number(exponent, self.scope, "Outside I(), the power of a set of terms", MAX_DEGREE)
        sizes = range(1, min(order, len(terms)) + 1)
        self.check_size(sum(math.comb(len(terms), size) for size in sizes), node)
        return self.multiply(chain.from_iterable(combinations(terms.values(), size) for size in sizes), node)

    def multiply(self, groups: Iterable[Sequence[Term]], node: Syntax) -> Terms:
        terms: Terms = {}
        for group in groups:
            term = tuple(dict.fromkeys(sum(group, ())))
            if len(term) > MAX_DEGREE:
                message = f"This interaction has more than {MAX_DEGREE} factors, the limit. Use fewer."
                raise node.error(message, LimitError)
            self.spend(1 + len(term) // 4, node)
            terms.setdefault(frozenset(term), term)
        return terms

    def check_idle_removals(self, polynomials: Polynomials) -> None:
        """Removing an absent term is harmless, unless a polynomial brings the same column in."""
        for term, node in self.idle_removals:
            if polynomials.hosts(term):
                raise node.error(
                    f"{spell_term(term)} is part of a poly() term, which is kept or removed whole. "
                    "List the powers that you want, or leave a column out as in poly(. - a, 2)."
                )

    def check_size(self, columns: int, node: Syntax) -> None:
        if columns > self.limit:
            count = f"{columns:,}" if columns < 10**15 else f"over 1e{int(math.log10(columns))}"
            raise node.error(
                f"This expands to {count} columns or more; the limit for this table is {self.limit:,}. "
                "Lower the degree, or name fewer columns.",
                LimitError,
            )

    def spend(self, work: int, node: Syntax) -> None:
        self.budget -= work
        if self.budget < 0:
            message = "The formula repeats large sets of terms past the limit of work. Write each set once."
            raise node.error(message, LimitError)


def _as_set(terms: Iterable[Term]) -> Terms:
    return {frozenset(term): term for term in terms}


def _add(total: Terms, terms: Terms) -> Terms:
    for key, term in terms.items():
        total.setdefault(key, term)
    return total
