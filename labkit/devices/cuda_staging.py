"""Large copies between a CUDA device and ordinary host memory.

The driver passes such a copy through a pinned buffer on one thread, at a fraction of the bus's
speed. Several threads, each with its own pinned buffer, are about three times as fast.
"""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy
from numpy.typing import NDArray

_PIECE_BYTES = 1 << 22
_THREADS = 12
WORTH_STAGING_BYTES = 4 * _PIECE_BYTES


class Staging:
    def __init__(self, index: int) -> None:
        self._own = threading.local()
        self._threads = ThreadPoolExecutor(_THREADS, initializer=self._prepare, initargs=(index,))

    def copy(self, memory: Any, host: NDArray[Any], *, to_device: bool) -> None:
        """`memory` is a CuPy pointer. Waits for the device's earlier work, and for the copy."""

        def move(at: int) -> None:
            size, pinned = min(_PIECE_BYTES, host.nbytes - at), self._own.buffer.ptr
            if to_device:
                ctypes.memmove(pinned, host.ctypes.data + at, size)
                (memory + at).copy_from_host(pinned, size)
            else:
                (memory + at).copy_to_host(pinned, size)
                ctypes.memmove(host.ctypes.data + at, pinned, size)

        list(self._threads.map(move, range(0, host.nbytes, _PIECE_BYTES)))

    def _prepare(self, index: int) -> None:
        cupy.cuda.Device(index).use()
        self._own.buffer = cupy.cuda.alloc_pinned_memory(_PIECE_BYTES)
