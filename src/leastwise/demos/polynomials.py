"""Demos of polynomials: overfitting, large weights, and the penalties that tame them."""

import numpy as np

import leastwise as lw
from leastwise.demos.scene import Chart, Demo, Slider, View, mark, scale
from leastwise.report.palette import BLUE, FAINT, GREEN, INK, MUTED, ORANGE, SERIES

GRID = {"x": np.linspace(-1, 1, 201)}
HEIGHT = 20
X = scale("x", -1, 1, [-1, -0.5, 0, 0.5, 1])


def cubic(x: np.ndarray) -> np.ndarray:
    return 0.2 * x - 1.8 * x**2 + 0.8 * x**3


def noisy_cubic(rows: int, seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    x = (np.arange(rows) + random.random(rows)) * 2 / rows - 1
    return {"x": x, "y": cubic(x) + random.normal(0, 0.2, rows)}


def fit_degree(degree: int) -> lw.Model:
    train, test = noisy_cubic(32, seed=0), noisy_cubic(500, seed=1)
    return lw.fit(train, f"y ~ poly(x, {degree})", "ols", cv=None, test=test)


def both_errors(model: lw.Model) -> str:
    train, test = model.metrics["train_rmse"], model.metrics["test_rmse"]
    return f"The error is {train:.3f} on training rows and {test:.3f} on test rows."


def random_curves(degree: int, mean_square: float) -> np.ndarray:
    powers, _ = lw.design({"x": np.linspace(-1, 1, 81)}, f"~ poly(x, {degree})")
    weights = np.random.default_rng(degree).normal(size=(4, degree + 1))
    weights *= np.sqrt(mean_square / np.mean(weights**2, axis=1, keepdims=True))
    return weights @ powers.T


def swing(curves: np.ndarray) -> float:
    return np.ptp(curves, axis=1).mean()


def average_swing(curves: np.ndarray) -> str:
    return f"From its lowest point to its highest, the average curve swings by {swing(curves):.3g}."


def penalise(alpha: float) -> list[lw.Model]:
    train, test = noisy_cubic(32, seed=0), noisy_cubic(500, seed=1)
    return [
        lw.fit(train, "y ~ poly(x, 25)", method, cv=None, test=test, standardize=False)
        for method in (lw.Ridge(alpha), lw.Lasso(alpha))
    ]


def compare_penalties(models: list[lw.Model]) -> str:
    errors = [model.metrics["test_rmse"] for model in models]
    kept = [np.count_nonzero(model.coef) for model in models]
    return (
        f"The test error is {errors[0]:.3f} for ridge and {errors[1]:.3f} for the lasso. "
        f"Of the 25 weights, ridge keeps {kept[0]} and the lasso {kept[1]}."
    )


def _data_chart() -> Chart:
    train = noisy_cubic(32, seed=0)
    truth = mark("dashes", None, cubic(GRID["x"]), FAINT, "true curve", 1.8)
    points = mark("dots", train["x"], train["y"], MUTED, "training rows", 3)
    return Chart(X, scale("y", -3.4, 1.2, range(-3, 2)), [truth, points])


def degrees() -> Demo:
    models = {degree: fit_degree(degree) for degree in range(1, 26)}
    train, test = (np.array([m.metrics[key] for m in models.values()]) for key in ("train_rmse", "test_rmse"))
    best = int(test.argmin()) + 1

    def view(model: lw.Model, degree: int) -> View:
        errors = train[degree - 1], test[degree - 1]
        remark = "No degree predicts better." if degree == best else "It predicts almost as well as the best degree."
        if errors[1] > 1.1 * test.min():
            remark = "The curve is too stiff." if degree < best else "The curve has learnt the noise."
        marks = [
            [mark("line", None, model.predict(GRID), BLUE, f"degree {degree}")],
            [mark("dots", degree, np.log10(e), colour, size=5) for e, colour in zip(errors, SERIES, strict=False)],
        ]
        return View(marks, remark)

    bottom, top = 0.03, 2 * test.max()
    lines = [
        mark("line", list(models), np.log10(train), BLUE, "training"),
        mark("line", list(models), np.log10(test), ORANGE, "test"),
        mark("dashes", [best, best], np.log10([bottom, top]), GREEN, f"best degree: {best}", 1.6),
    ]
    return Demo(
        "Too simple, too flexible",
        "The 32 points come from y = 0.2x − 1.8x² + 0.8x³, plus noise. A higher degree always fits them better. "
        "But past the true degree the extra freedom goes on the noise, and the error on 500 new points climbs.",
        [cubic, noisy_cubic],
        fit_degree,
        both_errors,
        [Slider("Degree", list(models), 3)],
        [
            _data_chart(),
            Chart(
                scale("Degree", 0, 26, [1, 5, 10, 15, 20, 25]),
                scale(
                    "RMSE (log scale)", bottom, top, [tick for tick in (0.1, 1, 10, 100, 1000) if tick < top], log=True
                ),
                lines,
            ),
        ],
        view,
    )


def wildness() -> Demo:
    sizes = [1e-6, 1e-4, 0.01, 0.1, 1, 10, 100, 500]

    def view(drawn: np.ndarray, degree: int, size: float) -> View:
        swings = [swing(random_curves(degree, each)) for each in sizes]
        marks = [
            [mark("line", None, y, colour, size=1.8) for y, colour in zip(drawn, SERIES, strict=False)],
            [
                mark("line", np.log10(sizes), np.log10(swings), BLUE, f"degree {degree}"),
                mark("dots", np.log10(size), np.log10(swing(drawn)), INK, size=5),
            ],
        ]
        return View(marks, "They run off the chart." if np.abs(drawn).max() > HEIGHT else "")

    return Demo(
        "Large weights mean wild curves",
        "Each curve is a polynomial with random coefficients, scaled so that the mean of their squares is the "
        "size you choose. With small coefficients even degree 25 is almost flat. So instead of limiting the degree, "
        "a fit can limit the size of the weights.",
        [swing],
        random_curves,
        average_swing,
        [Slider("Degree", [1, 2, 3, 5, 9, 15, 25], 9), Slider("Mean squared coefficient", sizes, 1)],
        [
            Chart(X, scale("y", -HEIGHT, HEIGHT, range(-HEIGHT, HEIGHT + 1, 10))),
            Chart(
                scale("Mean squared coefficient (log scale)", 4e-7, 2e3, [1e-6, 1e-4, 0.01, 1, 100], log=True),
                scale("Swing (log scale)", 5e-4, 400, [1e-3, 0.01, 0.1, 1, 10, 100], log=True),
            ),
        ],
        view,
    )


def _squashed(weights: np.ndarray | float) -> np.ndarray:
    """Logarithmic in both directions, and 0 at 0."""
    return np.arcsinh(np.divide(weights, 0.02))


def taming() -> Demo:
    def view(models: list[lw.Model], _: float) -> View:
        ridge, lasso = models
        both = [(ridge, BLUE, "ridge", -0.2), (lasso, ORANGE, "lasso", 0.2)]
        marks = [
            [mark("line", None, model.predict(GRID), colour, name) for model, colour, name, _ in both],
            [mark("bars", np.arange(1, 26) + by, _squashed(m.coef), colour, name, 5) for m, colour, name, by in both],
        ]
        return View(marks)

    weight = scale("Weight (signed log scale)", -24, 24, [-1e6, -1000, -1, 0, 1, 1000, 1e6])
    weight.ticks = [(float(_squashed(value)), name) for value, name in weight.ticks]
    zero = mark("line", None, [0, 0], INK, size=1)
    return Demo(
        "Ridge and lasso tame degree 25",
        "The same 32 points, always with degree 25, but now large weights cost something. As alpha grows, ridge "
        "shrinks the weights as a whole, though small ones may grow as it spreads the work among them. The lasso "
        "sets most of them to exactly zero. Too much of either flattens the curve.",
        [cubic, noisy_cubic],
        penalise,
        compare_penalties,
        [
            Slider(
                "alpha",
                [1e-12, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1],
                1e-3,
            )
        ],
        [_data_chart(), Chart(scale("Power of x", 0, 26, [1, 5, 10, 15, 20, 25]), weight, [zero])],
        view,
    )
