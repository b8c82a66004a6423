"""A model's non-zero columns on some rows, as its solver saw them, each with its coefficient and its penalty."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from leastwise.designs.evaluator import factor_names, lone_poly
from leastwise.designs.levels import term_levels
from leastwise.designs.linear import CodedPart, DerivedPart
from leastwise.designs.polynomial import Form, change_of_basis
from leastwise.designs.spec import categories, numerics, plain_name
from leastwise.effects.terms import Part
from leastwise.formula import spell_term
from leastwise.formula.terms import Term
from leastwise.report.effects.parts import unused
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.tables.source import Batch


class Design(NamedTuple):
    columns: Floats
    """A row for each."""
    coef: Floats
    ridge: Floats
    """As in `FitSummary.ridge`."""
    is_number: Bools


class _Places:
    """Where each term's columns are among `FitSummary.terms`."""

    def __init__(self, model: FittedModel) -> None:
        linear = model.function.linear
        self._types = model.function.types
        self._named = {name: place for place, name in enumerate(model.account.terms)}
        self._coded: dict[Term, Ints] = {}
        # A level's name is not in its part. But the parts are in order, and their columns are all that are left.
        uncoded = {*linear.plain.names, *(name for part in linear.derived for name in _column_names(part.term))}
        terms = [*linear.plain.names, *(spell_term(part.term, self._types) for part in linear.derived)]
        uncoded |= {f"{name}[missing]" for name in terms}
        left = np.flatnonzero(model.coef * [name not in uncoded for name in model.account.terms])
        self.coef = model.coef
        for start, stop in filter(None, (record.columns for record in model.account.absorbed)):
            left = left[(left < start) | (left >= stop)]
        for part in model.absorbed_parts:  # their levels come after all the terms
            own = part.coef[:-1][part.coef[:-1] != 0]
            self._coded[part.term] = len(self.coef) + np.arange(len(own))
            self.coef = np.append(self.coef, own)
        for part in (part for part in linear.coded if part.term not in self._coded):
            self._coded[part.term], left = np.split(left, [np.count_nonzero(part.coef[:-1])])
            left = left[left != self.gap(part.term)]

    def gap(self, term: Term) -> int | None:
        """Of the indicator of a number's gaps. The level of a category's gaps can have the same name."""
        place = self._named.get(f"{plain_name(term) or spell_term(term, self._types)}[missing]")
        return place if numerics(term) and place not in self._coded.get(term, ()) else None

    def columns(self, part: Part) -> Ints:
        """For a term with levels, only the non-zero ones."""
        if isinstance(part, CodedPart):
            return self._coded[part.term]
        return np.array([self._named[name] for name in _column_names(part.term)])


def _column_names(term: Term) -> list[str]:
    name = plain_name(term)
    return list(map(":".join, product(*map(factor_names, term)))) if name is None else [name]


def fitted_design(model: FittedModel, parts: Sequence[Part], batch: Batch, weights: Floats) -> Design:
    """The columns of these terms, on the rows with a weight above 0. Gaps hold the mean, as they did in the fit."""
    places = _Places(model)
    evaluator = model.predictor.evaluator
    fitted = weights > 0
    coef = places.coef
    ridge = np.zeros(len(coef)) if model.account.ridge is None else model.account.ridge
    weights = weights[fitted]
    none = np.empty(0)
    found = [Design(np.empty((0, len(weights))), none, none, np.empty(0, bool))]
    for part in parts:
        at = places.columns(part)
        values = np.ones((1, len(weights)))
        if factors := numerics(part.term):
            values = evaluator.columns(part.term, batch, unused(batch), str)[0][:, fitted]
        gaps = np.isnan(values[0])
        if isinstance(part, CodedPart):
            levels = term_levels(categories(part.term), batch, evaluator)
            codes = np.array([part.places.get(level, -1) for level in levels.keys])[levels.codes[fitted]]
            level, column = np.nonzero(part.coef[:-1])
            values = values[column] * (codes == level[:, None])
            own = part.coef[level, column]
        else:
            values, own = _as_penalised(model, part, values)
            values, at, own = (each[own != 0] for each in (values, at, own))
        if gaps.any():
            values[:, gaps] = (values[:, ~gaps] @ weights[~gaps])[:, None] / (weights[~gaps].sum() or 1.0)
            if (gap := places.gap(part.term)) is not None and coef[gap]:
                found.append(Design(gaps[None], coef[[gap]], ridge[[gap]], np.array([False])))
        found.append(Design(values, own, ridge[at], np.full(len(own), bool(factors))))
    return Design(*map(np.concatenate, zip(*found, strict=True)))


def _as_penalised(model: FittedModel, part: DerivedPart, values: Floats) -> tuple[Floats, Floats]:
    """Columns and their coefficients. A polynomial is kept in its stable basis, but shrunk as powers."""
    if (poly := lone_poly(part.term)) is None or not (model.alpha or model.components):
        return values, part.coef
    axes = model.predictor.evaluator.axes(poly)
    form: Form = "standard" if model.account.standardized else "raw"
    values = rounded(change_of_basis(axes, poly.degree, form, "stable"))[1:].T @ values
    back = rounded(change_of_basis(axes, poly.degree, "stable", form))[1:]
    coef = back @ part.coef
    return values, np.where(abs(coef) > 1e-12 * (abs(back) @ abs(part.coef)), coef, 0.0)
