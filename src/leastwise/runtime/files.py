"""Write a file whole or not at all."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from leastwise.errors import OptionError

Path = str | os.PathLike[str]


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` when the block ends well, and otherwise leaves no trace.

    A symbolic link is followed and an existing file keeps its permissions. A device or pipe is written directly.
    """
    given = os.path.expanduser(path)
    try:
        if given.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(given) and not os.path.isfile(given)):
            with open(given, "ab") as device:
                yield device
        else:
            with _replacing(given) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        _check_folder(given)
        raise OptionError(
            f"Cannot write {given}: {error.strerror or error}. Fix that, or choose another path."
        ) from None


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    if not os.path.basename(path):
        raise OSError("it does not end in a file name")
    target = os.path.realpath(path)
    existing = os.path.exists(target)
    if existing:
        open(target, "ab").close()  # renaming would get round a read-only file's protection
    temporary = os.path.join(os.path.dirname(target), f".leastwise-{os.urandom(6).hex()}.part")
    try:
        with open(temporary, "xb") as file:
            if existing:
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.remove(temporary)
        raise


def refuse_overwrite(output: Path | None, inputs: Iterable[Path]) -> None:
    """Raise if `output` is one of the `inputs`, under any name."""
    if output is None or not os.path.isfile(target := os.path.expanduser(output)):
        return
    for path in map(os.path.expanduser, inputs):
        if os.path.exists(path) and os.path.samefile(target, path):
            raise OptionError(
                f"Writing {os.fspath(output)} would overwrite an input. Choose another path for the output."
            )


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, outputs that would replace an input or each other, or that have no folder."""
    given, inputs = [output for output in outputs if output is not None], list(inputs)
    for place, output in enumerate(given):
        refuse_overwrite(output, inputs)
        _check_folder(os.path.expanduser(output))
        if os.path.realpath(output) in map(os.path.realpath, given[:place]):
            raise OptionError(f"Two outputs would both be written to {output}. Give each its own path.")


def _check_folder(path: str) -> None:
    if not os.path.exists(folder := os.path.dirname(path) or "."):
        raise OptionError(f"Cannot write {path}: there is no folder {folder}. Create it first.") from None
