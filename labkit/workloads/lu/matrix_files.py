"""Read a square matrix from a Matrix Market or .npy file."""

import gzip
import io
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from labkit.errors import LabError
from labkit.workloads.lu import matrices

_BANNER = b"%%MatrixMarket"
_WHOLE = rb"[+-]?\d++"
_REAL = rb"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:[ed][+-]?\d++)?|nan|inf(?:inity)?)"
_VALUES = {"pattern": [], "integer": [_WHOLE], "unsigned-integer": [_WHOLE], "complex": [_REAL] * 2}
_HEADER = re.compile(rb"(?:\s*+%.*+\n)*+\s*+.*+\n")
# SciPy's reader knows neither Fortran's exponent nor a leading plus.
_PLAIN = bytes.maketrans(b"dD", b"ee"), b"+"


def read_matrix(path: Path) -> Any:
    """A sparse array, or a dense one that may be mapped from disk. `entries` gives dense parts."""
    try:
        if path.suffix.lower() == ".npy":
            matrix = np.lib.format.open_memmap(path, mode="r")
        else:
            matrix = _read_matrix_market(path)
    except LabError:
        raise
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, EOFError, OverflowError, zlib.error) as error:
        form = ".npy" if path.suffix.lower() == ".npy" else "Matrix Market"
        raise LabError(f"{path} is not a sound {form} file: {error}") from None
    matrices.check_shape(matrix.shape)
    if not scipy.sparse.issparse(matrix):
        matrices.as_numbers(matrix, f"matrix in {path}")
    return matrix


def entries(matrix: Any, part: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray:
    """A new column-major array of the whole matrix, or of the given rows and columns."""
    dtype = matrices.working_type(matrix)
    if scipy.sparse.issparse(matrix):
        matrix = matrix if part is None else matrix.tocsr()[part[0]][:, part[1]]
        return matrix.astype(dtype).toarray(order="F")
    return np.array(matrix if part is None else matrix[np.ix_(*part)], dtype, order="F")


def _read_matrix_market(path: Path) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8", errors="replace") as file:
        data = file.read().replace("\N{NO-BREAK SPACE}", " ").encode()
    start = data[:4096].lower().find(_BANNER.lower())
    if start < 0:
        raise LabError(
            f"{path} does not begin with {_BANNER.decode()}. Give a Matrix Market file (.mtx or "
            ".mtx.gz) or a NumPy file (.npy)."
        )
    skipped = data.count(b"\n", 0, start)
    data = _BANNER + data[start + len(_BANNER) :].rstrip() + b"\n"
    rows, columns, count, layout, field, _ = scipy.io.mminfo(io.BytesIO(data))
    matrices.check_shape((rows, columns))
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
        line = data[stop : stop + 80].splitlines()[0].decode(errors="replace")
        number = skipped + data.count(b"\n", 0, stop) + 1
        raise ValueError(
            f"line {number} reads {line!r}, but in a {layout} {field} file it must be "
            f"{len(numbers)} numbers of that kind, with spaces between them and no commas."
        )
    return scipy.io.mmread(io.BytesIO(data[:body] + data[body:].translate(*_PLAIN)))


def _matched(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    """Where the match that begins at `start` ends."""
    return found.end() if (found := pattern.match(data, start)) else start
