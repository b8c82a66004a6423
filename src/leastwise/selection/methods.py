"""The methods and validation schemes that a user names, with their settings checked."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from leastwise.errors import OptionError
from leastwise.runtime.arrays import Floats

Setting = float | Sequence[float] | np.ndarray | None
"""None is chosen by validation, a number is fixed, and a sequence is the grid."""
ByTerm = float | Sequence[float] | np.ndarray | Mapping[str, float] | None

MAX_FOLDS = 2_000
STANDARD_ERRORS = ("classical", "HC0", "HC1", "HC2", "HC3")


def grid(setting: Setting, name: str, least: float, most: float = np.inf) -> Floats | None:
    """A setting's distinct values in rising order, or None if validation is to find them."""
    if setting is None:
        return None
    try:
        values = np.unique(np.asarray(setting, dtype=np.float64))
    except (TypeError, ValueError):
        values = np.empty(0)
    if not len(values) or not (np.isfinite(values[-1]) and least <= values[0] and values[-1] <= most):
        allowed = f"of at least {least:g}" if most == np.inf else f"from {least:g} to {most:g}"
        raise OptionError(f"{name} must be a number {allowed}, a sequence of them, or None; got {setting!r}.")
    return values


@dataclass(frozen=True)
class OLS:
    """Ordinary least squares. `se` is "classical" or "HC0" to "HC3"; `cluster` is a column or a vector of labels."""

    name: ClassVar[str] = "ols"
    se: str = "classical"
    cluster: Any = None

    def __post_init__(self) -> None:
        spelt = {kind.lower(): kind for kind in STANDARD_ERRORS}.get(str(self.se or "classical").lower())
        if spelt is None:
            raise OptionError(f"se must be one of {', '.join(STANDARD_ERRORS)}; got {self.se!r}.")
        if self.cluster is not None and spelt in ("HC2", "HC3"):
            raise OptionError(f"Clustered errors have no {spelt} form here. Leave out se, or use HC0 or HC1.")
        object.__setattr__(self, "se", spelt)


@dataclass(frozen=True)
class Penalised:
    name: ClassVar[str]
    alpha: Setting = None
    penalty_factor: ByTerm = field(default=None, kw_only=True)
    bounds: tuple[ByTerm, ByTerm] | Mapping[str, tuple[float | None, float | None]] | None = field(
        default=None, kw_only=True
    )

    def __post_init__(self) -> None:
        grid(self.alpha, "alpha", 0)


@dataclass(frozen=True)
class Ridge(Penalised):
    """A penalty of alpha * sum(b^2) / 2 on half the mean squared error."""

    name: ClassVar[str] = "ridge"


@dataclass(frozen=True)
class Lasso(Penalised):
    """A penalty of alpha * sum(|b|) on half the mean squared error."""

    name: ClassVar[str] = "lasso"


@dataclass(frozen=True)
class ElasticNet(Penalised):
    """The lasso's penalty with weight `l1_ratio`, and ridge's with the rest."""

    name: ClassVar[str] = "elastic_net"
    l1_ratio: Setting = None

    def __post_init__(self) -> None:
        super().__post_init__()
        grid(self.l1_ratio, "l1_ratio", 0, 1)


@dataclass(frozen=True)
class Projected:
    name: ClassVar[str]
    components: int | Sequence[int] | np.ndarray | None = None

    def __post_init__(self) -> None:
        counts = grid(self.components, "components", 1)
        if counts is not None and (counts % 1).any():
            raise OptionError(f"components must be whole numbers; got {self.components!r}.")


@dataclass(frozen=True)
class PCR(Projected):
    """Least squares on the leading principal components."""

    name: ClassVar[str] = "pcr"


@dataclass(frozen=True)
class PLS(Projected):
    """Partial least squares."""

    name: ClassVar[str] = "pls"


Method = OLS | Penalised | Projected
KINDS: dict[str, Any] = {kind.name: kind for kind in (OLS, Ridge, Lasso, ElasticNet, PCR, PLS)}
AUTO = ("ols", "ridge", "lasso", "elastic_net")


def method_name(text: str) -> str:
    name = text.strip().lower().replace("-", "_").replace(" ", "_").replace("elasticnet", "elastic_net")
    if name == "auto" or name in KINDS:
        return name
    near = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, ["auto", *KINDS], 1))
    raise OptionError(f"There is no method {text!r}. Use auto, {', '.join(KINDS)}.{near}")


def names_method(value: Any) -> bool:
    try:
        read_method(value)
    except OptionError:
        return False
    return True


def read_method(method: Any) -> Method | None:
    """None stands for "auto"."""
    if isinstance(method, OLS | Penalised | Projected):
        return method
    if isinstance(method, type) and method in KINDS.values():
        return method()
    name = method_name(method if isinstance(method, str) else type(method).__name__ + " object")
    return None if name == "auto" else KINDS[name]()


def fold_count(folds: Any, name: str, least: int = 2) -> int:
    if isinstance(folds, bool) or not isinstance(folds, Integral) or int(folds) < least:
        raise OptionError(f"{name} needs a whole number of at least {least} folds; got {folds!r}. Use None for none.")
    return int(folds)


@dataclass(frozen=True)
class ByGroup:
    """Folds that keep together all rows with the same value of `column`."""

    column: Any
    folds: int = 10

    def __post_init__(self) -> None:
        fold_count(self.folds, "ByGroup")


@dataclass(frozen=True)
class ByTime:
    """Cut the rows into `folds + 1` periods by `column`, and predict each period from those before it."""

    column: Any
    folds: int = 5

    def __post_init__(self) -> None:
        fold_count(self.folds, "ByTime", 1)


@dataclass(frozen=True)
class Splits:
    """Explicit (training rows, test rows) pairs, as scikit-learn's splitters give."""

    pairs: Sequence[tuple[Any, Any]]
    rows: int
