"""What inference finds, as plain values. A saved model holds them, so these fields are part of its format."""

import msgspec
import numpy as np

from leastwise.designs.linear import Linear


class Effect(msgspec.Struct, array_like=True):
    term: str
    size: float
    """The standard deviation, over the fitted rows, of what the term adds to the prediction."""
    slope: float | None
    """The coefficient, for a term with one column."""


class JointTest(msgspec.Struct, array_like=True):
    term: str
    df: int
    statistic: float | None = None
    p_value: float | None = None


class Inference(msgspec.Struct):
    kind: str
    dof: int
    """Of the t distribution."""
    residual_variance: float
    std_errors: np.ndarray
    """The intercept's, then each column's. NaN where there is none."""
    testable: bool
    """False for an exact fit, whose t statistics would be ratios of rounding errors."""
    joint_tests: list[JointTest]
    variance_inflation: np.ndarray
    spread: Linear
    """Functions of a row whose squares sum to the variance of its fitted mean."""
