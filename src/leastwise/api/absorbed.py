"""The model of an absorbed fit, and of OLS whose large categories were absorbed on the way."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from leastwise.api.assembly import function_of, particulars_of
from leastwise.api.job import Job, Statement
from leastwise.api.large import report_levels
from leastwise.api.model import Model
from leastwise.api.notes import Particulars, count, data_notes, validation_words
from leastwise.api.pipeline import new_fitter
from leastwise.api.plain_account import inference_notes
from leastwise.data.dataset import Dataset
from leastwise.data.partition import listed_cells
from leastwise.designs.columns import LEVEL
from leastwise.designs.linear import Linear
from leastwise.errors import ConvergenceWarning, listing, warn
from leastwise.fitters.absorbed.fit import AbsorbedFit
from leastwise.fitters.method import pooled, standard_error
from leastwise.fitters.scoring import rmse_metrics
from leastwise.formula import spell_term
from leastwise.inference.absorbed import AbsorbedInference
from leastwise.inference.diagnosis import overfit_warnings, rank_notes, unestimated, validation_notes
from leastwise.inference.effects import term_effects
from leastwise.inference.estimability import null_vector, undetermined
from leastwise.inference.intervals import error_quantiles
from leastwise.inference.records import Effect, Inference
from leastwise.inference.variables import VariableEffects
from leastwise.inference.verdict import is_steady
from leastwise.results.fitted import Explanation
from leastwise.results.prediction import Predictor
from leastwise.results.record import Absorbed, Account, Candidate, Choice
from leastwise.runtime.threads import serial_blas
from leastwise.selection.methods import OLS

NOT_CONVERGED = "The absorbed effects did not converge, so the estimates are not exact. Absorb fewer categories."


def absorbed_model(dataset: Dataset, statement: Statement, method: OLS, call: str, job: Job) -> Model:
    spec, are_reported = statement.spec, statement.written is not None
    fold = new_fitter(dataset, spec, job.options.settings).whole(method)
    with serial_blas():
        fit = AbsorbedFit(dataset, spec, fold, method.clusters, prunes=not are_reported)
        function, inferring = (
            function_of(fit.function(), statement, dataset, job.source),
            AbsorbedInference(fit, method, are_reported),
        )
        function.undetermined = undetermined(_null_function(fit))
        warnings = [] if fit.within.system.converged else [NOT_CONVERGED]
        for warning in warnings:
            warn(warning, ConvergenceWarning)
        predictor = Predictor(function, dataset.encoder.evaluator.functions)
        own_units = fit.errors_in_own_units if fit.is_transformed else None
        account = _account(
            fit, inferring, particulars_of(dataset, spec, statement, call, job, predictor, warnings, own_units)
        )
        choice = Choice("ols", None, None, None, fit.estimate.coef[:, 0], float(fit.estimate.intercept[0]))
        if statement.written is not None:
            report_levels(statement.written, inferring, account, choice)
        others = replace(fit.estimate, fold=fold)
        variables = VariableEffects(function.linear, account.term_effects, others, dataset.kept, False, True)
    selector = dataset.rows("")[1]
    if fit.panel.singletons or fit.panel.unplaced:
        rule = partial(listed_cells, fit.panel.cells)
        selector = replace(selector, assignment=replace(dataset.partition, rule=rule, test_rule=None, columns=()))
    return Model(function, choice, Explanation(account, variables), predictor.functions, job.source, selector)


def _null_function(fit: AbsorbedFit) -> Linear:
    within = fit.within
    vector = null_vector(within.fold, within.solution)
    absorbed = within.is_absorbed[:-1] & (fit.base.columns.role == LEVEL)
    vector[absorbed] = np.random.default_rng(1).uniform(1, 2, np.count_nonzero(absorbed))
    by_term = within.by_term(within.null - within.effects[:, :-1] @ vector)
    means = [shares @ own for own, shares in by_term]
    centred = [(own - mean, shares) for (own, shares), mean in zip(by_term, means, strict=True)]
    return fit.with_levels(fit.base.transform.function(vector, sum(means)), centred)


def _account(fit: AbsorbedFit, inferring: AbsorbedInference, particulars: Particulars) -> Account:
    dataset, estimate, within, columns = fit.dataset, fit.estimate, fit.within, fit.base.columns
    losses, _, held_out = fit.validation
    baselines, weights = fit.baselines() if fit.splits else (np.empty(0), np.empty(0))
    loss, error = (float(figure(losses[:, None], weights)[0]) for figure in (pooled, standard_error))
    baseline = baselines.sum() / weights.sum() if fit.splits else within.spread
    metrics = rmse_metrics(float(estimate.loss[0]), within.spread, loss, baseline) | particulars.metrics
    (found, further, remarks), overfit = inferring.infer(), overfit_warnings(metrics)
    names = [spell_term(term, dataset.encoder.types if inferring.are_reported else None) for term in fit.spec.absorbed]
    gave_way = [place for place in fit.base.active.tolist() if within.is_absorbed[place]]
    notes = [*particulars.warnings, *particulars.notes, *data_notes(columns), *_notes(fit, names, gave_way)]
    notes += [*rank_notes(estimate), *overfit, *validation_notes(dataset, fit.spec), *remarks]
    effects = term_effects(replace(estimate, fold=fit.base))
    for term, (own, shares) in zip(fit.spec.absorbed, fit.effects, strict=True):
        effects.append(
            Effect(spell_term(term, dataset.encoder.types), float(shares @ (own - shares @ own) ** 2) ** 0.5, None)
        )
    if isinstance(found, Inference):
        found.spread = _spread(fit, inferring, found)
    scored = (figure if math.isfinite(figure) else None for figure in (loss, error))
    return Account(
        formula=particulars.formula,
        call=particulars.call,
        validation=validation_words(dataset.partition, len(fit.splits)),
        has_intercept=inferring.are_reported,
        terms=columns.names,
        metrics={"rows": within.fold.rows, **metrics, **further},
        notes=notes + inference_notes(found, within.spread, True),
        path=[
            Candidate(
                "ols", None, None, None, len(within.solution.kept) + inferring.level_dof - 1, next(scored), next(scored)
            )
        ],
        term_effects=sorted((effect for effect in effects if effect.size), key=lambda effect: -effect.size),
        trail=None,
        trace=None,
        inference=None if isinstance(found, str) else found,
        why_no_inference=found if isinstance(found, str) else None,
        warnings=[*particulars.warnings, *overfit],
        steady_gain=is_steady(losses, baselines),
        error_quantiles=None if isinstance(found, Inference) and len(names) == 1 else error_quantiles(held_out),
        unestimated=sorted([*gave_way, *unestimated(estimate)]),
        absorbed=list(_records(fit, names, inferring.sizes)),
        weights=particulars.weights,
    )


def _records(fit: AbsorbedFit, names: list[str], sizes: list[int]) -> Iterator[Absorbed]:
    for name, size, term, levels, (_, shares) in zip(
        names, sizes, fit.panel.terms, fit.levels, fit.effects, strict=True
    ):
        yield Absorbed(name, size, term.labels(levels if size == len(levels) else list(compress(levels, shares))))


def _notes(fit: AbsorbedFit, names: list[str], gave_way: list[int]) -> Iterator[str]:
    if fit.panel.unplaced:
        yield f"Left out {count(fit.panel.unplaced, 'row')} with gaps in {listing(names)}."
    if fit.panel.singletons:
        yield f"Left out {count(fit.panel.singletons, 'row')} alone in a level (singletons), as they fit exactly."
    if gave_way:
        columns = listing([fit.base.columns.names[place] for place in gave_way], 20)
        which = f"it never varies within the levels of {names[0]}" if len(names) == 1 else f"{listing(names)} absorb it"
        yield f"No estimate, as {which}: {columns}."


def _spread(fit: AbsorbedFit, inferring: AbsorbedInference, inference: Inference) -> Linear:
    """With one category, a fitted mean also has the variance of its level's own. With more, that part is unknown."""
    if len(fit.spec.absorbed) > 1:
        return inference.spread
    within, root = fit.within, inferring.root
    factor = (
        root * (inference.residual_variance / within.fold.weight) ** 0.5
        if inferring.robust is None
        else root @ inferring.robust.factor
    )
    function = fit.base.transform.function(np.pad(factor, ((0, 0), (0, 1))), 0.0)
    own = np.column_stack(
        [within.effects[:, :-1] @ -factor, np.sqrt(inference.residual_variance * within.system.inverse)]
    )
    return fit.with_levels(function, within.by_term(own))
