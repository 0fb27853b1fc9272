"""Appends to a recording that other threads, processes and Records may be writing too.

Each line is one write to a file that is open for appending, so lines never mix. Each stream holds a
shared lock on the file while it lasts, so a writer that gets the exclusive lock knows that it is
alone and may replace an older recording.
"""

import os
import sys
import threading
from contextlib import nullcontext, suppress
from io import FileIO
from pathlib import Path

from lmwire_adapters.recording.format import FIRST_LINE, is_recording

if sys.platform == "win32":
    # Windows has no flock, and appends in two steps. These locks cover the threads of one process.
    _appending = threading.Lock()
    _writers: set[FileIO] = set()

    def _try_alone(file: FileIO) -> bool:
        return all(other.name != file.name for other in _writers.copy())

    def _share(file: FileIO) -> None:
        _writers.add(file)

    def _unlock(file: FileIO) -> None:
        _writers.discard(file)

else:
    import fcntl

    _appending = nullcontext()

    def _try_alone(file: FileIO) -> bool:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # any other error means a file system without locks
            return not isinstance(error, BlockingIOError)
        return True

    def _share(file: FileIO) -> None:
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_SH)  # waits only while another writer begins the file

    def _unlock(file: FileIO) -> None:
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a child has inherited it


class RecordingFile:
    """A path, and the version of the file that was there before: the only one to be replaced."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._older = self._version()

    def check_writable(self) -> None:
        """Raises OSError if the file cannot be opened."""
        self.path.open("ab").close()

    def open(self) -> FileIO:
        """The file, locked and ready for an exchange's lines."""
        file = FileIO(self.path, "a")
        try:
            with _appending:
                if _try_alone(file):
                    self._begin(file)
                _share(file)
        except BaseException:
            file.close()
            raise
        return file

    def _begin(self, file: FileIO) -> None:
        if os.fstat(file.fileno()).st_size > 0:
            with self.path.open("rb") as reader:
                if self._version() != self._older and is_recording(reader.read(1024)):
                    return
            file.truncate(0)
        self._older = None
        _write_line(file, FIRST_LINE)

    def _version(self) -> tuple[int, int, int] | None:
        try:
            found = self.path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns


class Appender:
    """Writes one exchange. After a failure it writes no more, since a gap would pass unnoticed."""

    def __init__(self, recording: RecordingFile) -> None:
        self.error: OSError | None = None
        self._process = os.getpid()  # a forked child must not add to its parent's exchange
        self._file: FileIO | None = None
        try:
            self._file = recording.open()
        except OSError as error:
            self.error = error

    def append(self, line: bytes) -> None:
        """Add a whole line, or set `error`."""
        if self._file is None or self.error is not None or os.getpid() != self._process:
            return
        try:
            with _appending:
                _write_line(self._file, line)
        except OSError as error:
            self.error = error

    def close(self) -> None:
        """Let go of the file."""
        if self._file is None:
            return
        if os.getpid() == self._process:
            _unlock(self._file)
        try:
            self._file.close()
        except OSError as error:  # a network file system may report a failed write only now
            self.error = self.error or error


def _write_line(file: FileIO, line: bytes) -> None:
    written = file.write(line) or 0
    if written == len(line):
        return
    # Another writer's line may already follow the torn one. Spaces in its place need no more room,
    # and JSON ignores them.
    with open(file.name, "r+b") as same:
        same.seek(file.tell() - written)
        same.write(b" " * written)
    raise OSError(f"there was room for only {written} bytes of a line of {len(line)}")
