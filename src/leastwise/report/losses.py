"""What a model is judged by, as a reader sees it: deviance, log loss or RMSE. Its family's `error` says which."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from leastwise.families import BINOMIAL
from leastwise.report.wording import offset_columns, outcome
from leastwise.results.comparison import Standings
from leastwise.results.fitted import FittedModel
from leastwise.results.record import Candidate
from leastwise.runtime.arrays import Floats


class Loss:
    """The mean deviance. Its attributes are the words that differ between losses, with braces for callers to fill."""

    name = "deviance"
    further: tuple[str, ...] = ("cv_rmse",)
    """The other metrics that are shown beside it."""
    meaning = (
        "Deviance is the average miss, judged against how much values of that size vary: 0 is perfect, and it is not "
        "in the target's units."
    )
    summary = "Error in the {predicted} as {name}"
    result = "The model predicts the {predicted}. On {rows}, its {name} is {error}"
    plain_result = "The best plain model scores {plain} on the same rows"
    test_result = "its {name} is"
    baseline_title = "{name} of {guess}"
    scores = "scores"
    score = "score"
    preposition = "for"
    prediction_of = "expected"
    average = "the average"
    """What the baseline guesses."""
    mean = "the mean"
    """The same, in a plot."""

    residual_title = "Pearson residual"
    residual_remark = "each miss over its expected size"
    normal_title = "Deviance residual"
    """Of the residuals that are set against a normal curve."""
    zeros_remark = "zeros bend it even for a good model"
    off_scale = "off the scale, or none"
    """Describes held-out errors that are not drawn, when some are NaN."""
    diagnostics: ClassVar[dict[str, str]] = {
        "calibration": "Rows are grouped by their prediction. Points near the dashed line mean that predictions can "
        "be taken at face value.",
        "roc": "Flag rows from the highest chance down. The nearer the curve gets to the top left, the more are found "
        "for few false alarms.",
        "lift": "How much of the total you reach by starting with the highest predictions. Lift is how many times "
        "better that is than picking at random.",
        "residuals": "Points should average 0 throughout. A bend suggests a missing curve, and a fan another family.",
        "influence": "Rows far to the right and far from 0 pull the fit the most. Check them for mistakes.",
    }
    """The report's plots, with their captions."""
    why_no_plot: ClassVar[dict[str, str]] = {}
    why_no_path = (
        'This fit has one setting, so it has no path. Fit "lasso", "ridge" or "elastic_net", and leave its setting to '
        "validation."
    )
    why_no_cv = (
        "This model has no held-out errors, since it was not validated or has separation. "
        'Fit it with cv=10, and under separation with "ridge".'
    )
    why_no_trace = 'Gradient descent fits only squared loss, so this model has no trace. Plot "cv".'

    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self.family = model.function.family
        self.metrics = model.metrics
        self.others = {name: self.metrics.get(name) for name in self.further}
        self.predicted = f"{self.prediction_of} {outcome(model)}"
        self.baseline_name = "the offset" if offset_columns(model) else self.mean
        self.plain = self.error("plain") if model.method == "smooth" else None
        """For a found model, the best plain one's error on the same held-out rows."""

    def heading(self, target: str, predicted: str) -> str:
        """Over a table of errors."""
        summary = self.summary.format(name=self.name, target=target, predicted=predicted)
        return f"{summary}, {self.model.account.validation or 'not validated'}"

    def title(self, target: str = "") -> str:
        """Such as "RMSE in price"."""
        return f"{self.name} {self.preposition} {outcome(self.model, target)}"

    def shown(self, loss: Any) -> Any:
        """From the mean loss that a fit records."""
        return loss

    def margin(self, loss: float, error: float) -> float:
        """The standard error of what is shown, from that of the `loss`."""
        return self.shown(error)

    def error(self, which: str) -> Any:
        """The "train", "cv", "test", "baseline", "unseen" or "plain" error as it is shown, or None."""
        deviance = self.metrics.get("deviance" if which == "train" else f"{which}_deviance")
        return None if deviance is None else self.shown(deviance)

    def held_out(self, candidate: Candidate) -> Any:
        """Its mean loss, or None if it was not scored."""
        return candidate.cv_deviance

    def ratios(self, error: float, baseline: float) -> Iterator[float]:
        """Of the model's loss to the baseline's, each of which must beat chance for a gain to be clear.

        The likelihood ratio is n / 2 times the fall in deviance over the dispersion. Where events are rare, the
        deviance is far below the dispersion, so its own ratio alone would pass noise.
        """
        yield error / baseline
        if dispersion := self.dispersion():
            yield math.exp((error - baseline) / self.shown(1.0) / dispersion)

    def dispersion(self) -> float | None:
        """Roughly: the held-out mean square over the family's variance at the mean."""
        mean = self.metrics.get("base_rate")
        if not mean or self.metrics["cv_rmse"] is None:
            return None
        return min(self.metrics["cv_rmse"], self.metrics["baseline_rmse"]) ** 2 / self.family.variance(mean)

    def comparison_remark(self, comparison: Standings) -> str:
        if np.isfinite(comparison.losses[:, 1]).all():
            return self.meaning
        return f"{self.meaning} A fit with no held-out error has separation: try it with a penalty."

    def residuals(self, actual: Floats, eta: Floats, weights: Floats) -> Floats:
        """Pearson's: (y - mu) sqrt(weight / variance(mu))."""
        self.family.check(actual)
        scores, information = self.family.scores(actual, eta)
        return scores / np.sqrt(np.maximum(information, 1e-300)) * np.sqrt(weights)

    def normal_residuals(self, actual: Floats, eta: Floats, weights: Floats) -> Floats:
        """Deviance residuals, which are the nearest to normal under a good model."""
        return np.sign(actual - self.family.mean(eta)) * np.sqrt(weights * self.family.deviance(actual, eta))


class LogLoss(Loss):
    """Half the deviance of a yes/no target."""

    name = "log loss"
    further: tuple[str, ...] = ("cv_auc", "test_auc", "base_rate")
    meaning = (
        "Log loss scores predicted chances, and punishes confident mistakes most: 0 is perfect; a coin toss gets 0.693."
    )
    prediction_of = "chance of"
    average = mean = "the base rate"
    diagnostics: ClassVar = {kind: how for kind, how in Loss.diagnostics.items() if kind != "residuals"}
    why_no_plot: ClassVar = {
        "qq": 'Residuals of a yes/no target are never normal, even for a perfect model. Plot "calibration".'
    }

    def shown(self, loss: Any) -> Any:
        return loss / 2

    def dispersion(self) -> float:
        return 1.0


class ClassLoss(LogLoss):
    """Half the deviance of several classes."""

    further = ()
    meaning = "Log loss scores predicted chances, and punishes confident mistakes most: 0 is perfect."
    prediction_of = "chance of each"
    average = mean = "the classes' shares"
    diagnostics: ClassVar = {"calibration": Loss.diagnostics["calibration"]}
    why_no_plot: ClassVar = {
        kind: f'"{kind}" is for one number or one chance, and this model has several classes. Plot "fit".'
        for kind in ("residuals", "qq", "influence", "roc", "lift")
    }

    def residuals(self, actual: Floats, eta: Floats, weights: Floats) -> Floats:
        return actual - BINOMIAL.mean(eta)


class SquaredError(Loss):
    """Shown as its root, in the target's units."""

    name = "RMSE"
    further = ("r2",)
    meaning = "RMSE is the size of a typical miss, and R² the share of the target's variation that is explained."
    summary = "Typical error in {target} (RMSE)"
    result = "On {rows}, the model typically misses {target} by {error}"
    plain_result = "The best plain model misses {fitted} on the same rows by {plain}"
    test_result = "it misses by"
    baseline_title = "RMSE of guessing the average"
    scores = "misses by"
    score = "miss by"
    preposition = "in"

    residual_title = "Actual − predicted"
    normal_title = "Residual in {target}"
    residual_remark = zeros_remark = ""
    off_scale = "off the scale"
    diagnostics: ClassVar = {
        "fit": "The closer the points lie to the line, the better the fit.",
        "residuals": "An even band is good. A bend suggests a missing curve, and a fan a log target.",
        "qq": "Points that leave the line at the ends are larger misses than a normal curve expects.",
        "influence": Loss.diagnostics["influence"],
    }
    why_no_path = (
        "This {method} fit has one setting, so it has no path. "
        'Fit "lasso", "ridge", "elastic_net", "pcr" or "pls", and leave its setting to validation.'
    )
    why_no_cv = "This model was not validated, so it has no held-out errors. Fit it with cv=10."
    why_no_trace = "This model was solved directly, so it has no trace. Fit with solver=lw.GradientDescent()."

    def shown(self, loss: Any) -> Any:
        return np.sqrt(loss)

    def margin(self, loss: float, error: float) -> float:
        return error / (2 * self.shown(loss))

    def error(self, which: str) -> Any:
        return self.metrics.get(f"{which}_rmse")

    def held_out(self, candidate: Candidate) -> Any:
        return candidate.cv_mse

    def ratios(self, error: float, baseline: float) -> Iterator[float]:
        yield (error / baseline) ** 2

    def comparison_remark(self, comparison: Standings) -> str:
        return ""

    def residuals(self, actual: Floats, eta: Floats, weights: Floats) -> Floats:
        return actual - self.family.mean(self.model.function.floored(eta))

    normal_residuals = residuals


LOSSES = {"rmse": SquaredError, "deviance": Loss}


def loss_of(model: FittedModel) -> Loss:
    """A binomial model of shares has no class, and half its deviance is not a log loss."""
    if model.function.classes:
        return ClassLoss(model)
    return (LOSSES[model.function.family.error] if model.positive is None else LogLoss)(model)
