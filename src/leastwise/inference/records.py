"""What inference finds, as plain values. A saved model holds them, so these fields are part of its format."""

import math

import msgspec
import numpy as np

from leastwise.designs.linear import Linear
from leastwise.designs.smooth import SmoothPart
from leastwise.formula.terms import Variable
from leastwise.runtime.arrays import Bools, Floats
from leastwise.tables.source import ColumnType

LOG_ODDS = np.linspace(-12, 12, 97)
TOGETHER = 0.7
"""The correlation between the effects of variables that stand for one person."""


class Effect(msgspec.Struct, array_like=True):
    """How far one term moves the prediction."""

    term: str
    size: float
    """The standard deviation, over the fitted rows, of what the term adds to the prediction."""
    slope: float | None
    """The coefficient, for a term with one column."""


class VariableEffect(msgspec.Struct, array_like=True):
    """How far one variable moves the prediction, through all of its terms. None marks a figure that is unknown."""

    term: str
    size: float | None
    """The root of half the mean squared change in the prediction, when the variable takes another row's value."""
    slope: float | None
    """The mean derivative."""


class ErrorQuantiles(msgspec.Struct):
    """How held-out rows differed from their predictions, on the fitted scale."""

    centres: np.ndarray
    """Some predictions, ascending."""
    scales: np.ndarray
    """The mean absolute residual near each."""
    quantiles: np.ndarray
    """Of residual / scale, at the chances whose `LOG_ODDS` are given."""
    whole: bool = False
    """The targets are counts, and all whole numbers."""

    def scale(self, predicted: Floats) -> Floats:
        """The mean absolute residual at these predictions. Beyond the `centres` it may grow, but not shrink."""
        centres = self.centres
        scales = self.scales
        scale = np.interp(predicted, centres, scales)
        if middle := (len(centres) - 1) / 2:
            for end, inner in (0, math.ceil(middle)), (-1, math.floor(middle)):
                beyond = np.maximum((predicted - centres[end]) / (centres[end] - centres[inner]), 0.0)
                scale += max(scales[end] - scales[inner], 0.0) * beyond
        return scale

    def at(self, chance: float) -> float:
        """The quantile of residual / scale."""
        return float(np.interp(math.log(chance / (1 - chance)), LOG_ODDS, self.quantiles))


class Spread(msgspec.Struct):
    """A second function of a row, whose exponential multiplies the scale of its residual."""

    types: dict[str, ColumnType]
    """Of the columns that it reads."""
    smooth: SmoothPart
    limits: tuple[float, float]
    """It is held to the values that it took on the fitted rows."""
    errors: ErrorQuantiles


class UnseenLevels(msgspec.Struct):
    """What a prediction lacks where a category has a level, or a number a value, that fitting never saw."""

    variables: list[Variable]
    covariance: np.ndarray
    """Of what the variables' levels add to the fitted rows. Several may stand for one person."""
    columns: list[str]
    """Those that the error at unseen levels is for, if the model reports one."""

    def variances(self, is_new: Bools) -> Floats:
        """For each column of `is_new`. Of variables that stand for one person, all are new if any is."""
        sizes = np.sqrt(self.covariance.diagonal())
        is_new = (self.covariance > TOGETHER * np.outer(sizes, sizes)) @ is_new
        return np.einsum("ij,ij->j", self.covariance @ is_new, is_new).clip(0)


class JointTest(msgspec.Struct, array_like=True):
    """The F or chi-square test that all of a term's coefficients are 0. None marks one that is undefined."""

    term: str
    df: int
    statistic: float | None = None
    p_value: float | None = None


class Covariance(msgspec.Struct):
    """The coefficients' covariance, `factor @ diag(signs) @ factor.T`. Only two-way clusters give a negative sign."""

    factor: np.ndarray
    signs: np.ndarray
    places: list[int]
    """For each row of `factor`: 0 for the intercept, or 1 more than its column's place."""


class Inference(msgspec.Struct):
    """The standard errors and tests of an unpenalised fit."""

    kind: str
    """Of covariance, as a summary names it."""
    dof: int | None
    """Of the t distribution. None stands for the normal."""
    residual_variance: float
    std_errors: np.ndarray
    """The intercept's, then each column's. NaN where there is none."""
    testable: bool
    """False for an exact fit, whose t statistics would be ratios of rounding errors."""
    joint_tests: list[JointTest]
    variance_inflation: np.ndarray
    spread: Linear
    """Functions of a row whose squares sum to the variance of its fitted mean."""
    covariance: Covariance | None = None
    """Version 1 did not keep it."""
