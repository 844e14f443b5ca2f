"""Compile a kernel for one type of matrix, and hand it its arrays."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numba import carray, farray

from labkit import folders
from labkit.files.locking import try_lock
from labkit.tasks.intrinsics import as_pointer
from labkit.workloads.lu.cpu.blas import compiled

_SOURCES = ("blas", "compilation", "microkernel", "packed", "panel", "program")


@functools.cache
def source_digest() -> str:
    """Numba renews a cached function when its own file changes, or a value that it closes over.

    A kernel closes over this, so that it is also renewed when a piece in another file changes.
    """
    sources = (Path(__file__).with_name(f"{name}.py").read_bytes() for name in _SOURCES)
    return hashlib.sha256(b"".join(sources)).hexdigest()


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """Let one process compile while the others wait for its cache, which Numba does not lock."""
    with (folders.cache("lu") / "compiling").open("w") as lock:
        try_lock(lock, wait=True)
        yield


def describe(numbers: Sequence[int], arrays: Sequence[np.ndarray]) -> np.ndarray:
    """A kernel's context: three numbers, then where each column-major matrix is, and its shape."""
    return np.array([numbers, *((a.ctypes.data, *a.shape) for a in arrays)], np.int64)


@compiled
def numbers_in(context: Any) -> tuple[int, int, int]:
    row = carray(context, 3, np.int64)
    return row[0], row[1], row[2]


@compiled
def array_in(context: Any, index: int, dtype: Any) -> Any:
    row = carray(context, (index + 2, 3), np.int64)[index + 1]
    return farray(as_pointer(row[0]), (row[1], row[2]), dtype)
