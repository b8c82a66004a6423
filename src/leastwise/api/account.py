"""The one builder of what describes a model: its metrics, notes, warnings and effects, from a `Result` alone."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from leastwise.api.notes import data_notes, validation_words
from leastwise.designs.linear import Linear
from leastwise.designs.spec import Spec
from leastwise.effects.rows import Rows
from leastwise.effects.sizes import VariableEffects
from leastwise.fitters.method import pooled
from leastwise.fitters.scoring import Losses, Metrics
from leastwise.inference.diagnosis import overfit_warnings, rank_notes, validation_notes
from leastwise.inference.effects import term_effects, term_means
from leastwise.inference.intervals import error_quantiles
from leastwise.inference.records import Effect, Spread
from leastwise.inference.spread import spread_note
from leastwise.inference.unseen import unseen_levels
from leastwise.inference.verdict import is_steady
from leastwise.results.classes import pooled_effects
from leastwise.results.effects import TrainingRows
from leastwise.results.fitted import Description
from leastwise.results.record import FitSummary
from leastwise.routes.result import Details, Result, finite


def describe_fit(
    result: Result,
    formula: str,
    call: str,
    warnings: Sequence[str],
    notes: Sequence[str],
    further: Metrics,
    weights: str | None,
    standardized: bool,
    spreads: list[Spread],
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
        unseen, at_unseen = unseen_levels(dataset, result.spec, result.predictors, metrics)
        overfit = overfit_warnings(metrics, family)
        held_out = details.held_out() if details.held_out and family.has_intervals else None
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
                *map(spread_note, spreads[:1]),
            ],
            path=details.path,
            term_effects=_term_effects(details),
            trail=details.trail,
            trace=estimate.path.trace,
            inference=None if isinstance(found, str) else found,
            why_no_inference=found if isinstance(found, str) else None,
            warnings=[*warnings, *overfit],
            steady_gain=is_steady(losses.held_out[:, 0], losses.null.held_out[:, 0]),
            held_out_rows=dataset.tested_rows(result.splits),
            error_quantiles=None if held_out is None else error_quantiles(held_out, family),
            unestimated=details.unestimated,
            absorbed=details.absorbed,
            weights=weights,
            standardized=standardized,
            ridge=details.ridge,
            unseen=unseen,
            spreads=spreads,
            decisions=losses.scores.decisions.tolist() if losses.scores and result.has_classes else [],
        )
        if not result.classes:
            return _described(result, result.spec, result.function, details, account)
        classes = []
        for place, ((choice, function), own) in enumerate(zip(result.classes, details.classes, strict=True)):
            spec = replace(result.spec, targets=(msgspec.structs.replace(result.spec.outcome, chosen=place),))
            inference = None if isinstance(own.inferred.found, str) else own.inferred.found
            own_account = msgspec.structs.replace(account, term_effects=_term_effects(own), inference=inference)
            classes.append((choice, _described(result, spec, function, own, own_account)))
        account.term_effects = pooled_effects([each.account.term_effects for _, each in classes], Effect)
        return Description(account, None, None, classes)


def _term_effects(details: Details) -> list[Effect]:
    return sorted([*details.other_effects, *term_effects(details.estimate)], key=lambda effect: -effect.size)


def _described(result: Result, spec: Spec, function: Linear, details: Details, account: FitSummary) -> Description:
    """For one predictor. It holds on to the kept rows, and to nothing larger."""
    dataset = result.dataset
    estimate = details.estimate
    keeps_all = dataset.kept is not None and dataset.kept.table.rows == details.rows
    with_offset = msgspec.structs.replace(function, offset=spec.offset)
    by_rows = not details.has_working_weights
    variables = VariableEffects(with_offset, account.term_effects, estimate, dataset.kept, keeps_all, by_rows)
    rows = None
    if dataset.has_rows and (reservoir := dataset.storage.reservoir) is not None:
        is_fitted = None if result.cells is None else dataset.selector.fitted(result.cells)
        rows = partial(Rows.kept, reservoir, is_fitted, details.rows, spec, function, dataset.encoder.evaluator)
    return Description(account, variables, TrainingRows(rows, {} if spec.absorbed else term_means(estimate)))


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
        metrics["cv_auc"] = losses.scores and losses.scores.ranking.auc()
    if result.plain_loss is not None:
        metrics[f"plain_{family.error}"] = finite(result.plain_loss**family.error_power)
    return metrics
