"""A search for a target that is never negative: effects that multiply, or else predictions that stop at 0."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from leastwise.data.dataset import Dataset
from leastwise.designs.expressions import untransformed
from leastwise.designs.spec import Spec
from leastwise.families import GAUSSIAN
from leastwise.families.log_link import Multiplicative
from leastwise.fitters.scoring import Losses, twice
from leastwise.routes.result import Result
from leastwise.runtime.arrays import Floats
from leastwise.selection.smooth import LEAST_ROWS, SmoothFit, standard_error

LEAST_GAIN = 0.02
FAN, LEAN, BEND = 1.75, 0.3, 0.2
"""A log link is tried if the residuals of the highest third of the predictions are this many times the lowest third's,
and the predictions are this skewed; or if the residuals bend up this much with the predictions' squares."""
RATIOS = (
    "Effects that multiply predict this target better than effects that add, so each effect is a ratio. The model is "
    'of the Poisson family: to fit its formula again, pass family="poisson".'
)


def is_never_negative(dataset: Dataset, spec: Spec) -> bool:
    is_number = spec.family == GAUSSIAN and spec.outcome == untransformed(spec.outcome)
    return is_number and dataset.encoder.target_ranges.get(spec.outcome, [-1])[0] >= 0


def multiplying(found: SmoothFit, search: Callable[[Spec], SmoothFit], spec: Spec) -> SmoothFit | None:
    """The search again with a log link, if the held-out residuals promise a gain and it clearly makes one."""
    sample = found.fitter.sample
    added = np.maximum(found.validated.predictions, 0.0)
    tested = np.flatnonzero(~np.isnan(added))
    if not spec.floor or len(tested) < LEAST_ROWS or not _promises(added[tested], (sample.target - added)[tested]):
        return None
    other = search(replace(spec, family=Multiplicative(), floor=False))
    squares = found.fitter.deviances(added)
    gains = (squares - other.fitter.deviances(other.validated.predictions)) / np.average(
        squares[tested], weights=sample.true_weights[tested]
    )
    gain = np.average(gains[tested], weights=sample.true_weights[tested])
    is_clear = gain > 1 - (1 - LEAST_GAIN) ** 2 and gain > standard_error(sample, gains)
    return other if is_clear and other.fitter.converged else None


def _promises(predictions: Floats, residuals: Floats) -> bool:
    if not np.ptp(predictions) or not np.ptp(residuals):
        return False
    misses = [np.abs(each).mean() for each in np.array_split(residuals[np.argsort(predictions, kind="stable")], 6)]
    fans_out = sum(misses[-2:]) > FAN * sum(misses[:2]) and misses[-1] > misses[-2]
    scores = (predictions - predictions.mean()) / predictions.std()
    bend = np.mean((scores**2 - 1) * residuals) / residuals.std()
    return (fans_out and np.mean(scores**3) > LEAN) or bend > max(BEND, 4 * np.std(scores**2) / len(scores) ** 0.5)


def floored(result: Result) -> Result:
    """If the floor changes any kept row's prediction, a pass measures the errors with it."""
    rows = result.dataset.kept_rows() if result.spec.floor else None
    if rows is None or not (rows.apply(result.function) < 0).any():
        return result

    @cache
    def losses() -> Losses:
        errors = result.errors_in_own_units()
        return result.losses()._replace(training=twice(errors.train), held_out=twice(errors.losses[:, 0]))

    return replace(result, losses=losses, is_light=False)
