import numpy as np
import pytest
from sklearn import linear_model
from sklearn.datasets import load_diabetes

import leastwise.sklearn


@pytest.fixture(scope="session")
def diabetes():
    """In the data's own units, so columns differ in level and scale. Read-only, so no fit can change it."""
    X, y = load_diabetes(return_X_y=True, scaled=False)
    X.flags.writeable = y.flags.writeable = False
    return X, y


@pytest.fixture(scope="session")
def targets(diabetes):
    X, y = diabetes
    noise = np.random.default_rng(0).normal(size=(2, len(y)))
    return np.column_stack([y, X[:, 2] + 0.1 * noise[0], 5 + noise[1]])


@pytest.fixture(scope="session")
def weights(diabetes):
    return np.random.default_rng(1).uniform(0.2, 3, len(diabetes[1]))


@pytest.fixture(scope="session")
def wide():
    """Wide enough to be solved from its rows."""
    rng = np.random.default_rng(2)
    X = rng.normal(size=(40, 400)) + rng.normal(size=(40, 1))
    return X, X[:, :4] @ [3.0, -2.0, 1.0, 2.0] + rng.normal(size=40)


@pytest.fixture(scope="session")
def agree():
    """Fit an estimator and its namesake alike, compare the named attributes and the fit, and give back both."""

    def check(name, X, y, params=(), attributes=(), rtol=1e-7, **fit):
        ours, theirs = (getattr(module, name)(**dict(params)) for module in (leastwise.sklearn, linear_model))
        if name.startswith(("Lasso", "ElasticNet")):
            theirs.set_params(tol=1e-13, max_iter=1_000_000)
        elif name != "RidgeCV":
            theirs.set_params(tol=1e-13)
        ours.fit(X, y, **fit)
        theirs.fit(X.copy(), y.copy(), **fit)
        assert np.any(theirs.coef_)
        for attribute in ("coef_", "intercept_", "n_features_in_", *attributes):
            found, wanted = getattr(ours, attribute), getattr(theirs, attribute)
            assert np.shape(found) == np.shape(wanted), attribute
            np.testing.assert_allclose(found, wanted, rtol, rtol * np.abs(wanted).max(), err_msg=attribute)
        return ours, theirs

    return check
