"""scikit-learn's linear models, fitted by leastwise. Changing the import is the whole migration.

Each class spells out its namesake's parameters, and inherits none, so a release of scikit-learn cannot add one that
`fit` would ignore.
"""

try:
    import sklearn as _sklearn  # noqa: F401
except ModuleNotFoundError as _error:
    if _error.name != "sklearn":
        raise
    raise ModuleNotFoundError(
        'leastwise.sklearn needs scikit-learn. Install it with: pip install "leastwise[sklearn]"', name="sklearn"
    ) from None

from leastwise.sklearn.elastic_net import ElasticNet, ElasticNetCV, Lasso, LassoCV
from leastwise.sklearn.formula import FormulaRegressor
from leastwise.sklearn.glm import GammaRegressor, PoissonRegressor, TweedieRegressor
from leastwise.sklearn.least_squares import LinearRegression
from leastwise.sklearn.logistic import LogisticRegression
from leastwise.sklearn.logistic_cv import LogisticRegressionCV
from leastwise.sklearn.ridge import Ridge
from leastwise.sklearn.ridge_cv import RidgeCV

__all__ = [
    "ElasticNet", "ElasticNetCV", "FormulaRegressor", "GammaRegressor", "Lasso", "LassoCV", "LinearRegression",
    "LogisticRegression", "LogisticRegressionCV", "PoissonRegressor", "Ridge", "RidgeCV", "TweedieRegressor",
]  # fmt: skip
