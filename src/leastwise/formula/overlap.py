"""Drop terms whose columns another term already makes."""

import math
from collections.abc import Sequence

from leastwise.formula.spelling import columns_of
from leastwise.formula.terms import Category, Expression, Factor, Number, Operation, Poly, Term, Value


def without_overlap(terms: Sequence[Term]) -> list[Term]:
    """Give each category its stated baseline everywhere, and drop what a polynomial contains."""
    stated: dict[Factor, Factor] = {
        Category(factor.expression): factor
        for term in terms
        for factor in term
        if isinstance(factor, Category) and factor.baseline is not None
    }
    if stated:
        distinct: dict[frozenset[Factor], Term] = {}
        for term in terms:
            restated = tuple(dict.fromkeys(stated.get(factor, factor) for factor in term))
            distinct.setdefault(frozenset(restated), restated)
        terms = list(distinct.values())
    polynomials = Polynomials(terms)
    kept = [True] * len(terms)
    for index in reversed(range(len(terms))):  # of two equal polynomials, the later one goes
        kept[index] = not any(host != index and kept[host] for host in polynomials.hosts(terms[index]))
    return [term for term, keep in zip(terms, kept, strict=True) if keep]


class Polynomials:
    """The terms that are one polynomial, indexed by each column that it uses and by the term's other factors."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.index: dict[tuple[str, frozenset[Factor]], list[tuple[int, frozenset[Expression], int]]] = {}
        for position, term in enumerate(terms):
            match [factor for factor in term if isinstance(factor, Value | Poly)]:
                case [Poly(expressions, degree) as poly]:
                    entry = position, frozenset(expressions), degree
                    for name in columns_of(poly):
                        self.index.setdefault((name, frozenset(term) - {poly}), []).append(entry)

    def hosts(self, term: Term) -> list[int]:
        """The positions of the terms that contain every column of this one."""
        numbers = [factor for factor in term if isinstance(factor, Value | Poly)]
        if not self.index or not numbers:
            return []
        others = frozenset(term).difference(numbers)
        candidates = min((self.index.get((name, others), []) for name in columns_of(numbers)), key=len)
        return [
            position
            for position, variables, degree in candidates
            if sum(_degree(factor, variables) for factor in numbers) <= degree
        ]


def _degree(node: Expression | Factor, variables: frozenset[Expression]) -> float:
    """The highest total degree of a node's columns as products of `variables`; infinite if they are not such."""
    if node in variables:
        return 1
    match node:
        case Value(expression):
            return _degree(expression, variables)
        case Poly(expressions, degree):
            return degree * max(_degree(expression, variables) for expression in expressions)
        case Operation("*", left, right):
            return _degree(left, variables) + _degree(right, variables)
        case Operation("^", base, Number(power)) if power >= 1 and power.is_integer():
            return power * _degree(base, variables)
    return math.inf
