"""Everything a fitted model knows, as plain values. These fields are the model file's format."""

from collections.abc import Mapping

import msgspec
import numpy as np

from leastwise.features.evaluator import Bases
from leastwise.features.linear import Linear
from leastwise.features.selector import Policy
from leastwise.formula.terms import Expression
from leastwise.tables.source import ColumnType


class Function(msgspec.Struct):
    """What prediction needs."""

    target: Expression
    target_types: dict[str, ColumnType]
    types: Mapping[str, ColumnType]
    functions: list[str]
    """The names of the user's own functions."""
    missing: Policy
    bases: Bases
    linear: Linear


class Choice(msgspec.Struct):
    method: str
    alpha: float | None
    l1_ratio: float | None
    components: int | None
    coef: np.ndarray
    intercept: float


class Candidate(msgspec.Struct, array_like=True):
    """A row of `Model.path`."""

    method: str
    alpha: float | None
    l1_ratio: float | None
    components: int | None
    nonzero: int
    cv_mse: float | None
    cv_se: float | None


class Effect(msgspec.Struct, array_like=True):
    term: str
    size: float
    """The standard deviation, over the fitted rows, of what the term adds to the prediction."""
    slope: float | None
    """The coefficient, for a term with one column."""


class Trail(msgspec.Struct):
    """The largest coefficients along the chosen method's settings, on the scale that is penalised."""

    settings: np.ndarray
    terms: list[str]
    coef: np.ndarray


class JointTest(msgspec.Struct, array_like=True):
    term: str
    df: int
    statistic: float | None
    p_value: float | None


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


class Account(msgspec.Struct):
    """What describes the fit."""

    formula: str
    call: str
    """The Python that reproduces it."""
    validation: str | None
    has_intercept: bool
    terms: list[str]
    metrics: dict[str, int | float | None]
    notes: list[str]
    path: list[Candidate]
    effects: list[Effect]
    trail: Trail | None
    trace: np.ndarray | None
    inference: Inference | None
    why_no_inference: str | None


class Record(msgspec.Struct):
    format: str
    version: int
    written_by: str
    choice: Choice
    account: Account
    function: Function
