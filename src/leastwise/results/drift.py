"""What has changed between a model's training rows and some new ones.

A change is flagged only if it is past chance, by a test that fresh training rows fail about once in 100 for the whole
table, and is also large enough to matter.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.data.checks.identifiers import is_label
from leastwise.designs.evaluator import Evaluator
from leastwise.designs.seen import is_unseen, known_levels
from leastwise.effects.contributions import any_of, has_gap
from leastwise.effects.records import Usual
from leastwise.effects.shapley import Shapley
from leastwise.errors import DataError, LeastwiseWarning
from leastwise.formula import columns_of
from leastwise.formula.terms import Value
from leastwise.inference.diagnosis import counts_time
from leastwise.inference.tests import quantile
from leastwise.results.effects import Effects
from leastwise.results.explanation import in_pieces
from leastwise.results.prediction import Predictor, target_values
from leastwise.results.record import FitSummary
from leastwise.runtime.arrays import Bools, Floats, has_value
from leastwise.tables.source import Batch, Source

if TYPE_CHECKING:
    import polars as pl

FALSE_ALARMS = 0.002
"""For each of the tests, shared among the variables."""
OWN_SHIFT, WHOLE_SHIFT = 1 / 3, 0.05
"""A shift matters past this share of the variable's own spread, and this of all the variables' together."""
MORE_ROWS = 0.05
"""A rise in a share of the rows matters past this."""
WORSE = 1.25
ROUNDING = 1e-12
"""A fitted range was found on shifted values."""
MANY_LEVELS = 100
"""A category with more is a code."""


@dataclass
class Changes:
    table: "pl.DataFrame"
    """For each variable: `term`, `shift`, `gaps`, `unseen`, `outside` and `flagged`."""
    reasons: dict[str, list[str]]
    """For each flagged variable, the figures that flagged it. "spread" is that of its contribution."""
    rows: int
    metric: str
    error: float | None
    """On the fitted scale, if the rows have a target."""
    held_out_error: float | None
    error_flagged: bool

    @property
    def ok(self) -> bool:
        return not (self.reasons or self.error_flagged)


class _NewRows:
    """Sums over the new rows."""

    def __init__(self, predictor: Predictor, account: FitSummary, shapley: Shapley, usual: Usual) -> None:
        unseen = account.unseen
        self.people = (
            [each for each in unseen.variables if set(columns_of(each)) & set(unseen.columns)] if unseen else []
        )
        self.predictor = predictor
        self.shapley = shapley
        self.usual = usual
        self.levels = known_levels(predictor.function.linear)
        self.rows = self.predicted = 0
        self.strangers = 0
        """Rows with a level or value that the error at unseen levels is for."""
        self.moments = np.zeros((3, len(shapley.names)))
        """Of the contributions about their usual means: the sums, and those of their sizes and squares."""
        self.marked = np.zeros((3, len(shapley.names)))
        """Rows with a gap, an unseen level, or a value outside the fitted range."""
        self.losses = np.zeros(5)
        """The sums of w and w loss, and of w^2 times 1, the loss and its square."""

    def add(self, batch: Batch, fitted: Floats) -> None:
        function = self.predictor.function
        self.rows += batch.rows
        for values, total in in_pieces(self.shapley, batch, fitted):
            values = values.compress(np.isfinite(total), axis=1) - self.usual.mean[:, None]
            self.predicted += values.shape[1]
            self.moments += [values.sum(axis=1), np.abs(values).sum(axis=1), np.square(values).sum(axis=1)]
        gaps = {name: has_gap(batch, name, type.kind == "category") for name, type in function.types.items()}
        news = is_unseen(function.linear, list(self.levels), batch, self.predictor.evaluator)
        unseen = {name: new & ~gaps[name] for (name,), new in zip(map(columns_of, self.levels), news, strict=True)}
        self.strangers += int(
            np.any(list(is_unseen(function.linear, self.people, batch, self.predictor.evaluator)), axis=0).sum()
        )
        fences = self.predictor.fences
        outside = {
            name: np.abs(batch.numbers(name) - (low + high) / 2) > (high - low) / 2 + ROUNDING * max(-low, high)
            for name, (low, high) in zip(fences.names, fences.ranges.T, strict=True)
            if low <= high
        }
        self.marked += [any_of(self.shapley, marks) for marks in (gaps, unseen, outside)]

    def add_losses(self, actual: Floats, fitted: Floats, weights: Floats) -> None:
        family = self.predictor.function.family
        known = np.isfinite(actual + weights + fitted.reshape(len(actual), -1).sum(axis=1))
        family.check(actual[known])
        weights, losses = weights[known], family.deviance(actual[known], self.predictor.function.floored(fitted[known]))
        self.losses += [weights.sum(), weights @ losses, *(weights**2 @ losses**power for power in range(3))]


def _is_more(shares: Floats, usual: Floats, rows: float, chance: float) -> Bools:
    """Whether shares of the rows are well above the usual ones. Chernoff's bound gives the chance."""
    most = np.clip(usual + MORE_ROWS / 5, 1e-9, 1 - 1e-9)
    own = np.clip(shares, 1e-9, 1 - 1e-9)
    divergence = own * np.log(own / most) + (1 - own) * np.log((1 - own) / (1 - most))
    return (shares > usual + MORE_ROWS) & (rows * divergence > -math.log(chance))


def _flags(tally: _NewRows, account: FitSummary, predictors: int) -> dict[str, Bools]:
    """For each figure, the variables that it flags."""
    usual = tally.usual
    fences = tally.predictor.fences
    types = fences.function.types
    fitted = account.metrics["rows"] or 1
    ranges = dict(zip(fences.names, fences.ranges.T.tolist(), strict=True))
    levels = {columns_of(variable)[0]: len(keys) for variable, keys in tally.levels.items()}
    codes = {name for name, count in levels.items() if count > MANY_LEVELS or is_label(name)}
    codes.update(account.unseen.columns if account.unseen else ())
    times = {name for name, type in types.items() if type.kind == "date" or counts_time(name, *ranges[name])}
    gap_shares = dict(zip(fences.names, fences.gap_shares.tolist(), strict=True))

    def largest(by_column: Any) -> np.ndarray:
        return np.array([max(map(by_column, columns)) for columns in tally.shapley.columns.values()])

    chance = FALSE_ALARMS / max(len(usual.mean) * predictors, 1)
    pooled = 1 / (1 / tally.rows + 1 / fitted)
    gaps, unseen, outside = tally.marked / tally.rows
    is_used = (usual.sd > 0) | (largest(lambda name: ranges[name][1] > ranges[name][0]) > 0) | (not tally.predicted)
    is_time = largest(times.__contains__)
    is_code = largest(codes.__contains__)
    flags = {
        "gaps": _is_more(gaps, np.maximum(usual.gaps, largest(gap_shares.get)), pooled, chance) & is_used,
        "unseen": _is_more(unseen, largest(lambda name: levels.get(name, 0)) / fitted, pooled, chance) & is_used,
        "outside": _is_more(outside, np.full(len(gaps), 2 / fitted), pooled, chance),
    }
    flags["unseen"] &= ~(is_time | is_code)
    flags["outside"] &= ~(is_time | is_code)
    count = max(tally.predicted, 1)
    shift, distance, square = tally.moments / count
    least = np.maximum(OWN_SHIFT * usual.sd, WHOLE_SHIFT * np.linalg.norm(usual.sd))
    is_judged = ~is_time & ~(is_code & (unseen > 0)) & (tally.predicted > 0)
    for name, mean, before in (("shift", shift, 0.0), ("spread", distance, usual.distance)):
        # Either sample may have missed a long tail, so the larger variance counts.
        variance = np.maximum(square - mean**2, usual.sd**2 - np.square(before)).clip(0)
        errors = quantile(1 - chance / 2, max(count - 1, 1)) * np.sqrt(variance * (1 / count + 1 / usual.rows))
        flags[name] = (np.abs(mean - before) > np.maximum(errors, least)) & is_judged
    return flags


def _error(tally: _NewRows, account: FitSummary) -> tuple[float | None, float | None, bool]:
    """That of the new rows, the held-out one, and whether the first is surely much larger."""
    family = tally.predictor.function.family
    names = [f"{kind}_{family.error}" for kind in ("cv", "test")]
    held_out = next(filter(None, map(account.metrics.get, names)), None)
    weight, total, *squares = tally.losses.tolist()
    if not weight > 0:
        return None, held_out, False
    mean = total / weight
    error = mean**family.error_power
    if not held_out or not mean:
        return error, held_out, False
    at_unseen = account.metrics.get(f"unseen_{family.error}") or 0.0
    allowed = held_out + max(at_unseen - held_out, 0.0) * (tally.strangers / tally.rows) ** family.error_power
    allowed = max(allowed, family.negligible * (account.metrics.get(f"baseline_{family.error}") or 0.0))
    rows = weight**2 / squares[0]
    scatter = max(np.dot(squares, [1, -2 / mean, 1 / mean**2]) / squares[0], 1.0)  # of a row's loss, over its mean
    doubt = family.error_power * math.sqrt(scatter * (1 / rows + 1 / (account.held_out_rows or rows)))
    return (
        error,
        held_out,
        bool(math.log(error / allowed) > max(math.log(WORSE), quantile(1 - FALSE_ALARMS, None) * doubt)),
    )


def _source(predictor: Predictor, data: Any, y: Any, weights: str | None) -> tuple[Source, Value | None, str | None]:
    """The table, with its target and weights if it has them."""
    source = predictor.open(data)
    present = {name.casefold() for name in source.names}
    targets = predictor.function.target_types
    if y is None and not (targets and all(name.casefold() in present for name in targets)):
        return source, None, None
    weights = weights if y is None and weights and weights.casefold() in present else None
    return *predictor.with_fitted_target(data, y, weights), weights


def find_changes(predictor: Predictor, account: FitSummary, by_class: Sequence[Effects], data: Any, y: Any) -> Changes:
    """Of several classes, each variable is shown as it is in the one where it has changed most."""
    import polars as pl

    function = predictor.function
    tallies = [_NewRows(predictor, account, each.shapley, each.usual) for each in by_class]
    source, truth, weights = _source(predictor, data, y, account.weights)
    evaluator = Evaluator(source.types, predictor.functions, function.bases)
    first = tallies[0]
    also = [*function.types, *columns_of(truth), *filter(None, [weights])]
    with warnings.catch_warnings(action="ignore", category=LeastwiseWarning):  # the result says it all
        for batch, fitted, _ in predictor.batches(source, also):
            for tally, own in zip(tallies, np.atleast_2d(fitted.T), strict=True):
                tally.add(batch, own)
            if truth is not None and batch.rows:
                actual = target_values(truth, evaluator, batch, has_value(fitted), source.locate)
                first.add_losses(actual, fitted, batch.numbers(weights) if weights else np.ones(batch.rows))
    if not first.rows:
        raise DataError(f"There are no rows in {source.label}. Check that it is the right table.")
    reasons: dict[str, list[str]] = {}
    tables = []
    for tally in tallies:
        flags = _flags(tally, account, len(tallies))
        for place, name in enumerate(tally.shapley.names):
            if own := [kind for kind in flags if flags[kind][place]]:
                reasons.setdefault(name, own)
        columns = {"term": pl.Series(tally.shapley.names, dtype=pl.String)}
        columns["shift"] = tally.moments[0] / (tally.predicted or np.nan)
        columns |= dict(zip(("gaps", "unseen", "outside"), tally.marked / tally.rows, strict=True))
        tables.append(pl.DataFrame(columns | {"flagged": np.any(list(flags.values()), axis=0)}, nan_to_null=True))
    table = pl.concat(tables).sort("flagged", pl.col("shift").abs(), descending=True, maintain_order=True)
    table = table.unique("term", keep="first", maintain_order=True)
    return Changes(table, reasons, first.rows, function.family.error, *_error(first, account))
