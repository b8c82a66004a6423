import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.model_selection import PredefinedSplit

from leastwise.sklearn import LassoCV


@pytest.mark.parametrize("labels", [[7, 2, 40], [-1, 0, 1]])
def test_predefined_folds_keep_their_order(labels):
    X, y = load_diabetes(return_X_y=True)
    cv = PredefinedSplit(np.resize(labels, len(y)))
    expected = linear_model.LassoCV(cv=cv, tol=1e-12, max_iter=10**6).fit(X, y)
    assert_allclose(LassoCV(cv=cv).fit(X, y).mse_path_, expected.mse_path_, rtol=1e-6)
