"""How unusual each row's predictors are: the hat values of unweighted least squares on a model's non-zero columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.levels import term_levels
from leastwise.designs.linear import CodedPart
from leastwise.designs.spec import categories, numerics
from leastwise.report.plots.parts import Part
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats
from leastwise.tables.source import Batch

MOST_COLUMNS = 1_000
FEWER_COLUMNS = 200


class Leverage(NamedTuple):
    values: Floats
    rank: int


def _width(part: Part) -> int:
    return int(np.count_nonzero(part.coef[:-1] if isinstance(part, CodedPart) else part.coef))


def leverage_parts(model: FittedModel, parts: Sequence[Part]) -> list[Part]:
    """All the terms, unless they would be slow or give every row leverage 1: then the leading ones that are few."""
    rows = model.metrics["rows"]
    if sum(map(_width, parts)) <= min(MOST_COLUMNS, rows - 2):
        return list(parts)
    chosen, room = [], min(FEWER_COLUMNS, rows // 4)
    for part in parts:
        if _width(part) <= room:
            chosen.append(part)
            room -= _width(part)
    return chosen


def _columns(part: Part, batch: Batch, evaluator: Evaluator) -> Iterator[Floats]:
    values, gaps = np.ones((1, batch.rows)), np.zeros(batch.rows, dtype=bool)
    if factors := numerics(part.term):
        values = evaluator.columns(part.term, factors, batch, gaps, str)[0]
        if (gaps := np.isnan(values[0])).any():
            yield gaps.astype(np.float64)  # with this column, what fills the gaps makes no difference
            values = np.where(gaps, 0.0, values)
    if not isinstance(part, CodedPart):
        yield from values[part.coef != 0]
        return
    levels = term_levels(categories(part.term), batch, evaluator)
    places = np.array([part.places.get(level, -1) for level in levels.keys])[levels.codes]
    for level, column in zip(*np.nonzero(part.coef[:-1]), strict=True):
        yield values[column] * (places == level)


def leverage(model: FittedModel, parts: Sequence[Part], batch: Batch, weights: Floats) -> Leverage:
    """Each row of the batch stands for `weights` rows of the table, so a sample estimates the table's hat values."""
    columns = [column for part in parts for column in _columns(part, batch, model.predictor.evaluator)]
    design = np.array(columns).reshape(len(columns), batch.rows)
    intercept = model.account.has_intercept
    if intercept:
        design -= design[:, :1].copy()  # a constant column becomes exactly 0
        design -= np.average(design, axis=1, weights=weights)[:, None]
    design *= np.sqrt(weights)
    design /= np.maximum(np.linalg.norm(design, axis=1, keepdims=True), np.finfo(float).tiny)
    sizes, directions = np.linalg.eigh(design @ design.T)
    kept = sizes > 1e-13 * sizes.max(initial=0.0)
    scores = (directions[:, kept] / np.sqrt(sizes[kept])).T @ design
    values = np.einsum("ij,ij->j", scores, scores) / weights + intercept / weights.sum()
    return Leverage(np.minimum(values, 1.0), int(kept.sum()) + intercept)
