"""A link maps the mean to the linear predictor eta, and so makes an effect a step, a ratio or an odds ratio."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy import exp, where

from leastwise.runtime.arrays import Floats


class SqlOperations(NamedTuple):
    """What a link writes its SQL with. They are the namesakes in `results/sql/`."""

    function: Callable
    bounded: Callable
    let: Callable
    number: Callable
    op: Callable
    case: Callable


class Link(ABC):
    name: ClassVar[str]
    limits: ClassVar[tuple[float, float]]
    """Of the mean."""
    doubling: ClassVar[float] = math.inf
    """The rise in eta that doubles any mean, if there is one."""

    eta_name: ClassVar[str]
    effect_name: ClassVar[str]
    """The words before the target's name on an axis of effects."""
    multiplies = ""
    """The words before the target's name for what a ratio is of."""
    glossary = ""
    offset_role: ClassVar[str]
    offset_guess = "guessing from the offset alone"
    """What the baseline does in a model with an offset."""
    why_no_intervals = (
        "This model has no prediction intervals. They come from held-out rows, and it was fitted with no cv "
        "or from a scan, or saved by leastwise 0.1. Fit it again on the rows, with a number of folds."
    )
    why_no_plot: ClassVar[dict[str, str]] = {}
    """For each kind of plot that makes no sense under this link."""

    @staticmethod
    @abstractmethod
    def mean(eta: Any) -> Any:
        """The inverse link. It is compiled too, like a family's `formulas`."""

    @abstractmethod
    def mean_in_sql(self, eta: Any, sql: SqlOperations) -> Any:
        """`eta` is finite or NULL. The result may be infinite."""

    @abstractmethod
    def eta(self, mean: Floats) -> Floats: ...

    def ratios(self, **effects: Floats) -> dict[str, Floats]:
        """A table's columns of ratios, by name, from its columns of effects."""
        with np.errstate(over="ignore"):
            return {name: np.exp(effect) for name, effect in effects.items()}


class Identity(Link):
    name = "identity"
    limits = (-math.inf, math.inf)
    eta_name = "prediction"
    effect_name = "Change in"
    offset_role = "It is added to the prediction."
    why_no_plot: ClassVar = {
        kind: f'"{kind}" judges predicted {judged}, and this model was fitted by squared loss. '
        'Plot "fit", or fit it with a family such as family="binomial".'
        for kind, judged in [
            ("calibration", "chances, counts or amounts"),
            ("lift", "chances, counts or amounts"),
            ("roc", "chances"),
        ]
    }

    @staticmethod
    def mean(eta: Any) -> Any:
        return eta

    def mean_in_sql(self, eta: Any, sql: SqlOperations) -> Any:
        return eta

    def eta(self, mean: Floats) -> Floats:
        return mean

    def ratios(self, **effects: Floats) -> dict[str, Floats]:
        return {}


class Log(Link):
    name = "log"
    limits = (0.0, math.inf)
    doubling = math.log(2)
    eta_name = "log mean"
    effect_name = "Ratio of expected"
    multiplies = "the expected"
    offset_role = "Ratios compare rows of the same exposure."
    offset_guess = "guessing one rate for every row"
    why_no_plot: ClassVar = {
        "roc": 'A ROC curve needs a yes/no target, and this model predicts a count or an amount. Plot "lift".'
    }

    @staticmethod
    def mean(eta: Any) -> Any:
        return exp(eta)

    def mean_in_sql(self, eta: Any, sql: SqlOperations) -> Any:
        return sql.function("exp", sql.bounded(eta))

    def eta(self, mean: Floats) -> Floats:
        return np.log(mean)


class Logit(Link):
    name = "logit"
    limits = (0.0, 1.0)
    eta_name = "log odds"
    effect_name = "Odds ratio for"
    multiplies = "the odds of"
    offset_role = "It is added to the log odds."
    glossary = "Odds are the chance of yes over the chance of no: doubling them takes 20% to 33%, or 50% to 67%."
    why_no_intervals = "A yes/no target has no prediction interval: predict gives each row's chance. Use that."

    @staticmethod
    def mean(eta: Any) -> Any:
        small = exp(-abs(eta))
        return where(eta < 0, small, 1.0) / (1 + small)

    def mean_in_sql(self, eta: Any, sql: SqlOperations) -> Any:
        eta = sql.bounded(eta)
        small = sql.let(sql.function("exp", sql.op("-", 0, sql.function("abs", eta))))
        numerator = sql.case((sql.op("<", eta, 0), small), otherwise=sql.number(1.0))
        return sql.op("/", numerator, sql.op("+", 1, small))

    def eta(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)


class Softmax(Logit):
    """The log odds between two classes is the difference of their etas, which are called scores."""

    name = "softmax"
    eta_name = "score"
    effect_name = "Relative odds of each"
    multiplies = "the odds between classes of"
    glossary = "The odds between two classes are the chance of one over the chance of the other."
    why_no_intervals = "Classes have no prediction interval: predict gives each one's chance. Use that."

    @staticmethod
    def mean(eta: Any) -> Any:
        odds = exp(eta - eta.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def eta(self, mean: Floats) -> Floats:
        return np.log(mean / mean[..., :1])
