"""What a user should know about a fit: what was left out, filled or doubtful."""

from collections.abc import Iterator

import numpy as np

from leastwise.errors import listing
from leastwise.features.columns import GAP, Columns
from leastwise.features.encoding import Encoding
from leastwise.formula import spell
from leastwise.formula.terms import DatePart
from leastwise.model.estimate import Estimate
from leastwise.runtime.arrays import Floats
from leastwise.selection.methods import OLS
from leastwise.selection.search import Curve, Search
from leastwise.selection.solving import least_squares_path
from leastwise.selection.training import NeedsDigits

OVERFIT_RATIO = 1.5
"""Of held-out to training RMSE."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def left_out_rows(encoding: Encoding) -> Iterator[str]:
    left_out = encoding.left_out
    for reason, words in (("target", "with no target"), ("weight", "of weight 0"), ("time", "with no time")):
        if left_out[reason]:
            yield f"Left out {count(left_out[reason], 'row')} {words}."
    if left_out["gaps"]:
        where = [
            key.removeprefix("gaps in ") for key, rows in left_out.most_common() if rows and key.startswith("gaps in ")
        ]
        yield f"Left out {count(left_out['gaps'], 'row')} with gaps in {listing(where)}."


def data_notes(columns: Columns) -> Iterator[str]:
    encoding = columns.encoding
    yield from left_out_rows(encoding)
    rows = {encoding.gaps[owner]: number for owner, number in encoding.filled.items()}
    filled = sorted(
        (-rows[columns.raw[at]], columns.term_names[columns.term[at]]) for at in np.flatnonzero(columns.role == GAP)
    )
    if filled:
        terms = listing([f"{name} ({-number:,})" for number, name in filled])
        yield f"Filled gaps with the mean, and added a [missing] indicator, in {terms}."
    for factor in dict.fromkeys(factor for span in columns.level_spans for factor in span.term):
        if merged := [
            " = ".join(map(repr, sorted(own))) for own in encoding.spellings.get(factor, {}).values() if len(own) > 1
        ]:
            yield f"In {spell(factor)}, spellings of one level were merged: {listing(sorted(merged), 3, '; ')}."


def rank_notes(estimate: Estimate) -> Iterator[str]:
    training, solution = estimate.training, estimate.solution
    names, statistics = training.columns.names, training.statistics
    if constant := [names[place] for place in np.flatnonzero(training.scale == 0)]:
        yield f"Constant, or dependent on the intercept alone, so the coefficient is 0: {listing(constant)}."
    if solution is not None and solution.dependencies:
        equations = [
            f"{names[place]} {_combination(estimate, place, weights, statistics.level[place])}"
            for place, weights in solution.dependencies.items()
        ]
        yield f"Dependent on earlier columns, so the coefficient is 0: {listing(equations, 20, '; ')}."


def _combination(estimate: Estimate, place: int, weights: Floats, level: float) -> str:
    """A column in terms of the kept ones, such as "= a + 2 b - 5"."""
    training, kept = estimate.training, estimate.solution.kept  # type: ignore[union-attr]
    columns, sd = training.columns, np.sqrt(training.problem.diagonal)
    slack = max(1e-7 * sd[place], 100 * training.noise[place])
    shares = np.abs(weights) * sd[kept]
    matter = np.flatnonzero(shares > min(slack, 0.1 * shares.max(initial=0.0)))
    names = [columns.names[column] for column in kept[matter]]
    in_poly = any(at.start <= column < at.stop for at, _ in columns.polys for column in (place, *kept[matter]))
    if in_poly or not 0 < len(names) <= 8:
        return f"follows from {listing(names, 4) or 'the intercept'}"
    parts = list(zip(weights[matter].tolist(), names, strict=True))
    constant = level - weights[matter] @ training.statistics.level[kept[matter]]
    if columns.design.intercept and abs(constant) > max(slack, 1e-9 * abs(level)):
        parts.append((constant, ""))
    text = ""
    for weight, name in parts:
        size = f"{abs(weight):.6g}"
        text += f" {'-' if weight < 0 else '+'} " + (name if size == "1" and name else f"{size} {name}".strip())
    return "=" + text.removeprefix(" +")


def validation_notes(search: Search, columns: Columns, train_rmse: float, held_out: float | None) -> Iterator[str]:
    if held_out is not None and held_out > OVERFIT_RATIO * train_rmse and held_out**2 > 1e-12 * search.baseline:
        yield (
            "Training error is far below held-out error, so the model overfits or the held-out rows differ. "
            "Trust the held-out figure; fewer terms or a penalty may help."
        )
    dates = [factor.name for span in columns.spans for factor in span.term if isinstance(factor, DatePart)]
    if dates and search.study.partition.scheme in ("random", "loo"):
        yield (
            "Random folds mix past and future, so the held-out error is not a forecast's. "
            f"For that, use cv=lw.ByTime({dates[0]!r}) or --by-time."
        )


def component_note(curve: Curve, baseline: float) -> Iterator[str]:
    """Point out leading principal components that carry the variance but not the signal."""
    from leastwise.solvers.projection.components import principal_components
    from leastwise.solvers.projection.pls import pls_path

    whole = curve.whole
    problem, columns = whole.problem, int(np.count_nonzero(whole.scale))
    if columns < 2 or not problem.spread or baseline == 0:
        return
    if columns < whole.statistics.rows / 2:
        best = pls_path(problem, np.array([min(columns, 10)]))
        signal = problem.cross[best.support] @ best.coef[:, 0] / problem.spread - columns / whole.statistics.rows
    else:
        signal = 1 - curve.mse().min() / baseline
    variances, vectors = principal_components(problem, min(columns, 10))
    shares = np.cumsum(variances) / problem.diagonal.sum()
    explained = np.cumsum((problem.cross @ vectors) ** 2 / variances) / problem.spread
    idle = np.flatnonzero(explained < 0.1 * signal)
    if signal > 0.1 and len(idle) and shares[idle[-1]] > 0.4:
        leading = "component carries" if idle[-1] == 0 else f"{idle[-1] + 1} components carry"
        yield (
            f"The leading principal {leading} {shares[idle[-1]]:.0%} of the columns' variance but almost no signal "
            f"({explained[idle[-1]]:.1%} of the target's). PCR picks directions without the target: try ridge or PLS."
        )


def leak_warning(search: Search, estimate: Estimate) -> str | None:
    """Whether some columns reproduce the target, which under `.` usually means that they were made from it."""
    spread = estimate.training.problem.spread
    if not estimate.mse < 1e-4 * spread or estimate.training.statistics.rows < 2 * estimate.training.columns.count + 3:
        return None
    training, coef, mse = estimate.training, estimate.stable, estimate.mse
    if estimate.solution is None:
        candidates = estimate.candidates
        if not candidates.direct or search.settings.solver is not None:
            return None
        try:
            path, solution = least_squares_path(training := candidates.whole(OLS()), search.settings)
        except NeedsDigits:
            path, solution = least_squares_path(training := search.exact.whole(OLS()), search.settings)
        coef, mse = (
            training.spread_out(path.support, path.coef)[:, 0],
            np.inf if solution is None else solution.residual,
        )
    if mse > 1e-12 * spread:
        return None
    matter = np.flatnonzero(coef**2 * training.statistics.variance[:-1] > 1e-9 * spread)
    names = list(dict.fromkeys(training.columns.term_names[term] for term in training.columns.term[matter]))
    return (
        f"The target is reproduced exactly by {listing(names)}. If they are not known before the target is, "
        "the model predicts nothing: leave them out of the formula with '- name'."
    )
