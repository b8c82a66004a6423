"""Find the files that were named, and open their bytes."""

import bz2
import errno
import gzip
import io
import lzma
import os
import platform
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

from leastwise.errors import DataError
from leastwise.runtime.files import is_glob, matching_paths, remove_with
from leastwise.tables.options import option

_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_END_BYTES = 1 << 12


class _Stamp(NamedTuple):
    """What tells one version of a file from another, without reading it all."""

    size: int
    modified: int
    ends: int
    """A checksum of the first and last bytes, as two writes may fall in one tick of the clock."""
    inode: int

    @classmethod
    def of(cls, stream: IO[bytes]) -> "_Stamp":
        status = os.fstat(stream.fileno())
        start = stream.read(_END_BYTES)
        stream.seek(max(0, status.st_size - _END_BYTES))
        return cls(status.st_size, status.st_mtime_ns, zlib.crc32(start + stream.read(_END_BYTES)), status.st_ino)


class File:
    """A regular file as it was when it was found, and what messages call it."""

    def __init__(self, path: str, label: str) -> None:
        self.path = os.path.abspath(path)
        self.label = label
        with self._failures(), open(self.path, "rb") as stream:
            self._stamp = _Stamp.of(stream)
            self._host = platform.node()
            stream.seek(0)
            self.size = self._stamp.size
            self.magic = stream.read(8)
        self.opener = next((opener for magic, opener in _COMPRESSIONS.items() if re.match(magic, self.magic)), None)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise DataError(f"Cannot read {self.label}: {reason}.") from None

    def check_unchanged(self) -> None:
        """Raise if the file was appended to, rewritten or replaced. Call it after reading, before using the rows."""
        with self._failures(), open(self.path, "rb") as stream:
            stamp = _Stamp.of(stream)
        advice = "Wait until it is complete, or use a copy, and start again."
        if platform.node() != self._host:  # another machine may number the same file differently
            stamp = stamp._replace(inode=self._stamp.inode)
            advice += " A worker's own copy must keep the file's modification time."
        if stamp != self._stamp:
            raise DataError(f"{self.label} has changed since it was first read. {advice}")

    def uncompressed_size(self, limit: int) -> float:
        """Infinite for a compressed file that expands past `limit` bytes."""
        if self.opener is None:
            return self.size
        with self.reading() as read:
            size = len(read(limit + 1))
        return size if size <= limit else float("inf")

    @contextmanager
    def reading(
        self, encoding: str | None = None, span: tuple[int, int] | None = None
    ) -> Iterator[Callable[[int], bytes]]:
        """A `read` that gives uncompressed UTF-8: fewer bytes than were asked for only at the end."""
        self.check_unchanged()
        with self._failures(), (self.opener or open)(self.path, "rb") as stream:
            text = None if encoding in (None, "utf-8") else io.TextIOWrapper(stream, encoding, newline="")
            if span is not None:
                stream.seek(span[0])

            def read(size: int) -> bytes:
                size = size if span is None else min(size, span[1] - stream.tell())
                try:
                    return stream.read(size) if text is None else text.read(size).encode()
                except UnicodeError as error:
                    advice = f"Name its real encoding, as in {option('encoding', 'cp1252')}."
                    raise DataError(f"{self.label} is not {encoding} text ({error}). {advice}") from None
                finally:  # a change also explains a failure to read
                    self.check_unchanged()

            yield read


def spool(stream: IO[Any], label: str) -> File:
    """Copy a stream that can be read only once to a file, which lasts as long as the result does."""
    descriptor, path = tempfile.mkstemp(prefix="leastwise-")
    try:
        with open(descriptor, "w", encoding="utf-8", newline="") as copy:
            shutil.copyfileobj(stream, copy if isinstance(stream, io.TextIOBase) else copy.buffer, 1 << 20)
        file = File(path, label)
    except BaseException as error:
        os.remove(path)
        if isinstance(error, OSError):
            advice = " Set TMPDIR to a folder with more room." if error.errno == errno.ENOSPC else ""
            raise DataError(f"Cannot keep a copy of {label}: {error.strerror}.{advice}") from None
        raise
    remove_with(file, path)
    return file


def _missing(path: str) -> DataError:
    import difflib

    if "://" in path:
        return DataError(f"{path} is an address. Download it, and give the path of the file.")
    if is_glob(path):
        return DataError(f"No file matches {path}. Check the pattern and the working folder.")
    folder, name = os.path.split(path)
    near: list[str] = []
    with suppress(OSError, ValueError):
        near = difflib.get_close_matches(name, os.listdir(folder or "."), 1, 0.75)
    advice = f"Did you mean {os.path.join(folder, near[0])}?" if near else "Check the path and the working folder."
    return DataError(f"There is no file {path[:300]!r}. {advice}")


def find_files(given: Sequence[Any]) -> list[File]:
    """Paths, globs, open streams and "-" for standard input, as files that can be read again."""
    files = []
    for item in given:
        if isinstance(item, io.IOBase):
            files.append(spool(item, "the stream"))  # type: ignore[arg-type]
            continue
        if item == "-":
            files.append(spool(getattr(sys.stdin, "buffer", sys.stdin), "standard input"))
            continue
        paths = matching_paths(os.fsdecode(item))
        if not paths:
            raise _missing(os.path.expanduser(os.fsdecode(item)))
        for path in paths:
            if os.path.isdir(path):
                raise DataError(f"{path} is a folder. Name the files in it, as in {os.path.join(path, '*.csv')}.")
            if os.path.isfile(path):
                files.append(File(path, path))
            else:
                with open(path, "rb") as pipe:
                    files.append(spool(pipe, path))
    return files
