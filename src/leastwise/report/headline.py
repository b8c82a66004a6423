"""How good a model is, said so that a reader with no statistics is not misled."""

import numpy as np

from leastwise.inference.diagnosis import LEAK
from leastwise.inference.verdict import beats_chance
from leastwise.report.losses import loss_of
from leastwise.report.wording import figure, fitted_target, joined, outcome, own_target
from leastwise.results.decisions import confusion
from leastwise.results.fitted import FittedModel

LEAST_CHANGE = 0.005
AUC = "AUC is how often a yes row gets a higher chance than a no row: 0.5 is guessing, and 1 is perfect."
TYPICAL = "RMSE is the size of a typical miss, in those units."
SMOOTH = "A smooth model adds up curves, written s(x), and the joint effects of variables, written s(x, z)."
FOUND = "Its terms were found by a search. A plain model has only straight lines and levels."


def _share(change: float) -> str:
    """The size of a relative fall, or of a rise if it is negative."""
    return "over 99%" if 0.995 <= change < 1 else f"{abs(change):,.0%}"


class Headline:
    """A model's errors beside the baseline's. A transformed target leads with its own units, if the model has them."""

    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self.account = model.account
        self.loss = loss = loss_of(model)
        metrics = model.metrics
        self.in_own_units = all(metrics.get(f"own_{name}_rmse") is not None for name in ("train", "baseline")) and (
            metrics["cv_rmse"] is None or metrics["own_cv_rmse"] is not None
        )
        self.fitted = fitted_target(model)
        self.target = own_target(model) if self.in_own_units else self.fitted
        self.held_out, self.train, self.test, self.baseline = (
            metrics[f"own_{name}_rmse"] if self.in_own_units else loss.error(name)
            for name in ("cv", "train", "test", "baseline")
        )
        self.is_validated = self.held_out is not None
        self.error = self.held_out if self.is_validated else self.train
        self.change = 1 - self.error / self.baseline if self.baseline else 0.0
        self.r2, self.auc, self.test_auc = map(loss.others.get, ("r2", "cv_auc", "test_auc"))
        self.rmse = loss.others.get("cv_rmse") if self.is_validated else None
        self.accuracy = self.commonest = None
        if len(model.function.classes) > 1 and self.account.decisions:
            counts = confusion(np.array(self.account.decisions))
            self.accuracy, self.commonest = counts.trace() / counts.sum(), counts.sum(axis=1).max() / counts.sum()
        self.naive = metrics.get("own_naive_rmse" if self.in_own_units else "naive_rmse")
        self.unseen = loss.error("unseen")
        self.newcomer = f"a new {' or '.join(self.account.unseen.columns[:3])}" if self.account.unseen else ""
        self.predicted = loss.predicted
        if (rate := loss.others.get("base_rate")) is not None:
            self.predicted += f" (base rate {figure(100 * rate, 3)}%)"
        has_offset = model.function.linear.offset is not None
        self.guess = loss.family.link.offset_guess if has_offset else f"always guessing {loss.average}"

    def _say(self, words: str) -> str:
        """Fill in some of the loss's words."""
        return words.format(
            name=self.loss.name,
            target=self.target,
            fitted=self.fitted,
            predicted=self.predicted,
            rows="rows it has not seen" if self.is_validated else "the rows it was fitted on",
            error=figure(self.error),
            plain=figure(self.loss.plain),
            guess=self.guess.removeprefix("always "),
        )

    def _is_clear(self, error: float, baseline: float) -> bool:
        """Whether a held-out gain stands clear of the noise between folds, and of picking a winner."""
        account = self.account
        grids = {(each.method, each.l1_ratio) for each in account.path if len(account.path) > 1}
        grids -= {("ols", None), ("mle", None)}
        rows = account.held_out_rows or self.model.metrics["rows"]
        ratios = self.loss.ratios(error, baseline)
        return account.steady_gain and all(beats_chance(ratio, 1.0, rows, len(grids)) for ratio in ratios)

    @property
    def may_be_chance(self) -> bool:
        """Held-out rows show no gain on the fitted scale, so the effects may be noise too."""
        error, baseline = map(self.loss.error, ("cv", "baseline"))
        return error is not None and baseline > 0 and not self._is_clear(error, baseline)

    def _against_naive(self, rmse: float) -> str:
        change = 1 - rmse / self.naive if self.naive else -float(rmse > 0)
        size = f"{_share(change)} {'less' if change > 0 else 'more'} than"
        size = "no better than" if abs(change) < LEAST_CHANGE else size
        return f"{size} a naive forecast, which misses by {figure(self.naive)}"

    @property
    def _verdict(self) -> str:
        """How the error compares with the baseline's, which for a forecast is the naive one's."""
        is_leaked = any(warning.startswith(LEAK) for warning in self.account.warnings)
        if self.naive is not None and self.is_validated and self.rmse is None and not is_leaked:
            return self._against_naive(self.error)
        if not self.baseline:
            return "the target is constant"
        guess = f"{self.guess}, which {self.loss.scores} {figure(self.baseline)}"
        if self.change <= -LEAST_CHANGE:
            return f"{_share(self.change)} worse than {guess}"
        is_sure = self.change > 0 and self.is_validated and self._is_clear(self.error, self.baseline)
        if self.change < LEAST_CHANGE:
            if is_sure:
                return f"a small but sure gain, {figure(100 * self.change, 2)}% less than {guess}"
            return f"no better than {guess}"
        if is_leaked:
            return "too good to be true: see the warning"
        if self.is_validated and not is_sure:
            return f"no better than {guess}, once chance is allowed for"
        return f"{_share(self.change)} less than {guess}"

    @property
    def _against_plain(self) -> str:
        """How a found model's error compares with the best plain one's, on the fitted scale."""
        error = self.loss.error("cv" if self.is_validated else "train")
        change = 1 - error / self.loss.plain if self.loss.plain else 0.0
        size = f"{_share(change)} {'less' if change > 0 else 'more'}"
        return f"the found terms {self.loss.score} {'about the same' if abs(change) < LEAST_CHANGE else size}"

    @property
    def _naive_beside_rmse(self) -> str:
        """Where the model is judged by another loss."""
        return "" if self.naive is None or self.rmse is None else self._against_naive(self.rmse)

    @property
    def warnings(self) -> list[str]:
        if self.change > -LEAST_CHANGE:
            return self.account.warnings
        worse = f"This model predicts {self.target} worse than {self.guess}, so do not use it."
        if self.in_own_units and not self.may_be_chance:
            remedy = f"It does better on the scale of {self.fitted}; try {self.target} as the target."
        else:
            first = "fewer terms" if self.account.has_intercept else "an intercept"
            remedy = f"Try {first}, a penalty or other columns."
        return [f"{worse} {remedy}", *self.account.warnings]

    def rows(self) -> list[tuple[str, float, str]]:
        """For the terminal: each figure's name, its value and a remark."""
        scale = f" of {self.fitted}" if self.in_own_units else ""
        explained = "" if self.r2 is None else f"R² {self.r2:.4f}{scale}"
        rows = [
            ("held out", self.held_out, self._verdict),
            ("test rows", self.test, "never used in fitting or choosing"),
            ("training", self.train, explained if self.is_validated else joined("; ", explained, self._verdict)),
            ("held-out accuracy", self.accuracy, f"the commonest class alone gets {figure(self.commonest)}"),
            ("held-out AUC", self.auc, "guessing gets 0.5"),
            ("test AUC", self.test_auc, ""),
            ("held-out RMSE", self.rmse, joined("; ", f"in {self.target}", self._naive_beside_rmse)),
        ]
        plain = ("best plain model", self.loss.plain, f"on the same rows; {self._against_plain}")
        unseen = ("unseen", self.unseen, f"for {self.newcomer}, which fitting never saw")
        if self.in_own_units:
            remark = f"in {self.fitted}, where {self.guess} misses by {figure(self.loss.error('baseline'))}"
            rows += [("held out", self.loss.error("cv"), remark), unseen, plain]
        elif self.is_validated:
            rows[1:1] = [unseen, plain]
        return [(name, value, remark) for name, value, remark in rows if value is not None]

    def sentences(self) -> str:
        """For a page."""
        sentences = [f"{self._say(self.loss.result)}: {self._verdict}."]
        if self.unseen is not None:
            scale = f" in {self.fitted}" if self.in_own_units else ""
            result = f"{self._say(self.loss.test_result)} {figure(self.unseen)}{scale}"
            sentences.append(f"For {self.newcomer}, which fitting never saw, {result}.")
        if self._naive_beside_rmse:
            sentences.append(f"It typically misses by {figure(self.rmse)}: {self._naive_beside_rmse}.")
        if self.accuracy is not None:
            sentences.append(
                f"It picks the right class {self.accuracy:.1%} of the time; always picking the commonest gets "
                f"{self.commonest:.1%}."
            )
        if self.auc is not None:
            sentences.append(
                f"Given a row with {outcome(self.model)} and a row without, it puts them in the right order "
                f"{self.auc:.1%} of the time (AUC); guessing gets 50%."
            )
        if self.loss.plain is not None:
            sentences.append(f"{self._say(self.loss.plain_result)}, so {self._against_plain}.")
        if self.test is not None:
            result = self._say(self.loss.test_result)
            sentences.append(f"On test rows that took no part in fitting, {result} {figure(self.test)}.")
        elif not self.is_validated:
            sentences.append("That figure is not validated, so expect larger errors on new rows.")
        return " ".join(sentences)

    def tiles(self) -> dict[str, float]:
        """For a page: the figures by name."""
        name = self.loss.name
        own = fitted = ""
        if own_target(self.model) != self.fitted:
            own, fitted = f" in {self.target}", f" in {self.fitted}"
        tiles = {
            f"held-out {name}{own}": self.held_out,
            f"{name}{fitted} for {self.newcomer}": self.unseen,
            f"naive forecast's RMSE{own}": self.naive,
            f"test {name}{own}": self.test,
            self._say(self.loss.baseline_title) + own: self.baseline,
            f"training {name}{own}": self.train,
            f"held-out {name}{fitted}": self.loss.error("cv"),
            f"best plain model's {name}{fitted}": self.loss.plain,
            f"training R²{fitted}": self.r2,
            "held-out accuracy": self.accuracy,
            "held-out AUC": self.auc,
            "test AUC": self.test_auc,
        }
        if self.rmse is not None:
            tiles[f"held-out RMSE in {self.target}"] = self.rmse
        return {name: value for name, value in tiles.items() if value is not None}

    @property
    def glossary(self) -> str:
        auc = "" if self.auc is None and self.test_auc is None else AUC
        meanings = self.loss.meaning, auc, "" if self.rmse is None else TYPICAL, self.loss.family.link.glossary
        return joined(" ", *meanings, SMOOTH if self.model.method == "smooth" else "", FOUND if self.loss.plain else "")
