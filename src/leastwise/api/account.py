"""The one builder of what describes a model: its metrics, notes, warnings and effects, from a `Result` alone."""

import math
from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np

from leastwise.api.notes import data_notes, validation_words
from leastwise.effects.rows import Rows
from leastwise.effects.sizes import VariableEffects
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.method import pooled
from leastwise.fitters.scoring import Losses, Metrics
from leastwise.inference.diagnosis import overfit_warnings, rank_notes, validation_notes
from leastwise.inference.effects import term_effects, term_means
from leastwise.inference.intervals import error_quantiles
from leastwise.inference.unseen import unseen_levels
from leastwise.inference.verdict import is_steady
from leastwise.results.effects import TrainingRows
from leastwise.results.fitted import Description
from leastwise.results.record import FitSummary
from leastwise.routes.result import Result, finite


def describe_fit(
    result: Result,
    formula: str,
    call: str,
    warnings: Sequence[str],
    notes: Sequence[str],
    further: Metrics,
    weights: str | None,
    standardized: bool,
) -> Description:
    """The `warnings`, `notes` and `further` metrics are those that had to be settled while the rows were at hand."""
    dataset = result.dataset
    family = result.spec.family
    with dataset.quiet_blas():
        details = result.details()
        losses = result.losses()
        estimate = details.estimate
        found, of_inference, remarks = details.inferred
        metrics = _loss_metrics(result, losses) | further
        unseen, at_unseen = unseen_levels(dataset, result.spec, result.function, metrics)
        overfit = overfit_warnings(metrics, family)
        effects = term_effects(estimate)
        account = FitSummary(
            formula=formula,
            call=call,
            validation=None if np.isnan(losses.validated[0]) else validation_words(result, len(losses.held_out)),
            has_intercept=details.has_intercept,
            terms=details.terms,
            metrics={"rows": details.rows, **metrics, **at_unseen, **of_inference},
            notes=[
                *warnings,
                *notes,
                *data_notes(estimate.fold.columns),
                *rank_notes(estimate),
                *details.notes,
                *overfit,
                *validation_notes(dataset, result.spec),
                *remarks,
            ],
            path=details.path,
            term_effects=sorted([*details.other_effects, *effects], key=lambda effect: -effect.size),
            trail=details.trail,
            trace=estimate.path.trace,
            inference=None if isinstance(found, str) else found,
            why_no_inference=found if isinstance(found, str) else None,
            warnings=[*warnings, *overfit],
            steady_gain=is_steady(losses.held_out[:, 0], losses.null.held_out[:, 0]),
            held_out_rows=dataset.tested_rows(result.splits),
            error_quantiles=error_quantiles(details.held_out()) if details.held_out and family.has_intervals else None,
            unestimated=details.unestimated,
            absorbed=details.absorbed,
            weights=weights,
            standardized=standardized,
            ridge=details.ridge,
            unseen=unseen,
        )
        keeps_all = dataset.kept is not None and dataset.kept.table.rows == details.rows
        function = msgspec.structs.replace(result.function, offset=result.spec.offset)
        by_rows = not details.has_working_weights
        variables = VariableEffects(function, account.term_effects, estimate, dataset.kept, keeps_all, by_rows)
        return Description(account, variables, _training(result, estimate, details.rows))


def _training(result: Result, estimate: Estimate, rows: int) -> TrainingRows:
    """It holds on to the kept rows, and to nothing larger."""
    dataset = result.dataset
    means = {} if result.spec.absorbed else term_means(estimate)
    if not dataset.has_rows or (reservoir := dataset.storage.reservoir) is None:
        return TrainingRows(None, means)
    is_fitted = None if result.cells is None else dataset.selector.fitted(result.cells)
    return TrainingRows(
        partial(Rows.kept, reservoir, is_fitted, rows, result.spec, result.function, dataset.encoder.evaluator), means
    )


def _loss_metrics(result: Result, losses: Losses) -> Metrics:
    family = result.spec.family
    null = losses.null
    baseline = pooled(null.held_out, null.weights) if len(null.weights) else null.training
    means = {"train": losses.training, "cv": losses.validated, "baseline": baseline}
    metrics: Metrics = {"r2": float(1 - losses.training[1] / null.spread) if null.spread else None}
    metrics |= {f"{rows}_rmse": finite(math.sqrt(squares)) for rows, (_, squares) in means.items()}
    if "deviance" in family.metrics:
        names = ("deviance", "cv_deviance", "baseline_deviance")
        metrics |= {name: finite(max(pair[0], 0.0)) for name, pair in zip(names, means.values(), strict=True)}
        metrics["base_rate"] = null.base_rate
    if "auc" in family.metrics:
        metrics["cv_auc"] = losses.auc
    if result.plain_loss is not None:
        metrics[f"plain_{family.error}"] = finite(result.plain_loss**family.error_power)
    return metrics
