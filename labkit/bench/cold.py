"""Running one side of a benchmark as on a new machine, with nothing compiled."""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from typing import Any, TypeVar
from unittest import mock

T = TypeVar("T")
_CACHES = (
    "LABKIT_CACHE",
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "NUMBA_CACHE_DIR",
)


@contextmanager
def cold_caches() -> Iterator[None]:
    """For this process's own caches, and for all of every process that it starts."""
    with tempfile.TemporaryDirectory() as folder:
        empty = {name: f"{folder}/{name}" for name in _CACHES}
        with mock.patch.dict(os.environ, empty):
            yield


def from_cold(function: Callable[..., T], *arguments: Any) -> T:
    """In a new process, since a driver reads where its cache is only once."""
    with cold_caches(), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_quietly, function, *arguments).result()


def _quietly(function: Callable[..., T], *arguments: Any) -> T:
    with redirect_stdout(sys.stderr):
        return function(*arguments)
