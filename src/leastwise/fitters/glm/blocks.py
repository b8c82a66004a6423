"""The encoded rows of a GLM, kept between passes, and the sums that a pass takes of them."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset
from leastwise.data.moments.gather import Share, in_lanes, lane_count
from leastwise.data.moments.kernels import accumulate, mirror
from leastwise.data.row_cache import Recording
from leastwise.designs.blocks import encode
from leastwise.designs.encoder import Encoder
from leastwise.designs.selector import Selector
from leastwise.designs.spec import Spec
from leastwise.errors import DataError
from leastwise.families import Family
from leastwise.fitters.glm.kernels import CURVATURE, ETA, LOSS, kernels_of, raw_columns
from leastwise.formula import spell
from leastwise.runtime.arrays import Floats, Ints, group_sums
from leastwise.runtime.strided import copy_shifted, describe
from leastwise.runtime.threads import in_parallel
from leastwise.tables.source import Batch

NONE = np.empty((0, 0))
LANE_ROWS, MOST_LANES = 2048, 8


class OutcomeBlock(NamedTuple):
    dense: list[np.ndarray]
    shift: Floats
    """What is still to be subtracted from them."""
    sparse: tuple[np.ndarray, ...]
    cells: Ints
    outcomes: Floats
    """The rows' targets, weights, offsets and least losses. All are 0 on a row that is left out."""


class PassSums(NamedTuple):
    totals: Floats
    """A row for each value that was wanted, and a column for each fit."""
    gradient: Floats
    """On the raw columns, if it was wanted."""

    def __add__(self, other: "PassSums") -> "PassSums":  # type: ignore[override]
        return PassSums(self.totals + other.totals, self.gradient + other.gradient)


@dataclass(frozen=True)
class Fits:
    """What a worker needs to evaluate some fits."""

    family: Family
    coef: Floats
    """A column for each, on the raw columns. With one row, each fit is only an intercept."""
    members: Floats
    """1 for the cells whose rows each counts, and otherwise 0."""


class OutcomeBlocks:
    """Checks every target against the family's range as it is encoded."""

    def __init__(self, dataset: Dataset, spec: Spec) -> None:
        self.family = spec.family
        passes, selector = dataset.rows(f"The {spec.family.name} family")
        assert isinstance(passes, Recording) and passes.cache is not None
        encoder = dataset.encoder
        self.remote = passes.remote
        self.cells = dataset.partition.cells
        self.rows = int(dataset.storage.counts.sum())
        self.size = encoder.size
        self.width = encoder.one + 1
        self.entries = sum(encoder.coded.values())
        """Of a row's sparse columns."""
        self.cache = passes.cache.mapped(partial(_blocks, encoder, selector, dataset.storage.shift, spec))
        self.predictors = spec.family.predictors
        sums = self._sum(partial(_cell_sums, self.cells, spec.family), _add_cell_sums)
        self.sums: Floats = sums[: 1 + self.predictors]
        """For each cell, the sums of w, and of w y for each predictor."""
        self.row_counts: Floats = sums[1 + self.predictors : -1]
        """And its rows whose target is above the family's lower limit, and below its upper one."""
        self.has_classes = bool(self.row_counts.sum() == self.rows * self.predictors)
        """Every target is at a limit."""
        self.log_exposures: Floats = sums[-1]
        """And the log of its sum of w exp(offset)."""

    @cached_property
    def outcomes(self) -> Floats:
        """Of every row, if they are all here."""
        return np.hstack([block.outcomes for block in self.cache.spools[0]])

    def _sum(self, task: Callable[[OutcomeBlock], Any], add: Callable = operator.add) -> Any:
        return self.cache.reduce(partial(_summed, task, add), partial(_joined, add))

    def scores(
        self, coef: Floats, members: Floats, wanted: tuple[int, ...] = (LOSS,), gradient: bool = True
    ) -> PassSums:
        """`coef` has a column for each predictor of each fit, and so has the gradient."""
        fits = Fits(self.family, np.ascontiguousarray(coef), members.repeat(self.predictors, axis=1))
        totals, raw = self._sum(partial(_scores, fits, wanted, gradient))
        return PassSums(totals.reshape(len(wanted), -1, self.predictors).sum(axis=2), raw)

    def class_moments(self, coef: Floats, members: Floats) -> Floats:
        """One fit's Hessian on the raw columns, a class at a time: the sum of w (diag(p) - p p') times u u'."""
        return self._sum(partial(_class_moments, Fits(self.family, coef, members)))

    def moments(self, coef: Floats, cells: Ints, wanted: int = CURVATURE) -> Floats:
        """sum(w h u u'), where h is the `wanted` value at one fit. Row i of `cells` says which sum a fit's cells join.

        With a fit in each column of `coef`, the sums of each follow one another.
        """
        members = np.ascontiguousarray((cells >= 0).T, np.float64)
        task = partial(_moments, Fits(self.family, np.ascontiguousarray(coef), members), cells, wanted)
        sums = self.cache.reduce(task, partial(_joined, operator.add))
        in_parallel(lambda first: mirror(sums, first, first + 1), range(len(sums)), 4.0 * sums.size)
        return sums

    def movement(self, step: Floats, members: Floats) -> tuple[float, float]:
        """The `movement` of the rows of these cells, for a step on the raw columns."""
        task = partial(_movement, Fits(self.family, step.copy(), members[:, None].repeat(self.predictors, axis=1)))
        wrong, most = self._sum(task, np.maximum)
        return float(wrong), float(most)


def _blocks(encoder: Encoder, selector: Selector, shift: Floats, spec: Spec, batch: Batch) -> Iterator[OutcomeBlock]:
    family = spec.family
    encoder, clean = encoder.numbered_alike(), not (encoder.gaps or encoder.left_out["gaps"])
    for block in encode(encoder, batch, selector, clean):
        cells, weights, used, _ = block.rows
        outcomes = np.zeros((4, len(cells)))
        outcomes[0] = encoder.evaluator.evaluate(spec.outcome, block.batch)
        outcomes[1] = 1 if weights is None else weights
        if spec.offset:
            outcomes[2] = encoder.evaluator.evaluate(spec.offset, block.batch)
        outside, allowed = family.outside(outcomes[0])
        if (outside := outside & (cells >= 0)).any():
            row = int(outside.argmax())
            raise DataError(
                f"The {family.name} family needs a target {allowed}, and {spell(spec.outcome)} is {outcomes[0, row]:g} "
                f"at {selector.locate(block.batch.start + row)}. Correct that row, or choose another family."
            )
        if used is not None:
            outcomes[:, ~used] = 0.0
        outcomes[3] = family.least_loss(outcomes[0])
        dense = block.dense
        left = shift
        if len(dense) > 1 + len(encoder.targets) or not all(piece.flags.c_contiguous for piece in dense[:1]):
            dense = [_packed(dense, shift)]
            left = np.zeros(len(shift))
        yield OutcomeBlock(dense, left, block.sparse, cells, outcomes)


def _packed(pieces: list[np.ndarray], shift: Floats) -> Floats:
    """Side by side and shifted, so that each pass reads a row at a time."""
    out = np.empty((len(pieces[0]), len(shift)))
    described = describe(pieces)

    def copy(first: int) -> None:
        rows = out[first : first + 8192]
        copy_shifted(described, first, np.arange(len(rows)), shift, 0, rows)

    in_parallel(copy, range(0, len(out), 8192), 4.0 * out.size)
    return out


def _summed(task: Callable, add: Callable, blocks: Iterable[OutcomeBlock]) -> Any:
    return reduce(partial(_joined, add), map(task, blocks), None)


def _joined(add: Callable, first: Any, second: Any) -> Any:
    """A partition with no rows has None."""
    return second if first is None else first if second is None else add(first, second)


def _cell_sums(cells: int, family: Family, block: OutcomeBlock) -> Floats:
    target, weights, offsets, _ = block.outcomes
    top = offsets[weights > 0].max(initial=-np.inf) if offsets.any() else 0.0
    exposures = weights * np.exp(np.clip(offsets - top, -600.0, 0.0)) if offsets.any() else weights
    observed = np.atleast_2d(family.observed(target).T)
    low, high = family.link.limits
    rows = weights, *(weights * observed), *(1.0 * (observed > low)), *(1.0 * (observed < high)), exposures
    sums = np.array([group_sums(block.cells + 1, values, cells + 1)[1:] for values in rows])
    with np.errstate(divide="ignore"):
        sums[-1] = top + np.log(sums[-1])
    return sums


def _add_cell_sums(first: Floats, second: Floats) -> Floats:
    return np.vstack([first[:-1] + second[:-1], np.logaddexp(first[-1], second[-1])])


def _scores(
    fits: Fits, wanted: tuple[int, ...], gradient: bool, block: OutcomeBlock, by_row: Floats = NONE
) -> PassSums:
    rows = len(block.cells)
    (size, count) = fits.coef.shape
    if size == 1:
        empty = np.empty((0, 0), np.int32), NONE, np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)
        block = block._replace(dense=[], shift=np.empty(0), sparse=empty)
    lanes = max(min(MOST_LANES, rows // LANE_ROWS, rows * 4 // size), 1)
    totals = np.zeros((lanes, len(wanted), count))
    gradients = np.zeros((lanes, size * gradient, count))
    given = describe(block.dense), block.shift, block.sparse, block.cells, block.outcomes
    add_scores = kernels_of(fits.family.formulas, fits.family.link).add_scores
    asked = fits.family.parameter, fits.coef, fits.members, np.array(wanted)

    def run(lane: int) -> None:
        span = rows * lane // lanes, rows * (lane + 1) // lanes
        add_scores(*given, span, *asked, totals[lane], gradients[lane], by_row)

    work = rows * (count + 4) * (len(block.shift) / 4 + 2 * len(block.sparse[0]) + 20) * (lanes > 1)
    in_parallel(run, range(lanes), work)
    return PassSums(totals.sum(axis=0), gradients.sum(axis=0))


def _by_row(fits: Fits, wanted: int, block: OutcomeBlock) -> Floats:
    """A row for each fit."""
    values = np.zeros((fits.coef.shape[1], len(block.cells)))
    _scores(fits, (wanted,), False, block, values)
    return values


def _moments(fits: Fits, cells: Ints, wanted: int, blocks: Iterable[OutcomeBlock]) -> Floats | None:
    size = len(fits.coef)
    sums = None
    count = int(cells.max()) + 1
    moves = np.pad(cells, ((0, 0), (0, 1)), constant_values=-1).astype(np.int32)
    for block in blocks:
        if sums is None:
            lanes = lane_count(8 * count * size**2, len(block.cells), count) if len(cells) == 1 else 1
            sums = np.zeros((len(cells), lanes, count, size, size))
        _add_moments(block, moves, _by_row(fits, wanted, block) * block.outcomes[1], sums)
    return None if sums is None else (sums[:, 0] if sums.shape[1] == 1 else sums.sum(axis=1)).reshape(-1, size, size)


def _add_moments(block: OutcomeBlock, moves: Ints, weights: Floats, sums: Floats) -> None:
    """Each array is indexed first by fit."""
    pieces = describe(block.dense)
    rows = len(block.cells)
    width = len(block.shift) + 1
    no_ranges = np.empty((sums.shape[2], 2, 0))

    def run(fit: int) -> None:
        cells = moves[fit][block.cells]

        def add(lane: int, share: Share) -> None:
            accumulate(pieces, block.shift, 0, block.sparse, cells, weights[fit], share, sums[fit, lane], no_ranges)

        in_lanes(add, rows, width, block.sparse, sums.shape[1:])

    in_parallel(run, range(len(moves)), (len(moves) - 1.0) * rows * (width + len(block.sparse[0]) + 10) ** 2 / 4)


def _movement(fits: Fits, block: OutcomeBlock) -> Floats:
    changes = _by_row(fits, ETA, block._replace(outcomes=np.zeros(block.outcomes.shape)))
    if len(changes) == 1:
        return np.array(movement(fits.family, block.outcomes[0], changes[0]))
    changes -= np.take_along_axis(changes, block.outcomes[:1].astype(np.intp), 0)  # against each row's own class
    return np.array([changes.max(), np.abs(changes).max()])


def _class_moments(fits: Fits, block: OutcomeBlock) -> Floats:
    size, count = fits.coef.shape
    pieces = describe(block.dense)
    counted = np.flatnonzero(np.append(fits.members, 0)[block.cells])

    def of_lane(own: Ints) -> Floats:
        hessian = np.zeros((count * size, count * size))
        for first in range(0, len(own), LANE_ROWS // 2):
            rows = own[first : first + LANE_ROWS // 2]
            columns = raw_columns(pieces, block.shift, block.sparse, rows, size)
            chances = fits.family.mean(columns @ fits.coef)
            columns *= np.sqrt(block.outcomes[1, rows, None])
            products = (chances[:, :, None] * columns[:, None]).reshape(len(rows), -1)
            hessian -= products.T @ products
            by_class = (products.T @ columns).reshape(count, size, size)
            hessian.reshape(count, size, count, size)[range(count), :, range(count)] += by_class
        return hessian

    return sum(in_parallel(of_lane, np.array_split(counted, 2), len(counted) * (count * size) ** 2 / 4))  # type: ignore[return-value]


def movement(family: Family, target: Floats, change: Floats) -> tuple[float, float]:
    """The largest change in eta that is not toward a target at the edge of its range, and the largest of all."""
    free = target == np.where(change < 0, *family.link.limits)
    return float(np.abs(change[~free]).max(initial=0.0)), float(np.abs(change).max(initial=0.0))
