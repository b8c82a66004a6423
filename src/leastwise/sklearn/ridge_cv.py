"""Ridge regression with its penalty chosen by leave-one-out or by folds."""

from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MethodMapping, process_routing

from leastwise.data.dataset import FittedRows
from leastwise.data.schemes import Splits
from leastwise.errors import OptionError, warn
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.least_squares.fitter import LeastSquares
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.base import LinearRegressor, is_routing, parameters, router, takes, warn_if_unconverged
from leastwise.sklearn.fitting import Trial
from leastwise.sklearn.folds import Round, on_rows, rounds
from leastwise.sklearn.inputs import Inputs, checked, non_negative
from leastwise.sklearn.parameters import POSITIVE, SEVERAL, check_parameters
from leastwise.sklearn.ridge import Ridge

Metadata = Mapping[str, Any]

LEAST_VARIANCE_SHARE = 1e-6
"""Below this share of its mean square, a fold's target is nearly constant, and R² is left to the scorer's rules."""


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer be called on predictions that have already been made."""

    def predict(self, X: Floats) -> Floats:
        return X


@parameters
class RidgeCV(LinearRegressor):
    """`Ridge`, with `alpha_` chosen by validation. `gcv_mode` has no effect.

    With `cv=None` the choice is by leave-one-out, and the default score is minus the mean of w r^2. With folds it is
    the mean of the folds' scores, which by default are R².
    """

    alphas: Any = field(default=(0.1, 1.0, 10.0), kw_only=False)
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        check_parameters(self, alphas=POSITIVE | SEVERAL)
        inputs = checked(self, X, y, sample_weight, least_rows=2)
        alphas = non_negative(self.alphas, "alphas")
        for_scorer, for_splitter = self._route(inputs, params)
        if self.cv is None:
            estimate = self._leave_one_out(inputs, alphas, for_scorer)
        else:
            estimate = self._by_folds(inputs, alphas, rounds(check_cv(self.cv), inputs, for_splitter), for_scorer)
        self._keep_estimate(inputs, estimate)
        return self

    def get_metadata_routing(self) -> Any:
        scorer = get_scorer(self.scoring or "r2")
        if self.scoring is None and is_routing({}):
            scorer.set_score_request(sample_weight=True)
        return router(self).add(scorer=scorer, method_mapping=MethodMapping().add(caller="fit", callee="score"))

    def _route(self, inputs: Inputs, params: Metadata) -> tuple[Metadata, Metadata]:
        """The keyword arguments of the scorer and of the splitter."""
        weights = {} if inputs.weights is None else {"sample_weight": inputs.weights}
        if is_routing(params):
            routed = process_routing(self, "fit", **weights, **params)
            return routed.scorer.score, routed.splitter.split
        if weights and self.cv is not None and not takes(get_scorer(self.scoring or "r2"), "sample_weight"):
            warn(f"scoring={self.scoring!r} takes no sample_weight, so the folds are scored without it.")
            return {}, {}
        return weights, {}

    def _leave_one_out(self, inputs: Inputs, alphas: Floats, metadata: Metadata) -> Estimate:
        if not alphas.all():
            raise OptionError("With cv=None, alphas must be above 0. Leave out 0, or give a number of folds.")
        fitter = inputs.fitter("loo", summed_loss=True, need="gram")
        trial = Trial(fitter, alphas)
        apart = self.alpha_per_target and inputs.targets.shape[1] > 1
        if self.scoring is not None or self.store_cv_results:
            by_row = _left_out_residuals(inputs, fitter, trial)
        if self.scoring is None:
            scores = -trial.by_alpha(trial.curve.losses.sum(axis=0)) / inputs.rows
            if not apart:
                scores = scores.mean(axis=0, keepdims=True)
            if self.store_cv_results:
                by_row = np.square(by_row) * (1.0 if inputs.weights is None else inputs.weights[:, None, None])
        else:
            by_row = inputs.targets[:, :, None] - by_row
            scorer = get_scorer(self.scoring)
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
        self.alpha_: Any = alphas[places] if apart else float(alphas[places[0]])
        self.best_score_: Any = best if apart else best[0]
        return trial.estimate(places)

    def _by_folds(self, inputs: Inputs, alphas: Floats, plan: Iterator[Round], metadata: Metadata) -> Estimate:
        for option in ("store_cv_results", "alpha_per_target"):
            if getattr(self, option):
                raise OptionError(f"{option}=True belongs to leave-one-out. Use it with cv=None.")
        scores: list[Any] = []
        on_all_rows: Trial | None = None
        same_weights = set(metadata) == (set() if inputs.weights is None else {"sample_weight"})
        for each in plan:
            fitter = each.inputs.fitter(each.cv, summed_loss=True)
            trial = Trial(fitter, alphas)
            warn_if_unconverged(trial.curve.warnings)
            quick = _scores_from_moments(self.scoring or "r2", trial) if same_weights else None
            scores.extend(self._scores_from_rows(inputs, each, fitter, trial, metadata) if quick is None else quick)
            if each.taken is None:
                on_all_rows = trial
        means = np.mean(scores, axis=0)
        place = int(_best(means))
        self.alpha_ = alphas[place]
        self.best_score_ = means[place]
        if on_all_rows:
            return on_all_rows.estimate(place)
        return Trial(inputs.fitter(summed_loss=True), alphas[[place]]).estimate()

    def _scores_from_rows(
        self, inputs: Inputs, each: Round, fitter: LeastSquares, trial: Trial, metadata: Metadata
    ) -> Iterator[list[float]]:
        """For each split, the scorer's verdict on a fitted `Ridge` for each alpha."""
        scorer = get_scorer(self.scoring or "r2")
        for split, rows in zip(fitter.dataset.splits, each.tests(), strict=True):
            test = inputs.take(rows)
            lines = _lines(fitter, trial, split.train)
            own = on_rows(metadata, rows, inputs.rows)
            scores = []
            for place, alpha in enumerate(trial.grid.values[trial.places]):
                model = Ridge(alpha, fit_intercept=self.fit_intercept)
                model._keep(test, lines[1:, :, place], lines[0, :, place])
                model.n_features_in_ = self.n_features_in_
                scores.append(scorer(model, test.X, test.y, **own))
            yield scores


def _lines(fitter: LeastSquares, trial: Trial, cells: tuple[int, ...]) -> Floats:
    """The intercepts (row 0) and coefficients fitted to these cells, by target and alpha."""
    fold, path = fitter.solve(trial.grid, cells)
    return trial.by_alpha(fold.reported(path))


def _scores_from_moments(scoring: Any, trial: Trial) -> Floats | None:
    """By split and alpha, for the scores that squared errors determine. Targets count alike."""
    errors = trial.mean_squares()
    dataset = trial.fitter.dataset
    if scoring == "neg_mean_squared_error":
        return -errors.mean(axis=1)
    if scoring == "neg_root_mean_squared_error":
        return -np.sqrt(errors).mean(axis=1)
    if scoring == "r2":
        tests = [split.test for split in dataset.splits]
        weight, total, squares = np.stack([dataset.target_sums(y, tests) for y in trial.fitter.spec.targets], axis=2)
        variances = squares / weight - np.square(total / weight)
        if (variances > LEAST_VARIANCE_SHARE * squares / weight).all():
            return 1 - (errors / variances[:, :, None]).mean(axis=1)
    return None


def _left_out_residuals(inputs: Inputs, fitter: LeastSquares, trial: Trial) -> Floats:
    """By row, target and alpha. Rows that the closed form does not cover are predicted from a fit."""
    residuals = np.full((*inputs.targets.shape, len(trial.places)), np.nan)
    if (closed := fitter.closed_form(trial.grid)) is not None:

        def keep(rows: FittedRows) -> tuple[()]:
            own, refit = closed.residuals(rows)
            own[refit | ~rows.used] = np.nan
            residuals[rows.batch.start : rows.batch.start + rows.batch.rows] = own[:, trial.places].swapaxes(1, 2)
            return ()

        fitter.dataset.reduce(keep, "Leave-one-out", closed.width)
    for row in np.flatnonzero(np.isnan(residuals[:, 0, 0])):
        if inputs.weights is not None and not inputs.weights[row]:
            lines = _lines(fitter, trial, fitter.dataset.fitted)
        else:
            others = inputs.fitter(Splits([(np.arange(inputs.rows) != row, [row])], inputs.rows), summed_loss=True)
            lines = _lines(others, trial, others.dataset.splits[0].train)
        slopes = (inputs.X[[row]] @ lines[1:].reshape(len(lines) - 1, -1)).reshape(lines.shape[1:])
        residuals[row] = inputs.targets[row, :, None] - lines[0] - slopes
    return residuals


def _best(scores: Floats) -> Any:
    """The first place of the highest score along the last axis. An undefined score loses."""
    return np.where(np.isnan(scores), -np.inf, scores).argmax(axis=-1)
