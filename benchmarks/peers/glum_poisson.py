"""glum's Poisson path along the problem's alphas, with no validation."""

from glum import GeneralizedLinearRegressor

from benchmarks.problem import Fit, Problem


def path(problem: Problem) -> list[Fit]:
    alphas, X = problem.alphas, problem.inputs[0].drop(columns=["y", "exposure"])
    search = {"alpha": list(alphas), "alpha_search": True} if len(alphas) > 1 else {"alpha": alphas[0]}
    model = GeneralizedLinearRegressor(family="poisson", l1_ratio=problem.l1_ratio, **search)
    model.fit(X, problem.y, offset=problem.offset)
    if len(alphas) == 1:
        return [Fit(model.coef_, model.intercept_, alphas[0])]
    return list(map(Fit, model.coef_path_, model.intercept_path_, alphas))
