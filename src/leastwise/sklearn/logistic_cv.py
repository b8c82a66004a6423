"""Logistic regression with a penalty chosen by cross-validation.

C is set against the summed loss, so each fold has its own alphas, and is fitted apart.
"""

import inspect
from collections.abc import Mapping
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import _raise_for_params, _routing_enabled, process_routing

from leastwise.errors import OptionError, warn
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.base import validates_parameters
from leastwise.sklearn.folds import on_rows, pairs
from leastwise.sklearn.inputs import Inputs, non_negative
from leastwise.sklearn.logistic import LogisticRegression
from leastwise.sklearn.two_classes import NAMED_RATIOS, TwoClasses, deprecated

CHANGING_DEFAULTS = {
    "l1_ratios": "The default value for l1_ratios will change from None to (0.0,) in version 1.10.",
    "scoring": "The default value of the parameter 'scoring' will change from accuracy to 'neg_log_loss' in 1.11.",
    "use_legacy_attributes": "The fitted attributes of LogisticRegressionCV will be simplified in scikit-learn 1.10.",
}


class LogisticRegressionCV(TwoClasses, linear_model.LogisticRegressionCV):
    """`LogisticRegression`, with the `C_` and `l1_ratio_` of the best mean score. `n_jobs` has no effect."""

    @validates_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        _raise_for_params(params, self, "fit")
        for name, message in CHANGING_DEFAULTS.items():
            if isinstance(value := getattr(self, name), str) and value == "warn":
                deprecated(f"{message} Set {name} to silence this warning.")
        Cs, (given, ratios) = self._checked_Cs(), self._checked_ratios()
        inputs = self._checked(X, y, sample_weight)
        weighted = self._weighted(inputs)
        lines, scores = self._validate(inputs, weighted, Cs, ratios, params)
        # With no refit, each fold chooses for itself, and their fits are averaged.
        judged = scores.sum(axis=0, keepdims=True) if self.refit else scores
        at_C, at_ratio = np.unravel_index(judged.reshape(len(judged), -1).argmax(axis=1), scores.shape[1:])
        C, ratio = float(Cs[at_C].mean()), float(np.take(ratios, at_ratio).mean())
        if self.refit:
            self._keep_line(self._lines(weighted, np.array([C]), [ratio])[0, 0])
        else:
            self._keep_line(lines[np.arange(len(lines)), at_C, at_ratio].mean(axis=0))
        self.Cs_, self.l1_ratios_ = Cs, np.array([None]) if given is None else given
        self._keep_search(C, ratio, lines if self.fit_intercept else lines[..., :-1], scores, given is not None)
        return self

    def _checked_Cs(self) -> Floats:
        Cs = np.logspace(-4, 4, int(self.Cs)) if isinstance(self.Cs, Integral) else np.ravel(self.Cs).astype(np.float64)
        if not (len(Cs) and (Cs > 0).all()):
            raise OptionError(f"Cs must be a count, or values above 0; got {self.Cs!r}.")
        return Cs

    def _checked_ratios(self) -> tuple[Floats | None, list[float]]:
        """Those given, if any, and those to fit, which `penalty` may overrule."""
        self._warn_of_penalty("'l1_ratios' and 'Cs'")
        named = NAMED_RATIOS.get(self.penalty or "")
        if self.l1_ratios is None or isinstance(self.l1_ratios, str):
            if self.penalty == "elasticnet":
                raise OptionError("l1_ratios must be specified when penalty is elasticnet.")
            if self.l1_ratios is None and named is None:
                deprecated("'l1_ratios=None' was deprecated in version 1.8 and will trigger an error in 1.10.")
            return None, [named or 0.0]
        given = non_negative(self.l1_ratios, "l1_ratios")
        if given.max() > 1:
            raise OptionError(f"l1_ratios must be between 0 and 1; got {given.max():g}.")
        if named is None:
            return given, given.tolist()
        warn(f"l1_ratios parameter is only used when penalty is 'elasticnet'. Got (penalty={self.penalty})")
        return given, [named] * len(given)

    def _validate(
        self, inputs: Inputs, weighted: Inputs, Cs: Floats, ratios: list[float], params: Mapping[str, Any]
    ) -> tuple[Floats, Floats]:
        """The fits and their scores, by split, C and ratio. Class weights play no part in a score."""
        for_splitter, for_scorer = {}, {} if inputs.weights is None else {"sample_weight": inputs.weights}
        if _routing_enabled():
            routed = process_routing(self, "fit", **for_scorer, **params)
            for_splitter = routed.splitter.split
            for_scorer = for_scorer if self.scoring in (None, "warn") else routed.scorer.score
        labels, scorer, model = self.classes_[inputs.y.astype(np.intp)], self._fold_scorer(), LogisticRegression()
        model.classes_, lines, scores = self.classes_, [], []
        for train, test in pairs(check_cv(self.cv, labels, classifier=True), inputs.X, labels, for_splitter):
            lines.append(self._lines(weighted.take(train), Cs, ratios))
            X, y, metadata = inputs.X[test], labels[test], on_rows(for_scorer, test, inputs.rows)
            for at_C, at_ratio in np.ndindex(len(Cs), len(ratios)):
                model.C, model.l1_ratio = Cs[at_C], ratios[at_ratio]
                model._keep_line(lines[-1][at_C, at_ratio])
                scores.append(scorer(model, X, y, **metadata))
        return np.array(lines), np.reshape(scores, (len(lines), len(Cs), len(ratios)))

    def _fold_scorer(self) -> Any:
        """A metric is told the classes if it can be, since a fold may lack one."""
        scorer = self._get_scorer()
        takes = inspect.signature(scorer._score_func).parameters if hasattr(scorer, "_score_func") else ()
        if "labels" in takes:
            scorer, known = copy(scorer), {"labels": self.classes_, "pos_label": self.classes_[1]}
            scorer._kwargs = {name: value for name, value in known.items() if name in takes} | scorer._kwargs
        return scorer

    def _keep_search(self, C: float, ratio: float, lines: Floats, scores: Floats, has_ratios: bool) -> None:
        """In either of scikit-learn's two layouts."""
        kept: Any
        if self.use_legacy_attributes:
            lines, scores = (lines, scores) if has_ratios else (lines[:, :, 0], scores[:, :, 0])
            label, ratios = self.classes_[1], np.array([ratio if has_ratios or not self.refit else None])
            kept = np.array([C]), ratios, {label: lines}, {label: scores}, np.ones((1, *scores.shape), np.int32)
        else:
            lines, scores = lines.swapaxes(1, 2)[:, :, :, None], scores.swapaxes(1, 2)
            kept = C, ratio, lines, scores, np.ones(scores.shape, np.int32)
        self.C_, self.l1_ratio_, self.coefs_paths_, self.scores_, self.n_iter_ = kept
