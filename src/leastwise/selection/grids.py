"""Settings to try, derived from the data, and how they grow when the best is on an edge."""

import numpy as np

from leastwise.errors import OptionError
from leastwise.features.columns import NUMBER
from leastwise.runtime.arrays import Floats
from leastwise.selection.methods import OLS, PCR, ElasticNet, Lasso, Method, Projected, grid
from leastwise.selection.penalties import scaled_penalty
from leastwise.selection.solving import Family
from leastwise.selection.training import Training
from leastwise.solvers.problem import Gram, Path, Penalty

ALPHAS = 100
L1_RATIOS = (0.1, 0.5, 0.9)
"""Searched on y / sd(y)."""
FIRST_COMPONENTS = 30
GROWTH = 25
"""Settings added at a time."""
PLATEAU = 1.05
"""A curve that ends within this factor of its best has not clearly begun to overfit."""
FLAT = 1e-6
"""A curve that moves by less than this share of the baseline's error has stopped moving."""


def families(method: Method, whole: Training, penalty: Penalty | None) -> list[Family]:
    if isinstance(method, OLS):
        return [Family(method, np.zeros(1))]
    if isinstance(method, Projected):
        return [_components(method, whole)]
    assert penalty is not None
    ratios = [1.0 if isinstance(method, Lasso) else 0.0]
    if isinstance(method, ElasticNet):
        sd = np.sqrt(whole.statistics.variance[-1]) or 1.0
        given = grid(method.l1_ratio, "l1_ratio", 0, 1)
        ratios = [ratio * sd / (ratio * sd + 1 - ratio) for ratio in L1_RATIOS] if given is None else given.tolist()
    if (alphas := grid(method.alpha, "alpha", 0)) is not None:
        return [Family(method, alphas[::-1].copy(), ratio) for ratio in ratios]
    penalty = scaled_penalty(penalty, whole)
    wide = int(np.count_nonzero(whole.scale)) >= whole.statistics.rows
    lasso_alphas = _lasso_alphas(whole, penalty, wide) if any(ratios) else np.empty(0)
    return [
        Family(method, lasso_alphas / ratio if ratio else _ridge_alphas(whole, penalty, wide), float(ratio), True)
        for ratio in ratios
    ]


def _geometric(top: float, ratio: float) -> Floats:
    return top * ratio ** (np.arange(ALPHAS) / (ALPHAS - 1))


def _lasso_alphas(whole: Training, penalty: Penalty, wide: bool) -> Floats:
    from leastwise.solvers.elastic_net.path import top_alpha

    top = top_alpha(whole.problem, penalty) if whole.scale.any() else 0.0
    return _geometric(top or 1.0, 1e-2 if wide else 1e-3)


def _ridge_alphas(whole: Training, penalty: Penalty, wide: bool) -> Floats:
    """From where every column is shrunk almost to nothing, to where numbers and common levels are hardly touched."""
    live = (whole.problem.diagonal > 0) & (penalty.factor > 0)
    if not live.any():
        return np.ones(1)
    sizes = whole.problem.diagonal[live] / penalty.factor[live]
    is_number = whole.for_solver(whole.columns.role == NUMBER)[live]
    least = min(sizes[is_number].min(initial=np.inf), sizes[~is_number].max(initial=0.0) or np.inf)
    top, bottom = 1e3 * sizes.max(), (1e-3 if wide else 1e-5) * least
    return _geometric(top, bottom / top)


def most_components(whole: Training) -> int:
    return max(min(int(np.count_nonzero(whole.scale)), whole.statistics.rows - whole.columns.design.intercept), 1)


def _components(method: Projected, whole: Training) -> Family:
    most = most_components(whole)
    if (given := grid(method.components, "components", 1)) is not None:
        if given[-1] > most:
            raise OptionError(f"components={given[-1]:g} is more than this data has. Use at most {most}.")
        return Family(method, given)
    every = isinstance(method, PCR) and (isinstance(whole.problem, Gram) or most <= 1000)
    return Family(method, np.arange(1.0, 1 + (most if every else min(most, FIRST_COMPONENTS))), grows=True)


def growth(
    family: Family,
    scores: Floats,
    errors: Floats,
    baseline: float,
    whole: Training,
    path: Path,
    penalty: Penalty | None,
) -> tuple[Floats, bool]:
    """Further settings, and whether they go after the present ones. Some are due if the best is on a moving edge."""
    values, best = family.values, int(scores.argmin())
    none = np.empty(0), True
    if not family.grows or len(values) < 2:
        return none
    falling = best == len(values) - 1 and np.ptp(errors[-10:]) > FLAT * baseline
    if penalty is None:
        return (np.arange(values[-1] + 1, min(2 * values[-1], most_components(whole)) + 1), True) if falling else none
    step, level = values[-1] / values[-2], errors[-1] <= PLATEAU * errors[best]
    if falling or (level and _signal_remains(whole, path, penalty, errors[-1], baseline)):
        return values[-1] * step ** np.arange(1, GROWTH + 1), True
    # Above the lasso's first alpha the fit to all the rows no longer changes.
    if best == 0 and not family.l1_ratio and np.ptp(errors[:10]) > FLAT * baseline:
        return values[0] / step ** np.arange(GROWTH, 0, -1), False
    return none


def _signal_remains(whole: Training, path: Path, penalty: Penalty, error: float, baseline: float) -> bool:
    """Whether the last alpha still holds back columns that would cut the loss by far more than chance.

    Columns on a small scale, such as rare levels, enter only at a much lower alpha, and the curve is flat until then.
    Alone, column j would cut the loss by g_j^2 / G_jj, which for noise is chi-square(1) times error / rows.
    """
    problem, penalty = whole.problem, scaled_penalty(penalty, whole)
    coef = whole.spread_out(path.support, path.coef[:, -1:])[:, 0]
    pull = problem.cross - problem.times(coef)
    free = (problem.diagonal > 0) & np.where(pull > 0, coef < penalty.high, coef > penalty.low)
    gains, chance = pull[free] ** 2 / problem.diagonal[free], error / whole.statistics.rows
    if gains.sum() <= FLAT * baseline:
        return False
    count = len(gains)
    return bool(gains.max() > (2 * np.log(count) + 16) * chance or gains.sum() > (count + 8 * count**0.5 + 8) * chance)
