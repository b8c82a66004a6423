"""Ridge regression with its penalty chosen by leave-one-out or by folds."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import _raise_for_params, _routing_enabled, process_routing

from leastwise.errors import OptionError, warn
from leastwise.fitting.arrays import Objective, Trial
from leastwise.runtime.arrays import Floats
from leastwise.selection.methods import Splits
from leastwise.sklearn.base import Adapter, Line, report_doubts, validates_parameters
from leastwise.sklearn.folds import Round, rounds
from leastwise.sklearn.inputs import Inputs, checked, non_negative
from leastwise.sklearn.ridge import Ridge

Metadata = Mapping[str, Any]

LEAST_VARIANCE_SHARE = 1e-6
"""Below this share of its mean square, a fold's target is nearly constant, and R² is left to the scorer's rules."""


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer be called on predictions that have already been made."""

    def predict(self, X: Floats) -> Floats:
        return X


class RidgeCV(Adapter, linear_model.RidgeCV):
    """`Ridge`, with `alpha_` chosen by validation. `gcv_mode` has no effect.

    With `cv=None` the choice is by leave-one-out, and the default score is minus the mean of w r^2. With folds it is
    the mean of the folds' scores, which by default are R².
    """

    alpha_: float | Floats
    best_score_: float | Floats
    cv_results_: np.ndarray

    @validates_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        _raise_for_params(params, self, "fit")
        inputs = checked(self, X, y, sample_weight, least_rows=2)
        alphas, objective = non_negative(self.alphas, "alphas"), Objective(self.fit_intercept, summed=True)
        splitter = None if self.cv is None else check_cv(self.cv)
        for_scorer, for_splitter = self._route(inputs, params)
        if splitter is None:
            lines = self._leave_one_out(inputs, objective, alphas, for_scorer)
        else:
            lines = self._by_folds(inputs, objective, alphas, rounds(splitter, inputs, for_splitter), for_scorer)
        self._keep(inputs, lines, flat=len(lines) == 1)
        return self

    def _route(self, inputs: Inputs, params: Metadata) -> tuple[Metadata, Metadata]:
        """The keyword arguments of the scorer and of the splitter."""
        weights = {} if inputs.weights is None else {"sample_weight": inputs.weights}
        if _routing_enabled():
            routed = process_routing(self, "fit", **weights, **params)
            return routed.scorer.score, routed.splitter.split
        if weights and self.cv is not None and not _takes_weights(get_scorer(self.scoring or "r2")):
            warn(f"scoring={self.scoring!r} takes no sample_weight, so the folds are scored without it.")
            return {}, {}
        return weights, {}

    def _leave_one_out(self, inputs: Inputs, objective: Objective, alphas: Floats, metadata: Metadata) -> list[Line]:
        if not alphas.all():
            raise OptionError("With cv=None, alphas must be above 0. Leave out 0, or give a number of folds.")
        trials = [target.trial(alphas, 0.0) for target in inputs.read(objective, "loo", wants_gram=True)]
        apart = self.alpha_per_target and len(trials) > 1
        if self.scoring is not None or self.store_cv_results:
            by_row = np.stack([_residuals(inputs, objective, alphas, *each) for each in enumerate(trials)], axis=1)
        if self.scoring is None:
            scores = -np.array([trial.total_squares() for trial in trials]) / inputs.rows
            scores = scores if apart else scores.mean(axis=0, keepdims=True)
            if self.store_cv_results:
                by_row = np.square(by_row) * (1.0 if inputs.weights is None else inputs.weights[:, None, None])
        else:
            by_row, scorer = inputs.targets[:, :, None] - by_row, get_scorer(self.scoring)
            parts = zip(by_row.swapaxes(0, 1), inputs.targets.T, strict=True) if apart else [(by_row, inputs.y)]
            scores = np.array(
                [
                    [scorer(_Predictions(), own.reshape(y.shape), y, **metadata) for own in np.moveaxis(part, -1, 0)]
                    for part, y in parts
                ]
            )
        if self.store_cv_results:
            self.cv_results_ = by_row.reshape(*inputs.y.shape, -1).astype(inputs.dtype, copy=False)
        places = _best(scores)
        best = scores[range(len(places)), places]
        self.alpha_, self.best_score_ = (alphas[places], best) if apart else (float(alphas[places[0]]), best[0])
        return [Line.of(trial.answer(places[place * apart])) for place, trial in enumerate(trials)]

    def _by_folds(
        self, inputs: Inputs, objective: Objective, alphas: Floats, plan: Iterator[Round], metadata: Metadata
    ) -> list[Line]:
        for option in ("store_cv_results", "alpha_per_target"):
            if getattr(self, option):
                raise OptionError(f"{option}=True belongs to leave-one-out. Use it with cv=None.")
        scores: list[Any] = []
        on_all_rows: list[Trial] = []
        same_weights = set(metadata) == (set() if inputs.weights is None else {"sample_weight"})
        for each in plan:
            trials = [target.trial(alphas, 0.0) for target in each.read(objective)]
            report_doubts(doubt for trial in trials for doubt in trial.doubts)
            quick = _scores_from_moments(self.scoring or "r2", trials) if same_weights else None
            scores.extend(self._scores_from_rows(inputs, each, trials, alphas, metadata) if quick is None else quick)
            on_all_rows = trials if each.taken is None else on_all_rows
        means = np.mean(scores, axis=0)
        place = int(_best(means))
        self.alpha_, self.best_score_ = alphas[place], means[place]
        if on_all_rows:
            return [Line.of(trial.answer(place)) for trial in on_all_rows]
        return [Line.of(target.trial(alphas[[place]], 0.0).answer(0)) for target in inputs.read(objective)]

    def _scores_from_rows(
        self, inputs: Inputs, each: Round, trials: Sequence[Trial], alphas: Floats, metadata: Metadata
    ) -> Iterator[list[float]]:
        """For each split, the scorer's verdict on a fitted `Ridge` for each alpha."""
        scorer = get_scorer(self.scoring or "r2")
        for split, rows in enumerate(each.tests()):
            test, lines = inputs.take(rows), [trial.lines(split) for trial in trials]
            own = {name: _on_rows(value, rows, inputs.rows) for name, value in metadata.items()}
            scores = []
            for place, alpha in enumerate(alphas):
                model = Ridge(alpha, fit_intercept=self.fit_intercept)
                model._keep(test, [Line(line[1:, place], line[0, place], 1) for line in lines], flat=len(lines) == 1)
                model.n_features_in_ = self.n_features_in_
                scores.append(scorer(model, test.X, test.y, **own))
            yield scores


def _scores_from_moments(scoring: Any, trials: Sequence[Trial]) -> Floats | None:
    """By split and alpha, for the scores that squared errors determine. Targets count alike."""
    errors = np.array([trial.mean_squares() for trial in trials])
    if scoring == "neg_mean_squared_error":
        return -errors.mean(axis=0)
    if scoring == "neg_root_mean_squared_error":
        return -np.sqrt(errors).mean(axis=0)
    if scoring == "r2":
        variances, squares = np.stack([trial.target.held_out_squares() for trial in trials], axis=1)
        if (variances > LEAST_VARIANCE_SHARE * squares).all():
            return 1 - (errors / variances[:, :, None]).mean(axis=0)
    return None


def _residuals(inputs: Inputs, objective: Objective, alphas: Floats, column: int, trial: Trial) -> Floats:
    """Every row's leave-one-out residual, by alpha. Rows that the closed form leaves are predicted from a fit."""
    residuals = trial.residuals_left_out(inputs.rows)
    for row in np.flatnonzero(np.isnan(residuals[:, 0])):
        if inputs.weights is not None and not inputs.weights[row]:
            lines = trial.lines()
        else:
            alone = Inputs(inputs.X, inputs.targets[:, column], inputs.weights, inputs.owner)
            split = Splits([(np.arange(inputs.rows) != row, [row])], inputs.rows)
            lines = next(alone.read(objective, split)).trial(alphas, 0.0).lines(0)
        residuals[row] = inputs.targets[row, column] - lines[0] - (inputs.X[[row]] @ lines[1:])[0]
    return residuals


def _best(scores: Floats) -> Any:
    """The first place of the highest score along the last axis. An undefined score loses."""
    return np.where(np.isnan(scores), -np.inf, scores).argmax(axis=-1)


def _on_rows(value: Any, rows: np.ndarray, count: int) -> Any:
    """Metadata with a value for each row is cut down with the rows."""
    return np.asarray(value)[rows] if np.shape(value)[:1] == (count,) else value


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):
        return scorer._accept_sample_weight()
    return "sample_weight" in inspect.signature(scorer).parameters
