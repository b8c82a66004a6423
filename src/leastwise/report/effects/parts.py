"""The terms and coefficients that the plots of rows and of coefficients use."""

import numpy as np

from leastwise.effects.ranking import MOST_TERMS
from leastwise.effects.terms import Part, margins_of, other_parts
from leastwise.formula import spell_term
from leastwise.formula.terms import Category, Column
from leastwise.results.fitted import FittedModel, without_levels
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.tables.source import Batch


def ranked_parts(model: FittedModel) -> list[Part]:
    """The terms with an effect, other than `s` terms, largest first and up to `MOST_TERMS`."""
    linear = model.function.linear
    parts = {spell_term(part.term, model.function.types): part for part in other_parts(linear)}
    wanted = dict.fromkeys(effect.term for effect in model.account.term_effects[:MOST_TERMS])
    parts |= {name: linear.plain.part(place) for place, name in enumerate(linear.plain.names) if name in wanted}
    return [parts[name] for name in wanted if name in parts]


def level_columns(model: FittedModel) -> set[str]:
    """The columns that some term reads directly as levels."""
    factors = [factor for part in model.function.linear.coded for factor in part.term]
    factors += [margin.variable for margin in margins_of(model.function.linear)]
    return {f.expression.name for f in factors if isinstance(f, Category) and isinstance(f.expression, Column)}


def unused(batch: Batch) -> Bools:
    return np.zeros(batch.rows, dtype=bool)


def leading_columns(model: FittedModel, coef: Floats, most: int) -> Ints:
    """The places of the coefficients that matter most, largest first.

    A number column counts by its effect, which its units do not change. Any other counts by its coefficient, but for
    no more than its whole term's effect, since a rare level can have a large coefficient and matter little.
    """
    effects = {effect.term: effect for effect in model.account.term_effects}
    sizes = abs(coef)
    sizes[np.isnan(sizes)] = np.inf  # under separation
    scores = sizes.copy()
    for place in np.flatnonzero(sizes):
        name = model.account.terms[place]
        if (own := effects.get(name)) and own.slope is not None:
            scores[place] = own.size
        elif whole := effects.get(without_levels(name)):
            scores[place] = min(sizes[place], whole.size)
    return np.lexsort((-sizes, -scores))[:most]
