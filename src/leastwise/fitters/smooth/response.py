"""The target of a smooth model while its terms are chosen: standardised, and times the roots of the rows' weights."""

import numpy as np

from leastwise.families import GAUSSIAN
from leastwise.fitters.smooth.layout import Observations, toward
from leastwise.runtime.arrays import Floats
from leastwise.solvers.variance_components import Posterior

STALE_WEIGHTS = 0.4
"""The relative change in working weights, as a root mean square, that repays a new Gram matrix."""
LEAST_NOISE = 1e-4
"""What single precision resolves, as a share of the target's variance."""
OUTLIER = 4.0
"""While choosing, a residual counts as at most this many standard deviations."""
SPARE_ROWS = 20
"""It takes this many more rows than parameters to estimate a dispersion."""
OVERDISPERSED = 2.0
"""A nominal dispersion is estimated after all if the rows vary this many times as much."""


class Response:
    """For squared loss. `target` is the `observed` one with its outliers moved in."""

    first_steps: tuple[int, ...] = (4,)
    later_steps: tuple[int, ...] = (2,)
    """Runs of updates of the prior variances, with an `update` after each: at the start, and for new columns."""

    def __init__(self, rows: Observations, parameters: int) -> None:
        self.rows = rows
        self.count = len(rows.target)
        self.fitted = rows.first_guess()
        working = rows.working(self.fitted)
        self.unit_weight = float(working.weights.mean())
        weights = working.weights / self.unit_weight
        self.root = np.sqrt(weights)
        first = working.target[0]
        self.centre = float(np.average(working.target - first, weights=weights) + first)
        self.scale = float(np.average((working.target - self.centre) ** 2, weights=weights) ** 0.5) or 1.0
        self.observed = self.target = (working.target - self.centre) / self.scale * self.root
        self.dispersion = rows.family.dispersion(rows.target, rows.weights, self.count >= parameters + SPARE_ROWS)
        self.misfit = self.noise = {"estimated": 0.5, "nominal": self._nominal_noise, "fixed": 1.0}[self.dispersion]
        if (
            rows.start is not None and self.dispersion == "fixed"
        ):  # the working target then varies by more than the noise
            self.noise = np.average(rows.weights, weights=rows.target) / (self.unit_weight * self.scale**2)

    @property
    def _nominal_noise(self) -> float:
        """That of a dispersion of 1."""
        return max(1 / (self.unit_weight * self.scale**2), LEAST_NOISE)

    @property
    def variance(self) -> float:
        """The noise, in the units of the `misfit`."""
        return self.noise

    @property
    def understates(self) -> bool:
        """The working problem of a yes or no understates strong surfaces, unless it starts from a weakened fit."""
        return self.dispersion == "fixed" and self.rows.start is None

    @property
    def knows_noise(self) -> bool:
        is_nominal = self.dispersion == "nominal" and self.noise <= OVERDISPERSED * self._nominal_noise
        return is_nominal or self.dispersion == "fixed"

    def learn_noise(self, fit: Posterior) -> None:
        can_tell = self.count - fit.dof.sum() > SPARE_ROWS
        if self.dispersion == "nominal" and not (can_tell and fit.noise > OVERDISPERSED * self._nominal_noise):
            self.noise = self._nominal_noise
        elif self.dispersion != "fixed":
            self.noise = max(fit.noise, LEAST_NOISE)

    def centred(self, values: Floats) -> Floats:
        return values - self.root * (self.root @ values / self.count)

    def update(self, residuals: Floats, dof: float) -> None:
        """After a fit with these centred residuals. If the weights change, `root` is a new array."""
        self.misfit = self.noise
        limit = OUTLIER * np.sqrt(np.mean(residuals**2) * self.count / max(self.count - dof, 1.0))
        self.residuals = np.clip(residuals, -limit, limit)
        self.target = self.centred(self.observed + self.residuals - residuals)


class WorkingResponse(Response):
    """For a GLM: the working problem of Fisher scoring, at the last fit."""

    first_steps = (3, 1)
    later_steps = (2, 1)

    @property
    def variance(self) -> float:
        return self.noise * self.unit_weight * self.scale**2

    def update(self, residuals: Floats, dof: float) -> None:
        """Weights that have hardly changed are kept, which only makes the step a little less than Newton's."""
        rows = self.rows
        fitted = self.centre + self.scale * (self.observed - residuals) / self.root
        dispersion = self.variance
        deviance = rows.weights @ rows.family.unit_deviance(rows.target, fitted + rows.offsets)
        self.misfit = float(deviance + 2 * dispersion * dof) / self.count
        self.fitted = toward(self.fitted, fitted)
        working = rows.working(self.fitted)
        weights = self.unit_weight * self.root**2
        if np.sum((working.weights - weights) ** 2 / weights) > STALE_WEIGHTS**2 * weights.sum():
            weights = working.weights
            self.unit_weight = float(weights.mean())
            self.root = np.sqrt(weights / self.unit_weight)
            self.noise = dispersion / (self.unit_weight * self.scale**2)
        step = (working.target - self.fitted) * working.weights / weights
        self.centre = float(np.average(self.fitted + step, weights=weights))
        self.observed = self.target = (self.fitted + step - self.centre) / self.scale * self.root
        self.residuals = (step - np.average(step, weights=weights)) / self.scale * self.root


def response_of(rows: Observations, parameters: int) -> Response:
    return (Response if rows.family == GAUSSIAN else WorkingResponse)(rows, parameters)
