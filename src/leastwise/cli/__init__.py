"""The `leastwise` command: a thin adapter that turns flags into calls, and errors into messages."""

import gc
import os
import signal
import sys
import warnings
from typing import Any

from leastwise.errors import LeastwiseError, LeastwiseWarning, inert
from leastwise.runtime.files import remove_temporaries

BAD_INPUT = 2
INTERRUPTED = 130


def _say(label: str, message: Any) -> None:
    print(f"{label}: " + "\n".join(map(inert, str(message).split("\n"))), file=sys.stderr)


def run(arguments: list[str] | None = None) -> int:
    """Run the command in this process, and give its exit status."""
    from leastwise.cli.commands import app, with_explain_value

    with warnings.catch_warnings():
        warnings.simplefilter("default", LeastwiseWarning)
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            # Typer would expand even quoted globs on Windows, and a formula such as y~a*b with them.
            app(
                with_explain_value(sys.argv[1:] if arguments is None else arguments),
                prog_name="leastwise",
                windows_expand_args=False,
            )
        except SystemExit as stop:
            return int(stop.code or 0)
        except LeastwiseError as error:
            _say("error", error)
        except OSError as error:
            _say("error", f"Cannot write the output: {error.strerror or error}. Free some space, or send it elsewhere.")
        except MemoryError:
            _say("error", "This needs more memory than there is. Use fewer columns or levels.")
    return BAD_INPUT


def main() -> None:
    gc.set_threshold(200_000)  # imports make many objects that all stay alive
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a file being written is cleaned up
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run()
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError) and not status:
            _say("error", f"Cannot write to standard output: {error.strerror}.")
            status = BAD_INPUT
    if status == INTERRUPTED:  # clean up, but do not wait for threads to finish work that is no longer wanted
        remove_temporaries()
        os._exit(status)
    gc.freeze()  # spares the interpreter a last collection of everything
    sys.exit(status)
