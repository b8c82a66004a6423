"""How hard each row pulls its own prediction: the diagonal of H = W^1/2 X (X'WX + D)^-1 X' W^1/2.

X has the model's non-zero columns, and D is its quadratic penalty. For PCR and PLS, X has the components' scores.
"""

from collections.abc import Sequence

import numpy as np

from leastwise.designs.linear import CodedPart
from leastwise.effects.terms import Part
from leastwise.report.rows.design import Design
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats

MOST_COLUMNS = 1_000
FEWER_COLUMNS = 200
HIGH = 0.9
"""Past this leverage, a lasso that lost the row would drop a column, and not just move it."""
TINY = np.finfo(float).tiny


def _width(part: Part) -> int:
    return int(np.count_nonzero(part.coef[:-1] if isinstance(part, CodedPart) else part.coef))


def leverage_parts(model: FittedModel, parts: Sequence[Part]) -> list[Part]:
    """All the terms, unless they would be slow or give every row leverage 1: then the leading ones that are few."""
    rows = model.metrics["rows"]
    shrunk = model.components is not None or model.account.ridge is not None
    if sum(map(_width, parts)) <= (MOST_COLUMNS if shrunk else min(MOST_COLUMNS, rows - 2)):
        return list(parts)
    chosen = []
    room = min(FEWER_COLUMNS, rows // 4)
    for part in parts:
        if _width(part) <= room:
            chosen.append(part)
            room -= _width(part)
    return chosen


def leverage(model: FittedModel, design: Design, weights: Floats, residuals: Floats, components: int | None) -> Floats:
    """Each row's leverage, per unit of its weight. A sampled row's weight includes the rows that it stands for."""
    columns = design.columns
    root = np.sqrt(weights)
    intercept = model.account.has_intercept or bool(model.account.absorbed)
    if intercept:
        columns = columns - columns[:, :1]  # a constant column becomes exactly 0
        columns -= np.average(columns, axis=1, weights=weights)[:, None]
    columns = columns * root
    norms = np.maximum(np.linalg.norm(columns, axis=1), TINY)
    base = intercept * weights / weights.sum()
    if components is not None:
        is_scaled = design.is_number & model.account.standardized
        scaled = columns / np.where(is_scaled, norms / np.sqrt(weights.sum()), 1.0)[:, None]
        target = design.coef @ columns + root * residuals
        scores = _principal(scaled, components) if model.method == "pcr" else _partial(scaled, components, target)
        return (base + np.square(scores).sum(axis=0)) / weights
    columns /= norms[:, None]
    gram = columns @ columns.T
    hat = base + _hat(gram, design.ridge, columns)
    if model.alpha and model.method != "ridge" and (high := hat > HIGH).any():
        # The ridge penalty that has this same solution: D b = X'We. It is exact for a level with one row.
        same = abs(columns @ (root * residuals)) / np.maximum(abs(design.coef * norms), 1e-100)
        hat[high] = base[high] + _hat(gram, np.clip(same, design.ridge, 1e6), columns[:, high])
    return hat / weights


def _hat(gram: Floats, penalty: Floats, columns: Floats) -> Floats:
    """x' (gram + penalty)^-1 x for each row x."""
    from scipy.linalg import solve_triangular

    scale = 1 / np.sqrt(1 + penalty)  # so that a heavy penalty on one column hides no other
    matrix = (gram + np.diag(penalty)) * np.outer(scale, scale)
    columns = columns * scale[:, None]
    if len(penalty) and penalty.min() > 1e-9:
        scores = solve_triangular(np.linalg.cholesky(matrix), columns, lower=True)
    else:
        scores = _whitening(matrix) @ columns
    return np.einsum("ij,ij->j", scores, scores)


def _whitening(gram: Floats) -> Floats:
    """Rows that make orthonormal scores from the columns, the principal one last."""
    sizes, directions = np.linalg.eigh(gram)
    kept = sizes > 1e-13 * sizes.max(initial=0.0)
    return (directions[:, kept] / np.sqrt(sizes[kept])).T


def _principal(columns: Floats, count: int) -> Floats:
    if len(columns) > columns.shape[1]:
        return np.linalg.svd(columns, full_matrices=False)[2][:count]
    return _whitening(columns @ columns.T)[::-1][:count] @ columns


def _partial(columns: Floats, count: int, target: Floats) -> Floats:
    """Each of PLS's scores is XX' times what the earlier ones leave of the target."""
    scores = np.zeros((count, len(target)))
    for place in range(count):
        score = (columns @ (target - (scores @ target) @ scores)) @ columns
        for _ in range(2):  # once leaves rounding behind
            score -= (scores @ score) @ scores
        scores[place] = score / max(np.linalg.norm(score), TINY)
    return scores
