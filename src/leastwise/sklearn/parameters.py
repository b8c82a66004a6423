"""The values that each parameter may have. A name means the same in every estimator that has it."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from leastwise.errors import OptionError


class Rule(NamedTuple):
    wanted: str
    allows: Callable[[Any], Any]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wanted}, or {other.wanted}", lambda value: self.allows(value) or other.allows(value))


def one_of(*options: str | None) -> Rule:
    return Rule(", ".join(map(repr, options)), lambda value: isinstance(value, str | None) and value in options)


def number(wanted: str, allows: Callable[[Any], bool]) -> Rule:
    return Rule(f"a number {wanted}", lambda value: isinstance(value, Real) and allows(value))


def whole(least: float) -> Rule:
    return Rule(f"an integer of at least {least}", lambda value: isinstance(value, Integral) and least <= int(value))


UNSET: Any = "deprecated"
"""scikit-learn's mark for a parameter that was not given. Some have "warn" instead."""

NONE = one_of(None)
MARK = one_of(UNSET, "warn")
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
SEVERAL = Rule("a list", lambda value: np.ndim(value) > 0)
POSITIVE = number("above 0", lambda value: 0 < value < np.inf)
NON_NEGATIVE = number("of at least 0", lambda value: 0 <= value < np.inf)
SHARE = number("between 0 and 1", lambda value: 0 <= value <= 1)

RULES = {
    "alpha": NON_NEGATIVE,
    "alpha_per_target": FLAG,
    "alphas": whole(1) | SEVERAL,
    "C": number("above 0", lambda value: value > 0) | MARK,
    "class_weight": Rule("a dict", lambda value: isinstance(value, dict)) | one_of("balanced", None),
    "copy_X": FLAG,
    "Cs": whole(1) | SEVERAL | MARK,
    "dual": FLAG | MARK,
    "eps": POSITIVE,
    "fit_intercept": FLAG,
    "gcv_mode": one_of("auto", "svd", "eigen", None),
    "intercept_scaling": POSITIVE | MARK,
    "l1_ratio": SHARE,
    "l1_ratios": SEVERAL | NONE | MARK,
    "link": one_of("auto", "identity", "log"),
    "max_iter": whole(0) | NONE,
    "n_jobs": Rule("an integer or None", lambda value: isinstance(value, Integral | None)),
    "penalty": one_of("l1", "l2", "elasticnet", None) | MARK,
    "positive": FLAG,
    "power": number("that is finite", np.isfinite),
    "precompute": FLAG | one_of("auto") | SEVERAL,
    "random_state": whole(0) | NONE | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState)),
    "refit": FLAG,
    "scoring": Rule("a scorer or its name", lambda value: callable(value) or isinstance(value, str | None)),
    "selection": one_of("cyclic", "random"),
    "store_cv_results": FLAG,
    "tol": NON_NEGATIVE,
    "use_legacy_attributes": FLAG | MARK,
    "verbose": whole(0) | FLAG,
    "warm_start": FLAG,
}
"""`cv` is left to `check_cv`."""

NEWTON_SOLVERS = "auto", "lbfgs", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"


def check_parameters(estimator: Any, **own: Rule) -> None:
    """`own` has the rules in which this estimator departs from the others."""
    rules = RULES | own
    for name, value in vars(estimator).items():
        if name in rules and not rules[name].allows(value):
            owner = type(estimator).__name__
            raise OptionError(f"The {name!r} parameter of {owner} must be {rules[name].wanted}; got {value!r}.")
