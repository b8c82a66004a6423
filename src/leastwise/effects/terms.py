"""A fitted function's terms, and the variables that a curve can run along.

Those are its columns, each part of the calendar, and any arithmetic inside `s` that cannot be undone, such as `I(a/b)`.
"""

from collections.abc import Collection, Mapping

from leastwise.designs.expressions import untransformed
from leastwise.designs.linear import CodedPart, DerivedPart, Linear
from leastwise.designs.smooth import Margin
from leastwise.formula import columns_of, spell, spell_term
from leastwise.formula.terms import Category, Column, DatePart, Factor, SmoothTerm, Term, Value
from leastwise.tables import ColumnType

Part = DerivedPart | CodedPart


def other_parts(linear: Linear) -> list[Part]:
    """The terms that are neither plain columns nor `s` terms."""
    return [*linear.derived, *linear.coded]


def margins_of(linear: Linear) -> list[Margin]:
    return linear.smooth.margins if linear.smooth else []


def parts_using(linear: Linear, columns: Collection[str]) -> list[Part]:
    plain = linear.plain
    own = [plain.part(plain.names.index(name)) for name in columns if name in plain.names]
    return own + [part for part in other_parts(linear) if set(columns) & set(columns_of(part.term))]


def is_calendar(factor: Factor) -> bool:
    return isinstance(factor, DatePart) and factor.part != "trend"


def margin_column(margin: Margin) -> str | None:
    """The column whose values a margin's can be turned back into, as for `x` and `log(x)` but not `I(a/b)`."""
    match margin.variable:
        case DatePart(name, "trend") | Category(Column(name)):
            return name
        case Value(expression) if isinstance(inner := untransformed(expression), Column):
            return inner.name
    return None


def margin_name(margin: Margin) -> str:
    return margin_column(margin) or spell(margin.variable)


def term_variables(term: Term) -> list[str]:
    """Of a term outside `s`."""
    names = (name for factor in term for name in ([spell(factor)] if is_calendar(factor) else columns_of(factor)))
    return list(dict.fromkeys(names))


def computed_variables(linear: Linear) -> dict[str, Factor]:
    """What each variable that is not just a column stands for."""
    factors = [factor for part in other_parts(linear) for factor in part.term if is_calendar(factor)]
    factors += [margin.variable for margin in margins_of(linear) if margin_column(margin) is None]
    return {spell(factor): factor for factor in factors}


def variables_by_term(linear: Linear, types: Mapping[str, ColumnType]) -> dict[str, list[str]]:
    """For each term but the plain columns. In an `s` term, those with larger main effects come first."""
    found = {spell_term(part.term, types): term_variables(part.term) for part in other_parts(linear)}
    if smooth := linear.smooth:
        for places in [*([place] for place in range(len(smooth.margins))), *(s.margins for s in smooth.surfaces)]:
            margins = [smooth.margins[place] for place in places]
            name = spell(SmoothTerm(tuple(margin.variable for margin in margins)), types)
            margins.sort(key=lambda margin: -margin.shares @ margin.effect**2)
            found[name] = list(dict.fromkeys(map(margin_name, margins)))
    return found
