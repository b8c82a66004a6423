"""OLS with a large category among its terms: it is absorbed to be fitted, and then reported like any other."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from leastwise.designs.columns import baseline_key
from leastwise.designs.levels import ranks
from leastwise.designs.spec import Plain, Spec
from leastwise.fitters.least_squares.ols import solve_ols
from leastwise.fitters.method import Settings
from leastwise.formula.terms import Term
from leastwise.inference.absorbed import AbsorbedInference
from leastwise.inference.records import Inference, JointTest
from leastwise.inference.tests import f_test
from leastwise.results.record import Absorbed, Choice
from leastwise.routes.result import Details
from leastwise.runtime.arrays import Floats, Ints


class _Contrasts(NamedTuple):
    """One category's levels, each less its baseline."""

    names: list[str]
    estimates: Floats
    errors: Floats
    baseline: float
    """What the baseline level adds to the intercept."""
    intercept_error: float


def with_levels_as_terms(
    written: Spec, inferring: AbsorbedInference, choice: Choice, details: Details
) -> tuple[Choice, Details]:
    """Each absorbed category's levels join the terms, where it was `written`."""
    fit = inferring.fit
    inference = details.inferred.found
    variance = None if isinstance(inference, str) else inference.residual_variance
    contrasts = [_contrasts(inferring, place, record.term, variance) for place, record in enumerate(details.absorbed)]
    sizes = [len(each.names) for each in contrasts]

    positions, of_others = _written_positions(written, fit.spec.absorbed)
    order = np.argsort(np.append(of_others[fit.base.columns.term], np.repeat(positions, sizes)), kind="stable")
    places = np.argsort(order)
    names = [*details.terms, *(name for each in contrasts for name in each.names)]
    firsts = places[len(details.terms) + np.cumsum([0, *sizes[:-1]])].tolist()
    absorbed = [
        msgspec.structs.replace(record, columns=(first, first + size))
        for record, first, size in zip(details.absorbed, firsts, sizes, strict=True)
    ]
    coef = np.concatenate([choice.coef, *(each.estimates for each in contrasts)])[order]
    intercept = (choice.intercept or 0.0) + sum(each.baseline for each in contrasts)
    if not isinstance(inference, str):
        tests = [_joint_test(inferring, record, inference) for record in absorbed]
        inference = _widened(inference, contrasts, order, tests)
    return msgspec.structs.replace(choice, coef=coef, intercept=intercept), replace(
        details,
        terms=[names[place] for place in order.tolist()],
        inferred=details.inferred._replace(found=inference),
        unestimated=places[details.unestimated].tolist(),
        absorbed=absorbed,
    )


def _written_positions(written: Spec, absorbed: tuple[Term, ...]) -> tuple[list[int], Ints]:
    """Where the `absorbed` terms stand in the formula, and where each of the others does."""
    terms = [term for term in written.terms for _ in (term.names if isinstance(term, Plain) else [term])]
    positions = [terms.index(term) for term in absorbed]
    return positions, np.delete(np.arange(len(terms)), positions)


def _contrasts(inferring: AbsorbedInference, place: int, name: str, variance: float | None) -> _Contrasts:
    fit = inferring.fit
    types = fit.dataset.encoder.types
    (factor,) = fit.spec.absorbed[place]
    (coder,) = fit.panel.terms[place].coders
    effects, shares = fit.effects[place]
    codes = {key: code for code, (key,) in enumerate(fit.levels[place]) if shares[code]}
    labels = {key: coder.label(key) for key in codes if key is not None}
    order = ranks(factor, labels, types)
    baseline = codes[baseline_key(factor, set(codes), order, labels, types)]
    keys = [key for key in order if key in codes and codes[key] != baseline]
    own = np.array([codes[key] for key in keys], np.intp)
    found = None if variance is None else inferring.level_variances(baseline, variance)
    variances = np.full(len(own) + 1, np.nan) if found is None else np.append(found[0][own], found[1])
    errors = np.sqrt(np.where(variances > 0, variances, np.nan))
    names = [f"{name}[{labels.get(key or '', 'missing')}]" for key in keys]
    lift = float(effects[baseline] - shares @ effects)
    return _Contrasts(names, effects[own] - effects[baseline], errors[:-1], lift, errors[-1])


def _widened(inference: Inference, contrasts: list[_Contrasts], order: Ints, tests: list[JointTest]) -> Inference:
    """With the levels among the columns, which are then put in this `order`."""
    assert inference.covariance is not None
    errors = np.concatenate([inference.std_errors[1:], *(each.errors for each in contrasts)])
    inflation = np.full(len(order), np.nan)
    inflation[: len(inference.variance_inflation)] = inference.variance_inflation
    places = np.argsort(order)[np.array(inference.covariance.places, np.intp) - 1] + 1
    return msgspec.structs.replace(
        inference,
        std_errors=np.append(contrasts[-1].intercept_error, errors[order]),
        variance_inflation=inflation[order],
        covariance=msgspec.structs.replace(inference.covariance, places=places.tolist()),
        joint_tests=[*inference.joint_tests, *tests],
    )


def _joint_test(inferring: AbsorbedInference, category: Absorbed, inference: Inference) -> JointTest:
    """The classical one for a lone large category, from the fit without it."""
    base = inferring.fit.base
    if inference.kind != "classical" or len(inferring.sizes) > 1 or not inference.testable:
        return JointTest(category.term, category.levels - 1)
    solved = solve_ols(replace(base, refinable=False), Settings())
    assert solved is not None and solved[1] is not None
    gain = (solved[1].residual[0] - inferring.estimate.loss[0]) * base.weight / inference.residual_variance
    return f_test(category.term, float(gain), base.rows - len(solved[1].kept) - 1 - inferring.dof, inference.dof)
