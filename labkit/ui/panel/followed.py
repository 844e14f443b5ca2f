"""A results file that another process may add to, copy again or replace."""

from pathlib import Path

from labkit.errors import LabError
from labkit.experiment import Results
from labkit.experiment.results_file import Reader

_COMPARED = 4096  # bytes at each end of what has been read


class FollowedFile:
    """Call it for the results that the file holds now. They are a new object if it was replaced."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._reader: Reader | None = None
        self._size, self._seen = 0, b""
        self._failure: tuple[tuple[int, int], str] | None = None  # and the file's size and time

    def __call__(self) -> Results:
        try:
            status = self._path.stat()
            size, stamp = status.st_size, (status.st_size, status.st_mtime_ns)
            replaced, seen = self._ends(self._size) != self._seen, self._ends(size)
        except OSError as error:
            raise LabError(f"cannot read {self._path}: {error.strerror}.") from error
        if self._failure and self._failure[0] == stamp:
            raise LabError(self._failure[1])
        try:
            if self._reader is None or replaced or self._failure:
                self._reader = Reader(self._path)
            else:
                self._reader.read_more()
        except LabError as error:
            self._failure = stamp, str(error)
            raise
        self._size, self._seen, self._failure = size, seen, None
        return self._reader.results

    def _ends(self, size: int) -> bytes:
        """Of the file's first `size` bytes."""
        with self._path.open("rb") as file:
            start = file.read(length := min(size, _COMPARED))
            file.seek(size - length)
            return start + file.read(length)
