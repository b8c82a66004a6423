"""Whole processes on CSV files."""

import json
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import leastwise as lw
from benchmarks import datasets, processes
from benchmarks.checks import no_worse
from benchmarks.contest import Contest, judge, rehearse
from benchmarks.peers import Peer
from benchmarks.problem import deal_folds
from benchmarks.settings import Settings, scratch
from benchmarks.table import Row, capped, duration, megabytes, relative
from benchmarks.timing import Reading, Side, measure
from benchmarks.workloads.frames import LEAST_ROWS, predicts_as_well
from benchmarks.workloads.registry import raced, workload


def _rows(settings: Settings) -> int:
    return settings.rows(2_000_000, LEAST_ROWS)


def lasso_command(path: Path, *flags: str) -> Side:
    saved = scratch("model.json")
    return processes.command(
        "fit", path, "y", "--method", "lasso", *flags, "--save", saved, finish=lambda _: lw.load(saved)
    )


def _file_contest(settings: Settings) -> Contest:
    path, factors = datasets.mixed_csv(_rows(settings)), list(datasets.FACTORS)
    peers = [
        Peer(
            f"pandas ({engine} reader) and one glum fit", "glum_ridge.from_csv", {"factors": factors, "engine": engine}
        )
        for engine in ("c", "pyarrow")
    ]
    return Contest(
        lasso_command(path), [peer.process(path) for peer in peers], lambda *both: predicts_as_well(*both, 20)
    )


@workload
def file(name: str, settings: Settings) -> Iterator[Row]:
    """A CSV file of 2 million rows, 20 numbers and 5 factors, lasso CV: time and peak memory."""
    rehearse(_file_contest, settings)
    contest = _file_contest(settings)
    ours = measure(contest.ours, settings)
    yield judge(name, contest, ours, settings, 1)
    floor = Peer("imports and parse", "readers.typed_parse").process(datasets.mixed_csv(_rows(settings)))
    yield relative(f"{name}, over the least", ours.seconds, measure(floor, settings).seconds, floor.name, 1.6, duration)
    yield capped(f"{name}, peak memory", ours.peak_bytes, 800e6, megabytes)


def _fit_and_predict(rows: int, settings: Settings) -> dict[str, Reading]:
    path, output = datasets.mixed_csv(rows), scratch("predictions.csv")
    predict = processes.command("predict", scratch("model.json"), path, "-o", output)
    readings = {"fit": measure(lasso_command(path), settings), "predict": measure(predict, settings)}
    counts = readings["fit"].answer.metrics["rows"], pl.scan_csv(output).select(pl.count("prediction")).collect().item()
    if counts != (rows, rows):
        raise AssertionError(f"of {rows} rows, {counts[0]} were fitted and {counts[1]} predicted")
    return readings


@workload
def file_scaling(name: str, settings: Settings) -> Iterator[Row]:
    """Ten times that file's rows: the growth in time and memory, for fit and for predict."""
    once, tenfold = (_fit_and_predict(times * _rows(settings), settings) for times in (1, 10))
    for verb in once:
        small, large = once[verb], tenfold[verb]
        yield relative(f"{name}, {verb} time", large.seconds, small.seconds, "a tenth", 11, duration)
        yield relative(f"{name}, {verb} memory", large.peak_bytes, small.peak_bytes, "a tenth", 1.2, megabytes)


@raced(2)
def command(settings: Settings) -> Contest:
    """The Ames house sales, lasso CV. Needs --data."""
    header, *records = settings.file("ames.csv").read_text().splitlines()
    folds, path = ["fold", *deal_folds(len(records))], scratch("ames.csv")
    path.write_text("".join(f"{text},{fold}\n" for text, fold in zip([header, *records], folds, strict=True)))
    flags = ["--method", "lasso", "--fold-column", "fold", "--json"]
    peer = Peer(
        "pandas and a scikit-learn pipeline", "pipelines.table_lasso", {"target": "SalePrice", "skip": ["Order"]}
    )
    return Contest(
        processes.command("fit", path, "SalePrice", *flags, finish=json.loads),
        [peer.process(path), peer.on_all_cores().process(path)],
        # The pipeline fills and scales once, with the held-out rows in view, so the errors are only near each other.
        lambda ours, theirs: [no_worse("CV error", ours["metrics"]["cv_rmse"] ** 2, theirs, 0.02)],
    )


def _report(name: str, path: Path, target: str, most: float, settings: Settings) -> Row:
    page = scratch("report.html")
    plain, reported = (
        measure(processes.command("fit", path, target, *flags), settings).seconds for flags in ([], ["--report", page])
    )
    return capped(f"{name}, beyond the fit", reported - plain, most, duration, f"the fit alone {duration(plain)}")


@workload
def report(name: str, settings: Settings) -> Iterator[Row]:
    """The HTML report on the Ames house sales. Needs --data."""
    yield _report(name, settings.file("ames.csv"), "SalePrice ~ .", 3, settings)
    yield capped(f"{name}, size", scratch("report.html").stat().st_size, 2e6, megabytes)


@workload
def report_large(name: str, settings: Settings) -> Iterator[Row]:
    """The HTML report on the file of 2 million rows."""
    yield _report(name, datasets.mixed_csv(_rows(settings)), "y ~ .", 10, settings)
