"""The lasso and the elastic net, with a given penalty or one chosen by cross-validation."""

from collections.abc import Sequence
from dataclasses import field
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.linear_model import enet_path, lasso_path
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, process_routing

from leastwise.errors import OptionError
from leastwise.fitters.fitter import Fitter
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.base import LinearRegressor, is_routing, parameters, router, solves, warn_if_unconverged
from leastwise.sklearn.fitting import Trial, penalised
from leastwise.sklearn.folds import rounds
from leastwise.sklearn.inputs import Inputs, checked, non_negative
from leastwise.sklearn.parameters import SEVERAL, SHARE, check_parameters
from leastwise.solvers.elastic_net.duality import duality_gap
from leastwise.solvers.elastic_net.path import top_alpha
from leastwise.solvers.problem import Problem

LEAST_TOP = 1e-15
"""scikit-learn's grid is this value throughout when no column is related to the target."""


@parameters
class _Sparse(LinearRegressor):
    precompute: Any = False
    max_iter: int | None = 1000
    copy_X: bool = True
    tol: float = 1e-4
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"

    path = staticmethod(enet_path)

    def _keep_trial(self, inputs: Inputs, trial: Trial, place: int, alpha: float, l1_ratio: float) -> None:
        estimate = trial.estimate(place)
        self._keep_estimate(inputs, estimate)
        problems: Sequence[Problem] = estimate.fold.problem.by_target()
        fits = zip(problems, estimate.fold.for_solver(estimate.coef).T, estimate.loss, strict=True)
        with trial.fitter.dataset.quiet_blas():
            gaps = [duality_gap(problem, coef, alpha, l1_ratio, loss, self.positive) for problem, coef, loss in fits]
        self.dual_gap_ = inputs.dtype(gaps[0] if len(gaps) == 1 else gaps)
        self.n_iter_ = solves(estimate) if len(gaps) == 1 else [solves(estimate)] * len(gaps)


@parameters
class _GivenAlpha(_Sparse):
    alpha: float = field(default=1.0, kw_only=False)
    warm_start: bool = False

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_array(np.atleast_2d(self.coef_))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        check_parameters(self)
        inputs = checked(self, X, y, sample_weight)
        trial = Trial(inputs.fitter(), non_negative(self.alpha, "alpha"), self.l1_ratio, self.positive)
        self._keep_trial(inputs, trial, 0, self.alpha, self.l1_ratio)
        return self


@parameters
class ElasticNet(_GivenAlpha):
    """Minimises sum(w r^2) / (2 sum(w)) + alpha * (l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b^2) / 2).

    It is always solved to optimality, so `tol`, `max_iter`, `precompute`, `selection`, `random_state`, `warm_start`,
    `copy_X` and `check_input` have no effect. `n_iter_` counts solves, and not sweeps.
    """

    l1_ratio: float = 0.5


class Lasso(_GivenAlpha):
    """Minimises sum(w r^2) / (2 sum(w)) + alpha * sum(|b|). In all else it is `ElasticNet`."""

    l1_ratio = 1.0


@parameters
class _CrossValidated(_Sparse):
    """Chooses the setting whose folds have the least plain mean of their mean squared errors."""

    eps: float = 1e-3
    alphas: Any = 100
    precompute: Any = "auto"
    cv: Any = None
    verbose: int = 0
    n_jobs: int | None = None

    _many_targets = False

    def get_metadata_routing(self) -> Any:
        return router(self)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        check_parameters(self, l1_ratio=SHARE | SEVERAL)
        l1_ratios = non_negative(getattr(self, "l1_ratio", 1.0), "l1_ratio")
        inputs = checked(self, X, y, sample_weight)
        splitter = check_cv(self.cv)
        if is_routing(params):
            params = process_routing(self, "fit", sample_weight=sample_weight, **params).splitter.split
        grids: Floats | None = None
        on_all_rows: list[Trial] = []
        errors = []
        for each in rounds(splitter, inputs, params):
            fitter = each.inputs.fitter(each.cv)
            if grids is None:
                grids = self._grids(fitter if each.taken is None else inputs.fitter(), l1_ratios)
            trials = [Trial(fitter, *setting, self.positive) for setting in zip(grids, l1_ratios, strict=True)]
            warn_if_unconverged(warning for trial in trials for warning in trial.curve.warnings)
            errors.append([trial.mean_squares()[:, 0] for trial in trials])
            if each.taken is None:
                on_all_rows = trials
        assert grids is not None
        path = np.concatenate(errors, axis=1)  # by ratio, split and alpha
        best, place = map(int, np.unravel_index(path.mean(axis=1).argmin(), grids.shape))
        self.mse_path_ = np.squeeze(path.transpose(0, 2, 1))
        self.alpha_ = grids[best, place]
        self.alphas_ = grids if len(grids) > 1 and isinstance(self.alphas, Integral) else grids[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = l1_ratios[best]
        if on_all_rows:
            trial = on_all_rows[best]
        else:
            trial = Trial(inputs.fitter(), grids[best, [place]], l1_ratios[best], self.positive)
            place = 0
        self._keep_trial(inputs, trial, place, self.alpha_, l1_ratios[best])
        return self

    def _grids(self, fitter: Fitter, l1_ratios: Floats) -> Floats:
        """Descending alphas for each ratio."""
        if not isinstance(self.alphas, Integral):
            return np.tile(-np.sort(-non_negative(self.alphas, "alphas")), (len(l1_ratios), 1))
        if not l1_ratios.all():
            raise OptionError("With l1_ratio=0 no alpha removes every column, so no grid follows. Give the alphas.")
        method = penalised(None, 1.0, self.positive)
        whole = fitter.whole(method)
        tops = top_alpha(whole.problem, whole.penalty(method.penalty(whole, fitter.settings))) / l1_ratios[:, None]
        return np.where(tops > LEAST_TOP, tops * self.eps ** np.linspace(0, 1, int(self.alphas)), LEAST_TOP)


class LassoCV(_CrossValidated):
    """`Lasso`, with `alpha_` chosen by cross-validation. All the folds of a K-fold come from one pass over X.

    `tol`, `max_iter`, `precompute`, `selection`, `random_state`, `copy_X`, `n_jobs` and `verbose` have no effect.
    """

    path = staticmethod(lasso_path)


@parameters
class ElasticNetCV(_CrossValidated):
    """`ElasticNet`, with `alpha_` and `l1_ratio_` chosen by cross-validation. In all else it is `LassoCV`."""

    l1_ratio: Any = 0.5
