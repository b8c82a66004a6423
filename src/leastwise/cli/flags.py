"""Groups of flags that several commands share, and the Python arguments that they stand for."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, astuple, dataclass, fields, is_dataclass, replace
from functools import partial, wraps
from typing import Annotated, Any

import typer

from leastwise.errors import OptionError
from leastwise.runtime.files import check_outputs

Text = str | None
Texts = list[str] | None


def _option(panel: str, help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


reading_flag = partial(_option, "Reading")
method_flag = partial(_option, "Method")
validation_flag = partial(_option, "Validation")
fitting_flag = partial(_option, "Fitting")
descent_flag = partial(_option, "Gradient descent")
output_flag = partial(_option, "Output")


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show each dataclass parameter of a command to Typer as its fields."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def gathered(**values: Any) -> None:
        made = {name: group(**{f.name: values.pop(f.name) for f in fields(group)}) for name, group in groups.items()}
        with suppress(BrokenPipeError):  # the reader has seen enough
            command(**values, **made)

    gathered.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered


@dataclass
class FileFlags:
    save: Annotated[Text, output_flag("Save the model.", "M.json")] = None
    report: Annotated[Text, output_flag("Write a report that works offline.", "R.html")] = None
    plot: Annotated[Text, output_flag("Draw a picture: .png, .svg or .pdf.", "FILE")] = None

    def check(self, inputs: list[Text], plot_kind: str = "fit") -> None:
        """Before fitting, so that a mistake costs no time."""
        check_outputs(astuple(self), inputs)
        if self.plot is not None:
            from leastwise.report.plots import kinds, style

            style.picture_format(self.plot)
            kinds.check_kind(plot_kind)

    def write(self, model: Any, draw: Callable) -> None:
        """The model goes first, so that a picture which cannot be drawn does not cost the fit."""
        if self.save is not None:
            model.save(self.save)
        if self.report is not None:
            model.report(self.report)
        if self.plot is not None:
            from leastwise.report.plots.style import save_figure

            save_figure(draw(), self.plot)


@dataclass
class ReadingFlags:
    separator: Annotated[Text, reading_flag("The character between cells, or 'tab'.", "CHAR")] = None
    decimal: Annotated[Text, reading_flag("The decimal mark: . or ,", "CHAR")] = None
    encoding: Annotated[Text, reading_flag("The text encoding, if it is not UTF-8.", "NAME")] = None
    na: Annotated[Texts, reading_flag("A value that marks a gap. Repeatable.", "VALUE")] = None
    categorical: Annotated[Texts, reading_flag("A column to read as categories. Repeatable.", "COLUMN")] = None
    date_format: Annotated[Text, reading_flag("How dates are written, such as %d/%m/%Y.", "FORMAT")] = None
    first_year: Annotated[int | None, reading_flag("The earliest year that two digits may stand for.", "YEAR")] = None
    sheet: Annotated[Text, reading_flag("A workbook's sheet, by name or number.", "SHEET")] = None
    header: Annotated[bool | None, reading_flag("Whether the first row holds the columns' names.")] = None

    def table(self, paths: list[str]) -> Any:
        from leastwise.tables import Table

        given = {name: value for name, value in asdict(self).items() if value is not None}
        path = paths[0] if len(paths) == 1 else paths
        return Table(path, **given) if given else path


@dataclass
class MethodFlags:
    alpha: Annotated[Text, method_flag("The penalty, a grid such as 0.1,1,10, or 1se.", "A")] = None
    l1_ratio: Annotated[Text, method_flag("The elastic net's share of lasso, or a grid.", "R")] = None
    components: Annotated[Text, method_flag("For pcr and pls: a number, or a grid.", "K")] = None
    order: Annotated[int | None, method_flag("For discover: the most variables in a term (default 3).", "K")] = None
    max_terms: Annotated[int | None, method_flag("For discover: the most s terms.", "N")] = None
    blends: Annotated[bool | None, method_flag("For discover: whether sums of columns may be variables.")] = None
    increasing: Annotated[Texts, method_flag("Predictions may only rise with this. Repeatable.", "COLUMN")] = None
    decreasing: Annotated[Texts, method_flag("Predictions may only fall with this. Repeatable.", "COLUMN")] = None
    penalty_factor: Annotated[Texts, method_flag("Scale a term's penalty; 0 frees it. Repeatable.", "TERM=F")] = None
    bounds: Annotated[Texts, method_flag("As 0: for all terms, or age=0:5 for one. Repeatable.", "LOW:HIGH")] = None
    se: Annotated[Text, method_flag("Standard errors: classical, HC0, HC1, HC2, HC3 or HAC.", "KIND")] = None
    lags: Annotated[int | None, method_flag("For --se HAC: how many rows apart errors are related.", "L")] = None
    cluster: Annotated[Texts, method_flag("Cluster the standard errors by this. Once or twice.", "COLUMN")] = None

    def methods(self, names: list[str], targets: list[str]) -> list[Any]:
        """Each method takes the settings that apply to it. A setting that none takes is an error."""
        from leastwise.selection.methods import METHODS, method_name

        given: dict[str, Any] = {name: value for name, value in asdict(self).items() if value or value == 0}
        for name in {"alpha", "l1_ratio", "components"} & set(given):
            if (name, given[name].lower()) == ("alpha", "1se"):
                continue
            values = [_number(part, name) for part in given[name].split(",")]
            given[name] = values if len(values) > 1 else values[0]
        if self.penalty_factor:
            pairs = (text.rpartition("=") for text in self.penalty_factor)
            given["penalty_factor"] = {term: _number(value, "penalty_factor") for term, _, value in pairs}
        if self.bounds:
            given["bounds"] = _bounds(self.bounds)
        takers = {name: [kind for kind in METHODS if hasattr(METHODS[kind], name)] for name in given}
        chosen = [method_name(name) for name in names]
        if chosen == ["auto"] and {"se", "cluster"} & set(given):
            chosen = ["mle"]  # which is OLS for a Gaussian target
        if chosen == ["auto"] and {"max_terms", "blends", "increasing", "decreasing"} & set(given):
            if not any("~" in target for target in targets):
                chosen = ["discover"]
            elif all(re.search(r"\bs\(", target) for target in targets):
                chosen = ["smooth"]
        if self.cluster and len(self.cluster) == 1:
            given["cluster"] = self.cluster[0]
        for name in (name for name in given if not set(takers[name]) & set(chosen)):
            raise OptionError(f"{_flag(name)} needs --method {' or '.join(takers[name])}.")
        return [
            kind if kind == "auto" else METHODS[kind](**{name: given[name] for name in given if kind in takers[name]})
            for kind in chosen
        ]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _number(text: str, name: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise OptionError(f"{_flag(name)} needs a number, not {text!r}. See --help for its form.") from None


def _bounds(texts: list[str]) -> Any:
    limits = {}
    for term, _, pair in (text.rpartition("=") for text in texts):
        if pair.count(":") != 1 or (not term and len(texts) > 1):
            raise OptionError(
                "--bounds takes one LOW:HIGH for all terms, or TERM=LOW:HIGH for each. A side may be empty."
            )
        limits[term] = tuple(_number(side, "bounds") if side.strip() else None for side in pair.split(":"))
    return limits.get("", limits)


@dataclass
class FittingFlags:
    cv: Annotated[Text, validation_flag("A number of folds (default 10), loo, or none.", "K")] = None
    by_group: Annotated[Text, validation_flag("Keep each of this column's groups in one fold.", "COLUMN")] = None
    by_time: Annotated[Text, validation_flag("Train on the past only, by this column.", "COLUMN")] = None
    horizon: Annotated[float | None, validation_flag("With --by-time, how many days each fold predicts.", "N")] = None
    fold_column: Annotated[Text, validation_flag("Take each row's fold from this column.", "COLUMN")] = None
    test: Annotated[Text, validation_flag("Rows that take no part in fitting.", "FILE|FRACTION")] = None
    seed: Annotated[int, validation_flag("Seeds the folds and the test rows (default 0).", "N")] = 0
    family: Annotated[
        str,
        fitting_flag("auto (default), gaussian, binomial, multinomial, poisson, negbin, gamma or tweedie:1.5.", "F"),
    ] = "auto"
    weights: Annotated[Text, fitting_flag("Precision weights.", "COLUMN")] = None
    missing: Annotated[str, fitting_flag("auto (default), fill, drop or error.", "RULE")] = "auto"
    standardize: Annotated[bool, fitting_flag("Penalise standardised coefficients (default).")] = True
    intercept: Annotated[bool, fitting_flag("Fit an intercept (default).")] = True
    scheduler: Annotated[Text, fitting_flag("Read the files on this Dask cluster.", "ADDRESS")] = None
    progress: Annotated[bool | None, fitting_flag("Show a bar for long work (default on a terminal).")] = None
    solver: Annotated[Text, descent_flag("Fit by gradient descent.", "gd")] = None
    step: Annotated[float | None, descent_flag("A fixed step size.", "X")] = None
    tol: Annotated[float | None, descent_flag("The tolerance to stop at.", "X")] = None
    max_steps: Annotated[int | None, descent_flag("The most steps to take.", "N")] = None
    momentum: Annotated[float | None, descent_flag("A fixed momentum; 0 for none.", "X")] = None
    batch_size: Annotated[int | None, descent_flag("Descend on minibatches of this many rows.", "N")] = None

    @contextmanager
    def keywords(self, reading: ReadingFlags) -> Iterator[dict[str, Any]]:
        """The keyword arguments of `fit`, with any cluster connected for as long as the block lasts."""
        names = ("seed", "family", "weights", "missing", "standardize", "intercept", "progress")
        keywords = {name: getattr(self, name) for name in names} | {"cv": self._cv(), "solver": self._solver()}
        if self.test is not None:
            try:
                keywords["test"] = float(self.test)
            except ValueError:
                keywords["test"] = reading.table([self.test])
        with nullcontext() if self.scheduler is None else _connect(self.scheduler) as client:
            yield keywords | {"client": client}

    def _cv(self) -> Any:
        from leastwise.api.options import FOLDS
        from leastwise.data.schemes import MAX_FOLDS, ByGroup, ByTime

        text = (self.cv or "").lower()
        if text not in ("", "loo", "none") and not text.isdecimal():
            raise OptionError(
                f"--cv takes a number of folds, loo or none, not {self.cv!r}. For a column, see --by-group."
            )
        count = [int(text)] if text.isdecimal() else []
        columns = [column for column in (self.by_group, self.by_time, self.fold_column) if column is not None]
        if len(columns) + bool(text and (not count or self.fold_column)) > 1:
            raise OptionError("Choose one of --by-group, --by-time, --fold-column, --cv loo and --cv none.")
        if self.by_time is not None:
            return replace(ByTime(self.by_time, *count), horizon=self.horizon)
        if self.horizon is not None:
            raise OptionError("--horizon is the length of a fold in time. Add --by-time with the column of dates.")
        if self.fold_column is not None:
            return ByGroup(self.fold_column, MAX_FOLDS)
        if self.by_group is not None:
            return ByGroup(self.by_group, *count)
        return count[0] if count else {"": FOLDS, "loo": "loo", "none": None}[text]

    def _solver(self) -> Any:
        from leastwise.solvers.descent.settings import GradientDescent

        settings = {name: getattr(self, name) for name in ("step", "tol", "max_steps", "momentum", "batch_size")}
        if self.solver is None:
            for name in (name for name, value in settings.items() if value is not None):
                raise OptionError(f"{_flag(name)} needs --solver gd.")
            return None
        if self.solver.lower() != "gd":
            raise OptionError(f"The only --solver is gd, not {self.solver!r}. Leave it out for the direct solvers.")
        return GradientDescent(**settings)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise OptionError('--scheduler needs Dask. Install leastwise with its extra: pip install ".[dask]"') from None
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as failure:
        raise OptionError(
            f"Cannot reach a Dask scheduler at {address} ({failure}). Check that it is running."
        ) from None
