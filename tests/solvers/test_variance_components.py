import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from leastwise.solvers.variance_components import CAUTION, LevelBlock, NormalEquations, fellner_schall, posterior

ROWS, COLUMNS, NOISE = 200, 7, 0.6


def problem(level_counts, dtype=np.float64):
    """The equations, and the weighted, centred columns and target that they stand for."""
    rng = np.random.default_rng(0)
    w, dense = rng.uniform(0.3, 3, ROWS), rng.normal(size=(ROWS, COLUMNS)) @ rng.normal(size=(COLUMNS, COLUMNS))
    levels = np.hstack([np.empty((ROWS, 0)), *(np.eye(k)[rng.integers(k, size=ROWS)] for k in level_counts)])
    both = np.hstack([dense, levels])
    y = both @ rng.normal(size=both.shape[1]) + rng.normal(size=ROWS)
    both, y = ((each - w @ each / w.sum()).T * np.sqrt(w) for each in (both, y))
    z, c, block = both[:COLUMNS], levels.T * np.sqrt(w), None
    if level_counts:
        block = LevelBlock(z @ c.T, w @ levels, csr_array(c @ c.T * (1 - np.eye(len(c)))), c @ y)
    equations = NormalEquations((z @ z.T).astype(dtype), z @ y, y @ y, w.sum(), ROWS, block)
    return equations, both, y, rng.uniform(0.01, 2, len(both))


@pytest.mark.parametrize("level_counts", [(), (12,), (12, 30)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-7), (np.float32, 2e-2)])
@pytest.mark.parametrize("most_dense", [0, 500])
def test_the_posterior_matches_a_dense_solve(level_counts, dtype, tolerance, most_dense, monkeypatch):
    monkeypatch.setattr("leastwise.solvers.variance_components.DENSE_LEVELS", most_dense)
    equations, columns, y, variances = problem(level_counts, dtype)
    fit = posterior(equations, variances, NOISE)
    coef = np.linalg.solve(columns @ columns.T + np.diag(NOISE / variances), columns @ y)
    assert fit.converged
    assert_allclose(fit.coef, coef, atol=tolerance)
    dense = slice(None if most_dense else COLUMNS)
    covariance = np.linalg.inv(columns[dense] @ columns[dense].T / NOISE + np.diag(1 / variances[dense]))
    assert_allclose(fit.root.T @ fit.root, covariance, atol=tolerance * covariance.max())
    assert_allclose(fit.dof[dense], 1 - covariance.diagonal() / variances[dense], atol=tolerance)
    squares = np.square(y - coef @ columns).sum()
    assert fit.noise == pytest.approx(squares / (ROWS - 1 - fit.dof.sum()), rel=5 * tolerance)


def test_levels_that_run_out_of_steps_say_so(monkeypatch):
    monkeypatch.setattr("leastwise.solvers.variance_components.MOST_STEPS", 1)
    monkeypatch.setattr("leastwise.solvers.variance_components.DENSE_LEVELS", 0)
    equations, _, _, variances = problem((12, 30))
    assert not posterior(equations, variances, NOISE).converged


def test_columns_with_no_prior_variance_are_left_out():
    equations, columns, y, variances = problem(())
    variances[[1, 4]], kept = 0.0, [0, 2, 3, 5, 6]
    fit = posterior(equations, variances, NOISE)
    coef = np.linalg.solve(columns[kept] @ columns[kept].T + np.diag(NOISE / variances[kept]), columns[kept] @ y)
    assert (fit.active.tolist(), fit.coef[[1, 4]].tolist()) == (kept, [0, 0])
    assert_allclose(fit.coef[kept], coef)
    assert posterior(equations, 0 * variances, NOISE).noise == pytest.approx(y @ y / (ROWS - 1))


def test_a_component_becomes_its_squares_over_its_degrees_of_freedom():
    equations, *_ = problem(())
    spectra, components = np.array([[1.0, 1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1, 1]]), np.array([0.5, 0.02])
    fit = posterior(equations, components @ spectra, NOISE)
    expected = spectra @ fit.coef**2 / (CAUTION * spectra @ fit.dof)
    assert_allclose(fellner_schall(components, spectra, components @ spectra, fit), expected)
