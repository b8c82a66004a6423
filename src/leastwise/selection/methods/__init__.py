"""The methods that a user names. Importing a method's file here registers it."""

from leastwise.selection.methods.ols import MLE, OLS  # isort: skip
from leastwise.selection.methods.penalised import ElasticNet, Lasso, Ridge
from leastwise.selection.methods.projection import PCR, PLS
from leastwise.selection.methods.registry import METHODS, method_name, names_method, read_method
from leastwise.selection.methods.smooth import Discover, Smooth

__all__ = [
    "METHODS",
    "MLE",
    "OLS",
    "PCR",
    "PLS",
    "Discover",
    "ElasticNet",
    "Lasso",
    "Ridge",
    "Smooth",
    "method_name",
    "names_method",
    "read_method",
]
