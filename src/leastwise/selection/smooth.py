"""Smooth and found models: the rows that judge them, and the contest between a found model and the plain ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from leastwise.data.partition import Split
from leastwise.data.sample import SAMPLE_ROWS, Sample
from leastwise.designs.spec import Spec, plain_name
from leastwise.errors import OptionError
from leastwise.families import GAUSSIAN, Family
from leastwise.fitters.fitter import Fitter
from leastwise.fitters.scoring import Test
from leastwise.fitters.smooth.classes import SmoothClasses
from leastwise.fitters.smooth.fitter import Learn, SmoothFitter, Validated
from leastwise.fitters.smooth.layout import Layout, Observations
from leastwise.fitters.smooth.levels import nested_variables
from leastwise.fitters.smooth.scoring import SmoothGLM
from leastwise.formula import columns_of
from leastwise.formula.terms import (
    Category,
    Column,
    DatePart,
    Fourier,
    Poly,
    SmoothTerm,
    Spline,
    Value,
    Variable,
    as_variable,
)
from leastwise.runtime.arrays import Floats, group_sums
from leastwise.runtime.threads import in_parallel, serial_blas
from leastwise.selection.directions import directions_of
from leastwise.selection.methods import OLS, Discover, Smooth
from leastwise.selection.search import Selection, select
from leastwise.selection.terms import gain_over_lines, learn_found, learn_stated

OUTER_FOLDS = 5
HOLDOUT_ROWS, HOLDOUT_EVENTS = 5_000, 250
"""With so many rows, and so many events among them, a fifth is enough to judge by."""
HOLDOUT_GROUPS = 10
"""A fifth of fewer may be one group, which gives no standard error."""
LEAST_ROWS = 30
LEAST_GAIN = 0.01
"""Of the error as users see it, for a found model to replace the plain one."""
TIE, TYPICAL_GAIN = 0.02, 0.05

NewFitter = Callable[[Spec], Fitter]


class NothingFound(Exception):
    """A sample shows that no found model can win, so the pass that would fit one is not made. It holds the fitter."""


class SmoothFit(NamedTuple):
    fitter: SmoothFitter
    validated: Validated
    spec: Spec
    """With the terms that were stated or found."""
    why_unusable: str | None
    """Why the splits could not be used."""
    plain_loss: float = np.nan
    """After a search, the least mean deviance of the plain methods on the same held-out rows."""
    plain_family: Family | None = None


def outer_splits(plain: Fitter, as_given: bool) -> Sequence[Split]:
    """Five outer folds, or only the last one if it has enough rows and events. `as_given` keeps the dataset's own."""
    dataset = plain.dataset
    scheme = dataset.partition.scheme
    if scheme == "given" or dataset.partition.horizon or not dataset.splits or as_given:
        return dataset.splits
    cells = dataset.fitted
    counts = dataset.storage.counts[list(cells)]
    has_groups = (dataset.partition.groups or HOLDOUT_GROUPS) >= HOLDOUT_GROUPS
    if counts.sum() >= HOLDOUT_ROWS and plain.events(cells) >= HOLDOUT_EVENTS and scheme != "labels" and has_groups:
        last_rows = np.cumsum(counts[::-1])[:-1]
        held = 1 + int(np.abs(last_rows - counts.sum() / OUTER_FOLDS).argmin())
        return [Split(cells[:-held], cells[-held:])]
    if scheme == "time" or len(cells) <= OUTER_FOLDS:
        return dataset.splits
    fifths = [cells[first::OUTER_FOLDS] for first in range(OUTER_FOLDS)]
    return [Split(tuple(cell for cell in cells if cell not in test), test) for test in fifths]


def fit_stated(plain: Fitter, spec: Spec, method: Smooth, new_fitter: NewFitter, as_given: bool) -> SmoothFit:
    """The formula as written. A surface brings its variables' main effects, and one of three brings their pairs."""
    variables = list(dict.fromkeys(variable for term in spec.smooths for variable in term.variables))
    places = [sorted(map(variables.index, term.variables)) for term in spec.smooths]
    surfaces = dict.fromkeys(each for size in (2, 3) for term in places for each in combinations(term, size))
    splits, why_unusable = plain.usable(outer_splits(plain, as_given))

    def learn(problems: Sequence[Observations], levels: Sequence[int], most_columns: int) -> list[Layout]:
        return in_parallel(lambda rows: learn_stated(list(surfaces), rows, levels, most_columns), problems)

    return SmoothFit(*_fit(spec, method, variables, new_fitter, learn, splits, [], "Smoothing"), spec, why_unusable)


def rivals(plain: Fitter, as_given: bool) -> Selection:
    """The plain methods that found terms must beat. If one split will judge that, costly ones are tried only on it."""
    splits = outer_splits(plain, as_given)
    fitter = plain.on_split(*splits) if len(splits) == 1 else plain
    return select(fitter, None, roughly=fitter is not plain)


def worth_searching(contest: Selection) -> bool:
    """Whether "auto" can judge a search, and the plain model has left anything to find."""
    fitter = contest.fitter
    rows = contest.fitter.whole(contest.method).rows
    if not fitter.splits or fitter.settings.solver is not None or not fitter.spec.intercept:
        return False
    return (
        bool(fitter.spec.terms)
        and rows >= LEAST_ROWS
        and contest.curve.mean_loss()[contest.place] > 1e-8 * fitter.baseline
    )


def discover(
    contest: Selection, spec: Spec, method: Discover, new_fitter: NewFitter, as_given: bool, may_stop: bool = False
) -> SmoothFit:
    """Search among the spec's variables. Held-out rows take no part in the search."""
    splits, why_unusable = contest.fitter.usable(outer_splits(contest.fitter, as_given))
    plain_loss, plain_functions = _best_plain(contest, splits)
    variables = _variables(spec)
    may_blend = method.blends and spec.family.predictors == 1
    names = (plain_name((variable,)) for variable in variables)
    numbers = [place for place, name in enumerate(names) if may_blend and name and name not in method.directions]
    bare = replace(spec, terms=[])
    may_stop = may_stop and contest.fitter.whole(contest.method).rows > 2 * SAMPLE_ROWS and spec.family.predictors == 1
    least_gain = LEAST_GAIN / spec.family.error_power / 2  # half of what must win

    def learn(problems: Sequence[Observations], levels: Sequence[int], most_columns: int) -> list[Layout]:
        layouts = learn_found(method, numbers, problems, levels, most_columns)
        if may_stop and gain_over_lines(layouts[0], problems[0], levels) < least_gain:
            raise NothingFound
        return layouts

    fitter, validated = _fit(bare, method, variables, new_fitter, learn, splits, plain_functions, "Finding features")
    smooths = tuple(validated.terms(variables))
    return SmoothFit(
        fitter, validated, replace(bare, smooths=smooths), why_unusable, plain_loss, contest.fitter.spec.family
    )


def beats_plain(found: SmoothFit) -> bool:
    """By over 1% of the error, and by a standard error of the differences over rows or groups.

    A tie is enough if some variables describe a category's levels, since only shrunk levels leave those their effects.
    Folds in time may win by the geometric mean of their ratios, since one hard period can outweigh all the others.
    """
    fitter, validated, spec, _, plain_loss, plain_family = found
    sample = fitter.sample
    if len(validated.splits) != len(sample.rivals):  # a split had no sampled row to learn from
        return False
    if not spec.smooths or not validated.splits:
        return False
    tests = [sample.in_cells(split.test) for split in validated.splits]
    own = fitter.deviances(validated.predictions)
    rival = fitter.deviances(fitter.rival(), plain_family)
    weight = fitter.dataset.target_sums(spec.targets[0], [split.test for split in validated.splits])[0].sum()
    ratio = validated.deviances.sum() / weight / plain_loss
    if ratio**spec.family.error_power < 1 + TIE and _describes_levels(found):
        return True
    if fitter.dataset.partition.scheme == "time" and len(tests) > 1:
        with np.errstate(all="ignore"):
            logs = np.log([(sample.weights * own)[rows].sum() / (sample.weights * rival)[rows].sum() for rows in tests])
        if np.exp(logs.mean() * spec.family.error_power) < 1 - TYPICAL_GAIN:
            return True
    is_enough = ratio**spec.family.error_power < 1 - LEAST_GAIN
    return is_enough and 1 - ratio > standard_error(sample, (rival - own) / plain_loss)


def standard_error(sample: Sample, values: Floats) -> float:
    """Of the mean of those that are not NaN, over rows or groups."""
    known = ~np.isnan(values)
    shares = sample.true_weights[known] / sample.true_weights[known].sum()
    groups = np.unique(sample.groups[known], return_inverse=True)[1]
    if (count := groups.max() + 1) < 2:
        return np.inf
    variance = np.square(group_sums(groups, shares * (values[known] - shares @ values[known]))).sum()
    return float(np.sqrt(variance * count / (count - 1)))


def _describes_levels(found: SmoothFit) -> bool:
    variables = found.fitter.sample.variables
    used = [place for place, variable in enumerate(variables) if SmoothTerm((variable,)) in found.spec.smooths]
    levels = [found.fitter.levels[place] for place in used]
    return next(nested_variables(found.fitter.sample.values[used], levels), None) is not None


def _fit(
    spec: Spec,
    method: Smooth | Discover,
    variables: Sequence[Variable],
    new_fitter: NewFitter,
    learn: Learn,
    splits: Sequence[Split],
    others: Sequence[Test],
    label: str,
) -> tuple[SmoothFitter, Validated]:
    linear = new_fitter(replace(spec, smooths=(), family=GAUSSIAN))
    dataset = linear.dataset
    settings = linear.settings
    if not spec.intercept:
        raise OptionError("s terms are centred, so they need an intercept. Keep it, or use spline in their place.")
    if settings.solver is not None:
        raise OptionError("Gradient descent does not fit s terms. Leave out solver, or use spline in their place.")
    if dataset.partition.scheme == "loo":
        raise OptionError(
            'cv="loo" would set the smoothing again for every row. Use a number of folds, or spline in place of s.'
        )
    directions = directions_of(method, spec, variables)
    dataset.rows("A smooth model")
    unpenalised = linear.estimate(OLS().grids(linear.whole(OLS()), settings)[0], 0)
    with serial_blas():
        kind = SmoothFitter if spec.family == GAUSSIAN else SmoothGLM if spec.family.predictors == 1 else SmoothClasses
        fitter = kind(dataset, spec, variables, unpenalised, directions, others, settings.seed)
        try:
            return fitter, fitter.fit(learn, splits, label)
        except NothingFound:
            raise NothingFound(fitter) from None


def _variables(spec: Spec) -> list[Variable]:
    variables: list[Variable] = [Value(Column(name)) for name in spec.plain]
    for factor in spec.factors:
        match factor:
            case DatePart(name, "month") if DatePart(name, "trend") in spec.factors:
                variables += [factor, DatePart(name, "dayofyear")]
            case Value() | DatePart() | Category():
                variables.append(as_variable(factor))
            case Poly(expressions):
                variables += map(Value, expressions)
            case Spline(expression) | Fourier(expression):
                variables.append(Value(expression))
    skipped = set(columns_of(spec.offset) if spec.offset else ())
    return [variable for variable in dict.fromkeys(variables) if skipped.isdisjoint(columns_of(variable))]


def _best_plain(contest: Selection, splits: Sequence[Split]) -> tuple[float, list[Test]]:
    """Of each plain method at its best setting: the least loss on these splits, and the function fitted for each."""
    if not splits:
        return np.nan, []
    grids = [curve.grid.only([curve.best]) for curve in contest.curves]
    return min((contest.fitter.refit(grid, splits) for grid in grids), key=lambda found: found[0])
