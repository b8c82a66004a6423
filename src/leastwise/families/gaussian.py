"""Squared error."""

from typing import Any

import numpy as np

from leastwise.families.family import Family, Formulas
from leastwise.families.links import Identity


def _loss(target: Any, eta: Any, _parameter: float) -> Any:
    return (target - eta) ** 2 / 2


def _slopes(target: Any, eta: Any, _parameter: float) -> Any:
    ones = np.ones(len(eta))
    return target - eta, ones, ones


class Gaussian(Family, names=("gaussian",)):
    """Its working weights are the rows' own, so one pass of moments is enough, and it needs no kernels."""

    name = "gaussian"
    title = ""
    link = Identity()
    metrics = ("rmse",)
    error = "rmse"
    error_power = 0.5
    negligible = 1e-6
    unpenalised = "ols"
    has_dispersion = True
    formulas = Formulas(_loss, _slopes)

    def as_json(self, positive: Any) -> dict[str, Any]:
        return {}
