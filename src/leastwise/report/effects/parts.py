"""A fitted function taken apart: its terms, and which of them each kind of plot uses."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.expressions import untransformed
from leastwise.designs.linear import CodedPart, DerivedPart, Linear, PlainPart
from leastwise.designs.smooth import Margin
from leastwise.designs.spec import number_inputs, numerics
from leastwise.formula import columns_of, spell, spell_term
from leastwise.formula.terms import Category, Column, DatePart, Factor, SmoothTerm, Value
from leastwise.report.wording import without_levels
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.source import Batch

Part = DerivedPart | CodedPart
MOST_TERMS = 2_000
MOST_PANELS = 6
STRONG_TRIPLE = 0.5
"""A picture of a pair names a third variable whose term with them is this large beside the pair's own."""


class Panel(NamedTuple):
    """One picture of an effect."""

    varied: list[str]
    """One variable, or two that interact."""
    parts: list[Part]
    """Every term that uses them, other than `s` terms."""
    third: str | None = None
    """A variable that strongly changes how the two interact."""


def ranked_parts(model: FittedModel) -> list[Part]:
    """The terms with an effect, other than `s` terms, largest first and up to `MOST_TERMS`."""
    function = model.predictor.function
    linear, plain = function.linear, function.linear.plain
    others: list[Part] = [*linear.derived, *linear.coded]
    parts = {spell_term(part.term, function.types): part for part in others}
    wanted = dict.fromkeys(effect.term for effect in islice(model.account.term_effects, MOST_TERMS))
    for place, name in enumerate(plain.names):
        if name in wanted:
            parts[name] = plain.part(place)
    return [parts[name] for name in wanted if name in parts]


def parts_using(linear: Linear, names: Sequence[str]) -> list[Part]:
    plain = linear.plain
    others: list[Part] = [*linear.derived, *linear.coded]
    own = [plain.part(plain.names.index(name)) for name in names if name in plain.names]
    return own + [part for part in others if set(names) & set(variables(part))]


def inputs(parts: Sequence[Part]) -> list[str]:
    return list(dict.fromkeys(name for part in parts for factor in part.term for name in columns_of(factor)))


def level_columns(model: FittedModel) -> set[str]:
    """The columns that some term reads directly as levels."""
    factors = [factor for part in model.predictor.function.linear.coded for factor in part.term]
    factors += [margin.variable for margins in margins_by_name(model).values() for margin in margins]
    return {f.expression.name for f in factors if isinstance(f, Category) and isinstance(f.expression, Column)}


def is_calendar(factor: Factor) -> bool:
    return isinstance(factor, DatePart) and factor.part != "trend"


def factor_variables(factor: Factor) -> list[str]:
    """What a factor varies with: its columns, except that each part of the calendar counts as its own."""
    return [spell(factor)] if is_calendar(factor) else columns_of(factor)


def variables(part: Part) -> list[str]:
    return list(dict.fromkeys(name for factor in part.term for name in factor_variables(factor)))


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


def margins_by_name(model: FittedModel) -> dict[str, list[Margin]]:
    smooth, found = model.predictor.function.linear.smooth, defaultdict(list)
    for margin in smooth.margins if smooth else ():
        found[margin_name(margin)].append(margin)
    return dict(found)


def variable_factors(model: FittedModel) -> dict[str, Factor]:
    """What each variable that is not just a column stands for, such as `hour(t)` or the `I(a/b)` of an `s` term."""
    linear = model.predictor.function.linear
    parts: list[Part] = [*linear.derived, *linear.coded]
    found = {spell(factor): factor for part in parts for factor in part.term if is_calendar(factor)}
    margins = (margin for own in margins_by_name(model).values() for margin in own if margin_column(margin) is None)
    return found | {margin_name(margin): margin.variable for margin in margins}


def smooth_terms(model: FittedModel) -> dict[str, list[Margin]]:
    """The variables of each `s` term, by its name among the effects. Those with larger main effects come first."""
    function, found = model.predictor.function, {}
    if (smooth := function.linear.smooth) is None:
        return {}
    for places in [*([place] for place in range(len(smooth.margins))), *(each.margins for each in smooth.surfaces)]:
        margins = [smooth.margins[place] for place in places]
        name = spell(SmoothTerm(tuple(margin.variable for margin in margins)), function.types)
        found[name] = sorted(margins, key=lambda margin: -float(margin.shares @ margin.effect**2))
    return found


def ranked_variables(model: FittedModel) -> list[tuple[list[str], float]]:
    """For each term with an effect, largest first, its variables and its size."""
    types, effects = model.predictor.function.types, model.account.term_effects[:MOST_TERMS]
    uses = {spell_term(part.term, types): variables(part) for part in ranked_parts(model)}
    uses |= {term: list(dict.fromkeys(map(margin_name, margins))) for term, margins in smooth_terms(model).items()}
    return [(uses[effect.term], effect.size) for effect in effects]


def leading_panels(model: FittedModel, most: int = MOST_PANELS) -> list[Panel]:
    """A smooth model has one for each leading term, so that a curve and its band show apart from its interactions."""
    if model.method != "smooth":
        return panels(ranked_parts(model))
    ranked = ranked_variables(model)
    found: list[Panel] = []
    for own, size in ranked:
        varied = own[:2]
        if len(found) < most and varied and all(set(varied) != set(panel.varied) for panel in found):
            strong = (names for names, other in ranked if other >= STRONG_TRIPLE * size and set(varied) < set(names))
            thirds = (name for names in strong if len(varied) == 2 for name in names if name not in varied)
            found.append(Panel(varied, parts_using(model.predictor.function.linear, varied), next(thirds, None)))
    return found


def panels(parts: Sequence[Part]) -> list[Panel]:
    """The leading variables in turn, each with the partner in its largest interaction."""
    uses = [variables(part) for part in parts]
    found: list[Panel] = []
    for own in filter(None, uses):
        if len(found) < MOST_PANELS and not any(set(own[:2]) <= set(panel.varied) for panel in found):
            varied = (
                own[:2] if len(own) > 1 else next((pair for pair in uses if len(pair) == 2 and own[0] in pair), own)
            )
            found.append(Panel(varied, [p for p, used in zip(parts, uses, strict=True) if set(used) & set(varied)]))
    return found


def total(parts: Sequence[Part], batch: Batch, evaluator: Evaluator) -> Floats:
    """What these terms add to each row's prediction, up to a constant. It is NaN where one is undefined."""
    none, summed = np.empty(0), np.zeros(())
    for part in parts:
        gaps = np.zeros(batch.rows, dtype=bool)  # only these rows count as used, so that no other raises an error
        for name in number_inputs(numerics(part.term), evaluator.types):
            gaps |= np.isnan(batch.numbers(name))
        derived, coded = ([], [part]) if isinstance(part, CodedPart) else ([part], [])
        linear = Linear(np.zeros(part.gap.shape), PlainPart([], none, none, none), derived, coded)
        summed = summed + linear.apply(batch, evaluator, str, gaps)
    return summed


def leading_columns(model: FittedModel, most: int) -> Ints:
    """The places of the coefficients that matter most, largest first.

    A number column counts by its effect, which its units do not change. Any other counts by its coefficient, but for
    no more than its whole term's effect, since a rare level can have a large coefficient and matter little.
    """
    effects, sizes = {effect.term: effect for effect in model.account.term_effects}, np.abs(model.coef)
    sizes[np.isnan(sizes)] = np.inf  # under separation
    scores = sizes.copy()
    for place in np.flatnonzero(sizes).tolist():
        name = model.account.terms[place]
        if (own := effects.get(name)) and own.slope is not None:
            scores[place] = own.size
        elif whole := effects.get(without_levels(name)):
            scores[place] = min(sizes[place], whole.size)
    return np.lexsort((-sizes, -scores))[:most]
