"""Name a table and a target, and get a regression model that you can read.

import leastwise as lw

model = lw.fit("houses.csv", "price")
print(model)
model.predict("new_houses.csv")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from leastwise.errors import LeastwiseError, LeastwiseWarning
from leastwise.version import __version__

if TYPE_CHECKING:
    from leastwise.api.comparison import Comparison, compare
    from leastwise.api.design_matrix import design
    from leastwise.api.fit import fit
    from leastwise.api.loading import load
    from leastwise.api.minimize import minimize
    from leastwise.api.model import Model
    from leastwise.api.principal import PCA, pca
    from leastwise.api.scan import Scan, scan
    from leastwise.data.example import penguins
    from leastwise.data.schemes import ByGroup, ByTime
    from leastwise.families.log_link import NegativeBinomial, Tweedie
    from leastwise.report.side_by_side import table
    from leastwise.selection.methods import MLE, OLS, PCR, PLS, Discover, ElasticNet, Lasso, Ridge, Smooth
    from leastwise.solvers.descent.settings import GradientDescent
    from leastwise.solvers.minimize.convexity import convexity
    from leastwise.tables import Table

# Each name's module is imported on first use, so that a program pays only for the libraries it needs.
_MODULES = {
    "data.example": "penguins",
    "api.comparison": "Comparison compare",
    "api.design_matrix": "design",
    "api.fit": "fit",
    "api.loading": "load",
    "api.principal": "PCA pca",
    "api.scan": "Scan scan",
    "api.model": "Model",
    "report.side_by_side": "table",
    "selection.methods": "MLE OLS PCR PLS Discover ElasticNet Lasso Ridge Smooth",
    "families.log_link": "NegativeBinomial Tweedie",
    "data.schemes": "ByGroup ByTime",
    "solvers.minimize.convexity": "convexity",
    "api.minimize": "minimize",
    "solvers.descent.settings": "GradientDescent",
    "tables": "Table",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = [
    "MLE", "OLS", "PCA", "PCR", "PLS", "ByGroup", "ByTime", "Comparison", "Discover", "ElasticNet", "GradientDescent",
    "Lasso", "LeastwiseError", "LeastwiseWarning", "Model", "NegativeBinomial", "Ridge", "Scan", "Smooth", "Table",
    "Tweedie", "__version__", "compare", "convexity", "design", "fit", "load", "minimize", "pca", "penguins", "scan",
    "table",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'leastwise' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"leastwise.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
