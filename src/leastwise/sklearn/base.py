"""What the seven namesakes share: their tags, and the shapes of their fitted attributes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import exceptions
from sklearn.base import _fit_context

from leastwise import errors
from leastwise.fitting.arrays import Answer
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.inputs import Inputs

validates_parameters = _fit_context(prefer_skip_nested_validation=True)


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A filter on either library's warning applies to this one."""


class Line(NamedTuple):
    """What is kept of one target's answer, so that its problem can be freed before the next is set up."""

    coef: Floats
    intercept: float
    solves: int

    @classmethod
    def of(cls, answer: Answer) -> "Line":
        report_doubts(answer.doubts)
        return cls(answer.coef, answer.intercept, answer.solves)


def report_doubts(doubts: Iterable[str]) -> None:
    for doubt in list(doubts)[:1]:
        errors.warn(doubt, ConvergenceWarning)


class Adapter:
    """Goes before the namesake among a class's bases."""

    fit_intercept: bool

    def _keep(self, inputs: Inputs, lines: Sequence[Line], flat: bool) -> None:
        """`flat` makes `coef_` a vector. The namesakes disagree on that when y is a matrix of one column."""
        coef = np.array([line.coef for line in lines], inputs.dtype)
        intercepts = np.array([line.intercept for line in lines], inputs.dtype)
        self.coef_ = coef[0] if flat else coef
        self.intercept_ = 0.0 if not self.fit_intercept else intercepts[0] if inputs.y.ndim == 1 else intercepts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags
