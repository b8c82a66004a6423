"""What describes a smooth or found model."""

import math

from leastwise.api.notes import Particulars, data_notes, validation_words
from leastwise.api.plain_account import candidates
from leastwise.errors import warn
from leastwise.fitters.method import standard_error
from leastwise.formula import as_typed, spell
from leastwise.formula.terms import SmoothTerm
from leastwise.inference.diagnosis import overfit_warnings, rank_notes, validation_notes
from leastwise.inference.effects import term_effects
from leastwise.inference.glm import separation_warning
from leastwise.inference.intervals import error_quantiles
from leastwise.inference.records import Effect
from leastwise.inference.verdict import is_steady
from leastwise.results.record import Account, Candidate
from leastwise.selection.smooth import SmoothSelection

NO_INFERENCE = (
    "The smooth method shrinks its terms on purpose, so the usual standard errors and p-values would mislead. "
    'model.curve gives a band for each curve. For tests, fit "{}" with spline terms.'
)


def smooth_account(selection: SmoothSelection, particulars: Particulars) -> Account:
    fitter, estimate, held_out = selection.fitter, selection.validated.estimate, selection.validated.loss
    dataset, fold, splits = fitter.dataset, fitter.unpenalised.fold, selection.splits
    types, warnings = dataset.encoder.types, list(particulars.warnings)
    if selection.separated:
        warnings.append(separation_warning(*selection.separated, is_smooth=True))
        warn(warnings[-1])
    metrics, (baselines, weights) = selection.metrics() | particulars.metrics, selection.baselines()
    formula, tried = particulars.formula, []
    if selection.plain is not None:
        if fitter.is_glm:
            metrics["plain_deviance"] = float(selection.plain_loss) if splits else None
        else:
            metrics["plain_rmse"] = math.sqrt(selection.plain_loss) if splits else None
        terms = [as_typed(term, types) for term in selection.spec.smooths]
        terms += [f"offset({as_typed(selection.spec.offset, types)})"] if selection.spec.offset else []
        formula = f"{as_typed(selection.spec.outcome, types)} ~ {' + '.join(terms) or 1}"
        tried = [candidate for curve in selection.plain.curves for candidate in candidates(curve)]

    notes = [*warnings, *particulars.notes, *data_notes(fold.columns), *rank_notes(fitter.unpenalised)]
    if not fitter.sample.complete:
        chosen = "terms and their smoothing were" if selection.plain else "smoothing was"
        notes.append(f"The {chosen} chosen on a sample of {fitter.sample.rows:,} rows, and then fitted to all.")
    if selection.unvalidated:
        notes.append(f"{selection.unvalidated} So there is no held-out error.")
    overfit = overfit_warnings(metrics)
    notes += [*overfit, *validation_notes(dataset, selection.spec)]
    _, losses, sampled = selection.losses()
    error = standard_error(losses, sampled)[0]
    loss, error = (float(figure) if math.isfinite(figure) else None for figure in (held_out, error))
    squares, deviance = (metrics["cv_rmse"] and metrics["cv_rmse"] ** 2, loss) if fitter.is_glm else (loss, None)
    validation = _validation(selection)
    return Account(
        formula=formula,
        call=particulars.call,
        validation=validation and validation + (selection.null.scarce_events(splits) if selection.null else ""),
        has_intercept=True,
        terms=fold.columns.names,
        metrics={"rows": fold.rows, **metrics},
        notes=notes,
        path=[
            *tried,
            Candidate("smooth", None, None, None, round(float(estimate.fit.dof.sum())), squares, error, deviance),
        ],
        term_effects=_effects(selection),
        trail=None,
        trace=None,
        inference=None,
        why_no_inference=NO_INFERENCE.format(fitter.spec.family.unpenalised),
        warnings=[*warnings, *overfit],
        steady_gain=len(losses) != len(splits) or is_steady(losses[:, 0] / sampled * weights, baselines),
        held_out_rows=dataset.tested_rows(splits),
        error_quantiles=error_quantiles(selection.held_out()),
        weights=particulars.weights,
    )


def _validation(selection: SmoothSelection) -> str | None:
    dataset, splits = selection.fitter.dataset, selection.splits
    step = "the search" if selection.plain else "the smoothing"
    if len(splits) != 1:
        words = validation_words(dataset.partition, len(splits))
        return words and f"{words}, repeating {step} in each"
    rows, column = dataset.tested_rows(splits), "".join(dataset.partition.columns)
    which = {"time": f"the latest {rows:,} rows by {column}", "groups": f"{rows:,} rows in whole groups of {column}"}
    return f"validation on {which.get(dataset.partition.scheme, f'{rows:,} rows')} kept out of {step}"


def _effects(selection: SmoothSelection) -> list[Effect]:
    fitter, estimate = selection.fitter, selection.validated.estimate
    variables, types = fitter.sample.variables, fitter.dataset.encoder.types
    effects = [
        Effect(spell(SmoothTerm(tuple(variables[place] for place in term)), types), size, None)
        for term, size in estimate.sizes().items()
    ]
    return sorted(effects + term_effects(selection.unpenalised()), key=lambda effect: -effect.size)
