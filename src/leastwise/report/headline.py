"""How good a model is, said so that a reader with no statistics is not misled."""

from typing import NamedTuple

from leastwise.inference.diagnosis import LEAK
from leastwise.inference.verdict import beats_chance
from leastwise.report.links import guess
from leastwise.report.losses import error_of
from leastwise.report.wording import against_plain, figure, fitted_target, own_target, plain_error, share
from leastwise.results.fitted import FittedModel

LEAST_CHANGE = 0.005
CHANCE = "The model does not clearly beat the average, so these effects may be chance."


class Figure(NamedTuple):
    name: str
    value: float
    remark: str = ""


class Headline:
    """A transformed target leads with its own units, where the model has them."""

    scores = "misses by"

    def __init__(self, model: FittedModel) -> None:
        self.model, self.account, self.guess, metrics = model, model.account, guess(model), model.metrics
        self.in_own_units = all(metrics.get(f"own_{name}_rmse") is not None for name in ("train", "baseline")) and (
            metrics["cv_rmse"] is None or metrics["own_cv_rmse"] is not None
        )
        self.target = own_target(model) if self.in_own_units else fitted_target(model)
        self.held_out, self.train, self.test, self.baseline = (
            metrics[f"own_{name}_rmse"] if self.in_own_units else error_of(model, name)
            for name in ("cv", "train", "test", "baseline")
        )
        self.error = self.train if self.held_out is None else self.held_out
        self.change = 1 - self.error / self.baseline if self.baseline else 0.0
        self.leaks = any(warning.startswith(LEAK) for warning in self.account.warnings)

    def _is_clear(self, error: float, baseline: float) -> bool:
        """Whether a held-out gain stands clear of the noise between folds, and of picking a winner."""
        return self._beats_chance((error / baseline) ** 2)

    def _beats_chance(self, ratio: float) -> bool:
        """Of the model's mean loss to the baseline's."""
        account = self.account
        grids = {(each.method, each.l1_ratio) for each in account.path if len(account.path) > 1}
        rows = account.held_out_rows or self.model.metrics["rows"]
        return account.steady_gain and beats_chance(ratio, 1.0, rows, len(grids - {("ols", None), ("mle", None)}))

    @property
    def may_be_chance(self) -> bool:
        """Held-out rows show no gain on the fitted scale, so the effects may be noise too."""
        error, baseline = error_of(self.model, "cv"), error_of(self.model, "baseline")
        return error is not None and baseline > 0 and not self._is_clear(error, baseline)

    def _against(self, error: float, baseline: float) -> str:
        if not baseline:
            return "the target is constant"
        change, guess = 1 - error / baseline, f"{self.guess}, which {self.scores} {figure(baseline)}"
        if change <= -LEAST_CHANGE:
            return f"{share(change)} worse than {guess}"
        if change < LEAST_CHANGE:
            is_sure = change > 0 and self.held_out is not None and self._is_clear(error, baseline)
            return (
                f"a small but sure gain, {figure(100 * change, 2)}% less than {guess}"
                if is_sure
                else f"no better than {guess}"
            )
        if self.leaks:
            return "too good to be true: see the warning"
        if self.held_out is not None and not self._is_clear(error, baseline):
            return f"no better than {guess}, once chance is allowed for"
        return f"{share(change)} less than {guess}"

    @property
    def warnings(self) -> list[str]:
        if self.change > -LEAST_CHANGE:
            return self.account.warnings
        worse = f"This model predicts {self.target} worse than {self.guess}, so do not use it."
        if self.in_own_units and not self.may_be_chance:
            remedy = f"It does better on the scale of {fitted_target(self.model)}; try {self.target} as the target."
        else:
            first = "fewer terms" if self.account.has_intercept else "an intercept"
            remedy = f"Try {first}, a penalty or other columns."
        return [f"{worse} {remedy}", *self.account.warnings]

    @property
    def heading(self) -> str:
        return f"Typical error in {self.target} (RMSE), {self.account.validation or 'not validated'}"

    def rows(self) -> list[Figure]:
        """For the terminal."""
        metrics, rows, fitted = self.model.metrics, [], fitted_target(self.model)
        scale = f" of {fitted}" * self.in_own_units
        explained = "" if metrics["r2"] is None else f"R² {metrics['r2']:.4f}{scale}"
        if self.held_out is not None:
            rows.append(Figure("held out", self.held_out, self._against(self.held_out, self.baseline)))
        else:
            explained = "; ".join(filter(None, [explained, self._against(self.train, self.baseline)]))
        if self.test is not None:
            rows.append(Figure("test rows", self.test, "never used in fitting or choosing"))
        rows.append(Figure("training", self.train, explained))
        if self.in_own_units and self.held_out is not None:
            remark = f"in {fitted}, where {self.guess} misses by {figure(metrics['baseline_rmse'])}"
            rows.append(Figure("held out", metrics["cv_rmse"], remark))
        if (plain := plain_error(self.model)) is not None:
            remark = f"on the same rows; the found terms miss by {against_plain(metrics['cv_rmse'], plain)}"
            rows.insert(len(rows) if self.in_own_units else 1, Figure("best plain model", plain, remark))
        return rows

    def sentences(self) -> str:
        """For a page."""
        rows = "the rows it was fitted on" if self.held_out is None else "rows it has not seen"
        against = self._against(self.error, self.baseline)
        sentences = [f"On {rows}, the model typically misses {self.target} by {figure(self.error)}: {against}."]
        if (plain := plain_error(self.model)) is not None:
            sentences.append(
                f"The best plain model misses {fitted_target(self.model)} on the same rows by {figure(plain)}, "
                f"so the found terms miss by {against_plain(self.model.metrics['cv_rmse'], plain)}."
            )
        return " ".join(sentences + self._on_new_rows("it misses by"))

    def _on_new_rows(self, scores: str) -> list[str]:
        if self.test is not None:
            return [f"On test rows that took no part in fitting, {scores} {figure(self.test)}."]
        return ["That figure is not validated, so expect larger errors on new rows."] * (self.held_out is None)

    def tiles(self) -> list[tuple[str, str]]:
        metrics, fitted = self.model.metrics, fitted_target(self.model)
        own, other = (f" in {self.target}", f" in {fitted}") if own_target(self.model) != fitted else ("", "")
        tiles = {
            f"held-out RMSE{own}": self.held_out,
            f"test RMSE{own}": self.test,
            f"RMSE of guessing the average{own}": self.baseline,
            f"training RMSE{own}": self.train,
        }
        tiles |= {
            f"held-out RMSE{other}": metrics["cv_rmse"],
            f"best plain model's RMSE{other}": plain_error(self.model),
        }
        tiles[f"training R²{other}"] = metrics["r2"]
        return [(name, figure(value)) for name, value in tiles.items() if value is not None]

    @property
    def glossary(self) -> str:
        return "RMSE is the size of a typical miss, and R² the share of the target's variation that is explained."
