"""What every route gives, and all that a model is built from."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from leastwise.data.dataset import Dataset
from leastwise.data.held_out import HeldOut
from leastwise.data.partition import Split
from leastwise.designs.linear import Linear
from leastwise.designs.spec import Spec
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.method import Curve, pooled
from leastwise.fitters.scoring import Errors, Losses
from leastwise.inference.ols import Inferred
from leastwise.inference.records import Effect, Spread
from leastwise.results.record import Absorbed, Candidate, Choice, Trail
from leastwise.runtime.arrays import Floats, Ints


@dataclass
class Status:
    """What puts the whole fit in doubt."""

    separation: str | None = None
    unconverged: str | None = None
    perfect_terms: list[str] = field(default_factory=list)
    """Those that tell two classes apart almost without error."""


@dataclass
class Details:
    """What describes a fit, and prediction does not need."""

    estimate: Estimate
    """Of the terms that have columns."""
    terms: list[str]
    rows: int
    inferred: Inferred
    held_out: Callable[[], HeldOut] | None
    """Gives some held-out predictions, for intervals. None where the t formula gives those."""
    path: list[Candidate]
    notes: list[str]
    """Those that only this route can know."""
    unestimated: list[int] = field(default_factory=list)
    other_effects: list[Effect] = field(default_factory=list)
    """Of the terms that have no columns."""
    absorbed: list[Absorbed] = field(default_factory=list)
    has_intercept: bool = True
    trail: Trail | None = None
    ridge: Floats | None = None
    has_working_weights: bool = False
    """The `other_effects` were sized under a GLM's working weights, and not under the rows' own."""
    classes: Sequence["Details"] = ()
    """As in a `Result`."""


@dataclass
class Result:
    """The parts that cost a pass over the rows, or more than a small fit does, are worked out on request."""

    dataset: Dataset
    spec: Spec
    """With any terms that were found."""
    choice: Choice
    function: Linear
    status: Status
    splits: Sequence[Split]
    losses: Callable[[], Losses]
    errors_in_own_units: Callable[[], Errors]
    details: Callable[[], Details]
    events: Callable[[Sequence[int]], int] | None = None
    """How many rows of some cells there were to learn from."""
    has_classes: bool = False
    notes: Sequence[str] = ()
    """On how the route was chosen."""
    repeated: str | None = None
    """The step that validation repeats, besides the fit."""
    plain_loss: float | None = None
    """Only after a search: the least mean deviance of the plain methods on the same held-out rows."""
    undetermined: Linear | None = None
    test_loss: float | None = None
    """The mean squared error on a test fraction, if it is known already."""
    cells: Ints | None = None
    """Each row's, if the fit left out more rows than the dataset did."""
    is_light: bool = False
    """Its details can wait: they read no rows, and keep no large moments alive."""
    is_tuned: bool = True
    """Validation or smoothing chose something."""
    classes: Sequence[tuple[Choice, Linear]] = ()
    """With several predictors, each one's. The `choice` and `function` above are then the last one's."""
    spreads: Callable[[str | None], Iterable[Spread]] = lambda _: ()
    """Learns them, given any column of weights."""

    @property
    def predictors(self) -> list[Linear]:
        return [function for _, function in self.classes] or [self.function]

    @property
    def was_discovered(self) -> bool:
        return self.plain_loss is not None

    @property
    def method(self) -> str:
        """As a user would ask for it."""
        return "discover" if self.was_discovered else self.choice.method


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def candidates(curves: Sequence[Curve]) -> Iterator[Candidate]:
    """A row of the model's path for each setting that was tried."""
    for curve in curves:
        method = curve.grid.method
        nonzero = np.count_nonzero(curve.path.coef, axis=0).tolist()
        losses = curve.mean_loss().tolist()
        errors = curve.standard_error().tolist()
        squares = losses if curve.squares is None else pooled(curve.squares, curve.weights).tolist()
        for place, loss in enumerate(losses):
            deviance = None if curve.squares is None else finite(loss)
            figures = finite(squares[place]), finite(errors[place]), deviance
            yield Candidate(method.name, *method.setting(curve.grid, place), nonzero[place], *figures)
