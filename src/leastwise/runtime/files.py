"""Find the files that a name stands for, and write a file whole or not at all, and never over an input."""

import glob
import os
import re
import stat
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, BinaryIO

from leastwise.errors import OptionError

Path = str | os.PathLike[str]


def _natural(path: str) -> list[Any]:
    """Sorts part-2 before part-10."""
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split("([0-9]+)", path))]


def is_glob(name: str) -> bool:
    return glob.escape(name) != name


def matching_paths(name: Path) -> list[str]:
    """The path itself if it exists, or else the files that it matches as a glob."""
    pattern = os.path.expanduser(name)
    if os.path.exists(pattern):
        return [pattern]
    found = glob.glob(pattern, recursive=True) if is_glob(pattern) else []
    return sorted(filter(os.path.isfile, found), key=_natural)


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


_temporaries: dict[str, int] = {}
"""The process that made each temporary file, which a forked child must leave alone."""


def remove_with(owner: object, path: str) -> None:
    """Remove a temporary file when `owner` is collected, or at exit."""
    _temporaries[path] = os.getpid()
    weakref.finalize(owner, _remove_temporary, path)


def remove_temporaries() -> None:
    """For a process that is about to end without running its exit handlers."""
    for path in list(_temporaries):
        _remove_temporary(path)


def _remove_temporary(path: str) -> None:
    if _temporaries.pop(path, None) == os.getpid():
        with suppress(OSError):
            os.remove(path)


def _identity(file: Path | IO[Any]) -> tuple[int, int] | None:
    """What all names and open streams of one regular file share. None for anything else."""
    try:
        status = os.stat(os.path.expanduser(file) if isinstance(file, str | os.PathLike) else file.fileno())
    except (OSError, ValueError, AttributeError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _is_input(output: Path | IO[Any], inputs: Iterable[Path]) -> bool:
    target = _identity(output)
    files = (file for name in inputs for file in ([sys.stdin] if name == "-" else matching_paths(name)))
    return target is not None and target in map(_identity, files)


def refuse_overwrite(output: Path | None, inputs: Iterable[Path]) -> None:
    """Raise if `output` is one of the `inputs` under any name. They are paths, globs, or "-" for standard input."""
    if output is not None and _is_input(output, inputs):
        raise OptionError(f"Writing {os.fspath(output)} would overwrite an input. Choose another path for the output.")


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, outputs that would replace an input or each other, or that have no folder."""
    names = [name for name in inputs if name is not None]
    if _is_input(sys.stdout, names):
        raise OptionError("Standard output is redirected to an input. Send it to another file.")
    taken = set()
    for output in (output for output in outputs if output is not None):
        refuse_overwrite(output, names)
        _check_folder(path := os.path.expanduser(output))
        target = _identity(path) or os.path.normcase(os.path.realpath(path))
        if target in taken:
            raise OptionError(f"Two outputs would both be written to {output}. Give each its own path.")
        taken.add(target)


def _check_folder(path: str) -> None:
    if not os.path.exists(folder := os.path.dirname(path) or "."):
        raise OptionError(f"Cannot write {path}: there is no folder {folder}. Create it first.") from None
