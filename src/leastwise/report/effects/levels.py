"""What each level is measured against, so that a picture and the table of coefficients agree."""

import numpy as np
import polars as pl

from leastwise.effects.records import EffectCurve
from leastwise.effects.terms import term_variables
from leastwise.formula import spell_term
from leastwise.report.effects.parts import leading_columns
from leastwise.report.effects.values import GAP, labels
from leastwise.report.wording import class_in_term
from leastwise.results.classes import FittedClasses
from leastwise.results.fitted import FittedModel, without_levels

MOST_LEVELS = 2_000


def _column_names(model: FittedModel, curve: EffectCurve) -> list[str]:
    """Those that its levels would have among the coefficients."""
    name = curve.along.name
    terms = (part.term for part in model.function.linear.coded if len(part.term) == 1)
    stem = next((spell_term(term, model.function.types) for term in terms if term_variables(term) == [name]), "")
    return [f"{stem}[{'missing' if label == GAP else label}]" for label in labels(curve.along)]


def reference_level(model: FittedModel, curve: EffectCurve) -> int:
    """The one level that has no coefficient, the lower of two numbers, or else the commonest."""
    terms = set(model.account.terms)
    lacking = [place for place, name in enumerate(_column_names(model, curve)) if name not in terms]
    type = model.function.types.get(curve.along.name)
    if len(lacking) == 1 or (lacking and len(curve.along) == 2 and type and type.kind != "category"):
        return lacking[0]
    return int(curve.rows[0].argmax())


def against_levels(model: FittedModel) -> pl.DataFrame:
    """The coefficients. A category's are taken from one of its levels, which the column `against` names.

    A penalty gives every level a coefficient, and only their differences mean anything.
    """
    table = model.coefficients()
    places = {name: place for place, name in enumerate(table["term"])}
    stems = np.array([without_levels(name) if name.endswith("]") else "" for name in places], dtype=object)
    estimates = table["estimate"].to_numpy(writable=True)
    against = np.full(len(estimates), "", dtype=object)
    is_free = model.account.has_intercept and not model.account.inference
    for part in model.function.linear.coded:
        own = stems == spell_term(part.term, model.function.types)
        has_baseline = own.sum() < len(part.levels)
        if len(part.term) > 1 or not own.any() or not (has_baseline or is_free):
            continue
        curve = model.measured.curve(*term_variables(part.term)[:1]) if len(part.levels) <= MOST_LEVELS else None
        origin = 0.0 if has_baseline else part.coef[-1, 0]
        against[own] = "the baseline" if has_baseline else "the average row"
        if curve is not None and len(curve.along) <= len(part.levels):
            reference = reference_level(model, curve)
            place = places.get(_column_names(model, curve)[reference])
            if (place is None) == has_baseline:
                origin = 0.0 if place is None else estimates[place]
                against[own] = labels(curve.along)[reference]
        estimates[own] -= origin
        estimates[0] += origin
    table = table.with_columns(pl.Series("estimate", estimates, nan_to_null=True))
    return table.with_columns(against=pl.Series(against.tolist(), dtype=pl.String)) if against.any() else table


def leading_coefficients(model: FittedModel, most: int, is_ranked: bool = False) -> pl.DataFrame:
    """As `against_levels` gives them. A table of so few keeps its order and intercept, unless it `is_ranked`."""
    if isinstance(model, FittedClasses):
        each = max(most // len(model.by_class), 1)
        return class_in_term(model.joined(lambda view: leading_coefficients(view, each, is_ranked)))
    table = against_levels(model)
    if len(model.account.terms) <= most and not is_ranked:
        return table
    first = int(model.account.has_intercept)
    coef = table["estimate"][first:].to_numpy()
    places = leading_columns(model, coef, most)
    if is_ranked and len(places) < len(coef) and coef.any():
        places = places[coef[places] != 0]
    return table[[*range(0 if is_ranked else first), *(places + first).tolist()]]
