"""`lw.fit` as an estimator, for frames inside a pipeline."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from leastwise.api.fit import fit
from leastwise.data.schemes import Splits
from leastwise.designs.expressions import Functions
from leastwise.errors import FormulaError, OptionError
from leastwise.formula import parse, quote
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.base import parameters
from leastwise.sklearn.folds import has_repeats, pairs
from leastwise.sklearn.inputs import checked_weights
from leastwise.tables import open_table, with_columns
from leastwise.tables.names import ArrayTypes


@parameters
class FormulaRegressor(RegressorMixin, BaseEstimator):
    """A validated linear model of a frame, with its categories, dates and gaps handled as `lw.fit` handles them.

    formula: the terms, such as "poly(area, 2) + district", with or without a left side. A left side such as
        "log(price)" gives y its name and its transform; predictions are in y's own units. An array's columns are
        x0, x1, ...
    family: as in `lw.fit`, but "gaussian" by default, so a 0/1 target keeps squared loss.
    cv: anything that `lw.fit` takes, a scikit-learn splitter, or a list of (train, test) pairs.

    The other parameters are those of `lw.fit`. After fitting, `model_` is the leastwise model, and `terms_` names the
    entries of `coef_`.
    """

    formula: str = field(default=".", kw_only=False)
    method: Any = field(default="auto", kw_only=False)
    family: Any = "gaussian"
    cv: Any = 10
    seed: int = 0
    standardize: bool = True
    fit_intercept: bool = True
    missing: str = "auto"
    solver: Any = None
    functions: Functions | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` goes to the splitter in `cv`."""
        if _has_names(X):
            validate_data(self, X, skip_check_array=True)
        else:
            X = self._matrix(X, reset=True)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=np.float64, input_name="y")
        self.model_ = fit(
            *self._statement(X, y),
            self.method,
            family=self.family,
            weights=checked_weights(sample_weight, y),
            cv=self._folds(X, y, groups),
            seed=self.seed,
            standardize=self.standardize,
            intercept=self.fit_intercept,
            missing=self.missing,
            solver=self.solver,
            functions=self.functions,
            progress=False,
        )
        self.coef_ = self.model_.coef
        self.intercept_ = self.model_.intercept
        return self

    @property
    def terms_(self) -> list[str]:
        return self.model_.terms

    def predict(self, X: Any) -> Floats:
        """A frame's columns are matched by name, and an array's by their order in `fit`."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        if names is None or not _has_names(X):
            X = self._matrix(X, reset=False)
            wanted = self.model_.predictor.function.types
            if not isinstance(wanted, ArrayTypes):  # the model reads only its own columns, in its own order
                places = {name: at for at, name in enumerate(ArrayTypes(X.shape[1]) if names is None else names)}
                X = X[:, [places[name] for name in wanted]]
        return self.model_.predict(X)

    def _matrix(self, X: Any, reset: bool) -> Any:
        return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan")

    def _statement(self, X: Any, y: Floats) -> tuple[Any, Any]:
        """The table and the target, as `lw.fit` takes them."""
        table = open_table(X)
        left = parse(self.formula, self.functions or ()).target
        if left is None:
            name = "y"
            terms = self.formula.strip().removeprefix("~").strip()
            if terms == "." and not _has_names(X):
                return table, y
            while name in table.types:
                name += "_"
            return with_columns(table, {name: y}), f"{quote(name)} ~ {terms}"
        named = {node.value for node in left.walk() if node.is_name}
        if len(named) != 1 or any(node.value == "I" and node.kind == "call" for node in left.walk()):
            raise FormulaError(f"The left side of {self.formula!r} must be a name for y, alone or inside log or sqrt.")
        return with_columns(table, {named.pop(): y}), self.formula

    def _folds(self, X: Any, y: Floats, groups: Any) -> Any:
        listed = isinstance(self.cv, list | tuple) and len(self.cv) > 0 and isinstance(self.cv[0], list | tuple)
        if not (listed or isinstance(self.cv, Iterator) or hasattr(self.cv, "get_n_splits")):
            if groups is not None:
                raise OptionError("groups is for a splitter. Set cv to one, such as GroupKFold(), or use lw.ByGroup.")
            return self.cv
        splits = list(pairs(check_cv(self.cv), X, y, {} if groups is None else {"groups": groups}))
        if any(has_repeats(pair, len(y)) for pair in splits):
            raise OptionError("A split in cv lists a row twice. Use splits that list each row at most once.")
        return Splits(splits, len(y))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        return tags


def _has_names(X: Any) -> bool:
    return hasattr(X, "columns") and all(isinstance(name, str) for name in getattr(X, "column_names", X.columns))
