"""What one pass computes: the union of the columns that some designs need."""

from collections.abc import Sequence
from functools import cached_property

from leastwise.features.design import Design, categories, numerics, union
from leastwise.features.evaluator import Evaluator, lone_poly, width
from leastwise.formula.terms import Expression, Poly, Term, Value


class Recipe:
    """Numbers the raw columns: plain, derived and target columns (all dense), a column of ones, then sparse ones.

    The plain columns of a sparse matrix are the first sparse columns instead. Levels and gap indicators follow, as an
    `Encoding` meets them.
    """

    def __init__(self, designs: Sequence[Design], evaluator: Evaluator, sparse: bool) -> None:
        self.evaluator, self.sparse = evaluator, sparse
        self.plain = union([design.plain for design in designs])
        terms = dict.fromkeys(term for design in designs for term in design.products)
        self.degrees: dict[tuple[Expression, ...], int] = {}
        for poly in filter(None, map(lone_poly, terms)):
            self.degrees[poly.expressions] = max(poly.degree, self.degrees.get(poly.expressions, 0))
        self.coded: dict[Term, int] = {}
        """The columns of each level, for terms with categories. Bare categories are there too, to weigh the levels."""
        self.derived: dict[Term, int] = {}
        """The first raw column of each other term."""
        position = 0 if sparse else len(self.plain)
        for term in terms:
            if categories(term):
                self.coded |= {categories(term): 1, term: width(numerics(term))}
            elif (shared := self.shared(term)) not in self.derived:
                self.derived[shared] = position
                position += width(shared)
        targets = dict.fromkeys(design.target for design in designs if design.target is not None)
        self.targets = {target: position + place for place, target in enumerate(targets)}
        self.predictors = position
        """The number of dense columns that are not targets."""
        self.one = position + len(targets)
        self.first_plain = self.one + 1 if sparse else 0

    def shared(self, term: Term) -> Term:
        """The derived term whose leading columns are this term's: polynomials of lower degree are a prefix."""
        poly = lone_poly(term)
        return (Poly(poly.expressions, self.degrees[poly.expressions]),) if poly else term

    @cached_property
    def plain_index(self) -> dict[str, int]:
        return {name: self.first_plain + place for place, name in enumerate(self.plain)}

    @property
    def dense_terms(self) -> list[Term]:
        return [*self.derived, *((Value(target),) for target in self.targets)]
