import numpy as np
import pytest
from solver_problems import Case, table

from leastwise.solvers.elastic_net.duality import duality_gap
from leastwise.solvers.elastic_net.path import elastic_net_path


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_the_duality_gap_bounds_the_distance_to_the_minimum(l1_ratio, positive):
    case, alphas = Case(*table("plain")), np.array([0.05])
    problem, penalty = case.form("gram"), case.penalty(low=0.0 if positive else -np.inf)
    best = case.coef(elastic_net_path(problem, alphas, l1_ratio, penalty))
    coefs = np.hstack([best, 0.9 * best])
    losses = problem.loss(coefs)
    values = losses + penalty.value(coefs, alphas, l1_ratio)
    gaps = [duality_gap(problem, coefs[:, k], 0.05, l1_ratio, 2 * losses[k], positive) for k in range(2)]
    assert gaps[0] < 1e-9 < values[1] - values[0] <= gaps[1]
