"""Logistic regression with a penalty chosen by cross-validation.

alpha is set against the summed loss, so it means another penalty for each row in each fold, and folds are fitted apart.
"""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MethodMapping, process_routing

from leastwise.errors import OptionError, warn
from leastwise.runtime.arrays import Floats, Ints
from leastwise.sklearn.base import is_routing, parameters, router, takes
from leastwise.sklearn.folds import on_rows, pairs
from leastwise.sklearn.inputs import Inputs, non_negative
from leastwise.sklearn.logistic import NAMED_RATIOS, SOLVERS, Logistic, LogisticRegression
from leastwise.sklearn.parameters import MARK, UNSET, check_parameters, one_of

BEFORE_1_10 = sklearn.__version__.startswith("1.9.")
"""scikit-learn 1.10 changed the default layout of the fitted attributes, and let class weights count in a score."""


@parameters
class LogisticRegressionCV(Logistic):
    """`LogisticRegression`, with the `alpha_` and `l1_ratio_` of the best mean score, by default the accuracy."""

    alphas: Any = 10
    Cs: Any = UNSET
    l1_ratios: Any = None if BEFORE_1_10 else (0.0,)
    cv: Any = None
    scoring: Any = None
    refit: bool = True
    use_legacy_attributes: bool = BEFORE_1_10

    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        check_parameters(self, penalty=one_of("l1", "l2", "elasticnet", UNSET), solver=SOLVERS)
        self.alphas_, self.Cs_ = self._grid()
        given, ratios = self._checked_ratios()
        inputs = self._checked(X, y, sample_weight)
        weighted = self._weighted(inputs)
        lines, scores = self._validate(weighted, (inputs if BEFORE_1_10 else weighted).weights, ratios, params)
        # With no refit, each fold chooses for itself, and their fits and choices are averaged.
        judged = scores.sum(axis=0, keepdims=True) if self.refit else scores
        at_alpha, at_ratio = np.unravel_index(judged.reshape(len(judged), -1).argmax(axis=1), scores.shape[1:])
        if MARK.allows(self.Cs) and not BEFORE_1_10:
            alpha, C = _with_inverse(self.alphas_[at_alpha].mean())
        else:
            C, alpha = _with_inverse(self.Cs_[at_alpha].mean())
        ratio = float(np.take(ratios, at_ratio).mean())
        if self.refit:
            self._keep_line(self._lines(weighted, np.array([alpha]), [ratio])[0, 0])
        else:
            self._keep_line(lines[np.arange(len(lines)), at_alpha, at_ratio].mean(axis=0))
        self.l1_ratios_ = np.array([None]) if given is None else given
        if not self.fit_intercept:
            lines = lines[..., :-1]
        if self.use_legacy_attributes in (True, "warn"):
            if given is None:
                lines = lines[:, :, 0]
                scores = scores[:, :, 0]
            classes = self.classes_[-lines.shape[-2] :]
            self.alpha_: Any = np.full(len(classes), alpha)
            self.C_: Any = np.full(len(classes), C)
            self.l1_ratio_: Any = np.full(len(classes), None if given is None and self.refit else ratio)
            self.coefs_paths_: Any = dict(zip(classes, np.moveaxis(lines, -2, 0), strict=True))
            self.scores_: Any = dict.fromkeys(classes, scores)
            self.n_iter_ = np.ones((1, *scores.shape), np.int32)
        else:
            self.alpha_ = float(alpha)
            self.C_ = float(C)
            self.l1_ratio_ = ratio
            self.coefs_paths_ = lines.swapaxes(1, 2)
            self.scores_ = scores.swapaxes(1, 2)
            self.n_iter_ = np.ones(self.scores_.shape, np.int32)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """By `scoring`."""
        metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
        if is_routing(params):
            metadata = process_routing(self, "score", **metadata, **params).scorer.score
        return self._scorer()(self, X, y, **metadata)

    def get_metadata_routing(self) -> Any:
        calls = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        return router(self).add(scorer=self._scorer(), method_mapping=calls)

    def _scorer(self) -> Any:
        return get_scorer("accuracy" if self.scoring in (None, "warn") else self.scoring)

    def _grid(self) -> tuple[Floats, Floats]:
        """The alphas and the Cs."""
        if MARK.allows(self.Cs):
            counted = isinstance(self.alphas, Integral)
            return _with_inverse(np.logspace(4, -4, self.alphas) if counted else non_negative(self.alphas, "alphas"))
        if not np.array_equal(self.alphas, 10):
            raise OptionError("Cs are 1 / alphas. Give one of them, but not both.")
        Cs = np.logspace(-4, 4, int(self.Cs)) if isinstance(self.Cs, Integral) else np.ravel(self.Cs).astype(np.float64)
        if not (len(Cs) and (Cs > 0).all()):
            raise OptionError(f"Cs must be a count, or values above 0; got {self.Cs!r}.")
        return 1 / Cs, Cs

    def _checked_ratios(self) -> tuple[Floats | None, list[float]]:
        """Those given, if any, and those to fit, which `penalty` may overrule."""
        named = NAMED_RATIOS.get(self.penalty or "")
        if self.l1_ratios is None or isinstance(self.l1_ratios, str):
            if self.penalty == "elasticnet":
                raise OptionError("l1_ratios must be specified when penalty is elasticnet.")
            return None, [named or 0.0]
        given = non_negative(self.l1_ratios, "l1_ratios")
        if given.max() > 1:
            raise OptionError(f"l1_ratios must be between 0 and 1; got {given.max():g}.")
        if named is None:
            return given, given.tolist()
        if (given != named).any():
            warn(f"l1_ratios parameter is only used when penalty is 'elasticnet'. Got (penalty={self.penalty})")
        return given, [named] * len(given)

    def _validate(
        self, inputs: Inputs, score_weights: Floats | None, ratios: list[float], params: Mapping[str, Any]
    ) -> tuple[Floats, Floats]:
        """The fits and their scores, by split, alpha and ratio."""
        for_splitter = {}
        for_scorer = {} if score_weights is None else {"sample_weight": score_weights}
        if is_routing(params):
            routed = process_routing(self, "fit", **for_scorer, **params)
            for_splitter = routed.splitter.split
            if self.scoring not in (None, "warn"):
                for_scorer = routed.scorer.score
        scorer = self._scorer()
        codes = inputs.y.astype(np.intp)
        model = LogisticRegression()
        model.classes_ = (
            np.arange(len(self.classes_)) if takes(scorer, "pos_label") else self.classes_
        )  # so 1 is positive
        labels = self.classes_[codes]
        lines = []
        scores = []
        for train, test in pairs(check_cv(self.cv, labels, classifier=True), inputs.X, labels, for_splitter):
            lines.append(self._lines(inputs.take(train), self.alphas_, ratios))
            rows, metadata = _to_score(scorer, codes, test, for_scorer)
            X, y = inputs.X[rows], model.classes_[codes[rows]]
            for at_alpha, at_ratio in np.ndindex(len(self.alphas_), len(ratios)):
                model.set_params(alpha=self.alphas_[at_alpha], C=self.Cs_[at_alpha], l1_ratio=ratios[at_ratio])
                model._keep_line(lines[-1][at_alpha, at_ratio])
                scores.append(scorer(model, X, y, **metadata))
        return np.array(lines), np.reshape(scores, (len(lines), len(self.alphas_), len(ratios)))


def _with_inverse(values: Any) -> tuple[Any, Any]:
    with np.errstate(divide="ignore"):
        return values, 1 / values


def _to_score(scorer: Any, codes: Ints, test: Ints, metadata: Mapping[str, Any]) -> tuple[Ints, dict[str, Any]]:
    """The rows to score, and their metadata.

    A metric that takes `labels` needs to know of every class, so a fold that lacks one borrows a row, with weight 0.
    """
    own = on_rows(metadata, test, len(codes))
    borrowed = np.delete(np.unique(codes, return_index=True)[1], codes[test])
    if not len(borrowed) or not (takes(scorer, "labels") and takes(scorer, "sample_weight")):
        return test, own
    rows = np.append(test, borrowed)
    weights = np.append(own.get("sample_weight", np.ones(len(test))), np.zeros(len(borrowed)))
    return rows, on_rows(metadata, rows, len(codes)) | {"sample_weight": weights}
