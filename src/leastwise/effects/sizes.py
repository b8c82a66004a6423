"""One effect for each input variable, whichever terms it is spelt with."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.data.kept import KeptRows
from leastwise.designs.evaluator import Evaluator
from leastwise.designs.linear import CodedPart, DerivedPart, Linear
from leastwise.designs.spec import has_levels
from leastwise.effects.dependence import PartialDependence
from leastwise.fitters.fitter import Estimate
from leastwise.formula import columns_of, spell, spell_term
from leastwise.formula.terms import SmoothTerm, Term
from leastwise.inference.effects import joint_size
from leastwise.inference.records import Effect, VariableEffect
from leastwise.runtime.arrays import Floats
from leastwise.runtime.double import rounded
from leastwise.tables.excerpt import Excerpt

OPERATIONS = 1e8
"""For all the variables whose effects are found from rows."""
GRID_POINTS = 257


class _Use(NamedTuple):
    """A term with an effect."""

    effect: Effect
    term: Term
    part: DerivedPart | CodedPart | None
    """None for an `s` term."""


class VariableEffects:
    """Takes what it needs from the moments at once. Called later, it does the rest on its own copy of a few rows.

    A variable that interacts with no other has the standard deviation of what its terms add, over all the rows.
    `estimate` is the fit of the terms outside `s`. Those inside are `sized_by_rows`, unless it is by working weights.
    """

    def __init__(
        self,
        linear: Linear,
        terms: Sequence[Effect],
        estimate: Estimate,
        kept: KeptRows | None,
        complete: bool,
        sized_by_rows: bool,
    ) -> None:
        self.linear = linear
        self.terms = terms
        self.evaluator = estimate.fold.columns.encoder.evaluator
        self.uses = _uses(linear, terms, self.evaluator)
        self.additive: set[str] = set()
        self.sizes: dict[str, float] = {}
        self.slopes: dict[str, float | None] = {}
        in_moments = set(estimate.fold.columns.term_names) if self.uses else ()  # absorbed terms are not
        for name, uses in self.uses.items():
            if any(columns_of(use.term) != [name] for use in uses):
                continue
            self.additive.add(name)
            if len(uses) == 1 and (uses[0].part or sized_by_rows) and uses[0].effect.size:
                self.sizes[name] = uses[0].effect.size
            elif all(use.part and use.effect.size and use.effect.term in in_moments for use in uses):
                self.sizes[name] = joint_size(estimate, [use.effect.term for use in uses])
            if all(use.part and use.effect.size for use in uses) and not complete:
                self.slopes[name] = _slope_from_moments(name, uses, estimate)
        smooth = [
            name for margin in (linear.smooth.margins if linear.smooth else ()) for name in columns_of(margin.variable)
        ]
        names = list(dict.fromkeys([*self.uses, *smooth]))
        self.rows = (kept.table.take(np.arange(kept.table.rows), names), kept.weights) if kept and names else None

    def __call__(self) -> list[VariableEffect]:
        """Largest first, and only those with an effect."""
        named = {use.effect.term for uses in self.uses.values() for use in uses}
        found = [VariableEffect(each.term, each.size, each.slope) for each in self.terms if each.term not in named]
        for name, uses in self.uses.items():
            size = self.sizes.get(name)
            slope = self.slopes.get(name)
            if self.rows is not None:
                parts = [use.part for use in uses if use.part]
                dependence = PartialDependence([name], parts, self.linear.smooth, self.evaluator, *self.rows)
                if size is None:
                    operations = OPERATIONS / max(len(self.uses) - len(self.additive), 1)
                    size = dependence.spread() if name in self.additive else dependence.effect(operations)
                slope = dependence.slope() if slope is None else slope
            found.append(VariableEffect(name, size, slope))
        return sorted(found, key=lambda effect: -np.inf if effect.size is None else -effect.size)


def _uses(linear: Linear, terms: Sequence[Effect], evaluator: Evaluator) -> dict[str, list[_Use]]:
    """The terms of each variable that is more than a plain column."""
    parts: list[DerivedPart | CodedPart] = [*linear.derived, *linear.coded]
    named: dict[str, tuple[Term, DerivedPart | CodedPart | None]] = {
        spell_term(part.term, evaluator.types): (part.term, part) for part in parts
    }
    if smooth := linear.smooth:
        for places in [*([place] for place in range(len(smooth.margins))), *(s.margins for s in smooth.surfaces)]:
            variables = tuple(smooth.margins[place].variable for place in places)
            named[spell(SmoothTerm(variables), evaluator.types)] = variables, None
    if not named and not linear.offset:
        return {}
    uses = defaultdict(list)
    effects = {effect.term: effect for effect in terms}
    for label in (label for label in named if label in effects):
        for name in columns_of(named[label][0]):
            uses[name].append(_Use(effects[label], *named[label]))
    for offset in linear.with_offset[len(linear.derived) :]:  # it is not among the terms, and has no size
        for name in columns_of(offset.term):
            uses[name].append(_Use(Effect("", 0.0, None), offset.term, offset))
    for name in (name for name in uses if name in effects and name not in named):
        part = linear.plain.part(linear.plain.names.index(name))
        uses[name].append(_Use(effects[name], part.term, part))
    return dict(uses)


def _slope_from_moments(name: str, uses: Sequence[_Use], estimate: Estimate) -> float | None:
    """If the derivative is a constant plus a sum of the variable's own columns, their means give its mean.

    That holds for polynomials and waves, and is tried on a grid over the fitted range.
    """
    columns = estimate.fold.columns
    transform = estimate.fold.transform
    evaluator = columns.encoder.evaluator
    parts = [use.part for use in uses if isinstance(use.part, DerivedPart)]
    is_date = evaluator.types[name].kind == "date"
    ends = columns.encoder.range_of(name)
    calendar_only = all(is_date and all(map(has_levels, use.term)) for use in uses if isinstance(use.part, CodedPart))
    if not parts or not calendar_only or not 0 < np.ptp(ends) < np.inf:
        return None
    values = {name: np.linspace(ends[0], ends[1], GRID_POINTS)}
    grid = Excerpt(GRID_POINTS, values, {}, values if is_date else {})
    places: Mapping[Term, slice] = {span.term: span.at for span in columns.spans}
    means = transform.shift + rounded(transform.fill)
    centred = [np.ones((1, GRID_POINTS))]
    unused = np.zeros(GRID_POINTS, dtype=bool)
    for part in parts:
        at = places.get(part.term) or columns.plain[[columns.spec.plain.index(name)]]
        centred.append(evaluator.columns(part.term, grid, unused, str)[0] - means[at, None])
    basis = np.vstack(centred).T
    slopes: Floats = PartialDependence([name], parts, None, evaluator, grid, np.ones(GRID_POINTS)).derivatives(grid)
    if not np.isfinite(basis.sum() + slopes.sum()):
        return None
    basis /= np.maximum(np.abs(basis).max(axis=0), np.finfo(float).tiny)
    coef = np.linalg.lstsq(basis, slopes, rcond=None)[0]
    return float(coef[0]) if np.abs(basis @ coef - slopes).max() <= 1e-6 * np.abs(slopes).max() else None
