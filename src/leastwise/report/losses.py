"""What a model is judged by, as a reader sees it: RMSE, log loss or deviance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from leastwise.results.comparison import Entry, Standings
from leastwise.results.fitted import FittedModel
from leastwise.results.record import Candidate


class Loss(NamedTuple):
    name: str
    shown: Callable[[Any], Any]
    """From a mean squared error or a mean deviance."""
    meaning: str

    def of(self, target: str) -> str:
        return f"{self.name} {'in' if self is RMSE else 'for'} {target}"

    def margin(self, loss: float, error: float) -> float:
        """The standard error of what is shown, from that of the `loss`."""
        return error / (2 * self.shown(loss)) if self is RMSE else self.shown(error)

    def of_entry(self, entry: Entry) -> tuple[float, float]:
        """On the training rows and held out. NaN where there is none."""
        losses = (entry.train_mse, entry.cv_mse) if self is RMSE else (entry.deviance, entry.cv_deviance)
        train, held_out = self.shown(np.array(losses, dtype=float)).tolist()
        return train, held_out


RMSE = Loss("RMSE", np.sqrt, "")
LOG_LOSS = Loss(
    "log loss",
    lambda deviance: deviance / 2,
    "Log loss scores predicted chances, and punishes confident mistakes most: 0 is perfect; a coin toss gets 0.693.",
)
DEVIANCE = Loss(
    "deviance",
    lambda deviance: deviance,
    "Deviance is the average miss, judged against how much values of that size vary: 0 is perfect, and it is not in "
    "the target's units.",
)


def loss_of(model: FittedModel) -> Loss:
    """A binomial model of shares has no class, and half its deviance is not a log loss."""
    return RMSE if model.family == "gaussian" else DEVIANCE if model.positive is None else LOG_LOSS


def error_of(model: FittedModel, which: str) -> Any:
    """The "train", "cv", "test", "baseline" or "plain" error as it is shown, or None."""
    if model.family == "gaussian":
        return model.metrics.get(f"{which}_rmse")
    deviance = model.metrics.get("deviance" if which == "train" else f"{which}_deviance")
    return None if deviance is None else loss_of(model).shown(deviance)


def is_scored(model: FittedModel, candidate: Candidate) -> bool:
    return (candidate.cv_mse if model.family == "gaussian" else candidate.cv_deviance) is not None


def candidate_error(model: FittedModel, candidate: Candidate) -> float:
    return float(loss_of(model).shown(candidate.loss or 0.0))


def scored_winner(comparison: Standings) -> int | None:
    """None where separation left every entry without a held-out error."""
    deviance = comparison.entries[comparison.winner].cv_deviance
    return None if deviance is not None and np.isnan(deviance) else comparison.winner
