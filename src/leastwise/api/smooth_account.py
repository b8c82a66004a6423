"""What describes a smooth or found model."""

import math
from dataclasses import replace

import numpy as np

from leastwise.api.notes import data_notes, validation_words
from leastwise.fitters.family import Gaussian
from leastwise.fitters.method import standard_error
from leastwise.formula import spell
from leastwise.formula.terms import SmoothTerm
from leastwise.inference.diagnosis import rank_notes, validation_notes
from leastwise.inference.effects import term_effects
from leastwise.inference.records import Effect
from leastwise.results.record import Account, Candidate
from leastwise.selection.smooth import SmoothSelection
from leastwise.solvers.problem import Path

NO_INFERENCE = (
    "The smooth method shrinks its terms on purpose, so the usual standard errors and p-values would mislead. "
    'model.curve gives a band for each curve. For tests, fit "ols" with spline terms.'
)


def smooth_account(
    selection: SmoothSelection,
    formula: str,
    call: str,
    notes: list[str],
    tried: list[Candidate],
    test_rmse: float | None,
) -> Account:
    """`tried` are the plain candidates that a search was set against."""
    fitter, estimate, held_out = selection.fitter, selection.validated.estimate, selection.validated.loss
    dataset, fold, train = fitter.dataset, fitter.unpenalised.fold, estimate.loss(estimate.sums)
    variance = fold.problem.spread
    baseline = dataset.baseline(fitter.target, selection.splits) if selection.splits else variance
    metrics = Gaussian().metrics(train, variance, held_out, baseline) | {"test_rmse": test_rmse}
    if selection.plain is not None:
        metrics["plain_rmse"] = math.sqrt(selection.plain_loss) if selection.splits else None

    notes = [*notes, *data_notes(fold.columns), *rank_notes(fitter.unpenalised)]
    if not fitter.sample.complete:
        chosen = "terms and their smoothing were" if selection.plain else "smoothing was"
        notes.append(f"The {chosen} chosen on a sample of {fitter.sample.rows:,} rows, and then fitted to all.")
    notes += validation_notes(dataset, selection.spec, baseline, math.sqrt(train), metrics["cv_rmse"] or test_rmse)
    error = standard_error(*selection.losses(np.asarray)[1:])[0] if len(selection.splits) > 1 else math.nan
    loss, error = (float(figure) if math.isfinite(figure) else None for figure in (held_out, error))
    return Account(
        formula=formula,
        call=call,
        validation=_validation(selection),
        has_intercept=True,
        terms=fold.columns.names,
        metrics={"rows": fold.rows, **metrics},
        notes=notes,
        path=[*tried, Candidate("smooth", None, None, None, round(float(estimate.fit.dof.sum())), loss, error)],
        effects=(effects := _effects(selection)),
        term_effects=effects,
        trail=None,
        trace=None,
        inference=None,
        why_no_inference=NO_INFERENCE,
    )


def _validation(selection: SmoothSelection) -> str | None:
    dataset, splits = selection.fitter.dataset, selection.splits
    step = "the search" if selection.plain else "the smoothing"
    if len(splits) != 1:
        words = validation_words(dataset.partition, len(splits))
        return words and f"{words}, repeating {step} in each"
    rows, column = int(dataset.storage.counts[list(splits[0].test)].sum()), "".join(dataset.partition.columns)
    which = {"time": f"the latest {rows:,} rows by {column}", "groups": f"{rows:,} rows in whole groups of {column}"}
    return f"validation on {which.get(dataset.partition.scheme, f'{rows:,} rows')} kept out of {step}"


def _effects(selection: SmoothSelection) -> list[Effect]:
    fitter, estimate = selection.fitter, selection.validated.estimate
    variables, types = fitter.sample.variables, fitter.dataset.encoder.types
    effects = [
        Effect(spell(SmoothTerm(tuple(variables[place] for place in term)), types), size, None)
        for term, size in estimate.sizes().items()
    ]
    coef, reported = fitter.coefficients(estimate)
    unpenalised = replace(fitter.unpenalised, path=Path(np.arange(len(coef)), coef[:, None]), coef=reported[1:, None])
    return sorted(effects + term_effects(unpenalised), key=lambda effect: -effect.size)
