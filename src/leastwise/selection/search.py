"""Validate methods along their grids, and choose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import cast

import numpy as np

from leastwise.errors import DataError, OptionError
from leastwise.fitters.fitter import Estimate, Fitter
from leastwise.fitters.method import Curve, Grid, PathMethod, pooled, standard_error
from leastwise.selection.alphas import LEAST_RISE, stretch
from leastwise.selection.methods import METHODS, ElasticNet, Lasso, Ridge
from leastwise.solvers.problem import Path

MAX_GROWTH = 60
OLS_MARGIN = 0.02
NEARLY_EXACT = 1e-4
"""Of the baseline's loss."""
STRIDE = 4


@dataclass
class Selection:
    """Everything that was tried, and the winner."""

    fitter: Fitter
    curves: list[Curve]
    curve: Curve
    place: int
    by_name: bool
    """The method was asked for, and not left to "auto"."""
    skipped: str | None = None
    """Why "auto" had no unpenalised fit to choose."""

    @property
    def method(self) -> PathMethod:
        return self.curve.grid.method

    @cached_property
    def estimate(self) -> Estimate:
        return self.fitter.estimate(self.curve.grid, self.place, self.curve.path)


def select(fitter: Fitter, method: PathMethod | None, roughly: bool = False) -> Selection:
    """None stands for "auto". If that is wanted only `roughly`, ridge and the lasso stand for the costly methods."""
    if method is not None and fitter.spec.smooths:
        raise OptionError(
            f'The {method.name} method cannot fit s terms. Use "smooth", or spline(x, 5) for a curve of fixed size.'
        )
    if method is None and fitter.why_unusable and fitter.spec.terms:
        raise _needs_validation(fitter, Lasso())
    with fitter.dataset.quiet_blas():
        methods = [method] if method else _automatic(fitter)
        grids = [grid for each in methods for grid in each.grids(fitter.whole(each), fitter.settings)]
        if not len(fitter.test_weights) and (len(grids) > 1 or len(grids[0].values) > 1):
            raise _needs_validation(fitter, grids[0].method)
        thrifty = method is None and fitter.is_costly and len(grids) > 4
        curves = _thriftily(fitter, grids, roughly) if thrifty else _grown(fitter, fitter.evaluate(grids))
    skipped = None if method or methods[0].unpenalised else "it has too many columns"
    curve = curves[0]
    place = 0
    if len(curves) > 1 or len(curve.grid.values) > 1:
        if any(each.grid.method.unpenalised and each.least_loss == np.inf for each in curves):
            where = "all the rows" if curve.separated else "a fold"
            skipped = f"it has no finite optimum, as the terms separate the target in {where}"
        if not (scored := [curve for curve in curves if curve.least_loss < np.inf]):
            raise DataError(
                "An unpenalised term separates the target within a fold, so nothing can be validated. "
                "Penalise that term too, or give one alpha."
            )
        curves = scored
        curve, place = _best(curves)
    return Selection(fitter, curves, curve, curve.grid.method.preferred(curve, place), method is not None, skipped)


def _automatic(fitter: Fitter) -> Sequence[PathMethod]:
    """Without validation, or without terms, there is nothing to choose."""
    unpenalised = cast(PathMethod, METHODS[fitter.spec.family.unpenalised]())
    if not len(fitter.test_weights) or not fitter.spec.terms:
        return [unpenalised]
    penalised: list[PathMethod] = [Ridge(), Lasso(), ElasticNet()] if fitter.validates_any_method else [Ridge()]
    return [unpenalised, *penalised] if fitter.can_fit(unpenalised, is_asked=False) else penalised


def _thriftily(fitter: Fitter, grids: list[Grid], roughly: bool) -> list[Curve]:
    """Coarser paths that stop once they cannot win. Where that is cheap, the winner's best stretch is then filled in.

    The middle elastic net is tried if ridge and the lasso differ, from where its two penalties did best alone. The
    other two are tried if it beats both. OLS is the end of ridge's path, so it is tried if that comes near to winning.
    """
    *unpenalised, for_ridge, for_lasso = (grid for grid in grids if not isinstance(grid.method, ElasticNet))
    pure = [grid if fitter.solves_at_once(grid) else stretch(grid, STRIDE) for grid in (for_ridge, for_lasso)]
    if roughly:
        return _grown(fitter, fitter.evaluate(pure))
    *curves, ridge, lasso = _grown(fitter, fitter.evaluate(pure if fitter.has_cheap_paths else [*unpenalised, *pure]))
    curves += [ridge, lasso, *_elastic_nets(fitter, grids, ridge, lasso)]
    if not fitter.has_cheap_paths:
        return curves
    place = int(np.argmin([curve.least_loss for curve in curves]))
    curves[place] = _filled(fitter, curves[place])
    near = (1 + 2 * OLS_MARGIN) * curves[place].least_loss + NEARLY_EXACT * fitter.baseline
    is_near = ridge.mean_loss()[-1] <= max(near, ridge.least_loss)
    return [*fitter.evaluate(unpenalised), *curves] if unpenalised and is_near else curves


def _elastic_nets(fitter: Fitter, grids: list[Grid], ridge: Curve, lasso: Curve) -> list[Curve]:
    best, other = sorted([ridge.least_loss, lasso.least_loss])
    if other - best <= LEAST_RISE * best:
        return []
    l2, l1 = (curve.grid.values[curve.best] for curve in (ridge, lasso))
    low, middle, high = (
        stretch(grid, STRIDE, 1 / max(grid.l1_ratio / l1, (1 - grid.l1_ratio) / l2))
        for grid in grids
        if isinstance(grid.method, ElasticNet) and grid.l1_ratio
    )
    mixed = _grown(fitter, fitter.evaluate([middle]))
    if mixed[0].least_loss > (1 - LEAST_RISE) * best:
        return mixed
    return [*mixed, *_grown(fitter, fitter.evaluate([low, high]))]


def _filled(fitter: Fitter, curve: Curve) -> Curve:
    """With the alphas that a coarse grid skipped on each side of its best."""
    around = curve.grid.values[max(curve.best - 1, 0) : curve.best + 2]
    if curve.grid.planned is None or len(around) < 2:
        return curve
    values = np.concatenate([np.geomspace(*ends, STRIDE + 1)[1:-1] for ends in pairwise(around)])
    return _joined(curve, *fitter.evaluate([replace(curve.grid, values=values)]))


def _needs_validation(fitter: Fitter, method: PathMethod) -> OptionError:
    lack = f"nothing can choose {method.name}'s settings. Give one {method.tuned}"
    if fitter.why_unusable:
        return OptionError(f"{fitter.why_unusable} Use other folds, or cv=None with a method whose settings are given.")
    if fitter.dataset.partition.scheme == "none":
        return OptionError(f"With cv=None {lack}, or a cv.")
    return OptionError(f"Every row is in one fold, so {lack}.")


def _grown(fitter: Fitter, curves: list[Curve]) -> list[Curve]:
    """Extend each of our own grids while its best setting may lie beyond an edge."""
    growing = [place for place, curve in enumerate(curves) if curve.grid.grows and len(curve.grid.values) > 1]
    for _ in range(MAX_GROWTH):
        extensions = {}
        for place in growing:
            grid = curves[place].grid
            gradient = partial(fitter.gradient, curves[place])
            values = grid.method.extension(curves[place], fitter.whole(grid.method), fitter.baseline, gradient)
            if len(values):
                extensions[place] = replace(grid, values=values)
        if not (growing := list(extensions)):
            break
        for place, more in zip(growing, fitter.evaluate(list(extensions.values())), strict=True):
            curves[place] = _joined(curves[place], more)
    return curves


def _joined(curve: Curve, more: Curve) -> Curve:
    """The settings keep their direction."""
    values = np.append(curve.grid.values, more.grid.values)
    order = np.argsort(values if values[0] < values[1] else -values, kind="stable")
    path = Path.joined([curve.path, more.path]).take(order)
    losses = np.hstack([curve.losses, more.losses])[:, order]
    squares = (
        None if curve.squares is None or more.squares is None else np.hstack([curve.squares, more.squares])[:, order]
    )
    held_out = [*curve.held_out, *more.held_out]
    held_out = [held_out[place] for place in order] if held_out else []
    grid = replace(curve.grid, values=values[order])
    return Curve(grid, path, losses, curve.weights, curve.warnings + more.warnings, held_out, squares)


def _best(curves: list[Curve]) -> tuple[Curve, int]:
    """The least loss; but the unpenalised fit, if it is within 2% of that and a standard error of their differences."""
    best = min(curves, key=lambda curve: curve.least_loss)
    place = best.best
    for curve in curves:
        if curve.grid.method.unpenalised:
            differences = curve.losses - best.losses[:, [place]]
            excess = pooled(differences, best.weights)[0]
            error = standard_error(differences, best.weights)[0]
            if excess <= OLS_MARGIN * best.least_loss and not excess > error:
                return curve, 0
    return best, place
