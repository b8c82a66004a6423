import mpmath
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import lsq_linear
from sklearn.linear_model import ElasticNet
from solver_problems import FORMS, KINDS, Case, table

from leastwise.solvers.elastic_net import working_set
from leastwise.solvers.elastic_net.path import elastic_net_path, top_alpha
from leastwise.solvers.problem import Gram, Penalty


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("kind", KINDS)
def test_paths_and_cold_starts_are_optimal(kind, l1_ratio, form):
    case = Case(*table(kind))
    problem, penalty = case.form(form), case.penalty()
    alphas = top_alpha(problem, penalty) / l1_ratio * np.geomspace(1, 1e-22 if kind == "scales" else 1e-7, 50)
    coef = case.coef(elastic_net_path(problem, alphas, l1_ratio, penalty))
    assert not coef[:, 0].any() and coef[:, 1].any()
    case.assert_optimal(coef, alphas, l1_ratio, penalty)
    cold = case.coef(elastic_net_path(problem, alphas[-1:], l1_ratio, penalty))
    case.assert_optimal(cold, alphas[-1:], l1_ratio, penalty)
    if kind != "one_hot":  # whose solution is not unique
        expected = case.coef(elastic_net_path(case.form("gram"), alphas, l1_ratio, penalty))
        np.testing.assert_allclose(case.held_out_error(coef), case.held_out_error(expected), rtol=1e-6)


@pytest.mark.parametrize("kind", ["spectra", "powers"])
@pytest.mark.parametrize("depth", [1e-4, 1e-7])
def test_held_out_error_matches_exact_arithmetic(kind, depth):
    case = Case(*table(kind))
    gram = case.form("gram")
    alphas = top_alpha(gram, case.penalty()) * np.geomspace(1, depth, 60)
    coef = case.coef(elastic_net_path(gram, alphas, 1.0, case.penalty()))[:, -1:]
    free = np.flatnonzero(coef)
    exact = np.zeros_like(coef)
    with mpmath.workdps(50):
        a = mpmath.matrix(case.a[:, free])
        right = a.T * mpmath.matrix(case.b) - mpmath.matrix(alphas[-1] * np.sign(coef[free]))
        exact[free, 0] = [float(value) for value in mpmath.lu_solve(a.T * a, right)]
    case.assert_optimal(exact, alphas[-1:], 1.0, case.penalty())
    np.testing.assert_allclose(case.held_out_error(coef), case.held_out_error(exact), rtol=1e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("l1_ratio", "positive"), [(1.0, False), (0.3, False), (1.0, True)])
def test_matches_scikit_learn(form, l1_ratio, positive):
    case = Case(*table("correlated"))
    penalty = case.penalty(low=0 if positive else -np.inf)
    coef = case.coef(elastic_net_path(case.form(form), np.array([0.02]), l1_ratio, penalty))[:, 0]
    peer = ElasticNet(0.02, l1_ratio=l1_ratio, positive=positive, fit_intercept=False, tol=1e-14, max_iter=10**6)
    peer.fit(case.z, case.y, sample_weight=case.weights)
    assert np.count_nonzero(coef) > 5
    np.testing.assert_allclose(coef, peer.coef_, atol=1e-7)


@pytest.mark.parametrize("seed", range(64))
def test_random_factors_and_bounds(seed):
    rng = np.random.default_rng(seed)
    case = Case(*table(KINDS[seed % 8], seed), intercept=rng.random() < 0.8)
    size = case.columns
    unit = 0.3 / np.maximum(np.linalg.norm(case.a, axis=0), 1e-12)
    low = unit * rng.choice([-np.inf, -1, 0, 0.1], size, p=[0.6, 0.15, 0.2, 0.05])
    high = np.maximum(low, unit * rng.choice([np.inf, 1, 0, -0.1], size, p=[0.6, 0.25, 0.1, 0.05]))
    penalty = Penalty(rng.choice([0, 0.3, 1, 4], size, p=[0.06, 0.2, 0.54, 0.2]), low, high)
    problem, l1_ratio = case.form(FORMS[seed // 8 % 4]), rng.choice([1, 1, 0.9, 0.1, 0])
    top = top_alpha(problem, penalty)
    alphas = np.append((top or 1.0) * np.geomspace(1, 1e-5, rng.integers(1, 30)), [0.0] * (seed % 3 == 0))
    case.assert_optimal(case.coef(elastic_net_path(problem, alphas, l1_ratio, penalty)), alphas, l1_ratio, penalty)

    if top > 1e-9:
        coef = case.coef(elastic_net_path(problem, np.array([top, top * 0.999]), 1.0, penalty))
        moved = (np.clip(0, low, high) != coef.T)[:, (penalty.factor > 0) & (case.inverse_scale > 0)]
        assert moved.any(axis=1).tolist() == [False, True]


@pytest.mark.parametrize("form", FORMS)
def test_alpha_zero_is_bounded_least_squares(form):
    case = Case(*table("correlated"))
    coef = case.coef(elastic_net_path(case.form(form), np.zeros(1), 1.0, case.penalty(low=-0.1, high=0.5)))
    np.testing.assert_allclose(coef[:, 0], lsq_linear(case.a, case.b, (-0.1, 0.5), "bvls", tol=1e-14).x, atol=1e-9)


@pytest.mark.parametrize("form", FORMS)
def test_a_warm_start_continues_the_path(form):
    case = Case(*table("wide"))
    problem, alphas = case.form(form), np.geomspace(5, 0.01, 30)
    whole = case.coef(elastic_net_path(problem, alphas, 0.9, case.penalty()))
    start = whole[:, 19].copy()
    rest = case.coef(elastic_net_path(problem, alphas[20:], 0.9, case.penalty(), start))
    np.testing.assert_allclose(rest, whole[:, 20:], atol=1e-6)
    np.testing.assert_array_equal(start, whole[:, 19])


@pytest.mark.parametrize("form", FORMS)
def test_the_earliest_twin_takes_the_effect(form):
    x, y, _ = table("plain")
    x[:, 0] = x[:, 0] > 1
    alone, twins = Case(x, y), Case(np.hstack([x, 1 - x[:, :1], 3 * x[:, ::-1]]), y)
    alphas = np.geomspace(1, 1e-4, 20)
    coef = twins.coef(elastic_net_path(twins.form(form), alphas, 1.0, twins.penalty()))
    assert not coef[12:].any()
    expected = alone.coef(elastic_net_path(alone.form("gram"), alphas, 1.0, alone.penalty()))
    np.testing.assert_allclose(coef[:12], expected, atol=1e-7)


def test_a_twin_keeps_the_effect_when_it_is_cheaper_or_the_earlier_one_is_bounded():
    x = np.arange(10.0)[:, None] * [-1, 1, 1]
    case = Case(x, x[:, 1])
    for penalty, taker in [(case.penalty(low=0), 1), (case.penalty(factor=[1, 1, 0.5]), 2), (case.penalty(), 0)]:
        assert elastic_net_path(case.form("gram"), np.array([0.1]), 1.0, penalty).support.tolist() == [taker]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("constant", ["x", "y"])
def test_nothing_to_fit(form, constant):
    x, y, _ = table("plain")
    case = Case(x * (constant != "x"), y * (constant != "y"))
    assert top_alpha(case.form(form), case.penalty()) == 0
    assert elastic_net_path(case.form(form), np.array([1.0, 0.1]), 1.0, case.penalty()).coef.shape == (0, 2)


def test_inputs_are_left_unchanged():
    case = Case(*table("one_hot"))
    gram, penalty, alphas = case.form("gram"), case.penalty(low=-1), np.geomspace(1, 1e-3, 9)
    for array in (gram.matrix, gram.cross, penalty.factor, penalty.low, penalty.high, alphas):
        array.flags.writeable = False
    assert elastic_net_path(gram, alphas, 1.0, penalty).coef.any()


@pytest.mark.parametrize("seed", range(10))
def test_a_slightly_indefinite_matrix_does_not_run_away(seed):
    case = Case(*table("wide", seed))
    gram = case.form("gram")
    noise = 3e-15 * np.random.default_rng(seed).standard_normal(gram.matrix.shape)
    gram = Gram(gram.matrix + noise + noise.T, gram.cross, gram.spread)
    coef = case.coef(elastic_net_path(gram, np.array([0.1, 0.0]), 1.0, case.penalty(low=-0.5)))[:, 1]
    assert np.abs(coef).max() < 100
    np.testing.assert_allclose(case.a @ coef, case.b, atol=1e-8)


@pytest.mark.parametrize(("l1_ratio", "low"), [(0.05, -np.inf), (0.05, -0.01), (0.0, 0.0)])
def test_more_non_zeros_than_rows(l1_ratio, low):
    case = Case(*table("wide"))
    penalty, alphas = case.penalty(factor=np.linspace(0.5, 2, 260), low=low), np.geomspace(100, 1e-3, 40)
    coef = case.coef(elastic_net_path(case.form("dense"), alphas, l1_ratio, penalty))
    assert np.count_nonzero(coef[:, -1]) > 60
    case.assert_optimal(coef, alphas, l1_ratio, penalty)


def test_a_matrix_that_overflowed_is_reported():
    gram = Gram(np.array([[1.0, np.nan], [np.nan, 1.0]]), np.ones(2), 3.0)
    penalty = Penalty(np.ones(2), np.full(2, -np.inf), np.full(2, np.inf))
    assert elastic_net_path(gram, np.array([0.5]), 1.0, penalty).warning


@pytest.fixture
def descent_only(monkeypatch):
    monkeypatch.setattr(working_set, "GRAM_PREFERRED", 0)
    monkeypatch.setattr(working_set, "GRAM_LIMIT", 0)


@pytest.mark.parametrize("form", FORMS[1:])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.2])
@pytest.mark.usefixtures("descent_only")
def test_coordinate_descent_alone(form, l1_ratio):
    rng = np.random.default_rng(0)
    x = np.hstack([sparse.random_array((400, 500), density=0.03, rng=rng).toarray(), np.eye(40)[np.arange(400) % 40]])
    case = Case(x, x[:, ::9].sum(axis=1) + 0.3 * rng.standard_normal(400))
    penalty = case.penalty(factor=np.arange(540) > 2, low=-0.02)
    alphas = top_alpha(case.form(form), penalty) / l1_ratio * np.geomspace(1, 0.02, 30)
    coef = case.coef(elastic_net_path(case.form(form), alphas, l1_ratio, penalty))
    case.assert_optimal(coef, alphas, l1_ratio, penalty)
    case.assert_same_fit(coef, case.coef(elastic_net_path(case.form("gram"), alphas, l1_ratio, penalty)))


@pytest.mark.usefixtures("descent_only")
def test_descent_that_runs_out_of_sweeps_says_so(monkeypatch):
    monkeypatch.setattr(working_set, "LAST_RESORT", 10)
    case = Case(*table("powers"))
    assert "short of 1e-07" in elastic_net_path(case.form("sparse"), np.array([1e-7]), 1.0, case.penalty()).warning
