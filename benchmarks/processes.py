"""Time whole processes."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.settings import Unavailable
from benchmarks.timing import Reading, Side

HERE = Path(__file__).parent


def run_process(*arguments: Any, **variables: str) -> Reading:
    """The answer is its standard output. Bytecode may be written, so a warm-up compiles whatever it imports."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-IS", HERE / "launcher.py", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, cwd=HERE.parent, env=environment | variables)
    errors, _, figures = done.stderr.decode().rstrip().rpartition("\n")
    if done.returncode:
        raise RuntimeError(f"{Path(arguments[0]).name} exited with status {done.returncode}:\n{errors}")
    seconds, peak = map(float, figures.split())
    return Reading(seconds, done.stdout, peak)


def leastwise(*arguments: Any, **variables: str) -> Reading:
    return run_process(Path(sys.executable).with_name("leastwise"), *arguments, **variables)


def command(*arguments: Any, finish: Callable[[bytes], Any] = bytes) -> Side:
    return Side("leastwise", lambda: partial(leastwise, *arguments), finish)


def rscript(script: str, *arguments: Any) -> list[list[float]]:
    """The numbers on each line that one of the peers' R scripts prints."""
    if (program := shutil.which("Rscript")) is None:
        raise Unavailable("Rscript is not on PATH")
    try:
        output = run_process(program, HERE / "peers" / script, *arguments).answer
    except RuntimeError as error:
        if "there is no package called" in str(error):
            raise Unavailable("an R package is not installed") from error
        raise
    return [[float(word) for word in text.replace(b"NA", b"nan").split()] for text in output.splitlines()]
