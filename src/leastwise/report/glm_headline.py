"""The headline of a model of chances, counts or amounts, which is judged by its deviance."""

import math

from leastwise.report.headline import Figure, Headline
from leastwise.report.links import ODDS, outcome, predicted
from leastwise.report.losses import LOG_LOSS, loss_of
from leastwise.report.wording import against_plain, figure, has_link, plain_error
from leastwise.results.fitted import FittedModel

AUC = "AUC is how often a yes row gets a higher chance than a no row: 0.5 is guessing, and 1 is perfect."
TYPICAL = "RMSE is the size of a typical miss, in those units."


def headline_of(model: FittedModel) -> Headline:
    return GlmHeadline(model) if has_link(model) else Headline(model)


class GlmHeadline(Headline):
    scores = "scores"

    def __init__(self, model: FittedModel) -> None:
        super().__init__(model)
        self.loss, metrics = loss_of(model), model.metrics
        self.mean = metrics.get("base_rate")
        self.has_classes = self.loss is LOG_LOSS
        self.base_rate = f"{figure(100 * self.mean, 3)}%" if self.has_classes and self.mean is not None else None
        self.auc, self.test_auc = (metrics.get(f"{name}_auc") if self.has_classes else None for name in ("cv", "test"))
        self.rmse = None if self.has_classes or self.held_out is None else metrics["cv_rmse"]

    def _is_clear(self, error: float, baseline: float) -> bool:
        """The likelihood ratio is n / 2 times the fall in deviance over the dispersion.

        Where events are rare, the deviance is far below the dispersion, so its ratio alone would pass noise.
        """
        if not self._beats_chance(error / baseline):
            return False
        dispersion, fall = self._dispersion(), (baseline - error) / self.loss.shown(1.0)
        return not dispersion or self._beats_chance(math.exp(-fall / dispersion))

    def _dispersion(self) -> float | None:
        """Roughly: the held-out mean square over the family's variance at the mean."""
        if self.has_classes:
            return 1.0
        if not self.mean or self.rmse is None:
            return None
        variance = self.model.predictor.function.family.variance(self.mean)
        return min(self.rmse, self.model.metrics["baseline_rmse"]) ** 2 / variance

    @property
    def _modelled(self) -> str:
        return f"the {predicted(self.model)}" + (f" (base rate {self.base_rate})" if self.base_rate else "")

    @property
    def heading(self) -> str:
        return f"Error in {self._modelled} as {self.loss.name}, {self.account.validation or 'not validated'}"

    def rows(self) -> list[Figure]:
        against, rows = self._against(self.error, self.baseline), []
        if self.held_out is not None:
            rows.append(Figure("held out", self.held_out, against))
            if (plain := plain_error(self.model)) is not None:
                remark = f"on the same rows; the found terms score {against_plain(self.held_out, plain)}"
                rows.append(Figure("best plain model", plain, remark))
        if self.test is not None:
            rows.append(Figure("test rows", self.test, "never used in fitting or choosing"))
        rows.append(Figure("training", self.train, against * (self.held_out is None)))
        further = [
            ("held-out AUC", self.auc, "guessing gets 0.5"),
            ("test AUC", self.test_auc, ""),
            ("held-out RMSE", self.rmse, f"in {self.target}"),
        ]
        return rows + [Figure(name, value, remark) for name, value, remark in further if value is not None]

    def sentences(self) -> str:
        rows, name = "the rows it was fitted on" if self.held_out is None else "rows it has not seen", self.loss.name
        sentences = [
            f"The model predicts {self._modelled}.",
            f"On {rows}, its {name} is {figure(self.error)}: {self._against(self.error, self.baseline)}.",
        ]
        if self.auc is not None:
            sentences.append(
                f"Given a row with {outcome(self.model)} and a row without, it puts them in the right order "
                f"{self.auc:.1%} of the time (AUC); guessing gets 50%."
            )
        if (plain := plain_error(self.model)) is not None:
            sentences.append(
                f"The best plain model scores {figure(plain)} on the same rows, "
                f"so the found terms score {against_plain(self.error, plain)}."
            )
        return " ".join(sentences + self._on_new_rows(f"its {name} is"))

    def tiles(self) -> list[tuple[str, str]]:
        name = self.loss.name
        tiles = {
            f"held-out {name}": self.held_out,
            f"test {name}": self.test,
            f"{name} of {self.guess.removeprefix('always ')}": self.baseline,
            f"training {name}": self.train,
            f"best plain model's {name}": plain_error(self.model),
            "held-out AUC": self.auc,
            "test AUC": self.test_auc,
            f"held-out RMSE in {self.target}": self.rmse,
        }
        return [(name, figure(value)) for name, value in tiles.items() if value is not None]

    @property
    def glossary(self) -> str:
        shown = {
            self.loss.meaning: True,
            AUC: self.auc is not None or self.test_auc is not None,
            TYPICAL: self.rmse is not None,
            ODDS: self.model.family == "binomial",
        }
        return " ".join(meaning for meaning, is_shown in shown.items() if is_shown)
