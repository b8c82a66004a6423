"""Which of the fitted rows pull the fit the most."""

from typing import NamedTuple

import numpy as np

from leastwise.report.rows.design import Design, fitted_design
from leastwise.report.rows.leverage import leverage, leverage_parts
from leastwise.report.rows.reading import PlottedRows
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Bools, Floats, Ints

EXACT = 1 - 1e-8


class Influence(NamedTuple):
    places: Ints
    """Of the fitted rows in the sample. The other arrays have an entry for each."""
    hat: Floats
    standardised: Floats
    cook: Floats
    alone: Bools
    """Leverage is 1: some coefficient rests on this row alone, so it has no Cook's distance."""
    basis: str
    """What leverage is measured on, if not on all the model's columns."""


def _reweighted(model: FittedModel, design: Design, own: Floats, working: Floats) -> Design:
    """With the penalty as a share of each column's sum of squares under `working` weights, and not the `own`."""

    def squares(weights: Floats) -> Floats:
        means = np.average(design.columns, axis=1, weights=weights) * model.account.has_intercept
        return np.square(design.columns - means[:, None]) @ weights

    return design._replace(ridge=design.ridge * squares(own) / np.maximum(squares(working), 1e-100))


def influence(model: FittedModel, rows: PlottedRows) -> Influence:
    """From the weighted least-squares problem that the fit solves, which for a GLM is its last step's."""
    sample = rows.sample
    family = model.function.family
    scores, information = family.scores(rows.actual, rows.predicted)
    information = np.maximum(information, 1e-100)
    weights = sample.fit_weights * information
    if not len(places := np.flatnonzero(weights)):
        return Influence(places, np.empty(0), np.empty(0), np.empty(0), np.empty(0, bool), "")
    weights = weights[places]
    residuals = (scores / information)[places]
    copies = sample.weights[places]
    parts = leverage_parts(model, rows.parts)
    design = fitted_design(model, parts, sample.frame, own := sample.fit_weights * sample.weights)
    if design.ridge.any():
        design = _reweighted(model, design, own[places], weights * copies)
    whole = len(parts) == len(model.account.term_effects)
    components = model.components if whole else None
    hat = np.minimum(weights * leverage(model, design, weights * copies, residuals, components), 1.0)
    size = copies @ hat  # the trace of H, which is the rank if nothing is penalised
    squares = (copies * weights) @ residuals**2
    variance = squares / max(copies.sum() - size, 1.0) if family.has_dispersion else 1.0
    free = np.where(alone := hat > EXACT, 1.0, 1 - hat)
    standardised = residuals * np.sqrt(weights / ((variance or 1.0) * free))
    cook = np.where(alone, 0.0, standardised**2 * hat / ((size or 1.0) * free))
    basis = "" if whole else f"the {len(parts):,} leading terms"
    return Influence(places, hat, standardised, cook, alone, "the components" if components else basis)
