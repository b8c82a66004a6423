"""The lasso and the elastic net, with a given penalty or one chosen by cross-validation."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import _raise_for_params, _routing_enabled, process_routing

from leastwise.errors import OptionError
from leastwise.fitting.arrays import Objective, Target, Trial
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.base import Adapter, Line, report_doubts, validates_parameters
from leastwise.sklearn.folds import rounds
from leastwise.sklearn.inputs import checked, non_negative

LEAST_TOP = 1e-15
"""scikit-learn's grid is this value throughout when no column is related to the target."""


class ElasticNet(Adapter, linear_model.ElasticNet):
    """Minimises sum(w r^2) / (2 sum(w)) + alpha * (l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b^2) / 2).

    It is always solved to optimality, so `tol`, `max_iter`, `precompute`, `selection`, `random_state`, `warm_start`,
    `copy_X` and `check_input` have no effect. `n_iter_` counts solves, and not sweeps.
    """

    @validates_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        inputs, alphas = checked(self, X, y, sample_weight), np.array([self.alpha], np.float64)
        lines, gaps = [], []
        for target in inputs.read(Objective(self.fit_intercept, self.positive)):
            answer = target.trial(alphas, self.l1_ratio).answer(0)
            lines.append(Line.of(answer))
            gaps.append(answer.duality_gap())
        self._keep(inputs, lines, flat=len(lines) == 1)
        self.dual_gap_ = inputs.dtype(gaps[0] if len(lines) == 1 else gaps)
        self.n_iter_ = lines[0].solves if len(lines) == 1 else [line.solves for line in lines]
        return self


class Lasso(ElasticNet, linear_model.Lasso):
    """Minimises sum(w r^2) / (2 sum(w)) + alpha * sum(|b|). In all else it is `ElasticNet`."""


class _Validated(Adapter):
    """Chooses the setting whose folds have the least plain mean of their mean squared errors."""

    alphas: Any
    cv: Any
    eps: float
    positive: bool

    def _fit(self, X: Any, y: Any, sample_weight: Any, metadata: Mapping[str, Any], l1_ratios: Floats) -> int:
        """Gives the place of the best ratio."""
        _raise_for_params(metadata, self, "fit")
        inputs, splitter = checked(self, X, y, sample_weight, one_target=True), check_cv(self.cv)
        if _routing_enabled():
            metadata = process_routing(self, "fit", sample_weight=sample_weight, **metadata).splitter.split
        objective = Objective(self.fit_intercept, self.positive)
        grids: Floats | None = None
        on_all_rows: list[Trial] = []
        errors = []
        for each in rounds(splitter, inputs, metadata):
            (target,) = each.read(objective)
            if grids is None:
                grids = self._grids(target if each.taken is None else next(inputs.read(objective)), l1_ratios)
            trials = [target.trial(alphas, ratio) for alphas, ratio in zip(grids, l1_ratios, strict=True)]
            report_doubts(doubt for trial in trials for doubt in trial.doubts)
            errors.append([trial.mean_squares() for trial in trials])
            on_all_rows = trials if each.taken is None else on_all_rows
        assert grids is not None
        path = np.concatenate(errors, axis=1)  # by ratio, split and alpha
        best, place = map(int, np.unravel_index(path.mean(axis=1).argmin(), grids.shape))
        self.mse_path_, self.alpha_ = np.squeeze(path.transpose(0, 2, 1)), grids[best, place]
        self.alphas_ = grids if len(grids) > 1 and isinstance(self.alphas, Integral) else grids[0]
        if on_all_rows:
            answer = on_all_rows[best].answer(place)
        else:
            answer = next(inputs.read(objective)).trial(grids[best, [place]], l1_ratios[best]).answer(0)
        self._keep(inputs, [Line.of(answer)], flat=True)
        self.dual_gap_, self.n_iter_ = inputs.dtype(answer.duality_gap()), answer.solves
        return best

    def _grids(self, target: Target, l1_ratios: Floats) -> Floats:
        """Descending alphas for each ratio."""
        if not isinstance(self.alphas, Integral):
            return np.tile(-np.sort(-non_negative(self.alphas, "alphas")), (len(l1_ratios), 1))
        if not l1_ratios.all():
            raise OptionError("With l1_ratio=0 no alpha removes every column, so no grid follows. Give the alphas.")
        tops = target.top_alpha() / l1_ratios[:, None]
        return np.where(tops > LEAST_TOP, tops * self.eps ** np.linspace(0, 1, int(self.alphas)), LEAST_TOP)


class LassoCV(_Validated, linear_model.LassoCV):
    """`Lasso`, with `alpha_` chosen by cross-validation. All the folds of a K-fold come from one pass over X.

    `tol`, `max_iter`, `precompute`, `selection`, `random_state`, `copy_X`, `n_jobs` and `verbose` have no effect.
    """

    @validates_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        self._fit(X, y, sample_weight, params, np.ones(1))
        return self


class ElasticNetCV(_Validated, linear_model.ElasticNetCV):
    """`ElasticNet`, with `alpha_` and `l1_ratio_` chosen by cross-validation. In all else it is `LassoCV`."""

    @validates_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        l1_ratios = non_negative(self.l1_ratio, "l1_ratio")
        self.l1_ratio_ = l1_ratios[self._fit(X, y, sample_weight, params, l1_ratios)]
        return self
