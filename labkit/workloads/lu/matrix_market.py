"""Matrix Market files. SciPy parses them, after a check for what it would misread."""

import gzip
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import scipy.io

from labkit.errors import LabError
from labkit.workloads.memory import check_memory

_BANNER = b"%%MatrixMarket"
_WHOLE = rb"[+-]?\d++"
_REAL = rb"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:[ed][+-]?\d++)?|nan|inf(?:inity)?)"
_VALUES = {"pattern": [], "integer": [_WHOLE], "unsigned-integer": [_WHOLE], "complex": [_REAL] * 2}
_HEADER = re.compile(rb"(?:\s*+%.*+\n)*+\s*+.*+\n")
# SciPy's reader knows neither Fortran's exponent nor a leading plus.
_PLAIN = bytes.maketrans(b"dD", b"ee"), b"+"
_BATCH_CHARACTERS = 2**22  # the first holds all the comments
# Beyond one batch of each, the most blanks for each other character, and of those for an entry.
_MOST_PADDING, _LONGEST_ENTRY = 20, 200
_BYTES_TO_READ = 16  # for each entry, at the least


def read_matrix_market(path: Path, check_shape: Callable[[tuple[int, int]], None]) -> Any:
    """The header is judged before the entries are read."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8", errors="surrogateescape") as file:
        batches = _batches(file)
        head = next(batches, b"")
        start = head[:4096].lower().find(_BANNER.lower())
        if start < 0:
            raise LabError(
                f"{path} does not begin with {_BANNER.decode()}. Give a Matrix Market file (.mtx "
                "or .mtx.gz) or a NumPy file (.npy)."
            )
        skipped, head = head.count(b"\n", 0, start), _BANNER + head[start + len(_BANNER) :]
        rows, columns, count, layout, field, _ = scipy.io.mminfo(io.BytesIO(head))
        check_shape((rows, columns))
        check_memory(
            f"{path}, with {count:,} entries,", count * _BYTES_TO_READ, "Use a smaller one."
        )
        data = b"".join([head, *_in_proportion(batches, count)]).rstrip() + b"\n"
    # An entry takes two bytes or more, and a symmetric array lists only half of them.
    if count > 2 * len(data):
        raise ValueError(f"it promises {count:,} entries, and is too short to hold them.")
    body = _matched(_HEADER, data, 0)
    numbers = [_WHOLE] * (2 if layout == "coordinate" else 0) + _VALUES.get(field, [_REAL])
    # SciPy's reader drops whatever follows a number, and so would read 1,5 as 1.
    entry = rb"[ \t]++".join(numbers)
    # Some published pattern files list values too. The banner decides, as it does in SciPy.
    entry += rb"(?:[ \t]++%b)?" % _REAL if field == "pattern" else b""
    lines = rb"(?i)(?:[ \t]*+(?:%b)?[ \t]*+\n)*+" % entry
    if (stop := _matched(re.compile(lines), data, body)) < len(data):
        line = data[stop : stop + 80].splitlines()[0].decode()
        number = skipped + data.count(b"\n", 0, stop) + 1
        raise ValueError(
            f"line {number} reads {line!r}, but in a {layout} {field} file it must be "
            f"{len(numbers)} numbers of that kind, with spaces between them and no commas."
        )
    return scipy.io.mmread(io.BytesIO(data[:body] + data[body:].translate(*_PLAIN)))


def _batches(file: TextIO) -> Iterator[bytes]:
    while text := file.read(_BATCH_CHARACTERS):
        yield text.replace("\N{NO-BREAK SPACE}", " ").encode("ascii", "backslashreplace")


def _in_proportion(batches: Iterator[bytes], count: int) -> Iterator[bytes]:
    """A small gzipped file can unpack to any size."""
    size = filled = 0
    for batch in batches:
        size, filled = size + len(batch), filled + len(batch.translate(None, b" \t\n"))
        if size > _BATCH_CHARACTERS + (1 + _MOST_PADDING) * filled:
            raise ValueError("it holds megabytes of blank lines. Remove them.")
        if filled > _BATCH_CHARACTERS + _LONGEST_ENTRY * count:
            raise ValueError(f"it holds far more than the {count:,} entries that it promises.")
        yield batch


def _matched(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    """Where the match that begins at `start` ends."""
    return found.end() if (found := pattern.match(data, start)) else start
