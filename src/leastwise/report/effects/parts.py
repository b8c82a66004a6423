"""A fitted function taken apart: its terms, and which of them each kind of plot uses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.expressions import untransformed
from leastwise.designs.linear import CodedPart, DerivedPart, Linear
from leastwise.designs.smooth import Margin, variable_values
from leastwise.designs.spec import number_inputs, numerics
from leastwise.formula import columns_of, spell, spell_term
from leastwise.formula.terms import Category, Column, DatePart, Factor, SmoothTerm, Value
from leastwise.report.wording import without_levels
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Bools, Floats, Ints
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


def other_parts(linear: Linear) -> list[Part]:
    """The terms that are neither plain columns nor `s` terms."""
    return [*linear.derived, *linear.coded]


def ranked_parts(model: FittedModel) -> list[Part]:
    """The terms with an effect, other than `s` terms, largest first and up to `MOST_TERMS`."""
    linear = model.function.linear
    parts = {spell_term(part.term, model.function.types): part for part in other_parts(linear)}
    wanted = dict.fromkeys(effect.term for effect in model.account.term_effects[:MOST_TERMS])
    parts |= {name: linear.plain.part(place) for place, name in enumerate(linear.plain.names) if name in wanted}
    return [parts[name] for name in wanted if name in parts]


def parts_using(linear: Linear, names: Sequence[str]) -> list[Part]:
    plain = linear.plain
    own = [plain.part(plain.names.index(name)) for name in names if name in plain.names]
    return own + [part for part in other_parts(linear) if set(names) & set(variables(part))]


def level_columns(model: FittedModel) -> set[str]:
    """The columns that some term reads directly as levels."""
    factors = [factor for part in model.function.linear.coded for factor in part.term]
    factors += [margin.variable for margin in margins_of(model)]
    return {f.expression.name for f in factors if isinstance(f, Category) and isinstance(f.expression, Column)}


def is_calendar(factor: Factor) -> bool:
    return isinstance(factor, DatePart) and factor.part != "trend"


def factor_variables(factor: Factor) -> list[str]:
    """What a factor varies with: its columns, except that each part of the calendar counts as its own."""
    return [spell(factor)] if is_calendar(factor) else columns_of(factor)


def variables(*parts: Part) -> list[str]:
    return list(dict.fromkeys(name for part in parts for factor in part.term for name in factor_variables(factor)))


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


def margins_of(model: FittedModel) -> list[Margin]:
    """The variables of its `s` terms."""
    smooth = model.function.linear.smooth
    return smooth.margins if smooth else []


def margins_by_name(model: FittedModel) -> dict[str, Margin]:
    """The first for each name, since `x` and `log(x)` share one."""
    return {margin_name(margin): margin for margin in reversed(margins_of(model))}


def margin_values(model: FittedModel, margin: Margin, batch: Batch) -> Floats:
    """No row counts as used, so none raises an error."""
    return variable_values(margin.variable, margin.places, batch, model.predictor.evaluator, str, unused(batch))


def unused(batch: Batch) -> Bools:
    return np.zeros(batch.rows, dtype=bool)


def variable_factors(model: FittedModel) -> dict[str, Factor]:
    """What each variable that is not just a column stands for, such as `hour(t)` or the `I(a/b)` of an `s` term."""
    factors = [factor for part in other_parts(model.function.linear) for factor in part.term if is_calendar(factor)]
    factors += [margin.variable for margin in margins_of(model) if margin_column(margin) is None]
    return {spell(factor): factor for factor in factors}


def smooth_terms(model: FittedModel) -> dict[str, list[Margin]]:
    """The variables of each `s` term, by its name among the effects. Those with larger main effects come first."""
    if (smooth := model.function.linear.smooth) is None:
        return {}
    terms = [[margin] for margin in smooth.margins]
    terms += [[smooth.margins[place] for place in surface.margins] for surface in smooth.surfaces]
    found = {}
    for margins in terms:
        name = spell(SmoothTerm(tuple(margin.variable for margin in margins)), model.function.types)
        found[name] = sorted(margins, key=lambda margin: -margin.shares @ margin.effect**2)
    return found


def ranked_variables(model: FittedModel) -> list[tuple[list[str], float]]:
    """For each term with an effect, largest first, its variables and its size."""
    uses = {spell_term(part.term, model.function.types): variables(part) for part in ranked_parts(model)}
    uses |= {term: list(dict.fromkeys(map(margin_name, margins))) for term, margins in smooth_terms(model).items()}
    return [(uses[effect.term], effect.size) for effect in model.account.term_effects[:MOST_TERMS]]


def leading_panels(model: FittedModel, most: int = MOST_PANELS) -> list[Panel]:
    """The effects to draw. A smooth model has one for each term, so that a curve shows apart from its interactions."""
    if model.method != "smooth":
        return panels(ranked_parts(model))
    ranked = ranked_variables(model)
    found: list[Panel] = []
    for own, size in ranked:
        varied = own[:2]
        if len(found) < most and varied and all(set(varied) != set(panel.varied) for panel in found):
            strong = (names for names, other in ranked if other >= STRONG_TRIPLE * size and set(varied) < set(names))
            thirds = (name for names in strong if len(varied) == 2 for name in names if name not in varied)
            found.append(Panel(varied, parts_using(model.function.linear, varied), next(thirds, None)))
    return found


def panels(parts: Sequence[Part]) -> list[Panel]:
    """The leading variables in turn, each with the partner in its largest interaction."""
    uses = [variables(part) for part in parts]
    found: list[Panel] = []
    for own in filter(None, uses):
        if len(found) < MOST_PANELS and not any(set(own[:2]) <= set(panel.varied) for panel in found):
            pairs = (pair for pair in uses if len(pair) == 2 and own[0] in pair)
            varied = own[:2] if len(own) > 1 else next(pairs, own)
            found.append(Panel(varied, [p for p, used in zip(parts, uses, strict=True) if set(used) & set(varied)]))
    return found


def total(parts: Sequence[Part], batch: Batch, evaluator: Evaluator) -> Floats:
    """What these terms add to each row's prediction, up to a constant. It is NaN where one is undefined."""
    summed = np.zeros(())
    for part in parts:
        gaps = unused(batch)  # only rows with gaps count as used, so that no other raises an error
        for name in number_inputs(numerics(part.term), evaluator.types):
            gaps |= np.isnan(batch.numbers(name))
        alone = Linear.of([part])
        alone.base = np.zeros(part.gap.shape)
        summed = summed + alone.apply(batch, evaluator, str, gaps)
    return summed


def leading_columns(model: FittedModel, most: int) -> Ints:
    """The places of the coefficients that matter most, largest first.

    A number column counts by its effect, which its units do not change. Any other counts by its coefficient, but for
    no more than its whole term's effect, since a rare level can have a large coefficient and matter little.
    """
    effects = {effect.term: effect for effect in model.account.term_effects}
    sizes = abs(model.coef)
    sizes[np.isnan(sizes)] = np.inf  # under separation
    scores = sizes.copy()
    for place in np.flatnonzero(sizes):
        name = model.account.terms[place]
        if (own := effects.get(name)) and own.slope is not None:
            scores[place] = own.size
        elif whole := effects.get(without_levels(name)):
            scores[place] = min(sizes[place], whole.size)
    return np.lexsort((-sizes, -scores))[:most]
