"""A fitted function taken apart: its terms, and which of them each kind of plot uses."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.linear import CodedPart, DerivedPart, Linear, PlainPart
from leastwise.formula import columns_of, spell, spell_term
from leastwise.formula.terms import Category, Column, DatePart, Factor, Value
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.source import Batch

Part = DerivedPart | CodedPart
MOST_TERMS = 2_000
MOST_PANELS = 6


class Panel(NamedTuple):
    """One picture of an effect."""

    varied: list[str]
    """One variable, or two that interact."""
    parts: list[Part]
    """Every term that uses them."""


def ranked_parts(model: FittedModel) -> list[Part]:
    """The terms with an effect, largest first, up to `MOST_TERMS`. A plain column becomes a part like any other."""
    function = model.predictor.function
    linear, plain = function.linear, function.linear.plain
    others: list[Part] = [*linear.derived, *linear.coded]
    parts = {spell_term(part.term, function.types): part for part in others}
    wanted = dict.fromkeys(effect.term for effect in islice(model.account.effects, MOST_TERMS))
    for place, name in enumerate(plain.names):
        if name in wanted:
            term = (Value(Column(name)),)
            parts[name] = DerivedPart(term, plain.shift[[place]], plain.coef[[place]], plain.gap[place, ...])
    return [parts[name] for name in wanted]


def inputs(parts: Sequence[Part]) -> list[str]:
    return list(dict.fromkeys(name for part in parts for factor in part.term for name in columns_of(factor)))


def level_columns(model: FittedModel) -> set[str]:
    """The columns that some term reads directly as levels."""
    factors = (factor for part in model.predictor.function.linear.coded for factor in part.term)
    return {f.expression.name for f in factors if isinstance(f, Category) and isinstance(f.expression, Column)}


def is_calendar(factor: Factor) -> bool:
    return isinstance(factor, DatePart) and factor.part != "trend"


def variables(part: Part) -> list[str]:
    """What a term varies with: its columns, except that a date's weekday and month each count as their own."""
    names = (name for factor in part.term for name in ([spell(factor)] if is_calendar(factor) else columns_of(factor)))
    return list(dict.fromkeys(names))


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
    none = np.empty(0)
    derived, coded = ([part for part in parts if isinstance(part, kind)] for kind in (DerivedPart, CodedPart))
    linear = Linear(np.zeros(()), PlainPart([], none, none, none), derived, coded)  # type: ignore[arg-type]
    return linear.apply(batch, evaluator, str, np.zeros(batch.rows, dtype=bool))


def leading_columns(model: FittedModel, most: int) -> Ints:
    """The places of the coefficients that matter most, largest first.

    A number column counts by its effect, which its units do not change. Any other counts by its coefficient, but for
    no more than its whole term's effect, since a rare level can have a large coefficient and matter little.
    """
    effects, sizes = {effect.term: effect for effect in model.account.effects}, np.abs(model.coef)
    scores = sizes.copy()
    for place in np.flatnonzero(sizes).tolist():
        name = model.account.terms[place]
        if (own := effects.get(name)) and own.slope is not None:
            scores[place] = own.size
        elif whole := effects.get(re.sub(r"\[[^]]*]", "", name)):
            scores[place] = min(sizes[place], whole.size)
    return np.lexsort((-sizes, -scores))[:most]
