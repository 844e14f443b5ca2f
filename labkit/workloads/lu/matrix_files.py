"""The files of `labkit lu`: a square matrix, its right-hand sides, and the solution."""

import zlib
from collections.abc import Callable
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import scipy.io
import scipy.sparse

from labkit.errors import LabError
from labkit.files.layout import REMARK
from labkit.files.numbers import FIGURE, Numbers
from labkit.files.table import Table
from labkit.files.text import open_text, reading
from labkit.workloads.lu import matrices
from labkit.workloads.lu.matrix_market import read_matrix_market

_SAMPLE_CHARACTERS = 2**20
_COPIES_TO_SOLVE = 5  # of the right-hand sides: as read, converted, solved, multiplied and checked


def read_matrix(path: Path) -> Any:
    """A sparse array, or a dense one that may be mapped from disk. `entries` gives dense parts."""
    return _read_array(path, matrices.check_shape)


def read_right_hand_sides(path: Path, n: int, decimal: str | None = None) -> np.ndarray:
    """A vector, or a column for each system."""

    def check_shape(shape: tuple[int, ...]) -> None:
        if len(shape) not in (1, 2) or shape[0] != n or 0 in shape[1:]:
            raise LabError(
                f"{path} holds {' × '.join(map(str, shape)) or 1} numbers. Right-hand sides for "
                f"this matrix need {n} rows, and a column each."
            )
        needed = _COPIES_TO_SOLVE * 8 * int(np.prod(shape, dtype=float))
        matrices.check_memory(n, needed, "Give fewer right-hand sides.")

    if {".npy", ".mtx"} & {suffix.lower() for suffix in path.suffixes}:
        b = entries(_read_array(path, check_shape))
    else:
        with reading(path):
            b = _read_table(path, decimal)
        b = b[0] if b.shape == (1, n) else b
        check_shape(b.shape)
    matrices.check_finite(b, "right-hand side")
    return b


def entries(
    matrix: Any, part: tuple[np.ndarray, np.ndarray] | None = None, dtype: Any = None
) -> np.ndarray:
    """A new column-major array of the whole matrix, or of the given rows and columns."""
    dtype = dtype or matrices.working_type(matrix)
    if scipy.sparse.issparse(matrix):
        matrix = matrix if part is None else matrix.tocsr()[part[0]][:, part[1]]
        return matrix.astype(dtype).toarray(order="F")
    return np.array(matrix if part is None else matrix[np.ix_(*part)], dtype, order="F")


def solution_writer(path: Path) -> Callable[[Any, np.ndarray], None]:
    """A function of an open binary file and the solution. Each keeps every digit."""
    writers: dict[str, Callable[[Any, np.ndarray], None]] = {
        ".npy": np.save,
        ".mtx": lambda file, x: scipy.io.mmwrite(file, np.c_[x], symmetry="general"),
        ".csv": partial(np.savetxt, fmt="%s", delimiter=","),
        ".txt": partial(np.savetxt, fmt="%s"),
    }
    if path.suffix.lower() not in writers:
        raise LabError(f"cannot save {path}: end its name with {', '.join(writers)}.")
    return writers[path.suffix.lower()]


def _read_array(path: Path, check_shape: Callable[[tuple[int, ...]], None]) -> Any:
    is_npy = path.suffix.lower() == ".npy"
    try:
        if not is_npy:
            return read_matrix_market(path, check_shape)
        array = np.lib.format.open_memmap(path, mode="r")
    except LabError:
        raise
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, EOFError, OverflowError, zlib.error) as error:
        form = ".npy" if is_npy else "Matrix Market"
        raise LabError(f"{path} is not a sound {form} file: {error}") from None
    check_shape(array.shape)
    matrices.as_numbers(array, f"array in {path}")
    return array


def _read_table(path: Path, decimal: str | None) -> np.ndarray:
    with open_text(path) as file:
        sample = file.readlines(_SAMPLE_CHARACTERS)
        last = next(filter(None, map(_bare, reversed(sample))), "")
        file.seek(0)
        if not set(last) & (set(" \t;|,") - {decimal}):
            return _read_column(file, Numbers(decimal))
        table = Table(file, decimal=decimal)
        # Under a header, a column without a name is pandas' index, or follows a last separator.
        named = (at for at in range(table.width) if not table.names or table.names[at])
        columns = {f"column {at + 1}": at for at in named}
        batches = [values for _, values in table.values(columns)] if columns else []
    return np.concatenate([np.empty((0, len(columns))), *batches])


def _read_column(file: TextIO, numbers: Numbers) -> np.ndarray:
    """One column has no separator by which `Table` could find it."""
    rows = dropwhile(lambda row: not FIGURE.fullmatch(row[1]), enumerate(map(_bare, file), 1))
    cells = {line: cell for line, cell in rows if cell}
    numbers.learn(cells.values())
    return np.array([numbers.needed(cell, line, "an entry") for line, cell in cells.items()])


def _bare(line: str) -> str:
    return REMARK.sub("", line).strip('" \t\n,;')
