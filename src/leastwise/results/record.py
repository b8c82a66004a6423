"""Everything a fitted model knows, as plain values. These fields are the model file's format."""

from collections.abc import Mapping
from functools import cached_property

import msgspec
import numpy as np

from leastwise.designs.evaluator import Bases
from leastwise.designs.expressions import in_own_units
from leastwise.designs.linear import Linear, Stack, all_terms, stacked
from leastwise.designs.spec import GapPolicy
from leastwise.effects.records import Portrait
from leastwise.families import KINDS, Family
from leastwise.formula.terms import Expression
from leastwise.inference.records import Effect, ErrorQuantiles, Inference, Spread, UnseenLevels, VariableEffect
from leastwise.runtime.arrays import Floats
from leastwise.tables.source import ColumnType

DETERMINED = 1e-5
Label = bool | int | float | str
"""A class, as the table writes it."""


class Function(msgspec.Struct, dict=True):
    """What prediction needs."""

    target: Expression
    target_types: dict[str, ColumnType]
    types: Mapping[str, ColumnType]
    functions: list[str]
    """The names of the user's own functions."""
    missing: GapPolicy
    bases: Bases
    predictors: list[Linear]
    """The linear predictors, as many as the family's link takes."""
    ranges: np.ndarray | None = None
    """The least and greatest fitted value of each of `types`, as two rows. NaN for one that is not a number in use."""
    family_name: str = msgspec.field(default="gaussian", name="family")
    parameters: dict[str, float | bool] = {}
    """The family's own."""
    positive: Label | None = None
    """The class whose chance the binomial family gives. A share of trials has none."""
    undetermined: Linear | None = None
    """The prediction is NaN where this is further from 0 than `DETERMINED`."""
    gap_shares: np.ndarray | None = None
    """How often each of `types` was missing in fitting."""
    target_range: np.ndarray | None = None
    """The least and greatest fitted target, in its own units."""
    classes: list[Label] = []
    """Under the multinomial family, one for each predictor."""
    floor: bool = False
    """Predictions stop at 0."""

    @cached_property
    def family(self) -> Family:
        return KINDS[self.family_name](**self.parameters)

    @cached_property
    def linear(self) -> Linear:
        """The predictor of a model with one mean. Of several classes it only lists the terms."""
        return all_terms(self.predictors) if self.classes else self.predictors[0]

    @property
    def whole(self) -> Linear | Stack:
        return stacked(self.predictors)

    def of_class(self, place: int) -> "Function":
        """One class's score. Its effects multiply that class's share, as those on a count do."""
        target = msgspec.structs.replace(self.target, chosen=place)
        changes = {"family_name": "poisson", "parameters": {"power": 1.0}, "classes": []}
        return msgspec.structs.replace(self, target=target, predictors=[self.predictors[place]], **changes)

    def floored(self, fitted: Floats) -> Floats:
        return np.maximum(fitted, 0.0) if self.floor else fitted

    def predictions(self, fitted: Floats) -> Floats:
        """From the fitted scale to the target's own units."""
        return in_own_units(self.target, self.family.mean(self.floored(fitted)))


class Choice(msgspec.Struct):
    method: str
    alpha: float | None
    l1_ratio: float | None
    components: int | None
    coef: np.ndarray
    intercept: float | None
    """Under separation it may have no estimate. A coefficient with none is NaN."""


class Candidate(msgspec.Struct, array_like=True):
    """A row of `Model.path`."""

    method: str
    alpha: float | None
    l1_ratio: float | None
    components: int | None
    nonzero: int
    cv_mse: float | None
    cv_se: float | None
    """Of the `loss`."""
    cv_deviance: float | None = None

    @property
    def loss(self) -> float | None:
        """What the choice is made by."""
        return self.cv_mse if self.cv_deviance is None else self.cv_deviance


class Trail(msgspec.Struct):
    """The largest coefficients along the chosen method's settings, on the scale that is penalised."""

    settings: np.ndarray
    terms: list[str]
    coef: np.ndarray


class Absorbed(msgspec.Struct):
    """A category that was fitted without columns. The last coded parts of the function are these, in order."""

    term: str
    levels: int
    labels: list[str] | None
    """For each level, unless its key will do."""
    columns: tuple[int, int] | None = None
    """If it stood before any bar: where its levels are among the terms."""


class FitSummary(msgspec.Struct):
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
    term_effects: list[Effect] = msgspec.field(name="effects")
    """For each term with an effect, largest first."""
    trail: Trail | None
    trace: np.ndarray | None
    inference: Inference | None
    why_no_inference: str | None
    warnings: list[str] = []
    """Those of the notes that put the whole fit in doubt."""
    steady_gain: bool = True
    """The gain over the mean stands clear of how it varies between splits."""
    held_out_rows: int | None = None
    cancelling: list[str] = []
    """Variables whose effects cancel, in a model first saved in version 2. Later ones have a portrait's `groups`."""
    error_quantiles: ErrorQuantiles | None = None
    unestimated: list[int] = []
    """The columns that gave way to a category."""
    absorbed: list[Absorbed] = []
    weights: str | None = None
    """The column of weights, unless they were a vector."""
    standardized: bool = True
    ridge: np.ndarray | None = None
    """What a quadratic penalty adds to each column's diagonal entry of the Gram matrix, as a share of that entry."""
    unseen: UnseenLevels | None = None
    spreads: list[Spread] = []
    """New rows get the first whose columns they have, and otherwise the `error_quantiles`."""
    decisions: list[list[int]] = []
    """Counts of the held-out rows, as the family makes them."""


class ClassRecord(msgspec.Struct):
    """What describes one class's score."""

    choice: Choice
    term_effects: list[Effect] = msgspec.field(name="effects")
    inference: Inference | None
    variables: list[VariableEffect] | None
    portrait: Portrait | None


class Record(msgspec.Struct):
    format: str
    version: int
    written_by: str
    choice: Choice
    account: FitSummary
    function: Function
    variables: list[VariableEffect] | None = None
    """Those with an effect, largest first. A model first saved in version 1 has effects only by term."""
    portrait: Portrait | None = None
    """One first saved before version 3 has none."""
    classes: list[ClassRecord] = []
    """If there are any, the effects above are over them all, and the estimates are the last one's."""
