"""A demo of principal components following noise."""

import numpy as np

import leastwise as lw
from leastwise.demos.scene import Chart, Demo, Slider, View, mark, scale
from leastwise.report.palette import BLUE, FAINT, GREEN, ORANGE

LOOKS = [("PCA", ORANGE), ("PLS", GREEN), ("ridge", BLUE)]


def two_columns(noise: float) -> dict[str, np.ndarray]:
    signal, shared, error = np.random.default_rng(0).normal(size=(3, 200))
    return {"a": noise * shared + signal, "b": noise * shared - signal, "y": signal + 0.2 * error}


def one_direction(noise: float) -> list[lw.Model]:
    methods = [lw.PCR(components=1), lw.PLS(components=1), lw.Ridge()]
    return [lw.fit(two_columns(noise), "y ~ a + b", method, standardize=False) for method in methods]


def compare_errors(models: list[lw.Model]) -> str:
    pca, pls, ridge = (model.metrics["cv_rmse"] for model in models)
    return (
        f"Held-out error is {pca:.2f} on the first principal component, {pls:.2f} for PLS and {ridge:.2f} "
        f"for ridge. Always guessing the mean gives an error of {models[0].metrics['baseline_rmse']:.2f}."
    )


def noise() -> Demo:
    levels = [0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.5, 2.0, 2.5, 3.0]
    errors = np.array([[model.metrics["cv_rmse"] for model in one_direction(level)] for level in levels])

    def view(fits: list[lw.Model], level: float) -> View:
        data = two_columns(level)
        own = errors[levels.index(level)]
        directions = [np.outer(model.coef / np.linalg.norm(model.coef), [-7, 7]) for model in fits]
        rays = [
            mark("line", a, b, colour, name, width)
            for (a, b), (name, colour), width in zip(directions, LOOKS, (4.5, 3, 1.6), strict=True)
        ]
        marks = [
            [mark("dots", data["a"], data["b"], FAINT, "rows", 2.6), *rays],
            [mark("dots", level, error, colour, size=5) for error, (_, colour) in zip(own, LOOKS, strict=True)],
        ]
        return View(marks)

    lines = [mark("line", levels, own, colour, name) for own, (name, colour) in zip(errors.T, LOOKS, strict=True)]
    return Demo(
        "The largest direction may predict nothing",
        "The target depends on the difference between a and b, and the two share a noise. PCA never looks at the "
        "target: it takes the direction in which the points spread most, and once the noise is the larger, that "
        "direction predicts nothing. PLS chooses its direction with the target, and ridge keeps both.",
        [two_columns],
        one_direction,
        compare_errors,
        [Slider("Shared noise", levels, 2.0)],
        [
            Chart(scale("a", -10.2, 10.2, range(-10, 11, 5)), scale("b", -7.2, 7.2, range(-5, 6, 5))),
            Chart(
                scale("Shared noise", 0, 3.15, range(4)), scale("Held-out RMSE", 0, 1.1, [0, 0.25, 0.5, 0.75, 1]), lines
            ),
        ],
        view,
    )
