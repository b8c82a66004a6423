"""The commands and their help."""

import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Annotated, Any

import typer

import leastwise as lw
from leastwise.cli.flags import (
    FileFlags,
    FittingFlags,
    MethodFlags,
    ReadingFlags,
    Text,
    Texts,
    method_flag,
    output_flag,
    with_groups,
)
from leastwise.errors import OptionError
from leastwise.runtime.files import atomic_write, check_outputs

METHODS = "auto (default), ols, mle, ridge, lasso, elastic_net, pcr, pls, smooth or discover."
WHOLE_NUMBER = r"[+-]?[0-9]{1,9}"
CHANGED = 1
Data = Annotated[list[str], typer.Argument(metavar="DATA...", help="Files, a quoted glob, or - for standard input.")]
ModelFile = Annotated[str, typer.Argument(metavar="M.json", help="A model that fit saved.")]
Json = Annotated[bool, output_flag("Print JSON, and nothing else, on standard output.", None, "--json")]


def examples(*lines: str) -> str:
    return "\n\n".join(["Examples:", *(f"leastwise {line}" for line in lines)])


app = typer.Typer(
    help="Name a table and a target, and get a regression model that you can read.",
    epilog=examples("fit houses.csv price --save m.json", "predict m.json new.csv -o predictions.csv"),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"leastwise {lw.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


def _print_json(value: Any) -> None:
    import json

    from leastwise.results.model_file import encode

    print(json.dumps(json.loads(encode(value)), indent=2))  # NaN becomes null


def _model_json(model: "lw.Model") -> dict[str, Any]:
    found: dict[str, Any] = {"formula": model.formula} if model.method == "smooth" else {}
    found |= model.function.family.as_json(model.positive)
    found |= {"method": model.method, "alpha": model.alpha, "intercept": model.intercept}
    found["coefficients"] = dict(zip(model.terms, model.coef.T.tolist(), strict=True))
    if model.function.classes:
        found["classes"] = model.classes
    if model.account.inference:
        found["inference"] = model.coefficients().to_dicts()
    if model.account.absorbed:
        found["absorbed"] = {each.term: each.levels for each in model.account.absorbed}
    return found | {"metrics": model.metrics, "notes": model.notes}


def _load_model(model_file: str) -> "lw.Model":
    model = lw.load(model_file)
    if not isinstance(model, lw.Model):
        raise OptionError(f"{model_file} is a scan, not a model. Fit it in Python with lw.fit, and save that.")
    return model


@app.command(
    epilog=examples(
        "fit houses.csv price --save m.json",
        'fit houses.csv "log(price) ~ poly(area, 2) + district" --method ols --se HC3',
        "fit sales.csv units --by-time day --test 0.2 --report r.html",
    )
)
@with_groups
def fit(
    *,
    data: Data,
    target: Annotated[
        str,
        typer.Argument(metavar="TARGET", help='A column, to find its features; or a formula such as "y ~ a + b".'),
    ],
    method: Annotated[str, method_flag(METHODS, "M")] = "auto",
    files: FileFlags,
    plot_kind: Annotated[str, output_flag("What --plot draws: fit (default), residuals, roc, ...", "KIND")] = "fit",
    as_json: Json = False,
    settings: MethodFlags,
    fitting: FittingFlags,
    reading: ReadingFlags,
) -> None:
    """Fit a validated model of one column of a table."""
    files.check([*data, fitting.test], plot_kind)
    with fitting.keywords(reading) as keywords:
        model = lw.fit(reading.table(data), target, *settings.methods([method], [target]), **keywords)
        files.write(model, lambda: model.plot(plot_kind))
    _print_json(_model_json(model)) if as_json else print(model)


@app.command(
    epilog=examples(
        "predict m.json new.csv -o predictions.csv",
        "predict m.json new.csv --keep id --interval 0.95",
        "predict m.json new.csv --explain 3",
    )
)
@with_groups
def predict(
    *,
    model_file: ModelFile,
    data: Data,
    output: Annotated[
        Text, output_flag("A .csv, .tsv or .parquet file (default: print).", "OUT", "-o", "--output")
    ] = None,
    keep: Annotated[Texts, output_flag("Copy this column to the output. Repeatable.", "COLUMN")] = None,
    interval: Annotated[float | None, output_flag("Add low and high, with this coverage.", "LEVEL")] = None,
    explain: Annotated[
        Text, output_flag("Add each variable's part, or the K that raise most (-K: lower).", "[K]")
    ] = None,
    as_json: Json = False,
    reading: ReadingFlags,
) -> None:
    """Predict each row of a table with a saved model."""
    from leastwise.cli.predictions import PredictionTable
    from leastwise.tables.output import write_table

    output = None if output == "-" else output
    check_outputs([output], [model_file, *data])
    model = _load_model(model_file)
    top = None if explain is None else _reasons_wanted(explain)
    table = PredictionTable(model, reading.table(data), keep or (), interval, explain is not None, top)
    frames = table.frames(shows_progress=not (output is None and sys.stdout.isatty()))
    if not as_json:
        write_table(frames, output)
    else:
        with nullcontext(sys.stdout.buffer) if output is None else atomic_write(output) as file:
            _write_json(frames, file)


def _reasons_wanted(text: str) -> int | None:
    from leastwise.results.explanation import check_top

    top: Any = None if text == "all" else int(text) if re.fullmatch(WHOLE_NUMBER, text) else text
    check_top(top)
    return top


def with_explain_value(arguments: list[str]) -> list[str]:
    """Typer has no optional values, so a bare --explain is given one."""
    pairs = zip(arguments, [*arguments[1:], ""], strict=False)
    return [
        f"{own}=all" if own == "--explain" and not re.fullmatch(WHOLE_NUMBER, later) else own for own, later in pairs
    ]


def _write_json(frames: Iterator[Any], file: Any) -> None:
    """One array with an object for each row, written a batch at a time."""
    opening = b"["
    for frame in frames:
        if frame.height:
            file.write(opening + frame.fill_nan(None).write_json().encode()[1:-1])
            opening = b","
    file.write(b"]\n" if opening == b"," else b"[]\n")


@app.command(epilog=examples("check m.json new.csv"))
@with_groups
def check(*, model_file: ModelFile, data: Data, as_json: Json = False, reading: ReadingFlags) -> None:
    """Say what has changed since a saved model was fitted. The exit status is 1 if anything is flagged."""
    check_outputs([], [model_file, *data])
    found = _load_model(model_file).check(reading.table(data))
    _print_json({"ok": found.ok, **vars(found), "table": found.table.to_dicts()}) if as_json else print(found)
    raise typer.Exit(0 if found.ok else CHANGED)


@app.command(epilog=examples("sql m.json --table houses", "sql m.json --table shop.sales --dialect postgres"))
def sql(
    model_file: ModelFile,
    table: Annotated[str, output_flag("The table or view to predict, as name or schema.name.", "T")],
    dialect: Annotated[str, output_flag("duckdb (default), sqlite or postgres.", "D")] = "duckdb",
    column: Annotated[str, output_flag("What to call the new column (default: prediction).", "NAME")] = "prediction",
    typed: Annotated[bool, output_flag("Fitted text is stored as numbers and dates.", None, "--typed")] = False,
) -> None:
    """Print a SELECT that adds a saved model's prediction to a table's columns."""
    query = _load_model(model_file).to_sql(table, dialect, column=column, typed=typed)
    sys.stdout.buffer.write(f"{query}\n".encode())  # as bytes, so that no name or level is respelt


@app.command(epilog=examples('compare cars.csv "mpg ~ weight" "mpg ~ poly(weight, 2)" --method ols --method ridge'))
@with_groups
def compare(
    *,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A file, a quoted glob, or - for standard input.")],
    formulas: Annotated[list[str], typer.Argument(metavar="FORMULA...", help="The formulas to compare.")],
    method: Annotated[Texts, method_flag(METHODS + " Repeatable.", "M")] = None,
    files: FileFlags,
    as_json: Json = False,
    settings: MethodFlags,
    fitting: FittingFlags,
    reading: ReadingFlags,
) -> None:
    """Compare formulas on the same rows and folds. --save and --report take the best."""
    files.check([data, fitting.test])
    methods = settings.methods([name for names in method or ["auto"] for name in names.split(",")], formulas)
    with fitting.keywords(reading) as keywords:
        comparison = lw.compare(reading.table([data]), formulas, methods, **keywords)
        files.write(comparison.best, comparison.plot)
    if as_json:
        best = {"formula": comparison.best.formula, **_model_json(comparison.best)}
        _print_json({"table": comparison.table.to_dicts(), "best": best})
    else:
        print(comparison)


@app.command(epilog=examples("table pooled.json within.json", "table pooled.json within.json --format latex"))
def table(
    model_files: Annotated[list[str], typer.Argument(metavar="M.json...", help="Models that fit saved.")],
    form: Annotated[str, output_flag("text (default), markdown, latex or html.", "F", "--format")] = "text",
    digits: Annotated[int, output_flag("Significant digits of each standard error (default: 3).", "N")] = 3,
) -> None:
    """Set saved models side by side, with estimates over their standard errors."""
    if (form := form.lower()) not in ("text", "markdown", "latex", "html"):
        raise OptionError(f"--format must be text, markdown, latex or html; got {form!r}.")
    found = lw.table([_load_model(file) for file in model_files], digits)
    print(found if form == "text" else getattr(found, f"to_{form}")())


@app.command(epilog=examples("inspect houses.csv", "inspect export.txt --separator ';' --decimal ,"))
@with_groups
def inspect(*, data: Data, as_json: Json = False, reading: ReadingFlags) -> None:
    """Show how each column is understood, and what a fit would leave out."""
    from leastwise.api.inspection import inspect_table
    from leastwise.report.summary import summarise_table

    check_outputs([], data)
    found = inspect_table(reading.table(data))
    _print_json(found) if as_json else print(summarise_table(found))


@app.command(epilog=examples("demo -o demos.html"))
def demo(
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="DEMOS.html", help="Where to write it.")
    ] = "demos.html",
) -> None:
    """Write a page of interactive demos that works offline."""
    from leastwise.demos import write_demos

    check_outputs([output], [])
    write_demos(output)
    print(f"Wrote {output}. Open it in a browser.")
