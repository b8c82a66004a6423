"""A model with `s` terms, which were stated or found."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from leastwise.data.dataset import mean_losses
from leastwise.data.held_out import HeldOut
from leastwise.data.partition import Split
from leastwise.designs.expressions import in_own_units
from leastwise.designs.linear import Linear
from leastwise.fitters.fitter import Fitter
from leastwise.fitters.scoring import Errors, Losses, errors_in_own_units, score_functions, twice
from leastwise.formula import spell
from leastwise.formula.terms import SmoothTerm
from leastwise.inference.diagnosis import perfect_classifiers
from leastwise.inference.glm import separation_warning
from leastwise.inference.ols import Inferred
from leastwise.inference.records import Effect
from leastwise.results.record import Candidate, Choice
from leastwise.routes.result import Details, Result, Status, candidates, finite
from leastwise.runtime.arrays import group_sums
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
    function, reported = fit.fitter.function(fit.validated.estimate)
    losses = cache(partial(_losses, fit, plain, function))
    return Result(
        plain.dataset,
        fit.spec,
        Choice("smooth", None, None, None, reported[1:], float(reported[0])),
        function,
        Status(
            None if rivals or not fit.fitter.is_glm else _separation(plain),
            None if fit.fitter.converged else NOT_CONVERGED,
            perfect_classifiers(rivals.estimate) if rivals else [],
        ),
        fit.validated.splits,
        losses,
        partial(_errors_in_own_units, fit, function),
        lambda: _details(fit, rivals, losses()),
        plain.events,
        plain.has_classes,
        repeated="the search" if rivals else "the smoothing",
        plain_loss=fit.plain_loss if rivals else None,
    )


def _separation(plain: Fitter) -> str | None:
    """If the terms outside `s` have no finite optimum, then nor has the whole model."""
    if not plain.spec.terms or not plain.can_fit(method := MLE()):
        return None
    (grid,) = method.grids(plain.whole(method), plain.settings)
    estimate = plain.estimate(grid, 0)
    return separation_warning(estimate, grid, is_smooth=True) if estimate.separated else None


def _losses(fit: SmoothFit, plain: Fitter, function: Linear) -> Losses:
    validated = fit.validated
    null = plain.null_losses(fit.fitter.unpenalised.fold, validated.splits)
    if not fit.fitter.is_glm:
        return Losses(twice(validated.estimate.loss(validated.estimate.sums)), twice(validated.deviances), null)
    score = partial(score_functions, plain.dataset, fit.spec)
    whole = score([(function, plain.dataset.fitted)])
    training = np.append(whole.deviances, whole.squares) / whole.weights
    if not validated.tests:
        return Losses(training, np.empty((0, 2)), null)
    tested = score(validated.tests)
    return Losses(training, np.column_stack([tested.deviances, tested.squares]), null, tested.ranking.auc())


def _errors_in_own_units(fit: SmoothFit, function: Linear) -> Errors:
    fitter, validated, spec, *_ = fit
    dataset, sample = fitter.dataset, fitter.sample
    if not sample.complete:
        return errors_in_own_units(dataset, spec, function, [each for each, _ in validated.tests], validated.splits)
    target = in_own_units(spec.outcome, sample.target)
    training, held_out = (
        sample.weights * np.square(target - in_own_units(spec.outcome, fitted + sample.offsets))
        for fitted in (fitter.fitted_values(validated.estimate), validated.predictions)
    )
    tests = [sample.in_cells(split.test) for split in validated.splits]
    weights = np.array([sample.weights[tested].sum() for tested in tests])
    moved = target - np.median(target)
    sums = [group_sums(sample.cells, sample.weights * moved**power, dataset.partition.cells) for power in range(3)]
    baseline = mean_losses(np.array(sums), validated.splits or [Split(dataset.fitted, dataset.fitted)]).sum()
    losses = np.array([held_out[tested].sum() for tested in tests])[:, None]
    weight = sample.weights.sum()
    return Errors(training.sum() / weight, losses, weights, baseline / (weights.sum() or weight))


def _details(fit: SmoothFit, rivals: Selection | None, losses: Losses) -> Details:
    fitter, validated, spec, unvalidated, _ = fit
    sample, smooth = fitter.sample, validated.estimate
    coef, reported = fitter.coefficients(smooth)
    path = Path(np.arange(len(coef)), coef[:, None])
    estimate = replace(fitter.unpenalised, path=path, coef=reported[1:, None])

    notes = [f"{unvalidated} So there is no held-out error."] if unvalidated else []
    if not sample.complete:
        chosen = "terms and their smoothing were" if rivals else "smoothing was"
        notes.append(f"The {chosen} chosen on a sample of {sample.rows:,} rows, and then fitted to all.")

    deviance, squares = map(finite, losses.validated)
    figures = squares, finite(losses.standard_error), deviance if fitter.is_glm else None
    own = Candidate("smooth", None, None, None, round(float(smooth.fit.dof.sum())), *figures)

    tested = ~np.isnan(validated.predictions) & (spec.family.link.limits[1] > 1)  # a chance has no interval
    predicted = spec.family.mean((validated.predictions + sample.offsets)[tested])
    terms = {
        SmoothTerm(tuple(sample.variables[place] for place in term)): size for term, size in smooth.sizes().items()
    }
    return Details(
        estimate,
        estimate.fold.columns.names,
        estimate.fold.rows,
        Inferred(NO_INFERENCE.format(spec.family.unpenalised), {}),
        HeldOut(sample.target[tested], predicted, sample.true_weights[tested]),
        [*candidates(rivals.curves if rivals else ()), own],
        notes,
        other_effects=[Effect(spell(term, fitter.dataset.encoder.types), size, None) for term, size in terms.items()],
    )
