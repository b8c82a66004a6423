"""What is doubtful about a fit: dependent columns, overfitting and a leaked target."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from leastwise.data.checks.identifiers import in_words
from leastwise.data.dataset import Dataset
from leastwise.designs.spec import Spec
from leastwise.errors import listing
from leastwise.families import Family
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.fold import Fold
from leastwise.fitters.least_squares.precedence import nested_columns
from leastwise.formula.terms import DatePart
from leastwise.inference.effects import term_effects
from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.problem import Gram
from leastwise.tables.names import ArrayNames

LEAK = "The target is reproduced"
OVERFIT_RATIO = 1.5
"""Of held-out to training RMSE."""
TIME_WORDS = {"t", "time", "timestamp", "date", "day", "week", "year", "period", "epoch"}
LEAST_TIMES = 10
TIME_STAMPS = ((1900_01_01, 2100_12_31), (6e8, 4e9))
OVERFIT = (
    "Training error is far below held-out error, so the model overfits or the held-out rows differ. "
    "Fewer terms or a penalty may help."
)


def rank_notes(estimate: Estimate) -> Iterator[str]:
    fold = estimate.fold
    solution = estimate.solution
    names = estimate.fold.columns.names
    if constant := [names[place] for place in np.flatnonzero(fold.scale == 0)]:
        yield f"Constant, or dependent on the intercept alone, so the coefficient is 0: {listing(constant)}."
    nested = unestimated(estimate)
    for category in dict.fromkeys(nested.values()):
        terms = dict.fromkeys(fold.columns.term_names[fold.columns.term[at]] for at in nested if nested[at] == category)
        yield f"No estimate, as it never varies within the levels of {category}: {listing(list(terms), 20)}."
    if solution is not None and (dependent := [place for place in solution.dependencies if place not in nested]):
        equations = [
            f"{names[place]} {_combination(fold, place, solution.kept, solution.dependencies[place])}"
            for place in dependent
        ]
        yield f"Dependent on earlier columns, so the coefficient is 0: {listing(equations, 20, '; ')}."


def unestimated(estimate: Estimate) -> dict[int, str]:
    """The columns that gave way to a category, each with its name."""
    fold = estimate.fold
    solution = estimate.solution
    if solution is None or not solution.dependencies or not isinstance(fold.problem, Gram):
        return {}
    return {at: name for at, name in nested_columns(fold, fold.problem.matrix).items() if at in solution.dependencies}


def _combination(fold: Fold, place: int, kept: Ints, weights: Floats) -> str:
    """A column in terms of the kept ones, such as "= a + 2 b - 5"."""
    columns = fold.columns
    sd = np.sqrt(fold.problem.diagonal)
    level = fold.transform.level
    slack = max(1e-7 * sd[place], 100 * fold.noise[place])
    shares = np.abs(weights) * sd[kept]
    matter = shares > min(slack, 0.1 * shares.max(initial=0.0))
    kept = kept[matter]
    weights = weights[matter]
    names = [columns.names[column] for column in kept]
    if any(map(columns.in_polynomial, (place, *kept))) or not 0 < len(names) <= 8:
        return f"follows from {listing(names, 4) or 'the intercept'}"
    parts = list(zip(weights.tolist(), names, strict=True))
    constant = level[place] - weights @ level[kept]
    if columns.spec.intercept and abs(constant) > max(slack, 1e-9 * abs(level[place])):
        parts.append((constant, ""))
    text = ""
    for weight, name in parts:
        size = f"{abs(weight):.6g}"
        text += f" {'-' if weight < 0 else '+'} " + (name if size == "1" and name else f"{size} {name}".strip())
    return "=" + text.removeprefix(" +")


def overfit_warnings(metrics: Mapping[str, Any], family: Family) -> list[str]:
    """Errors are compared as roots of mean deviances."""
    training = metrics.get("deviance", metrics["train_rmse"])
    held_out = metrics[f"cv_{family.error}"] or metrics.get(f"test_{family.error}") or 0.0
    power = 0.5 / family.error_power
    least = max(OVERFIT_RATIO * training**power, family.negligible * metrics[f"baseline_{family.error}"] ** power)
    return [OVERFIT] if held_out**power > least else []


def counts_time(name: str, low: float, high: float) -> bool:
    """Whether a number column with this range counts time: by its name, or as yyyymmdd or seconds since 1970."""
    is_named = in_words(name).rpartition(" ")[2] in TIME_WORDS and high - low >= LEAST_TIMES
    is_stamp = any(first <= low < high <= last for first, last in TIME_STAMPS) and not (low % 1 or high % 1)
    return is_named or is_stamp


def validation_notes(dataset: Dataset, spec: Spec) -> Iterator[str]:
    if dataset.partition.scheme not in ("random", "loo"):
        return
    dates = [factor.name for factor in spec.factors if isinstance(factor, DatePart)]
    if not isinstance(names := spec.inputs(), ArrayNames):
        numbers = (name for name in names if dataset.encoder.types[name].kind == "number")
        dates += [name for name in numbers if counts_time(name, *dataset.encoder.range_of(name))]
    if dates:
        yield (
            "Random folds mix past and future, so the held-out error is not a forecast's. "
            f"For that, use cv=lw.ByTime({dates[0]!r}) or --by-time."
        )


def perfect_classifiers(estimate: Estimate) -> list[str]:
    """The terms of a yes/no model that all but separates its classes. No line through the target shows those."""
    fold = estimate.fold
    is_perfect = estimate.loss[0] < fold.columns.spec.family.leak_share * fold.problem.spread
    effects = term_effects(estimate) if is_perfect and fold.rows > 10 * len(estimate.path.support) else []
    return [effect.term for effect in effects if effect.size > 0.2 * effects[0].size]


def leak_warning(names: list[str]) -> str:
    return (
        f"{LEAK} exactly or almost exactly by {listing(names)}. If they are not known before the target is, "
        "the model predicts nothing: leave them out of the formula with '- name'."
    )
