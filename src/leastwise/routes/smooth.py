"""A model with `s` terms, which were stated or found."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from leastwise.data.held_out import HeldOut
from leastwise.designs.linear import stacked
from leastwise.fitters.fitter import Fitter
from leastwise.fitters.scoring import Losses, errors_in_own_units
from leastwise.fitters.smooth.estimate import SmoothEstimate, SmoothFunction
from leastwise.formula import columns_of, spell
from leastwise.inference.diagnosis import perfect_classifiers
from leastwise.inference.glm import separation_warning
from leastwise.inference.ols import Inferred
from leastwise.inference.records import Effect
from leastwise.inference.spread import learn_spreads
from leastwise.results.record import Candidate, Choice
from leastwise.routes.result import Details, Result, Status, candidates, finite
from leastwise.runtime.arrays import has_value
from leastwise.selection.methods import MLE
from leastwise.selection.search import Selection
from leastwise.selection.smooth import SmoothFit
from leastwise.solvers.problem import Path

NOT_CONVERGED = (
    "The fit did not converge, so its coefficients are not the optimum. A term outside s() may separate the target: "
    "move it inside, or remove it."
)
NO_INFERENCE = (
    "The smooth method shrinks its terms on purpose, so the usual standard errors and p-values would mislead. "
    'model.curve gives a band for each curve. For tests, fit "{}" with spline terms.'
)


def smooth_result(fit: SmoothFit, plain: Fitter, rivals: Selection | None = None) -> Result:
    """`plain` fits the terms outside `s`; or, after a search, the plain models that were its `rivals`."""
    fitter, validated, *_ = fit
    smooths = fitter.carried([fitter.function(each, True) for each in validated.estimates], plain.dataset.fitted)
    if len(smooths) > 1:  # only differences between the classes are determined
        fixed = np.mean([smooth.fixed for smooth in smooths], axis=0)
        constant = np.mean([smooth.constant for smooth in smooths])
        smooths = [
            smooth._replace(fixed=smooth.fixed - fixed, constant=smooth.constant - constant) for smooth in smooths
        ]
    reports = (fitter.coefficients(smooth)[1] for smooth in smooths)
    choices = [Choice("smooth", None, None, None, reported[1:], float(reported[0])) for reported in reports]
    functions = list(map(fitter.linear, smooths))

    @cache
    def losses() -> Losses:
        null = plain.null_losses(fitter.unpenalised.fold, validated.splits)
        return fitter.losses(validated, stacked(functions), null)

    def details() -> Details:
        classes = [_details(fit, *pair, rivals, losses()) for pair in zip(validated.estimates, smooths, strict=True)]
        return replace(classes[-1], classes=classes if len(classes) > 1 else ())

    return Result(
        plain.dataset,
        fit.spec,
        choices[-1],
        functions[-1],
        Status(
            None if rivals else _separation(plain),
            None if fitter.converged else NOT_CONVERGED,
            perfect_classifiers(rivals.estimate) if rivals else [],
        ),
        validated.splits,
        losses,
        partial(errors_in_own_units, plain.dataset, fit.spec, functions[-1], validated.tests, validated.splits),
        details,
        plain.events,
        plain.has_classes,
        repeated="the search" if rivals else "the smoothing",
        plain_loss=fit.plain_loss if rivals else None,
        classes=list(zip(choices, functions, strict=True)) if len(smooths) > 1 else (),
        spreads=lambda weights: learn_spreads(
            fitter, validated.predictions, smooths[0].at(fitter.observations(fitter.sample)), weights
        ),
    )


def _separation(plain: Fitter) -> str | None:
    """If the terms outside `s` have no finite optimum, then nor has the whole model."""
    if not plain.spec.terms or not plain.can_fit(method := MLE()):
        return None
    (grid,) = method.grids(plain.whole(method), plain.settings)
    estimate = plain.estimate(grid, 0)
    return separation_warning(estimate, grid, is_smooth=True) if estimate.separated else None


def _details(
    fit: SmoothFit, smooth: SmoothEstimate, function: SmoothFunction, rivals: Selection | None, losses: Losses
) -> Details:
    fitter, validated, spec, why_unusable, *_ = fit
    sample = fitter.sample
    coef, reported = fitter.coefficients(function)
    path = Path(np.arange(len(coef)), coef[:, None])
    estimate = replace(fitter.unpenalised, path=path, coef=reported[1:, None])

    notes = [f"{why_unusable} So there is no held-out error."] if why_unusable else []
    if not sample.complete:
        chosen = "terms and their smoothing were" if rivals else "smoothing was"
        notes.append(f"The {chosen} chosen on a sample of {sample.rows:,} rows, and then fitted to all.")
    margins = function.part.margins
    if time := next((margin.variable for margin in margins if margin.carried), None):
        level = "its recent level"
        if (series := function.part.series) is not None:
            level = f"the recent level of each {columns_of(margins[series].variable)[0]}, which names the series"
        notes.append(f"Past the last {columns_of(time)[0]}, the trend carries on from {level}.")

    deviance, squares = map(finite, losses.validated)
    figures = squares, finite(losses.standard_error), deviance if "deviance" in spec.family.metrics else None
    own = Candidate(
        "smooth", None, None, None, round(sum(float(each.fit.dof.sum()) for each in validated.estimates)), *figures
    )

    tested = has_value(validated.predictions)
    terms = smooth.terms(sample.variables)
    return Details(
        estimate,
        estimate.fold.columns.names,
        estimate.fold.rows,
        Inferred(NO_INFERENCE.format(spec.family.unpenalised), {}),
        lambda: HeldOut(sample.target[tested], spec.family.mean((validated.predictions + sample.offsets)[tested])),
        [*candidates(rivals.curves if rivals else ()), own],
        notes,
        other_effects=[Effect(spell(term, fitter.dataset.encoder.types), size, None) for term, size in terms.items()],
        has_working_weights=fitter.has_working_weights,
    )
