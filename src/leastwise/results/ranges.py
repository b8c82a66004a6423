"""Prediction intervals and quantiles for the rows of a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.designs.evaluator import Evaluator, LenientEvaluator
from leastwise.designs.seen import is_unseen
from leastwise.errors import OptionError
from leastwise.families import GAUSSIAN
from leastwise.inference.records import Spread, VariableEffect
from leastwise.inference.tests import quantile
from leastwise.results.prediction import Predictor
from leastwise.results.record import FitSummary
from leastwise.results.surprises import RARE_GAPS
from leastwise.runtime.arrays import Floats
from leastwise.tables.names import similar_names
from leastwise.tables.source import Batch

if TYPE_CHECKING:
    import polars as pl

Ranged = tuple[Batch, Floats, Floats]
"""A batch, its values on the fitted scale, and a row of results for each column."""


def checked_chance(chance: Any, name: str = "The level of an interval") -> float:
    if not isinstance(chance, Real) or not 0 < float(chance) < 1:
        raise OptionError(f"{name} must be between 0 and 1, such as 0.95; got {chance!r}.")
    return float(chance)


def checked_chances(chances: Any) -> list[float]:
    given = list(chances) if np.iterable(chances) and not isinstance(chances, str) else [chances]
    return list(dict.fromkeys(checked_chance(chance, "A quantile") for chance in given or [chances]))


class Ranges:
    """They come from held-out errors. Without those, only least squares has a formula."""

    def __init__(
        self, predictor: Predictor, account: FitSummary, sizes: Callable[[], Iterable[VariableEffect]], data: Any
    ) -> None:
        self.predictor = predictor
        self.account = account
        self.sizes = sizes
        self.family = predictor.function.family
        if account.error_quantiles is None and (
            account.inference is None or self.family != GAUSSIAN or len(account.absorbed) > 1
        ):
            raise OptionError(self.family.link.why_no_intervals)
        self.source = predictor.open(data)
        self.spread = next(filter(self._has_columns, account.spreads), None)
        if self.spread and self.spread.types.keys() - predictor.function.types.keys():
            self.source = predictor.open(data, self.spread.types)
        self.errors = self.spread.errors if self.spread else account.error_quantiles

    def _has_columns(self, spread: Spread) -> bool:
        types = self.predictor.function.types
        return all(name in types or similar_names(name, self.source.names) for name in spread.types)

    def table(self, names: Sequence[str], batches: Iterable[Ranged]) -> "pl.DataFrame":
        import polars as pl

        self.predictor.in_order(self.source)
        values = np.hstack([np.empty((len(names), 0)), *(columns for *_, columns in batches)])
        return pl.DataFrame(dict(zip(names, values, strict=True)))

    def intervals(self, level: float, also: Sequence[str] = ()) -> Iterator[Ranged]:
        """Predictions, and equal-tailed intervals that are widened if need be so that they hold them."""
        level = checked_chance(level)
        for batch, fitted, (low, high) in self.quantiles([(1 - level) / 2, (1 + level) / 2], also):
            predicted = self.predictor.function.predictions(fitted)
            low, high = np.minimum(low, predicted), np.maximum(high, predicted)
            if self.errors and self.errors.whole:
                low, high = np.floor(low), np.ceil(high)
            yield batch, fitted, np.vstack([predicted, self._floored(np.array([low, high]))])

    def quantiles(self, chances: Sequence[float], also: Sequence[str] = ()) -> Iterator[Ranged]:
        """In the target's own units."""
        inference = self.account.inference
        of_mean = inference.spread if inference and not self.errors else None
        wanted = [*also, *(self.spread.types if self.spread else ())]
        for batch, fitted, variance in self.predictor.batches(self.source, wanted, of_mean):
            values = self._on_fitted_scale(batch, fitted, variance, chances)
            if (lost := self._lost_variance(batch)).any():
                normal = np.array([[quantile(chance, None)] for chance in chances])
                middle = self._on_fitted_scale(batch, fitted, variance, [0.5])
                middle = np.where(np.isfinite(middle), middle, fitted)
                widened = middle + np.copysign(np.hypot(values - middle, normal * np.sqrt(lost)), normal)
                values = np.where(lost > 0, widened, values)
            values = self._floored(self.predictor.function.predictions(values))
            yield batch, fitted, np.rint(values) if self.errors and self.errors.whole else values

    def _floored(self, values: Floats) -> Floats:
        targets = self.predictor.function.target_range
        return np.maximum(values, 0.0) if targets is not None and targets[0] >= 0 else values

    def _on_fitted_scale(self, batch: Batch, fitted: Floats, variance: Any, chances: Sequence[float]) -> Floats:
        """`variance` is that of the `fitted` values, if it is needed."""
        if self.errors is None:
            inference = self.account.inference
            assert inference is not None
            multiples = [quantile(chance, inference.dof) for chance in chances]
            return fitted + np.outer(multiples, np.sqrt(variance + inference.residual_variance))
        mean = self.family.mean(fitted)
        scale = self.errors.scale(mean)
        if spread := self.spread:
            evaluator = Evaluator(self.source.types, self.predictor.functions, self.predictor.function.bases)
            values = spread.smooth.values(batch, LenientEvaluator(evaluator, batch.rows), str, None)
            scale *= np.exp(spread.smooth.at(values).clip(*spread.limits))
        with np.errstate(divide="ignore"):
            ends = mean + np.outer(list(map(self.errors.at, chances)), scale)
            return self.family.link.eta(ends.clip(*self.family.link.limits))

    def _lost_variance(self, batch: Batch) -> Floats:
        """For each row, that of the effects which it lacks for gaps that fitting seldom met, and unseen levels."""
        predictor = self.predictor
        fences = predictor.fences
        lost = np.zeros(batch.rows)
        for place, values in fences.suspects(batch):
            if fences.gap_shares[place] < RARE_GAPS:
                sizes = (effect.size or 0.0 for effect in self.sizes() if effect.term == fences.names[place])
                lost += np.isnan(values) * next(sizes, 0.0) ** 2
        if unseen := self.account.unseen:
            is_new = np.array(list(is_unseen(predictor.function.linear, unseen.variables, batch, predictor.evaluator)))
            rows = is_new.any(axis=0)
            lost[rows] += unseen.variances(is_new[:, rows])
        return lost
