"""Ridge and the elastic net on one fold, each by the solver that suits it."""

from functools import partial

import numpy as np

from leastwise.fitters.fold import Fold
from leastwise.fitters.least_squares.doubtful import exact_moments, from_root, resolved, root_of
from leastwise.fitters.method import Smoother
from leastwise.runtime.arrays import EPS, Floats
from leastwise.solvers.problem import Path, Penalty


def solve_elastic_net(
    fold: Fold, alphas: Floats, l1_ratio: float, penalty: Penalty, start: Floats | None
) -> Path | None:
    """A path for each target, since the columns that enter differ. None if it needs double-double."""
    from leastwise.solvers.elastic_net.path import elastic_net_path
    from leastwise.solvers.elastic_net.qr_active_set import qr_path

    paths = [elastic_net_path(problem, alphas, l1_ratio, penalty, start) for problem in fold.problem.by_target()]
    by_qr = partial(qr_path, l1_ratio=l1_ratio, penalty=penalty)
    return resolved(fold, Path.joined(paths), alphas, partial(from_root, fold, by_qr))


def solve_ridge(fold: Fold, alphas: Floats, factor: Floats) -> Path | None:
    from leastwise.solvers.direct.ridge import ridge_path

    def again(target: int, doubtful: Floats) -> Path | None:
        from leastwise.solvers.direct.exact_least_squares import exact_ridge
        from leastwise.solvers.direct.singular import singular_ridge

        if fold.exact is not None:
            return exact_ridge(*exact_moments(fold, target), fold.active, doubtful, factor)
        return from_root(fold, partial(singular_ridge, factor=factor), target, doubtful)

    return resolved(fold, ridge_path(fold.problem, alphas, factor), alphas, again)


def ridge_smoother(whole: Fold, alphas: Floats, factor: Floats) -> Smoother | None:
    """Ridge's hat matrix at these alphas, for leave-one-out. None if the problem is too large to decompose."""
    from leastwise.solvers.direct.ridge import ridge_path, ridge_spectrum
    from leastwise.solvers.direct.singular import singular_spectrum

    problem = whole.problem
    least = alphas.min(keepdims=True)
    if (spectrum := ridge_spectrum(problem, factor)) is None:
        return None
    inflation = spectrum.inflation(problem.diagonal, least)
    projections = spectrum.projection
    if not whole.refinable and ridge_path(problem, least, factor).doubtful is not None:
        roots = [root_of(whole, target) for target in range(len(problem.spreads))]
        if spectra := [singular_spectrum(root, factor) for root in roots if root is not None]:
            spectrum = spectra[0]
            projections = np.hstack([each.projection for each in spectra])
            inflation = spectrum.inflation(problem.diagonal, least) ** 0.5
    directions = Path(np.arange(len(spectrum.directions)), spectrum.directions)
    resolution = max(1e-8, 1e6 * EPS * inflation)  # so that 1 - leverage keeps six digits
    return Smoother(directions, projections, spectrum.shrinkage(alphas), resolution)
